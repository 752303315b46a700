//! Places that are used in turn, by serial number.

use std::ops::{Index, IndexMut};

use super::upcoming::Upcoming;

/// Any number is an index: it is taken modulo the length, which is a power of two.
#[derive(Debug)]
pub(crate) struct Ring<T> {
    /// There are `mask + 1`.
    places: Vec<T>,
    mask: u32,
}

impl<T: Clone + Default> Default for Ring<T> {
    fn default() -> Self {
        Self { places: vec![T::default()], mask: 0 }
    }
}

impl<T: Clone + Default> Ring<T> {
    /// Leaves at least so many places, all as new, in the same memory.
    pub fn renew(&mut self, length: u32) {
        self.mask = length.next_power_of_two() - 1;
        self.places.clear();
        self.places.resize(self.length() as usize, T::default());
    }

    /// Doubles its length. The numbers before `next` keep their values, and the places from `next` on are new.
    pub fn double(&mut self, next: u32) {
        let length = self.length();
        self.places.extend_from_within(..);
        self.mask = 2 * self.mask + 1;
        (0..length).for_each(|ahead| self[next.wrapping_add(ahead)] = T::default());
    }
}

impl<T> Ring<T> {
    #[inline(always)]
    pub fn length(&self) -> u32 {
        self.mask + 1
    }

    /// Whether it still holds what was put in so many numbers before the latest.
    #[inline(always)]
    pub fn reaches(&self, age: u32) -> bool {
        age <= self.mask
    }

    /// Starts bringing the places of so many numbers into the host's cache.
    #[inline(always)]
    pub fn prefetch(&self, first: u32, count: u32, upcoming: &mut Upcoming) {
        let (count, before_end) = (count.min(self.length()), self.length() - (first & self.mask));
        upcoming.values(&self[first], count.min(before_end) as usize);
        upcoming.values(&self[0], count.saturating_sub(before_end) as usize);
    }
}

impl<T> Index<u32> for Ring<T> {
    type Output = T;

    #[inline(always)]
    fn index(&self, number: u32) -> &T {
        &self.places[(number & self.mask) as usize]
    }
}

impl<T> IndexMut<u32> for Ring<T> {
    #[inline(always)]
    fn index_mut(&mut self, number: u32) -> &mut T {
        &mut self.places[(number & self.mask) as usize]
    }
}

#[cfg(test)]
mod tests {
    use super::Ring;

    #[test]
    fn doubling_keeps_the_latest_numbers_where_they_wrap_round() {
        let mut ring = Ring::default();
        ring.renew(3);
        let number = |step: u32| (u32::MAX - 2).wrapping_add(step);
        (0..6).for_each(|step| ring[number(step)] = step + 1);
        assert_eq!((ring.length(), ring.reaches(3), ring.reaches(4)), (4, true, false));
        ring.double(number(6));
        assert_eq!(Vec::from_iter((2..10).map(|step| ring[number(step)])), [3, 4, 5, 6, 0, 0, 0, 0]);
    }
}
