//! Runs a CUDA program's machine code on the host, gives the program its results, and records a trace.

pub mod device;
