//! What is known of one value: what it varies with, what it points into, and its formula.

use std::collections::BTreeSet;

use crate::syntax::{Builtin, Storage, Tree, VariableId};

/// A set of the things that a value may vary with.
pub type Varies = u64;

pub const THREAD: Varies = 0b111;
pub const BLOCK: Varies = 0b111 << 3;
pub const GRID: Varies = 1 << 6;
/// The counter of a grid-stride loop: it differs between threads, but takes the same values on any grid.
pub const ITEM: Varies = 1 << 7;
/// Memory that the kernel writes, other threads' values, or what earlier items left behind.
pub const STATE: Varies = 1 << 8;
/// Global memory that other blocks may be writing.
pub const RACE: Varies = 1 << 9;
/// Global memory that the kernel only reads.
pub const INPUT: Varies = 1 << 10;
/// All that can part the threads of a block.
pub const DIVERGENT: Varies = THREAD | ITEM | STATE;

pub const fn thread(axis: usize) -> Varies {
    1 << axis
}

pub const fn block(axis: usize) -> Varies {
    8 << axis
}

/// All that can differ between the same thread of two blocks that are neighbours along `axis`.
pub const fn across(axis: usize) -> Varies {
    block(axis) | ITEM | STATE
}

pub fn parameter(position: usize) -> Varies {
    1 << (16 + position).min(63)
}

/// A piece of memory.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Root {
    /// What a parameter of the kernel points into.
    Pointee(VariableId),
    Object(VariableId),
    DynamicShared,
    Unknown,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Space {
    Local,
    Shared,
    Global,
}

impl Root {
    pub fn space(self, tree: &Tree) -> Space {
        match self {
            Self::Object(id) => match tree.variables[id].storage {
                Storage::Local | Storage::Parameter(_) => Space::Local,
                Storage::Shared | Storage::DynamicShared => Space::Shared,
                Storage::Global => Space::Global,
            },
            Self::DynamicShared => Space::Shared,
            Self::Pointee(_) | Self::Unknown => Space::Global,
        }
    }

    pub fn name(self, tree: &Tree) -> String {
        match self {
            Self::Pointee(id) | Self::Object(id) => format!("`{}`", tree.variables[id].name),
            Self::DynamicShared => "dynamic shared memory".into(),
            Self::Unknown => "a pointer of unknown origin".into(),
        }
    }
}

/// A polynomial in the x parts of the four built-in variables: a coefficient for each set of them.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Formula([i64; 16]);

impl Formula {
    pub fn term(factors: &[Builtin], coefficient: i64) -> Self {
        let mut terms = [0; 16];
        terms[factors.iter().map(|&factor| 1 << factor as usize).sum::<usize>()] = coefficient;
        Self(terms)
    }

    pub fn constant(self) -> Option<i64> {
        self.0[1..].iter().all(|&coefficient| coefficient == 0).then_some(self.0[0])
    }

    pub fn apply(self, operator: &str, other: Self) -> Option<Self> {
        let mut terms = if operator == "*" { [0; 16] } else { self.0 };
        for (right, &factor) in other.0.iter().enumerate() {
            match operator {
                "+" => terms[right] = terms[right].checked_add(factor)?,
                "-" => terms[right] = terms[right].checked_sub(factor)?,
                "*" => {
                    for (left, &coefficient) in
                        self.0.iter().enumerate().filter(|&(_, &it)| it != 0 && factor != 0)
                    {
                        let term = (left & right == 0).then_some(left | right)?;
                        terms[term] = terms[term].checked_add(coefficient.checked_mul(factor)?)?;
                    }
                }
                _ => return None,
            }
        }
        Some(Self(terms))
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Default)]
pub struct Fact {
    pub varies: Varies,
    pub roots: BTreeSet<Root>,
    /// An integer's value, or a pointer's distance in elements from the start of its root.
    pub formula: Option<Formula>,
}

impl Fact {
    pub fn varying(varies: Varies) -> Self {
        Self { varies, ..Self::default() }
    }

    pub fn start_of(root: Root) -> Self {
        Self { varies: 0, roots: [root].into(), formula: Some(Formula::term(&[], 0)) }
    }

    /// Widens this to what holds of either value.
    pub fn join(&mut self, other: &Self) {
        self.varies |= other.varies;
        self.roots.extend(&other.roots);
        self.formula = self.formula.filter(|_| self.formula == other.formula);
    }
}
