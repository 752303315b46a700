//! Where a result came from: enough to tell it from another, and to make it again.

use std::path::Path;

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value};

use crate::Options;
use warpclock_base::{Error, Result, files};
use warpclock_gpu::Gpu;

/// This release.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");
/// A hash of the timing model's source. Figures with another hash may differ from this build's.
pub const MODEL: &str = env!("WARPCLOCK_MODEL");

/// The options that say how the host does the work, on which no result depends.
const HOST_OPTIONS: &[&str] = &["threads", "partitions", "project", "store"];
/// Several times the JSON of a million launches.
const MAX_RESULT_BYTES: u64 = 8 << 30;

/// What a result was made from. It is empty in a result of [`crate::simulate`], which is not told the
/// trace's name.
#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Origin {
    /// The release of warpclock.
    pub version: String,
    /// Its [`MODEL`].
    pub model: String,
    /// The trace, as it was named.
    pub trace: String,
    /// The [`Options`] that a result depends on, and any that belong to the command.
    pub options: Map<String, Value>,
    /// The preset that the GPU started from.
    pub base: String,
    /// The keys that were set, or that differ from that preset's, with their values.
    pub changes: Map<String, Value>,
    /// The whole GPU.
    #[serde(deserialize_with = "stored_gpu")]
    pub gpu: Option<Gpu>,
    /// What was noted when the GPU was translated from an Accel-Sim configuration.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub gpu_notes: Vec<String>,
    /// The same for a result's further traces, or for a prediction's calibration.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub others: Vec<Origin>,
}

fn stored_gpu<'de, D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Option<Gpu>, D::Error> {
    #[derive(Deserialize)]
    struct Stored(#[serde(deserialize_with = "Gpu::deserialize_stored")] Gpu);
    Ok(Option::<Stored>::deserialize(deserializer)?.map(|stored| stored.0))
}

impl Origin {
    /// The origin of a result that this build makes.
    pub fn new(trace: impl Into<String>, gpu: &Gpu, options: &Options) -> Self {
        let mut options = object(options);
        options.retain(|name, _| !HOST_OPTIONS.contains(&name.as_str()));
        let base = Gpu::preset(&gpu.name)
            .or_else(|_| Gpu::preset(gpu.description.trim_start_matches("Based on ")))
            .or_else(|_| Gpu::for_architecture(gpu.architecture))
            .unwrap_or_else(|_| gpu.clone());
        let changes = changed_keys(&base, gpu);
        let (version, model, gpu) = (VERSION.into(), MODEL.into(), Some(gpu.clone()));
        Self {
            version,
            model,
            trace: trace.into(),
            options,
            base: base.name,
            changes,
            gpu,
            ..Self::default()
        }
    }

    /// The first of `origins`, with the rest as its [`Origin::others`].
    pub fn of_several(origins: impl IntoIterator<Item = Self>) -> Self {
        let mut origins = origins.into_iter();
        let first = origins.next().unwrap_or_default();
        Self { others: origins.collect(), ..first }
    }

    /// This origin, and then its others.
    pub fn all(&self) -> Vec<&Self> {
        [self].into_iter().chain(&self.others).collect()
    }

    /// Counts `keys` among the changes even where they have the preset's value, so that the CSV files of
    /// a series of runs have the same columns.
    pub fn count_as_changed(&mut self, keys: &[&str]) {
        let wanted = self.changes.keys().map(String::as_str).chain(keys.iter().copied());
        let wanted = Vec::from_iter(wanted.map(|key| key.split_once('.').unwrap_or(("", key))));
        let among = |gpu| keys_where(gpu, |section, name, _| wanted.contains(&(section, name)));
        self.changes = self.gpu.as_ref().map(among).unwrap_or_default();
    }

    /// Reads the origin in any command's JSON.
    pub fn load(path: &Path) -> Result<Self> {
        #[derive(Deserialize)]
        struct Any {
            origin: Option<Origin>,
        }
        match load_json(path)? {
            Any { origin: Some(origin) } if origin.gpu.is_some() => Ok(origin),
            _ => Err(Error::file(
                path,
                "it has no `origin`: it is not a result, or is from before they had one",
            )),
        }
    }

    /// The recorded options, with those of `given` that are not the default in their place.
    pub fn options_under(&self, given: &Options) -> Result<Options> {
        let (default, mut merged) = (object(&Options::default()), object(given));
        for (name, value) in merged.iter_mut().filter(|(name, value)| default.get(*name) == Some(value)) {
            self.options.get(name).into_iter().for_each(|recorded| value.clone_from(recorded));
        }
        serde_json::from_value(merged.into())
            .map_err(|error| Error::invalid(format!("`origin.options` is damaged: {error}")))
    }

    /// Whether this build has the timing model that made the result.
    pub fn has_this_model(&self) -> bool {
        self.model == MODEL
    }
}

/// Reads a result that was written as JSON.
pub fn load_json<T: serde::de::DeserializeOwned>(path: &Path) -> Result<T> {
    serde_json::from_str(&files::read_text(path, MAX_RESULT_BYTES)?).map_err(|error| {
        Error::at(path, error.line() as u64, format!("not the JSON of such a result, or damaged: {error}"))
    })
}

/// Every key of a GPU that describes hardware, such as `sm.count`, with its value.
pub fn hardware_keys(gpu: &Gpu) -> Map<String, Value> {
    keys_where(gpu, |_, _, _| true)
}

/// Those of its [`hardware_keys`] that `before` lacks, or has with another value.
pub fn changed_keys(before: &Gpu, gpu: &Gpu) -> Map<String, Value> {
    if before == gpu {
        return Map::new();
    }
    let before = Value::from(object(before));
    keys_where(gpu, |section, name, value| before.get(section).unwrap_or(&before).get(name) != Some(value))
}

/// `is_wanted` is given a key's section, which may be empty, its name there, and its value.
fn keys_where(gpu: &Gpu, is_wanted: impl Fn(&str, &str, &Value) -> bool) -> Map<String, Value> {
    let mut keys = Map::new();
    for (name, value) in object(gpu) {
        match value {
            Value::Object(section) => {
                let wanted = section.into_iter().filter(|(key, value)| is_wanted(&name, key, value));
                keys.extend(wanted.map(|(key, value)| ([&name, ".", &key].concat(), value)));
            }
            _ if name == "architecture" && is_wanted("", &name, &value) => drop(keys.insert(name, value)),
            _ => {}
        }
    }
    keys
}

fn object(value: &impl Serialize) -> Map<String, Value> {
    match serde_json::to_value(value) {
        Ok(Value::Object(fields)) => fields,
        _ => Map::new(),
    }
}
