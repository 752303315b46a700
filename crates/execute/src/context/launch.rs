//! Launches: what a GPU refuses, how many blocks it holds, and running one into the trace.

use std::time::Instant;

use warpclock_base::Error;
use warpclock_base::numbers::shape as dimensions;
use warpclock_gpu::layout::Floorplan;
use warpclock_trace::build::{Header, KernelBuilder};
use warpclock_trace::{Launch, Stream};

use super::{Context, KernelId, Kind};
use crate::device::{self, Fault, FaultKind, LOCAL_WINDOW, SHARED_WINDOW};
use crate::status::{Failure, Status};

pub const MAX_BLOCK: [u32; 3] = [1024, 1024, 64];
pub const MAX_GRID: [u32; 3] = [i32::MAX as u32, 65_535, 65_535];
pub const MAX_THREADS: u32 = 1024;
const TIMER_NOTE: &str =
    "a kernel reads a timer (clock, clock64 or %globaltimer): the value is a deterministic count, not a time";

/// A launch's geometry.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Shape {
    /// Blocks in the grid.
    pub grid: [u32; 3],
    /// Threads in a block.
    pub block: [u32; 3],
    /// Blocks in a cluster, unless the kernel fixes them or has none.
    pub cluster: Option<[u32; 3]>,
    /// Shared memory for each block, beyond the kernel's own.
    pub dynamic_shared_bytes: u32,
    /// Whether all blocks must be resident together.
    pub cooperative: bool,
    /// Whether it may begin once the kernel before it on its stream has signalled.
    pub programmatic: bool,
}

impl Shape {
    /// An ordinary launch.
    pub fn new(grid: [u32; 3], block: [u32; 3]) -> Self {
        Self { grid, block, cluster: None, dynamic_shared_bytes: 0, cooperative: false, programmatic: false }
    }
}

/// One of a kernel's arguments.
pub enum Argument<'a> {
    /// The parameter's own bytes.
    Value(&'a [u8]),
    /// Host memory that a pointer parameter refers to. It is copied to the device, and back afterwards.
    Buffer(&'a mut [u8]),
}

pub fn volume(sizes: [u32; 3]) -> u64 {
    sizes.into_iter().map(u64::from).fold(1, u64::saturating_mul)
}

impl From<Fault> for Failure {
    fn from(Fault { kind, message }: Fault) -> Self {
        let status = match kind {
            FaultKind::IllegalAddress => Status::IllegalAddress,
            FaultKind::MisalignedAddress => Status::MisalignedAddress,
            FaultKind::Assert => Status::Assert,
            FaultKind::Trap => Status::LaunchFailure,
            FaultKind::IllegalInstruction => Status::IllegalInstruction,
            FaultKind::Unsupported | FaultKind::Trace => return Self::Ended(Error::Invalid(message)),
            FaultKind::Deadlock => return Self::Ended(Error::Deadlock(message)),
            FaultKind::Interrupted => return Self::Ended(Error::Interrupted),
        };
        Self::Faulted(status, message)
    }
}

impl Context {
    /// The launch as the trace and the GPU's description see it.
    fn describe(&self, kernel: KernelId, shape: &Shape) -> Launch {
        let (module, info) = (&self.modules[kernel.module], self.kernel_info(kernel));
        Launch {
            name: info.name.clone(),
            grid: shape.grid,
            block: shape.block,
            cluster: shape.cluster.or(info.cluster).unwrap_or([1; 3]),
            shared_bytes: module.shared_bytes(kernel.index).saturating_add(shape.dynamic_shared_bytes),
            registers: info.registers,
            architecture: module.cubin.architecture,
            cooperative: shape.cooperative,
            sm_count: self.gpu.sm.count,
            ..Launch::default()
        }
    }

    /// The largest block that a kernel's registers and its launch bounds allow.
    pub(crate) fn most_threads(&self, kernel: KernelId) -> u32 {
        let info = self.kernel_info(kernel);
        let fits = |&threads: &u32| {
            let launch = Launch { block: [threads, 1, 1], registers: info.registers, ..Launch::default() };
            self.gpu.occupancy(&launch).is_ok()
        };
        let most = (1..=MAX_THREADS / 32).rev().map(|warps| 32 * warps).find(fits).unwrap_or(0);
        most.min(info.max_threads.unwrap_or(MAX_THREADS))
    }

    /// The blocks that one SM holds; 0 if none fits.
    pub(crate) fn blocks_per_sm(&self, kernel: KernelId, shape: &Shape) -> u32 {
        if !(1..=self.most_threads(kernel).into()).contains(&volume(shape.block)) {
            return 0;
        }
        self.gpu.occupancy(&self.describe(kernel, shape)).map_or(0, |fit| fit.blocks)
    }

    /// The clusters that the GPU holds. A block without a cluster is one of its own.
    pub(crate) fn resident_clusters(&self, kernel: KernelId, shape: &Shape) -> u32 {
        match volume(self.describe(kernel, shape).cluster) {
            size if size == 0 || size > self.gpu.cluster.max_size.into() => 0,
            size => {
                Floorplan::new(&self.gpu).resident_clusters(size as u32, self.blocks_per_sm(kernel, shape))
            }
        }
    }

    /// Refuses a launch that the GPU would refuse.
    pub(crate) fn check(&self, kernel: KernelId, shape: &Shape) -> Result<(), Failure> {
        let (info, launch) = (self.kernel_info(kernel), self.describe(kernel, shape));
        let refuse = |status: Status, reason: String| {
            Err(status.because(format!("kernel {}: {reason}", self.kernel_name(kernel))))
        };
        let within = |sizes: [u32; 3], most: [u32; 3]| {
            sizes.iter().zip(most).all(|(size, most)| (1..=most).contains(size))
        };
        let (grid, block, cluster) =
            (dimensions(shape.grid), dimensions(shape.block), dimensions(launch.cluster));
        if !within(shape.grid, MAX_GRID)
            || !within(shape.block, MAX_BLOCK)
            || volume(shape.block) > MAX_THREADS.into()
        {
            return refuse(
                Status::InvalidConfiguration,
                format!("no GPU takes a grid of {grid} with blocks of {block}"),
            );
        }
        if let Some(most) = info.max_threads.filter(|&most| volume(shape.block) > most.into()) {
            return refuse(
                Status::InvalidValue,
                format!("its launch bounds allow {most} threads, not {block}"),
            );
        }
        if let Err(reason) = self.gpu.occupancy(&launch) {
            return Err(Status::LaunchOutOfResources.because(reason));
        }
        let divides =
            shape.grid.iter().zip(launch.cluster).all(|(grid, cluster)| grid.checked_rem(cluster) == Some(0));
        if info.cluster.is_some_and(|own| own != launch.cluster) || !divides {
            return refuse(
                Status::InvalidClusterSize,
                format!("clusters of {cluster} do not suit it on a grid of {grid}"),
            );
        }
        if info.needs_cluster && info.cluster.or(shape.cluster).is_none() {
            return refuse(Status::InvalidClusterSize, "it must be launched with a cluster size".into());
        }
        if volume(launch.cluster) == 1 && !shape.cooperative {
            return Ok(());
        }
        match u64::from(self.resident_clusters(kernel, shape)) * volume(launch.cluster) {
            0 => {
                refuse(Status::InvalidClusterSize, format!("{} holds no cluster of {cluster}", self.gpu.name))
            }
            most if shape.cooperative && volume(shape.grid) > most => refuse(
                Status::CooperativeLaunchTooLarge,
                format!("{most} blocks can be resident, not {grid}"),
            ),
            _ => Ok(()),
        }
    }

    /// Runs a kernel to its end. Buffers have their results afterwards.
    pub fn launch_with(
        &mut self,
        kernel: KernelId,
        shape: &Shape,
        arguments: &mut [Argument],
    ) -> Result<(), Failure> {
        self.check(kernel, shape)?;
        let info = self.kernel_info(kernel).clone();
        let sizes = Vec::from_iter(arguments.iter().map(|argument| match argument {
            Argument::Value(bytes) => bytes.len(),
            Argument::Buffer(_) => size_of::<u64>(),
        }));
        let expected = Vec::from_iter(info.parameters.iter().map(|parameter| parameter.bytes));
        let name = self.kernel_name(kernel);
        Status::InvalidValue.unless(
            sizes == expected,
            format_args!("kernel {name} takes arguments of {expected:?} bytes, not {sizes:?}"),
        )?;
        let (mut packed, mut buffers) = (vec![0; info.parameter_bytes()], Vec::new());
        for (argument, parameter) in arguments.iter_mut().zip(&info.parameters) {
            let slot = &mut packed[parameter.offset..][..parameter.bytes];
            match argument {
                Argument::Value(bytes) => slot.copy_from_slice(bytes),
                Argument::Buffer(bytes) => {
                    let address = self.allocate(bytes.len() as u64, Kind::Device)?;
                    self.write(address, bytes)?;
                    slot.copy_from_slice(&address.to_le_bytes());
                    buffers.push((address, bytes));
                }
            }
        }
        let launched = self.launch(kernel, shape, &packed, Stream::LEGACY);
        for (address, bytes) in buffers {
            if launched.is_ok() {
                self.read(address, bytes)?;
            }
            self.free(address)?;
        }
        launched
    }

    /// Runs a launch that has passed [`Context::check`], with its parameters packed.
    pub(crate) fn launch(
        &mut self,
        kernel: KernelId,
        shape: &Shape,
        parameters: &[u8],
        stream: Stream,
    ) -> Result<(), Failure> {
        let function =
            self.modules[kernel.module].function(kernel.index, &mut self.device, &self.options.progress)?;
        let began = Instant::now();
        self.attempts += 1;
        let chosen = &self.options.kernels;
        let is_recorded = self.recording.is_on()
            && (chosen.is_empty() || chosen.iter().any(|range| range.contains(&self.attempts)));
        let launch = Launch { stream: stream.id, id: self.attempts as u64, ..self.describe(kernel, shape) };
        let header = Header { launch, shared_base: SHARED_WINDOW, local_base: LOCAL_WINDOW };
        let mut builder =
            is_recorded.then(|| KernelBuilder::new(header.clone(), self.kernel_name(kernel))).transpose()?;

        let module = &self.modules[kernel.module];
        let info = &module.cubin.kernels[kernel.index];
        let sections = [info.banks[0], None, info.banks[1], module.cubin.bank(3), module.cubin.bank(4)];
        let mut banks: [Vec<u8>; 5] = Default::default();
        for (bank, section) in banks.iter_mut().zip(sections) {
            if let Some((address, bytes)) = section.map(|section| module.extent(section)) {
                bank.extend(&*self.allocator.bytes(address, bytes)?);
            }
        }
        let launch = device::Launch {
            function: &function,
            grid: shape.grid,
            block: shape.block,
            cluster: shape.cluster.or(info.cluster),
            cooperative: shape.cooperative,
            static_shared: info.shared_bytes,
            dynamic_shared: shape.dynamic_shared_bytes,
            stack_bytes: info.stack_bytes,
            parameters,
            parameter_offset: info.parameter_offset,
            banks: banks.each_ref().map(Vec::as_slice),
            bank3_address: sections[3].map_or(0, |section| module.extent(section).0),
        };
        let outcome = self.device.launch(
            &launch,
            builder.as_mut().map(|builder| (&header, builder)),
            &self.options.progress.stop_flag(),
        )?;

        if outcome.read_timer {
            self.recording.note(TIMER_NOTE.into());
        }
        if let Some(builder) = builder {
            let (built, findings) = builder.finish(function.sites())?;
            match self.recording.add(&built, findings)? {
                Some(command) if shape.programmatic => {
                    self.recording.schedule.push_programmatic(command, stream)
                }
                Some(command) => self.recording.schedule.push(command, stream),
                None => 0,
            };
            self.totals.recorded += 1;
        }
        self.totals.launches += 1;
        self.totals.warp_instructions += outcome.warp_instructions;
        self.totals.kernel_time += began.elapsed();
        Ok(())
    }
}
