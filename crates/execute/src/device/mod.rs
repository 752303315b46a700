//! The GPU that a program runs on: it executes SASS on the host, and feeds the trace builder.
//!
//! A launch runs to its end before [`Device::launch`] returns. Its results and its trace are those of one
//! fixed order of warps and blocks (see `run`), however many threads do the work.

mod address;
mod bank;
mod fault;
mod heap;
mod memory;
mod number;
mod ops;
mod printf;
mod registers;
mod run;
mod sass;
mod system;
mod tensor_map;
mod texture;

use std::sync::atomic::AtomicBool;

pub use fault::{Fault, FaultKind};
pub use memory::{LOCAL_WINDOW, Memory, SHARED_WINDOW};
pub use sass::Function;
use system::System;
pub use tensor_map::TensorMap;
pub use texture::{Texture, Textures};
use warpclock_trace::build::{Header, KernelBuilder};

/// One launch of a kernel.
#[derive(Clone, Copy)]
pub struct Launch<'a> {
    /// Its code.
    pub function: &'a Function,
    /// Blocks in each dimension.
    pub grid: [u32; 3],
    /// Threads of a block in each dimension.
    pub block: [u32; 3],
    /// Blocks of a cluster in each dimension, if a size was given.
    pub cluster: Option<[u32; 3]>,
    /// Whether all its blocks are resident together.
    pub cooperative: bool,
    /// The size of the cubin's `.nv.shared` section.
    pub static_shared: u32,
    /// The bytes of shared memory that the launch adds.
    pub dynamic_shared: u32,
    /// The stack that a thread needs without recursion.
    pub stack_bytes: u32,
    /// The arguments, at their offsets.
    pub parameters: &'a [u8],
    /// Where they start in constant bank 0.
    pub parameter_offset: u32,
    /// The constant banks. The driver's part of bank 0, and the parameters, are filled in for the launch.
    pub banks: [&'a [u8]; 5],
    /// Where bank 3 is in [`Memory`], for generic pointers to `__constant__` variables.
    pub bank3_address: u64,
}

/// What a launch did.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Outcome {
    /// How many instructions its warps executed.
    pub warp_instructions: u64,
    /// Whether it read a clock or timer, and so got a count instead of a time.
    pub read_timer: bool,
}

/// All that lasts from one launch to the next.
pub struct Device {
    /// Global memory.
    pub memory: Memory,
    /// Texture and surface objects.
    pub textures: Textures,
    /// The size of the heap that kernels allocate from, until the first of them does.
    pub heap_bytes: u64,
    /// The stack that a thread has beyond its kernel's own frames.
    pub stack_bytes: u32,
    /// How many host threads may execute blocks.
    pub threads: usize,
    sm_count: u32,
    system: System,
    launches: u64,
    /// What the timers read when a warp starts: the instructions of all earlier launches.
    clock: u64,
}

impl Device {
    /// A GPU with this many SMs, and no memory yet.
    pub fn new(sm_count: u32) -> Self {
        Self {
            memory: Memory::default(),
            textures: Textures::default(),
            heap_bytes: 8 << 20,
            stack_bytes: 1024,
            threads: 1,
            sm_count: sm_count.max(1),
            system: System::default(),
            launches: 0,
            clock: 0,
        }
    }

    /// The address to give a function that a cubin leaves undefined. A call to one that is not provided is
    /// a fault that names it.
    pub fn external(&mut self, name: &str) -> u64 {
        self.system.address_of(name)
    }

    /// Runs a kernel, and records it if there is a builder. Setting `stop` interrupts it.
    pub fn launch(
        &mut self,
        launch: &Launch,
        trace: Option<(&Header, &mut KernelBuilder)>,
        stop: &AtomicBool,
    ) -> Result<Outcome, Fault> {
        self.launches += 1;
        let outcome = run::launch(self, launch, trace, stop)?;
        self.clock += outcome.warp_instructions;
        Ok(outcome)
    }

    /// What kernels have written since the last call: by `printf`, and by failed assertions.
    pub fn take_output(&mut self) -> (Vec<u8>, Vec<u8>) {
        self.system.take_output()
    }
}
