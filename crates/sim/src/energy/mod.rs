//! Energy, as one function of counts: those of a simulation, of a prediction, or of a card's own counters.

mod limit;
#[cfg(test)]
mod tests;

use serde::{Deserialize, Serialize};

pub use self::limit::{Governor, passed_limit};
use crate::results::{KernelResult, breakdown};
use warpclock_gpu::{Gpu, Pipe};
use warpclock_trace::Instruction;
use warpclock_trace::isa::{Format, Op, Opcode};
use warpclock_trace::stream::SECTOR_BYTES;

breakdown! {
    /// Microjoules by component.
    Energy: f64 {
        /// The board, whatever it does.
        constant,
        /// The caches' leakage.
        leakage,
        /// SMs without a block.
        idle_sm,
        /// SMs with a block, apart from their events.
        active_sm,
        /// Fetching and issuing instructions.
        issue,
        /// FP32 arithmetic.
        fp32,
        /// Integer arithmetic, logic and moves.
        integer,
        /// FP64 arithmetic.
        fp64,
        /// Packed FP16 arithmetic.
        half,
        /// Transcendentals and conversions.
        special,
        /// Matrix products.
        tensor,
        /// Shared memory.
        shared,
        /// The L1 and textures.
        l1,
        /// The L2, with the way there.
        l2,
        /// The links between the L2's partitions, and between SMs.
        links,
        /// DRAM.
        dram,
        /// What registered mechanisms charged.
        mechanisms,
    }
}

/// All that a kernel's energy depends on. Operations are those of single lanes.
#[derive(Debug, Clone, Copy, PartialEq, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[allow(missing_docs)]
pub struct Counts {
    /// The SM cycles for which the board's own power is charged.
    pub cycles: f64,
    pub clock_mhz: f64,
    /// The mean number of SMs that have a block.
    pub active_sms: f64,
    pub warp_instructions: f64,
    pub fp32_operations: f64,
    pub multiply_operations: f64,
    pub alu_operations: f64,
    pub fp64_operations: f64,
    pub half_operations: f64,
    pub special_operations: f64,
    /// As in [`KernelResult::tensor_operations`].
    pub tensor_operations: f64,
    pub texture_fetches: f64,
    pub shared_wavefronts: f64,
    pub l1_sectors: f64,
    pub l2_sectors: f64,
    /// Between the L2's partitions, and between SMs.
    pub link_sectors: f64,
    pub dram_sectors: f64,
    /// What registered mechanisms charged.
    pub charged_pj: f64,
}

impl Counts {
    /// Those of a kernel that has the GPU to itself.
    pub fn of(kernel: &KernelResult) -> Self {
        let KernelResult { l1, l2, dram, .. } = kernel;
        let operations = |name: &str| kernel.pipes.get(name).map_or(0.0, |used| used.operations as f64);
        let added = kernel.pipes.keys().filter(|name| !Pipe::is_built_in(name)).map(|name| operations(name));
        let sum = |counts: &[u64]| counts.iter().map(|&count| count as f64).sum::<f64>();
        Self {
            cycles: kernel.cycles as f64,
            clock_mhz: kernel.clock_mhz,
            active_sms: kernel.active_sms,
            warp_instructions: kernel.warp_instructions as f64,
            fp32_operations: operations("fp32"),
            multiply_operations: operations("multiply"),
            alu_operations: operations("alu") + added.sum::<f64>(),
            fp64_operations: operations("fp64"),
            half_operations: operations("half"),
            special_operations: operations("special"),
            tensor_operations: kernel.tensor_operations as f64,
            texture_fetches: kernel.texture_fetches as f64,
            shared_wavefronts: l1.shared_wavefronts as f64,
            l1_sectors: sum(&[
                l1.load_sectors,
                l1.store_sectors,
                l1.local_load_sectors,
                l1.local_store_sectors,
            ]),
            l2_sectors: sum(&[l2.read_sectors, l2.write_sectors, l2.atomic_sectors]),
            link_sectors: l2.fabric_sectors as f64
                + kernel.cluster_network.bytes as f64 / SECTOR_BYTES as f64,
            dram_sectors: sum(&[dram.read_sectors, dram.write_sectors]),
            charged_pj: kernel.counters.charged_pj(),
        }
    }

    /// The time that the cycles take.
    pub fn microseconds(&self) -> f64 {
        self.cycles / self.clock_mhz
    }

    /// The model. An event's energy goes with the square of the voltage, the SMs' own power with that
    /// and the clock, and leakage with the voltage. DRAM and the board have other supplies.
    pub fn energy(&self, gpu: &Gpu) -> Energy {
        let (keys, voltage, us) = (&gpu.energy, gpu.voltage_at(self.clock_mhz), self.microseconds());
        let on_chip = 1e-6 * keys.scale * voltage * voltage;
        let clocked = us * voltage * voltage * self.clock_mhz / keys.reference_mhz;
        let (sms, l1_kib) = (f64::from(gpu.sm.count), f64::from(gpu.l1.size_kib));
        let active = self.active_sms.min(sms);
        let [in_l1, in_l2] = [l1_kib / keys.l1_reference_kib, gpu.l2.size_mib / keys.l2_reference_mib]
            .map(|size| on_chip * size.powf(keys.size_exponent));
        Energy {
            constant: us * keys.constant_watts,
            leakage: us * voltage * keys.cache_mib_watts * (sms * l1_kib / 1024.0 + gpu.l2.size_mib),
            idle_sm: clocked * keys.idle_sm_watts * (sms - active),
            active_sm: clocked * keys.active_sm_watts * active,
            issue: on_chip * keys.instruction_pj * self.warp_instructions,
            fp32: on_chip * keys.fp32_pj * self.fp32_operations,
            integer: on_chip
                * (keys.alu_pj * self.alu_operations + keys.multiply_pj * self.multiply_operations),
            fp64: on_chip * keys.fp64_pj * self.fp64_operations,
            half: on_chip * keys.half_pj * self.half_operations,
            special: on_chip * keys.special_pj * self.special_operations,
            tensor: on_chip * keys.tensor_pj * self.tensor_operations,
            shared: in_l1 * keys.shared_wavefront_pj * self.shared_wavefronts,
            l1: in_l1 * (keys.l1_sector_pj * self.l1_sectors + keys.texture_pj * self.texture_fetches),
            l2: in_l2 * keys.l2_sector_pj * self.l2_sectors,
            links: on_chip * keys.link_sector_pj * self.link_sectors,
            dram: 1e-6 * keys.dram_sector_pj * self.dram_sectors,
            mechanisms: 1e-6 * voltage * voltage * self.charged_pj,
        }
    }

    /// The mean power.
    pub fn watts(&self, gpu: &Gpu) -> f64 {
        self.energy(gpu).watts(1e3 * self.microseconds())
    }
}

impl Energy {
    /// The mean power, if it is spent in this time; 0 in none.
    pub fn watts(&self, duration_ns: f64) -> f64 {
        if duration_ns > 0.0 { 1e3 * self.total() / duration_ns } else { 0.0 }
    }
}

/// A kernel's [`KernelResult::tensor_operations`].
pub(crate) fn tensor_operations(code: &[Instruction]) -> u64 {
    let operations = |instruction: &Instruction| {
        let (Op::Mma { macs } | Op::WarpgroupMma { macs, .. }) = instruction.op else { return 0.0 };
        // The same datapath takes as many more operands as they are narrower.
        let weight = match Opcode(&instruction.opcode).product_format() {
            Format::Fp64 => 16.0,
            Format::Tf32 => 2.0,
            Format::Fp16 => 1.0,
            Format::Fp8 | Format::Int8 => 0.5,
            Format::Fp4 | Format::Int4 => 0.25,
            Format::Binary => 1.0 / 16.0,
        };
        2.0 * weight * f64::from(macs) * instruction.executions as f64
    };
    code.iter().map(operations).sum::<f64>() as u64
}

/// A kernel's [`KernelResult::texture_fetches`].
pub(crate) fn texture_fetches(code: &[Instruction]) -> u64 {
    let fetches = code.iter().filter(|instruction| instruction.op == Op::Texture);
    fetches.fold(0, |sum, instruction| sum.saturating_add(instruction.thread_executions))
}
