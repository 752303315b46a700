//! Nsight Compute's CSV exports: the raw page, with a row per kernel, and the details page, with a row per
//! kernel and metric.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use super::metrics::Metric;
use super::table::{NAME_TITLES, Table};
use warpclock_base::{Error, Result};

/// The longest line. One with every metric of the raw page has about 100 KiB.
const MAX_LINE_BYTES: u64 = 64 << 20;
/// Part of the warning that `ncu --cache-control none` prints.
const WARM_WARNING: &str = "uncontrolled GPU caches";

/// The kernels that Nsight Compute measured.
#[derive(Debug, Clone)]
pub struct Export {
    pub(super) path: PathBuf,
    pub(super) kernels: Vec<Measured>,
    /// It has only the means of like launches.
    pub(super) is_summary: bool,
    warm: bool,
}

/// One measured launch.
#[derive(Debug, Clone, Default)]
pub(super) struct Measured {
    pub id: usize,
    pub name: String,
    pub metrics: BTreeMap<Metric, f64>,
}

impl Measured {
    pub fn get(&self, metric: Metric) -> Option<f64> {
        self.metrics.get(&metric).copied()
    }

    pub fn cycles(&self) -> Option<f64> {
        [Metric::Cycles, Metric::MeanCycles, Metric::SmCycles].into_iter().find_map(|metric| self.get(metric))
    }

    /// Where a measurement fails, the profiler writes NaN or 0.
    pub fn is_timed(&self) -> bool {
        [self.cycles(), self.get(Metric::Seconds)].into_iter().flatten().any(|time| time > 0.0)
    }
}

impl Export {
    /// Reads the output of `ncu --csv`, with or without `--page raw`.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        Self::from_reader(BufReader::new(File::open(path).map_err(|error| Error::file(path, error))?), path)
    }

    /// Like [`Export::read`]; `path` is for messages.
    pub fn from_reader(mut input: impl BufRead, path: &Path) -> Result<Self> {
        let (mut table, mut warm, mut number, mut bytes) = (None::<Table>, false, 0, Vec::new());
        loop {
            bytes.clear();
            let read = input.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut bytes);
            match read.map_err(|error| Error::file(path, error))? as u64 {
                0 => break,
                MAX_LINE_BYTES => return Err(Error::at(path, number + 1, "a line is longer than 64 MiB")),
                _ => {}
            }
            for line in String::from_utf8_lossy(&bytes).trim_end_matches(['\r', '\n']).split('\r') {
                number += 1;
                warm |= line.starts_with("==") && line.contains(WARM_WARNING);
                match &mut table {
                    None => {
                        Table::from_header(line.trim_start_matches('\u{feff}')).map(|found| table = found)
                    }
                    Some(table) => table.read_row(line, number),
                }
                .map_err(|cause| Error::at(path, number, cause))?;
            }
        }
        let no_header =
            format!("no header with `{}`: expected the output of `ncu --csv`, as UTF-8", NAME_TITLES[0]);
        let table = table.ok_or_else(|| Error::file(path, no_header))?;
        let is_summary = table.is_summary();
        let kernels = table.finish().map_err(|(line, cause)| Error::at(path, line, cause))?;
        if kernels.is_empty() {
            return Err(Error::file(path, "there is a header, but no kernel"));
        }
        if !kernels.iter().any(Measured::is_timed) {
            let fix = "profile with `--metrics gpc__cycles_elapsed.max` or `--section SpeedOfLight`";
            return Err(Error::file(path, format!("its kernels have neither cycles nor a duration: {fix}")));
        }
        Ok(Self { path: path.into(), kernels, is_summary, warm })
    }

    /// The SM clock during the measurement, if the export has both cycles and durations.
    pub fn clock_mhz(&self) -> Option<f64> {
        let both = |kernel: &Measured| kernel.cycles().zip(kernel.get(Metric::Seconds));
        let (cycles, seconds) = self
            .kernels
            .iter()
            .filter_map(both)
            .filter(|both| both.0 * both.1 > 0.0)
            .fold((0.0, 0.0), |a, b| (a.0 + b.0, a.1 + b.1));
        (seconds > 0.0).then(|| (cycles / seconds / 1e6).round())
    }

    /// Whether the profiler said that it left the caches as they were between kernels.
    pub fn is_warm(&self) -> bool {
        self.warm
    }

    /// How many launches were measured.
    pub fn launches(&self) -> usize {
        self.kernels.len()
    }

    /// Keeps the launches whose position, from 1, satisfies `keep`.
    pub fn retain(&mut self, keep: impl Fn(usize) -> bool) {
        let mut positions = 1..;
        self.kernels.retain(|_| positions.next().is_some_and(&keep));
    }
}
