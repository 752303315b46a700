//! Tables that sort by any column and, when long, filter and show a page at a time.

use maud::{Markup, Render, html};

use super::{kernel_name, number};
use crate::labels::Labels;
use crate::text;

/// Rows on show at once. The rest are in the file but never laid out, which keeps long tables quick.
const PAGE_ROWS: usize = 25;

/// One cell of a [`Table`].
#[derive(Debug, Clone)]
pub struct Cell {
    markup: Markup,
    numeric: bool,
}

impl Cell {
    /// Words, or any markup.
    pub fn text(content: impl Render) -> Self {
        Self { markup: html! { td { (content) } }, numeric: false }
    }

    /// A phrase or a sentence, which is given room.
    pub fn words(content: impl Render) -> Self {
        Self { markup: html! { td.words { (content) } }, numeric: false }
    }

    /// A name from the user's program.
    pub fn name(name: impl Render) -> Self {
        Self { markup: html! { td.name { (name) } }, numeric: false }
    }

    /// A line of code, with its spaces.
    pub fn code(line: &str) -> Self {
        Self { markup: html! { td.code { (line) } }, numeric: false }
    }

    /// A kernel's label. If that is not its whole name, the cell shows the rest while it has the focus.
    pub fn kernel(labels: &Labels, traced: &str) -> Self {
        let (label, whole) = (labels.of(traced), kernel_name(traced));
        if label == whole {
            return Self::name(label);
        }
        Self { markup: html! { td.name.label tabindex="0" title=(whole) { (label) } }, numeric: false }
    }

    /// A `link` whose text is the `label` of the kernel with this `traced` name. Its row leads there too.
    pub fn link(link: Markup, label: &str, traced: &str) -> Self {
        let whole = Some(kernel_name(traced)).filter(|whole| whole != label);
        Self { markup: html! { td.name.label title=[whole] { (link) } }, numeric: false }
    }

    /// A number that sorts by `value` and shows as `text`.
    pub fn number(value: f64, text: impl Render) -> Self {
        Self { markup: html! { td.n data-v=(value) { (text) } }, numeric: true }
    }

    /// A count.
    pub fn count(value: u64) -> Self {
        Self::number(value as f64, text::count(value))
    }

    /// A value that may be unknown, shown by `format`.
    pub fn optional(value: Option<f64>, format: impl Fn(f64) -> String) -> Self {
        match value {
            Some(value) => Self::number(value, format(value)),
            None => Self { markup: html! { td.n { "–" } }, numeric: true },
        }
    }

    /// `part` as a percentage of `whole`, or a dash if that is 0.
    pub fn share(part: f64, whole: f64) -> Self {
        Self::optional((whole > 0.0).then(|| part / whole), number::percent)
    }

    /// A bar from [`super::stack::bar`], which sorts by `value`.
    pub fn bar(value: f64, bar: Markup) -> Self {
        Self {
            markup: html! { td.bars data-v=[value.is_finite().then_some(value)] { (bar) } },
            numeric: false,
        }
    }
}

/// A table; render it with `maud`.
#[derive(Debug, Clone)]
pub struct Table {
    headings: Vec<String>,
    rows: Vec<Vec<Cell>>,
}

impl Table {
    /// A table with a cell in each row for each heading.
    pub fn new(
        headings: impl IntoIterator<Item = impl Into<String>>,
        rows: impl IntoIterator<Item = impl Into<Vec<Cell>>>,
    ) -> Self {
        Self {
            headings: headings.into_iter().map(Into::into).collect(),
            rows: rows.into_iter().map(Into::into).collect(),
        }
    }
}

impl Render for Table {
    fn render(&self) -> Markup {
        let numeric = |column: usize| {
            self.rows.first().and_then(|row| row.get(column)).is_some_and(|cell| cell.numeric)
        };
        html! {
            .table data-page=(PAGE_ROWS) {
                @if self.rows.len() > PAGE_ROWS {
                    .controls hidden {
                        input type="search" autocomplete="off" placeholder="Filter" aria-label="Filter the rows";
                        output {}
                        button data-step="-1" { "Previous" }
                        button data-step="1" { "Next" }
                    }
                }
                .scroll tabindex="0" { table {
                    thead { tr {
                        @for (column, heading) in self.headings.iter().enumerate() {
                            th.n[numeric(column)] { button { (heading) } }
                        }
                    } }
                    tbody {
                        @for (index, row) in self.rows.iter().enumerate() {
                            tr hidden[index >= PAGE_ROWS] { @for cell in row { (cell.markup) } }
                        }
                    }
                } }
            }
        }
    }
}
