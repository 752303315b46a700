//! An index of what a translation unit defines.

use rustc_hash::{FxHashMap, FxHashSet};

use super::qualifier::Qualifier;
use super::{Syntax, children, field, fields, inner, last_name, span};
use crate::source::{Source, Span};

/// Nesting beyond this is not analysed, which bounds every recursion over the tree.
const DEEPEST: u32 = 400;

/// Where a function runs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Side {
    Host,
    /// With or without `__host__`.
    Device,
    Kernel,
}

/// A function's definition or its prototype.
pub struct Function<'a> {
    pub name: String,
    pub side: Side,
    /// With its template header.
    pub span: Span,
    pub name_span: Span,
    /// The enclosing namespaces.
    pub scope: String,
    /// It lies in an `extern "C"` block.
    pub c_linkage: bool,
    /// Its name alone does not call it: a member, an operator or a specialisation.
    pub special: bool,
    /// Its namespaces and structures.
    pub(super) home: String,
    pub(super) node: Syntax<'a>,
    pub(super) parameters: Syntax<'a>,
    pub(super) templates: Option<Syntax<'a>>,
}

impl Function<'_> {
    pub(super) fn is_operator(&self) -> bool {
        self.name
            .strip_prefix("operator")
            .is_some_and(|sign| !sign.starts_with(|c: char| c.is_alphanumeric() || c == '_'))
    }

    /// With the parentheses.
    pub fn parameter_list(&self) -> Span {
        span(self.parameters)
    }

    /// With the angle brackets.
    pub fn template_list(&self) -> Option<Span> {
        self.templates.map(span)
    }

    pub fn body(&self) -> Span {
        field(self.node, "body").map(span).unwrap_or_default()
    }

    /// From its start to its name.
    pub fn head(&self) -> Span {
        Span { start: self.span.start, end: self.name_span.start }
    }

    pub fn launch_bounds(&self) -> Option<Span> {
        children(self.node).into_iter().find(|child| child.kind() == "launch_bounds").map(span)
    }

    /// The names of its template's parameters, then of its own; `None` if one has no name or is a pack.
    pub fn names(&self) -> Option<[Vec<Span>; 2]> {
        let names = |list: Option<Syntax>| -> Option<Vec<Span>> {
            let parameters = list.map(parameters).unwrap_or_default();
            parameters.into_iter().map(|parameter| parameter_name(parameter).map(span)).collect()
        };
        Some([names(self.templates)?, names(Some(self.parameters))?])
    }
}

/// The entries of a parameter list, without a lone `void`.
pub(super) fn parameters(list: Syntax) -> Vec<Syntax> {
    let void = |entry: &Syntax| entry.kind() == "parameter_declaration" && entry.child_count() == 1;
    let entries = children(list);
    if entries.len() == 1 && void(&entries[0]) && entries[0].byte_range().len() == 4 {
        Vec::new()
    } else {
        entries
    }
}

pub(super) fn parameter_name(parameter: Syntax) -> Option<Syntax> {
    let name = match parameter.kind() {
        "type_parameter_declaration" => parameter.named_child(0)?,
        kind if kind.starts_with("variadic") => return None,
        _ => last_name(parameter),
    };
    matches!(name.kind(), "identifier" | "type_identifier").then_some(name)
}

/// What a name outside any function stands for.
#[derive(Clone, Copy)]
pub(super) enum Definition<'a> {
    /// A declaration and one of its declarators.
    Declared(Syntax<'a>, Syntax<'a>),
    Alias(Syntax<'a>),
    Record(Syntax<'a>),
    Enumeration,
    /// The list that it is in.
    Enumerator(Syntax<'a>),
}

impl<'a> Definition<'a> {
    /// The code that using the name may run or read.
    pub(super) fn syntax(self) -> Option<Syntax<'a>> {
        match self {
            Self::Declared(node, _) | Self::Alias(node) | Self::Record(node) => Some(node),
            Self::Enumeration | Self::Enumerator(_) => None,
        }
    }
}

/// A parsed translation unit.
pub struct Program<'a> {
    pub source: &'a Source,
    pub functions: Vec<Function<'a>>,
    /// Of kernels.
    pub prototypes: Vec<Function<'a>>,
    /// The prototypes, of any function, that no definition here matches.
    pub(super) bodiless: Vec<Function<'a>>,
    pub(super) by_name: FxHashMap<String, Vec<usize>>,
    pub(super) definitions: FxHashMap<&'a str, Vec<Definition<'a>>>,
    /// The scopes in which each of those names is defined.
    pub(super) homes: FxHashMap<&'a str, Vec<String>>,
    /// The members of all structures.
    pub(super) members: FxHashMap<&'a str, Vec<(Syntax<'a>, Syntax<'a>)>>,
}

#[derive(Clone, Default)]
struct Context<'a> {
    scope: String,
    /// The enclosing structures.
    records: String,
    c_linkage: bool,
    member: bool,
    template: Option<Syntax<'a>>,
}

impl<'a> Program<'a> {
    /// Parses `source`. The error says where the input does not parse.
    pub fn parse(source: &Source) -> Result<tree_sitter::Tree, String> {
        source.fault.clone().map_or(Ok(()), Err)?;
        let mut parser = tree_sitter::Parser::new();
        parser.set_language(&tree_sitter_cuda::LANGUAGE.into()).map_err(|cause| cause.to_string())?;
        let tree = parser.parse(&source.expanded, None).ok_or("the parser stopped")?;
        first_fault(source, tree.root_node()).map_or(Ok(()), Err)?;
        Ok(tree)
    }

    pub fn new(source: &'a Source, tree: &'a tree_sitter::Tree) -> Self {
        let (functions, prototypes, bodiless, by_name, definitions, homes, members) = Default::default();
        let mut program =
            Self { source, functions, prototypes, bodiless, by_name, definitions, homes, members };
        program.index(tree.root_node(), &Context::default());
        let mut declared = std::mem::take(&mut program.bodiless);
        declared.retain(|prototype| {
            let mut definitions = program.named(&prototype.name).iter().map(|&it| &program.functions[it]);
            !definitions
                .any(|it| it.home == prototype.home && program.signature(it) == program.signature(prototype))
        });
        program.bodiless = declared;
        program
    }

    pub(super) fn text(&self, node: Syntax) -> &'a str {
        self.source.text(span(node))
    }

    /// The functions of this name.
    pub fn named(&self, name: &str) -> &[usize] {
        self.by_name.get(name).map_or(&[], Vec::as_slice)
    }

    /// Whether a function of this name is declared here and defined elsewhere.
    pub(super) fn lacks_body(&self, name: &str) -> bool {
        self.bodiless.iter().any(|it| it.name == name)
    }

    /// Each parameter's type, and how many pointers, references and extents follow it.
    fn signature(&self, function: &Function) -> Vec<(&'a str, usize)> {
        let describe = |parameter| {
            let declarators = std::iter::successors(field(parameter, "declarator"), |&outer| inner(outer));
            let ty = field(parameter, "type").map_or("", |ty| self.text(ty));
            (ty, declarators.filter(|it| it.kind().ends_with("declarator")).count())
        };
        parameters(function.parameters).into_iter().map(describe).collect()
    }

    /// All that a name stands for outside functions.
    pub(super) fn defined(&self, name: &str) -> impl Iterator<Item = Definition<'a>> {
        self.definitions.get(name).into_iter().flatten().copied()
    }

    /// The tokens of a function, and of the device functions that it may call.
    pub(super) fn words(&self, function: &Function) -> impl Iterator<Item = &'a str> {
        let (source, mut seen) = (self.source, FxHashSet::default());
        let mut pending = Vec::from_iter(source.tokens(function.span));
        std::iter::from_fn(move || {
            let word = &*pending.pop()?.text;
            if !self.named(word).is_empty() && seen.insert(word) {
                let called = self.named(word).iter().map(|&index| &self.functions[index]);
                pending.extend(
                    called.filter(|it| it.side == Side::Device).flat_map(|it| source.tokens(it.span)),
                );
            }
            Some(word)
        })
    }

    fn home(&self, name: Syntax, context: &Context) -> String {
        format!("{}{}{}", context.scope, context.records, Qualifier::of(self, name).path())
    }

    fn define(&mut self, written: Syntax, context: &Context, definition: Definition<'a>) {
        let (name, home) = (self.text(last_name(written)), self.home(written, context));
        self.definitions.entry(name).or_default().push(definition);
        self.homes.entry(name).or_default().push(home);
    }

    fn index(&mut self, node: Syntax<'a>, context: &Context<'a>) {
        let mut context = context.clone();
        let name = field(node, "name");
        match node.kind() {
            "function_definition" => {
                if let Some(function) = self.function(node, &context) {
                    self.by_name.entry(function.name.clone()).or_default().push(self.functions.len());
                    self.functions.push(function);
                }
                return;
            }
            "declaration" | "type_definition" | "field_declaration" => {
                let prototype = self.function(node, &context);
                self.prototypes.extend(prototype.filter(|function| function.side == Side::Kernel));
                let callable = self.function(node, &context).filter(|it| self.is_prototype(it));
                self.bodiless.extend(callable);
                for declarator in fields(node, "declarator") {
                    let name = last_name(declarator);
                    if context.member {
                        self.members.entry(self.text(name)).or_default().push((node, declarator));
                    } else if function_declarator(declarator).is_none() {
                        self.define(declarator, &context, Definition::Declared(node, declarator));
                    }
                }
            }
            "alias_declaration" => {
                name.into_iter().for_each(|name| self.define(name, &context, Definition::Alias(node)))
            }
            "struct_specifier" | "class_specifier" | "union_specifier" if field(node, "body").is_some() => {
                name.into_iter().for_each(|name| self.define(name, &context, Definition::Record(node)));
                context.records += &format!("{}::", name.map_or("", |name| self.text(name)));
                context = Context { member: true, template: None, ..context };
            }
            "enum_specifier" => {
                let Some(list) = field(node, "body") else { return };
                name.into_iter().for_each(|name| self.define(name, &context, Definition::Enumeration));
                let own =
                    format!("{}{}{}::", context.scope, context.records, name.map_or("", |it| self.text(it)));
                for enumerator in children(list) {
                    self.define(enumerator, &context, Definition::Enumerator(list));
                    self.homes.entry(self.text(last_name(enumerator))).or_default().push(own.clone());
                }
                return;
            }
            "namespace_definition" => {
                context.scope += &format!("{}::", name.map_or("", |name| self.text(name)))
            }
            "linkage_specification" => {
                context.c_linkage |=
                    field(node, "body").is_some_and(|body| body.kind() == "declaration_list");
            }
            "template_declaration" => context.template = Some(node),
            "translation_unit"
            | "declaration_list"
            | "field_declaration_list"
            | "friend_declaration"
            | "ERROR" => {}
            _ => return,
        }
        children(node).into_iter().for_each(|child| self.index(child, &context));
    }

    /// The grammar gives a type's definition and a pointer to a function the same shape.
    fn is_prototype(&self, function: &Function) -> bool {
        let written = function.parameters.parent().and_then(inner);
        function.node.kind() != "type_definition"
            && written.is_some_and(|it| it.kind() != "parenthesized_declarator")
    }

    fn function(&self, node: Syntax<'a>, context: &Context<'a>) -> Option<Function<'a>> {
        let declarator = function_declarator(field(node, "declarator")?)?;
        let (written, name) = (inner(declarator)?, last_name(declarator));
        let head = Span { start: node.start_byte(), end: declarator.start_byte() };
        let has = |word| !self.source.find(head, &[word]).is_empty();
        let templates = context.template.and_then(|template| field(template, "parameters"));
        Some(Function {
            name: self.text(name).into(),
            side: match (has("__global__"), has("__device__")) {
                (true, _) => Side::Kernel,
                (_, true) => Side::Device,
                _ => Side::Host,
            },
            span: span(context.template.unwrap_or(node)),
            name_span: span(name),
            scope: context.scope.clone(),
            c_linkage: context.c_linkage,
            special: context.member
                || written.kind() != "identifier"
                || templates.is_some_and(|list| list.named_child_count() == 0),
            home: self.home(written, context),
            node,
            parameters: field(declarator, "parameters")?,
            templates,
        })
    }
}

fn function_declarator(declarator: Syntax) -> Option<Syntax> {
    std::iter::successors(Some(declarator), |&outer| inner(outer))
        .find(|it| it.kind() == "function_declarator")
}

/// The first place where the input does not parse. A header's faults only make its functions unknown.
fn first_fault(source: &Source, root: Syntax) -> Option<String> {
    let (mut cursor, mut depth) = (root.walk(), 0);
    let mut fault = None::<Syntax>;
    loop {
        let node = cursor.node();
        if depth > DEEPEST {
            return Some(format!("{}: the code nests more than {DEEPEST} deep", source.place(span(node))));
        }
        // The grammar asks for a type before the braces of a default argument, `= {}`.
        let missing = node.is_missing() && node.kind() != "type_identifier";
        let last = Span { start: node.end_byte().saturating_sub(1), end: node.end_byte() };
        let in_input = || source.is_in_input(span(node)) || source.is_in_input(last);
        // An error may cover much that is fine, so the innermost one names the place.
        if (node.is_error() || missing)
            && in_input()
            && fault.is_none_or(|outer| span(outer).holds(span(node)))
        {
            fault = Some(node);
        }
        if cursor.goto_first_child() {
            depth += 1;
            continue;
        }
        while !cursor.goto_next_sibling() {
            if !cursor.goto_parent() {
                return fault.map(|node| describe(source, node));
            }
            depth -= 1;
        }
    }
}

fn describe(source: &Source, fault: Syntax) -> String {
    if fault.is_missing() {
        let before = Span { start: 0, end: fault.start_byte() };
        let start = before.end
            - source.tokens(before).last().map_or(0, |token| token.spelling().len().min(before.end));
        return format!("{}: `{}` is missing", source.place(Span { start, end: before.end }), fault.kind());
    }
    let text: String = source.text(span(fault)).chars().filter(|c| !c.is_control()).take(40).collect();
    format!("{}: `{text}` does not parse", source.place(span(fault)))
}
