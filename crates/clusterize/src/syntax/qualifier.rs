//! The scopes written before a name, as in `a::b::name`.

use super::program::Program;
use super::{Syntax, field, inner};

/// The scopes before a name, outermost first. A leading `::` is an empty one.
pub(super) struct Qualifier<'a>(Vec<&'a str>);

impl<'a> Qualifier<'a> {
    /// Of a name or of a declarator.
    pub fn of(program: &Program<'a>, name: Syntax) -> Self {
        let parts = std::iter::successors(Some(name), |&outer| field(outer, "name").or_else(|| inner(outer)));
        let scope = |part| field(part, "scope").map_or("", |scope| program.text(scope));
        Self(parts.filter(|part| part.kind() == "qualified_identifier").map(scope).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn outermost(&self) -> Option<&'a str> {
        self.0.first().copied()
    }

    /// As scopes are recorded: `a::b::`.
    pub fn path(&self) -> String {
        self.0.iter().flat_map(|scope| [scope, "::"]).collect()
    }

    /// Whether it can lead to something that is defined in `scope`.
    pub fn reaches(&self, scope: &str) -> bool {
        let named: Vec<_> = scope.split("::").filter(|part| !part.is_empty()).collect();
        match &self.0[..] {
            ["", path @ ..] => named == path,
            path => named.ends_with(path),
        }
    }

    /// Whether it can lead to the names of C and CUDA.
    pub fn reaches_library(&self) -> bool {
        self.0.last().is_none_or(|scope| matches!(*scope, "" | "std"))
    }
}
