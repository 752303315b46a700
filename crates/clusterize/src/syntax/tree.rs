//! The tree that the analyses read: names resolved, constants folded and calls inlined.

use super::library::Intrinsic;
use super::types::Type;
use crate::source::Span;

/// An index into [`Tree::variables`].
pub type VariableId = usize;

/// Where a variable lives.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Storage {
    Local,
    /// The parameter at this position of the function that the tree starts from.
    Parameter(usize),
    Shared,
    /// `extern __shared__`: all such arrays start at one address.
    DynamicShared,
    /// Outside any function.
    Global,
}

#[derive(Debug, Clone)]
pub struct Variable {
    pub name: String,
    pub ty: Type,
    pub storage: Storage,
    pub restrict: bool,
    pub volatile: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Builtin {
    ThreadIdx,
    BlockIdx,
    BlockDim,
    GridDim,
}

/// The text of a launch, `name<types><<<shape>>>(arguments)`.
#[derive(Debug, Clone, PartialEq)]
pub struct LaunchText {
    pub name: Span,
    pub open: Span,
    pub close: Span,
    pub parenthesis: Span,
    pub templates: Vec<TemplateArgument>,
    /// The name can only mean a kernel that is defined here: no pointer, and nothing in another scope.
    pub resolved: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub enum TemplateArgument {
    Type(Type),
    Value(Option<i64>),
}

/// What a node does with its parts, which are listed in brackets.
#[derive(Debug, Clone, PartialEq)]
pub enum Kind {
    Int(i64),
    Float(f64),
    /// A constant whose value is not known, as it is written.
    Symbol(String),
    Variable(VariableId),
    /// With its axis.
    Builtin(Builtin, usize),
    Unary(&'static str),
    Binary(&'static str),
    /// \[target, value\], with the operator of a compound assignment. `postfix` yields the old value.
    Assign {
        operator: Option<&'static str>,
        postfix: bool,
    },
    /// \[condition, then, otherwise\]
    Select,
    /// \[pointer, index\]; also `*p` and `p->`.
    Index,
    Address,
    Member(String),
    Cast,
    /// Braces, or a constructor's arguments.
    List,
    /// A function of CUDA or C, and the span of its name. \[arguments\]
    Intrinsic(Intrinsic, Span),
    /// A function whose body is not at hand. \[arguments\]
    Call(String),
    /// \[a declaration for each parameter, body\]
    Inline {
        function: usize,
        qualified: bool,
        result: VariableId,
    },
    /// \[list of the shape, arguments\]
    Launch(Box<LaunchText>),
    /// Something that is not understood, in words. \[what it mentions\]
    Opaque(String),
    /// \[initial value, if any\]
    Declare(VariableId),
    /// \[an expression whose value is not used\]
    Discard,
    /// Statements in braces.
    Block,
    /// Parts in order, with the value of the last.
    Sequence,
    /// \[condition, then, otherwise\]
    If,
    /// \[start, condition, step, body\]
    Loop {
        tests_first: bool,
    },
    Return,
    Break,
    Continue,
}

/// An expression or a statement.
#[derive(Debug, Clone)]
pub struct Node {
    /// Unique in its tree. Nodes of a function that is inlined twice share spans, but not this.
    pub id: usize,
    pub span: Span,
    pub kind: Kind,
    pub ty: Type,
    pub parts: Vec<Node>,
}

impl Node {
    /// This node and all below it, in source order.
    pub fn all(&self) -> impl Iterator<Item = &Node> {
        let mut pending = vec![self];
        std::iter::from_fn(move || pending.pop().inspect(|node| pending.extend(node.parts.iter().rev())))
    }

    /// The nodes from this one down to the one with `id`.
    pub fn path(&self, id: usize) -> Vec<&Node> {
        let mut path = vec![self];
        let mut node = self;
        while let Some(part) = node.parts.iter().find(|part| node.id != id && part.contains(id)) {
            path.push(part);
            node = part;
        }
        path
    }

    /// Ids are given in source order, so those of a node and all below it form a range.
    pub fn last_id(&self) -> usize {
        self.parts.last().map_or(self.id, Node::last_id)
    }

    pub fn contains(&self, id: usize) -> bool {
        (self.id..=self.last_id()).contains(&id)
    }

    pub fn constant(&self) -> Option<i64> {
        if let Kind::Int(value) = self.kind { Some(value) } else { None }
    }

    pub fn is_zero(&self) -> bool {
        self.uncast().kind == Kind::Int(0) || self.uncast().kind == Kind::Float(0.0)
    }

    pub fn variable(&self) -> Option<VariableId> {
        if let Kind::Variable(id) = self.kind { Some(id) } else { None }
    }

    pub fn intrinsic(&self) -> Option<Intrinsic> {
        if let Kind::Intrinsic(intrinsic, _) = self.kind { Some(intrinsic) } else { None }
    }

    pub fn uncast(&self) -> &Node {
        if self.kind == Kind::Cast { self.parts[0].uncast() } else { self }
    }

    /// The variable that this is, or is a member of.
    pub fn object(&self) -> Option<VariableId> {
        if let Kind::Member(_) = self.kind { self.parts[0].object() } else { self.variable() }
    }

    /// The variable that this assigns, in whole or in part.
    pub fn assigned(&self) -> Option<VariableId> {
        self.parts.first().filter(|_| matches!(self.kind, Kind::Assign { .. }))?.object()
    }

    /// Whether evaluating it more or less often changes nothing.
    pub fn is_pure(&self) -> bool {
        self.all().all(|node| match node.kind {
            Kind::Assign { .. } | Kind::Inline { .. } => false,
            Kind::Intrinsic(does, _) => {
                matches!(does, Intrinsic::Pure | Intrinsic::Transcendental | Intrinsic::Rank)
                    && !node.parts.iter().any(|part| part.ty.is_address())
            }
            _ => true,
        })
    }

    /// Whether threads wait for each other anywhere in it.
    pub fn has_exchange(&self) -> bool {
        use Intrinsic::{Barrier, Collective, Shuffle};
        self.all().any(|node| matches!(node.intrinsic(), Some(Barrier | Collective | Shuffle(_))))
    }

    /// Whether it leaves the function that it is in, or a loop around it.
    pub fn jumps_out(&self) -> bool {
        self.jumps(true)
    }

    fn jumps(&self, breaks: bool) -> bool {
        match self.kind {
            Kind::Return => true,
            Kind::Break | Kind::Continue => breaks,
            Kind::Inline { .. } => false,
            Kind::Loop { .. } => self.parts.iter().any(|part| part.jumps(false)),
            _ => self.parts.iter().any(|part| part.jumps(breaks)),
        }
    }

    /// Whether two expressions are written alike, over the same variables.
    pub fn same(&self, other: &Node) -> bool {
        self.kind == other.kind
            && self.ty == other.ty
            && self.parts.len() == other.parts.len()
            && self.parts.iter().zip(&other.parts).all(|(left, right)| left.same(right))
    }

    pub(super) fn number(&mut self, next: &mut usize) {
        self.id = *next;
        *next += 1;
        self.parts.iter_mut().for_each(|part| part.number(next));
    }
}

/// A kernel, or all of the host's code.
#[derive(Debug)]
pub struct Tree {
    pub root: Node,
    pub nodes: usize,
    pub variables: Vec<Variable>,
}

impl Tree {
    /// Each parameter's position, id and description.
    pub fn parameters(&self) -> impl Iterator<Item = (usize, VariableId, &Variable)> {
        self.variables.iter().enumerate().filter_map(|(id, variable)| match variable.storage {
            Storage::Parameter(position) => Some((position, id, variable)),
            _ => None,
        })
    }
}
