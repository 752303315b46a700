//! A plot's layout at one width: its key, its axes, and the area inside them.

use maud::{Markup, html};

use super::axis::Fitted;
use super::series::Shape;
use super::{Colour, Plot, label};

pub(super) const INK: &str = "#1b2330";
pub(super) const MUTED: &str = "#5d6877";
const RULE: &str = "#e3e7ed";
pub(super) const LINE_HEIGHT: f64 = 16.0;
/// So many marks have their labels over the plot. The others show theirs under the pointer.
pub(super) const LABELLED_MARKS: usize = 4;
/// The strip over the plot that shows its bands.
pub(super) const STRIP: f64 = 9.0;
/// The most room for a category's name, where names are slanted.
const SLANTED_ROOM: f64 = 130.0;

/// The area inside the axes, and what lies around it.
pub(super) struct Frame<'a> {
    plot: &'a Plot,
    x: Fitted<'a>,
    y: Fitted<'a>,
    x_ticks: Vec<(f64, String)>,
    y_ticks: Vec<(f64, String)>,
    /// The names under the horizontal axis do not fit side by side.
    slanted: bool,
    key: Markup,
    pub width: f64,
    pub height: f64,
    pub left: f64,
    pub right: f64,
    pub top: f64,
    pub bottom: f64,
}

impl<'a> Frame<'a> {
    pub fn new(plot: &'a Plot, width: f64) -> Self {
        let widest =
            |ticks: &[(f64, String)]| ticks.iter().map(|tick| label::width(&tick.1)).fold(20.0, f64::max);
        let x = plot.x.fit(plot.points().map(|point| point.0).chain(plot.marks.iter().map(|mark| mark.0)));
        let y = plot.y.fit(plot.points().map(|point| point.1));
        let y_ticks = y.ticks((plot.size.1 / 40.0).max(3.0) as usize);
        let (mut left, right) = (30.0 + widest(&y_ticks), width - 12.0);

        let named = plot.x.is_named();
        let mut x_ticks =
            x.ticks(((right - left) / if named { LINE_HEIGHT + 4.0 } else { 55.0 }).max(3.0) as usize);
        let is_crowded = |ticks: &[(f64, String)], span: f64| {
            ticks.windows(2).any(|pair| {
                let apart = (x.position(pair[1].0) - x.position(pair[0].0)) * span;
                apart < (label::width(&pair[0].1) + label::width(&pair[1].1)) / 2.0 + 6.0
            })
        };
        let slanted = named && is_crowded(&x_ticks, right - left);
        let mut below = LINE_HEIGHT;
        if slanted {
            x_ticks.iter_mut().for_each(|tick| tick.1 = label::fit(&tick.1, SLANTED_ROOM));
            below = (widest(&x_ticks) * 0.87 + 8.0).round();
            left = left.max((widest(&x_ticks) / 2.0 + 6.0).round());
        }
        while !slanted && is_crowded(&x_ticks, right - left) {
            x_ticks = x_ticks.into_iter().step_by(2).collect();
        }

        let (key, key_height) = key(plot, width);
        let labels = plot.marks.len().min(LABELLED_MARKS) as f64 * LINE_HEIGHT;
        let top = key_height + labels + 12.0 + if plot.bands.is_empty() { 0.0 } else { STRIP + 2.0 };
        let bottom = top + (plot.size.1 - 56.0).max(label::width(&plot.y.label).min(300.0) - 40.0);
        let height = bottom + below + 28.0;
        Self { plot, x, y, x_ticks, y_ticks, slanted, key, width, height, left, right, top, bottom }
    }

    pub fn x(&self, value: f64) -> f64 {
        tenths(self.left + self.x.position(value) * (self.right - self.left))
    }

    pub fn y(&self, value: f64) -> f64 {
        tenths(self.bottom - self.y.position(value) * (self.bottom - self.top))
    }

    /// The key, the grid, the ticks and the axes' names.
    pub fn draw(&self) -> Markup {
        let &Self { width, height, left, right, top, bottom, .. } = self;
        let (x_name, y_name) =
            (label::fit(&self.plot.x.label, width - 4.0), label::fit(&self.plot.y.label, height - 4.0));
        html! {
            (self.key)
            g.grid stroke=(RULE) {
                @for (value, _) in &self.y_ticks { path d={ "M" (left) " " (self.y(*value)) "H" (right) } {} }
                @for (value, _) in &self.x_ticks { path d={ "M" (self.x(*value)) " " (top) "V" (bottom + 4.0) } {} }
            }
            path.axis stroke=(MUTED) d={ "M" (left) " " (bottom) "H" (right) } {}
            g.muted fill=(MUTED) text-anchor="end" {
                @for (value, text) in &self.y_ticks { text x=(left - 6.0) y=(self.y(*value) + 4.0) { (text) } }
                @for (value, text) in &self.x_ticks {
                    @if self.slanted {
                        text transform={ "translate(" (self.x(*value) + 4.0) " " (bottom + 11.0) ") rotate(-60)" } { (text) }
                    } @else {
                        text text-anchor="middle" x=(label::centre(text, self.x(*value), width)) y=(bottom + 18.0) { (text) }
                    }
                }
            }
            g.ink fill=(INK) text-anchor="middle" {
                text x=(label::centre(&x_name, (left + right) / 2.0, width)) y=(height - 7.0) { (x_name) }
                text transform="rotate(-90)" x=(-label::centre(&y_name, (top + bottom) / 2.0, height)) y="14" { (y_name) }
            }
        }
    }
}

/// The names of the series and the bands, in as many lines as they need, and those lines' height.
fn key(plot: &Plot, room: f64) -> (Markup, f64) {
    let series = plot.series.iter().map(|one| (&one.name, one.colour.unwrap_or(Colour::BLUE), one.shape));
    let mut entries: Vec<_> = series.filter(|entry| !entry.0.is_empty()).collect();
    for band in &plot.bands {
        if !entries.iter().any(|entry| entry.0 == &band.key) {
            entries.push((&band.key, band.colour, Shape::Bars));
        }
    }
    let (mut x, mut y) = (room, 0.0);
    let mut draw = |(name, colour, shape): (&String, Colour, Shape)| {
        let name = label::fit(name, room - 34.0);
        let width = label::width(&name) + 30.0;
        if x + width > room {
            (x, y) = (4.0, y + LINE_HEIGHT);
        }
        let at = x;
        x += width;
        html! {
            @match shape {
                Shape::Bars => rect class=(colour.class(false)) fill=(colour.light()) x=(at + 5.0) y=(y - 9.0) width="10" height="10" {},
                Shape::Points => circle class=(colour.class(false)) fill=(colour.light()) cx=(at + 10.0) cy=(y - 4.0) r="4" {},
                _ => path class=(colour.class(true)) stroke=(colour.light()) stroke-width="2"
                    stroke-dasharray=[(shape == Shape::Dashed).then_some("5 4")] d={ "M" (at) " " (y - 4.0) "h15" } {},
            }
            text.ink fill=(INK) x=(at + 20.0) y=(y) { (name) }
        }
    };
    let markup = html! { g.key { @for entry in entries { (draw(entry)) } } };
    (markup, y)
}

pub(super) fn tenths(value: f64) -> f64 {
    (value * 10.0).round() / 10.0
}
