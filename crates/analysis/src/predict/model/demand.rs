//! The time for which a kernel's work holds each unit, in SM cycles, if one such unit did it all.

use super::fit::Design;
use super::memory::Memory;
use super::overlap::{self, overlap};
use crate::predict::observed::Measured;
use warpclock_gpu::Pipe;
use warpclock_trace::stream::{LINE_BYTES, SECTOR_BYTES};

/// The most neighbouring lines that are taken to be asked of one DRAM channel at once.
const MOST_TOGETHER: f64 = 2.0;

/// The load on a group of units that work side by side.
#[derive(Debug, Clone, Copy)]
pub(super) struct Load {
    pub cycles: f64,
    /// The busiest of them.
    pub unit: &'static str,
}

impl Load {
    /// A group's load, given its members'. See [`overlap`] for `serial`.
    pub fn of<const N: usize>(serial: f64, members: [Self; N]) -> Self {
        let busiest = members.iter().max_by(|a, b| a.cycles.total_cmp(&b.cycles));
        Self {
            cycles: overlap(serial, members.map(|member| member.cycles)),
            unit: busiest.map_or("", |load| load.unit),
        }
    }

    fn of_units<const N: usize>(serial: f64, units: [(&'static str, f64); N]) -> Self {
        Self::of(serial, units.map(|(unit, cycles)| Self { cycles, unit }))
    }

    /// The load of a share of the work.
    pub fn share(self, share: f64) -> Self {
        Self { cycles: self.cycles * share, ..self }
    }
}

/// A kernel's load on each kind of unit.
#[derive(Debug, Clone, Copy)]
pub(super) struct Demand {
    pub sub_core: Load,
    pub sm: Load,
    pub gpc: Load,
    pub l2: Load,
    pub dram: Load,
    /// The time for which lines that lie together hold their DRAM channel.
    pub dram_line: f64,
    /// Writes to the hottest line, which go one at a time.
    pub hot_line: f64,
}

impl Demand {
    pub fn new(kernel: &Measured, design: &Design, memory: &Memory) -> Self {
        let (gpu, work, traffic) = (&design.gpu, &kernel.profile.work, memory.traffic);
        let (pipes, l1, ports, dram) = (&gpu.pipes, &gpu.l1, gpu.interconnect.effective(), &gpu.dram);
        let each = |count: u64, interval: f64| count as f64 * interval;
        let through = |sectors: f64, bytes_per_cycle: f64| sectors * SECTOR_BYTES as f64 / bytes_per_cycle;
        let held = |count: u64, pipe: Pipe| each(count, gpu.unit_timing(pipe).interval);
        let [fp32, multiply] = [held(work.fp32, Pipe::FP32), held(work.multiply, Pipe::MULTIPLY)];
        let is_one_datapath = gpu.unit_timing(Pipe::FP32).holds == Pipe::MULTIPLY;
        // At one a cycle or faster, FP32 adds nothing to the issue port's load.
        let own = if fp32 > work.fp32 as f64 { fp32 } else { 0.0 };
        let fma = if is_one_datapath { fp32 + multiply } else { multiply.max(own) };
        let tensor = work.mma_macs as f64 / pipes.mma_macs_per_cycle
            + work.warpgroup_macs as f64 / pipes.warpgroup_macs_per_cycle;

        let fills = traffic.fills(work);
        let (reads, read_lines) =
            (traffic.l1_misses + work.uncached.sectors as f64, fills + work.uncached.lines as f64);
        let (written, remote) = (work.written.sectors as f64, work.remote_sectors as f64);
        let [_, hit, miss] = memory.latencies;
        let flight = hit + (miss - hit) * (traffic.dram_reads / traffic.l2_reads.max(1.0)).min(1.0);

        let seen = &kernel.observed;
        let opens = seen.row_opens as f64 / (seen.dram_reads as f64 + seen.dram_writes as f64).max(1.0);
        let dram_gb_s = if dram.perfect { f64::MAX } else { dram.bandwidth_gb_s };
        let bus = traffic.dram_reads / dram.read_efficiency
            + traffic.dram_writes / dram.write_efficiency
            + (traffic.dram_reads + traffic.dram_writes) * opens * dram.row_miss_sectors;
        let waste = bus / (traffic.dram_reads + traffic.dram_writes).max(1.0);
        let together = waste * (f64::from(gpu.l2.interleave_bytes) / LINE_BYTES as f64).min(MOST_TOGETHER);
        // A request takes a slice for a cycle at least.
        let requests = |sectors: f64, lines: f64| through(sectors, gpu.l2.slice_bytes).max(lines);
        let slices = requests(traffic.l2_reads, read_lines * traffic.l2_reads / reads.max(1.0))
            + requests(written, work.written.lines as f64)
            + requests(traffic.fabric, 0.0);
        Self {
            sub_core: Load::of_units(
                overlap::SM_UNITS,
                [
                    ("issue", work.instructions as f64),
                    ("fma", fma),
                    ("alu", held(work.alu, Pipe::ALU)),
                    ("fp64", held(work.fp64, Pipe::FP64)),
                    ("special", held(work.special, Pipe::SPECIAL)),
                    ("added pipe", work.other_pipe as f64),
                    ("tensor", tensor),
                    ("l1", each(work.accesses, l1.issue_interval.into())),
                ],
            ),
            sm: Load::of_units(
                overlap::SM_UNITS,
                [
                    (
                        "l1",
                        (work.tags as f64 * l1.tag_interval)
                            .max(each(work.wavefronts, l1.wavefront_interval) + fills * l1.fill_interval),
                    ),
                    (
                        "sm port",
                        through(reads, ports.sm_read_bytes)
                            .max(through(written + read_lines, ports.sm_write_bytes)),
                    ),
                    (
                        "miss queue",
                        (read_lines * flight + work.written.lines as f64 * hit) / f64::from(l1.outstanding),
                    ),
                    ("barriers", each(work.barriers, gpu.sm.barrier_interval.into())),
                    (
                        "cluster network",
                        through(work.remote_port_sectors(&gpu.cluster), gpu.cluster.bytes_per_cycle),
                    ),
                ],
            ),
            gpc: Load::of_units(
                overlap::MEMORY_UNITS,
                [
                    (
                        "gpc port",
                        through(traffic.l2_reads, ports.gpc_read_bytes)
                            .max(through(written, ports.gpc_write_bytes)),
                    ),
                    ("cluster network", through(remote, gpu.cluster.switch_bytes_per_cycle)),
                ],
            ),
            l2: Load::of_units(
                overlap::MEMORY_UNITS,
                [
                    ("l2", design.l2_cycles(slices / f64::from(gpu.l2.slices))),
                    ("l2 fabric", design.l2_cycles(through(traffic.fabric / 2.0, gpu.l2.fabric_bytes))),
                ],
            ),
            dram: Load { unit: "dram", cycles: design.nanoseconds(through(bus, dram_gb_s)) },
            dram_line: if dram.perfect { 0.0 } else { design.nanoseconds(gpu.dram_line_ns()) * together },
            hot_line: design
                .l2_cycles(kernel.profile.footprint.hottest as f64 * gpu.l2.repeated_write_interval),
        }
    }
}
