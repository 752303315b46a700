//! The metrics of Nsight Compute that have a simulated counterpart: their names, labels and units.

use super::numbers::{self, Number};

/// A measured quantity. Times are in seconds, sizes in bytes, and rates in percent.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Metric {
    Cycles,
    MeanCycles,
    SmCycles,
    Seconds,
    GridSize,
    BlockSize,
    Instructions,
    Occupancy,
    L1Loads,
    L1LoadHits,
    L1LoadHitRate,
    L1HitRate,
    L2Reads,
    L2ReadHits,
    L2Writes,
    L2HitRate,
    DramReads,
    DramWrites,
    DramReadBytes,
    DramWriteBytes,
    DramBytesPerSecond,
    /// A warp state, by the index of its family in [`STATE_FAMILIES`] and its name.
    State(usize, String),
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Kind {
    Count,
    /// Of counts.
    Mean,
    Ratio,
    Percent,
    Time,
    Bytes,
    Bandwidth,
}

/// Each metric's name on the raw page and its labels on the details page, in lower case. The names
/// without a point are those for Pascal cards, up to Nsight Compute 2019.5.
const NAMES: &[(Metric, Kind, &[&str])] = &[
    (
        Metric::Cycles,
        Kind::Count,
        &[
            "gpc__cycles_elapsed.max",
            "gpc__elapsed_cycles_max",
            "gpu__cycles_elapsed.max",
            "elapsed cycles",
            "cycles",
        ],
    ),
    (
        Metric::MeanCycles,
        Kind::Mean,
        &["gpc__cycles_elapsed.avg", "gpc__elapsed_cycles.avg", "gpc__elapsed_cycles_avg"],
    ),
    (
        Metric::SmCycles,
        Kind::Mean,
        &[
            "sm__cycles_elapsed.max",
            "sm__cycles_elapsed.avg",
            "sm__elapsed_cycles_max",
            "sm__elapsed_cycles_avg",
        ],
    ),
    (
        Metric::Seconds,
        Kind::Time,
        &[
            "gpu__time_duration.sum",
            "gpu__time_duration.avg",
            "gpu__time_duration.max",
            "gpu__time_duration",
            "duration",
        ],
    ),
    (Metric::GridSize, Kind::Count, &["launch__grid_size", "grid size"]),
    (Metric::BlockSize, Kind::Count, &["launch__block_size", "block size"]),
    (
        Metric::Instructions,
        Kind::Count,
        &[
            "smsp__inst_executed.sum",
            "sm__inst_executed.sum",
            "smsp__inst_executed_sum",
            "sm__inst_executed_sum",
            "executed instructions",
        ],
    ),
    (
        Metric::Occupancy,
        Kind::Percent,
        &[
            "sm__warps_active.avg.pct_of_peak_sustained_active",
            "sm__active_warps_avg_per_active_cycle_pct",
            "achieved occupancy",
        ],
    ),
    (Metric::L1Loads, Kind::Count, &["l1tex__t_sectors_pipe_lsu_mem_global_op_ld.sum"]),
    (Metric::L1LoadHits, Kind::Count, &["l1tex__t_sectors_pipe_lsu_mem_global_op_ld_lookup_hit.sum"]),
    (Metric::L1LoadHitRate, Kind::Percent, &["l1tex__t_sector_pipe_lsu_mem_global_op_ld_hit_rate.pct"]),
    (
        Metric::L1HitRate,
        Kind::Percent,
        &["l1tex__t_sector_hit_rate.pct", "tex__hitrate_pct", "l1/tex hit rate", "l1 hit rate"],
    ),
    (Metric::L2Reads, Kind::Count, &["lts__t_sectors_srcunit_tex_op_read.sum"]),
    (Metric::L2ReadHits, Kind::Count, &["lts__t_sectors_srcunit_tex_op_read_lookup_hit.sum"]),
    (Metric::L2Writes, Kind::Count, &["lts__t_sectors_srcunit_tex_op_write.sum"]),
    (
        Metric::L2HitRate,
        Kind::Percent,
        &["lts__t_sector_hit_rate.pct", "lts__request_total_sectors_hitrate_pct", "l2 hit rate"],
    ),
    (Metric::DramReads, Kind::Count, &["dram__sectors_read.sum", "dram__read_sectors"]),
    (Metric::DramWrites, Kind::Count, &["dram__sectors_write.sum", "dram__write_sectors"]),
    (Metric::DramReadBytes, Kind::Bytes, &["dram__bytes_read.sum", "dram__read_bytes"]),
    (Metric::DramWriteBytes, Kind::Bytes, &["dram__bytes_write.sum", "dram__write_bytes"]),
    (
        Metric::DramBytesPerSecond,
        Kind::Bandwidth,
        &["dram__bytes.sum.per_second", "dram__bytes_per_sec", "memory throughput"],
    ),
];

/// What stands before and after a warp state's name. Only the first family counts warp-cycles; the others
/// are proportional to them.
const STATE_FAMILIES: &[(&str, &str, Kind)] = &[
    ("smsp__warps_issue_stalled_", ".sum", Kind::Count),
    ("smsp__average_warps_issue_stalled_", "_per_issue_active.ratio", Kind::Ratio),
    ("smsp__average_warp_latency_issue_stalled_", ".ratio", Kind::Ratio),
    ("smsp__warp_issue_stalled_", "_per_warp_active.pct", Kind::Percent),
    ("stall ", "", Kind::Ratio),
];

/// How to read the values of one column or row.
#[derive(Debug, Clone)]
pub(super) struct Reading {
    pub metric: Metric,
    kind: Kind,
    scale: f64,
}

impl Reading {
    /// `None` for a metric that has no counterpart.
    pub fn new(name: &str, unit: &str) -> Result<Option<Self>, String> {
        let Some((metric, kind)) = identify(&name.to_lowercase()) else { return Ok(None) };
        // The details page uses this label for a share of the peak, too.
        if kind == Kind::Bandwidth && unit == "%" {
            return Ok(None);
        }
        match scale(kind, &unit.to_lowercase()) {
            Some(scale) => Ok(Some(Self { metric, kind, scale })),
            None if unit.is_empty() => {
                Err(format!("{name} has no unit; keep the row of units below the header"))
            }
            None => Err(format!("{name} has the unknown unit `{unit}`")),
        }
    }

    /// A cell's number, before its unit; `None` where the profiler measured nothing.
    pub fn number(&self, cell: &str, is_mean: bool) -> Result<Option<Number>, String> {
        // The values of a metric's instances, or their count, may follow its own.
        let own = cell.split_once(" (").or(cell.split_once(" {")).map_or(cell, |parts| parts.0);
        if is_blank(own) {
            return Ok(None);
        }
        match numbers::parse(if self.kind == Kind::Percent { own.trim_end_matches('%') } else { own }) {
            None => Err(format!("`{cell}` is not a number")),
            Some(Number::Sure(number, _))
                if self.kind == Kind::Count && !is_mean && number.fract() != 0.0 =>
            {
                Err(format!(
                    "the count `{cell}` is not whole; a spreadsheet may have taken its thousands separator for a \
                 decimal mark, so use the file as ncu wrote it"
                ))
            }
            number => Ok(number),
        }
    }

    /// The number that has these `digits`, and `mark` before the last three, in a file whose other numbers
    /// may show its `decimal_mark`.
    pub fn settle(&self, digits: f64, mark: char, decimal_mark: Option<char>) -> Result<f64, String> {
        // The profiler gives two decimals of a larger unit, and none of a byte or a nanosecond.
        let is_base_unit = self.scale == if self.kind == Kind::Time { 1e-9 } else { 1.0 };
        let is_fraction = match (self.kind, decimal_mark) {
            (Kind::Percent, _) => true,
            (Kind::Count, _) if digits % 1000.0 != 0.0 => false,
            (_, Some(decimal_mark)) => mark == decimal_mark,
            (Kind::Ratio, None) => true,
            _ if is_base_unit => false,
            _ if mark == '.' => true,
            _ => {
                let (whole, rest) = ((digits / 1e3).floor(), digits % 1e3);
                return Err(format!(
                    "`{whole},{rest:03}` may be {digits} or {}, and no other number shows the decimal mark; use the \
                     file as ncu wrote it",
                    digits / 1e3
                ));
            }
        };
        Ok(if is_fraction { digits / 1e3 } else { digits })
    }

    pub fn scaled(&self, number: f64) -> f64 {
        number * self.scale
    }
}

/// Whether a cell is what the profiler, a spreadsheet or a script writes for no value.
pub(super) fn is_blank(cell: &str) -> bool {
    let cell = cell.trim_start_matches("(!)").trim_start_matches([' ', '-', '#']);
    ["", "n/a", "na", "<na>", "nan", "inf", "no data"].iter().any(|blank| blank.eq_ignore_ascii_case(cell))
}

fn identify(name: &str) -> Option<(Metric, Kind)> {
    // `--print-metric-name label-name` gives both.
    let name = name
        .strip_suffix(')')
        .and_then(|both| both.rsplit_once('('))
        .filter(|both| both.1.contains("__"))
        .map_or(name, |both| both.1);
    if let Some((metric, kind, _)) = NAMES.iter().find(|entry| entry.2.contains(&name)) {
        return Some((metric.clone(), *kind));
    }
    let name = if name == "selected" { "stall selected" } else { name };
    STATE_FAMILIES.iter().enumerate().find_map(|(family, &(before, after, kind))| {
        let state = name.strip_prefix(before)?.strip_suffix(after)?.replace(' ', "_");
        // States split by pipe would be counted twice.
        let is_state = !state.contains('.') && (state == "math_pipe_throttle" || !state.contains("_pipe_"));
        is_state.then_some((Metric::State(family, state), kind))
    })
}

/// What a unit is in seconds, bytes or ones.
fn scale(kind: Kind, unit: &str) -> Option<f64> {
    let time = |unit: &str| match unit.trim_end_matches("econd") {
        "ns" => Some(1e-9),
        "us" | "µs" | "μs" => Some(1e-6),
        "ms" => Some(1e-3),
        "s" => Some(1.0),
        _ => None,
    };
    let bytes = |unit: &str| {
        let power = ["byte", "kbyte", "mbyte", "gbyte", "tbyte"].iter().position(|&name| name == unit)?;
        Some(1000_f64.powi(power as i32))
    };
    match kind {
        Kind::Count | Kind::Mean | Kind::Ratio | Kind::Percent => Some(1.0),
        Kind::Time => time(unit),
        Kind::Bytes => bytes(unit),
        Kind::Bandwidth => unit.split_once('/').and_then(|(size, span)| Some(bytes(size)? / time(span)?)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(name: &str, unit: &str, cell: &str) -> Option<(Metric, f64)> {
        let reading = Reading::new(name, unit).unwrap()?;
        let Number::Sure(value, _) = reading.number(cell, false).unwrap()? else { return None };
        Some((reading.metric.clone(), reading.scaled(value)))
    }

    #[test]
    fn units_are_scaled() {
        assert_eq!(read("Duration", "msecond", "2"), Some((Metric::Seconds, 0.002)));
        assert_eq!(read("dram__bytes_read.sum", "Mbyte", "1.5"), Some((Metric::DramReadBytes, 1.5e6)));
        assert_eq!(read("Memory Throughput", "Gbyte/s", "3"), Some((Metric::DramBytesPerSecond, 3e9)));
        assert_eq!(read("Memory Throughput", "%", "21.68"), None);
        assert_eq!(
            read("Stall Long Scoreboard", "inst", "4"),
            Some((Metric::State(4, "long_scoreboard".into()), 4.0))
        );
        assert!(Reading::new("Duration", "fortnight").is_err());
    }
}
