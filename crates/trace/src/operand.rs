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
        match self {
            Self::None => {}
            Self::Memory(Space::Shared) => out.push(Operand::Wavefronts(stream.byte())),
            Self::Memory(Space::Global) => read_access(stream, Region::Global, out),
            Self::Memory(Space::Local) => read_access(stream, Region::Local, out),
            Self::Memory(Space::Generic) => {
                let parts = stream.byte();
                out.push(Operand::Parts(parts));
                for (bit, space) in [
                    (part::GLOBAL, Space::Global),
                    (part::LOCAL, Space::Local),
                    (part::SHARED, Space::Shared),
                ] {
                    if parts & bit != 0 {
                        Self::Memory(space).read(stream, out);
                    }
                }
                if parts & part::REMOTE != 0 {
                    read_list(stream, out, |stream| Operand::Remote(stream.remote()));
                }
            }
            Self::Barrier => out.push(Operand::Barrier(stream.barrier())),
            Self::Mbarriers => read_list(stream, out, |stream| Operand::Mbarrier(stream.mbarrier())),
            Self::Bulk => {
                let bulk = stream.bulk();
                out.push(Operand::Bulk(bulk));
                read_lines(stream, Region::Global, bulk.lines, out);
            }
            Self::Flag => out.push(Operand::Executed(stream.byte() != 0)),
        }
    }
}

fn read_access(stream: &mut WarpStream, region: Region, out: &mut Vec<Operand>) {
    let footprint = stream.footprint();
    out.push(Operand::Footprint(footprint));
    read_lines(stream, region, footprint.lines.into(), out);
}

fn read_lines(stream: &mut WarpStream, region: Region, count: u32, out: &mut Vec<Operand>) {
    out.extend((0..count).map(|_| Operand::Line(region, stream.line(region))));
}

fn read_list(stream: &mut WarpStream, out: &mut Vec<Operand>, item: impl Fn(&mut WarpStream) -> Operand) {
    let count = stream.byte();
    out.push(Operand::Count(count));
    out.extend((0..count).map(|_| item(stream)));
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
