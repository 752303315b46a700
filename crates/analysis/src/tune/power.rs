//! The energies that fit a table of measured power.
//!
//! Power is linear in the keys of `energy`, so each key's part in a row is what the model gives with that
//! key alone. The fit keeps the keys near the preset's, since few loads tell them apart; how near is chosen
//! by leaving out each program in turn.

use serde::Serialize;
use serde_json::{Map, Value};

use super::Tuner;
use super::table::{Row, Table};
use warpclock_base::{Error, Result};
use warpclock_gpu::Gpu;
use warpclock_sim::energy::Counts;

/// The weights on staying near the preset that are tried.
const WEIGHTS: [f64; 5] = [0.003, 0.01, 0.03, 0.1, 0.3];
/// HBM2's stacks alone take this for a bit (O'Connor et al., MICRO 2017), so no fit may give DRAM less.
const LEAST_DRAM_PJ_PER_BIT: f64 = 3.9;
const DRAM_KEY: &str = "energy.dram_sector_pj";
const LEAST_PROGRAMS: usize = 4;
/// Choosing the weight takes the square of this many fits.
const MOST_PROGRAMS: usize = 200;
const ROUNDS: usize = 300;

/// How well the fitted energies give the measured power.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct PowerFit {
    /// The mean absolute error, in percent, with each program left out of the fit in turn.
    pub mean_error: f64,
    /// The largest such error.
    pub worst_error: f64,
    /// Each row of the table.
    pub rows: Vec<PowerRow>,
}

/// One measured load.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct PowerRow {
    /// Its program.
    pub program: String,
    /// The watts that were measured.
    pub measured: f64,
    /// The watts from a fit without that program.
    pub predicted: f64,
}

struct Sample {
    program: usize,
    /// Each key's watts at its preset value, over the measured watts.
    parts: Vec<f64>,
    /// The same for all other keys together.
    rest: f64,
}

impl Sample {
    /// The watts with the keys scaled by `factors`, over the measured ones.
    fn ratio(&self, factors: &[f64]) -> f64 {
        self.rest + self.parts.iter().zip(factors).map(|(part, factor)| part * factor).sum::<f64>()
    }
}

/// Least squares on the relative error, with each factor at or above its `least`, one factor at a time.
fn solve(samples: &[&Sample], least: &[f64], weight: f64) -> Vec<f64> {
    let dot = |left: usize, right: &dyn Fn(&Sample) -> f64| {
        samples.iter().map(|it| it.parts[left] * right(it)).sum::<f64>()
    };
    let keys = || 0..least.len();
    let gram = Vec::from_iter(
        keys().map(|row| Vec::from_iter(keys().map(|column| dot(row, &|it| it.parts[column])))),
    );
    let targets = Vec::from_iter(keys().map(|key| dot(key, &|it| 1.0 - it.rest) + weight));
    let mut factors = vec![1.0; least.len()];
    for key in keys().cycle().take(ROUNDS * least.len()) {
        let others: f64 =
            keys().filter(|&other| other != key).map(|other| gram[key][other] * factors[other]).sum();
        factors[key] = ((targets[key] - others) / (gram[key][key] + weight)).max(least[key]);
    }
    factors
}

/// Each sample's ratio under `fit` of the samples of other programs.
fn left_out(samples: &[&Sample], fit: impl Fn(&[&Sample]) -> Vec<f64>) -> Vec<f64> {
    let mut fits = std::collections::BTreeMap::new();
    let ratio = |sample: &&Sample| {
        let others =
            || Vec::from_iter(samples.iter().copied().filter(|other| other.program != sample.program));
        sample.ratio(fits.entry(sample.program).or_insert_with(|| fit(&others())))
    };
    samples.iter().map(ratio).collect()
}

/// The fit whose weight best predicts each program from the others.
fn best_fit(samples: &[&Sample], least: &[f64]) -> Vec<f64> {
    let error = |weight| {
        left_out(samples, |some| solve(some, least, weight)).iter().map(|it| (it - 1.0).abs()).sum::<f64>()
    };
    let best = WEIGHTS.map(|weight| (error(weight), weight)).into_iter().min_by(|a, b| a.0.total_cmp(&b.0));
    solve(samples, least, best.map_or(WEIGHTS[0], |best| best.1))
}

fn counts(table: &Table, row: &Row) -> Result<Counts> {
    for title in ["cycles", "clock_mhz", "active_sms"] {
        row.positive(title)?;
    }
    let titles = table.titles().filter(|title| !["program", "watts"].contains(&&*title.to_lowercase()));
    let cells = titles
        .map(|title| Ok((title.to_lowercase(), row.number(title)?.into())))
        .collect::<Result<Map<_, _>>>()?;
    serde_json::from_value(Value::Object(cells)).map_err(|error| Error::at(&table.path, 1, error.to_string()))
}

pub(super) fn fit(tuner: &mut Tuner, table: &Table) -> Result<()> {
    let gpu = tuner.gpu.clone();
    let is_linear =
        |key: &str| key.starts_with("energy.") && (key.ends_with("_pj") || key.ends_with("_watts"));
    let settings = gpu.settings().into_iter().filter(|(key, _)| is_linear(key));
    let keys = Vec::from_iter(
        settings.filter_map(|(key, value)| Some((key, value.parse::<f64>().ok().filter(|&it| it > 0.0)?))),
    );
    let without = |key: &String| {
        let mut other = gpu.clone();
        other.set(key, "0").map(|()| other)
    };
    let others: Vec<Gpu> = keys.iter().map(|(key, _)| without(key)).collect::<Result<_>>()?;
    let (mut programs, mut samples, mut measured) = (Vec::new(), Vec::new(), Vec::new());
    for row in table.rows() {
        let (name, watts, counts) = (row.text("program")?, row.positive("watts")?, counts(table, &row)?);
        if counts.active_sms > f64::from(gpu.sm.count) {
            return Err(
                row.error(format!("{} SMs are active, but the card has {}", counts.active_sms, gpu.sm.count))
            );
        }
        programs.extend(Some(name).filter(|name| !programs.contains(name)));
        let whole = counts.watts(&gpu) / watts;
        let parts = Vec::from_iter(others.iter().map(|other| whole - counts.watts(other) / watts));
        let program = programs.iter().position(|known| *known == name).unwrap_or_default();
        samples.push(Sample { program, rest: whole - parts.iter().sum::<f64>(), parts });
        measured.push(watts);
    }
    if !(LEAST_PROGRAMS..=MOST_PROGRAMS).contains(&programs.len()) {
        let cause = format!(
            "a fit needs {LEAST_PROGRAMS} to {MOST_PROGRAMS} programs, and it has {}",
            programs.len()
        );
        return Err(Error::file(&table.path, cause));
    }
    let least = |(key, value): &(String, f64)| {
        if key == DRAM_KEY { 256.0 * LEAST_DRAM_PJ_PER_BIT / value } else { 0.0 }
    };
    let (least, all) = (Vec::from_iter(keys.iter().map(least)), Vec::from_iter(&samples));
    let ratios = left_out(&all, |some| best_fit(some, &least));
    for (index, factor) in best_fit(&all, &least).into_iter().enumerate() {
        if samples.iter().any(|sample| sample.parts[index] > 0.0) {
            tuner.set(table, &keys[index].0, keys[index].1 * factor, "fitted to the board's power")?;
        }
    }
    tuner.set_all(table, &[("energy.fitted", "true".into(), "total power only, not its breakdown")])?;
    let errors = || ratios.iter().map(|ratio| 100.0 * (ratio - 1.0).abs());
    let row = |((sample, measured), ratio): ((&Sample, f64), &f64)| PowerRow {
        program: programs[sample.program].into(),
        measured,
        predicted: measured * ratio,
    };
    tuner.power = Some(PowerFit {
        mean_error: errors().sum::<f64>() / ratios.len() as f64,
        worst_error: errors().fold(0.0, f64::max),
        rows: samples.iter().zip(measured).zip(&ratios).map(row).collect(),
    });
    Ok(())
}
