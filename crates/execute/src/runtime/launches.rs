//! Launches, kernels' attributes and occupancy.

use super::streams::Queue;
use super::work::{KernelCall, Work};
use super::{Reply, Runtime, Stop};
use crate::context::{KernelId, Shape, volume};
use crate::process::Call;
use crate::status::Status;

/// `cudaFuncAttribute`
const MAX_DYNAMIC_SHARED: u32 = 8;
const CARVEOUT: u32 = 9;
const CLUSTER_WIDTH: u32 = 11;
const NON_PORTABLE_CLUSTER: u32 = 14;
const CLUSTER_POLICY: u32 = 15;
/// The shared memory that a block may have without asking.
pub const DEFAULT_SHARED_BYTES: u32 = 48 << 10;
const PORTABLE_CLUSTER: u32 = 8;
const ATTRIBUTE_BYTES: usize = 72;

/// A `cudaLaunchConfig_t`.
struct Configuration {
    shape: Shape,
    stream: u64,
    /// The events that the launch records.
    events: Vec<u64>,
}

fn shape(grid: [u32; 3], block: [u32; 3], shared_bytes: u64) -> Shape {
    Shape { dynamic_shared_bytes: shared_bytes.try_into().unwrap_or(u32::MAX), ..Shape::new(grid, block) }
}

impl Runtime<'_> {
    pub(super) fn launch_call(&mut self, call: &Call) -> Reply {
        let [a, b, c, d, _, f, g, h, ..] = call.words;
        match call.name.as_str() {
            "__cudaLaunchKernel" | "cudaLaunchKernel" | "cudaLaunchCooperativeKernel" => {
                let cooperative = call.name.contains("Cooperative");
                let work =
                    self.kernel_call(a, Shape { cooperative, ..shape(call.dim3(1), call.dim3(3), g) }, f)?;
                self.submit_to(call, h, work)
            }
            "cudaLaunchKernelExC" => {
                let Configuration { shape, stream, events } = self.configuration(a)?;
                let (queue, work): (Queue, _) = (self.queue(call, stream)?, self.kernel_call(b, shape, c)?);
                self.submit(queue, work)?;
                events.into_iter().try_for_each(|event| self.record_event(event, queue))
            }
            "cudaFuncGetAttributes" => self.kernel(b).and_then(|kernel| self.put_attributes(a, kernel)),
            "cudaFuncSetAttribute" | "cudaKernelSetAttributeForDevice" => {
                self.kernel(a).and_then(|kernel| self.set_attribute(kernel, b as u32, c as u32))
            }
            "cudaFuncSetCacheConfig" => {
                self.kernel(a).map(|_| self.ignore("a preference for L1 or shared memory"))
            }
            // No architecture since Kepler has a choice of bank widths.
            "cudaFuncSetSharedMemConfig" => self.kernel(a).map(drop),
            "cudaFuncGetName" => {
                let kernel = self.kernel(b)?;
                let name = self.text(&self.context.kernel_info(kernel).name.clone())?;
                self.put(a, name)
            }
            "cudaFuncGetParamInfo" => {
                let kernel = self.kernel(a)?;
                let parameter = self.context.kernel_info(kernel).parameters.get(b as usize).copied();
                let parameter = parameter.ok_or(Stop::Quiet(Status::InvalidValue))?;
                self.put(c, parameter.offset).and_then(|()| self.offer(d, parameter.bytes))
            }
            "cudaOccupancyMaxActiveBlocksPerMultiprocessor"
            | "cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags" => {
                let kernel = self.kernel(b)?;
                self.put(a, self.blocks_per_sm(kernel, c as u32, d))
            }
            "cudaOccupancyAvailableDynamicSMemPerBlock" => {
                let kernel = self.kernel(b)?;
                let sizes = (0..=self.most_dynamic_shared(kernel)).rev().step_by(4);
                let most = sizes
                    .map(u64::from)
                    .find(|&bytes| self.blocks_per_sm(kernel, d as u32, bytes) >= c as u32);
                self.put(a, most.unwrap_or(0))
            }
            "cudaOccupancyMaxActiveClusters" => {
                let (kernel, configuration) = (self.kernel(b)?, self.configuration(c)?);
                let shape = self.with_required_cluster(kernel, configuration.shape);
                self.check_permissions(kernel, &shape)?;
                self.put(a, self.context.resident_clusters(kernel, &shape))
            }
            "cudaOccupancyMaxPotentialClusterSize" => {
                let (kernel, shape) = (self.kernel(b)?, self.configuration(c)?.shape);
                let fits = |&size: &u32| {
                    self.context.resident_clusters(kernel, &Shape { cluster: Some([size, 1, 1]), ..shape })
                        > 0
                };
                self.put(a, (1..=self.most_cluster(kernel)).rev().find(fits).unwrap_or(0))
            }
            _ => Err(Stop::Unknown),
        }
    }

    fn configuration(&mut self, address: u64) -> Reply<Configuration> {
        let fields = self.fields(address, 52)?;
        let (mut shape, mut events) =
            (shape(fields.unsigneds(0), fields.unsigneds(12), fields.word(24)), Vec::new());
        // Each is a `cudaLaunchAttributeID`, with its value at 8.
        for attribute in self.items(fields.word(40), fields.unsigned(48).into(), ATTRIBUTE_BYTES)? {
            match attribute.unsigned(0) {
                0 => {}
                2 => shape.cooperative = attribute.unsigned(8) != 0,
                4 => shape.cluster = Some(attribute.unsigneds(8)).filter(|&sizes| sizes != [0; 3]),
                6 => shape.programmatic = attribute.unsigned(8) != 0,
                7 | 12 => events.push(attribute.word(8)),
                other => self.ignore(&format!("launch attribute {other}")),
            }
        }
        Ok(Configuration { shape, stream: fields.word(32), events })
    }

    /// A `cudaKernelNodeParams`.
    pub(super) fn kernel_node(&mut self, address: u64) -> Reply<Work> {
        let fields = self.fields(address, 56)?;
        Status::NotSupported
            .unless(fields.word(48) == 0, "give the arguments in kernelParams, not in extra")?;
        let shape = shape(fields.unsigneds(8), fields.unsigneds(20), fields.unsigned(32).into());
        self.kernel_call(fields.word(0), shape, fields.word(40))
    }

    /// Fills a `cudaKernelNodeParams`, whose arguments are copies that last.
    pub(super) fn put_kernel_node(&mut self, address: u64, launch: &KernelCall) -> Reply {
        let values = self.lasting(&launch.parameters)?;
        let parameters = self.context.kernel_info(launch.kernel).parameters.iter();
        let pointers = Vec::from_iter(parameters.map(|parameter| values + parameter.offset as u64));
        let pointers = self.lasting(bytemuck::cast_slice(&pointers))?;
        self.put(address, launch.function)?;
        self.put(address + 8, [launch.shape.grid, launch.shape.block])?;
        self.put(address + 32, [launch.shape.dynamic_shared_bytes.into(), pointers, 0])
    }

    /// Checks a launch, and takes a copy of the arguments that the array at `arguments` points to.
    fn kernel_call(&mut self, function: u64, shape: Shape, arguments: u64) -> Reply<Work> {
        let kernel = self.kernel(function)?;
        let shape = self.with_required_cluster(kernel, shape);
        self.check_permissions(kernel, &shape)?;
        self.context.check(kernel, &shape)?;
        let info = self.context.kernel_info(kernel);
        let places = Vec::from_iter(info.parameters.iter().map(|it| it.offset..it.offset + it.bytes));
        let mut parameters = vec![0; info.parameter_bytes()];
        let parts = Vec::from_iter(self.list(arguments, places.len() as u64)?.into_iter().zip(places));
        self.guest.gather(&parts, &mut parameters)?;
        Ok(Work::Kernel(KernelCall { function, kernel, shape, parameters }))
    }

    fn attribute(&self, kernel: KernelId, attribute: u32) -> Option<u32> {
        self.code.attributes.get(&(kernel, attribute)).copied()
    }

    fn required_cluster(&self, kernel: KernelId) -> Option<[u32; 3]> {
        let set =
            [0, 1, 2].map(|axis| self.attribute(kernel, CLUSTER_WIDTH + axis).filter(|&size| size != 0));
        let set = set.iter().any(Option::is_some).then(|| set.map(|size| size.unwrap_or(1)));
        self.context.kernel_info(kernel).cluster.or(set)
    }

    fn with_required_cluster(&self, kernel: KernelId, shape: Shape) -> Shape {
        Shape { cluster: shape.cluster.or(self.required_cluster(kernel)), ..shape }
    }

    fn own_shared(&self, kernel: KernelId) -> u32 {
        self.context.modules[kernel.module].shared_bytes(kernel.index)
    }

    fn most_dynamic_shared(&self, kernel: KernelId) -> u32 {
        self.attribute(kernel, MAX_DYNAMIC_SHARED)
            .unwrap_or(DEFAULT_SHARED_BYTES.saturating_sub(self.own_shared(kernel)))
    }

    fn most_cluster(&self, kernel: KernelId) -> u32 {
        let most = self.context.gpu.cluster.max_size;
        if self.attribute(kernel, NON_PORTABLE_CLUSTER).unwrap_or(0) != 0 {
            most
        } else {
            most.min(PORTABLE_CLUSTER)
        }
    }

    fn blocks_per_sm(&self, kernel: KernelId, threads: u32, shared_bytes: u64) -> u32 {
        let shape = shape([1; 3], [threads, 1, 1], shared_bytes);
        if shape.dynamic_shared_bytes > self.most_dynamic_shared(kernel) {
            0
        } else {
            self.context.blocks_per_sm(kernel, &shape)
        }
    }

    /// Refuses what the program has not asked for with `cudaFuncSetAttribute`.
    fn check_permissions(&self, kernel: KernelId, shape: &Shape) -> Reply {
        let (shared, cluster) = (self.most_dynamic_shared(kernel), self.most_cluster(kernel));
        let (status, reason) = match (shape.dynamic_shared_bytes, shape.cluster.map_or(1, volume)) {
            (bytes, _) if bytes > shared => (
                Status::InvalidValue,
                format!(
                    "{bytes} bytes of dynamic shared memory, and its cudaFuncAttributeMaxDynamicSharedMemorySize is {shared}"
                ),
            ),
            (_, size) if size > cluster.into() => (
                Status::InvalidClusterSize,
                format!("clusters of {size} blocks, and on {} it may have {cluster}", self.context.gpu.name),
            ),
            _ => return Ok(()),
        };
        Err(status.because(format!("kernel {} is given {reason}", self.context.kernel_name(kernel))).into())
    }

    fn set_attribute(&mut self, kernel: KernelId, attribute: u32, value: u32) -> Reply {
        match attribute {
            MAX_DYNAMIC_SHARED => {
                let most =
                    self.context.gpu.most_shared_bytes().saturating_sub(self.own_shared(kernel).into());
                let reason = format!(
                    "{} has {most} bytes of shared memory left for a block, not {value}",
                    self.context.gpu.name
                );
                Status::InvalidValue.unless(u64::from(value) <= most, reason)?;
            }
            CARVEOUT => self.ignore("a preferred carve-out of shared memory"),
            CLUSTER_WIDTH..=CLUSTER_POLICY => {}
            _ => {
                return Err(Status::InvalidValue
                    .because(format!("attribute {attribute} cannot be set"))
                    .into());
            }
        }
        self.code.attributes.insert((kernel, attribute), value);
        Ok(())
    }

    /// Fills a `cudaFuncAttributes`.
    fn put_attributes(&mut self, address: u64, kernel: KernelId) -> Reply {
        let (module, info) = (&self.context.modules[kernel.module], self.context.kernel_info(kernel));
        let constant_bytes = module.cubin.bank(3).map_or(0, |section| module.extent(section).1);
        let sizes = [self.own_shared(kernel).into(), constant_bytes, info.stack_bytes.into()];
        let [width, height, depth] = self.required_cluster(kernel).unwrap_or_default();
        let numbers = [
            self.context.most_threads(kernel),
            info.registers,
            module.cubin.virtual_architecture,
            module.cubin.architecture,
            0,
            self.most_dynamic_shared(kernel),
            self.attribute(kernel, CARVEOUT).unwrap_or(u32::MAX),
            info.needs_cluster.into(),
            width,
            height,
            depth,
            self.attribute(kernel, CLUSTER_POLICY).unwrap_or(0),
            self.attribute(kernel, NON_PORTABLE_CLUSTER).unwrap_or(0),
        ];
        self.put_bytes(address, &[bytemuck::bytes_of(&sizes), bytemuck::bytes_of(&numbers)].concat())
    }
}
