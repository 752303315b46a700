//! The one CSV writer. It keeps users' text as text in spreadsheets.

use std::borrow::Borrow;
use std::io::{self, Write};

use serde::Serialize;
use serde_json::Value;

use warpclock_sim::origin::{Origin, hardware_keys};

/// Writes a header and rows. A cell is a JSON value, so numbers, text and options convert with `into()`.
///
/// Text that a spreadsheet would take for a formula gets a leading apostrophe, and a list's items are
/// joined by `x`, as in `256x1x1`.
pub fn write_table(
    out: &mut dyn Write,
    header: impl IntoIterator<Item = impl AsRef<str>>,
    rows: impl IntoIterator<Item = Vec<Value>>,
) -> io::Result<()> {
    let mut writer = csv::Writer::from_writer(out);
    writer.write_record(header.into_iter().map(|name| as_text(name.as_ref().into()))).map_err(io_error)?;
    for row in rows {
        writer.write_record(row.into_iter().map(cell)).map_err(io_error)?;
    }
    writer.flush()
}

/// Writes one row for each record. Columns are the records' fields, nested ones as `outer.inner`.
/// `layout` is any record with those fields, so that no records still give a header.
pub fn write_records<T: Serialize>(
    out: &mut dyn Write,
    layout: &T,
    records: impl IntoIterator<Item = impl Borrow<T>>,
) -> io::Result<()> {
    let records = records.into_iter().map(|record| serde_json::to_value(record.borrow()).unwrap_or_default());
    Rows::of_records(layout, records).write(out)
}

/// A table of figures: what a CSV file or a data frame holds.
pub struct Rows<'a> {
    /// The names of its columns.
    pub header: Vec<String>,
    /// Its rows, which are made as they are read.
    pub rows: Box<dyn Iterator<Item = Vec<Value>> + 'a>,
}

impl<'a> Rows<'a> {
    /// A table with a cell in each row for each name.
    pub fn new(
        header: impl IntoIterator<Item = String>,
        rows: impl Iterator<Item = Vec<Value>> + 'a,
    ) -> Self {
        Self { header: header.into_iter().collect(), rows: Box::new(rows) }
    }

    /// The table that [`write_records`] writes.
    pub fn of_records(layout: &impl Serialize, records: impl Iterator<Item = impl Serialize> + 'a) -> Self {
        let mut columns = Vec::new();
        list_columns(&serde_json::to_value(layout).unwrap_or_default(), &mut Vec::new(), &mut columns);
        let header = Vec::from_iter(columns.iter().map(|path| path.join(".")));
        let row = move |record| {
            let record = serde_json::to_value(record).unwrap_or_default();
            columns.iter().map(|path| path.iter().fold(&record, |value, key| &value[key]).clone()).collect()
        };
        Self::new(header, records.map(row))
    }

    /// Adds columns for the GPU's name and its changed keys, unless there are such columns.
    #[must_use]
    pub fn with_origin(self, origin: &Origin) -> Self {
        self.with_origins(vec![origin], |_| 0)
    }

    /// Like [`Rows::with_origin`], where `which` gives each row's origin by its index in `origins`.
    #[must_use]
    pub fn with_origins(mut self, origins: Vec<&Origin>, which: impl Fn(usize) -> usize + 'a) -> Self {
        let named = origins.iter().filter(|origin| origin.gpu.is_some()).map(|_| "gpu");
        let own = self.header.len();
        for key in named.chain(origins.iter().flat_map(|origin| origin.changes.keys().map(String::as_str))) {
            if !self.header.iter().any(|name| name == key) {
                self.header.push(key.into());
            }
        }
        let cells = |origin: &&Origin| {
            let mut keys = origin.gpu.as_ref().map(hardware_keys).unwrap_or_default();
            keys.extend(origin.gpu.iter().map(|gpu| ("gpu".into(), gpu.name.as_str().into())));
            Vec::from_iter(self.header[own..].iter().map(|key| keys.get(key).cloned().unwrap_or_default()))
        };
        let (cells, width) = (Vec::from_iter(origins.iter().map(cells)), self.header.len());
        let extend = move |(index, mut row): (usize, Vec<Value>)| {
            row.extend(cells.get(which(index)).into_iter().flatten().cloned());
            row.resize(width, Value::Null);
            row
        };
        Self::new(self.header, self.rows.enumerate().map(extend))
    }

    /// Writes it as CSV.
    pub fn write(self, out: &mut dyn Write) -> io::Result<()> {
        write_table(out, self.header, self.rows)
    }
}

fn list_columns(value: &Value, path: &mut Vec<String>, columns: &mut Vec<Vec<String>>) {
    let Value::Object(fields) = value else { return columns.push(path.clone()) };
    for (name, field) in fields {
        path.push(name.clone());
        list_columns(field, path, columns);
        path.pop();
    }
}

fn cell(value: Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => as_text(text),
        Value::Array(items) => items.into_iter().map(cell).collect::<Vec<_>>().join("x"),
        number => number.to_string(),
    }
}

fn as_text(text: String) -> String {
    if text.trim_start().starts_with(['=', '+', '-', '@']) { format!("'{text}") } else { text }
}

/// Keeps the kind of an I/O error, which tells a closed pipe from a full disk.
fn io_error(error: csv::Error) -> io::Error {
    match error.kind() {
        csv::ErrorKind::Io(inner) => io::Error::new(inner.kind(), error),
        _ => io::Error::other(error),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn formulas_stay_text_and_negative_numbers_stay_numbers() {
        let record =
            json!({"name": "=SUM(A1,B1)", "error": {"cycles": -1.5, "hits": null}, "grid": [4, 2, 1]});
        let mut out = Vec::new();
        write_records(&mut out, &record, [&record]).unwrap();
        let expected = "name,error.cycles,error.hits,grid\n\"'=SUM(A1,B1)\",-1.5,,4x2x1\n";
        assert_eq!(String::from_utf8(out).unwrap(), expected);
    }
}
