//! Static instructions, as any outside format describes them.

use std::sync::Arc;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use warpclock_trace::isa::{Access, Control, Op, Opcode, Space, Unit, classify};
use warpclock_trace::limits;

/// A register that a trace names. A wide operand shows only its first one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Register {
    General(u8),
    Uniform(u8),
    Predicate(u8),
    UniformPredicate(u8),
}

impl Register {
    pub fn parse(name: &[u8]) -> Option<Self> {
        let (kind, digits): (fn(u8) -> Self, _) = match name {
            [b'R', digits @ ..] => (Self::General, digits),
            [b'U', b'R', digits @ ..] => (Self::Uniform, digits),
            [b'P', digits @ ..] => (Self::Predicate, digits),
            [b'U', b'P', digits @ ..] => (Self::UniformPredicate, digits),
            _ => return None,
        };
        std::str::from_utf8(digits).ok()?.parse().ok().map(kind)
    }
}

/// All that a trace says of one static instruction. Functions may share a pc, so the whole is its identity.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Default)]
pub(super) struct Site {
    pub pc: u32,
    pub line: u32,
    pub opcode: String,
    pub destinations: Vec<Register>,
    pub sources: Vec<Register>,
    /// Its last integer operand, or with newer tracers its first two.
    pub immediates: Vec<i64>,
    /// A warpgroup product that closes a group.
    pub commits: bool,
    /// Where the format carries them.
    pub control: Option<Control>,
}

impl Site {
    /// Whether a field can be an opcode.
    pub fn is_opcode(word: &[u8]) -> bool {
        let fits = |byte: &u8| byte.is_ascii_alphanumeric() || b"._".contains(byte);
        matches!(word, [b'A'..=b'Z', ..])
            && word.len() <= 128
            && word.iter().all(fits)
            && Register::parse(word).is_none()
    }

    /// Its class. An unknown opcode is integer arithmetic.
    pub fn op(&self) -> Op {
        classify(&self.opcode).unwrap_or(Op::Compute(Unit::Alu)).committing(self.commits)
    }

    pub fn opcode(&self) -> Opcode<'_> {
        Opcode(&self.opcode)
    }

    fn role(&self) -> Role {
        match self.op() {
            Op::Memory(memory) if memory.access == Access::Copy => Role::Copy,
            Op::Memory(memory) if memory.space == Space::Generic => Role::Generic,
            Op::Mbarrier if self.opcode().has("TRYWAIT") => Role::Wait,
            Op::Mbarrier if self.opcode().has("PHASECHK") => Role::Test,
            Op::Compute(_) if self.opcode().mnemonic() == "EXIT" => Role::Exit,
            Op::Compute(_) if self.opcode().mnemonic() == "BRA" => {
                let back = self.immediates.first().and_then(|&target| i64::from(self.pc).checked_sub(target));
                back.and_then(|bytes| u8::try_from(bytes).ok()).map_or(Role::Quiet, Role::Loop)
            }
            Op::Compute(_) | Op::Sleep | Op::Constant => Role::Quiet,
            _ => Role::Other,
        }
    }
}

/// What the builder needs to know of an instruction each time that it is executed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    /// Nothing outside the warp can tell that it ran, so it may be part of a polling loop.
    Quiet,
    /// A quiet branch to this many bytes before itself.
    Loop(u8),
    Other,
    Exit,
    /// A generic access, whose meaning depends on the block's rank.
    Generic,
    /// `LDGSTS`, which tracers record twice.
    Copy,
    /// Waits for an mbarrier's phase.
    Wait,
    /// Looks at an mbarrier's phase. Its operands are those of a wait, which it is only inside a loop.
    Test,
}

/// A short name for a [`Site`]. Which number a site gets depends on thread timing, so nothing that is
/// stored may depend on it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct SiteRef {
    pub number: u32,
    pub pc: u32,
    pub role: Role,
}

/// The sites of one kernel, shared by the threads that parse it.
#[derive(Default)]
pub(super) struct Sites(Mutex<FxHashMap<Arc<Site>, SiteRef>>);

impl Sites {
    pub fn intern(&self, site: Site) -> Result<SiteRef, String> {
        let mut known = self.0.lock();
        let number = known.len();
        if number >= limits::STATIC_INSTRUCTIONS {
            return Err(format!("the kernel is over the limit of {number} static instructions"));
        }
        let fresh = SiteRef { number: number as u32, pc: site.pc, role: site.role() };
        Ok(*known.entry(Arc::new(site)).or_insert(fresh))
    }

    /// The sites, by number.
    pub fn into_vec(self) -> Vec<Arc<Site>> {
        let mut sites = Vec::from_iter(self.0.into_inner());
        sites.sort_unstable_by_key(|(_, name)| name.number);
        sites.into_iter().map(|(site, _)| site).collect()
    }
}
