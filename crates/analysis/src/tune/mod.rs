//! A GPU description from the output of the probes in `probes/`.
//!
//! Most keys are read off one table. The latencies of the L2 and of DRAM are sums of several keys, so those
//! are found by simulating the probe itself until it agrees with the card.

mod chase;
mod clusters;
mod cores;
mod device;
mod file;
mod memory;
mod power;
mod table;

use std::path::Path;

use serde::Serialize;

pub use self::power::{PowerFit, PowerRow};
use self::table::Table;
use warpclock_base::{Error, Result};
use warpclock_gpu::Gpu;
use warpclock_sim::origin::{Origin, hardware_keys};

/// Each table that is read, in the order in which its keys are needed.
const STEPS: [(&str, Step); 15] = [
    ("device", device::properties),
    ("gpc_map", clusters::groups),
    ("launch", device::launches),
    ("instructions", cores::instructions),
    ("cluster_barrier", cores::barriers),
    ("shared_latency", cores::shared_latency),
    ("l1_capacity", cores::l1_capacity),
    ("l2_per_sm", memory::topology),
    ("global_latency", memory::latencies),
    ("l2_bandwidth", memory::ports),
    ("dram_bandwidth", memory::dram),
    ("atomics", memory::atomics),
    ("dsmem_latency", clusters::latency),
    ("dsmem_bandwidth", clusters::bandwidth),
    ("power", power::fit),
];
/// Cards before Hopper leave these empty.
const CLUSTER_TABLES: [&str; 3] = ["gpc_map", "dsmem_latency", "dsmem_bandwidth"];

type Step = fn(&mut Tuner, &Table) -> Result<()>;

/// What the probes say of a card.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Tuned {
    /// The preset that supplies the other keys.
    pub from: String,
    /// The card's own name.
    pub card: String,
    /// The keys that were measured, or that follow from measurements.
    pub figures: Vec<Figure>,
    /// The keys that were not.
    pub unmeasured: Vec<String>,
    /// How well the energies fit, if power was measured.
    pub power: Option<PowerFit>,
    /// What it was made from, with the whole GPU.
    pub origin: Origin,
    /// Everything that qualifies it.
    pub notes: Vec<String>,
}

/// One key.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Figure {
    /// Its name.
    pub key: String,
    /// Its value, in TOML's notation.
    pub value: String,
    /// The table that it comes from, and how.
    pub source: String,
}

/// The description so far.
struct Tuner {
    gpu: Gpu,
    card: String,
    figures: Vec<Figure>,
    notes: Vec<String>,
    power: Option<PowerFit>,
    /// The cycles of a load from DRAM, once they are known.
    dram_cycles: Option<f64>,
}

impl Tuner {
    /// Sets keys that must change together. Each has its value and its source.
    fn set_all(&mut self, table: &Table, settings: &[(&str, String, &str)]) -> Result<()> {
        let locked = self.gpu.sm.clock_locked;
        let refusal = |error| Error::file(&table.path, format!("this gives no possible GPU: {error}"));
        self.gpu.set_all(settings.iter().map(|(key, value, _)| (key, value))).map_err(refusal)?;
        self.gpu.sm.clock_locked = locked;
        for (key, value, how) in settings {
            self.figures.retain(|figure| figure.key != *key);
            let source = format!("{}: {how}", table.path.file_name().unwrap_or_default().display());
            self.figures.push(Figure { key: (*key).into(), value: value.clone(), source });
        }
        Ok(())
    }

    /// Sets a key to a number, with three decimals at most.
    fn set(&mut self, table: &Table, key: &str, value: f64, how: &str) -> Result<()> {
        self.set_all(table, &[(key, ((value * 1e3).round() / 1e3).to_string(), how)])
    }

    /// A time in SM cycles, in the L2's.
    fn in_l2_cycles(&self, cycles: f64) -> f64 {
        cycles * self.gpu.l2.clock_mhz / self.gpu.sm.clock_mhz
    }
}

/// Reads the probes' tables in `folder`. What they do not measure comes from the preset `from`, or else
/// from that of the card's generation.
pub fn tune(folder: &Path, from: Option<&str>) -> Result<Tuned> {
    folder
        .read_dir()
        .map_err(|error| Error::file(folder, format!("expected a folder of probes: {error}")))?;
    let tables: Vec<_> = STEPS.iter().map(|(name, _)| Table::read(folder, name)).collect::<Result<_>>()?;
    let is_power_alone =
        tables[..tables.len() - 1].iter().all(Option::is_none) && tables[tables.len() - 1].is_some();
    let base = match (&tables[0], from) {
        (Some(_), Some(name)) => Gpu::preset(name)?,
        (Some(device), None) => Gpu::for_architecture(device::architecture(device)?)?,
        (None, Some(name)) if is_power_alone => Gpu::load(name)?,
        (None, _) => {
            let cause = "device.csv is missing or empty, and every other probe needs it; scripts/on-gpu writes them all";
            return Err(Error::file(folder, cause));
        }
    };
    let (from, card) = (base.name.clone(), base.description.clone());
    let mut tuner =
        Tuner { gpu: base, card, figures: Vec::new(), notes: Vec::new(), power: None, dram_cycles: None };
    let mut missing = Vec::new();
    for ((name, step), table) in STEPS.iter().zip(&tables) {
        match table {
            Some(table) => step(&mut tuner, table)?,
            None if CLUSTER_TABLES.contains(name) && tuner.gpu.cluster.max_size < 2 => {}
            None => missing.push(format!("{name}.csv")),
        }
    }
    let Tuner { gpu, card, figures, mut notes, power, .. } = tuner;
    if !missing.is_empty() {
        notes.push(format!(
            "these tables are missing or have no rows, so their keys are {from}'s: {}",
            missing.join(" ")
        ));
    }
    let is_measured = |key: &String| figures.iter().any(|figure| figure.key == *key);
    let unmeasured =
        hardware_keys(&gpu).into_iter().map(|entry| entry.0).filter(|key| !is_measured(key)).collect();
    let origin = Origin::new(folder.to_string_lossy(), &gpu, &Default::default());
    Ok(Tuned { from, card, figures, unmeasured, power, origin, notes })
}

/// The files that [`tune`] reads.
pub fn inputs(folder: &Path) -> Vec<std::path::PathBuf> {
    STEPS.iter().map(|(name, _)| table::path_of(folder, name)).collect()
}
