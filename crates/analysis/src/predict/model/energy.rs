//! The counts from which a predicted kernel's energy follows.

use super::fit::Fit;
use super::traffic::Traffic;
use crate::predict::observed::Measured;
use warpclock_sim::energy::Counts;

const LANES: f64 = 32.0;

/// The simulated counts, with the traffic and the time of another design, of whose `cycles` some are `active`.
pub(super) fn counts(
    kernel: &Measured,
    (old_fit, old): (&Fit, &Traffic),
    (fit, new): (&Fit, &Traffic),
    active: f64,
    cycles: f64,
    clock_mhz: f64,
) -> Counts {
    let seen = &kernel.observed;
    let counts = seen.counts.unwrap_or_else(|| estimated(kernel, old_fit, old));
    // The SMs that get blocks are busy for the same share of the active time.
    let busy = counts.active_sms * counts.cycles
        / (counts.cycles - seen.cpi_stack.launch).max(1.0)
        / old_fit.sms as f64;
    Counts {
        cycles,
        clock_mhz,
        active_sms: busy * fit.sms as f64 * active / cycles.max(1.0),
        l2_sectors: (counts.l2_sectors + new.l2_reads - old.l2_reads).max(0.0),
        link_sectors: (counts.link_sectors + new.fabric - old.fabric).max(0.0),
        dram_sectors: new.dram_reads + new.dram_writes,
        ..counts
    }
}

/// For a calibration of format version 1, which has no operations: every lane is taken to be active, and
/// every multiplication to be fused.
fn estimated(kernel: &Measured, fit: &Fit, traffic: &Traffic) -> Counts {
    let (work, cycles) = (&kernel.profile.work, kernel.observed.cycles as f64);
    Counts {
        cycles,
        active_sms: fit.sms as f64 * (1.0 - kernel.observed.cpi_stack.launch / cycles.max(1.0)),
        warp_instructions: work.instructions as f64,
        fp32_operations: 2.0 * LANES * work.fp32 as f64,
        multiply_operations: 2.0 * LANES * work.multiply as f64,
        alu_operations: LANES * work.alu as f64,
        fp64_operations: 2.0 * LANES * work.fp64 as f64,
        special_operations: LANES * work.special as f64,
        tensor_operations: 2.0 * (work.mma_macs as f64 + work.warpgroup_macs as f64),
        shared_wavefronts: work.wavefronts.saturating_sub(work.tags) as f64,
        l1_sectors: work.cached.sectors as f64 + work.written.sectors as f64,
        l2_sectors: traffic.l2_reads + work.written.sectors as f64,
        link_sectors: traffic.fabric + work.remote_sectors as f64,
        ..Counts::default()
    }
}
