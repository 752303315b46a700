//! Code that runs without a visible call: overloaded operators, and overloads of the library's functions.
//! It is never inlined, so it must be shown to compute a value from its operands and do nothing else.

use rustc_hash::FxHashSet;

use super::library::{self, Intrinsic};
use super::program::{Definition, Function, Program, Side, parameters};
use super::{Base, Syntax, Tree, Type, children, field, inner, last_name, span};

impl<'a> Program<'a> {
    /// An operator that `kernel`, lowered as `tree`, may call, and that may do more than its sign shows.
    pub fn hidden_operator(&self, kernel: &Function, tree: &Tree) -> Option<&Function<'a>> {
        // The analyses take an enumeration for an integer, with an integer's arithmetic.
        let is_enumeration = |word: &str| {
            self.defined(word).any(|it| matches!(it, Definition::Enumeration | Definition::Enumerator(_)))
        };
        let has_enumerations = self.words(kernel).any(|word| word == "enum" || is_enumeration(word));
        // The library's vectors and halves pass for numbers until a variable holds them.
        let makes_object = |word: &str| ["make_", "2half", "2bfloat"].iter().any(|part| word.contains(part));
        let has_objects = self.words(kernel).any(makes_object)
            || tree.root.all().any(|node| matches!(node.ty.base, Base::Record { .. } | Base::Group));
        let on_device = |function: &Function| {
            function.side == Side::Device || !self.source.find(function.head(), &["constexpr"]).is_empty()
        };
        let mut operators =
            (self.functions.iter().chain(&self.bodiless)).filter(|it| it.is_operator() && on_device(it));
        operators.find(|operator| {
            let takes_enumerations = operator.templates.is_some()
                || self.source.tokens(operator.parameter_list()).iter().any(|it| is_enumeration(&it.text));
            (has_enumerations && takes_enumerations) || (has_objects && !self.only_computes(operator))
        })
    }

    /// Whether a function reads nothing but its operands and constants, and writes at most the target
    /// of an assignment.
    pub(super) fn only_computes(&self, function: &Function<'a>) -> bool {
        let sign = function.name.trim_start_matches("operator").trim();
        let assigns = function.is_operator()
            && (matches!(sign, "++" | "--")
                || sign.ends_with('=') && !matches!(sign, "==" | "!=" | "<=" | ">="));
        let has = |parameter: Syntax, words: &[&str]| !self.source.find(span(parameter), words).is_empty();
        let mut operands = parameters(function.parameters).into_iter().skip(assigns.into());
        if operands.any(|it| has(it, &["&", "&&"]) && !has(it, &["const"])) {
            return false;
        }
        let (mut pending, mut seen) = (vec![function.node], FxHashSet::default());
        while let Some(node) = pending.pop() {
            if !self.is_inert(node) {
                return false;
            }
            pending.extend(children(node));
            if matches!(
                node.kind(),
                "identifier" | "type_identifier" | "field_identifier" | "namespace_identifier"
            ) && seen.insert(self.text(node))
            {
                let name = self.text(node);
                let functions = self.named(name).iter().map(|&index| &self.functions[index]);
                pending.extend(functions.filter(|it| it.side != Side::Kernel).map(|it| it.node));
                pending.extend(self.defined(name).filter_map(Definition::syntax));
            }
        }
        true
    }

    /// Whether this node, apart from its children, touches no memory that threads share.
    fn is_inert(&self, node: Syntax) -> bool {
        let text = self.text(node);
        match node.kind() {
            "pointer_expression"
            | "gnu_asm_expression"
            | "new_expression"
            | "delete_expression"
            | "abstract_reference_declarator"
            | "kernel_call_syntax"
            | "ERROR" => false,
            "field_expression" => field(node, "operator").is_some_and(|it| it.kind() == "."),
            "subscript_expression" => field(node, "argument").is_some_and(|it| self.is_constant_table(it)),
            "call_expression" => field(node, "function").is_some_and(|it| self.is_known_callee(it)),
            "declaration" | "field_declaration" => {
                let says = |words: &[&str]| !self.source.find(span(node), words).is_empty();
                let is_function = self.bodiless.iter().any(|it| it.node == node);
                let is_shared = says(&["static", "extern", "__device__", "__managed__", "__shared__"]);
                !is_function && (!is_shared || says(&["__constant__", "constexpr"]) || self.is_const(node))
            }
            "identifier" => !library::is_parallel(text),
            _ => true,
        }
    }

    fn is_const(&self, declaration: Syntax) -> bool {
        let says = |word| !self.source.find(span(declaration), &[word]).is_empty();
        says("const") && !says("*") && !says("&")
    }

    /// An array outside functions. Its declaration is checked with the other names.
    fn is_constant_table(&self, base: Syntax) -> bool {
        let is_array = |definition| match definition {
            Definition::Declared(declaration, declarator) => {
                let array =
                    if declarator.kind() == "init_declarator" { inner(declarator) } else { Some(declarator) };
                array.is_some_and(|it| it.kind() == "array_declarator")
                    && self.source.find(span(declaration), &["*"]).is_empty()
            }
            _ => false,
        };
        let name = self.text(base);
        let function =
            std::iter::successors(Some(base), Syntax::parent).find(|it| it.kind() == "function_definition");
        // A second mention that is no subscript could be a parameter or a local of the same name.
        let is_shadowed = function.is_some_and(|function| {
            let tokens = self.source.tokens(span(function));
            tokens.windows(2).any(|pair| pair[0].is(name) && !pair[1].is("["))
        });
        !is_shadowed && self.defined(name).next().is_some() && self.defined(name).all(is_array)
    }

    fn is_known_callee(&self, callee: Syntax) -> bool {
        let callee = field(callee, "field").unwrap_or(callee);
        let name = self.text(last_name(callee));
        let is_type = Type::named(name).is_some()
            || self.defined(name).any(|it| matches!(it, Definition::Record(_) | Definition::Alias(_)));
        let is_math = matches!(library::function(name), Some(Intrinsic::Pure | Intrinsic::Transcendental));
        !self.lacks_body(name)
            && (is_type || is_math || name == "static_cast" || !self.named(name).is_empty())
    }
}
