//! What is measured once: a simulation's figures, and each kernel's profile.

use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::FORMAT_VERSION;
use super::imported::Imported;
use super::keys;
use super::observed::{Measured, Observed};
use super::predictor::Predictor;
use super::profile::Profile;
use super::result::Prediction;
use crate::reuse::{CacheOptions, KernelCache, analyse_watched};
use warpclock_base::{Error, Progress, Result};
use warpclock_gpu::Gpu;
use warpclock_sim::energy::passed_limit;
use warpclock_sim::origin::MODEL;
use warpclock_sim::results::KernelResult;
use warpclock_sim::{Options, check_fit, simulate_watched, tensor_load};
use warpclock_trace::{Command, Launch, Trace};

/// All that the model knows of one trace. It holds measurements only, so a later release's model can
/// use it too.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Calibration {
    pub(super) warpclock_calibration: u32,
    /// The trace's digest.
    trace: String,
    cold: bool,
    /// The keys of the GPU that was simulated.
    gpu: Value,
    /// The timing model that simulated it; empty in format version 1.
    #[serde(default)]
    model: String,
    /// The notes of the trace and of the simulation; format version 1 has none.
    #[serde(default)]
    notes: Option<Vec<String>>,
    pub(super) kernels: Vec<Measured>,
}

impl Calibration {
    /// Simulates `trace` on `from`, and profiles it. `progress` can follow and stop that.
    pub fn new(trace: &dyn Trace, from: &Gpu, options: &Options, progress: &Progress) -> Result<Self> {
        let digest = digest_of(trace, progress)?;
        let chosen = options.choose(trace)?;
        let imports = u8::from(!trace.is_native());
        let stage = |pass: u8| progress.stage(imports + pass, imports + 3);
        let imported = (imports > 0).then(|| Imported::new(trace, &chosen, &progress.stage(0, 4))).flatten();
        let trace = imported.as_ref().map_or(trace, |imported| imported);
        let run = simulate_watched(trace, from, &Options { detail: true, ..options.clone() }, &stage(0))?;
        let (threads, cold, kernels) = (options.threads, options.cold, options.kernels.clone());
        let cache = analyse_watched(
            trace,
            from,
            &CacheOptions { threads, cold, kernels, ..CacheOptions::default() },
            &stage(1),
        )?;
        if run.interrupted || cache.interrupted {
            return Err(Error::Interrupted);
        }
        let (mut done, total) = (0.0, run.warp_instructions.max(1) as f64);
        let mut copied = copied_bytes(trace, &chosen);
        let measure = |(run, cache): (&KernelResult, &KernelCache)| {
            stage(2).set_fraction(done / total);
            done += run.warp_instructions as f64;
            let kernel = trace.kernel(run.id - 1)?;
            let Launch { name, blocks, block, cluster, shared_bytes, registers, .. } = kernel.launch.clone();
            let (observed, profile) = (
                Observed::new(run, cache, tensor_load(from, &[&kernel])),
                Profile::of(kernel, from, progress)?,
            );
            Ok(Measured {
                id: run.id,
                name,
                blocks,
                block,
                cluster,
                shared_bytes,
                registers,
                copied_bytes: copied.next().unwrap_or(0),
                observed,
                profile,
            })
        };
        // A prediction has its own power.
        let limit = passed_limit(from, run.kernels.iter().map(|kernel| (kernel.id, kernel.watts)));
        let notes = run.notes.iter().filter(|&note| Some(note) != limit.as_ref()).cloned();
        Ok(Self {
            warpclock_calibration: FORMAT_VERSION,
            trace: digest,
            cold: options.cold,
            gpu: keys::of(from),
            model: MODEL.into(),
            notes: Some(trace.notes().into_iter().chain(notes).collect()),
            kernels: run.kernels.iter().zip(&cache.kernels).map(measure).collect::<Result<_>>()?,
        })
    }

    /// The calibration that a [`Predictor::recalibration`] of `gpu` asks for: on `halfway`, or on `gpu`
    /// itself if a kernel does not fit that.
    pub fn for_design(
        trace: &dyn Trace,
        halfway: &Gpu,
        gpu: &Gpu,
        options: &Options,
        progress: &Progress,
    ) -> Result<Self> {
        let fits = check_fit(trace, halfway, options).is_ok();
        Self::new(trace, if fits { halfway } else { gpu }, options, progress)
    }

    /// Says why this is not the calibration that [`Calibration::new`] would make, if it is not. Without
    /// `from`, any GPU will do.
    pub fn mismatch(
        &self,
        trace: &dyn Trace,
        from: Option<&Gpu>,
        options: &Options,
    ) -> Result<Option<String>> {
        if self.trace != digest_of(trace, &Progress::default())? {
            return Ok(Some("it was made for another trace".into()));
        }
        if let Some(from) = from
            && let Some((key, stored, asked)) = keys::differences(&self.gpu, &keys::of(from)).next()
        {
            let name = self.gpu["name"].as_str().unwrap_or_default();
            return Ok(Some(format!(
                "it was made on {name} with {key} = {stored}, and {} has {asked}",
                from.name
            )));
        }
        if self.cold != options.cold {
            return Ok(Some(format!("it was made with {} caches", if self.cold { "cold" } else { "warm" })));
        }
        let chosen = options.choose(trace)?.into_iter().map(|index| index + 1);
        let same = chosen.eq(self.kernels.iter().map(|kernel| kernel.id));
        Ok((!same).then(|| "it was made for another choice of kernels".into()))
    }

    /// The [`MODEL`] that simulated it, or nothing if that was not recorded.
    pub fn model(&self) -> &str {
        &self.model
    }

    /// If another model than this build's made it: a note that says how to renew the file at `path`.
    pub fn renewal(&self, path: &Path) -> Option<String> {
        (self.model != MODEL).then(|| {
            format!(
                "{} was calibrated by an older or another model, so its predictions may disagree with `run`; \
                 to renew it, delete it and predict again with --from {}",
                path.display(),
                self.gpu["name"].as_str().unwrap_or("GPU"),
            )
        })
    }

    /// What was noted when it was made from `trace`, which is read again if the calibration has no record.
    pub fn notes(&self, trace: &dyn Trace, progress: &Progress) -> Result<Vec<String>> {
        if let Some(notes) = &self.notes {
            return Ok(notes.clone());
        }
        for kernel in self.kernels.iter().filter(|_| !trace.is_native()) {
            if progress.stopped() {
                return Err(Error::Interrupted);
            }
            trace.kernel(kernel.id.saturating_sub(1))?;
        }
        Ok(trace.notes())
    }

    /// The trace's cycles on `gpu`. For the GPU that was simulated, they are the simulation's. Keys that
    /// the model leaves out are ignored: see [`Predictor::recalibration`].
    pub fn predict(&self, gpu: &Gpu) -> Result<Prediction> {
        self.predictor(gpu)?.predict(gpu)
    }

    /// Does the work that all predictions share, unless `like`, the first design to come, is no possible GPU.
    pub fn predictor(&self, like: &Gpu) -> Result<Predictor> {
        like.validate()?;
        Predictor::new(self.simulated_gpu()?, &self.kernels, self.cold)
    }

    /// The GPU that was simulated. Keys that are newer than the calibration are its preset's.
    pub fn simulated_gpu(&self) -> Result<Gpu> {
        let fault = |cause: String| Error::invalid(format!("the calibration's GPU is damaged: {cause}"));
        // Calibrations from before the first release have this key.
        let mut stored = self.gpu.clone();
        stored
            .get_mut("fetch")
            .and_then(Value::as_object_mut)
            .map(|keys| keys.shift_remove("cold_line_interval"));
        let gpu = Gpu::deserialize_stored(&stored).map_err(|error| fault(error.to_string()))?;
        gpu.validate().map_err(|error| fault(error.to_string())).map(|()| gpu)
    }
}

/// For each chosen launch, what the host has copied in since the one before.
fn copied_bytes(trace: &dyn Trace, chosen: &[usize]) -> impl Iterator<Item = u64> {
    let is_chosen =
        |command: &Command| matches!(command, Command::Launch(at) if chosen.binary_search(at).is_ok());
    let bytes = |command: &Command| if let Command::Copy { bytes, .. } = *command { bytes } else { 0 };
    trace.commands().split(is_chosen).map(move |before| before.iter().map(bytes).fold(0, u64::saturating_add))
}

fn digest_of(trace: &dyn Trace, progress: &Progress) -> Result<String> {
    Ok(format!("{:032x}", trace.digest(progress)?))
}

#[cfg(test)]
mod tests {
    use std::path::PathBuf;

    use super::*;
    use warpclock_import::{ImportOptions, open};
    use warpclock_trace::Kernel;

    /// A protobuf trace on a system that lists its blocks' files in descending order, or ascending.
    struct Listed(Box<dyn Trace>, bool);

    impl Trace for Listed {
        fn schedule(&self) -> &warpclock_trace::Schedule {
            self.0.schedule()
        }
        fn architecture(&self) -> u32 {
            self.0.architecture()
        }
        fn weight(&self, index: usize) -> u64 {
            self.0.weight(index)
        }
        fn kernel(&self, index: usize) -> Result<Kernel> {
            self.0.kernel(index)
        }
        fn notes(&self) -> Vec<String> {
            Vec::new()
        }
        fn files(&self) -> Vec<PathBuf> {
            let mut files = self.0.files();
            files.retain(|file| file.iter().any(|part| part == "threadblocks"));
            files.sort_by(|a, b| if self.1 { b.cmp(a) } else { a.cmp(b) });
            files
        }
    }

    #[test]
    fn a_protobuf_trace_matches_in_any_order_of_its_files() {
        let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/import/fixtures/dot-protobuf");
        let [up, down] =
            [false, true].map(|down| Listed(open(folder, &ImportOptions::default()).unwrap(), down));
        let (gpu, options, progress) =
            (Gpu::preset("h100-sxm").unwrap(), Options::default(), Progress::default());
        let calibration = Calibration::new(&up, &gpu, &options, &progress).unwrap();
        assert_eq!(calibration.mismatch(&down, None, &options).unwrap(), None);
    }
}
