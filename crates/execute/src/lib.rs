//! Runs a CUDA program's machine code on the host, gives the program its results, and records a trace.
//!
//! | To | Use |
//! |---|---|
//! | Run a `.cu` file or an executable | [`Program::trace`] |
//! | Launch a cubin's kernel on buffers of this process | [`Context`] |
//! | Read fat binaries and cubins | [`binary`] |
//!
//! A program runs as a child process, with a stand-in for `libcudart` that only forwards its calls. They
//! are answered in this process, by the runtime. That drives a [`Context`], which owns the memory, the
//! loaded code and the trace, and whose device interprets the instructions.

pub mod binary;
mod context;
pub mod device;
mod process;
mod program;
mod runtime;
mod status;
mod toolkit;

pub use context::{Argument, Clock, Context, KernelId, Kind, Options, Shape, Totals};
pub use program::{CUT_SHORT, Hooks, Inspector, Message, Program, Traced};
pub use status::{Failure, Status};
pub use toolkit::Tool;
