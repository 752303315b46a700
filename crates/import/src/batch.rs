//! What a parser makes of one piece of a trace, knowing nothing of the pieces before it.

use super::notes::Topic;
use super::site::SiteRef;
use warpclock_trace::isa::Space;
use warpclock_trace::{Operand, Shape};

/// One executed instruction.
#[derive(Debug, Clone, Copy)]
pub(super) struct Record {
    pub site: SiteRef,
    pub mask: u32,
    /// How many of the batch's operands are its own.
    pub operands: u32,
}

/// A block's place in its cluster.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub(super) struct Membership {
    pub position: [u32; 3],
    pub rank: u32,
}

/// Anything in a trace that is not an instruction.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Mark {
    BeginBlock,
    Block([u32; 3]),
    ClusterPosition([u32; 3]),
    ClusterRank(u32),
    Warp(u32),
    /// How many lines the warp has.
    Length(u64),
    EndBlock,
    /// In a raw trace, whose instructions follow.
    Switch {
        block: [u32; 3],
        warp: u32,
        cluster: Option<Membership>,
    },
    ReplayStart,
    ReplayEnd,
}

/// Lines count from 0 at the start of the piece.
#[derive(Debug, Default)]
pub(super) struct Batch {
    pub records: Vec<Record>,
    pub operands: Vec<Operand>,
    /// Each with the number of records before it, and its line.
    pub marks: Vec<(usize, u64, Mark)>,
    /// The first line that raises each topic.
    pub doubts: Vec<(Topic, u64)>,
    /// Lines read so far.
    pub lines: u64,
    /// Why the line after those could not be read.
    pub fault: Option<String>,
}

impl Batch {
    pub fn clear(&mut self) {
        self.records.clear();
        self.operands.clear();
        self.marks.clear();
        self.doubts.clear();
        (self.lines, self.fault) = (0, None);
    }

    pub fn mark(&mut self, mark: Mark) {
        self.marks.push((self.records.len(), self.lines, mark));
    }

    /// Doubts an access whose first address is `address`.
    #[inline]
    pub fn check_address(&mut self, space: Space, address: u64) {
        if address == 0 && space == Space::Global {
            self.doubt(Topic::NullAddress);
        }
    }

    /// Adds the operand of an instruction that does nothing because the trace does not say what it did.
    pub fn lacks_values(&mut self, shape: Shape) {
        self.doubt(Topic::NoValues);
        self.operands.extend(shape.idle());
    }

    #[cold]
    pub fn doubt(&mut self, topic: Topic) {
        if self.doubts.iter().all(|(raised, _)| *raised != topic) {
            self.doubts.push((topic, self.lines));
        }
    }
}
