//! Follows values through a kernel, in the order of its statements, to find its [`Flow`].

use std::collections::BTreeSet;

use super::fact::{
    self, BLOCK, DIVERGENT, Fact, Formula, GRID, INPUT, ITEM, RACE, Root, STATE, Space, THREAD, Varies,
};
use super::flow::{Access, Does, Flow, Site};
use crate::syntax::library::Intrinsic;
use crate::syntax::{Base, Builtin, Kind, Node, Storage, Tree, VariableId};

/// Steps after which a kernel counts as too large. Nested loops are each followed to a fixed point.
const BUDGET: usize = 5_000_000;

/// What the jumps passed so far vary with; `None` before the first.
#[derive(Clone, Copy, Default, PartialEq)]
struct Jumps {
    returned: Option<Varies>,
    broke: Option<Varies>,
}

pub struct Walk<'a> {
    tree: &'a Tree,
    written: BTreeSet<Root>,
    flow: Flow,
    variables: Vec<Fact>,
    enclosing: Varies,
    jumps: Jumps,
    /// The same for the callers of the function being walked.
    exited: Option<Varies>,
    steps: usize,
}

impl<'a> Walk<'a> {
    pub fn run(tree: &'a Tree, written: BTreeSet<Root>) -> Flow {
        let mut flow = Flow { sites: vec![Site::default(); tree.nodes], ..Flow::default() };
        for node in tree.root.all() {
            let place = if node.kind == Kind::Address {
                Some(&node.parts[0])
            } else {
                node.ty.is_array().then_some(node)
            };
            let local = |id: &VariableId| Root::Object(*id).space(tree) == Space::Local;
            flow.addressed.extend(place.and_then(Node::object).filter(local));
        }
        let mut variables = vec![Fact::default(); tree.variables.len()];
        for (position, id, variable) in tree.parameters() {
            let pointer = variable.ty.is_address();
            variables[id] = if pointer {
                Fact::start_of(Root::Pointee(id))
            } else {
                Fact::varying(fact::parameter(position))
            };
        }
        let mut walk = Self {
            tree,
            written,
            flow,
            variables,
            enclosing: 0,
            jumps: Jumps::default(),
            exited: None,
            steps: 0,
        };
        walk.value(&tree.root);
        walk.flow
    }

    fn control(&self) -> Varies {
        self.enclosing | self.jumps.returned.unwrap_or(0) | self.jumps.broke.unwrap_or(0)
    }

    fn value(&mut self, node: &Node) -> Fact {
        self.steps += 1;
        let control = self.control();
        let after_exit = self.exited.or(self.jumps.returned).unwrap_or(0) & DIVERGENT != 0;
        let mut fact = self.compute(node);
        if node.ty.is_number() || (!node.ty.is_address() && matches!(node.ty.base, Base::Record { .. })) {
            fact.roots.clear();
        } else if fact.roots.is_empty() {
            fact.roots.insert(Root::Unknown);
        }
        if !(node.ty.is_address() || (node.ty.is_integer() && node.ty.bytes() >= Some(4))) {
            fact.formula = None;
        }
        let site = &mut self.flow.sites[node.id];
        if std::mem::replace(&mut site.reached, true) {
            site.value.join(&fact)
        } else {
            site.value = fact.clone()
        }
        site.control |= control;
        site.after_exit |= after_exit;
        fact
    }

    fn all(&mut self, nodes: &[Node]) -> Fact {
        Fact::varying(nodes.iter().fold(0, |varies, node| varies | self.value(node).varies))
    }

    fn compute(&mut self, node: &Node) -> Fact {
        let parts = &node.parts[..];
        match node.kind {
            Kind::Int(value) => Fact { formula: Some(Formula::term(&[], value)), ..Fact::default() },
            Kind::Builtin(builtin, axis) => Fact {
                varies: [fact::thread(axis), fact::block(axis), 0, GRID][builtin as usize],
                roots: BTreeSet::new(),
                formula: (axis == 0).then(|| Formula::term(&[builtin], 1)),
            },
            Kind::Variable(_) | Kind::Index | Kind::Member(_) if is_place(node) => {
                let address = self.place(node);
                if node.ty.is_array() { address } else { self.load(node, &address) }
            }
            Kind::Address => self.place(&parts[0]),
            Kind::Cast => {
                let value = self.value(&parts[0]);
                let rescaled =
                    node.ty.is_address() && node.ty.element().bytes() != parts[0].ty.element().bytes();
                let start = value.formula.and_then(Formula::constant) == Some(0);
                Fact { formula: value.formula.filter(|_| start || !rescaled), ..value }
            }
            Kind::Binary("&&" | "||") | Kind::Select | Kind::If => self.branch(parts),
            Kind::Binary(operator) => combine(operator, self.value(&parts[0]), &self.value(&parts[1])),
            Kind::Assign { operator, postfix } => self.assign(node, operator, postfix),
            Kind::Declare(id) => {
                self.variables[id] = parts.first().map(|value| self.value(value)).unwrap_or_default();
                if self.tree.variables[id].ty.is_array()
                    || parts.first().is_some_and(|it| it.kind == Kind::List)
                {
                    self.variables[id].formula = None;
                }
                Fact::default()
            }
            Kind::Intrinsic(intrinsic, _) => self.intrinsic(node, intrinsic),
            Kind::Inline { result, .. } => {
                let outer = (self.enclosing, self.jumps, self.exited);
                self.enclosing = self.control();
                self.exited = self.exited.or(self.jumps.returned).or(Some(0));
                (self.jumps, self.variables[result]) = Default::default();
                self.all(parts);
                (self.enclosing, self.jumps, self.exited) = outer;
                self.variables[result].clone()
            }
            Kind::Sequence | Kind::Block => parts.iter().fold(Fact::default(), |_, part| self.value(part)),
            Kind::Loop { .. } => self.repeat(node),
            Kind::Return | Kind::Break | Kind::Continue => {
                let control = self.control();
                let jump =
                    if node.kind == Kind::Return { &mut self.jumps.returned } else { &mut self.jumps.broke };
                *jump = Some(control);
                Fact::default()
            }
            _ => self.all(parts),
        }
    }

    /// The address of a place.
    fn place(&mut self, node: &Node) -> Fact {
        match node.kind {
            Kind::Variable(id) if self.tree.variables[id].storage == Storage::DynamicShared => {
                Fact::start_of(Root::DynamicShared)
            }
            Kind::Variable(id) => Fact::start_of(Root::Object(id)),
            Kind::Index => {
                let (base, index) = (self.value(&node.parts[0]), self.value(&node.parts[1]));
                let mut address = combine("+", base, &Fact { roots: BTreeSet::new(), ..index });
                address.formula = address.formula.filter(|_| !node.ty.is_array());
                if address.roots.is_empty() {
                    address.roots.insert(Root::Unknown);
                }
                address
            }
            Kind::Member(_) => Fact { formula: None, ..self.place(&node.parts[0]) },
            _ => Fact { roots: [Root::Unknown].into(), formula: None, ..self.value(node) },
        }
    }

    fn record(&mut self, node: &Node, address: &Fact, does: Does) {
        let memory = address.roots.iter().filter(|root| root.space(self.tree) != Space::Local);
        self.flow.accesses.extend(memory.map(|&root| Access { node: node.id, root, does }));
        self.flow.sites[node.id].address.get_or_insert_with(|| address.clone()).join(address);
    }

    fn load(&mut self, node: &Node, address: &Fact) -> Fact {
        self.record(node, address, Does::Read);
        let mut loaded = address.roots.iter().map(|&root| match (root, root.space(self.tree)) {
            (Root::Object(id), Space::Local) if node.variable().is_some() => self.variables[id].clone(),
            (Root::Object(id), Space::Local) => {
                Fact { formula: None, roots: BTreeSet::new(), ..self.variables[id] }
            }
            (_, Space::Shared) => Fact::varying(STATE),
            _ => Fact::varying(if self.written.contains(&root) { STATE | RACE } else { INPUT }),
        });
        let mut fact = loaded.next().unwrap_or_default();
        loaded.for_each(|other| fact.join(&other));
        fact.varies |= address.varies;
        fact
    }

    fn store(&mut self, node: &Node, address: &Fact, mut value: Fact, whole: bool) {
        self.record(node, address, Does::Write);
        value.varies |= address.varies | self.control();
        for &root in &address.roots {
            match (root, root.space(self.tree)) {
                // After a jump, the earlier value may live on in the threads that took it.
                (Root::Object(id), Space::Local) if whole && self.jumps == Jumps::default() => {
                    self.variables[id] = value.clone();
                }
                (Root::Object(id), Space::Local) => self.variables[id].join(&value),
                _ => {}
            }
        }
    }

    fn assign(&mut self, node: &Node, operator: Option<&str>, postfix: bool) -> Fact {
        if self.flow.strides.iter().any(|&(_, step)| step == node.id) {
            return Fact::varying(BLOCK | GRID | ITEM);
        }
        let (mut value, address) = (self.value(&node.parts[1]), self.place(&node.parts[0]));
        let mut old = Fact::default();
        if let Some(operator) = operator {
            old = self.load(&node.parts[0], &address);
            value = combine(operator, old.clone(), &value);
        }
        self.store(node, &address, value.clone(), node.parts[0].variable().is_some());
        if postfix { old } else { value }
    }

    fn intrinsic(&mut self, node: &Node, intrinsic: Intrinsic) -> Fact {
        let arguments: Vec<_> = node.parts.iter().map(|part| self.value(part)).collect();
        let varies = arguments.iter().fold(0, |varies, argument| varies | argument.varies);
        if let Intrinsic::Atomic(combine) = intrinsic {
            self.record(node, &arguments[0], Does::Atomic(combine));
            let global = arguments[0].roots.iter().any(|root| root.space(self.tree) == Space::Global);
            return Fact::varying(varies | THREAD | STATE | if global { RACE } else { 0 });
        }
        for (_, pointer) in node.parts.iter().zip(&arguments).filter(|(part, _)| part.ty.is_address()) {
            self.store(node, pointer, Fact::varying(varies), false);
        }
        Fact::varying(match intrinsic {
            Intrinsic::Shuffle(_) | Intrinsic::Collective => varies | THREAD | STATE,
            Intrinsic::Rank => THREAD,
            _ => varies,
        })
    }

    /// A condition and the one or two parts that depend on it.
    fn branch(&mut self, parts: &[Node]) -> Fact {
        let (condition, outer) = (self.value(&parts[0]).varies, self.enclosing);
        self.enclosing |= condition;
        let (before, jumps) = (self.snapshot(), self.jumps);
        let mut fact = self.value(&parts[1]);
        let (taken, jumped) =
            (std::mem::replace(&mut self.variables, before), std::mem::replace(&mut self.jumps, jumps));
        fact.join(&parts.get(2).map(|part| self.value(part)).unwrap_or_default());
        self.join(&taken);
        let either =
            |left: Option<Varies>, right: Option<Varies>| left.map(|it| it | right.unwrap_or(0)).or(right);
        self.jumps = Jumps {
            returned: either(self.jumps.returned, jumped.returned),
            broke: either(self.jumps.broke, jumped.broke),
        };
        self.enclosing = outer;
        fact.varies |= condition;
        fact
    }

    fn snapshot(&mut self) -> Vec<Fact> {
        self.steps += self.variables.len() / 4;
        self.variables.clone()
    }

    fn join(&mut self, other: &[Fact]) {
        self.variables.iter_mut().zip(other).for_each(|(fact, other)| fact.join(other));
    }

    fn repeat(&mut self, node: &Node) -> Fact {
        let [start, condition, step, body] = &node.parts[..] else { return Fact::default() };
        self.value(start);
        let counter = self.enter_stride(node);
        let (outer, broke) = (self.enclosing, self.jumps.broke);
        loop {
            let before = (self.snapshot(), self.enclosing, self.jumps);
            if node.kind == (Kind::Loop { tests_first: false }) {
                self.value(body);
            }
            self.enclosing |= self.value(condition).varies;
            let tested = self.snapshot();
            self.value(body);
            self.value(step);
            self.join(&before.0);
            self.join(&tested);
            self.flow.exhausted |= self.steps > BUDGET;
            if self.flow.exhausted
                || (&self.variables, self.enclosing, self.jumps) == (&before.0, before.1, before.2)
            {
                break;
            }
        }
        (self.enclosing, self.jumps.broke) = (outer, broke);
        counter.into_iter().for_each(|counter| self.variables[counter].varies |= BLOCK | GRID);
        Fact::default()
    }

    /// If `node` is a grid-stride loop, prepares its variables and returns its counter.
    fn enter_stride(&mut self, node: &Node) -> Option<VariableId> {
        self.flow.strides.retain(|&(repeated, _)| repeated != node.id);
        let [_, condition, step, body] = &node.parts[..] else { return None };
        let counter = condition
            .parts
            .first()
            .filter(|_| matches!(condition.kind, Kind::Binary("<" | "<=")))?
            .variable()?;
        let changes =
            |id| node.parts[1..].iter().flat_map(Node::all).filter(move |it| it.assigned() == Some(id));
        let last = if step.parts.is_empty() { body.parts.last()? } else { step };
        let advance =
            last.parts.first().filter(|it| last.kind == Kind::Discard && it.assigned() == Some(counter))?;
        let stride = match (&advance.kind, &advance.parts[1]) {
            (Kind::Assign { operator: Some("+"), .. }, stride) => stride,
            (Kind::Assign { operator: None, .. }, sum) if sum.kind == Kind::Binary("+") => {
                &sum.parts[1 - sum.parts.iter().position(|part| part.variable() == Some(counter))?]
            }
            _ => return None,
        };
        let settled = |id| changes(id).next().is_none() && !self.flow.addressed.contains(&id);
        let skips_step = step.parts.is_empty() && body.jumps_out();
        if changes(counter).count() != 1
            || node.kind != (Kind::Loop { tests_first: true })
            || self.flow.addressed.contains(&counter)
            || !stride.is_pure()
            || !stride.all().filter_map(Node::variable).all(settled)
            || skips_step
            || node.jumps_out()
            || body.all().any(|it| it.kind == Kind::Break)
        {
            return None;
        }
        let first = Formula::term(&[Builtin::BlockIdx, Builtin::BlockDim], 1)
            .apply("+", Formula::term(&[Builtin::ThreadIdx], 1));
        let whole_grid = Some(Formula::term(&[Builtin::GridDim, Builtin::BlockDim], 1));
        if self.variables[counter].formula != first || self.value(stride).formula != whole_grid {
            return None;
        }
        for carried in node.all().filter_map(Node::assigned).chain(self.flow.addressed.iter().copied()) {
            self.variables[carried].varies |= STATE;
        }
        self.variables[counter] = Fact::varying(ITEM);
        self.flow.strides.insert((node.id, advance.id));
        Some(counter)
    }
}

fn is_place(node: &Node) -> bool {
    match node.kind {
        Kind::Member(_) => is_place(&node.parts[0]),
        _ => matches!(node.kind, Kind::Variable(_) | Kind::Index),
    }
}

fn combine(operator: &str, mut left: Fact, right: &Fact) -> Fact {
    let formula = left.formula.zip(right.formula).and_then(|(left, right)| left.apply(operator, right));
    left.join(right);
    Fact { formula, ..left }
}
