//! What the builder needs to know of an instruction each time that it is executed.

use super::sass::Slots;
use super::site::{Register, Site};
use crate::isa::{Access, Caching, MemoryOp, Op, Scope, Space, Unit};

/// Stands for no register.
pub(super) const NONE: u8 = u8::MAX;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Role {
    /// It may be part of a polling loop: nothing outside the warp can tell that it ran, and it is not the
    /// arithmetic that a kernel is there for.
    Quiet,
    /// Quiet, and makes a predicate of its registers.
    Compare,
    Branch,
    Sleep,
    Other,

    // The builder does more for the rest than to write them.
    /// A quiet fence for the whole GPU, after which even a plain store may be a signal.
    Fence,
    Exit,
    /// Any other generic access, whose meaning depends on the block's rank.
    Generic,
    /// `LDGSTS`, which tracers record twice.
    Copy,
    /// Waits for an mbarrier's phase, for a limited time.
    Wait,
    /// Looks at an mbarrier's phase. Its operands are those of a wait, which it is only inside a loop.
    Test,

    // The rest may reach a flag in global memory.
    PlainStore,
    /// A store that other SMs see at once.
    Store,
    /// A reduction, or an atomic that is neither of the next two.
    Update,
    /// A load that sees other SMs' writes, or an atomic that changes nothing.
    Poll,
    /// An atomic that replaces the value.
    Swap,
}

impl Role {
    #[inline(always)]
    pub fn is_ordinary(self) -> bool {
        self <= Self::Other
    }

    pub fn is_quiet(self) -> bool {
        self < Self::Other || self == Self::Fence
    }

    #[inline(always)]
    pub fn reaches_flags(self) -> bool {
        self >= Self::PlainStore
    }

    #[inline(always)]
    pub fn may_poll(self) -> bool {
        self >= Self::Poll
    }

    fn of_access(site: &Site, memory: MemoryOp) -> Self {
        let opcode = site.opcode();
        let adds_zero =
            opcode.has_any(&["ADD", "OR", "XOR"]) && site.sources.last() == Some(&Register::General(NONE));
        match memory.access {
            _ if matches!(memory.space, Space::Shared | Space::Local) => Self::Other,
            Access::Copy => Self::Copy,
            Access::Load if memory.caching == Caching::Bypass => Self::Poll,
            Access::Load if memory.space == Space::Generic => Self::Generic,
            Access::Load => Self::Other,
            Access::Store if memory.caching == Caching::Bypass || opcode.has("WT") => Self::Store,
            Access::Store => Self::PlainStore,
            Access::Atomic if opcode.has_any(&["CAS", "EXCH"]) => Self::Swap,
            Access::Atomic if adds_zero => Self::Poll,
            Access::Atomic | Access::Reduce => Self::Update,
        }
    }

    pub fn of(site: &Site) -> Self {
        let (opcode, mnemonic) = (site.opcode(), site.opcode().mnemonic());
        let has_result = || site.destinations.iter().any(|register| matches!(register, Register::General(_)));
        match site.op() {
            Op::Memory(memory) => Self::of_access(site, memory),
            Op::Mbarrier if opcode.has("TRYWAIT") => Self::Wait,
            Op::Mbarrier if opcode.has("PHASECHK") => Self::Test,
            Op::Fence(Scope::Gpu) => Self::Fence,
            Op::Sleep => Self::Sleep,
            Op::Compute(Unit::Fp32 | Unit::Fp64) if !mnemonic.ends_with("SETP") => Self::Other,
            Op::Compute(_) => match mnemonic {
                "EXIT" => Self::Exit,
                "BRA" => Self::Branch,
                "R2P" | "R2UR" => Self::Compare,
                "LOP3" | "LOP" | "LOP32I" if !has_result() => Self::Compare,
                _ if mnemonic.ends_with("SETP") => Self::Compare,
                _ => Self::Quiet,
            },
            Op::Constant | Op::Shuffle | Op::InvalidateL1 | Op::Fence(_) => Self::Quiet,
            _ => Self::Other,
        }
    }
}

/// A short name for a [`Site`]. Which number a site gets depends on thread timing, so nothing that is
/// stored may depend on it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct SiteRef {
    pub number: u32,
    pub pc: u32,
    pub role: Role,
    /// For a branch back, the bytes to its target, in eights; 0 if it goes on, or far, or is not known.
    /// For an access, how many registers its result has.
    pub extent: u8,
    pub is_generic: bool,
    /// Its general registers, or [`NONE`].
    pub destination: u8,
    pub sources: [u8; 4],
}

impl SiteRef {
    pub fn new(number: u32, site: &Site) -> Self {
        let (role, slots) = (Role::of(site), Slots::of(site));
        let back = site.immediates.first().and_then(|&target| i64::from(site.pc).checked_sub(target));
        let (extent, is_generic) = match site.op() {
            Op::Memory(memory) => (memory.bytes.div_ceil(4), memory.space == Space::Generic),
            _ => (back.and_then(|bytes| u8::try_from(bytes / 8).ok()).unwrap_or(0), false),
        };
        let (destination, sources) =
            (slots.destination.unwrap_or(NONE), slots.sources.map(|it| it.unwrap_or(NONE)));
        Self { number, pc: site.pc, role, extent, is_generic, destination, sources }
    }

    /// The first pc of the loop that it closes, if it is a branch back to `pc` or before.
    pub fn loops_over(&self, pc: u32) -> Option<u32> {
        let target = self.pc.saturating_sub(8 * u32::from(self.extent));
        (self.role == Role::Branch && (target..self.pc).contains(&pc)).then_some(target)
    }
}
