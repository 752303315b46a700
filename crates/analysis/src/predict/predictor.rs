//! The model of a whole trace, brought to agree with its simulation once and then asked about many GPUs.

use super::keys;
use super::model::{Design, History, Model};
use super::observed::Measured;
use super::result::{KernelPrediction, Prediction};
use warpclock_base::Result;
use warpclock_gpu::Gpu;
use warpclock_sim::energy::passed_limit;

/// Answers as [`super::Calibration::predict`] does, and several times faster when there are many designs.
/// [`super::Calibration::predictor`] makes one.
pub struct Predictor {
    from: Design,
    models: Vec<Model>,
}

impl Predictor {
    pub(super) fn new(from: Gpu, kernels: &[Measured], cold: bool) -> Result<Self> {
        let from = Design::new(from);
        let models = (kernels.iter().zip(History::of(kernels, cold)))
            .map(|(kernel, history)| Model::new(kernel.clone(), history, &from))
            .collect::<Result<_>>()?;
        Ok(Self { from, models })
    }

    /// The GPU that it was calibrated on.
    pub fn simulated_gpu(&self) -> &Gpu {
        &self.from.gpu
    }

    /// The GPU to calibrate on, if `gpu` differs from the simulated one in keys that the model leaves out.
    pub fn recalibration(&self, gpu: &Gpu) -> Option<Gpu> {
        keys::recalibration(&self.from.gpu, gpu)
    }

    /// The trace's cycles on `gpu`. For the GPU that was simulated, they are the simulation's.
    pub fn predict(&self, gpu: &Gpu) -> Result<Prediction> {
        gpu.validate()?;
        let design = Design::new(gpu.clone());
        let kernels: Vec<_> =
            self.models.iter().map(|model| model.predict(&self.from, &design)).collect::<Result<_>>()?;
        let sum = |part: fn(&KernelPrediction) -> u64| kernels.iter().map(part).fold(0, u64::saturating_add);
        Ok(Prediction {
            gpu: gpu.name.clone(),
            clock_mhz: gpu.sm.clock_mhz,
            cycles: sum(|kernel| kernel.cycles),
            warp_instructions: sum(|kernel| kernel.warp_instructions),
            ignored: keys::left_out(&self.from.gpu, gpu),
            notes: passed_limit(gpu, kernels.iter().map(|kernel| (kernel.id, kernel.watts)))
                .into_iter()
                .collect(),
            from: self.from.gpu.name.clone(),
            from_clock_mhz: self.from.gpu.sm.clock_mhz,
            from_cycles: sum(|kernel| kernel.from_cycles),
            kernels,
            ..Prediction::default()
        })
    }
}
