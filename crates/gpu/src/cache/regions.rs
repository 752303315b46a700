//! The part of a line's number that its tag leaves out, for a cache that writes its victims back.

use super::Victim;
use super::way::TAG_BITS;

/// The 2 GiB region of each place's line. Most programs write to one region, and then it takes no memory.
#[derive(Debug, Default)]
pub struct Regions {
    /// The region of every line, while `each` is empty.
    only: Option<u32>,
    each: Vec<u32>,
}

impl Regions {
    /// Forgets every line.
    pub fn clear(&mut self) {
        self.only = None;
        self.each.clear();
    }

    /// Notes the line at a [`Visit::place`](super::Visit::place), of [`Tags::places`](super::Tags::places).
    #[inline(always)]
    pub fn note(&mut self, place: usize, places: usize, line: u64) {
        let region = (line >> TAG_BITS) as u32;
        if let Some(noted) = self.each.get_mut(place) {
            *noted = region;
        } else if *self.only.get_or_insert(region) != region {
            self.each.resize(places, self.only.unwrap_or_default());
            self.each[place] = region;
        }
    }

    /// The number of a victim that was noted at `place`.
    #[inline(always)]
    pub fn line(&self, place: usize, victim: Victim) -> u64 {
        victim.line(self.each.get(place).copied().or(self.only).unwrap_or_default().into())
    }
}
