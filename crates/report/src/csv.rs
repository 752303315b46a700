//! The one CSV writer. It keeps users' text as text in spreadsheets.

use std::io::{self, Write};

use serde::Serialize;
use serde_json::Value;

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
    records: impl IntoIterator<Item = impl std::borrow::Borrow<T>>,
) -> io::Result<()> {
    let mut columns = Vec::new();
    list_columns(&serde_json::to_value(layout)?, &mut Vec::new(), &mut columns);
    let rows = records.into_iter().map(|record| {
        let record = serde_json::to_value(record.borrow()).unwrap_or_default();
        columns.iter().map(|path| path.iter().fold(&record, |value, key| &value[key]).clone()).collect()
    });
    write_table(out, columns.iter().map(|path| path.join(".")), rows)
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
