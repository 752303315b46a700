//! The data of a plot, and its colours.

use std::fmt;

/// Each colour's light form, which is the one in a file of its own. `chart.css` has both forms.
const LIGHT: [&str; Colour::COUNT] =
    ["#2f6fd0", "#e8802a", "#2f9e6b", "#d4475c", "#8a63d2", "#7cc0ee", "#ecc344", "#66717f", "#ccd2da"];

/// A colour of the palette, which has a light and a dark form. It displays as a CSS value.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Colour(usize);

impl Colour {
    /// Blue.
    pub const BLUE: Self = Self(0);
    /// Orange.
    pub const ORANGE: Self = Self(1);
    /// Green.
    pub const GREEN: Self = Self(2);
    /// Red.
    pub const RED: Self = Self(3);
    /// Purple.
    pub const PURPLE: Self = Self(4);
    /// Light blue.
    pub const SKY: Self = Self(5);
    /// Yellow.
    pub const YELLOW: Self = Self(6);
    /// Dark grey.
    pub const SLATE: Self = Self(7);
    /// Light grey, for what is absent or idle.
    pub const GREY: Self = Self(8);

    /// How many colours the palette has. The last is [`Colour::GREY`].
    pub const COUNT: usize = 9;

    /// The palette in its order, over and over.
    pub fn nth(index: usize) -> Self {
        Self(index % Self::COUNT)
    }

    /// Its light form, for an attribute of a shape.
    pub(super) fn light(self) -> &'static str {
        LIGHT[self.0]
    }

    /// The class by which a page gives a shape its stroke, or else its fill, in the reader's theme.
    pub(super) fn class(self, stroke: bool) -> String {
        format!("{}{}", if stroke { 's' } else { 'f' }, self.0)
    }
}

impl fmt::Display for Colour {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "var(--c{})", self.0)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Shape {
    Line,
    Dashed,
    Points,
    Steps,
    Bars,
}

/// A stretch of the horizontal axis that belongs to something, such as a kernel.
#[derive(Debug, Clone)]
pub struct Band {
    /// Where it starts and ends.
    pub span: (f64, f64),
    /// Its name in the key, which bands of one colour share.
    pub key: String,
    /// Its name when the pointer is over it.
    pub label: String,
    /// Its colour.
    pub colour: Colour,
}

/// Points that are drawn alike. A series with an empty name is left out of the key.
#[derive(Debug, Clone)]
pub struct Series {
    pub(super) name: String,
    pub(super) shape: Shape,
    pub(super) points: Vec<(f64, f64)>,
    pub(super) labels: Vec<String>,
    pub(super) colour: Option<Colour>,
}

impl Series {
    fn new(shape: Shape, name: impl Into<String>, points: impl IntoIterator<Item = (f64, f64)>) -> Self {
        Self {
            name: name.into(),
            shape,
            points: points.into_iter().collect(),
            labels: Vec::new(),
            colour: None,
        }
    }

    /// A line through the points, which are marked if they are few.
    pub fn line(name: impl Into<String>, points: impl IntoIterator<Item = (f64, f64)>) -> Self {
        Self::new(Shape::Line, name, points)
    }

    /// A dashed line, for an ideal or a projection.
    pub fn dashed(name: impl Into<String>, points: impl IntoIterator<Item = (f64, f64)>) -> Self {
        Self::new(Shape::Dashed, name, points)
    }

    /// A scatter.
    pub fn points(name: impl Into<String>, points: impl IntoIterator<Item = (f64, f64)>) -> Self {
        Self::new(Shape::Points, name, points)
    }

    /// Filled steps, as in a histogram. Each point's height holds until the next; the last only ends them.
    pub fn steps(name: impl Into<String>, points: impl IntoIterator<Item = (f64, f64)>) -> Self {
        Self::new(Shape::Steps, name, points)
    }

    /// Bars on an axis of categories, beside those of the other such series.
    pub fn bars(name: impl Into<String>, points: impl IntoIterator<Item = (f64, f64)>) -> Self {
        Self::new(Shape::Bars, name, points)
    }

    /// Names each point, for when the pointer is over it.
    pub fn labels(mut self, labels: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.labels = labels.into_iter().map(Into::into).collect();
        self
    }

    /// Takes this colour instead of the palette's next.
    pub fn colour(mut self, colour: Colour) -> Self {
        self.colour = Some(colour);
        self
    }
}
