//! Lowering of declarations and types, and the lookup of names.

use super::lower::Lowering;
use super::program::Definition;
use super::qualifier::Qualifier;
use super::scope::Binding;
use super::types::Level;
use super::{
    Base, Kind, Node, Storage, Syntax, Type, Variable, children, field, fields, inner, last_name, span,
};
use crate::source::Span;

/// Definitions may refer to each other this deep.
const DEEPEST: usize = 600;

/// What one declarator declares.
pub(super) struct Declared<'a> {
    pub name: &'a str,
    pub ty: Type,
    pub reference: bool,
    pub restrict: bool,
    /// Its initial value, or what the grammar takes for parameters in `dim3 grid(N)`.
    pub value: Option<Syntax<'a>>,
}

impl<'a> Lowering<'a> {
    /// Whether `word` stands among the specifiers of a declaration.
    pub fn specifies(&self, declaration: Syntax, word: &str) -> bool {
        let end = field(declaration, "declarator").map_or(declaration.end_byte(), |it| it.start_byte());
        !self.program.source.find(Span { start: declaration.start_byte(), end }, &[word]).is_empty()
    }

    /// What a name stands for as it is written. Names outside functions are indexed without their scopes,
    /// so the error has what the last name alone would mean, where the written one may mean something else.
    pub fn resolve(&mut self, written: Syntax<'a>) -> Result<Option<Binding<'a>>, Option<Binding<'a>>> {
        let (name, qualifier) = (self.program.text(last_name(written)), Qualifier::of(self.program, written));
        let found = self.lookup(name, !qualifier.is_empty());
        let in_method = self
            .calls
            .iter()
            .rev()
            .find_map(|&(it, _)| self.program.functions.get(it))
            .is_some_and(|it| it.home != it.scope);
        let certain = match self.program.homes.get(name) {
            _ if qualifier.is_empty() => {
                self.scope.get(name).is_some() || !(in_method && self.program.members.contains_key(name))
            }
            Some(homes) => {
                homes.iter().any(|home| qualifier.reaches(home)) && !self.is_local_scope(&qualifier)
            }
            None => qualifier.reaches_library() || Type::named(name).is_some_and(|ty| ty.base == Base::Group),
        };
        if certain { Ok(found) } else { Err(found) }
    }

    /// Whether a qualifier starts with a template's parameter or a function's own type.
    pub fn is_local_scope(&self, qualifier: &Qualifier) -> bool {
        qualifier.outermost().is_some_and(|scope| self.scope.get(scope).is_some())
    }

    pub fn lookup(&mut self, name: &'a str, qualified: bool) -> Option<Binding<'a>> {
        if let Some(binding) = self.scope.get(name).filter(|_| !qualified) {
            return Some(binding.clone());
        }
        if let Some(known) = self.globals.get(name) {
            return known.clone();
        }
        let definitions = self.program.definitions.get(name).filter(|_| self.depth < DEEPEST)?;
        self.globals.insert(name, None);
        let outer = std::mem::take(&mut self.scope);
        self.depth += 4;
        match definitions[..] {
            // The second is `typedef struct S {} S`.
            [Definition::Record(node)] | [Definition::Declared(..), Definition::Record(node)] => {
                let ty = self.record(node);
                self.scope.define(name, Binding::Type(ty));
            }
            [Definition::Declared(declaration, declarator)] => {
                let declared = self.declare(declaration, declarator, Storage::Global);
                self.prologue.extend(declared);
            }
            [Definition::Alias(node)] => drop(self.local_declaration(node)),
            [Definition::Enumeration] => self.scope.define(name, Binding::Type(Type::INT)),
            [Definition::Enumerator(list)] => self.enumerators(list),
            _ => {}
        }
        self.depth -= 4;
        let found = std::mem::replace(&mut self.scope, outer).get(name).cloned();
        self.globals.insert(name, found.clone());
        found
    }

    /// A structure with member functions or bases could run any code, and stays unknown.
    fn record(&mut self, syntax: Syntax<'a>) -> Type {
        let Some(body) = field(syntax, "body") else { return Type::default() };
        let code = self.program.source.find(span(syntax), &["(", ":", "=", "&"]);
        let mut bytes = code.is_empty().then_some(0);
        for member in children(body) {
            for declarator in fields(member, "declarator") {
                let size = self.declared(member, Some(declarator)).ty.bytes();
                bytes = bytes.zip(size).and_then(|(before, size): (i64, _)| before.checked_add(size));
            }
        }
        bytes
            .and_then(|bytes| bytes.try_into().ok())
            .map_or(Base::Unknown, |bytes| Base::Record { bytes })
            .into()
    }

    /// The type of a structure's member, where all members of that name agree.
    pub fn member_type(&mut self, name: &'a str) -> Option<Type> {
        let members = self.program.members.get(name)?;
        // An extent may mention a member of the same name, as in `int a[sizeof(other.a)]`.
        if self.resolving.contains(&name) || self.depth >= DEEPEST {
            return Some(Type::default());
        }
        self.resolving.push(name);
        let types: Vec<_> = members.iter().map(|&(member, it)| self.declared(member, Some(it)).ty).collect();
        self.resolving.pop();
        Some(types.first().filter(|first| types.iter().all(|ty| ty == *first)).cloned().unwrap_or_default())
    }

    fn enumerators(&mut self, list: Syntax<'a>) {
        let mut next = Some(0);
        for enumerator in children(list) {
            let value = field(enumerator, "value").map_or(next, |value| self.expression(value).constant());
            let binding = value.map_or(Binding::Unsettled, |value| {
                Binding::Constant(
                    value,
                    Type::integer(if i32::try_from(value).is_ok() { 4 } else { 8 }, true),
                )
            });
            self.scope.define(self.program.text(last_name(enumerator)), binding);
            next = value.and_then(|value| value.checked_add(1));
        }
    }

    /// The type that a specifier or a name stands for, if it is one.
    pub fn named_type(&mut self, syntax: Syntax<'a>) -> Option<Type> {
        if syntax.kind() == "type_descriptor" {
            let named = field(syntax, "type").and_then(|it| self.named_type(it));
            return named.map(|_| self.declared(syntax, field(syntax, "declarator")).ty);
        }
        let name = self.program.text(last_name(syntax));
        match self.resolve(syntax).ok()? {
            Some(Binding::Type(ty)) => Some(ty),
            Some(_) => None,
            None if field(syntax, "body").is_some() => Some(self.record(syntax)),
            None => Type::named(name),
        }
    }

    /// Whether a written type, or one in a list, is a reference.
    pub fn is_reference(&self, ty: Syntax) -> bool {
        !self.program.source.find(span(ty), &["&", "&&"]).is_empty()
    }

    pub fn declared(&mut self, declaration: Syntax<'a>, declarator: Option<Syntax<'a>>) -> Declared<'a> {
        let ty = field(declaration, "type").and_then(|it| self.named_type(it)).unwrap_or_default();
        let mut declared = Declared { name: "", ty, reference: false, restrict: false, value: None };
        for part in std::iter::successors(declarator, |&outer| inner(outer)) {
            match part.kind().trim_start_matches("abstract_") {
                "init_declarator" => declared.value = field(part, "value"),
                "function_declarator" => declared.value = field(part, "parameters"),
                "pointer_declarator" => {
                    declared.ty.levels.push(Level::Pointer);
                    declared.restrict |=
                        self.specifies(part, "__restrict__") || self.specifies(part, "__restrict");
                }
                "array_declarator" => {
                    let extent = field(part, "size").and_then(|size| self.expression(size).constant());
                    declared.ty.levels.push(Level::Array(extent));
                }
                "reference_declarator" => declared.reference = true,
                "identifier" | "type_identifier" | "field_identifier" => {
                    declared.name = self.program.text(part)
                }
                _ => {}
            }
        }
        declared
    }

    /// Makes the variable of a declaration, and brings its name into scope.
    pub fn bind(
        &mut self,
        declaration: Syntax,
        declared: &Declared<'a>,
        ty: Type,
        storage: Storage,
    ) -> usize {
        let (id, volatile) = (self.variables.len(), self.specifies(declaration, "volatile"));
        let ty = if declared.reference { ty.with(Level::Pointer) } else { ty };
        self.variables.push(Variable {
            name: declared.name.into(),
            ty,
            storage,
            restrict: declared.restrict,
            volatile,
        });
        self.scope.define(
            declared.name,
            if declared.reference { Binding::Reference(id) } else { Binding::Variable(id) },
        );
        id
    }

    pub fn local_declaration(&mut self, syntax: Syntax<'a>) -> Vec<Node> {
        match (syntax.kind(), field(syntax, "name"), field(syntax, "type")) {
            ("enum_specifier", ..) => {
                field(syntax, "body").into_iter().for_each(|list| self.enumerators(list))
            }
            ("alias_declaration", Some(name), Some(ty)) => {
                let ty = self.named_type(ty).filter(|_| !self.is_reference(ty)).unwrap_or_default();
                self.scope.define(self.program.text(name), Binding::Type(ty));
            }
            _ => {}
        }
        fields(syntax, "declarator")
            .into_iter()
            .filter_map(|it| self.declare(syntax, it, Storage::Local))
            .collect()
    }

    fn declare(&mut self, declaration: Syntax<'a>, declarator: Syntax<'a>, storage: Storage) -> Option<Node> {
        let declared = self.declared(declaration, Some(declarator));
        if declaration.kind() == "type_definition" {
            // A type cannot record that it is a reference, so such a one stays unknown.
            self.scope.define(
                declared.name,
                Binding::Type(if declared.reference { Type::default() } else { declared.ty }),
            );
            return None;
        }
        let says = |word| self.specifies(declaration, word);
        let storage = match (says("__shared__"), says("extern")) {
            (true, true) => Storage::DynamicShared,
            (true, false) => Storage::Shared,
            _ => storage,
        };
        // In `static const T* p`, the pointer can change.
        let fixed =
            says("constexpr") || (says("const") && declared.ty.levels.last() != Some(&Level::Pointer));
        if storage != Storage::Local || fixed || !(says("static") || says("extern")) {
            return Some(self.create(declaration, declarator, declared, storage));
        }
        if self.on_device {
            return Some(self.opaque(declaration, "a static variable"));
        }
        // It is one variable however often its function is inlined.
        let name = declared.name;
        let known = if says("extern") {
            self.lookup(name, true)
        } else {
            self.statics.get(&declarator.id()).cloned()
        };
        if let Some(binding) = known {
            self.scope.define(name, binding.clone());
            // Any of the calls may be the one that initialises it.
            let Binding::Variable(id) = binding else { return None };
            let value = self.expression(declared.value.filter(|_| declared.ty.is_address())?);
            return Some(self.set(id, value));
        }
        let first = self.create(declaration, declarator, declared, storage);
        self.statics.extend(self.scope.get(name).map(|binding| (declarator.id(), binding.clone())));
        Some(first)
    }

    /// Makes a new variable or object.
    fn create(
        &mut self,
        declaration: Syntax<'a>,
        declarator: Syntax<'a>,
        declared: Declared<'a>,
        storage: Storage,
    ) -> Node {
        let mut value = declared.value.map(|value| self.expression(value));
        if !self.on_device
            && storage == Storage::Local
            && let Some(object) = self.declare_object(declaration, &declared, value.as_ref())
        {
            return object;
        }
        if let Some(list) = value.as_mut().filter(|list| list.kind == Kind::List && list.parts.len() < 2)
            && (declared.ty.is_number() || declared.ty.decayed() == declared.ty && declared.ty.is_address())
        {
            value = Some(list.parts.pop().unwrap_or_else(|| self.int(declarator, 0)));
        }
        self.initialise(declaration, declared, value, storage)
    }

    /// Declares a variable or a parameter with its first value.
    pub fn initialise(
        &mut self,
        declaration: Syntax<'a>,
        mut declared: Declared<'a>,
        mut value: Option<Node>,
        storage: Storage,
    ) -> Node {
        let fixed = self.specifies(declaration, "const") || self.specifies(declaration, "constexpr");
        let mut ty = declared.ty.clone();
        if let Some(value) = value.as_ref().filter(|_| self.specifies(declaration, "auto")) {
            ty = if declared.reference { value.ty.clone() } else { value.ty.decayed() };
        }
        let constant = value.as_ref().and_then(Node::constant).filter(|_| fixed && ty.is_integer());
        if let Some(constant) = constant.filter(|_| ty.bytes() >= Some(4)) {
            self.scope.define(declared.name, Binding::Constant(constant, ty));
            return self.untyped(declaration, Kind::Sequence, Vec::new());
        }
        let is_named = |value: &Node| matches!(value.kind, Kind::Variable(_) | Kind::Index | Kind::Member(_));
        // A choice of places is a place too. For the length of a call, its value will do.
        let is_local = declaration.kind() == "declaration";
        let is_place = |value: &Node| {
            is_named(value)
                || (is_local && value.kind == Kind::Select && value.parts[1..].iter().all(is_named))
        };
        declared.reference &=
            ty.base != Base::Group && value.as_ref().is_none_or(|value| !fixed || is_place(value));
        if declared.reference {
            value = value.map(|value| self.address(value));
        }
        let id = self.bind(declaration, &declared, ty, storage);
        self.untyped(declaration, Kind::Declare(id), value.into_iter().collect())
    }

    pub fn address(&mut self, place: Node) -> Node {
        self.node(place.span, Kind::Address, place.ty.clone().with(Level::Pointer), vec![place])
    }
}
