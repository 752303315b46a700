//! Finds the legal rewrites of a kernel. Each is described by what it edits; none is costed here.

mod merge;
mod tables;
mod tiles;

use std::collections::BTreeSet;

pub use tables::Table;

use super::analysis::fact::{self, THREAD};
use super::analysis::{Call, Kernel};
use super::source::Edit;
use super::syntax::{Kind, Node, Storage, Variable};

/// The namespace of the support code.
pub const NAMESPACE: &str = "warpclock_clusters";

#[derive(Debug, Clone, PartialEq)]
pub enum Pattern {
    /// Global atomics are gathered in the cluster's shared memory; smallest table first.
    Tables(Vec<Table>),
    /// Blocks' private tables or results are combined before they go to global memory.
    Merge,
    /// One block loads what all would load.
    Tile,
    /// A halo comes from the neighbour that has loaded it.
    Halo,
}

#[derive(Debug, Clone)]
pub struct Candidate {
    pub pattern: Pattern,
    /// The axis of the grid along which a cluster's blocks lie.
    pub axis: usize,
    /// The memory concerned, in words.
    pub subject: String,
    pub edits: Vec<Edit>,
    /// The atomics or loads that change, by node id; for tables, one list each.
    pub sites: Vec<Vec<usize>>,
    /// The statements that get a cluster barrier on each side.
    pub fenced: Vec<usize>,
}

/// The kernel's candidates, and why anything that looked like one is not.
pub fn find(kernel: &Kernel, call: &Call) -> (Vec<Candidate>, Vec<String>) {
    let mut refusals = Vec::new();
    let targets = tables::targets(kernel, &mut refusals);
    let mut found = Vec::from_iter(tables::find(kernel, call, &targets, &mut refusals));
    for axis in (0..3).filter(|&axis| call.grid[axis] != Some(1)) {
        found.extend(merge::find(kernel, &targets, axis));
        found.extend(tiles::find_tiles(kernel, axis));
    }
    found.extend(tiles::find_halo(kernel).filter(|_| call.grid[0] != Some(1)));
    let renamed = renamed_externs(kernel);
    found.iter_mut().for_each(|candidate| candidate.edits.extend(renamed.iter().cloned()));
    (found, refusals)
}

/// An `extern __shared__` array that may have C linkage cannot be declared again in the copy, which has
/// not. All such arrays start at one address, so the copy declares another and points the name at it.
fn renamed_externs(kernel: &Kernel) -> BTreeSet<Edit> {
    let mut edits = BTreeSet::new();
    for node in kernel.tree.root.all() {
        let Kind::Declare(id) = node.kind else { continue };
        let Variable { name, storage, .. } = &kernel.tree.variables[id];
        if *storage == Storage::DynamicShared && kernel.source().mentions(&["\"C\""]) {
            edits.extend(
                kernel
                    .source()
                    .find(node.span, &[name])
                    .pop()
                    .map(|it| Edit::Replace(it, format!("wc_{name}"))),
            );
            edits.insert(Edit::Follow(node.span, format!("auto* const {name} = wc_{name};")));
        }
    }
    edits
}

/// The statements on `path` that all threads of a cluster along `axis` reach alike, outermost first,
/// each with the braces that it stands in.
fn uniform_statements<'n>(kernel: &Kernel, path: &[&'n Node], axis: usize) -> Vec<(&'n Node, &'n Node)> {
    let uniform = |node: &Node| kernel.flow.sites[node.id].control & (THREAD | fact::across(axis)) == 0;
    let pairs = path.windows(2).map(|pair| (pair[0], pair[1]));
    pairs
        .filter(|(braces, it)| {
            braces.kind == Kind::Block && uniform(it) && !it.jumps_out() && !it.has_exchange()
        })
        .collect()
}
