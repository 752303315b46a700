//! The data of a plot, and its colours.

use std::fmt;

/// A colour of the palette, which has a light and a dark form. It displays as a CSS value.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Colour(&'static str);

impl Colour {
    /// Blue.
    pub const BLUE: Self = Self("c0");
    /// Orange.
    pub const ORANGE: Self = Self("c1");
    /// Green.
    pub const GREEN: Self = Self("c2");
    /// Red.
    pub const RED: Self = Self("c3");
    /// Purple.
    pub const PURPLE: Self = Self("c4");
    /// Light blue.
    pub const SKY: Self = Self("c5");
    /// Yellow.
    pub const YELLOW: Self = Self("c6");
    /// Dark grey.
    pub const SLATE: Self = Self("c7");
    /// Light grey, for what is absent or idle.
    pub const GREY: Self = Self("c8");

    /// How many colours the palette has. The last is [`Colour::GREY`].
    pub const COUNT: usize = 9;

    /// The palette in its order, over and over.
    pub fn nth(index: usize) -> Self {
        const NAMES: [&str; Colour::COUNT] = ["c0", "c1", "c2", "c3", "c4", "c5", "c6", "c7", "c8"];
        Self(NAMES[index % NAMES.len()])
    }
}

impl fmt::Display for Colour {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "var(--{})", self.0)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Shape {
    Line,
    Dashed,
    Points,
    Steps,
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
