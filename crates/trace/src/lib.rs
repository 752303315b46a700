//! The native trace: what the simulator and the analyses read, the builder that makes it, and the
//! `.wct` file that stores it.

pub mod blocks;
pub mod build;
mod cache;
pub mod chunk;
mod command;
mod excerpt;
mod file;
mod flags;
mod footprint;
mod instruction;
pub mod isa;
mod kernel;
mod launch;
pub mod limits;
mod memory;
mod operand;
mod schedule;
mod selection;
pub mod stream;
mod survey;
pub mod synthetic;
mod walk;

use std::sync::Arc;

pub use command::Command;
pub use file::{FORMAT_VERSION, WctFile, WctWriter, is_wct, write_wct};
pub use flags::{FlagAction, FlagStep};
pub use footprint::{LaunchFootprint, PAGE_LINES, Page, Touch};
pub use instruction::{ConstantReads, Instruction, SourceFile};
pub use kernel::{BlockReader, Continuation, Kernel, Stretch};
pub use launch::Launch;
pub use memory::MemoryTrace;
pub use operand::{Operand, Shape};
pub use schedule::{Event, Order, Schedule, Stream};
pub use selection::{Selection, unread_note};
pub use survey::{Summary, Survey};
pub use walk::Walker;

use warpclock_base::{Progress, Result};

/// A hash of `commands`, and of the content of `files` in this order.
pub fn digest(commands: &[Command], files: &[std::path::PathBuf], progress: &Progress) -> Result<u128> {
    let mut bytes = Command::bytes(commands);
    for file in files {
        bytes.extend(warpclock_base::files::hash(file, progress)?.to_le_bytes());
    }
    Ok(xxhash_rust::xxh3::xxh3_128(&bytes))
}

/// A traced program, in whatever format it is stored. `import::open` gives one.
pub trait Trace: Send + Sync {
    /// Its commands, and what each waits for.
    fn schedule(&self) -> &Schedule;

    /// Its copies and launches, in order.
    fn commands(&self) -> &[Command] {
        self.schedule().commands()
    }

    /// The stream of the command at `position`, and what it waits for.
    fn order(&self, position: usize) -> Order<'_> {
        self.schedule().order(position)
    }

    /// Whether [`Trace::order`] has every dependence. Accel-Sim's traces lack events.
    fn has_dependences(&self) -> bool {
        !self.schedule().lacks_events
    }

    /// The SM number of its newest code.
    fn architecture(&self) -> u32;

    /// A launch's share of the work, in a unit that is the same across this trace and cheap to find.
    fn weight(&self, index: usize) -> u64;

    /// Reads a launch, importing it first if it is stored in an outside format.
    fn kernel(&self, index: usize) -> Result<Kernel>;

    /// A launch's shape and resources, without its instructions. A trace that is not yet imported leaves
    /// out what only those tell: the counts are 0, and the cluster is one block.
    fn launch(&self, index: usize) -> Result<Launch> {
        Ok(self.kernel(index)?.launch)
    }

    /// What a launch does, in a few numbers. A `.wct` has them in its index.
    fn summary(&self, index: usize) -> Result<Summary> {
        Summary::of(&self.kernel(index)?)
    }

    /// The lines that a launch touches. A `.wct` has them apart from its instructions.
    fn footprint(&self, index: usize) -> Result<Arc<LaunchFootprint>> {
        LaunchFootprint::of(&self.kernel(index)?).map(Arc::new)
    }

    /// A number that two launches of one name share only if they run alike. `None` if it would take an import to tell.
    fn fingerprint(&self, index: usize) -> Option<u64> {
        Some(self.is_native().then(|| self.summary(index))?.ok()?.kernel)
    }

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

    /// Like [`Trace::kernel`] for a launch that is to be written to a file, and tells `report` what share of the launch has been read.
    fn kernel_watched(&self, index: usize, _report: &(dyn Fn(f64) + Sync)) -> Result<Kernel> {
        self.kernel(index)
    }
}
