//! What the host passes to each launch. The order of statements is ignored, so a variable stands for
//! everything that is ever assigned to it.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;

use crate::source::arithmetic;
use crate::syntax::library::Intrinsic;
use crate::syntax::{Kind, LaunchText, Node, Storage, Tree, Type, Variable, VariableId};

/// Steps for one question; a chain of definitions that needs more has no answer.
const BUDGET: u32 = 400;

/// One argument of a launch.
#[derive(Debug, Clone, Default)]
pub struct Argument {
    pub ty: Type,
    pub value: Option<i64>,
    /// For a structure, its members whose values are known.
    pub members: BTreeMap<String, i64>,
    /// Every allocation that it may point into, if all are known.
    pub allocations: Option<BTreeSet<usize>>,
    /// The size of the largest of them.
    pub bytes: Option<i64>,
}

/// One way in which a launch is reached. Numbers only feed the cost model; `allocations` is relied on.
#[derive(Debug, Clone)]
pub struct Call {
    pub text: LaunchText,
    pub grid: [Option<i64>; 3],
    pub block: [Option<i64>; 3],
    pub shared_bytes: Option<i64>,
    pub arguments: Vec<Argument>,
}

#[derive(Clone, Copy)]
enum Definition<'a> {
    Value(&'a Node),
    Member(&'a str, &'a Node),
    /// A call, by its id, and the size that it asks for.
    Allocation(usize, &'a Node),
    /// The pointer moves inside its allocation.
    Moved,
    SmCount,
    Unknown,
}

struct Host<'a> {
    variables: &'a [Variable],
    definitions: Vec<Vec<Definition<'a>>>,
    /// References and pointers that stand for one variable all their life.
    aliases: FxHashMap<VariableId, VariableId>,
    reassigned: BTreeSet<VariableId>,
    sms: i64,
}

/// Every launch in `tree`, on a GPU with `sms` SMs.
pub fn calls(tree: &Tree, sms: u32) -> Vec<Call> {
    let mut host = Host {
        variables: &tree.variables,
        definitions: vec![Vec::new(); tree.variables.len()],
        aliases: FxHashMap::default(),
        reassigned: tree.root.all().filter_map(Node::assigned).collect(),
        sms: sms.into(),
    };
    for (id, _) in
        tree.variables.iter().enumerate().filter(|(_, it)| matches!(it.storage, Storage::Parameter(_)))
    {
        host.definitions[id].push(Definition::Unknown);
    }
    host.collect(&tree.root);
    tree.root.all().filter_map(|node| host.call(node)).collect()
}

/// Whether a function whose body is not at hand is known to take its arguments by value.
fn takes_values(name: &str) -> bool {
    let families = ["cuda", "cublas", "curand", "cufft", "checkCuda"];
    families.iter().any(|family| name.starts_with(family))
        || name.ends_with("printf")
        || matches!(name, "free" | "memcpy" | "memmove" | "memset" | "memcmp")
}

impl<'a> Host<'a> {
    /// The variable that a place is.
    fn named(&self, place: &Node) -> Option<VariableId> {
        match place.kind {
            Kind::Variable(id) => Some(id),
            Kind::Index if place.parts[1].is_zero() => self.pointed_at(&place.parts[0]),
            _ => None,
        }
    }

    /// Every variable that a reference to this expression may be bound to.
    fn places(&self, node: &Node) -> Vec<VariableId> {
        let within = |parts: &[Node]| parts.iter().flat_map(|part| self.places(part)).collect();
        match (&node.kind, &node.parts[..]) {
            (Kind::Select, [_, choices @ ..]) => within(choices),
            (Kind::Assign { postfix: false, .. }, [place, _]) | (Kind::Sequence, [.., place]) => {
                self.places(place)
            }
            // A type that is not known may be a reference.
            (Kind::Cast | Kind::List, parts) if node.ty == Type::default() => within(parts),
            _ => self.named(node).into_iter().collect(),
        }
    }

    /// Notes that code which is not seen may assign to this expression.
    fn expose(&mut self, node: &Node) {
        self.places(node).into_iter().for_each(|id| self.definitions[id].push(Definition::Unknown));
    }

    /// The variable that a pointer is the address of.
    fn pointed_at(&self, pointer: &Node) -> Option<VariableId> {
        match pointer.uncast() {
            Node { kind: Kind::Address, parts, .. } => self.named(parts[0].uncast()),
            other => self.aliases.get(&other.variable()?).copied(),
        }
    }

    fn define(&mut self, variable: Option<VariableId>, definition: Definition<'a>) {
        variable.into_iter().for_each(|id| self.definitions[id].push(definition));
    }

    fn collect(&mut self, node: &'a Node) {
        let mut parts = &node.parts[..];
        let pointed_at = parts.first().and_then(|first| self.pointed_at(first));
        match (&node.kind, parts) {
            (&Kind::Declare(id), [value]) => match pointed_at.filter(|_| !self.reassigned.contains(&id)) {
                Some(target) => {
                    self.aliases.insert(id, target);
                    return;
                }
                None => {
                    self.define(Some(id), Definition::Value(value));
                    if self.variables[id].ty == Type::default() && value.ty.is_address() {
                        self.expose(value);
                    }
                }
            },
            (Kind::Assign { operator, .. }, [target, value]) => match (&target.kind, operator) {
                (Kind::Member(name), None) => {
                    self.define(self.named(&target.parts[0]), Definition::Member(name, value))
                }
                (Kind::Member(_), _) => self.define(self.named(&target.parts[0]), Definition::Unknown),
                _ if self.named(target.uncast()).is_none() => self.expose(target),
                (_, None) => self.define(self.named(target.uncast()), Definition::Value(value)),
                _ if target.ty.is_address() => self.define(self.named(target.uncast()), Definition::Moved),
                _ => self.expose(target),
            },
            (Kind::Call(name), [_, size, ..])
                if pointed_at.is_some()
                    && matches!(&**name, "cudaMalloc" | "cudaMallocManaged" | "cudaMallocAsync") =>
            {
                self.define(pointed_at, Definition::Allocation(node.id, size));
                parts = &parts[1..];
            }
            (Kind::Call(name), [_, attribute, _])
                if name == "cudaDeviceGetAttribute"
                    && attribute.kind == Kind::Opaque("`cudaDevAttrMultiProcessorCount`".into()) =>
            {
                return self.define(pointed_at, Definition::SmCount);
            }
            (Kind::Call(name), _) if !takes_values(name) => {
                // Numbers only feed the cost model, where their earlier value is the best guess.
                for id in parts.iter().flat_map(|part| self.places(part)).collect::<Vec<_>>() {
                    if !self.variables[id].ty.is_number() || name == "swap" {
                        self.define(Some(id), Definition::Unknown);
                    }
                }
            }
            // A constructor may keep a reference.
            (Kind::List, _) => {
                parts.iter().filter(|part| part.ty.is_address()).for_each(|part| self.expose(part));
            }
            (Kind::Binary(">>"), [stream, target]) if !stream.ty.is_number() => {
                self.expose(target);
            }
            (Kind::Address, [place]) => self.expose(place.uncast()),
            (Kind::Index, _) if self.named(node).is_some() => return,
            // Any other use of a variable's address lets it be changed unseen.
            _ => self.define(self.pointed_at(node), Definition::Unknown),
        }
        parts.iter().for_each(|part| self.collect(part));
    }

    /// A variable's definitions, without a zero that is only there until the real value comes.
    fn real(&self, id: VariableId) -> Vec<Definition<'a>> {
        let mut all = self.definitions[id].clone();
        if all.len() > 1 && matches!(all[0], Definition::Value(value) if value.is_zero()) {
            all.remove(0);
        }
        all
    }

    fn source(&self, node: &Node) -> Option<VariableId> {
        if let Kind::Inline { result, .. } = node.kind { Some(result) } else { self.named(node) }
    }

    fn integer(&self, node: &Node, budget: &mut u32) -> Option<i64> {
        *budget = budget.checked_sub(1)?;
        let mut part = |at: usize| self.integer(node.parts.get(at)?, budget);
        match &node.kind {
            Kind::Int(value) => Some(*value),
            Kind::Cast => part(0),
            Kind::Unary(operator) => arithmetic::unary(operator, part(0)?),
            // This is nearly always rounded up, to count blocks.
            Kind::Binary("/") if node.ty.is_float() => {
                part(0)?.checked_sub(1)?.checked_div(part(1)?).map(|it| it + 1)
            }
            Kind::Binary(operator) => arithmetic::binary(operator, part(0)?, part(1)?),
            Kind::Float(value) if value.fract() == 0.0 => Some(*value as i64),
            Kind::Intrinsic(Intrinsic::Pure, _) if node.parts.len() == 1 && node.ty.is_float() => part(0),
            Kind::Select => part(0).and_then(|condition| part(if condition != 0 { 1 } else { 2 })),
            Kind::Member(name) if name == "multiProcessorCount" => Some(self.sms),
            Kind::Member(name) => self.shape(&node.parts[0], budget)[axis(name)?],
            Kind::Call(name) if name == ".size" => match self.real(self.named(&node.parts[0])?).first()? {
                Definition::Value(list) if list.kind == Kind::List => {
                    self.integer(list.parts.first()?, budget)
                }
                _ => None,
            },
            _ => match self.real(self.source(node)?)[..] {
                [Definition::Value(value)] => self.integer(value, budget),
                [Definition::SmCount] => Some(self.sms),
                _ => None,
            },
        }
    }

    /// A value as a `dim3`.
    fn shape(&self, node: &Node, budget: &mut u32) -> [Option<i64>; 3] {
        let mut shape = [Some(1); 3];
        match self.source(node).filter(|_| !node.ty.is_number()) {
            _ if *budget == 0 => return [None; 3],
            Some(id) => {
                *budget -= 1;
                for (order, &definition) in self.definitions[id].iter().enumerate() {
                    match definition {
                        Definition::Value(value) if order == 0 => shape = self.shape(value, budget),
                        Definition::Member(name, value) => {
                            axis(name).into_iter().for_each(|axis| shape[axis] = self.integer(value, budget));
                        }
                        _ => shape = [None; 3],
                    }
                }
            }
            None if node.kind == Kind::List => {
                shape
                    .iter_mut()
                    .zip(&node.parts)
                    .for_each(|(extent, part)| *extent = self.integer(part, budget));
            }
            None => shape[0] = self.integer(node, budget),
        }
        shape.map(|extent| extent.filter(|extent| (1..=i32::MAX.into()).contains(extent)))
    }

    /// Each allocation that a pointer may point into, with its size.
    fn allocations(&self, pointer: &'a Node) -> Option<Vec<(usize, Option<i64>)>> {
        let (mut found, mut seen, mut pending) = (Vec::new(), BTreeSet::new(), vec![pointer]);
        while let Some(node) = pending.pop().map(Node::uncast) {
            match (&node.kind, &node.parts[..]) {
                (Kind::Int(0), _) => {}
                _ if node.ty.is_number()
                    && self.source(node).is_none_or(|id| self.variables[id].ty.is_number()) =>
                {
                    return None;
                }
                (Kind::Binary("+" | "-"), [base, _]) | (Kind::Binary("+"), [_, base])
                    if base.ty.is_address() =>
                {
                    pending.push(base)
                }
                (Kind::Address, [element]) if element.kind == Kind::Index => pending.push(&element.parts[0]),
                (Kind::Select, [_, choices @ ..]) => pending.extend(choices),
                _ => {
                    let id = self.source(node).filter(|&id| !self.definitions[id].is_empty())?;
                    for &definition in self.definitions[id].iter().filter(|_| !seen.contains(&id)) {
                        match definition {
                            Definition::Value(value) => pending.push(value),
                            Definition::Allocation(call, size) => {
                                found.push((call, self.integer(size, &mut { BUDGET })))
                            }
                            Definition::Moved => {}
                            _ => return None,
                        }
                    }
                    seen.insert(id);
                }
            }
        }
        Some(found).filter(|found| !found.is_empty() || pointer.is_zero())
    }

    fn call(&self, node: &'a Node) -> Option<Call> {
        let (Kind::Launch(text), [shape, arguments @ ..]) = (&node.kind, &node.parts[..]) else {
            return None;
        };
        let argument = |node: &'a Node| {
            let found = self.allocations(node);
            let sizes: Option<Vec<_>> = found.iter().flatten().map(|(_, bytes)| *bytes).collect();
            let member = |part: &Node| match &part.kind {
                Kind::Member(name) => Some((name.clone(), self.integer(&part.parts[0], &mut { BUDGET })?)),
                _ => None,
            };
            Argument {
                ty: node.ty.clone(),
                members: node.parts.iter().filter_map(member).collect(),
                value: self.integer(node, &mut { BUDGET }),
                bytes: sizes.and_then(|sizes| sizes.into_iter().max()).filter(|&bytes| bytes > 0),
                allocations: found.map(|found| found.into_iter().map(|(call, _)| call).collect()),
            }
        };
        Some(Call {
            text: (**text).clone(),
            grid: self.shape(shape.parts.first()?, &mut { BUDGET }),
            block: self.shape(shape.parts.get(1)?, &mut { BUDGET }),
            shared_bytes: shape.parts.get(2).map_or(Some(0), |bytes| self.integer(bytes, &mut { BUDGET })),
            arguments: arguments.iter().map(argument).collect(),
        })
    }
}

fn axis(name: &str) -> Option<usize> {
    ["x", "y", "z"].iter().position(|axis| *axis == name)
}
