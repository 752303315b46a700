//! A kernel's time on any GPU.
//!
//! The model is first brought to agree with the simulation on the simulated GPU, by the smallest
//! corrections that do so, and then worked out for the other with the same corrections.

mod corrections;
mod demand;
mod energy;
mod fit;
mod history;
mod memory;
mod overlap;
mod stack;
mod traffic;
mod waves;

use self::corrections::Corrections;
pub(super) use self::fit::Design;
use self::fit::Fit;
pub(super) use self::history::History;
use self::memory::Memory;
use self::stack::Causes;
use self::waves::Waves;
use super::observed::Measured;
use super::result::KernelPrediction;
use warpclock_base::Result;
use warpclock_sim::energy::Governor;
use warpclock_sim::results::CpiStack;

/// One kernel's model, in agreement with its simulation.
pub(super) struct Model {
    kernel: Measured,
    history: History,
    fit: Fit,
    memory: Memory,
    /// The cycles in which the first wave waits for code and constants.
    fetch: f64,
    corrections: Corrections,
    causes: Causes,
    /// The simulated cycles over the corrected model's.
    residue: f64,
}

impl Model {
    pub fn new(kernel: Measured, history: History, from: &Design) -> Result<Self> {
        let from = &*from.at(kernel.observed.clock_mhz(&from.gpu));
        let (seen, fit) = (&kernel.observed, Fit::new(&kernel, from)?);
        let active = (seen.cycles as f64 - seen.cpi_stack.launch).max(1.0);
        let memory = Memory::observed(&kernel, from, &fit);
        let fetch = seen.fetch_waits as f64 / (fit.slots * fit.warps_per_block) as f64;
        let waves = Waves::new(&kernel, from, (from, &fit), &memory, fetch);
        let corrections = Corrections::explaining(&waves, active);
        let causes = Causes::of(&waves, corrections);
        Ok(Self { kernel, history, fit, memory, fetch, corrections, causes, residue: active / causes.cycles })
    }

    /// The kernel on `design`. `from` is the one that the model was made with.
    pub fn predict(&self, from: &Design, design: &Design) -> Result<KernelPrediction> {
        let seen = &self.kernel.observed;
        let (was, from_mhz) = (from.gpu == design.gpu, seen.clock_mhz(&from.gpu));
        let (from, mut governor) = (from.at(from_mhz), Governor::default());
        let mut clock_mhz = if was { from_mhz } else { design.gpu.clock_under(seen.tensor_load) };
        loop {
            let prediction = self.at_clock(&from, &design.at(clock_mhz))?;
            match governor.lower(&design.gpu, clock_mhz, prediction.watts).filter(|_| !was) {
                Some(lower) => clock_mhz = lower,
                None => return Ok(prediction),
            }
        }
    }

    fn at_clock(&self, from: &Design, design: &Design) -> Result<KernelPrediction> {
        let (kernel, seen) = (&self.kernel, &self.kernel.observed);
        let fit = Fit::new(kernel, design)?;
        let memory = self.memory.moved(kernel, &self.history, (from, &self.fit), (design, &fit));
        let after =
            Causes::of(&Waves::new(kernel, from, (design, &fit), &memory, self.fetch), self.corrections);
        let sms = f64::from(from.gpu.sm.count) / f64::from(design.gpu.sm.count);
        // No design issues faster than one instruction a cycle from each sub-core.
        let base = seen.cpi_stack.base * sms;
        let active = (self.residue * after.cycles).round().max(base.ceil());
        let launch = design.gpu.launch_cycles().round();
        let (clock_mhz, cycles) = (design.gpu.sm.clock_mhz, active + launch);
        let counts = energy::counts(
            kernel,
            (&self.fit, &self.memory.traffic),
            (&fit, &memory.traffic),
            active,
            cycles,
            clock_mhz,
        );
        let (energy_uj, duration_ns) = (counts.energy(&design.gpu), cycles * 1e3 / clock_mhz);
        Ok(KernelPrediction {
            clock_mhz,
            duration_ns,
            energy_uj,
            watts: energy_uj.watts(duration_ns),
            from_duration_ns: seen.cycles as f64 * 1e3 / from.gpu.sm.clock_mhz,
            id: kernel.id,
            name: kernel.name.clone(),
            cycles: cycles as u64,
            warp_instructions: seen.warp_instructions,
            blocks_per_sm: fit.occupancy.blocks,
            occupancy_limit: fit.occupancy.limit,
            bottleneck: after.bottleneck.into(),
            cpi_stack: CpiStack {
                launch,
                ..stack::scale(&seen.cpi_stack, &self.causes, &after, base, active)
            },
            from_cycles: seen.cycles,
            from_cpi_stack: seen.cpi_stack,
        })
    }
}
