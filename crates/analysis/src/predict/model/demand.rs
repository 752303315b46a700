//! The time for which a kernel's work holds each unit, in SM cycles, if one such unit did it all.

use super::fit::Design;
use super::memory::Memory;
use super::overlap::{self, overlap};
use super::traffic::Traffic;
use crate::predict::observed::Measured;
use crate::predict::profile::{Profile, Work};
use warpclock_gpu::{Gpu, Pipe};
use warpclock_trace::stream::{LINE_BYTES, SECTOR_BYTES};

/// The most neighbouring lines that are taken to be asked of one DRAM channel at once.
const MOST_TOGETHER: f64 = 2.0;
/// The share of requests that open a row, among those that miss only because the L2 is smaller.
const NEW_ROWS: f64 = 0.56;
/// The activations that a channel can make in tFAW.
const ACTIVATIONS: f64 = 4.0;

/// The load on a group of units that work side by side.
#[derive(Debug, Clone, Copy)]
pub(super) struct Load {
    pub cycles: f64,
    /// The part of that which is there because they do not overlap in full.
    pub surplus: f64,
    /// The busiest of them.
    pub unit: &'static str,
}

impl Load {
    /// A group's load, given its members'. See [`overlap`] for `serial`.
    pub fn of<const N: usize>(serial: f64, members: [Self; N]) -> Self {
        let busiest = members.iter().max_by(|a, b| a.cycles.total_cmp(&b.cycles));
        let cycles = overlap(serial, members.map(|member| member.cycles));
        Self {
            cycles,
            surplus: cycles - members.iter().map(|member| member.cycles - member.surplus).fold(0.0, f64::max),
            unit: busiest.map_or("", |load| load.unit),
        }
    }

    fn alone(unit: &'static str, cycles: f64) -> Self {
        Self { cycles, surplus: 0.0, unit }
    }

    fn of_units<const N: usize>(serial: f64, units: [(&'static str, f64); N]) -> Self {
        Self::of(serial, units.map(|(unit, cycles)| Self::alone(unit, cycles)))
    }

    /// The load of a share of the work.
    pub fn share(self, share: f64) -> Self {
        Self { cycles: self.cycles * share, surplus: self.surplus * share, ..self }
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
        let (gpu, work, traffic) = (&design.gpu, &kernel.profile.work, &memory.traffic);
        let (ports, requests) = (gpu.interconnect.effective(), Requests::new(kernel, traffic));
        let to_gpc = through(traffic.l2_reads, ports.gpc_read_bytes);
        let (dram, waste) = on_dram(kernel, design, traffic, &requests);
        let together = waste * (f64::from(gpu.l2.interleave_bytes) / LINE_BYTES as f64).min(MOST_TOGETHER);
        Self {
            sub_core: on_sub_core(work, gpu),
            sm: on_sm(work, gpu, memory, &requests),
            gpc: Load::of_units(
                overlap::MEMORY_UNITS,
                [
                    ("gpc port", to_gpc.max(through(requests.written, ports.gpc_write_bytes))),
                    (
                        "cluster network",
                        through(work.remote_sectors as f64, gpu.cluster.switch_bytes_per_cycle),
                    ),
                ],
            ),
            l2: on_l2(kernel, design, traffic, &requests),
            dram,
            dram_line: if gpu.dram.perfect { 0.0 } else { design.nanoseconds(gpu.dram_line_ns()) * together },
            hot_line: design
                .l2_cycles(kernel.profile.footprint.hottest as f64 * gpu.l2.repeated_write_interval),
        }
    }
}

/// What leaves the SMs, in sectors and in lines.
struct Requests {
    read: f64,
    read_lines: f64,
    written: f64,
    written_lines: f64,
    /// The share of the writes that is left once the SMs have combined those to parts of one sector.
    uncombined: f64,
}

impl Requests {
    fn new(kernel: &Measured, traffic: &Traffic) -> Self {
        let (seen, work) = (&kernel.observed, &kernel.profile.work);
        let stored = work.written.sectors as f64;
        let written = seen
            .counts
            .map_or(stored, |counts| (counts.l2_sectors - seen.l2_reads as f64).clamp(0.0, stored));
        let uncombined = written / stored.max(1.0);
        Self {
            read: traffic.l1_misses + work.uncached.sectors as f64,
            read_lines: traffic.fills(work) + work.uncached.lines as f64,
            written,
            written_lines: work.written.lines as f64 * uncombined,
            uncombined,
        }
    }

    /// The requests that so many sectors of the reads make.
    fn lines_of(&self, sectors: f64) -> f64 {
        sectors * self.read_lines / self.read.max(1.0)
    }
}

fn through(sectors: f64, bytes_per_cycle: f64) -> f64 {
    sectors * SECTOR_BYTES as f64 / bytes_per_cycle
}

fn on_sub_core(work: &Work, gpu: &Gpu) -> Load {
    let held = |count: u64, pipe: Pipe| count as f64 * gpu.unit_timing(pipe).interval;
    let [fp32, multiply] = [held(work.fp32, Pipe::FP32), held(work.multiply, Pipe::MULTIPLY)];
    let is_one_datapath = gpu.unit_timing(Pipe::FP32).holds == Pipe::MULTIPLY;
    // At one a cycle or faster, FP32 adds nothing to the issue port's load.
    let own = if fp32 > work.fp32 as f64 { fp32 } else { 0.0 };
    let tensor = work.mma_macs as f64 / gpu.pipes.mma_macs_per_cycle
        + work.warpgroup_macs as f64 / gpu.pipes.warpgroup_macs_per_cycle;
    Load::of_units(
        overlap::SUB_CORE_UNITS,
        [
            ("issue", work.instructions as f64),
            ("fma", if is_one_datapath { fp32 + multiply } else { multiply.max(own) }),
            ("alu", held(work.alu, Pipe::ALU)),
            ("fp64", held(work.fp64, Pipe::FP64)),
            ("special", held(work.special, Pipe::SPECIAL)),
            ("added pipe", work.other_pipe as f64),
            ("tensor", tensor),
            ("l1", work.accesses as f64 * f64::from(gpu.l1.issue_interval)),
        ],
    )
}

fn on_sm(work: &Work, gpu: &Gpu, memory: &Memory, requests: &Requests) -> Load {
    let (l1, ports, traffic) = (&gpu.l1, gpu.interconnect.effective(), &memory.traffic);
    let banks = work.wavefronts as f64 * l1.wavefront_interval + traffic.fills(work) * l1.fill_interval;
    let outward = through(requests.written + requests.read_lines, ports.sm_write_bytes);
    let units = Load::of_units(
        overlap::SHARED_UNITS,
        [
            ("l1", banks.max(work.tags as f64 * l1.tag_interval)),
            ("sm port", outward.max(through(requests.read, ports.sm_read_bytes))),
            ("barriers", work.barriers as f64 * f64::from(gpu.sm.barrier_interval)),
            ("cluster network", through(work.remote_port_sectors(&gpu.cluster), gpu.cluster.bytes_per_cycle)),
        ],
    );
    // Until the MSHRs run out, they cost nothing. Bulk copies have a limit of their own.
    let [_, hit, miss] = memory.latencies;
    let flight = hit + (miss - hit) * (traffic.dram_reads / traffic.l2_reads.max(1.0)).min(1.0);
    let held = requests.read_lines * flight + requests.written_lines * hit;
    let bulk = (work.bulk_lines as f64 / (requests.read_lines + requests.written_lines).max(1.0)).min(1.0);
    let queues = ((1.0 - bulk) / f64::from(l1.outstanding)).max(bulk / f64::from(gpu.tma.outstanding));
    Load::of(overlap::KERNEL, [units, Load::alone("miss queue", held * queues)])
}

fn on_l2(kernel: &Measured, design: &Design, traffic: &Traffic, requests: &Requests) -> Load {
    let (l2, Profile { work, footprint, .. }) = (&design.gpu.l2, &kernel.profile);
    // A request takes a slice for a cycle at least.
    let turns = |sectors: f64, lines: f64| through(sectors, l2.slice_bytes).max(lines);
    let writes = turns(requests.written, requests.written_lines);
    let partial = (l2.partial_write_interval - writes / requests.written_lines.max(1.0)).max(0.0);
    let masks = work.partial_lines as f64 * partial + footprint.masked as f64 * l2.masked_sector_cycles;
    let new_lines = footprint.written as f64 / (LINE_BYTES / SECTOR_BYTES) as f64;
    let slices = turns(traffic.l2_reads, requests.lines_of(traffic.l2_reads))
        + writes
        + masks * requests.uncombined
        + new_lines * l2.allocation_cycles
        + turns(traffic.fabric, 0.0);
    // Half of the writes cross. All else was asked for across the link, half a line or more at a time.
    let copied = (traffic.fabric - requests.written / 2.0).max(0.0);
    let asks = requests.lines_of(copied).min(copied / 2.0) * l2.fabric_request_bytes / l2.fabric_bytes;
    Load::of_units(
        overlap::MEMORY_UNITS,
        [
            ("l2", design.l2_cycles(slices / f64::from(l2.slices))),
            ("l2 fabric", design.l2_cycles((through(traffic.fabric, l2.fabric_bytes) + asks) / 2.0)),
        ],
    )
}

/// DRAM's load, and its bus's time over what that would be with no waste.
fn on_dram(kernel: &Measured, design: &Design, traffic: &Traffic, requests: &Requests) -> (Load, f64) {
    let (seen, dram, sectors) =
        (&kernel.observed, &design.gpu.dram, traffic.dram_reads + traffic.dram_writes);
    let opens = seen.row_opens as f64 / (seen.dram_reads as f64 + seen.dram_writes as f64).max(1.0);
    let opens = opens + (requests.lines_of(NEW_ROWS) - opens).max(0.0) * traffic.new_dram;
    // Writes are gathered, so their rows open at no cost to the bus.
    let bus = traffic.dram_reads * (1.0 / dram.read_efficiency + opens * dram.row_miss_sectors)
        + traffic.dram_writes / dram.write_efficiency;
    let activations = sectors * opens * dram.tfaw_ns / ACTIVATIONS / f64::from(dram.channels);
    let ns = overlap(overlap::MEMORY_UNITS, [through(bus, dram.bandwidth_gb_s), activations]);
    (Load::alone("dram", if dram.perfect { 0.0 } else { design.nanoseconds(ns) }), bus / sectors.max(1.0))
}
