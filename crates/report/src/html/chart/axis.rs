//! Axes: from values to positions, and where the ticks go.

use plotters::coord::ranged1d::Ranged;
use plotters::coord::types::RangedCoordf64;

use crate::html::number;

#[derive(Debug, Clone)]
enum Scale {
    Linear,
    Log { base: f64 },
    Categories(Vec<String>),
}

/// One axis of a [`super::Plot`]. It grows to hold the data.
#[derive(Debug, Clone)]
pub struct Axis {
    pub(super) label: String,
    scale: Scale,
    holds: Vec<f64>,
    format: fn(f64) -> String,
    whole: bool,
}

impl Axis {
    fn new(label: impl Into<String>, scale: Scale, holds: Vec<f64>) -> Self {
        Self { label: label.into(), scale, holds, format: number::compact, whole: false }
    }

    /// A linear axis that includes zero.
    pub fn linear(label: impl Into<String>) -> Self {
        Self::new(label, Scale::Linear, vec![0.0])
    }

    /// A linear axis over the data alone.
    pub fn spanning(label: impl Into<String>) -> Self {
        Self::new(label, Scale::Linear, Vec::new())
    }

    /// A logarithmic axis with ticks at powers of ten. Values that are not positive are left out.
    pub fn log(label: impl Into<String>) -> Self {
        Self::new(label, Scale::Log { base: 10.0 }, Vec::new())
    }

    /// A logarithmic axis with ticks at powers of two.
    pub fn log2(label: impl Into<String>) -> Self {
        Self::new(label, Scale::Log { base: 2.0 }, Vec::new())
    }

    /// Evenly spaced names, at the values 0, 1, 2 and so on.
    pub fn categories(label: impl Into<String>, names: Vec<String>) -> Self {
        let holds = vec![-0.5, names.len() as f64 - 0.5];
        Self::new(label, Scale::Categories(names), holds)
    }

    /// Makes the axis reach `value`, whatever the data.
    pub fn including(mut self, value: f64) -> Self {
        self.holds.push(value);
        self
    }

    /// Whether only whole numbers get a tick.
    pub fn whole(mut self, whole: bool) -> Self {
        self.whole = whole;
        self
    }

    /// How values are written; by default, [`number::compact`].
    pub fn format(mut self, format: fn(f64) -> String) -> Self {
        self.format = format;
        self
    }

    pub(super) fn is_named(&self) -> bool {
        matches!(self.scale, Scale::Categories(_))
    }

    pub(super) fn text(&self, value: f64) -> String {
        match &self.scale {
            Scale::Categories(names) => names.get(value as usize).cloned().unwrap_or_default(),
            _ => (self.format)(value),
        }
    }

    fn warp(&self, value: f64) -> f64 {
        match self.scale {
            Scale::Log { base } => value.log(base),
            _ => value,
        }
    }

    pub(super) fn shows(&self, value: f64) -> bool {
        self.warp(value).is_finite()
    }

    /// Spans `values`, with a margin so that no mark is cut by the edge.
    pub(super) fn fit(&self, values: impl Iterator<Item = f64>) -> Fitted<'_> {
        let values = values.chain(self.holds.iter().copied()).map(|value| self.warp(value));
        let (low, high) = values
            .filter(|value| value.is_finite())
            .map(|value| (value, value))
            .reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))
            .unwrap_or_default();
        let margin = if self.is_named() {
            0.0
        } else if high - low > 1e-9 {
            (high - low) * 0.04
        } else {
            1.0
        };
        let from_zero = matches!(self.scale, Scale::Linear) && low == 0.0;
        Fitted { axis: self, low: if from_zero { 0.0 } else { low - margin }, high: high + margin }
    }
}

/// An axis with its ends settled, in warped units.
pub(super) struct Fitted<'a> {
    axis: &'a Axis,
    low: f64,
    high: f64,
}

impl Fitted<'_> {
    /// How far along the axis `value` lies: 0 to 1.
    pub(super) fn position(&self, value: f64) -> f64 {
        ((self.axis.warp(value) - self.low) / (self.high - self.low)).clamp(0.0, 1.0)
    }

    /// About `most` round values at most, each with its text.
    pub(super) fn ticks(&self, most: usize) -> Vec<(f64, String)> {
        let round = |low: f64, high: f64, most: usize| RangedCoordf64::from(low..high).key_points(most);
        let whole = self.low.ceil() as i32..=self.high.floor() as i32;
        let count = whole.clone().count();
        let stride = count.div_ceil(most).max(1);
        let values = match self.axis.scale {
            Scale::Linear => round(self.low, self.high, most),
            Scale::Categories(_) => whole.step_by(stride).map(f64::from).collect(),
            Scale::Log { base } if count > 2 || (base == 2.0 && count > 0) => {
                whole.step_by(stride).map(|power| base.powi(power)).collect()
            }
            Scale::Log { base } if self.high - self.low < 1.0 => {
                // Even steps crowd together at the high end.
                round(base.powf(self.low), base.powf(self.high), most * 3 / 4)
            }
            Scale::Log { base } => (whole.start() - 1..=*whole.end())
                .flat_map(|power| [1.0, 2.0, 5.0].map(|digit| digit * base.powi(power)))
                .filter(|&value| (self.low..=self.high).contains(&self.axis.warp(value)))
                .collect(),
        };
        let is_kept = |value: &f64| !self.axis.whole || (value - value.round()).abs() < 1e-9;
        values.into_iter().filter(is_kept).map(|value| (value, self.axis.text(value))).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ticks(axis: Axis, values: &[f64]) -> String {
        let ticks = axis.fit(values.iter().copied()).ticks(7);
        ticks.into_iter().map(|(_, text)| text).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn ticks_are_round_on_every_scale() {
        assert_eq!(ticks(Axis::linear(""), &[130.0, 990.0]), "0 200 400 600 800 1k");
        assert_eq!(ticks(Axis::spanning("").whole(true), &[1.0, 2.0]), "1 2");
        assert_eq!(ticks(Axis::log(""), &[900.0, 2e6]), "1k 10k 100k 1M");
        assert_eq!(ticks(Axis::log(""), &[200.0, 5000.0]), "200 500 1k 2k 5k");
        assert_eq!(ticks(Axis::log2("").format(number::bytes), &[512.0, 2048.0]), "512 B 1 KiB 2 KiB");
        assert_eq!(ticks(Axis::categories("", vec!["a".into(), "b".into()]), &[]), "a b");
    }

    #[test]
    fn an_axis_without_spread_or_data_still_has_ticks() {
        assert_eq!(ticks(Axis::log(""), &[100.0, 0.0, f64::NAN]), "10 100 1k");
        assert_eq!(ticks(Axis::linear(""), &[]), "0 0.2 0.4 0.6 0.8 1");
    }
}
