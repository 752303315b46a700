//! From preprocessed text to the trees that the analyses read.

mod calls;
mod declarations;
mod expressions;
pub mod library;
mod lower;
mod objects;
mod program;
mod purity;
mod qualifier;
mod scope;
mod tree;
mod types;

pub use program::{Function, Program, Side};
pub use tree::*;
pub use types::{Base, Type};

use super::source::Span;

/// A node of the parser's own tree.
type Syntax<'a> = tree_sitter::Node<'a>;

fn span(node: Syntax) -> Span {
    Span { start: node.start_byte(), end: node.end_byte() }
}

fn children(node: Syntax) -> Vec<Syntax> {
    node.named_children(&mut node.walk()).collect()
}

fn field<'a>(node: Syntax<'a>, name: &str) -> Option<Syntax<'a>> {
    node.child_by_field_name(name)
}

fn fields<'a>(node: Syntax<'a>, name: &str) -> Vec<Syntax<'a>> {
    node.children_by_field_name(name, &mut node.walk()).collect()
}

/// The declarator inside a declarator.
fn inner(declarator: Syntax) -> Option<Syntax> {
    let wraps = matches!(declarator.kind(), "reference_declarator" | "parenthesized_declarator");
    if wraps { declarator.named_child(0) } else { field(declarator, "declarator") }
}

/// The last name in `a::b<c>`, or the name that a declarator declares.
fn last_name(mut node: Syntax) -> Syntax {
    while let Some(next) = field(node, "name").or_else(|| inner(node)) {
        node = next;
    }
    node
}
