//! The fields of a stream as values, for all that handles streams outside the simulator's own loop.

use super::stream::{
    BarrierOperand, BulkOperand, Footprint, Line, MbarrierOperand, Region, RemoteOperand, StreamWriter,
    WarpStream, part,
};
use crate::isa::{Op, Space};

/// One field of an instruction's operands. [`super::stream`] gives their order.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Operand {
    /// Passes through the banks of the block's own shared memory.
    Wavefronts(u8),
    /// Whether any lane executes the instruction.
    Executed(bool),
    /// The [`part`]s of a generic access.
    Parts(u8),
    /// How many remote or mbarrier operands follow.
    Count(u8),
    /// The head of a global or local access.
    Footprint(Footprint),
    /// One line of an access or of a bulk copy.
    Line(Region, Line),
    /// The part of a generic access that goes to another block.
    Remote(RemoteOperand),
    /// A named barrier, if any lane executes the instruction.
    Barrier(Option<BarrierOperand>),
    /// An operation on an mbarrier.
    Mbarrier(MbarrierOperand),
    /// The head of a bulk copy.
    Bulk(BulkOperand),
}

/// Which operands an instruction has in a stream.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Shape {
    /// None.
    None,
    /// Those of an access to this space.
    Memory(Space),
    /// A named barrier.
    Barrier,
    /// A list of mbarrier operations.
    Mbarriers,
    /// A bulk copy and its lines.
    Bulk,
    /// Whether it is executed.
    Flag,
}

impl Shape {
    /// The operands of this class.
    pub fn of(op: Op) -> Self {
        match op {
            Op::Memory(memory) => Self::Memory(memory.space),
            Op::Barrier { .. } => Self::Barrier,
            Op::Mbarrier | Op::AsyncStore => Self::Mbarriers,
            Op::Bulk(_) => Self::Bulk,
            Op::ClusterArrive | Op::ClusterWait | Op::Fence(_) | Op::Sleep => Self::Flag,
            _ => Self::None,
        }
    }

    /// The only operand of an instruction that no lane executes.
    pub fn idle(self) -> Option<Operand> {
        Some(match self {
            Self::None => return None,
            Self::Memory(Space::Shared) => Operand::Wavefronts(0),
            Self::Memory(Space::Global | Space::Local) => Operand::Footprint(Footprint::default()),
            Self::Memory(Space::Generic) => Operand::Parts(0),
            Self::Barrier => Operand::Barrier(None),
            Self::Mbarriers => Operand::Count(0),
            Self::Bulk => Operand::Bulk(BulkOperand::default()),
            Self::Flag => Operand::Executed(false),
        })
    }

    /// Reads one instruction's operands, and appends them to `out`.
    pub fn read(self, stream: &mut WarpStream, out: &mut Vec<Operand>) {
        self.visit(stream, |operand| out.push(operand));
    }

    /// Reads one instruction's operands, and shows each to `visit`.
    #[inline(always)]
    pub fn visit(self, stream: &mut WarpStream, mut visit: impl FnMut(Operand)) {
        let parts = match self {
            Self::None => return,
            Self::Memory(Space::Shared) => return visit(Operand::Wavefronts(stream.byte())),
            Self::Memory(Space::Global) => return visit_access(stream, Region::Global, visit),
            Self::Memory(Space::Local) => part::LOCAL,
            Self::Memory(Space::Generic) => {
                let parts = stream.byte();
                visit(Operand::Parts(parts));
                parts
            }
            Self::Barrier => return visit(Operand::Barrier(stream.barrier())),
            Self::Mbarriers => {
                return visit_list(stream, visit, |stream| Operand::Mbarrier(stream.mbarrier()));
            }
            Self::Bulk => {
                let bulk = stream.bulk();
                visit(Operand::Bulk(bulk));
                return visit_lines(stream, Region::Global, bulk.lines, visit);
            }
            Self::Flag => return visit(Operand::Executed(stream.byte() != 0)),
        };
        for (bit, region) in [(part::GLOBAL, Region::Global), (part::LOCAL, Region::Local)] {
            if parts & bit != 0 {
                visit_access(stream, region, &mut visit);
            }
        }
        if parts & part::SHARED != 0 {
            visit(Operand::Wavefronts(stream.byte()));
        }
        if parts & part::REMOTE != 0 {
            visit_list(stream, visit, |stream| Operand::Remote(stream.remote()));
        }
    }
}

#[inline(always)]
fn visit_access(stream: &mut WarpStream, region: Region, mut visit: impl FnMut(Operand)) {
    let footprint = stream.footprint();
    visit(Operand::Footprint(footprint));
    visit_lines(stream, region, footprint.lines.into(), visit);
}

#[inline(always)]
fn visit_lines(stream: &mut WarpStream, region: Region, count: u32, mut visit: impl FnMut(Operand)) {
    for _ in 0..count {
        visit(Operand::Line(region, stream.line(region)));
    }
}

fn visit_list(
    stream: &mut WarpStream,
    mut visit: impl FnMut(Operand),
    item: impl Fn(&mut WarpStream) -> Operand,
) {
    let count = stream.byte();
    visit(Operand::Count(count));
    (0..count).for_each(|_| visit(item(stream)));
}

impl StreamWriter {
    /// Writes any field.
    #[inline]
    pub fn operand(&mut self, operand: &Operand) {
        match *operand {
            Operand::Wavefronts(byte) | Operand::Parts(byte) | Operand::Count(byte) => self.byte(byte),
            Operand::Executed(executed) => self.byte(executed.into()),
            Operand::Footprint(footprint) => self.footprint(footprint),
            Operand::Line(region, line) => self.line(region, line),
            Operand::Remote(remote) => self.remote(remote),
            Operand::Barrier(barrier) => self.barrier(barrier),
            Operand::Mbarrier(mbarrier) => self.mbarrier(mbarrier),
            Operand::Bulk(bulk) => self.bulk(bulk),
        }
    }
}
