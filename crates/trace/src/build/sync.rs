//! The operands of barriers and mbarriers, from their immediates, addresses and register values.

use super::coalesce::WINDOW_BITS;
use super::lanes::{Lanes, active};
use super::site::{Register, Site};

use crate::Operand;
use crate::stream::{BarrierOperand, MbarrierAction, MbarrierOperand};

/// Where one of a `BAR` instruction's numbers is.
#[derive(Debug, Clone, Copy)]
enum Source {
    Immediate(u16),
    /// Among the registers that a trace lists, destinations first.
    Register(u8),
}

/// What a `BAR` instruction says of its barrier.
#[derive(Debug, Clone, Copy)]
pub(super) struct BarrierRule {
    /// The barrier's number and its thread count, if the instruction tells.
    numbers: Option<[Source; 2]>,
    waits: bool,
}

pub(super) fn named_barrier(id: u64, threads: u64) -> BarrierOperand {
    BarrierOperand { id: (id & 15) as u8, warps: threads.min(1024).div_ceil(32) as u8 }
}

impl BarrierRule {
    /// A trace lists the first operand as a destination if it is a register, and the second as a source.
    pub fn new(site: &Site, waits: bool) -> Self {
        let is_number = |register: &Register| matches!(register, Register::General(_) | Register::Uniform(_));
        let mut immediates =
            site.immediates.iter().map(|&value| Source::Immediate(value.clamp(0, 1024) as u16));
        let id = site.destinations.iter().position(is_number);
        let threads = site.sources.iter().position(is_number).map(|index| site.destinations.len() + index);
        let mut source = |register: Option<usize>| match register {
            Some(index) => Some(Source::Register(index as u8)),
            None => immediates.next(),
        };
        Self { numbers: source(id).zip(source(threads)).map(<[_; 2]>::from), waits }
    }

    pub fn operand(self, values: &[u64]) -> Option<BarrierOperand> {
        let value = |source| match source {
            Source::Immediate(value) => Some(u64::from(value)),
            Source::Register(index) => values.get(usize::from(index)).copied(),
        };
        match self.numbers.map(|numbers| numbers.map(value)) {
            Some([Some(id), Some(threads)]) => Some(named_barrier(id, threads & 0xfff)),
            // Older tracers do not tell a barrier's number from its thread count. If every wait is for the
            // whole block at one barrier, and nothing only arrives, none can hang.
            _ => self.waits.then(|| named_barrier(0, 0)),
        }
    }
}

/// What each lane of an instruction does to the mbarrier at its address; v is its register's value.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum MbarrierRule {
    Nothing,
    Init,
    Invalidate,
    Wait,
    /// Arrivals, then bytes, each as a constant plus a multiple of v.
    Arrive([i32; 2], [i32; 2]),
    ArriveAfterCopies,
    /// Completes, once the copies have landed, the one byte that the instruction before it expected.
    CompleteAfterCopies,
    /// An asynchronous store of this many bytes, with the mbarrier in the upper half of its address.
    Store(u8),
}

impl MbarrierRule {
    pub fn new(site: &Site) -> Self {
        let opcode = site.opcode();
        let amounts = |suffix| match suffix {
            "A1T0" => Some(Self::Arrive([1, 0], [0, 0])),
            "ART0" => Some(Self::Arrive([0, 1], [0, 0])),
            "A0TR" => Some(Self::Arrive([0, 0], [0, 1])),
            "A0T1" => Some(Self::Arrive([0, 0], [1, 0])),
            "A0TX" => Some(Self::Arrive([0, 0], [0, -1])),
            _ => None,
        };
        match opcode.mnemonic() {
            "STAS" | "REDAS" => Self::Store(opcode.access_bytes()),
            "UTCBAR" => Self::Arrive([1, 0], [0, 0]),
            "ARRIVES" if opcode.has("ARVCNT") => Self::ArriveAfterCopies,
            "ARRIVES" if opcode.has("TRANSCNT") => Self::CompleteAfterCopies,
            _ if opcode.has("EXCH") => Self::Init,
            _ if opcode.has("IV") => Self::Invalidate,
            _ if opcode.has("PHASECHK") => Self::Wait,
            _ if opcode.has("ARRIVE") => {
                opcode.suffixes().find_map(amounts).unwrap_or(Self::Arrive([1, 0], [0, 1]))
            }
            _ => Self::Nothing,
        }
    }

    /// Whether it means nothing without v.
    pub fn needs_values(self) -> bool {
        match self {
            Self::Arrive([_, arrivals], [_, bytes]) => arrivals != 0 || bytes != 0,
            rule => matches!(rule, Self::Init | Self::Wait),
        }
    }

    /// Appends a count, then the operations on each mbarrier that a lane names.
    pub fn operands(self, lanes: &Lanes, values: &[u64; 32], out: &mut Vec<Operand>) {
        let head = out.len();
        out.push(Operand::Count(0));
        let shift = if let Self::Store(_) = self { 32 } else { 0 };
        for (address, group) in lanes.groups(lanes.mask, |address| (address >> shift) as u32) {
            let (first, count) = (values[group.trailing_zeros() as usize], group.count_ones());
            let total = |[constant, factor]: [i32; 2]| {
                let each = active(group)
                    .map(|lane| (values[lane] as i32).wrapping_mul(factor).wrapping_add(constant));
                each.fold(0, i32::wrapping_add)
            };
            let complete =
                |bytes: u32| MbarrierAction::Arrive { arrivals: 0, bytes: -((bytes * count) as i32) };
            let (rank, offset) = shared_address(address);
            let mut push = |action| {
                out.push(Operand::Mbarrier(MbarrierOperand { rank, offset, action, may_time_out: false }))
            };
            match self {
                Self::Nothing => {}
                // The word holds the count negated, in 20 bits.
                Self::Init => push(MbarrierAction::Init {
                    count: 0x10_0000 - (first as u32 >> 1 & 0xf_ffff),
                    odd: first >> 63 != 0,
                }),
                Self::Invalidate => push(MbarrierAction::Invalidate),
                Self::Wait => push(MbarrierAction::Wait { odd: first >> 31 & 1 != 0 }),
                Self::Arrive(arrivals, bytes) => {
                    push(MbarrierAction::Arrive { arrivals: total(arrivals) as u32, bytes: total(bytes) });
                }
                Self::ArriveAfterCopies => push(MbarrierAction::ArriveAfterCopies { arrivals: count }),
                Self::CompleteAfterCopies => {
                    push(MbarrierAction::ArriveAfterCopies { arrivals: 0 });
                    push(complete(1));
                }
                Self::Store(bytes) => push(complete(bytes.into())),
            }
        }
        out[head] = Operand::Count((out.len() - head - 1) as u8);
    }
}

/// The rank and the offset in an address within a cluster's shared memory.
pub(super) fn shared_address(address: u32) -> (u8, u32) {
    ((address >> WINDOW_BITS & 15) as u8, address & ((1 << WINDOW_BITS) - 1))
}
