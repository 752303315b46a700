//! The distinct stretches of a kernel, numbered as they first appear, and which follows which.

use super::prefixes::{Prefix, Prefixes};

/// No stretch crosses a multiple of this many bytes of code, which bounds a segment's size.
const SPAN_BYTES: u32 = 4096;
/// Only an indirect branch has more, and deriving control bits does without the rest.
const MOST_SUCCESSORS: usize = 32;
/// Before Volta, instructions have 8 bytes and each fourth word holds control bits.
const VOLTA: u32 = 70;

pub(crate) struct Path {
    pub sites: Vec<u32>,
    pub executions: u64,
    pub successors: Vec<u32>,
}

pub(super) struct Paths {
    pub all: Vec<Path>,
    pub prefixes: Prefixes,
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
        let (all, prefixes, idle_lanes) = Default::default();
        Self { all, prefixes, idle_lanes, spacing: Spacing::of(architecture) }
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
    #[inline(always)]
    pub fn record(&mut self, whole: Prefix, previous: Option<u32>) -> u32 {
        let number = self.prefixes.number(whole, |sites| {
            self.all.push(Path { sites, executions: 0, successors: Vec::new() });
            self.all.len() as u32 - 1
        });
        self.all[number as usize].executions += 1;
        if let Some(successors) = previous.map(|previous| &mut self.all[previous as usize].successors)
            && successors.iter().all(|&known| known != number)
            && successors.len() < MOST_SUCCESSORS
        {
            successors.push(number);
        }
        number
    }
}
