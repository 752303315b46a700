//! What a kernel and its launch must satisfy before any change is made.

use std::collections::BTreeSet;

use super::fact::{DIVERGENT, RACE, Root, Space};
use super::{Argument, Call, Kernel};
use crate::source::{Edit, Span};
use crate::syntax::library::{self, Intrinsic};
use crate::syntax::{Base, Kind, Node, Storage};

impl Kernel<'_> {
    /// Checks that everything the kernel does is understood, and that its blocks are independent.
    pub fn check(&self) -> Result<(), String> {
        let (source, function) = (self.source(), self.function);
        let called =
            || self.inlined().map(|(index, _)| self.program.functions[index].span).chain([function.span]);
        if source.declares_clusters(function.head())
            || called().flat_map(|it| source.tokens(it)).any(|it| library::is_cluster(&it.text))
        {
            return Err("it uses clusters already".into());
        }
        if self.flow.exhausted {
            return Err("it is too large to analyse".into());
        }
        if let Some(hidden) = self.program.hidden_operator(function, &self.tree) {
            return Err(format!(
                "it may call an operator that cannot be analysed ({})",
                source.near(hidden.span)
            ));
        }
        if let Some(span) = called().find(|&span| source.has_directive(span)) {
            return Err(format!(
                "other compiler options could change its code: it has directives ({})",
                source.near(span)
            ));
        }
        self.tree
            .root
            .all()
            .try_for_each(|node| self.obstacle(node).map_or(Ok(()), |cause| Err(self.at(node, &cause))))
    }

    fn obstacle(&self, node: &Node) -> Option<String> {
        let site = &self.flow.sites[node.id];
        let global = || site.value.roots.iter().any(|root| root.space(&self.tree) == Space::Global);
        let variable = if let Kind::Declare(id) = node.kind { Some(id) } else { node.variable() };
        let variable = variable.map(|id| &self.tree.variables[id]);
        Some(match (&node.kind, variable) {
            (Kind::Opaque(what), _) => format!("it uses {what}, which cannot be analysed"),
            (Kind::Call(name), _) => format!("it calls `{name}`, which cannot be analysed"),
            (Kind::Launch(_), _) => "it launches a kernel".into(),
            (Kind::Cast, _) if node.ty.base == Base::Unknown => {
                "it converts to a type that cannot be analysed".into()
            }
            // Its conversions and its destructor could run any code.
            (&Kind::Inline { function, .. }, _)
                if node.ty.base == Base::Unknown
                    && self.source().find(self.program.functions[function].head(), &["auto"]).is_empty() =>
            {
                "a function returns a type that cannot be analysed".into()
            }
            (_, Some(it)) if it.ty.base == Base::Unknown && !it.name.is_empty() => {
                format!("the type of `{}` cannot be analysed", it.name)
            }
            (_, Some(it))
                if it.volatile
                    && (it.storage == Storage::Global
                        || (it.ty.is_address() && node.variable().is_some() && global())) =>
            {
                format!("its blocks may communicate through the volatile `{}`", it.name)
            }
            (Kind::Cast, _)
                if node.ty.is_address()
                    && global()
                    && !self.source().find(node.span, &["volatile"]).is_empty() =>
            {
                "its blocks may communicate through a volatile pointer".into()
            }
            (Kind::Intrinsic(Intrinsic::Fence, _), _) => {
                "its blocks communicate through a memory fence".into()
            }
            (Kind::Loop { .. }, _) if self.flow.sites[node.parts[3].id].control & RACE != 0 => {
                "a loop may wait for memory that other blocks write".into()
            }
            (Kind::Intrinsic(Intrinsic::Barrier, _), _) if site.control & DIVERGENT != 0 => {
                "a barrier may not be reached by all threads of a block".into()
            }
            (Kind::Intrinsic(Intrinsic::Shuffle(_) | Intrinsic::Collective, _), _) if site.after_exit => {
                "threads exchange values after others may have returned".into()
            }
            _ if self.flow.by(node).any(|access| access.root == Root::Unknown) => {
                "it follows a pointer of unknown origin, which may alias anything".into()
            }
            _ => return None,
        })
    }

    /// The argument that a root stands for.
    pub fn argument<'c>(&self, root: Root, call: &'c Call) -> Option<&'c Argument> {
        let Root::Pointee(id) = root else { return None };
        let Storage::Parameter(position) = self.tree.variables[id].storage else { return None };
        call.arguments.get(position)
    }

    /// The size of the memory that a root stands for.
    pub fn bytes(&self, root: Root, call: &Call) -> Option<i64> {
        match root {
            Root::Object(id) => self.tree.variables[id].ty.bytes(),
            _ => self.argument(root, call)?.bytes,
        }
    }

    /// Checks that no global memory that the kernel writes can be reached under a second name.
    pub fn check_aliasing(&self, call: &Call) -> Result<(), String> {
        let global = |root: &Root| root.space(&self.tree) == Space::Global;
        let all: BTreeSet<_> = self.flow.accesses.iter().map(|access| access.root).filter(global).collect();
        let restrict = |root| matches!(root, Root::Pointee(id) if self.tree.variables[id].restrict);
        let allocations = |root| self.argument(root, call).and_then(|argument| argument.allocations.as_ref());
        let symbols_have_addresses = || self.source().mentions(&["cudaGetSymbolAddress", "__managed__"]);
        let apart = |left: Root, right: Root| match (left, right) {
            _ if restrict(left) || restrict(right) => true,
            (Root::Object(_), Root::Object(_)) => true,
            (Root::Object(_), pointer) | (pointer, Root::Object(_)) => {
                allocations(pointer).is_some() || !symbols_have_addresses()
            }
            _ => {
                allocations(left).zip(allocations(right)).is_some_and(|(left, right)| left.is_disjoint(right))
            }
        };
        for written in self.flow.written().into_iter().filter(global) {
            if let Some(other) = all.iter().find(|&&other| other != written && !apart(written, other)) {
                let (written, other) = (written.name(&self.tree), other.name(&self.tree));
                return Err(format!("{written} may alias {other}; if it cannot, declare it __restrict__"));
            }
        }
        Ok(())
    }

    /// Each call of a device function, with the function's index.
    fn inlined(&self) -> impl Iterator<Item = (usize, &Node)> {
        self.tree.root.all().filter_map(|node| match node.kind {
            Kind::Inline { function, .. } => Some((function, node)),
            _ => None,
        })
    }

    /// The device functions that must be copied with the kernel: those that are edited or that read
    /// the built-in variables, and their callers.
    pub fn helpers(&self, edits: &[Edit]) -> Result<Vec<usize>, String> {
        let bound = |node: &Node| {
            matches!(node.kind, Kind::Builtin(..)) || edits.iter().any(|edit| node.span.holds(edit.span()))
        };
        let mut helpers = BTreeSet::new();
        for (index, call) in self.inlined() {
            if !call.parts.last().is_some_and(|body| body.all().any(bound)) {
                continue;
            }
            let helper = &self.program.functions[index];
            let between = Span { start: helper.span.start, end: self.function.span.end };
            if helper.scope != self.function.scope
                || self.program.named(&helper.name).len() > 1
                || matches!(call.kind, Kind::Inline { qualified: true, .. })
                || helper.span.start > self.function.span.start
                || self.source().redefines_macro(between)
            {
                let cause = format!(
                    "`{}` would have to be copied beside the kernel, where it could mean something else",
                    helper.name
                );
                return Err(self.at(call, &cause));
            }
            helpers.insert(index);
        }
        Ok(helpers.into_iter().collect())
    }

    /// Whether `nodes` are the only uses of their text. A function has one text for all its calls.
    pub fn are_sole_uses(&self, nodes: &[&Node]) -> bool {
        let shares_text = |node: &Node| {
            nodes.iter().any(|it| {
                it.span == node.span && std::mem::discriminant(&it.kind) == std::mem::discriminant(&node.kind)
            })
        };
        let among = |node: &Node| {
            nodes.iter().any(|it| it.id == node.id || (it.span == node.span && it.contains(node.id)))
        };
        self.tree.root.all().filter(|node| shares_text(node)).all(among)
    }
}
