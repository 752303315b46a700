//! The distinct stretches of a kernel, numbered as they first appear, and which follows which.

use std::sync::Arc;

use rustc_hash::FxHashMap;

/// No stretch crosses a multiple of this many bytes of code, which bounds a segment's size.
const SPAN_BYTES: u32 = 4096;
/// Only an indirect branch has more, and deriving control bits does without the rest.
const MOST_SUCCESSORS: usize = 32;
/// How many of those are tried before all stretches are.
const LIKELY: usize = 4;
/// Before Volta, instructions have 8 bytes and each fourth word holds control bits.
const VOLTA: u32 = 70;

pub(crate) struct Path {
    pub sites: Arc<[u32]>,
    pub executions: u64,
    pub successors: Vec<u32>,
}

pub(super) struct Paths {
    pub all: Vec<Path>,
    numbers: FxHashMap<Arc<[u32]>, u32>,
    /// By site, the lanes that were not active, summed.
    pub idle_lanes: Vec<u64>,
    pub spacing: Spacing,
}

/// How a generation's instructions lie in its code.
#[derive(Debug, Clone, Copy)]
pub(super) struct Spacing {
    narrow: bool,
}

impl Spacing {
    pub fn of(architecture: u32) -> Self {
        Self { narrow: architecture < VOLTA }
    }

    /// Whether the instruction at `pc` comes straight after the one at `last`.
    #[inline]
    pub fn follows(self, last: u32, pc: u32) -> bool {
        match pc.checked_sub(last) {
            Some(16) => !self.narrow || last % 32 == 24,
            step => step == Some(8),
        }
    }

    /// Whether it also belongs to the same stretch.
    #[inline]
    pub fn continues(self, last: u32, pc: u32) -> bool {
        (last ^ pc) < SPAN_BYTES && (pc.wrapping_sub(last) == 16 && !self.narrow || self.follows(last, pc))
    }
}

impl Paths {
    pub fn new(architecture: u32) -> Self {
        let (all, numbers, idle_lanes) = Default::default();
        Self { all, numbers, idle_lanes, spacing: Spacing::of(architecture) }
    }

    /// Counts the lanes that one execution of a site lacks.
    #[inline(always)]
    pub fn count_idle(&mut self, site: u32, mask: u32) {
        if self.idle_lanes.len() <= site as usize {
            self.idle_lanes.resize(site as usize + 1, 0);
        }
        self.idle_lanes[site as usize] += u64::from(mask.count_zeros());
    }

    /// Counts one execution of a stretch, and returns its number.
    pub fn record(&mut self, sites: &[u32], previous: Option<u32>) -> u32 {
        // Most often it is one that has followed the previous stretch before.
        let likely = previous.map_or(&[][..], |previous| &self.all[previous as usize].successors);
        if let Some(&number) =
            likely.iter().take(LIKELY).find(|&&number| *self.all[number as usize].sites == *sites)
        {
            self.all[number as usize].executions += 1;
            return number;
        }
        let number = self.numbers.get(sites).copied().unwrap_or_else(|| {
            let sites = Arc::<[u32]>::from(sites);
            self.numbers.insert(sites.clone(), self.all.len() as u32);
            self.all.push(Path { sites, executions: 0, successors: Vec::new() });
            self.all.len() as u32 - 1
        });
        self.all[number as usize].executions += 1;
        if let Some(successors) = previous.map(|previous| &mut self.all[previous as usize].successors)
            && !successors.contains(&number)
            && successors.len() < MOST_SUCCESSORS
        {
            successors.push(number);
        }
        number
    }
}
