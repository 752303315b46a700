//! From what a user says of the GPU to its description.

use std::path::{Path, PathBuf};

use serde::Deserialize;

use crate::analysis::notes;
use crate::gpu::{AccelSimConfig, Gpu};
use crate::origin::Origin;
use crate::trace::Trace;
use crate::{Options, Result};

/// The GPU that is asked for. The default is the preset of the trace's newest generation.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct GpuChoice {
    /// A preset or a description file.
    pub gpu: Option<PathBuf>,
    /// Accel-Sim configurations, translated on top of it.
    pub config: Vec<PathBuf>,
    /// Keys to change after that, with their values as typed.
    pub set: Vec<(String, String)>,
    /// The origin of an earlier result, whose GPU serves unless `gpu` names one.
    pub like: Option<Box<Origin>>,
}

/// A GPU, and how it came about.
#[derive(Debug, Clone)]
pub struct ChosenGpu {
    /// Its description.
    pub gpu: Gpu,
    /// What its translation from a configuration left out.
    pub notes: Vec<String>,
    /// The keys that were set.
    keys: Vec<String>,
}

impl GpuChoice {
    /// The GPU for a trace with this SM number.
    pub fn resolve(&self, architecture: u32) -> Result<ChosenGpu> {
        let like = self.like.as_ref().filter(|_| self.gpu.is_none());
        let named = self.gpu.as_ref().map(Gpu::load).transpose()?.or_else(|| like?.gpu.clone());
        let mut chosen = match named {
            _ if !self.config.is_empty() => {
                ChosenGpu::translated(&AccelSimConfig::from_files(&self.config)?, named, architecture)?
            }
            Some(gpu) => gpu.into(),
            None => Gpu::for_architecture(architecture)?.into(),
        };
        if let Some(origin) = like {
            notes::add(&mut chosen.notes, origin.gpu_notes.clone());
            chosen.keys.extend(origin.changes.keys().cloned());
        }
        if !self.set.is_empty() {
            chosen.gpu.set_all(self.set.iter().map(|(key, value)| (key, value)))?;
            chosen.keys.extend(self.set.iter().map(|(key, _)| key.trim().into()));
        }
        Ok(chosen)
    }
}

impl From<Gpu> for ChosenGpu {
    fn from(gpu: Gpu) -> Self {
        Self { gpu, notes: Vec::new(), keys: Vec::new() }
    }
}

impl ChosenGpu {
    /// Translates a configuration on top of `base`, or of its generation's preset.
    pub fn translated(config: &AccelSimConfig, base: Option<Gpu>, default_architecture: u32) -> Result<Self> {
        let base = match base {
            Some(gpu) => gpu,
            None => Gpu::for_architecture(config.architecture()?.unwrap_or(default_architecture))?,
        };
        let mut chosen = Self::from(config.translate(&base)?);
        let unused = config.unused();
        if !unused.is_empty() {
            let (base, list) = (&base.name, unused.join(" "));
            chosen.notes.push(format!(
                "what the configuration leaves open is taken from {base}; these options have no counterpart, and no effect: {list}"
            ));
        }
        let near = config.approximations();
        chosen.notes.extend((!near.is_empty()).then(|| format!("in the translation, {}", near.join("; "))));
        Ok(chosen)
    }

    /// The origin of a result for `trace` on this GPU.
    pub fn origin(&self, trace: &Path, options: &Options) -> Origin {
        let mut origin = Origin::new(trace.to_string_lossy(), &self.gpu, options);
        if !self.keys.is_empty() {
            origin.count_as_changed(&Vec::from_iter(self.keys.iter().map(String::as_str)));
        }
        Origin { gpu_notes: self.notes.clone(), ..origin }
    }

    /// The notes of the trace, of this GPU, and of the one on the other. The launches with the indices
    /// `chosen` must have been read.
    pub fn notes_for(&self, trace: &dyn Trace, chosen: &[usize]) -> Vec<String> {
        [trace.notes(), self.notes.clone(), notes::of_pairing(trace, chosen, &self.gpu)].concat()
    }
}
