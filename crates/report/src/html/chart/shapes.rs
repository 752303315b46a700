//! What a plot draws inside its axes.

use std::collections::HashSet;
use std::fmt::Write;

use maud::{Markup, html};

use super::frame::{Frame, INK, LABELLED_MARKS, LINE_HEIGHT, MUTED, STRIP, tenths};
use super::series::Shape;
use super::{Colour, Plot, Series, label};

/// A line with more points than this has no marks on them.
const MARKED_POINTS: usize = 40;
/// Points nearer than this many pixels hide each other.
const NEAR: f64 = 2.0;
/// The length of each line's turn, where lines lie on each other.
const DASH: usize = 9;

/// A point's index in its series, and its place.
type Placed = (usize, f64, f64);

pub(super) fn draw(plot: &Plot, frame: &Frame) -> Markup {
    let place = |series: &Series| {
        let shown = series.points.iter().enumerate().filter(|&(_, &point)| plot.shows(point));
        Vec::from_iter(shown.map(|(index, &(x, y))| (index, frame.x(x), frame.y(y))))
    };
    let placed: Vec<_> = plot.series.iter().map(place).collect();
    let with_shape = |shape| (0..placed.len()).filter(move |&other| plot.series[other].shape == shape);
    html! {
        (bands(plot, frame))
        g.data {
            @for (index, series) in plot.series.iter().enumerate() {
                // Its place among the series with which it shares its room, and their number.
                @let sharing: Vec<_> = match series.shape {
                    Shape::Bars => with_shape(Shape::Bars).collect(),
                    Shape::Line => with_shape(Shape::Line).filter(|&other| coincide(&placed[index], &placed[other])).collect(),
                    _ => Vec::new(),
                };
                @let turn = (sharing.iter().filter(|&&other| other < index).count(), sharing.len());
                (Drawn { plot, frame, series, points: &placed[index], turn }.draw())
            }
        }
        (marks(plot, frame))
    }
}

/// Whether two lines have a segment in common, or their only point.
fn coincide(one: &[Placed], other: &[Placed]) -> bool {
    let near = |(a, b): (&Placed, &Placed)| (a.1 - b.1).abs() < NEAR && (a.2 - b.2).abs() < NEAR;
    let same: Vec<_> = one.iter().zip(other).map(near).collect();
    same == [true] || same.windows(2).any(|ends| ends == [true, true])
}

struct Drawn<'a> {
    plot: &'a Plot,
    frame: &'a Frame<'a>,
    series: &'a Series,
    points: &'a [Placed],
    turn: (usize, usize),
}

impl Drawn<'_> {
    fn draw(&self) -> Markup {
        let (shape, colour) = (self.series.shape, self.series.colour.unwrap_or(Colour::BLUE));
        let (place, sharing) = self.turn;
        let marked = shape == Shape::Points || (shape == Shape::Line && self.points.len() <= MARKED_POINTS);
        // A point that hides behind another adds only weight, and a scatter may have 10,000.
        let mut taken = HashSet::new();
        let dots = self.points.iter().filter(|&&(_, x, y)| marked && taken.insert((x as i32, y as i32)));
        // Lines that lie on each other take turns, and the later ones' points are rings round the first's.
        let turns =
            (place > 0).then(|| format!("0 {} {DASH} {}", DASH * place, DASH * (sharing - place - 1)));
        let path = self.path();
        html! {
            g class={ (colour.class(true)) " " (colour.class(false)) } stroke=(colour.light()) fill=(colour.light()) {
                @match shape {
                    _ if self.points.is_empty() => {},
                    Shape::Steps => path.area fill-opacity="0.3" d={ (path) "V" (self.frame.bottom) } {},
                    Shape::Line => path.line fill="none" stroke-width="2" stroke-linejoin="round" stroke-dasharray=[turns] d=(path) {},
                    Shape::Dashed => path.line fill="none" stroke-width="1.5" stroke-dasharray="5 4" d=(path) {},
                    Shape::Bars => (self.bars()),
                    Shape::Points => {},
                }
                @for &(index, x, y) in dots {
                    circle cx=(x) cy=(y) r=(3.0 + 2.0 * place.min(4) as f64) fill-opacity=(if place > 0 { 0.0 } else { 0.8 }) {
                        (self.title(index))
                    }
                }
            }
        }
    }

    fn path(&self) -> String {
        let mut path = String::new();
        for &(_, x, y) in
            self.points.iter().filter(|_| !matches!(self.series.shape, Shape::Points | Shape::Bars))
        {
            let _ = match (self.series.shape, path.is_empty()) {
                (Shape::Steps, true) => write!(path, "M{x} {}V{y}", self.frame.bottom),
                (Shape::Steps, false) => write!(path, "H{x}V{y}"),
                (_, true) => write!(path, "M{x} {y}"),
                (_, false) => write!(path, "L{x} {y}"),
            };
        }
        path
    }

    fn bars(&self) -> Markup {
        let (place, sharing) = self.turn;
        let width = (0.8 * (self.frame.x(0.5) - self.frame.x(-0.5)) / sharing as f64).min(60.0);
        let offset = width * (place as f64 - sharing as f64 / 2.0);
        html! {
            @for &(index, x, y) in self.points {
                rect stroke-width="0" x=(tenths(x + offset)) y=(y) width=(tenths(width * 0.92).max(0.2))
                    height=(tenths(self.frame.bottom - y)) { (self.title(index)) }
            }
        }
    }

    fn title(&self, index: usize) -> Markup {
        let ((x, y), label) =
            (self.series.points[index], self.series.labels.get(index).unwrap_or(&self.series.name));
        html! { title { (label) @if !label.is_empty() { "\n" } (self.plot.x.text(x)) ", " (self.plot.y.text(y)) } }
    }
}

/// A strip over the plot, and the same faintly behind the data.
fn bands(plot: &Plot, frame: &Frame) -> Markup {
    let top = frame.top - STRIP - 2.0;
    html! {
        @for band in &plot.bands {
            @let (from, to) = (frame.x(band.span.0), frame.x(band.span.1));
            g class={ "band " (band.colour.class(false)) } fill=(band.colour.light()) {
                title { (band.label) }
                rect x=(from) y=(top) width=(tenths(to - from)) height=(STRIP) {}
                rect x=(from) y=(top) width=(tenths(to - from)) height=(frame.bottom - top) fill-opacity="0.07" {}
            }
        }
    }
}

/// Each label has a line to itself over the plot, beside its mark where it fits and otherwise across it.
fn marks(plot: &Plot, frame: &Frame) -> Markup {
    let rows = plot.marks.len().min(LABELLED_MARKS);
    html! {
        @for (row, (value, text)) in plot.marks.iter().enumerate() {
            @let (at, shown) = (frame.x(*value), label::fit(text, frame.width - frame.left - 8.0));
            @let (width, top) = (label::width(&shown), frame.top - rows.saturating_sub(row) as f64 * LINE_HEIGHT);
            path.axis stroke=(MUTED) stroke-dasharray="3 3" d={ "M" (at) " " (top) "V" (frame.bottom) } { title { (text) } }
            @if row < rows {
                @let (x, anchor) = match at {
                    _ if at + 4.0 + width <= frame.width => (at + 4.0, "start"),
                    _ if at - 4.0 - width >= frame.left => (at - 4.0, "end"),
                    _ => (frame.left + 4.0, "start"),
                };
                text.ink.halo fill=(INK) text-anchor=(anchor) x=(tenths(x)) y=(top + 10.0) { (shown) }
            }
        }
    }
}
