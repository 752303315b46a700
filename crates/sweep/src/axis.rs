//! One varied key and its values.

use std::collections::HashSet;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use warpclock_analysis::predict::is_modelled;
use warpclock_base::{Error, Result};

/// A key of the GPU, `gpu` itself, `slack` or `threads`, and the values to try. It parses from `KEY=A,B,C`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Axis {
    /// The key.
    pub key: String,
    /// Its values, as typed.
    pub values: Vec<String>,
}

impl Axis {
    /// The key whose values are presets or description files.
    pub const GPU: &str = "gpu";
    /// The key for [`warpclock_sim::Options::slack`].
    pub const SLACK: &str = "slack";
    /// The key for [`warpclock_sim::Options::threads`].
    pub const THREADS: &str = "threads";

    /// Whether it changes how the host simulates, and not the GPU.
    pub fn is_host(&self) -> bool {
        [Self::SLACK, Self::THREADS].contains(&self.key.as_str())
    }

    pub(super) fn check(&self) -> Result<()> {
        let mut seen = HashSet::new();
        let key = &self.key;
        if self.values.is_empty() {
            return Err(Error::invalid(format!("`{key}` is varied over no values")));
        }
        match self.values.iter().find(|value| !seen.insert(*value)) {
            Some(value) => Err(Error::invalid(format!("`{key}` has the value {value} twice"))),
            None => Ok(()),
        }
    }
}

impl FromStr for Axis {
    type Err = Error;

    /// Commas inside brackets belong to a value that is a list.
    fn from_str(text: &str) -> Result<Self> {
        let (key, values) = text
            .split_once('=')
            .ok_or_else(|| Error::invalid("expected KEY=A,B,C, such as sm.count=66,132"))?;
        let mut in_list = false;
        let values = values.split(|character| {
            in_list = (in_list || character == '[') && character != ']';
            character == ',' && !in_list
        });
        let values = values.map(str::trim).filter(|value| !value.is_empty()).map(String::from).collect();
        Ok(Self { key: key.trim().into(), values })
    }
}

/// The varied keys that the interval model does not follow.
pub(super) fn left_out(axes: &[Axis]) -> Vec<String> {
    axes.iter().map(|axis| axis.key.clone()).filter(|key| key.contains('.') && !is_modelled(key)).collect()
}

/// The number of combinations, or `usize::MAX` if there are more.
pub(super) fn combinations(axes: &[Axis]) -> usize {
    axes.iter().fold(1, |product, axis| product.saturating_mul(axis.values.len()))
}

/// How far apart two combinations are that differ only in having neighbouring values of one axis.
pub(super) fn stride(axes: &[Axis], axis: usize) -> usize {
    combinations(&axes[axis + 1..])
}

/// A point's trace and GPU as one number: each trace counts once for each value of the axis `gpu`.
pub(super) fn subject_index(axes: &[Axis], point: usize) -> usize {
    let trace = point / combinations(axes);
    axes.iter().position(|axis| axis.key == Axis::GPU).map_or(trace, |axis| {
        let gpus = axes[axis].values.len();
        trace * gpus + point / stride(axes, axis) % gpus
    })
}

/// Each axis with its value in combination `index`. The last axis changes fastest.
pub(super) fn combination(axes: &[Axis], index: usize) -> impl Iterator<Item = (&Axis, &str)> {
    let mut stride = combinations(axes);
    axes.iter().map(move |axis| {
        stride /= axis.values.len();
        (axis, axis.values[index / stride % axis.values.len()].as_str())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_split_at_commas_outside_brackets() {
        let axis: Axis = " l1.carveouts_kib = [0,100], [0,64,228] ,8,".parse().unwrap();
        assert_eq!(axis.key, "l1.carveouts_kib");
        assert_eq!(axis.values, ["[0,100]", "[0,64,228]", "8"]);
    }

    #[test]
    fn the_last_axis_changes_fastest() {
        let axes = ["a=1,2".parse().unwrap(), "b=x,y,z".parse().unwrap()];
        let all =
            (0..combinations(&axes)).map(|index| combination(&axes, index).map(|pair| pair.1).collect());
        assert_eq!(all.collect::<Vec<String>>(), ["1x", "1y", "1z", "2x", "2y", "2z"]);
    }
}
