//! The names that a function sees.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::objects::Object;
use super::{Type, VariableId};

/// What a name stands for.
#[derive(Debug, Clone)]
pub(super) enum Binding<'a> {
    Variable(VariableId),
    /// A variable that holds the address of what the name refers to.
    Reference(VariableId),
    Constant(i64, Type),
    Type(Type),
    Object(Rc<Object<'a>>),
    /// A template's argument that is not known, but is the same for all threads.
    Unsettled,
}

#[derive(Debug, Clone, Default)]
pub(super) struct Scope<'a> {
    /// In the order of their declarations.
    names: Vec<&'a str>,
    /// Innermost last.
    bindings: FxHashMap<&'a str, Vec<Binding<'a>>>,
}

impl<'a> Scope<'a> {
    pub fn define(&mut self, name: &'a str, binding: Binding<'a>) {
        self.names.push(name);
        self.bindings.entry(name).or_default().push(binding);
    }

    pub fn get(&self, name: &str) -> Option<&Binding<'a>> {
        self.bindings.get(name)?.last()
    }

    /// A data member. Members come first in a scope, so this sees past a parameter of the same name.
    pub fn member(&self, name: &str) -> Option<VariableId> {
        if let Binding::Variable(id) = self.bindings.get(name)?.first()? { Some(*id) } else { None }
    }

    pub fn names(&self) -> &[&'a str] {
        &self.names
    }

    /// Forgets all but the first `count` declarations.
    pub fn truncate(&mut self, count: usize) {
        for name in self.names.drain(count..) {
            self.bindings.get_mut(name).and_then(Vec::pop);
        }
    }
}
