//! Static instructions, as a trace or a disassembler describes them.

use std::sync::Arc;

use parking_lot::{MappedRwLockReadGuard, RwLock, RwLockReadGuard};
use rustc_hash::FxHashMap;

use super::role::SiteRef;
use super::rule::{Needs, Rule};
use crate::isa::{Access, Control, Op, Opcode, Unit, classify};
use crate::{Shape, SourceFile, limits};

/// A register that a trace names. A wide operand shows only its first one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Register {
    /// `R0`; 255 is zero.
    General(u8),
    /// `UR0`.
    Uniform(u8),
    /// `P0`.
    Predicate(u8),
    /// `UP0`.
    UniformPredicate(u8),
}

impl Register {
    /// The register with this name.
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
pub struct Site {
    /// Its offset in its function.
    pub pc: u32,
    /// Its source file, if that is known.
    pub file: Option<Arc<SourceFile>>,
    /// Its source line, or 0.
    pub line: u32,
    /// The opcode with its suffixes.
    pub opcode: String,
    /// Its guard, such as `@!P0`.
    pub guard: Option<Arc<str>>,
    /// Its operands as the disassembler prints them.
    pub operands: Option<Arc<str>>,
    /// The registers of its first operand, unless that is an address.
    pub destinations: Vec<Register>,
    /// The other registers.
    pub sources: Vec<Register>,
    /// Its last integer operand, or with newer tracers its first two.
    pub immediates: Vec<i64>,
    /// A warpgroup product that closes a group.
    pub commits: bool,
    /// Where the format carries them.
    pub control: Option<Control>,
    /// The reuse flags among its control bits.
    pub reuse: u8,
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

    /// Its opcode, to be taken apart.
    pub fn opcode(&self) -> Opcode<'_> {
        Opcode(&self.opcode)
    }

    /// How many of its registers, from the first destination on, are results.
    pub(super) fn results(&self) -> usize {
        match self.op() {
            Op::Compute(Unit::Branch) | Op::Barrier { .. } | Op::Sleep | Op::WarpgroupMma { .. } => 0,
            // These have a predicate first, so that their result is listed as a source.
            Op::Shuffle => 1,
            Op::Memory(memory) if memory.access == Access::Atomic => 1,
            Op::Compute(_) if self.opcode().mnemonic() == "LOP3" => 1,
            _ => self.destinations.len(),
        }
    }
}

/// A site that has been added to [`Sites`], ready to be recorded.
#[derive(Debug, Clone, Copy)]
pub struct Known {
    pub(super) site: SiteRef,
    pub(super) shape: Shape,
    pub(super) rule: Rule,
}

impl PartialEq for Known {
    fn eq(&self, other: &Self) -> bool {
        self.site == other.site
    }
}

impl Known {
    /// What must be recorded of each execution.
    #[inline]
    pub fn needs(&self) -> Needs {
        self.rule.needs()
    }
}

#[derive(Debug, Default)]
struct Table {
    by_number: Vec<Arc<Site>>,
    known: FxHashMap<Arc<Site>, Known>,
}

/// The sites of a kernel, shared by the threads that record it. Its launches may share them too.
#[derive(Debug, Default)]
pub struct Sites(RwLock<Table>);

impl Sites {
    /// Adds a site, unless it is there already.
    pub fn add(&self, site: Site) -> Result<Known, String> {
        let mut table = self.0.write();
        if let Some(&known) = table.known.get(&site) {
            return Ok(known);
        }
        let number = table.by_number.len();
        if number >= limits::STATIC_INSTRUCTIONS {
            return Err(format!("the kernel is over the limit of {number} static instructions"));
        }
        let name = SiteRef::new(number as u32, &site);
        let known = Known { site: name, shape: Shape::of(site.op()), rule: Rule::new(&site) };
        let site = Arc::new(site);
        table.by_number.push(site.clone());
        table.known.insert(site, known);
        Ok(known)
    }

    pub(super) fn by_number(&self) -> MappedRwLockReadGuard<'_, [Arc<Site>]> {
        RwLockReadGuard::map(self.0.read(), |table| &table.by_number[..])
    }
}
