//! Loads into shared memory that neighbouring blocks make too: whole tiles, and halos.

use super::{Candidate, Pattern, uniform_statements};
use crate::analysis::fact::{self, Root, STATE, Space, THREAD};
use crate::analysis::{Does, Kernel};
use crate::source::{Edit, Span};
use crate::syntax::{Kind, Node};

/// A statement `shared[…] = … input[…] …;`.
struct Fill<'a> {
    store: &'a Node,
    shared: Root,
    /// Its loads of global memory that the kernel never writes.
    loads: Vec<(&'a Node, Root)>,
}

fn as_fill<'a>(kernel: &'a Kernel, store: &'a Node) -> Option<Fill<'a>> {
    let roots = &kernel.flow.sites[store.id].address.as_ref()?.roots;
    let shared =
        *roots.first().filter(|root| roots.len() == 1 && root.space(&kernel.tree) == Space::Shared)?;
    let plain = store.kind == Kind::Assign { operator: None, postfix: false }
        && store.parts.iter().all(Node::is_pure);
    let value = store.parts.get(1).filter(|value| kernel.flow.sites[value.id].value.varies & STATE == 0)?;
    let loads = kernel.flow.within(value).map(|access| (kernel.node(access.node), access.root)).collect();
    (plain && kernel.is_discarded(store.id)).then_some(Fill { store, shared, loads })
}

fn fills<'a>(kernel: &'a Kernel, within: &'a Node) -> impl Iterator<Item = Fill<'a>> {
    within.all().filter_map(|store| as_fill(kernel, store))
}

fn barriers(first: &Node, last: &Node) -> [Edit; 2] {
    [
        Edit::Precede(first.span, "wc_cluster.share();".into()),
        Edit::Follow(last.span, "wc_cluster.share();".into()),
    ]
}

/// Statements that put the same values in the same places in every block along `axis`.
pub fn find_tiles(kernel: &Kernel, axis: usize) -> Vec<Candidate> {
    let mut found: Vec<Candidate> = Vec::new();
    for fill in fills(kernel, &kernel.tree.root).filter(|fill| !fill.loads.is_empty()) {
        let statements = uniform_statements(kernel, &kernel.path(fill.store.id), axis);
        let tile =
            statements.into_iter().find_map(|(_, statement)| tile(kernel, statement, fill.shared, axis));
        let is_new = |tile: &Candidate| found.iter().all(|other| other.fenced != tile.fenced);
        found.extend(tile.filter(is_new));
    }
    found
}

fn tile(kernel: &Kernel, statement: &Node, shared: Root, axis: usize) -> Option<Candidate> {
    let (mut edits, mut loads, mut edited) =
        (barriers(statement, statement).to_vec(), Vec::new(), vec![statement]);
    // Between the barriers, other blocks write the tile, so nothing else may touch it.
    for access in kernel.flow.within(statement).filter(|access| access.root == shared) {
        let fill = as_fill(kernel, kernel.node(access.node)).filter(|_| access.does == Does::Write)?;
        let (site, [slot, value]) = (&kernel.flow.sites[access.node], &fill.store.parts[..]) else {
            return None;
        };
        if (site.control | site.address_varies() | kernel.flow.sites[value.id].value.varies)
            & fact::across(axis)
            != 0
        {
            return None;
        }
        let equals =
            *kernel.source().find(Span { start: slot.span.end, end: value.span.start }, &["="]).first()?;
        edits.push(Edit::Wrap(
            fill.store.span,
            "(wc_cluster.loads() ? wc_cluster.broadcast(".into(),
            ") : void())".into(),
        ));
        edits.push(Edit::Replace(equals, ",".into()));
        loads.extend(fill.loads.iter().map(|(load, _)| load.id));
        edited.push(fill.store);
    }
    let (subject, fenced) = (shared.name(&kernel.tree), vec![statement.id]);
    kernel.are_sole_uses(&edited).then(|| Candidate {
        pattern: Pattern::Tile,
        axis,
        subject,
        edits,
        sites: vec![loads],
        fenced,
    })
}

/// A statement in which each thread loads its own element, followed by others in which some threads load
/// more of that array. At run time a neighbour's value is only taken if it came from the wanted address.
pub fn find_halo(kernel: &Kernel) -> Option<Candidate> {
    let own = fact::thread(0) | fact::block(0);
    let is_indexed = |load: &Node| load.ty.is_number() && kernel.source().text(load.span).ends_with(']');
    fills(kernel, &kernel.tree.root).find_map(|interior| {
        let &[(kept, input)] = &interior.loads[..] else { return None };
        let (braces, first) = uniform_statements(kernel, &kernel.path(interior.store.id), 0).pop()?;
        let following = braces
            .parts
            .iter()
            .filter(|it| it.id > first.id)
            .take_while(|it| !it.has_exchange() && !it.jumps_out());
        let edges = |statement| {
            let at_edge = |fill: &Fill| {
                fill.shared == interior.shared && kernel.flow.sites[fill.store.id].control & THREAD != 0
            };
            let loads = fills(kernel, statement).filter(at_edge).flat_map(|fill| fill.loads);
            loads
                .filter(|(load, root)| *root == input && load.ty == kept.ty && is_indexed(load))
                .map(move |(load, _)| (statement, load))
        };
        let (statements, halo): (Vec<_>, Vec<_>) = following.flat_map(edges).unzip();
        let last = *statements.last()?;
        let mut edits = vec![
            Edit::Precede(first.span, "wc_cluster.forget();".into()),
            Edit::Wrap(kept.span, "wc_cluster.keep(&".into(), ")".into()),
            Edit::Follow(first.span, "wc_cluster.share();".into()),
            Edit::Follow(last.span, "wc_cluster.release();".into()),
        ];
        edits.extend(halo.iter().map(|load| Edit::Wrap(load.span, "wc_cluster.fetch(&".into(), ")".into())));
        let edited: Vec<_> = [first, last, kept].into_iter().chain(halo.iter().copied()).collect();
        let legal = is_indexed(kept)
            && kernel.flow.sites[kept.id].address_varies() & own == own
            && kernel.are_sole_uses(&edited);
        legal.then(|| Candidate {
            pattern: Pattern::Halo,
            axis: 0,
            subject: interior.shared.name(&kernel.tree),
            edits,
            sites: vec![halo.iter().map(|load| load.id).collect()],
            fenced: vec![first.id],
        })
    })
}
