//! Local objects in host code. Each data member becomes a variable of its own, and constructors and member
//! functions are inlined, so that pointers can be followed through structures and buffer classes.

use std::rc::Rc;

use super::declarations::Declared;
use super::lower::Lowering;
use super::program::{Definition, parameters};
use super::scope::{Binding, Scope};
use super::types::Level;
use super::{
    Base, Kind, Node, Storage, Syntax, TemplateArgument, Type, children, field, fields, last_name, span,
};
use crate::source::{Span, Token};

const ASSIGN: Kind = Kind::Assign { operator: None, postfix: false };

#[derive(Debug)]
pub(super) struct Object<'a> {
    /// The body of its class; `None` for a `thrust::device_vector`.
    class: Option<Syntax<'a>>,
    ty: Type,
    /// The class's template parameters, then its data members.
    scope: Scope<'a>,
}

impl<'a> Lowering<'a> {
    /// Declares an object, if its class is simple enough and it is no copy of another.
    pub fn declare_object(
        &mut self,
        declaration: Syntax<'a>,
        declared: &Declared<'a>,
        value: Option<&Node>,
    ) -> Option<Node> {
        let written =
            field(declaration, "type").filter(|_| !declared.reference && !declared.ty.is_address())?;
        let arguments =
            value.map_or(Some(&[][..]), |list| (list.kind == Kind::List).then_some(&list.parts[..]))?;
        let (name, given) = (self.program.text(last_name(written)), self.template_arguments(written));
        let outer = std::mem::take(&mut self.scope);
        let made = match self.program.definitions.get(name).map(Vec::as_slice) {
            Some(&[Definition::Record(class)]) => self.construct_object(class, name, &given, arguments),
            None if name == "device_vector" => self.construct_vector(declaration, &given, arguments),
            _ => None,
        };
        let scope = std::mem::replace(&mut self.scope, outer);
        let (class, parts) = made?;
        self.scope.define(
            declared.name,
            Binding::Object(Rc::new(Object { class, ty: declared.ty.clone(), scope })),
        );
        Some(self.untyped(declaration, Kind::Sequence, parts))
    }

    fn construct_object(
        &mut self,
        class: Syntax<'a>,
        name: &str,
        given: &[TemplateArgument],
        arguments: &[Node],
    ) -> Option<(Option<Syntax<'a>>, Vec<Node>)> {
        let plain = class.kind() != "union_specifier"
            && children(class).iter().all(|it| it.kind() != "base_class_clause");
        let body = field(class, "body").filter(|_| plain)?;
        self.bind_templates(class.parent().and_then(|parent| field(parent, "parameters")), &[], given, &[]);
        let (mut parts, mut members) = (Vec::new(), Vec::new());
        for member in children(body).into_iter().filter(|member| member.kind() == "field_declaration") {
            for declarator in fields(member, "declarator") {
                let declared = self.declared(member, Some(declarator));
                if declared.reference || declared.value.is_some() || self.specifies(member, "static") {
                    return None;
                }
                let id = self.bind(member, &declared, declared.ty.clone(), Storage::Local);
                let first = field(member, "default_value").map(|value| self.expression(value));
                parts.extend(first.map(|value| self.set(id, value)));
                members.push(id);
            }
        }
        if self.methods(body, name).next().is_none() {
            let is_copy = matches!(arguments, [only] if !only.ty.is_number() && !only.ty.is_address());
            parts.extend(members.into_iter().zip(arguments).map(|(id, value)| self.set(id, value.clone())));
            return (!is_copy && self.program.source.find(span(body), &[name]).is_empty())
                .then_some((Some(body), parts));
        }
        // A lone argument must be a count, or a container for a constructor that takes one.
        let fits = |this: &Self, constructor: usize| {
            let list = this.program.functions[constructor].parameter_list();
            let takes = |word| !this.program.source.find(list, &[word]).is_empty();
            !takes(name)
                && match arguments {
                    [only] if takes("vector") => only.variable().is_some() && !only.ty.is_number(),
                    [only] => {
                        only.ty.is_number() || matches!(&only.kind, Kind::Call(name) if name == ".size")
                    }
                    _ => true,
                }
        };
        let constructors: Vec<_> = self.methods(body, name).filter(|&it| fits(self, it)).collect();
        let scope = self.scope.clone();
        parts.push(self.inline_method(body, &constructors, scope, arguments.to_vec())?);
        Some((Some(body), parts))
    }

    /// A vector owns its memory, unless vectors may trade theirs.
    fn construct_vector(
        &mut self,
        at: Syntax<'a>,
        given: &[TemplateArgument],
        arguments: &[Node],
    ) -> Option<(Option<Syntax<'a>>, Vec<Node>)> {
        let [TemplateArgument::Type(element)] = given else { return None };
        let id = self.temporary(element.clone().with(Level::Pointer));
        self.scope.define("data", Binding::Variable(id));
        let count = arguments.first().filter(|count| count.ty.is_number()).cloned();
        let (count, each) = (count.unwrap_or_else(|| self.unsettled(at)), self.int(at, element.bytes()?));
        let pointer = self.variable(span(at), id);
        let parts = vec![self.address(pointer), self.binary(span(at), "*", count, each)];
        let allocation = self.untyped(at, Kind::Call("cudaMalloc".into()), parts);
        (!self.program.source.mentions(&["swap", "move"])).then(|| (None, vec![allocation]))
    }

    fn methods<'s>(&'s self, class: Syntax<'a>, name: &str) -> impl Iterator<Item = usize> + use<'s, 'a> {
        self.program
            .named(name)
            .iter()
            .copied()
            .filter(move |&it| span(class).holds(self.program.functions[it].span))
    }

    /// Inlines the one of `methods` that takes `arguments`, unless it may reach the object in other ways.
    fn inline_method(
        &mut self,
        class: Syntax<'a>,
        methods: &[usize],
        scope: Scope<'a>,
        arguments: Vec<Node>,
    ) -> Option<Node> {
        let [index] =
            methods.iter().copied().filter(|&it| self.takes(it, arguments.len())).collect::<Vec<_>>()[..]
        else {
            return None;
        };
        let method = &self.program.functions[index];
        let code =
            self.program.source.tokens(Span { start: method.parameter_list().end, end: method.span.end });
        let reaches = |pair: &[Token]| {
            pair[1].is("this") || (!pair[0].is(".") && self.methods(class, &pair[1].text).next().is_some())
        };
        (!code.windows(2).any(reaches) && self.may_inline(index))
            .then(|| self.inline(method.node, index, scope, &[], arguments))
    }

    /// The assignments that a constructor makes before its body.
    pub fn member_initialisers(&mut self, function: Syntax<'a>) -> Vec<Node> {
        let lists = children(function).into_iter().filter(|child| child.kind() == "field_initializer_list");
        let initialiser = |entry: Syntax<'a>| {
            let (name, value) =
                (self.program.text(entry.named_child(0)?), self.expression(entry.named_child(1)?));
            Some(self.set(self.scope.member(name)?, value))
        };
        lists.flat_map(children).filter_map(initialiser).collect()
    }

    pub fn set(&mut self, id: usize, mut value: Node) -> Node {
        if value.kind == Kind::List && value.parts.len() < 2 {
            value = value.parts.pop().unwrap_or(Node { kind: Kind::Int(0), ..value });
        }
        let target = self.variable(value.span, id);
        self.node(value.span, ASSIGN, Type::default(), vec![target, value])
    }

    /// The object that `syntax` names.
    pub fn object(&mut self, syntax: Syntax<'a>) -> Option<Rc<Object<'a>>> {
        let name = (syntax.kind() == "identifier").then(|| self.program.text(syntax))?;
        if let Some(Binding::Object(object)) = self.lookup(name, false) { Some(object) } else { None }
    }

    /// `object.name`.
    pub fn data_member(&mut self, at: Span, object: &Object, name: &str) -> Option<Node> {
        Some(self.variable(at, object.scope.member(name)?))
    }

    /// `object.name(arguments)`.
    pub fn call_method(
        &mut self,
        at: Span,
        object: &Object<'a>,
        name: &str,
        arguments: &[Node],
    ) -> Option<Node> {
        let Some(class) = object.class else { return self.data_member(at, object, name) };
        let methods: Vec<_> = self.methods(class, name).collect();
        self.inline_method(class, &methods, object.scope.clone(), arguments.to_vec())
    }

    /// What an object gives where a pointer is wanted, if its class only has `operator T*() { return member; }`.
    pub fn converted(&mut self, syntax: Syntax<'a>) -> Option<Node> {
        let object = self.object(syntax)?;
        let is_conversion = |it: &Syntax| {
            field(*it, "declarator").is_some_and(|declarator| declarator.kind() == "operator_cast")
        };
        let bodies = children(object.class?)
            .into_iter()
            .filter(is_conversion)
            .map(|it| Some(self.program.source.tokens(span(field(it, "body")?))));
        let mut returned = bodies.map(|body| {
            body.filter(|body| body.len() == 5 && body[1].is("return")).map(|body| &body[2].text)
        });
        let name = returned.next()??;
        returned.all(|other| other == Some(name)).then(|| self.data_member(span(syntax), &object, name))?
    }

    /// The object as a whole: its numbers can be read from it, and anything may happen to its pointers.
    pub fn whole_object(&mut self, at: Span, object: &Object) -> Node {
        let mut parts = Vec::new();
        for name in object.scope.names().iter().filter(|_| object.class.is_some()) {
            let Some(id) = object.scope.member(name) else { continue };
            let member = self.variable(at, id);
            parts.push(if member.ty.is_number() {
                self.node(at, Kind::Member((*name).into()), Base::Void.into(), vec![member])
            } else {
                self.address(member)
            });
        }
        self.node(at, Kind::Opaque("an object".into()), object.ty.clone(), parts)
    }

    /// Whether a function can be called with this many arguments.
    pub fn takes(&self, index: usize, arguments: usize) -> bool {
        let function = &self.program.functions[index];
        let optional = |parameter: &Syntax| field(*parameter, "default_value").is_some();
        parameters(function.parameters).get(arguments..).is_some_and(|rest| rest.iter().all(optional))
    }
}
