//! Tables and numbers for terminals.

use std::io::{self, Write};

use comfy_table::{CellAlignment, Table, presets};
use serde_json::{Map, Value};
pub use warpclock_base::numbers::{count, counted, duration, percent, shape};

/// The most characters of a kernel's name in a table.
pub const NAME_WIDTH: usize = 40;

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
    let mut table = Table::new();
    table.load_style(presets::NOTHING);
    table.set_header(titles.iter().map(|title| title.as_ref().trim_start_matches('<'))).add_rows(rows);
    for (column, title) in table.column_iter_mut().zip(titles) {
        let is_text = title.as_ref().starts_with('<');
        column.set_padding((0, 2));
        column.set_cell_alignment(if is_text { CellAlignment::Left } else { CellAlignment::Right });
    }
    table.lines().try_for_each(|line| writeln!(out, "{}", line.trim_end()))
}
