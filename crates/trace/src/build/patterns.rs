//! What accesses coalesced to, remembered by their steps from lane to lane. Most accesses repeat an
//! earlier one from another base.

use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;

use crate::Operand;

const PATTERNS: usize = 1024;
/// Longer steps are too irregular to come again.
const LONGEST_STEPS: usize = 400;

#[derive(Debug, Default, Clone)]
pub(super) struct Pattern {
    /// The coalescer, the mask, and the base's offset in its line.
    key: Option<u64>,
    steps: Vec<u8>,
    /// With line numbers counted from the base's.
    operands: Vec<Operand>,
}

#[inline(always)]
fn shifted(operand: &Operand, lines: u64) -> Operand {
    let mut operand = *operand;
    if let Operand::Line(_, line) = &mut operand {
        line.number = line.number.wrapping_add(lines);
    }
    operand
}

impl Pattern {
    /// Appends its operands for a base in `line`, if it is this pattern.
    #[inline]
    pub fn recall(&self, key: u64, steps: &[u8], line: u64, out: &mut Vec<Operand>) -> bool {
        let is_same = self.key == Some(key) && self.steps == steps;
        if is_same {
            out.extend(self.operands.iter().map(|operand| shifted(operand, line)));
        }
        is_same
    }

    pub fn remember(&mut self, key: u64, steps: &[u8], line: u64, operands: &[Operand]) {
        self.key = Some(key);
        steps.clone_into(&mut self.steps);
        self.operands.clear();
        self.operands.extend(operands.iter().map(|operand| shifted(operand, line.wrapping_neg())));
    }
}

#[derive(Debug, Default)]
pub(super) struct Patterns(Vec<Pattern>);

impl Patterns {
    /// The one place where this pattern can be.
    #[inline]
    pub fn place(&mut self, key: u64, steps: &[u8]) -> Option<&mut Pattern> {
        if steps.len() > LONGEST_STEPS {
            return None;
        }
        if self.0.is_empty() {
            self.0.resize(PATTERNS, Pattern::default());
        }
        self.0.get_mut(FxBuildHasher.hash_one((key, steps)) as usize % PATTERNS)
    }
}
