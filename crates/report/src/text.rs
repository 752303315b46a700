//! Tables and numbers for terminals.

use std::io::{self, Write};

use comfy_table::{CellAlignment, ColumnConstraint, Table, Width, presets};
use serde_json::{Map, Value};
pub use warpclock_base::numbers::{count, counted, duration, percent, shape};

/// The most characters of a kernel's name in a table.
pub const NAME_WIDTH: usize = 40;
/// A table is laid out so many rows at a time, since that takes 2 KiB for each.
const ROWS_AT_ONCE: usize = 1024;
const GAP: u16 = 2;

/// A key's value as a user types it.
pub fn typed(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Number(number) => number.to_string().trim_end_matches(".0").into(),
        Value::Array(items) => format!("[{}]", Vec::from_iter(items.iter().map(typed)).join(",")),
        Value::Object(range) if range.contains_key("start") => {
            Vec::from_iter(range.values().map(typed)).join("-")
        }
        other => other.to_string(),
    }
}

/// Keys with their values: `sm.count=66, l2.ways=8`.
pub fn settings(keys: &Map<String, Value>) -> String {
    Vec::from_iter(keys.iter().map(|(key, value)| format!("{key}={}", typed(value)))).join(", ")
}

/// Writes aligned columns. A title that starts with `<` marks a column of text, which is aligned left.
pub fn write_table(
    out: &mut dyn Write,
    titles: &[impl AsRef<str>],
    rows: impl IntoIterator<Item = Vec<String>>,
) -> io::Result<()> {
    let rows = Vec::from_iter(rows);
    let tables = || {
        rows.chunks(ROWS_AT_ONCE).chain(rows.is_empty().then_some(&[][..])).map(|rows| {
            let mut table = Table::new();
            table.load_style(presets::NOTHING);
            table
                .set_header(titles.iter().map(|title| title.as_ref().trim_start_matches('<')))
                .add_rows(rows);
            table
        })
    };
    let mut widths = vec![0; titles.len()];
    for table in tables() {
        widths.iter_mut().zip(table.column_max_content_widths()).for_each(|(all, own)| *all = own.max(*all));
    }
    for (number, mut table) in tables().enumerate() {
        for ((column, title), width) in table.column_iter_mut().zip(titles).zip(&widths) {
            let is_text = title.as_ref().starts_with('<');
            column.set_padding((0, GAP));
            column.set_constraint(ColumnConstraint::LowerBoundary(Width::Fixed(width.saturating_add(GAP))));
            column.set_cell_alignment(if is_text { CellAlignment::Left } else { CellAlignment::Right });
        }
        table
            .lines()
            .skip(usize::from(number > 0))
            .try_for_each(|line| writeln!(out, "{}", line.trim_end()))?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_table_has_one_heading_and_the_widths_of_all_its_rows() {
        let (mut out, last) = (Vec::new(), 2 * ROWS_AT_ONCE);
        let row =
            |number: usize| vec![if number == last { "longest" } else { "a" }.into(), number.to_string()];
        write_table(&mut out, &["<name", "#"], (0..=last).map(row)).unwrap();
        let lines = Vec::from_iter(str::from_utf8(&out).unwrap().lines());
        assert_eq!((lines.len(), lines[0], lines[1]), (last + 2, "name        #", "a           0"));
        assert_eq!(lines[last + 1], "longest  2048");
    }
}
