//! One probe's output.

use std::path::{Path, PathBuf};

use csv::{ReaderBuilder, StringRecord, Trim};

use warpclock_base::files::read_text;
use warpclock_base::{Error, Result};

/// A hundred times the largest table.
const MAX_BYTES: u64 = 32 << 20;

pub(super) struct Table {
    pub path: PathBuf,
    titles: StringRecord,
    rows: Vec<StringRecord>,
}

#[derive(Clone, Copy)]
pub(super) struct Row<'a> {
    table: &'a Table,
    cells: &'a StringRecord,
}

pub(super) fn path_of(folder: &Path, name: &str) -> PathBuf {
    folder.join(format!("{name}.csv"))
}

impl Table {
    /// `None` if it is not there, or has no rows.
    pub fn read(folder: &Path, name: &str) -> Result<Option<Self>> {
        let path = path_of(folder, name);
        if !path.exists() {
            return Ok(None);
        }
        let text = read_text(&path, MAX_BYTES)?;
        let mut reader = ReaderBuilder::new().trim(Trim::All).flexible(true).from_reader(text.as_bytes());
        let titles = reader.headers().map_err(|error| Error::file(&path, error))?.clone();
        let mut rows: Vec<_> =
            reader.into_records().collect::<csv::Result<_>>().map_err(|error| Error::file(&path, error))?;
        rows.retain(|row| row.iter().any(|cell| !cell.is_empty()));
        let table = Self { path, titles, rows };
        if let Some(row) = table.rows().find(|row| row.cells.len() != table.titles.len()) {
            let (found, wanted) = (row.cells.len(), table.titles.len());
            return Err(
                row.error(format!("the row has {found} cells and the header {wanted}; run this probe again"))
            );
        }
        Ok((!table.rows.is_empty()).then_some(table))
    }

    pub fn rows(&self) -> impl DoubleEndedIterator<Item = Row<'_>> {
        self.rows.iter().map(|cells| Row { table: self, cells })
    }

    pub fn titles(&self) -> impl Iterator<Item = &str> {
        self.titles.iter()
    }

    /// The rows that have these texts in these columns.
    pub fn matching(&self, wanted: &[(&str, &str)]) -> Result<Vec<Row<'_>>> {
        let mut rows = Vec::from_iter(self.rows());
        for (title, text) in wanted {
            let column = self.column(title)?;
            rows.retain(|row| row.cells[column].eq_ignore_ascii_case(text));
        }
        Ok(rows)
    }

    /// The first such row, which must be there.
    pub fn row(&self, wanted: &[(&str, &str)]) -> Result<Row<'_>> {
        let names =
            Vec::from_iter(wanted.iter().map(|(title, text)| format!("{title} {text}"))).join(" and ");
        self.matching(wanted)?.first().copied().ok_or_else(|| self.lacks(&format!("a row with {names}")))
    }

    pub fn lacks(&self, what: &str) -> Error {
        Error::file(
            &self.path,
            format!("it lacks {what}, so it is not whole; run this probe again, or remove the file"),
        )
    }

    fn column(&self, title: &str) -> Result<usize> {
        let column = self.titles.iter().position(|own| own.eq_ignore_ascii_case(title));
        column.ok_or_else(|| Error::at(&self.path, 1, format!("the column `{title}` is missing")))
    }
}

impl<'a> Row<'a> {
    pub fn text(&self, title: &str) -> Result<&'a str> {
        Ok(&self.cells[self.table.column(title)?])
    }

    /// A number that is not negative.
    pub fn number(&self, title: &str) -> Result<f64> {
        let text = self.text(title)?;
        let number = text.parse::<f64>().ok().filter(|number| number.is_finite() && *number >= 0.0);
        number.ok_or_else(|| self.error(format!("{title} must be a number of 0 or more, not `{text}`")))
    }

    /// A time or a rate, which cannot be 0.
    pub fn positive(&self, title: &str) -> Result<f64> {
        Some(self.number(title)?)
            .filter(|number| *number > 0.0)
            .ok_or_else(|| self.error(format!("{title} is 0")))
    }

    pub fn error(&self, cause: String) -> Error {
        Error::at(&self.table.path, self.cells.position().map_or(1, csv::Position::line), cause)
    }
}

/// One column of some rows.
pub(super) fn column(rows: &[Row], title: &str) -> Result<Vec<f64>> {
    rows.iter().map(|row| row.number(title)).collect()
}

/// The value that `share` of them are below; 0 if there are none.
pub(super) fn quantile(values: impl IntoIterator<Item = f64>, share: f64) -> f64 {
    let mut values = Vec::from_iter(values);
    values.sort_by(f64::total_cmp);
    values.get(((values.len() as f64 - 1.0) * share).round() as usize).copied().unwrap_or_default()
}

pub(super) fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    quantile(values, 0.5)
}
