//! The keys of the clock under load, and of energy.

use serde::{Deserialize, Serialize};

use super::Gpu;

sections! {
    /// What lowers the SM clock, unless `sm.clock_locked`.
    pub struct Clock {
        /// The share of the clock that is given up once the tensor cores are at work.
        pub tensor_step: f64,
        /// The share of their peak from which they count as at work.
        pub tensor_onset: f64,
        /// The further share that is given up at their peak, and in proportion below it.
        pub tensor_slope: f64,
        /// The board's power limit.
        pub limit_watts: f64,
        /// The lowest clock to which that limit leads.
        pub least_mhz: f64,
    }

    /// The energy of each event and the power of each part, at `reference_mhz`.
    pub struct Energies {
        /// Whether they were fitted to this card's measured power.
        pub fitted: bool,
        /// The SM clock at which they hold.
        pub reference_mhz: f64,
        /// The share by which the voltage changes for each share of the clock.
        pub voltage_slope: f64,
        /// The lowest voltage, over that at `reference_mhz`.
        pub least_voltage: f64,
        /// A factor on every event within the chip, for another process.
        pub scale: f64,
        /// The board, whatever it does.
        pub constant_watts: f64,
        /// An SM without a block.
        pub idle_sm_watts: f64,
        /// An SM with a block, apart from its events.
        pub active_sm_watts: f64,
        /// The leakage of a MiB of L1 or L2.
        pub cache_mib_watts: f64,
        /// A warp instruction's fetch and issue.
        pub instruction_pj: f64,
        /// One lane's FP32 operation. A fused multiply-add is two.
        pub fp32_pj: f64,
        /// The same for integer multiplication.
        pub multiply_pj: f64,
        /// The same for integer addition, logic and moves, and in a pipe that the description adds.
        pub alu_pj: f64,
        /// The same for FP64.
        pub fp64_pj: f64,
        /// The same for FP16.
        pub half_pj: f64,
        /// The same for transcendentals and conversions.
        pub special_pj: f64,
        /// An FP16 operation of a matrix product.
        pub tensor_pj: f64,
        /// One lane's texture fetch.
        pub texture_pj: f64,
        /// A pass through the shared-memory banks.
        pub shared_wavefront_pj: f64,
        /// A sector in the L1.
        pub l1_sector_pj: f64,
        /// A sector in the L2, with its way from or to the SM.
        pub l2_sector_pj: f64,
        /// A sector between the L2's partitions, or between two SMs.
        pub link_sector_pj: f64,
        /// A sector from or to DRAM.
        pub dram_sector_pj: f64,
        /// The `l1.size_kib` at which the energies of the L1 and of shared memory hold.
        pub l1_reference_kib: f64,
        /// The `l2.size_mib` at which that of the L2 holds.
        pub l2_reference_mib: f64,
        /// An access's energy grows with this power of its cache's size.
        pub size_exponent: f64,
    }
}

impl Gpu {
    /// The SM clock when the tensor cores do this share of the whole GPU's peak, power aside.
    pub fn clock_under(&self, tensor_load: f64) -> f64 {
        let Clock { tensor_step, tensor_onset, tensor_slope, least_mhz, .. } = self.clock;
        let drop = tensor_step * (tensor_load / tensor_onset).min(1.0) + tensor_slope * tensor_load.min(1.0);
        let nominal = self.sm.clock_mhz;
        // As on a card, the clock is whole megahertz.
        let lowered = (nominal - (nominal * drop).round()).max(least_mhz.min(nominal));
        if self.sm.clock_locked { nominal } else { lowered }
    }

    /// The chip's voltage at an SM clock, over that at `energy.reference_mhz`.
    pub fn voltage_at(&self, clock_mhz: f64) -> f64 {
        let Energies { reference_mhz, voltage_slope, least_voltage, .. } = self.energy;
        (1.0 + voltage_slope * (clock_mhz / reference_mhz - 1.0)).max(least_voltage)
    }
}
