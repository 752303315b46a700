//! Sectors by reuse distance, in eight bins to each doubling.

/// Bins in a doubling of the distance.
pub(super) const OCTAVE: usize = 8;

/// The bin of a distance.
#[inline]
pub(super) fn bin_of(distance: u32) -> usize {
    let shift = (distance | OCTAVE as u32).ilog2() - OCTAVE.ilog2();
    shift as usize * OCTAVE + (distance >> shift) as usize
}

/// The least distance in a bin. A cache of that many lines hits in all the bins before it.
pub(super) fn edge(bin: usize) -> u64 {
    if bin < OCTAVE { bin as u64 } else { ((OCTAVE + bin % OCTAVE) as u64) << (bin / OCTAVE - 1) }
}

/// Counts are whole while they are gathered, so sums do not depend on their order.
#[derive(Debug, Clone, Default)]
pub(super) struct Histogram {
    pub bins: Vec<f64>,
    /// Sectors that no cache would hold.
    pub never: f64,
}

impl Histogram {
    #[inline]
    pub fn record(&mut self, distance: u32, sectors: f64) {
        if distance == super::stack::NEVER {
            self.never += sectors;
            return;
        }
        let bin = bin_of(distance);
        if bin >= self.bins.len() {
            self.bins.resize(bin + 1, 0.0);
        }
        self.bins[bin] += sectors;
    }

    pub fn add(&mut self, other: &Self, weight: f64) {
        self.bins.resize(self.bins.len().max(other.bins.len()), 0.0);
        self.bins.iter_mut().zip(&other.bins).for_each(|(sum, count)| *sum += count * weight);
        self.never += other.never * weight;
    }

    /// The sectors in a range of bins.
    pub fn within(&self, bins: std::ops::Range<usize>) -> f64 {
        self.bins.iter().take(bins.end).skip(bins.start).sum()
    }

    pub fn total(&self) -> f64 {
        self.never + self.bins.iter().sum::<f64>()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_distance_lies_between_its_bins_edges() {
        for distance in (0..5000).chain([1 << 20, u32::MAX - 1]) {
            let bin = bin_of(distance);
            assert!((edge(bin)..edge(bin + 1)).contains(&distance.into()), "{distance}");
        }
    }
}
