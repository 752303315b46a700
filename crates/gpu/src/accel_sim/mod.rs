//! Accel-Sim's configuration: `gpgpusim.config`, `trace.config` and options on its command line.

mod options;
mod translate;

pub use options::AccelSimConfig;
