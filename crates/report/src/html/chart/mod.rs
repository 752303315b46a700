//! Line, scatter, step and bar plots as SVG, for a page or as files of their own.
//!
//! A drawing has plain attributes and light colours, and no style sheet, so that any converter or editor
//! reads it. A page recolours it by its classes to follow the reader's theme.

mod axis;
mod frame;
mod label;
mod series;
mod shapes;

use maud::{Markup, Render, html};

pub use axis::Axis;
use frame::Frame;
use series::Shape;
pub use series::{Band, Colour, Series};

pub(super) const STYLE: &str = include_str!("chart.css");

/// A page has a plot at its own width and at each smaller one of these, and shows the one that fits.
const NARROWER: [(f64, &str); 2] = [(540.0, "half"), (330.0, "phone")];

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
    bands: Vec<Band>,
}

impl Plot {
    /// An empty plot, half a page wide.
    pub fn new(x: Axis, y: Axis) -> Self {
        Self { x, y, size: (540.0, 300.0), series: Vec::new(), marks: Vec::new(), bands: Vec::new() }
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

    /// Says what each stretch of the horizontal axis belongs to.
    pub fn bands(self, bands: Vec<Band>) -> Self {
        Self { bands, ..self }
    }

    /// Adds the line y = x across the series so far.
    pub fn diagonal(self) -> Self {
        let values = || self.points().flat_map(|(x, y)| [x, y]);
        let ends = [values().reduce(f64::min), values().reduce(f64::max)];
        self.series(
            Series::dashed("", ends.into_iter().flatten().map(|end| (end, end))).colour(Colour::SLATE),
        )
    }

    /// Whether nothing would be seen between its axes.
    pub fn is_empty(&self) -> bool {
        let is_seen = |series: &Series| {
            let is_filled = matches!(series.shape, Shape::Steps | Shape::Bars);
            series.points.iter().any(|&point| self.shows(point) && (!is_filled || point.1 > 0.0))
        };
        !self.series.iter().any(is_seen)
    }

    /// The plot as an SVG file.
    pub fn to_svg(&self) -> String {
        self.draw(self.size.0, "").0 + "\n"
    }

    fn shows(&self, (x, y): (f64, f64)) -> bool {
        self.x.shows(x) && self.y.shows(y)
    }

    fn points(&self) -> impl Iterator<Item = (f64, f64)> {
        self.series.iter().flat_map(|series| &series.points).copied().filter(|&point| self.shows(point))
    }

    fn draw(&self, width: f64, class: &str) -> Markup {
        let frame = Frame::new(self, width);
        html! {
            svg class={ "plot " (class) } xmlns="http://www.w3.org/2000/svg" width=(width) height=(frame.height)
                viewBox={ "0 0 " (width) " " (frame.height) } role="img"
                aria-label={ (self.y.label) " against " (self.x.label) }
                font-family="Helvetica, Arial, 'Liberation Sans', 'DejaVu Sans', sans-serif" font-size="12" {
                rect.paper fill="#fff" width=(width) height=(frame.height) {}
                (frame.draw())
                (shapes::draw(self, &frame))
            }
        }
    }
}

impl Render for Plot {
    fn render(&self) -> Markup {
        let narrower = NARROWER.into_iter().filter(|&(width, _)| width < self.size.0);
        let own = if self.size.0 > NARROWER[0].0 { "full" } else { "half" };
        html! {
            @if self.is_empty() {
                p.guide { "There is nothing to plot." }
            } @else {
                .sizes {
                    (self.draw(self.size.0, own))
                    @for (width, class) in narrower { (self.draw(width, class)) }
                    a.save hidden { "Download SVG" }
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn points_that_an_axis_cannot_show_are_left_out_and_names_stay_text() {
        let points = [(1.0, 1.0), (0.0, 2.0), (10.0, f64::NAN), (100.0, 3.0), (100.0, 3.0)];
        let plot = Plot::new(Axis::log("<x>"), Axis::linear("y")).series(Series::points("</svg>", points));
        let svg = plot.diagonal().to_svg();
        assert_eq!(svg.matches("<circle").count(), 3, "two points, and one in the key");
        assert_eq!(svg.matches("</svg>").count(), 1);
        assert!(
            !svg.contains("NaN") && !svg.contains("<x>") && !svg.contains("var(") && !svg.contains("<style")
        );
    }

    #[test]
    fn a_plot_with_nothing_to_see_is_a_sentence() {
        let flat = Plot::new(Axis::linear("x"), Axis::linear("y"))
            .series(Series::steps("", [(0.0, 0.0), (1.0, 0.0)]));
        assert!(!flat.render().0.contains("<svg"));
    }

    #[test]
    fn the_page_has_the_light_colours_of_a_file() {
        for index in 0..Colour::COUNT {
            assert!(STYLE.contains(&format!("--c{index}: {};", Colour::nth(index).light())));
        }
    }
}
