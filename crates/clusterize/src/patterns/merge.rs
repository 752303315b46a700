//! Atomics that send an element of shared memory to the same global address from every block.
//!
//! If neighbouring blocks run such an atomic in the same threads, the same number of times and for the
//! same addresses, they can take turns: one reads the element from all of them and sends the result.

use super::tables::Target;
use super::{Candidate, NAMESPACE, Pattern, uniform_statements};
use crate::analysis::fact::{self, Space};
use crate::analysis::{Does, Kernel};
use crate::source::Edit;
use crate::syntax::library::{Combine, Intrinsic};
use crate::syntax::{Kind, Node};

pub fn find(kernel: &Kernel, targets: &[Target], axis: usize) -> Option<Candidate> {
    let (mut edits, mut sites, mut fenced, mut names) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for target in targets {
        for atomic in &target.atomics {
            let Some((statement, changes)) = rewrite(kernel, atomic, axis) else { continue };
            edits.extend(changes);
            sites.push(atomic.id);
            names.push(target.root.name(&kernel.tree));
            if !fenced.contains(&statement.id) {
                fenced.push(statement.id);
                edits.push(Edit::Precede(statement.span, "wc_cluster.share();".into()));
                edits.push(Edit::Follow(statement.span, "wc_cluster.release();".into()));
            }
        }
    }
    names.dedup();
    let subject = names.join(", ");
    (!sites.is_empty()).then(|| Candidate {
        pattern: Pattern::Merge,
        axis,
        subject,
        edits,
        sites: vec![sites],
        fenced,
    })
}

fn writes_shared(kernel: &Kernel, node: &Node) -> bool {
    kernel
        .flow
        .within(node)
        .any(|access| access.does != Does::Read && access.root.space(&kernel.tree) == Space::Shared)
}

/// The statement to put between barriers, and the edits inside it.
fn rewrite<'a>(kernel: &'a Kernel, atomic: &'a Node, axis: usize) -> Option<(&'a Node, Vec<Edit>)> {
    let Kind::Intrinsic(Intrinsic::Atomic(combine), callee) = atomic.kind else { return None };
    let (path, sites) = (kernel.path(atomic.id), &kernel.flow.sites);
    let value = &atomic.parts[1];
    let uncast = if value.kind == Kind::Cast && value.ty == atomic.ty { &value.parts[0] } else { value };
    let element = element(kernel, &path, uncast)?;
    let (mut edits, mut only_positive) = (Vec::new(), false);
    if element.id != value.id {
        let [old, new] = [value, element].map(|node| kernel.source().copy(node.span, &[]));
        // A variable that was no longer mentioned would draw a warning.
        edits.push(Edit::Replace(
            value.span,
            if element.id == uncast.id { new } else { format!("{new}, {old}") },
        ));
    }
    let mut edited = vec![atomic];
    let mut control = sites[atomic.id].control;
    // A test that only skips zeros must now see the other blocks' elements too; `merge` makes it.
    let guard =
        path.iter().rfind(|node| kernel.guarded_atomic(node).is_some_and(|inner| inner.id == atomic.id));
    if let Some(guard) = guard.filter(|_| matches!(combine, Combine::Add | Combine::Or | Combine::Xor)) {
        let (rest, test) = match (&guard.parts[0].kind, &guard.parts[0].parts[..]) {
            (Kind::Binary("&&"), [rest, test]) => (sites[rest.id].value.varies, test),
            _ => (0, &guard.parts[0]),
        };
        if let Some(skips_negative) = kernel.skips_zero(test, uncast) {
            only_positive = skips_negative;
            control = sites[guard.id].control | rest;
            edits.push(Edit::Replace(test.span, "true".into()));
        }
    }
    edits.push(Edit::Replace(callee, format!("wc_cluster.merge<{NAMESPACE}::{combine:?}, {only_positive}>")));
    let varies = control | sites[atomic.id].address_varies() | sites[element.id].address_varies();
    let (_, statement) =
        *uniform_statements(kernel, &path, axis).iter().find(|(_, it)| !writes_shared(kernel, it))?;
    edited.push(statement);
    let legal = varies & fact::across(axis) == 0 && combine != Combine::Sub && kernel.are_sole_uses(&edited);
    legal.then_some((statement, edits))
}

/// The element of shared memory that `value` is, or is a fresh copy of.
fn element<'a>(kernel: &'a Kernel, path: &[&'a Node], value: &'a Node) -> Option<&'a Node> {
    let is_element = |node: &Node| {
        let roots = kernel.flow.sites[node.id].address.iter().flat_map(|address| &address.roots);
        let spaces: Vec<_> = roots.map(|root| root.space(&kernel.tree)).collect();
        spaces == [Space::Shared]
            && node.ty.is_number()
            && node.is_pure()
            && kernel.flow.by(node).all(|it| it.does == Does::Read)
    };
    if is_element(value) {
        return Some(value);
    }
    // The copy must be declared in the same braces as the atomic, or as the `if` around it.
    let copy = value.variable().filter(|id| !kernel.flow.addressed.contains(id))?;
    let nearby =
        path.iter().rev().take_while(|node| !matches!(node.kind, Kind::Loop { .. } | Kind::Inline { .. }));
    let statements = nearby.filter(|node| node.kind == Kind::Block).flat_map(|braces| &braces.parts);
    let declaration =
        statements.flat_map(|statement| &statement.parts).find(|it| it.kind == Kind::Declare(copy))?;
    let element = declaration.parts.first().filter(|it| is_element(it) && it.ty == value.ty)?;
    let names = |name: &str| !kernel.source().find(element.span, &[name]).is_empty();
    let disturbs = |node: &Node| match node.kind {
        Kind::Declare(id) => names(&kernel.tree.variables[id].name),
        Kind::Assign { .. } | Kind::Inline { .. } | Kind::Intrinsic(..) => !node.is_pure(),
        _ => false,
    };
    let atomic = path.last()?;
    let mut between = kernel
        .tree
        .root
        .all()
        .filter(|node| node.id > declaration.id && node.id < value.id && node.id != atomic.id);
    (!between.any(disturbs)).then_some(element)
}
