//! What is known of each node of a kernel: what its value varies with, and which memory it touches.

use std::collections::BTreeSet;

use super::fact::{Fact, Root, Varies};
use super::walk::Walk;
use crate::syntax::library::Combine;
use crate::syntax::{Node, Tree, VariableId};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Does {
    Read,
    Write,
    Atomic(Combine),
}

/// An access to shared or global memory, by an assignment, an atomic, or a place that is read.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Access {
    pub node: usize,
    pub root: Root,
    pub does: Does,
}

/// What holds whenever a node is reached.
#[derive(Debug, Clone, Default)]
pub struct Site {
    pub value: Fact,
    /// Of the memory that it accesses.
    pub address: Option<Fact>,
    /// What decides whether, and how often, it is reached.
    pub control: Varies,
    /// Some threads of the block may have left the kernel by now.
    pub after_exit: bool,
    pub(super) reached: bool,
}

impl Site {
    pub fn address_varies(&self) -> Varies {
        self.address.as_ref().map_or(0, |address| address.varies)
    }
}

#[derive(Debug, Default)]
pub struct Flow {
    /// By node id.
    pub sites: Vec<Site>,
    pub accesses: BTreeSet<Access>,
    /// The grid-stride loops, each with the node that advances its counter.
    pub strides: BTreeSet<(usize, usize)>,
    /// Local variables whose address is taken, and local arrays.
    pub addressed: BTreeSet<VariableId>,
    pub exhausted: bool,
}

impl Flow {
    pub fn of(tree: &Tree) -> Self {
        // The first walk finds the memory that is written, which the second needs to judge loads.
        let written = Walk::run(tree, BTreeSet::new()).written();
        Walk::run(tree, written)
    }

    pub fn written(&self) -> BTreeSet<Root> {
        self.accesses.iter().filter(|access| access.does != Does::Read).map(|access| access.root).collect()
    }

    /// The accesses by `node` and all below it.
    pub fn within<'a>(&'a self, node: &Node) -> impl Iterator<Item = &'a Access> + use<'a> {
        let (first, last) = (node.id, node.last_id());
        let start = Access { node: first, root: Root::Pointee(0), does: Does::Read };
        self.accesses.range(start..).take_while(move |access| access.node <= last)
    }

    /// The accesses by `node` itself.
    pub fn by<'a>(&'a self, node: &Node) -> impl Iterator<Item = &'a Access> + use<'a> {
        let id = node.id;
        self.within(node).take_while(move |access| access.node == id)
    }
}
