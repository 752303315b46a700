//! The rows of an export. The profiler's messages, its other tables and the program's own output may stand
//! among them.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io::{Cursor, SeekFrom};

use csv::{Position, ReaderBuilder, StringRecord};

use super::export::Measured;
use super::metrics::{self, Metric, Reading};
use super::numbers::{self, Number};

const DELIMITERS: [u8; 4] = [b',', b';', b'\t', b'|'];
/// The command line's title for a kernel's name, and then those of the window's exports.
pub(super) const NAME_TITLES: [&str; 4] = ["Kernel Name", "Demangled Name", "Mangled Name", "Function Name"];
/// The launches that a summary may stand for.
const MOST_INVOCATIONS: usize = 1 << 20;

type Checked<T> = Result<T, String>;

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

/// What tells the rows of one launch from those of another.
enum Identity {
    /// The column of `ID`.
    Id(usize),
    /// A summary has the means of all like launches. The columns before `Invocations` name them.
    Summary { invocations: usize, groups: HashMap<Vec<String>, usize>, counts: Vec<usize> },
}

/// A number whose meaning depends on the file's decimal mark.
struct Doubt {
    line: u64,
    id: usize,
    reading: Reading,
    digits: f64,
    mark: char,
}

/// The rows read so far.
pub(super) struct Table {
    splitter: Splitter,
    titles: StringRecord,
    is_quoted: bool,
    identity: Identity,
    name: usize,
    /// The columns with a launch's dimensions, such as `(16, 16, 1)`.
    shapes: Vec<(usize, Metric)>,
    page: Page,
    /// The width of the last row that was not this table's, which may head another table.
    other_width: usize,
    decimal_marks: BTreeSet<char>,
    doubts: Vec<Doubt>,
    kernels: BTreeMap<usize, Measured>,
}

impl Table {
    /// `None` if the line is not the header.
    pub fn from_header(line: &str) -> Checked<Option<Self>> {
        if !line.to_lowercase().contains(" name") {
            return Ok(None);
        }
        for delimiter in DELIMITERS {
            let mut splitter = Splitter::new(delimiter);
            let titles = splitter.split(line)?;
            let column = |title: &str| titles.iter().position(|cell| cell.trim().eq_ignore_ascii_case(title));
            let Some(name) = NAME_TITLES.into_iter().find_map(column).filter(|_| titles.len() > 1) else {
                continue;
            };
            if name == 0 && titles.len() <= 3 && titles[1].contains('(') {
                return Err(
                    "this is the source page, which has no cycles: export the raw or the details page".into(),
                );
            }
            let required =
                |title: &str| column(title).ok_or_else(|| format!("the column `{title}` is missing"));
            let (identity, value) = match column("Invocations").filter(|_| column("ID").is_none()) {
                Some(invocations) => {
                    (Identity::Summary { invocations, groups: HashMap::new(), counts: Vec::new() }, "Average")
                }
                None => (Identity::Id(required("ID")?), "Metric Value"),
            };
            let page = match column("Metric Name") {
                Some(name) => Page::Details { name, unit: required("Metric Unit")?, value: required(value)? },
                None => Page::Raw(None),
            };
            let shapes = [("Grid Size", Metric::GridSize), ("Block Size", Metric::BlockSize)];
            let shapes =
                shapes.into_iter().filter_map(|(title, metric)| Some((column(title)?, metric))).collect();
            let is_quoted = line.starts_with('"');
            let (other_width, decimal_marks, doubts, kernels) = Default::default();
            return Ok(Some(Self {
                splitter,
                titles,
                is_quoted,
                identity,
                name,
                shapes,
                page,
                other_width,
                decimal_marks,
                doubts,
                kernels,
            }));
        }
        Ok(None)
    }

    pub fn is_summary(&self) -> bool {
        matches!(self.identity, Identity::Summary { .. })
    }

    /// The launch that a row is of, if it is one of this table's.
    fn launch_of(&mut self, cells: &StringRecord, line: &str) -> Option<usize> {
        let (Identity::Id(column) | Identity::Summary { invocations: column, .. }) = self.identity;
        let is_narrow = cells.len() != self.titles.len();
        let is_other =
            is_narrow && (cells.len() == self.other_width || (self.is_quoted && !line.contains('"')));
        let number = cells.get(column).and_then(|cell| numbers::whole(cell.trim()));
        let has_name = cells.get(self.name).is_some_and(|name| !metrics::is_blank(name.trim()));
        let Some(number) = number.filter(|_| has_name && !is_other) else {
            self.other_width = cells.len();
            return None;
        };
        self.other_width = 0;
        let Identity::Summary { groups, counts, .. } = &mut self.identity else { return Some(number) };
        Some(*groups.entry(cells.iter().take(column).map(String::from).collect()).or_insert_with(|| {
            counts.push(number);
            counts.len() - 1
        }))
    }

    pub fn read_row(&mut self, line: &str, number: u64) -> Checked<()> {
        let cells = self.splitter.split(line)?;
        let cell = |column: usize| cells.get(column).map(str::trim);
        let (id, is_summary) = (self.launch_of(&cells, line), self.is_summary());
        let is_unit =
            |cell: &str| cell.trim().starts_with(|first: char| first == '%' || first.is_alphabetic());
        let is_units =
            cell(self.name).is_some_and(metrics::is_blank) && cells.iter().skip(self.name).any(is_unit);
        if let (Page::Raw(columns @ None), true) = (&mut self.page, id.is_some() || is_units) {
            let unit =
                |column| cell(column).filter(|unit| is_units && !metrics::is_blank(unit)).unwrap_or_default();
            *columns = Some(raw_columns(&self.titles, &self.shapes, unit)?);
        }
        let (Some(id), Some(name)) = (id, cell(self.name)) else { return Ok(()) };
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
            let size = |(column, metric): &(usize, Metric)| Some((metric.clone(), volume(cell(*column)?)?));
            kernel.metrics.extend(self.shapes.iter().filter_map(size));
        }
        let mut put = |title: &str, reading: &Reading, column: usize| {
            // A last cell whose closing quote is missing has lost digits, too.
            let is_open = column + 1 == cells.len() && line.matches('"').count() % 2 == 1;
            let text = cell(column).filter(|_| !is_open).ok_or_else(cut_short)?;
            match reading.number(text, is_summary).map_err(|cause| format!("{title}: {cause}"))? {
                Some(Number::Sure(value, mark)) => {
                    self.decimal_marks.extend(mark);
                    kernel.metrics.entry(reading.metric.clone()).or_insert(reading.scaled(value));
                }
                Some(Number::Either(digits, mark)) => {
                    self.doubts.push(Doubt { line: number, id, reading: reading.clone(), digits, mark });
                }
                None => {}
            }
            Ok(())
        };
        match self.page {
            Page::Raw(ref columns) => columns
                .iter()
                .flatten()
                .try_for_each(|(column, reading)| put(&self.titles[*column], reading, *column)),
            Page::Details { name, unit, value } => {
                // A spreadsheet drops the empty cells that end a rule's row.
                let Some(name) = cell(name).filter(|name| !name.is_empty()) else { return Ok(()) };
                let unit = cell(unit).ok_or_else(cut_short)?;
                Reading::new(name, unit)?.map_or(Ok(()), |reading| put(name, &reading, value))
            }
        }
    }

    /// The launches, by their `ID`. An error has its line.
    pub fn finish(mut self) -> Result<Vec<Measured>, (u64, String)> {
        let decimal_mark = self.decimal_marks.first().copied().filter(|_| self.decimal_marks.len() == 1);
        for Doubt { line, id, reading, digits, mark } in self.doubts {
            let value = reading.settle(digits, mark, decimal_mark).map_err(|cause| (line, cause))?;
            self.kernels
                .entry(id)
                .or_default()
                .metrics
                .entry(reading.metric.clone())
                .or_insert(reading.scaled(value));
        }
        let Identity::Summary { counts, .. } = self.identity else {
            return Ok(self.kernels.into_values().collect());
        };
        if counts.iter().sum::<usize>() > MOST_INVOCATIONS {
            return Err((1, format!("the summary is of more than {MOST_INVOCATIONS} launches")));
        }
        let launches =
            self.kernels.into_values().zip(counts).flat_map(|(mean, count)| std::iter::repeat_n(mean, count));
        Ok(launches.enumerate().map(|(id, launch)| Measured { id, ..launch }).collect())
    }
}

/// The window's exports have the unit in the title: `Duration [us]`.
fn raw_columns<'a>(
    titles: &'a StringRecord,
    shapes: &[(usize, Metric)],
    unit: impl Fn(usize) -> &'a str,
) -> Checked<Vec<(usize, Reading)>> {
    let mut columns = Vec::new();
    for (column, title) in
        titles.iter().enumerate().filter(|title| shapes.iter().all(|shape| shape.0 != title.0))
    {
        let with_unit = title.split_once('[').and_then(|(name, rest)| Some((name, rest.split_once(']')?.0)));
        let (name, unit) = with_unit.unwrap_or((title, unit(column)));
        columns.extend(Reading::new(name.trim(), unit)?.map(|reading| (column, reading)));
    }
    Ok(columns)
}

/// The product of dimensions such as `(16, 16, 1)`, with or without the parentheses.
fn volume(shape: &str) -> Option<f64> {
    let sizes: Vec<_> = shape.trim_matches(['(', ')']).split(',').collect();
    (sizes.len() == 3).then(|| sizes.iter().map(|size| size.trim().parse::<f64>().ok()).product())?
}
