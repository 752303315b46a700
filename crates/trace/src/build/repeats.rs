//! Drops what a trace repeats only because of how it was recorded.
//!
//! A polling loop runs as often as the tracer was slow, so only its last round is kept. `LDGSTS` is
//! recorded once for each of its addresses, and the second is the global one.

use crate::Operand;
use crate::build::recorder::Record;
use crate::build::site::Role;

/// The most instructions in one round of a polling loop.
const ROUND: usize = 32;

/// Instructions held back until it is known whether the first of them is repeated.
#[derive(Default)]
pub(super) struct Held {
    pub records: Vec<Record>,
    pub operands: Vec<Operand>,
}

/// What an instruction means for those that are held.
pub(super) enum Verdict {
    /// It starts the round again.
    Repeats,
    /// It may be part of the round.
    Joins,
    /// They were no repeat.
    Releases,
}

/// Whether an instruction may turn out to be repeated.
#[inline]
pub(super) fn may_repeat(record: &Record) -> bool {
    matches!(record.site.role, Role::Copy | Role::Wait | Role::Test)
}

impl Held {
    pub fn judge(&self, record: &Record, operands: &[Operand]) -> Verdict {
        let Some(first) = self.records.first() else { return Verdict::Releases };
        let again = first.site == record.site;
        let quiet = match record.site.role {
            Role::Quiet | Role::Loop(_) => true,
            Role::Test => first.site.role == Role::Wait || record.mask == 0,
            _ => record.mask == 0,
        };
        match first.site.role {
            Role::Copy if again && first.mask == record.mask => Verdict::Repeats,
            Role::Copy => Verdict::Releases,

            _ if again && self.operands[..first.operands as usize] == *operands => Verdict::Repeats,
            _ if !again && quiet && self.records.len() < ROUND => Verdict::Joins,
            _ => Verdict::Releases,
        }
    }

    /// Whether they are a test and the branch that would have repeated it, so that the test was a wait.
    pub fn ends_loop(&self) -> bool {
        let [test, rest @ ..] = &self.records[..] else { return false };
        let repeats = |record: &Record| match record.site.role {
            Role::Loop(back) => {
                (record.site.pc.saturating_sub(back.into())..record.site.pc).contains(&test.site.pc)
            }
            _ => false,
        };
        rest.iter().any(|record| record.mask == 0 && repeats(record))
    }

    pub fn push(&mut self, record: &Record, operands: &[Operand]) {
        self.records.push(*record);
        self.operands.extend_from_slice(operands);
    }

    pub fn clear(&mut self) {
        self.records.clear();
        self.operands.clear();
    }
}
