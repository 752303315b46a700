//! The native trace: what the simulator and the analyses read, and the `.wct` file that stores it.

pub mod blocks;
mod cache;
pub mod chunk;
mod file;
pub mod isa;
mod kernel;
pub mod limits;
mod operand;
mod output;
mod record;
mod selection;
pub mod stream;
mod walk;

pub use file::{FORMAT_VERSION, write_wct};
pub use file::{WctFile, is_wct};
pub use kernel::{BlockReader, Continuation, Instruction, Kernel, Launch, Stretch};
pub use operand::{Operand, Shape};
pub use selection::Selection;
pub use walk::Walker;

use warpclock_base::{Progress, Result};

/// One step of a traced program.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Command {
    /// A copy from the host.
    Copy {
        /// Where it starts in device memory.
        address: u64,
        /// Its length.
        bytes: u64,
    },
    /// The launch with this index, from 0. Users count from 1.
    Launch(usize),
}

impl Command {
    /// Commands in a form that can be hashed alike by every release.
    fn bytes(commands: &[Self]) -> Vec<u8> {
        let words = |command: &Self| match *command {
            Self::Copy { address, bytes } => [0, address, bytes],
            Self::Launch(index) => [1, index as u64, 0],
        };
        commands.iter().flat_map(words).flat_map(u64::to_le_bytes).collect()
    }
}

/// A hash of `commands`, and of the content of `files` in this order.
pub fn digest(commands: &[Command], files: &[std::path::PathBuf], progress: &Progress) -> Result<u128> {
    let mut bytes = Command::bytes(commands);
    for file in files {
        bytes.extend(warpclock_base::files::hash(file, progress)?.to_le_bytes());
    }
    Ok(xxhash_rust::xxh3::xxh3_128(&bytes))
}

/// A traced program, in whatever format it is stored. [`warpclock_import::open`] gives one.
pub trait Trace: Send + Sync {
    /// Its copies and launches, in order.
    fn commands(&self) -> &[Command];

    /// The SM number of its first kernel.
    fn architecture(&self) -> u32;

    /// A launch's share of the work, in a unit that is the same across this trace and cheap to find.
    fn weight(&self, index: usize) -> u64;

    /// Reads a launch, importing it first if it is stored in an outside format.
    fn kernel(&self, index: usize) -> Result<Kernel>;

    /// What the user should know of the kernels read so far, each thing once.
    fn notes(&self) -> Vec<String>;

    /// The files that it reads, so that no output replaces one.
    fn files(&self) -> Vec<std::path::PathBuf> {
        Vec::new()
    }

    /// A hash of its content, wherever its files lie. A `.wct` has one in its index; any other trace's
    /// files are read for it, which `progress` can stop.
    fn digest(&self, progress: &Progress) -> Result<u128> {
        // A protobuf trace's blocks come in the order in which the system lists their folder.
        let mut files = self.files();
        let is_block = |file: &std::path::PathBuf| file.extension().is_some_and(|it| it == "pb");
        let together = |a: &_, b: &_| is_block(a) && is_block(b) && a.parent() == b.parent();
        files.chunk_by_mut(together).for_each(<[_]>::sort);
        digest(self.commands(), &files, progress)
    }

    /// Whether it is a `.wct`, so that reading a kernel imports nothing.
    fn is_native(&self) -> bool {
        false
    }

    /// How many kernels are worth reading at once.
    fn concurrency(&self) -> usize {
        1
    }

    /// Like [`Trace::kernel`], and tells `report` what share of the launch has been read.
    fn kernel_watched(&self, index: usize, _report: &(dyn Fn(f64) + Sync)) -> Result<Kernel> {
        self.kernel(index)
    }
}
