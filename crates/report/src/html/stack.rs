//! Stacked bars: a whole divided into coloured parts.

use std::fmt::Write;

use maud::{Markup, html};

use super::chart::Colour;
use super::number::percent;

/// One part of a whole.
#[derive(Debug, Clone, Copy)]
pub struct Part<'a> {
    /// Its name.
    pub label: &'a str,
    /// Its colour.
    pub colour: Colour,
    /// Its size, in any unit that all parts share.
    pub value: f64,
}

impl<'a> Part<'a> {
    /// Named values, coloured in the palette's order.
    pub fn list(values: impl IntoIterator<Item = (&'a str, f64)>) -> Vec<Self> {
        let part = |(index, (label, value))| Self { label, colour: Colour::nth(index), value };
        values.into_iter().enumerate().map(part).collect()
    }

    /// As many of the values as have colours of their own, the largest by `size` first, then the rest as one.
    pub fn largest(
        values: impl IntoIterator<Item = (&'a str, f64)>,
        size: impl Fn((&str, f64)) -> f64,
    ) -> Vec<Self> {
        let mut values: Vec<_> = values.into_iter().collect();
        values.sort_by(|&a, &b| size(b).total_cmp(&size(a)));
        let rest = values.drain(values.len().min(Colour::COUNT - 1)..).map(|named| named.1).sum();
        let mut parts = Self::list(values);
        parts.push(Self { label: "others", colour: Colour::GREY, value: rest });
        parts
    }
}

/// Each part that is large enough to see, with its share of the whole.
fn shares<'a>(parts: &'a [Part]) -> impl Iterator<Item = (&'a Part<'a>, f64)> {
    let total: f64 = parts.iter().map(|part| part.value).sum();
    parts.iter().map(move |part| (part, part.value / total)).filter(|&(_, share)| share >= 0.0005)
}

/// A bar for a table's cell, `length` (0 to 1) of the cell long. Hovering names its parts.
pub fn bar(parts: &[Part], length: f64) -> Markup {
    // One element with a gradient, not one per part: a table may hold 10,000 of these.
    let (mut stops, mut title, mut end) = (String::new(), String::new(), 0.0);
    for (part, share) in shares(parts) {
        end += share;
        let _ = write!(stops, ",{} 0 {}", part.colour, percent(end));
        let _ = writeln!(title, "{} {}", part.label, percent(share));
    }
    let length = if length.is_finite() { length.clamp(0.0, 1.0) } else { 0.0 };
    html! {
        span.bar title=(title.trim_end())
            style={ "width:" (percent(length)) ";background:linear-gradient(90deg" (stops) ")" } {}
    }
}

/// The key to bars made of such parts.
pub fn legend(parts: &[Part]) -> Markup {
    html! { ul.legend { @for part in parts { li { (swatch(part.colour)) (part.label) } } } }
}

/// A full-width bar over a key that gives each part's share.
pub fn breakdown(parts: &[Part]) -> Markup {
    html! {
        .breakdown {
            (bar(parts, 1.0))
            ul.legend {
                @for (part, share) in shares(parts) {
                    li { (swatch(part.colour)) (part.label) " " b { (percent(share)) } }
                }
            }
        }
    }
}

fn swatch(colour: Colour) -> Markup {
    html! { i style={ "background:" (colour) } {} }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bar_has_one_stop_for_each_visible_part() {
        let markup = bar(&Part::list([("a", 1.0), ("none", 0.0), ("b", 3.0)]), 0.5).0;
        let style = "width:50.0%;background:linear-gradient(90deg,var(--c0) 0 25.0%,var(--c2) 0 100.0%)";
        assert!(markup.contains(style), "{markup}");
        assert!(markup.contains("a 25.0%\nb 75.0%"), "{markup}");
    }

    #[test]
    fn an_empty_whole_has_no_parts() {
        assert!(!bar(&Part::list([("a", 0.0)]), f64::NAN).0.contains("NaN"));
    }
}
