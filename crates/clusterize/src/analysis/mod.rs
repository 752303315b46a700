//! What kernels and their launches do, as far as it can be proved.

pub mod fact;
mod flow;
mod host;
mod legality;
mod shrink;
mod walk;

pub use flow::{Does, Flow};
pub use host::{Argument, Call, calls};
pub use shrink::Shrinking;

use super::source::Source;
use super::syntax::{Base, Function, Kind, Node, Program, Storage, Tree};

/// A kernel as one launch instantiates it.
pub struct Kernel<'a> {
    pub program: &'a Program<'a>,
    pub function: &'a Function<'a>,
    pub tree: Tree,
    pub flow: Flow,
}

impl<'a> Kernel<'a> {
    pub fn new(program: &'a Program<'a>, index: usize, call: &Call) -> Self {
        let types: Vec<_> = call.arguments.iter().map(|argument| argument.ty.clone()).collect();
        let tree = program.kernel(index, &call.text.templates, &types);
        Self { program, function: &program.functions[index], flow: Flow::of(&tree), tree }
    }

    pub fn source(&self) -> &'a Source {
        self.program.source
    }

    /// The sizes of the floats that it holds or points to.
    pub fn float_sizes(&self) -> impl Iterator<Item = usize> {
        self.tree.variables.iter().filter_map(|variable| match variable.ty.base {
            Base::Float { bytes } => Some(bytes as usize),
            _ => None,
        })
    }

    pub fn path(&self, id: usize) -> Vec<&Node> {
        self.tree.root.path(id)
    }

    pub fn node(&self, id: usize) -> &Node {
        self.path(id).pop().unwrap_or(&self.tree.root)
    }

    /// Whether the value of the expression `id` goes unused.
    pub fn is_discarded(&self, id: usize) -> bool {
        self.path(id).iter().nth_back(1).is_some_and(|parent| parent.kind == Kind::Discard)
    }

    /// If `node` is an integer parameter, or an integer member of one: its position, and how it is written.
    pub fn input(&self, node: &Node) -> Option<(usize, String)> {
        let (object, member) = match &node.kind {
            Kind::Member(name) => (&node.parts[0], format!(".{name}")),
            _ => (node, String::new()),
        };
        let variable = &self.tree.variables[object.variable().filter(|_| node.ty.is_integer())?];
        if let Storage::Parameter(position) = variable.storage {
            Some((position, format!("{}{member}", variable.name)))
        } else {
            None
        }
    }

    /// `cause`, with where `node` is.
    pub fn at(&self, node: &Node, cause: &str) -> String {
        format!("{cause} ({})", self.source().near(node.span))
    }
}
