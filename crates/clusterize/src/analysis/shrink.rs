//! Whether a kernel gives the same result on a smaller grid.
//!
//! It does if all its work is in grid-stride loops, and the rest only passes their sums on. An item keeps
//! its `threadIdx` on any grid. If what follows the loops is linear in the sums, the same for every block,
//! and ends in atomic additions, then it does not matter which block has summed which items.

use std::collections::BTreeSet;

use super::fact::{BLOCK, DIVERGENT, GRID, ITEM, STATE, Space, Varies};
use super::{Does, Kernel};
use crate::syntax::library::{Combine, Intrinsic};
use crate::syntax::{Base, Kind, Node, Type, VariableId};

/// What changes with the grid.
const UNSTABLE: Varies = BLOCK | GRID | STATE;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Shrinking {
    Illegal,
    /// Floating-point terms that a thread adds in order would be grouped differently.
    ReordersSums,
    Exact,
}

struct Proof<'a> {
    kernel: &'a Kernel<'a>,
    /// The variables that hold sums. All of shared memory counts as sums too.
    sums: BTreeSet<VariableId>,
    /// The one type that sums have, so that no conversion rounds or widens them.
    ty: Option<Type>,
    reorders: bool,
    /// A test for `> 0` is as good as one for zero, unless a sum may be negative.
    skips_negative: bool,
    may_be_negative: bool,
}

impl Kernel<'_> {
    pub fn shrinking(&self) -> Shrinking {
        let holder = |node: &Node| {
            if let Kind::Inline { result, .. } = node.kind { Some(result) } else { node.variable() }
        };
        let stateful = self.tree.root.all().filter(|node| self.flow.sites[node.id].value.varies & STATE != 0);
        let mut proof = Proof {
            kernel: self,
            sums: stateful.filter_map(holder).collect(),
            ty: None,
            reorders: false,
            skips_negative: false,
            may_be_negative: false,
        };
        let holds = !self.flow.strides.is_empty()
            && proof.sums.is_disjoint(&self.flow.addressed)
            && self.tree.parameters().all(|(_, id, _)| !proof.sums.contains(&id))
            && proof.allows(&self.tree.root, false)
            && !(proof.skips_negative && proof.may_be_negative);
        match (holds, proof.reorders) {
            (false, _) => Shrinking::Illegal,
            (true, true) => Shrinking::ReordersSums,
            (true, false) => Shrinking::Exact,
        }
    }

    /// If `condition` only keeps out a `value` of zero: whether it keeps out negative ones too.
    pub fn skips_zero(&self, condition: &Node, value: &Node) -> Option<bool> {
        match (&condition.kind, &condition.parts[..]) {
            // Against an unsigned zero, a signed value would compare as unsigned.
            (&Kind::Binary(operator @ ("!=" | ">")), [operand, zero])
                if zero.is_zero() && operand.same(value) =>
            {
                let unsigned = matches!(operand.ty.base, Base::Int { signed: false, .. });
                let plain_zero = self.source().text(zero.span) == "0" || zero.ty.is_float();
                (operator == "!=" || unsigned || plain_zero).then_some(operator == ">" && !unsigned)
            }
            _ => condition.same(value).then_some(false),
        }
    }

    /// The atomic that is all that an `if` does.
    pub fn guarded_atomic<'n>(&self, branch: &'n Node) -> Option<&'n Node> {
        let mut inner =
            branch.parts.get(1).filter(|_| branch.kind == Kind::If && branch.parts[2].parts.is_empty())?;
        while let (Kind::Block | Kind::Discard, [only]) = (&inner.kind, &inner.parts[..]) {
            inner = only;
        }
        (matches!(inner.intrinsic(), Some(Intrinsic::Atomic(_))) && inner.parts.iter().all(Node::is_pure))
            .then_some(inner)
    }
}

impl Proof<'_> {
    fn varies(&self, node: &Node) -> Varies {
        self.kernel.flow.sites[node.id].value.varies
    }

    fn touches(&self, node: &Node, space: Space) -> bool {
        self.kernel.flow.by(node).any(|access| access.root.space(&self.kernel.tree) == space)
    }

    fn has_sum_type(&mut self, ty: &Type) -> bool {
        let first = self.ty.get_or_insert_with(|| ty.clone());
        ty.is_number()
            && ty.bytes() >= Some(4)
            && (ty.is_float(), ty.bytes()) == (first.is_float(), first.bytes())
    }

    fn allows(&mut self, node: &Node, in_stride: bool) -> bool {
        let flow = &self.kernel.flow;
        let mut control = flow.sites[node.id].control;
        if flow.strides.iter().any(|&(repeated, _)| repeated == node.id) {
            return !in_stride
                && control & (UNSTABLE | DIVERGENT) == 0
                && self.varies(&node.parts[1].parts[1]) & (UNSTABLE | DIVERGENT) == 0
                && !node.has_exchange()
                && self.allows(&node.parts[0], false)
                && node.parts[1..].iter().all(|part| self.allows(part, true));
        }
        // Skipping the addition of a zero changes nothing.
        let guarded = self.kernel.guarded_atomic(node).filter(|_| !in_stride);
        let guarded = guarded
            .and_then(|atomic| Some((atomic, self.kernel.skips_zero(&node.parts[0], &atomic.parts[1])?)));
        let (node, skips_negative) = guarded.unwrap_or((node, false));
        self.skips_negative |= skips_negative;
        control |= flow.sites[node.id].address_varies();
        let (in_shared, in_global) = (self.touches(node, Space::Shared), self.touches(node, Space::Global));
        let writes = flow.by(node).any(|access| access.does != Does::Read);
        let (to_sum, adds, ty) = match node.kind {
            Kind::Declare(id) if !node.parts.is_empty() => {
                (self.sums.contains(&id), false, &self.kernel.tree.variables[id].ty)
            }
            Kind::Assign { operator, .. } => {
                let to_sum = in_shared || node.assigned().is_some_and(|id| self.sums.contains(&id));
                if to_sum && !matches!(operator, None | Some("+" | "-")) {
                    return false;
                }
                (to_sum, operator.is_some(), &node.parts[0].ty)
            }
            Kind::Intrinsic(Intrinsic::Atomic(combine), _) => {
                let to_sum = in_shared || !in_stride;
                if to_sum && combine.joined() != Combine::Add {
                    return false;
                }
                (to_sum, true, &node.ty)
            }
            Kind::Intrinsic(Intrinsic::Output, _) => return false,
            Kind::Intrinsic(..) if writes => return false,
            _ => (false, false, &node.ty),
        };
        let is_atomic = node.intrinsic().is_some();
        let subtracts = matches!(
            node.kind,
            Kind::Assign { operator: Some("-"), .. } | Kind::Intrinsic(Intrinsic::Atomic(Combine::Sub), _)
        );
        let counts =
            || node.parts.last().and_then(Node::constant).is_some_and(|step| (0..=1).contains(&step));
        self.may_be_negative |= to_sum && (subtracts || (in_stride && !counts()));
        let allowed = match node.parts.last().filter(|_| to_sum || writes) {
            None => true,
            Some(value) if in_stride => {
                self.reorders |= to_sum && !is_atomic && ty.is_float();
                let exact = is_atomic || !to_sum || ty.is_float() || value.ty.is_integer();
                (control | self.varies(value)) & UNSTABLE == 0
                    && exact
                    && (!to_sum || (adds && self.has_sum_type(ty)))
            }
            Some(value) => {
                (is_atomic || !in_global)
                    && control & (UNSTABLE | ITEM) == 0
                    && self.has_sum_type(ty)
                    && self.is_linear(value)
            }
        };
        allowed && node.parts.iter().all(|part| self.allows(part, in_stride))
    }

    fn is_linear(&mut self, node: &Node) -> bool {
        let stable = |varies: Varies| varies & (UNSTABLE | ITEM) == 0;
        if node.is_zero() {
            return true;
        }
        self.may_be_negative |= node.kind == Kind::Binary("-");
        let linear = match (&node.kind, &node.parts[..]) {
            (Kind::Variable(_) | Kind::Index, _) if self.touches(node, Space::Shared) => {
                !self.touches(node, Space::Global) && stable(self.kernel.flow.sites[node.id].address_varies())
            }
            (Kind::Variable(id) | Kind::Inline { result: id, .. }, _) => self.sums.contains(id),
            (Kind::Binary("+" | "-") | Kind::Cast, parts) => parts.iter().all(|part| self.is_linear(part)),
            (Kind::Select, [condition, choices @ ..]) => {
                stable(self.varies(condition)) && choices.iter().all(|choice| self.is_linear(choice))
            }
            (&Kind::Intrinsic(Intrinsic::Shuffle(value), _), parts) => (0..parts.len()).all(|at| {
                if at == value { self.is_linear(&parts[at]) } else { stable(self.varies(&parts[at])) }
            }),
            _ => false,
        };
        linear && self.has_sum_type(&node.ty)
    }
}
