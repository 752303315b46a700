//! The model of a whole trace, brought to agree with its simulation once and then asked about many GPUs.

use serde_json::Value;

use super::keys;
use super::model::{Design, History, Model};
use super::observed::Measured;
use super::result::{KernelPrediction, Prediction};
use warpclock_base::Result;
use warpclock_gpu::Gpu;

/// Answers as [`super::Calibration::predict`] does, and several times faster when there are many designs.
/// [`super::Calibration::predictor`] makes one.
pub struct Predictor {
    from: Design,
    /// The simulated GPU's keys, as they were stored.
    stored: Value,
    models: Vec<Model>,
}

impl Predictor {
    pub(super) fn new(from: Gpu, stored: Value, kernels: &[Measured], cold: bool) -> Result<Self> {
        let from = Design::new(from);
        let models = (kernels.iter().zip(History::of(kernels, cold)))
            .map(|(kernel, history)| Model::new(kernel.clone(), history, &from))
            .collect::<Result<_>>()?;
        Ok(Self { from, stored, models })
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
            ignored: keys::differences(&self.stored, &keys::of(gpu))
                .map(|found| found.0)
                .filter(|key| !keys::is_modelled(key))
                .collect(),
            from: self.from.gpu.name.clone(),
            from_clock_mhz: self.from.gpu.sm.clock_mhz,
            from_cycles: sum(|kernel| kernel.from_cycles),
            kernels,
            ..Prediction::default()
        })
    }
}
