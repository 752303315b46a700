//! One described GPU at work: its memory, its code, its launches and their trace. It needs no host program.

mod arena;
mod launch;
mod memory;
mod module;
mod recording;

use std::ops::RangeInclusive;
use std::path::Path;
use std::time::Duration;

use warpclock_base::{Error, Progress, Result};
use warpclock_gpu::Gpu;
use warpclock_trace::{Command, Stream};

pub use launch::{Argument, Shape};
pub(crate) use launch::{MAX_BLOCK, MAX_GRID, MAX_THREADS, volume};
pub use memory::Kind;
pub(crate) use memory::{Allocation, Allocator, capacity};
pub use module::KernelId;
pub(crate) use module::Module;
pub use recording::Clock;
pub(crate) use recording::Recording;

use crate::device::Device;
use crate::status::{Failure, Status};

/// How to execute. The default records every launch, on as many threads as help.
#[derive(Debug, Clone, Default)]
pub struct Options {
    /// The launches to record, counted from 1; empty means all. All are executed.
    pub kernels: Vec<RangeInclusive<usize>>,
    /// Host threads; the trace does not depend on them.
    pub threads: Option<usize>,
    /// Stops the work.
    pub progress: Progress,
}

/// What was executed.
#[derive(Debug, Clone, Default)]
pub struct Totals {
    /// Launches that finished.
    pub launches: usize,
    /// Those of them that are in the trace.
    pub recorded: usize,
    /// The warp instructions of them all.
    pub warp_instructions: u64,
    /// The host's time for executing them, building their trace and writing it.
    pub kernel_time: Duration,
}

/// A GPU that runs kernels on the host.
///
/// ```no_run
/// use warpclock_execute::{Argument, Context, Options, Shape};
///
/// let gpu = warpclock_gpu::Gpu::preset("h100-sxm")?;
/// let mut context = Context::new(&gpu, Some("scale.wct".as_ref()), Options::default())?;
/// let kernel = context.load_kernel(std::fs::read("scale.cubin").unwrap(), "scale")?;
/// let mut data = vec![0; 4096];
/// let arguments = &mut [Argument::Buffer(&mut data), Argument::Value(&2_f32.to_le_bytes())];
/// context.launch_with(kernel, &Shape::new([4, 1, 1], [256, 1, 1]), arguments)?;
/// context.finish()?;
/// # Ok::<(), warpclock_base::Error>(())
/// ```
pub struct Context {
    pub(crate) gpu: Gpu,
    pub(crate) device: Device,
    pub(crate) allocator: Allocator,
    pub(crate) modules: Vec<Module>,
    pub(crate) recording: Recording,
    pub(crate) options: Options,
    pub(crate) totals: Totals,
    /// Launches that began.
    attempts: usize,
}

impl Context {
    /// An idle `gpu` with empty memory. [`Context::finish`] writes the `trace`, if one is named.
    pub fn new(gpu: &Gpu, trace: Option<&Path>, options: Options) -> Result<Self> {
        gpu.validate()?;
        let mut device = Device::new(gpu.sm.count);
        device.threads =
            options.threads.or(std::thread::available_parallelism().ok().map(usize::from)).unwrap_or(1);
        let allocator = Allocator::new(gpu).map_err(|error| {
            Error::invalid(format!("no addresses can be reserved for the GPU's memory: {error}"))
        })?;
        Ok(Self {
            gpu: gpu.clone(),
            device,
            allocator,
            modules: Vec::new(),
            recording: Recording::new(trace)?,
            options,
            totals: Totals::default(),
            attempts: 0,
        })
    }

    /// Copies from the host to `address`, as `cudaMemcpy` does.
    pub fn write(&mut self, address: u64, bytes: &[u8]) -> std::result::Result<(), Failure> {
        self.allocator.bytes(address, bytes.len() as u64)?.copy_from_slice(bytes);
        self.recording.schedule.push(Command::Copy { address, bytes: bytes.len() as u64 }, Stream::LEGACY);
        Ok(())
    }

    /// Copies from `address` to the host, as `cudaMemcpy` does.
    pub fn read(&mut self, address: u64, bytes: &mut [u8]) -> std::result::Result<(), Failure> {
        bytes.copy_from_slice(self.allocator.bytes(address, bytes.len() as u64)?);
        self.recording
            .schedule
            .push(Command::CopyBack { address, bytes: bytes.len() as u64 }, Stream::LEGACY);
        Ok(())
    }

    /// New memory, full of zeros. The same requests always give the same addresses.
    pub fn allocate(&mut self, bytes: u64, kind: Kind) -> std::result::Result<u64, Failure> {
        self.allocator.allocate(&mut self.device.memory, bytes, kind)
    }

    /// Frees what [`Context::allocate`] gave.
    pub fn free(&mut self, address: u64) -> std::result::Result<(), Failure> {
        let freed = self.allocator.free(&mut self.device.memory, address);
        Status::InvalidValue.unless(freed, format_args!("no allocation starts at {address:#x}"))
    }

    /// What kernels have printed since the last call: standard output, and failed assertions.
    pub fn take_output(&mut self) -> (Vec<u8>, Vec<u8>) {
        self.device.take_output()
    }

    /// Writes the trace, unless no launch was recorded. Gives the totals, and what the user should know.
    pub fn finish(self) -> Result<(Totals, Vec<String>)> {
        Ok((self.totals, self.recording.finish()?))
    }
}
