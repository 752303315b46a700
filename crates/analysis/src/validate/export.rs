//! Nsight Compute's CSV exports: the raw page, with a row per kernel, and the details page, with a row per
//! kernel and metric. The profiler's messages and the program's own output may stand among the rows.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, BufReader, Cursor, Read, SeekFrom};
use std::path::{Path, PathBuf};

use csv::{Position, ReaderBuilder, StringRecord};

use super::metrics::{Metric, Reading};
use super::numbers;
use warpclock_base::{Error, Result};

/// The longest line. One with every metric of the raw page has about 100 KiB.
const MAX_LINE_BYTES: u64 = 64 << 20;
const DELIMITERS: [u8; 4] = [b',', b';', b'\t', b'|'];
const NAME_TITLE: &str = "Kernel Name";
/// Part of the warning that `ncu --cache-control none` prints.
const WARM_WARNING: &str = "uncontrolled GPU caches";

type Checked<T> = std::result::Result<T, String>;

/// The kernels that Nsight Compute measured.
#[derive(Debug, Clone)]
pub struct Export {
    pub(super) path: PathBuf,
    pub(super) kernels: Vec<Measured>,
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
                    Some(table) => table.read_row(line),
                }
                .map_err(|cause| Error::at(path, number, cause))?;
            }
        }
        let no_header =
            format!("no header with `{NAME_TITLE}`: expected the output of `ncu --csv`, as UTF-8");
        let kernels: Vec<_> =
            table.ok_or_else(|| Error::file(path, no_header))?.kernels.into_values().collect();
        if kernels.is_empty() {
            return Err(Error::file(path, "there is a header, but no kernel"));
        }
        if let Some(kernel) = kernels.iter().find(|one| one.cycles().or(one.get(Metric::Seconds)).is_none()) {
            let fix = "profile with `--metrics gpc__cycles_elapsed.max` or `--section SpeedOfLight`";
            return Err(Error::file(
                path,
                format!("ID {} has neither cycles nor a duration: {fix}", kernel.id),
            ));
        }
        Ok(Self { path: path.into(), kernels, warm })
    }

    /// The SM clock during the measurement, if the export has both cycles and durations.
    pub fn clock_mhz(&self) -> Option<f64> {
        let both = |kernel: &Measured| kernel.cycles().zip(kernel.get(Metric::Seconds));
        let (cycles, seconds) =
            self.kernels.iter().filter_map(both).fold((0.0, 0.0), |a, b| (a.0 + b.0, a.1 + b.1));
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

/// Splits single lines into cells, so that a stray quote in the program's output harms no other line.
struct Splitter(csv::Reader<Cursor<Vec<u8>>>);

impl Splitter {
    fn new(delimiter: u8) -> Self {
        let mut builder = ReaderBuilder::new();
        builder.delimiter(delimiter).has_headers(false).flexible(true);
        Self(builder.from_reader(Cursor::default()))
    }

    fn split(&mut self, line: &str) -> Checked<StringRecord> {
        line.as_bytes().clone_into(self.0.get_mut().get_mut());
        let mut cells = StringRecord::with_capacity(line.len(), 16);
        let rewound = self.0.seek_raw(SeekFrom::Start(0), Position::new());
        rewound.and_then(|()| self.0.read_record(&mut cells)).map_err(|error| error.to_string())?;
        Ok(cells)
    }
}

enum Page {
    /// The columns of interest, known once the row of units has been seen.
    Raw(Option<Vec<(usize, Reading)>>),
    Details {
        name: usize,
        unit: usize,
        value: usize,
    },
}

/// The rows read so far.
struct Table {
    splitter: Splitter,
    titles: StringRecord,
    id: usize,
    name: usize,
    /// The columns with a launch's dimensions, such as `(16, 16, 1)`.
    shapes: Vec<(usize, Metric)>,
    page: Page,
    kernels: BTreeMap<usize, Measured>,
}

impl Table {
    /// `None` if the line is not the header.
    fn from_header(line: &str) -> Checked<Option<Self>> {
        if !line.to_lowercase().contains(&NAME_TITLE.to_lowercase()) {
            return Ok(None);
        }
        for delimiter in DELIMITERS {
            let mut splitter = Splitter::new(delimiter);
            let titles = splitter.split(line)?;
            let column = |title: &str| titles.iter().position(|cell| cell.trim().eq_ignore_ascii_case(title));
            let Some(name) = column(NAME_TITLE).filter(|_| titles.len() > 1) else { continue };
            let required =
                |title: &str| column(title).ok_or_else(|| format!("the column `{title}` is missing"));
            let page = match column("Metric Name") {
                Some(name) => {
                    Page::Details { name, unit: required("Metric Unit")?, value: required("Metric Value")? }
                }
                None => Page::Raw(None),
            };
            let shapes = [("Grid Size", Metric::GridSize), ("Block Size", Metric::BlockSize)];
            let shapes =
                shapes.into_iter().filter_map(|(title, metric)| Some((column(title)?, metric))).collect();
            let id = required("ID")?;
            return Ok(Some(Self { splitter, titles, id, name, shapes, page, kernels: BTreeMap::new() }));
        }
        Ok(None)
    }

    fn read_row(&mut self, line: &str) -> Checked<()> {
        let cells = self.splitter.split(line)?;
        let cell = |column: usize| cells.get(column).map(str::trim);
        let (Some(id), Some(name)) = (cell(self.id), cell(self.name)) else { return Ok(()) };
        let id = numbers::parse(id, false).filter(|_| !name.is_empty());
        let is_units = name.is_empty() && cells.iter().any(|cell| !cell.trim().is_empty());
        if let (Page::Raw(columns @ None), true) = (&mut self.page, id.is_some() || is_units) {
            let unit = |column| cell(column).filter(|_| is_units).unwrap_or_default();
            *columns = Some(raw_columns(&self.titles, unit)?);
        }
        let Some(id) = id.map(|id| id as usize) else { return Ok(()) };
        let cut_short = || format!("the row of ID {id} is cut short, or a cell has a line break");
        let is_new = !self.kernels.contains_key(&id);
        let kernel = self.kernels.entry(id).or_insert_with(|| Measured {
            id,
            name: name.into(),
            ..Measured::default()
        });
        if kernel.name != name || (!is_new && matches!(self.page, Page::Raw(_))) {
            return Err(format!("ID {id} is used for two launches; give one export at a time"));
        }
        if is_new {
            let sizes = self
                .shapes
                .iter()
                .filter_map(|(column, metric)| Some((metric.clone(), volume(cell(*column)?)?)));
            kernel.metrics.extend(sizes);
        }
        let mut put = |title: &str, reading: &Reading, column: usize| {
            // A last cell whose closing quote is missing has lost digits, too.
            let is_open = column + 1 == cells.len() && line.matches('"').count() % 2 == 1;
            let value = reading.value(cell(column).filter(|_| !is_open).ok_or_else(cut_short)?);
            if let Some(value) = value.map_err(|cause| format!("{title}: {cause}"))? {
                kernel.metrics.entry(reading.metric.clone()).or_insert(value);
            }
            Ok(())
        };
        match self.page {
            Page::Raw(ref columns) => columns
                .iter()
                .flatten()
                .try_for_each(|(column, reading)| put(&self.titles[*column], reading, *column)),
            Page::Details { name, unit, value } => {
                let (name, unit) = cell(name).zip(cell(unit)).ok_or_else(cut_short)?;
                Reading::new(name, unit)?.map_or(Ok(()), |reading| put(name, &reading, value))
            }
        }
    }
}

fn raw_columns<'a>(titles: &StringRecord, unit: impl Fn(usize) -> &'a str) -> Checked<Vec<(usize, Reading)>> {
    let mut columns = Vec::new();
    for (column, title) in titles.iter().enumerate().filter(|(_, title)| title.contains("__")) {
        columns.extend(Reading::new(title.trim(), unit(column))?.map(|reading| (column, reading)));
    }
    Ok(columns)
}

/// The product of dimensions such as `(16, 16, 1)`.
fn volume(shape: &str) -> Option<f64> {
    let sizes = shape.strip_prefix('(')?.strip_suffix(')')?.split(',');
    sizes.map(|size| size.trim().parse::<f64>().ok()).product()
}
