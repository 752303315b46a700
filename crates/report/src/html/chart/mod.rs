//! Line, scatter and step plots as SVG, for a page or as files of their own.
//!
//! Colours are CSS variables, so that one drawing follows the reader's light or dark theme.

mod axis;
mod series;

use std::collections::HashSet;
use std::fmt::Write;

use maud::{Markup, PreEscaped, Render, html};

pub use axis::Axis;
use axis::Fitted;
use series::Shape;
pub use series::{Colour, Series};

pub(super) const STYLE: &str = include_str!("chart.css");

/// The mean width of a character of the plots' font.
const CHARACTER: f64 = 6.8;
const LINE_HEIGHT: f64 = 18.0;
/// A line with more points than this has no marks on them.
const MARKED_POINTS: usize = 40;
/// Longer names are cut in the key.
const KEY_CHARACTERS: usize = 60;

/// A plot. Render it with `maud`, or save [`Plot::to_svg`].
///
/// ```
/// use warpclock_report::html::chart::{Axis, Plot, Series};
///
/// let svg = Plot::new(Axis::log2("Threads"), Axis::linear("Speed-up"))
///     .series(Series::line("measured", [(1.0, 1.0), (2.0, 1.8)]))
///     .to_svg();
/// assert!(svg.starts_with("<svg"));
/// ```
#[derive(Debug, Clone)]
pub struct Plot {
    x: Axis,
    y: Axis,
    size: (f64, f64),
    series: Vec<Series>,
    marks: Vec<(f64, String)>,
}

impl Plot {
    /// An empty plot, half a page wide.
    pub fn new(x: Axis, y: Axis) -> Self {
        Self { x, y, size: (540.0, 300.0), series: Vec::new(), marks: Vec::new() }
    }

    /// Sets the size in pixels, the key not counted. A page has room for a width of 1100.
    pub fn size(mut self, width: u32, height: u32) -> Self {
        self.size = (width.into(), height.into());
        self
    }

    /// Adds a series, over those before it.
    pub fn series(mut self, mut series: Series) -> Self {
        series.colour.get_or_insert(Colour::nth(self.series.len()));
        self.series.push(series);
        self
    }

    /// Adds a named vertical line.
    pub fn mark(mut self, x: f64, label: impl Into<String>) -> Self {
        self.marks.push((x, label.into()));
        self
    }

    /// Adds the line y = x across the series so far.
    pub fn diagonal(self) -> Self {
        let values = || self.points().flat_map(|(x, y)| [x, y]);
        let ends = [values().reduce(f64::min), values().reduce(f64::max)];
        self.series(
            Series::dashed("", ends.into_iter().flatten().map(|end| (end, end))).colour(Colour::SLATE),
        )
    }

    /// The plot as an SVG file, with its own style and background.
    pub fn to_svg(&self) -> String {
        self.draw(html! { style { (PreEscaped(STYLE)) } rect.paper width="100%" height="100%" rx="6" {} }).0
            + "\n"
    }

    fn shows(&self, (x, y): (f64, f64)) -> bool {
        self.x.shows(x) && self.y.shows(y)
    }

    fn points(&self) -> impl Iterator<Item = (f64, f64)> {
        self.series.iter().flat_map(|series| &series.points).copied().filter(|&point| self.shows(point))
    }

    fn draw(&self, prelude: Markup) -> Markup {
        let (key, key_height) = self.key();
        let (width, height) = (self.size.0, self.size.1 + key_height);
        let x = self.x.fit(self.points().map(|point| point.0).chain(self.marks.iter().map(|mark| mark.0)));
        let y = self.y.fit(self.points().map(|point| point.1));
        let y_ticks = y.ticks((self.size.1 / 40.0).max(3.0) as usize);
        let x_ticks = x.ticks((width / 60.0).max(3.0) as usize);
        let left = 34.0 + y_ticks.iter().map(|(_, text)| text_width(text)).fold(20.0, f64::max);
        let frame = Frame { x, y, left, right: width - 18.0, top: key_height + 12.0, bottom: height - 44.0 };
        let Frame { right, top, bottom, .. } = frame;
        html! {
            svg.plot xmlns="http://www.w3.org/2000/svg" width=(width) height=(height)
                viewBox={ "0 0 " (width) " " (height) } role="img"
                aria-label={ (self.y.label) " against " (self.x.label) } {
                (prelude) (key)
                @for (value, text) in &y_ticks {
                    path.grid d={ "M" (left) " " (frame.y(*value)) "H" (right) } {}
                    text.end x=(left - 7.0) y=(frame.y(*value)) dy="4" { (text) }
                }
                @for (value, text) in &x_ticks {
                    path.grid d={ "M" (frame.x(*value)) " " (top) "v" (bottom - top + 4.0) } {}
                    text.middle x=(frame.x(*value)) y=(bottom + 18.0) { (text) }
                }
                path.axis d={ "M" (left) " " (bottom) "H" (right) } {}
                text.middle.label x=((left + right) / 2.0) y=(height - 7.0) { (self.x.label) }
                text.middle.label transform="rotate(-90)" x=(-(top + bottom) / 2.0) y="16" { (self.y.label) }
                @for series in &self.series { (self.draw_series(series, &frame)) }
                @for (index, (value, label)) in self.marks.iter().enumerate() {
                    @let at = frame.x(*value);
                    @let flipped = at + text_width(label) > right;
                    path.mark d={ "M" (at) " " (top) "V" (bottom) } {}
                    text.label.halo.end[flipped] x=(at) dx=(if flipped { -4 } else { 4 })
                        y=(top + 12.0 + (index % 4) as f64 * 15.0) { (label) }
                }
            }
        }
    }

    /// The names of the series, in as many lines as they need, and those lines' height.
    fn key(&self) -> (Markup, f64) {
        let (mut x, mut y, mut markup) = (self.size.0, 0.0, String::new());
        for series in self.series.iter().filter(|series| !series.name.is_empty()) {
            let name = match series.name.char_indices().nth(KEY_CHARACTERS) {
                Some((end, _)) => format!("{}…", &series.name[..end]),
                None => series.name.clone(),
            };
            let width = text_width(&name) + 34.0;
            if x + width > self.size.0 {
                (x, y) = (12.0, y + LINE_HEIGHT);
            }
            let entry = html! {
                path.line.dashed[series.shape == Shape::Dashed] style=(colour_style(series))
                    d={ "M" (x) " " (y - 4.0) "h15" } {}
                text.label x=(x + 21.0) y=(y) { (name) }
            };
            markup += &entry.0;
            x += width;
        }
        (PreEscaped(markup), y)
    }

    fn draw_series(&self, series: &Series, frame: &Frame) -> Markup {
        let shown = || series.points.iter().copied().enumerate().filter(|&(_, point)| self.shows(point));
        let mut path = String::new();
        for (_, (x, y)) in shown().filter(|_| series.shape != Shape::Points) {
            let (x, y) = (frame.x(x), frame.y(y));
            let _ = match (series.shape, path.is_empty()) {
                (Shape::Steps, true) => write!(path, "M{x} {}V{y}", frame.bottom),
                (Shape::Steps, false) => write!(path, "H{x}V{y}"),
                (_, true) => write!(path, "M{x} {y}"),
                (_, false) => write!(path, "L{x} {y}"),
            };
        }
        let marked = series.shape == Shape::Points
            || (series.shape == Shape::Line && shown().count() <= MARKED_POINTS);
        // A point that hides behind another adds only weight, and a scatter may have 10,000.
        let mut taken = HashSet::new();
        let dots =
            shown().filter(|&(_, (x, y))| marked && taken.insert((frame.x(x) as i32, frame.y(y) as i32)));
        html! {
            g style=(colour_style(series)) {
                @if series.shape == Shape::Steps && !path.is_empty() {
                    path.area d={ (path) "V" (frame.bottom) } {}
                } @else if !path.is_empty() {
                    path.line.dashed[series.shape == Shape::Dashed] d=(path) {}
                }
                @for (index, (x, y)) in dots {
                    @let label = series.labels.get(index).unwrap_or(&series.name);
                    circle cx=(frame.x(x)) cy=(frame.y(y)) r="3.5" {
                        title { (label) @if !label.is_empty() { "\n" } (self.x.text(x)) ", " (self.y.text(y)) }
                    }
                }
            }
        }
    }
}

impl Render for Plot {
    fn render(&self) -> Markup {
        self.draw(html! {})
    }
}

/// The area inside the axes.
struct Frame<'a> {
    x: Fitted<'a>,
    y: Fitted<'a>,
    left: f64,
    right: f64,
    top: f64,
    bottom: f64,
}

impl Frame<'_> {
    fn x(&self, value: f64) -> f64 {
        tenths(self.left + self.x.position(value) * (self.right - self.left))
    }

    fn y(&self, value: f64) -> f64 {
        tenths(self.bottom - self.y.position(value) * (self.bottom - self.top))
    }
}

fn tenths(value: f64) -> f64 {
    (value * 10.0).round() / 10.0
}

fn text_width(text: &str) -> f64 {
    (text.chars().count() as f64 * CHARACTER).round()
}

fn colour_style(series: &Series) -> String {
    format!("color:{}", series.colour.unwrap_or(Colour::BLUE))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn points_that_an_axis_cannot_show_are_left_out_and_names_stay_text() {
        let points = [(1.0, 1.0), (0.0, 2.0), (10.0, f64::NAN), (100.0, 3.0), (100.0, 3.0)];
        let plot = Plot::new(Axis::log("<x>"), Axis::linear("y")).series(Series::points("</svg>", points));
        let svg = plot.diagonal().to_svg();
        assert_eq!(svg.matches("<circle").count(), 2);
        assert_eq!(svg.matches("</svg>").count(), 1);
        assert!(!svg.contains("NaN") && !svg.contains("<x>"));
    }
}
