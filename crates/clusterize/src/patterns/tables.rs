//! Global memory that a kernel only ever updates with commuting atomics. Such updates may be put off and
//! combined, since nothing can see the memory before the kernel ends.

use std::collections::BTreeSet;

use super::{Candidate, Pattern};
use crate::analysis::fact::{Formula, Root, Space};
use crate::analysis::{Call, Does, Kernel};
use crate::source::Edit;
use crate::syntax::library::{Combine, Intrinsic};
use crate::syntax::{Kind, Node};

/// Memory whose updates may be put off, and the atomics that make them.
pub struct Target<'a> {
    pub root: Root,
    pub combine: Combine,
    pub atomics: Vec<&'a Node>,
}

/// A target whose size is known.
#[derive(Debug, Clone, PartialEq)]
pub struct Table {
    /// An expression for the address of its first element.
    pub base: String,
    pub name: String,
    pub combine: Combine,
    pub elements: u64,
    pub element_bytes: u64,
    /// In shared memory, its atomics are compare-and-swap loops.
    pub swaps: bool,
}

pub fn targets<'a>(kernel: &'a Kernel, refusals: &mut Vec<String>) -> Vec<Target<'a>> {
    let updated = kernel.flow.accesses.iter().filter(|access| matches!(access.does, Does::Atomic(_)));
    let roots: BTreeSet<_> =
        updated.map(|it| it.root).filter(|root| root.space(&kernel.tree) == Space::Global).collect();
    roots
        .into_iter()
        .filter_map(|root| target(kernel, root).map_err(|cause| refusals.push(cause)).ok())
        .collect()
}

fn target<'a>(kernel: &'a Kernel, root: Root) -> Result<Target<'a>, String> {
    let name = root.name(&kernel.tree);
    let mut target = Target { root, combine: Combine::Ordered, atomics: Vec::new() };
    for access in kernel.flow.accesses.iter().filter(|access| access.root == root) {
        let node = kernel.node(access.node);
        let first = target.atomics.first().unwrap_or(&node);
        let cause = match access.does {
            Does::Read | Does::Write => format!("{name} is also read or written without an atomic"),
            _ if !kernel.is_discarded(node.id) => {
                format!("the value that an atomic on {name} returns is used")
            }
            Does::Atomic(Combine::Ordered) => format!("an atomic on {name} depends on the order of updates"),
            Does::Atomic(combine) if !target.atomics.is_empty() && combine.joined() != target.combine => {
                format!("{name} is updated by atomics that do not commute")
            }
            _ if kernel.flow.sites[node.id]
                .address
                .as_ref()
                .is_none_or(|address| address.roots.len() > 1) =>
            {
                format!("an atomic may update {name} or other memory")
            }
            _ if node.ty.atomic_name().is_none() || node.ty != first.ty => {
                format!("the atomics on {name} do not have one integer or floating-point type")
            }
            Does::Atomic(combine) => {
                target.combine = combine.joined();
                target.atomics.push(node);
                continue;
            }
        };
        return Err(kernel.at(node, &cause));
    }
    Ok(target)
}

pub fn find(
    kernel: &Kernel,
    call: &Call,
    targets: &[Target],
    refusals: &mut Vec<String>,
) -> Option<Candidate> {
    let sized = targets
        .iter()
        .filter_map(|it| table(kernel, call, it).map_err(|cause| refusals.push(cause)).ok().zip(Some(it)));
    let mut tables: Vec<_> = sized.collect();
    tables.sort_by_key(|(table, _)| table.elements * table.element_bytes);
    let mut edits = BTreeSet::new();
    for (number, (_, target)) in tables.iter().enumerate() {
        for atomic in &target.atomics {
            let Kind::Intrinsic(does, callee) = atomic.kind else { continue };
            let method = if does == Intrinsic::Atomic(Combine::Sub) { "subtract" } else { "update" };
            edits.insert(Edit::Replace(callee, format!("wc_table{number}.{method}")));
            if kernel.source().text(callee).ends_with("atomicInc") {
                edits.insert(Edit::Replace(atomic.parts[1].span, "1u".into()));
            }
        }
    }
    let names: Vec<_> = tables.iter().map(|(table, _)| table.name.as_str()).collect();
    (!tables.is_empty()).then(|| Candidate {
        pattern: Pattern::Tables(tables.iter().map(|(table, _)| table.clone()).collect()),
        axis: 0,
        subject: names.join(", "),
        edits: edits.into_iter().collect(),
        sites: tables
            .iter()
            .map(|(_, target)| target.atomics.iter().map(|atomic| atomic.id).collect())
            .collect(),
        fenced: Vec::new(),
    })
}

fn table(kernel: &Kernel, call: &Call, target: &Target) -> Result<Table, String> {
    let (name, first) = (target.root.name(&kernel.tree), target.atomics[0]);
    let refuse = |cause: &str| kernel.at(first, &cause.replace("{}", &name));
    if !kernel.are_sole_uses(&target.atomics) {
        return Err(refuse("the function that updates {} also updates other memory"));
    }
    let (Root::Pointee(id) | Root::Object(id)) = target.root else { return Err(refuse("{} has no name")) };
    let element_bytes = first.ty.bytes().unwrap_or(4);
    let offset =
        |atomic: &&Node| kernel.flow.sites[atomic.id].address.as_ref()?.formula.and_then(Formula::constant);
    let offsets: Option<Vec<_>> = target.atomics.iter().map(offset).collect();
    let elements = (offsets.and_then(|offsets| offsets.into_iter().max()?.checked_add(1)))
        .or_else(|| Some(kernel.bytes(target.root, call)? / element_bytes))
        .filter(|elements| (1..1 << 40).contains(elements))
        .ok_or_else(|| refuse("the size of {} cannot be established"))?;
    let (variable, cast) = (&kernel.tree.variables[id], first.ty.atomic_name().unwrap_or_default());
    let base = match (target.root, kernel.tree.root.all().find(|node| node.variable() == Some(id))) {
        (Root::Object(_), Some(mention)) => format!("({cast}*)&{}", kernel.source().copy(mention.span, &[])),
        _ => format!("({cast}*){}", variable.name),
    };
    Ok(Table {
        base,
        name,
        combine: target.combine,
        elements: elements as u64,
        element_bytes: element_bytes as u64,
        swaps: first.ty.is_float() || element_bytes > 4,
    })
}
