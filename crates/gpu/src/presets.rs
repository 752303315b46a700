//! The GPUs that are built in.

use std::sync::OnceLock;

use super::Gpu;
use warpclock_base::nearest::hint;
use warpclock_base::{Error, Result};

macro_rules! presets {
    ($($name:literal),* $(,)?) => { &[$(($name, include_str!(concat!("../gpus/", $name, ".toml")))),*] };
}

/// Names and their files, oldest generation first.
const PRESETS: &[(&str, &str)] = presets![
    "v100",
    "rtx2060",
    "a100",
    "rtx3070",
    "rtx4090",
    "h100-sxm",
    "h100-pcie",
    "h200",
    "b200",
    "rtx5070"
];

/// The preset that stands for each generation, by ascending SM number.
const GENERATIONS: &[(u32, &str)] = &[
    (70, "v100"),
    (75, "rtx2060"),
    (80, "a100"),
    (86, "rtx3070"),
    (89, "rtx4090"),
    (90, "h100-sxm"),
    (100, "b200"),
    (120, "rtx5070"),
];

/// How far a preset's cycles are from a card's.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct MeasuredError {
    /// The mean absolute error.
    pub percent: f64,
    /// What it was measured on.
    pub basis: &'static str,
}

/// As in docs/accuracy.md.
const ERRORS: &[(&str, MeasuredError)] = &[
    ("v100", MeasuredError { percent: 4.5, basis: "13 workloads" }),
    ("a100", MeasuredError { percent: 6.3, basis: "10 workloads" }),
    ("h100-sxm", MeasuredError { percent: 3.2, basis: "65 workloads" }),
    ("h200", MeasuredError { percent: 7.1, basis: "13 workloads" }),
];

impl Gpu {
    /// A preset's error, if it has been compared with a card.
    pub fn preset_error(name: &str) -> Option<MeasuredError> {
        ERRORS.iter().find(|entry| entry.0.eq_ignore_ascii_case(name)).map(|entry| entry.1)
    }

    /// The names of the built-in GPUs, oldest generation first.
    pub fn preset_names() -> impl Iterator<Item = &'static str> {
        PRESETS.iter().map(|preset| preset.0)
    }

    /// A preset's file, whose comments give each figure's source. Letter case does not matter.
    pub fn preset_source(name: &str) -> Result<&'static str> {
        Ok(PRESETS[position(name)?].1)
    }

    /// A built-in GPU.
    pub fn preset(name: &str) -> Result<Self> {
        static PARSED: [OnceLock<Result<Gpu>>; PRESETS.len()] = [const { OnceLock::new() }; _];
        let position = position(name)?;
        PARSED[position].get_or_init(|| Self::from_toml(PRESETS[position].1, PRESETS[position].0)).clone()
    }

    /// The preset of a generation, given its SM number (70, 86, 90), or else of the last one before it.
    pub fn for_architecture(architecture: u32) -> Result<Self> {
        Self::preset(generation_preset(architecture))
    }
}

fn position(name: &str) -> Result<usize> {
    PRESETS.iter().position(|preset| preset.0.eq_ignore_ascii_case(name)).ok_or_else(|| {
        let names: Vec<_> = Gpu::preset_names().collect();
        let hint = hint(name, &names);
        Error::invalid(format!("no GPU is called `{name}`{hint} The presets are {}.", names.join(", ")))
    })
}

pub(super) fn generation_preset(architecture: u32) -> &'static str {
    GENERATIONS.iter().rfind(|generation| generation.0 <= architecture).unwrap_or(&GENERATIONS[0]).1
}
