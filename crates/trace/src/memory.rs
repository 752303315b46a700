//! A trace that is held in memory.

use super::{Command, Kernel, Launch, Schedule, Stream, Trace};
use warpclock_base::{Error, Result};

/// Kernels and copies, in the order in which they were added.
#[derive(Debug, Clone, Default)]
pub struct MemoryTrace {
    /// Its commands. Events and further kinds of copy can be added here.
    pub schedule: Schedule,
    kernels: Vec<Kernel>,
}

impl MemoryTrace {
    /// One with no commands.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a copy from the host, in the legacy stream.
    pub fn copy(mut self, address: u64, bytes: u64) -> Self {
        self.schedule.push(Command::Copy { address, bytes }, Stream::LEGACY);
        self
    }

    /// Adds a launch, in the stream that the kernel names.
    pub fn launch(mut self, kernel: Kernel) -> Self {
        self.schedule.push(Command::Launch(self.kernels.len()), Stream::traced(kernel.launch.stream));
        self.kernels.push(kernel);
        self
    }

    fn get(&self, index: usize) -> Result<&Kernel> {
        self.kernels.get(index).ok_or_else(|| Error::invalid(format_args!("no kernel {}", index + 1)))
    }
}

impl From<Kernel> for MemoryTrace {
    fn from(kernel: Kernel) -> Self {
        Self::new().launch(kernel)
    }
}

impl FromIterator<Kernel> for MemoryTrace {
    fn from_iter<I: IntoIterator<Item = Kernel>>(kernels: I) -> Self {
        kernels.into_iter().fold(Self::new(), Self::launch)
    }
}

impl Trace for MemoryTrace {
    fn schedule(&self) -> &Schedule {
        &self.schedule
    }

    fn architecture(&self) -> u32 {
        self.kernels.iter().map(|kernel| kernel.launch.architecture).max().unwrap_or(0)
    }

    fn weight(&self, index: usize) -> u64 {
        self.get(index).map_or(0, |kernel| kernel.launch.warp_instructions)
    }

    fn kernel(&self, index: usize) -> Result<Kernel> {
        self.get(index).cloned()
    }

    fn launch(&self, index: usize) -> Result<Launch> {
        Ok(self.get(index)?.launch.clone())
    }

    fn notes(&self) -> Vec<String> {
        Vec::new()
    }

    fn digest(&self, _: &warpclock_base::Progress) -> Result<u128> {
        super::file::digest_in_memory(self)
    }

    fn is_native(&self) -> bool {
        true
    }
}
