//! Builds a [`Tree`] from the parser's syntax: scopes and statements.

use rustc_hash::{FxHashMap, FxHashSet};

use super::program::{Function, Program, Side};
use super::scope::{Binding, Scope};
use super::{
    Kind, Node, Storage, Syntax, TemplateArgument, Tree, Type, Variable, VariableId, children, field, span,
};
use crate::source::Span;

pub(super) struct Lowering<'a> {
    pub program: &'a Program<'a>,
    pub on_device: bool,
    pub variables: Vec<Variable>,
    /// The current function's names.
    pub scope: Scope<'a>,
    /// Names outside functions, resolved when first used. `None` is unknown, or is being resolved.
    pub globals: FxHashMap<&'a str, Option<Binding<'a>>>,
    /// The declarations of the global variables among them.
    pub prologue: Vec<Node>,
    /// The host's static local variables, by the id of their declarator.
    pub statics: FxHashMap<usize, Binding<'a>>,
    /// The members whose types are being resolved.
    pub resolving: Vec<&'a str>,
    /// The functions being inlined, each with the variable for its result.
    pub calls: Vec<(usize, VariableId)>,
    pub inlined: FxHashSet<usize>,
    /// Functions that may also be called in ways that are not seen.
    pub escaped: FxHashSet<usize>,
    pub nodes: usize,
    pub depth: usize,
}

impl<'a> Program<'a> {
    /// A kernel, for these template arguments and these types of its arguments.
    pub fn kernel(&'a self, kernel: usize, templates: &[TemplateArgument], arguments: &[Type]) -> Tree {
        let mut lowering = Lowering::new(self, true);
        let root = lowering.entry(kernel, templates, arguments);
        lowering.finish(root)
    }

    /// All host code. A function is inlined where it is called, and also stands alone, with unknown
    /// arguments, if it may have other callers.
    pub fn host(&'a self) -> Tree {
        let mut lowering = Lowering::new(self, false);
        let whole_program = !self.named("main").is_empty();
        let private =
            |function: &Function| whole_program || !self.source.find(function.head(), &["static"]).is_empty();
        // Callers follow their callees in a file, so the last function goes first.
        let mut left: Vec<_> =
            (0..self.functions.len()).filter(|&it| self.functions[it].side == Side::Host).collect();
        left.sort_by_key(|&function| self.functions[function].name == "main");
        let mut parts = Vec::new();
        while let Some(at) = left.iter().rposition(|function| {
            let only_seen = lowering.inlined.contains(function) && !lowering.escaped.contains(function);
            !only_seen || !private(&self.functions[*function])
        }) {
            parts.push(lowering.entry(left.remove(at), &[], &[]));
        }
        parts.append(&mut lowering.prologue);
        // Other files may assign a library's globals.
        for global in
            lowering.variables.iter_mut().filter(|it| it.storage == Storage::Global && !whole_program)
        {
            global.storage = Storage::Parameter(0);
        }
        let root = lowering.node(Span::default(), Kind::Sequence, Type::default(), parts);
        lowering.finish(root)
    }
}

impl<'a> Lowering<'a> {
    fn new(program: &'a Program<'a>, on_device: bool) -> Self {
        let (variables, scope, globals, prologue, statics, resolving, calls, inlined, escaped) =
            Default::default();
        Self {
            program,
            on_device,
            variables,
            scope,
            globals,
            prologue,
            statics,
            resolving,
            calls,
            inlined,
            escaped,
            nodes: 0,
            depth: 0,
        }
    }

    fn finish(self, mut root: Node) -> Tree {
        let mut nodes = 0;
        root.number(&mut nodes);
        Tree { root, nodes, variables: self.variables }
    }

    fn entry(&mut self, index: usize, templates: &[TemplateArgument], arguments: &[Type]) -> Node {
        let function = &self.program.functions[index];
        self.scope.truncate(0);
        let parameters = super::program::parameters(function.parameters);
        self.bind_templates(function.templates, &parameters, templates, arguments);
        for (position, parameter) in parameters.into_iter().enumerate() {
            let declared = self.declared(parameter, field(parameter, "declarator"));
            self.bind(parameter, &declared, declared.ty.decayed(), Storage::Parameter(position));
        }
        let result = self.temporary(Type::default());
        self.body(index, result)
    }

    pub fn body(&mut self, index: usize, result: VariableId) -> Node {
        let function = &self.program.functions[index];
        self.calls.push((index, result));
        let body = match field(function.node, "body") {
            Some(body) if !function.node.has_error() => self.statement(body),
            _ => self.opaque(function.node, "code that does not parse"),
        };
        self.calls.pop();
        body
    }

    pub fn node(&mut self, span: Span, kind: Kind, ty: Type, parts: Vec<Node>) -> Node {
        self.nodes += 1;
        Node { id: 0, span, kind, ty, parts }
    }

    pub fn untyped(&mut self, syntax: Syntax, kind: Kind, parts: Vec<Node>) -> Node {
        self.node(span(syntax), kind, Type::default(), parts)
    }

    pub fn int(&mut self, syntax: Syntax, value: i64) -> Node {
        self.constant(span(syntax), value, Type::INT)
    }

    pub fn constant(&mut self, at: Span, value: i64, ty: Type) -> Node {
        self.node(at, Kind::Int(ty.wrap(value)), ty, Vec::new())
    }

    pub fn variable(&mut self, at: Span, id: VariableId) -> Node {
        self.node(at, Kind::Variable(id), self.variables[id].ty.clone(), Vec::new())
    }

    pub fn temporary(&mut self, ty: Type) -> VariableId {
        self.variables.push(Variable {
            name: String::new(),
            ty,
            storage: Storage::Local,
            restrict: false,
            volatile: false,
        });
        self.variables.len() - 1
    }

    /// Stands for `syntax`, and takes the address of every name in it: anything may happen to them.
    pub fn opaque(&mut self, syntax: Syntax<'a>, what: &str) -> Node {
        let (mut parts, mut pending) = (Vec::new(), vec![syntax]);
        while let Some(next) = pending.pop() {
            if next.kind() == "identifier" {
                let name = self.expression(next);
                parts.push(self.untyped(next, Kind::Address, vec![name]));
            }
            pending.extend(children(next));
        }
        self.untyped(syntax, Kind::Opaque(what.into()), parts)
    }

    fn optional(&mut self, parent: Syntax<'a>, name: &str) -> Node {
        match field(parent, name) {
            Some(child) => self.statement(child),
            None => self.untyped(parent, Kind::Sequence, Vec::new()),
        }
    }

    fn condition(&mut self, statement: Syntax<'a>) -> Node {
        let Some(clause) = field(statement, "condition") else { return self.int(statement, 1) };
        match field(clause, "value").filter(|_| clause.kind() == "condition_clause") {
            Some(value) if value.kind() == "declaration" || field(clause, "initializer").is_some() => {
                self.opaque(statement, "a declaration in a condition")
            }
            value => self.expression(value.unwrap_or(clause)),
        }
    }

    pub fn statement(&mut self, syntax: Syntax<'a>) -> Node {
        let names = self.scope.names().len();
        self.depth += 1;
        let (kind, parts) = match syntax.kind() {
            "compound_statement" => (Kind::Block, self.statements(children(syntax))),
            "else_clause" => (Kind::Sequence, self.statements(children(syntax))),
            "expression_statement" => {
                (Kind::Discard, children(syntax).into_iter().map(|it| self.expression(it)).collect())
            }
            "declaration" | "type_definition" | "alias_declaration" | "enum_specifier" => {
                let parts = self.local_declaration(syntax);
                self.depth -= 1;
                return self.untyped(syntax, Kind::Sequence, parts);
            }
            "if_statement" => {
                let condition = self.condition(syntax);
                (
                    Kind::If,
                    vec![
                        condition,
                        self.optional(syntax, "consequence"),
                        self.optional(syntax, "alternative"),
                    ],
                )
            }
            kind @ ("for_statement" | "while_statement" | "do_statement") => {
                let (start, condition) = (self.optional(syntax, "initializer"), self.condition(syntax));
                let parts =
                    vec![start, condition, self.optional(syntax, "update"), self.optional(syntax, "body")];
                (Kind::Loop { tests_first: kind != "do_statement" }, parts)
            }
            "switch_statement" => (Kind::Loop { tests_first: false }, self.switch(syntax)),
            "return_statement" => (Kind::Sequence, self.leave(syntax)),
            "break_statement" => (Kind::Break, Vec::new()),
            "continue_statement" => (Kind::Continue, Vec::new()),
            "static_assert_declaration" => (Kind::Sequence, Vec::new()),
            "for_range_loop" if !self.on_device => {
                let mut parts: Vec<_> =
                    field(syntax, "right").map(|it| self.opaque(it, "a range")).into_iter().collect();
                let declared = self.declared(syntax, field(syntax, "declarator"));
                self.bind(syntax, &declared, Type::default(), Storage::Parameter(0));
                parts.push(self.optional(syntax, "body"));
                (Kind::Sequence, parts)
            }
            // The host's analysis ignores the order of statements.
            "try_statement" | "catch_clause" | "labeled_statement" if !self.on_device => {
                (Kind::Sequence, self.statements(children(syntax)))
            }
            _ => (Kind::Discard, vec![self.expression(syntax)]),
        };
        self.depth -= 1;
        self.scope.truncate(names);
        self.untyped(syntax, kind, parts)
    }

    fn statements(&mut self, list: Vec<Syntax<'a>>) -> Vec<Node> {
        list.into_iter().map(|statement| self.statement(statement)).collect()
    }

    /// A loop that runs once, in which each case may or may not be taken.
    fn switch(&mut self, syntax: Syntax<'a>) -> Vec<Node> {
        let mut cases = Vec::new();
        for case in field(syntax, "body").map(children).unwrap_or_default() {
            if case.kind() != "case_statement"
                || !self.program.source.find(span(case), &["continue"]).is_empty()
            {
                cases.push(self.opaque(case, "a jump into or out of a switch"));
                continue;
            }
            let value = self.condition(syntax);
            let taken = self.untyped(case, Kind::Unary("case"), vec![value]);
            let body = self.statements(children(case).split_off(usize::from(field(case, "value").is_some())));
            let parts = vec![taken, self.untyped(case, Kind::Sequence, body), self.optional(case, "none")];
            cases.push(self.untyped(case, Kind::If, parts));
        }
        let body = self.untyped(syntax, Kind::Sequence, cases);
        vec![self.optional(syntax, "none"), self.int(syntax, 0), self.optional(syntax, "none"), body]
    }

    fn leave(&mut self, syntax: Syntax<'a>) -> Vec<Node> {
        let mut parts = Vec::new();
        if let (Some(value), Some(&(_, result))) = (syntax.named_child(0), self.calls.last()) {
            let target = self.variable(span(syntax), result);
            let value = self.expression(value);
            parts.push(self.untyped(
                syntax,
                Kind::Assign { operator: None, postfix: false },
                vec![target, value],
            ));
        }
        parts.push(self.untyped(syntax, Kind::Return, Vec::new()));
        parts
    }
}
