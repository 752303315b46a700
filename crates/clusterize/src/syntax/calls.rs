//! Lowering of calls: casts, intrinsics, launches, and functions that are inlined.

use super::library::{self, Combine, Intrinsic};
use super::lower::Lowering;
use super::program::{Side, parameter_name, parameters};
use super::qualifier::Qualifier;
use super::scope::{Binding, Scope};
use super::{Base, Kind, LaunchText, Node, Storage, Syntax, TemplateArgument, Type};
use super::{children, field, last_name, span};

/// Inlining stops at this size or depth of the tree; further calls are unknown.
const MOST_NODES: usize = 300_000;
const DEEPEST: usize = 300;

impl<'a> Lowering<'a> {
    pub fn call(&mut self, syntax: Syntax<'a>) -> Option<Node> {
        let (callee, list) = (field(syntax, "function")?, field(syntax, "arguments")?);
        let shape = children(syntax).into_iter().find(|child| child.kind() == "kernel_call_syntax");
        let wants_pointers = shape.is_some() || self.program.text(callee).starts_with("cuda");
        let argument = |syntax| {
            self.converted(syntax).filter(|_| wants_pointers).unwrap_or_else(|| self.expression(syntax))
        };
        let mut arguments: Vec<_> = children(list).into_iter().map(argument).collect();
        let at = span(syntax);
        if let Some(shape) = shape {
            let text = LaunchText {
                name: span(last_name(callee)),
                open: span(shape.child(0)?),
                close: span(shape.children(&mut shape.walk()).last()?),
                parenthesis: span(list.child(0)?),
                templates: self.template_arguments(callee),
                resolved: self.names_definitions(callee),
            };
            let shape = children(shape).into_iter().map(|part| self.expression(part)).collect();
            arguments.insert(0, self.untyped(syntax, Kind::List, shape));
            return Some(self.untyped(syntax, Kind::Launch(Box::new(text)), arguments));
        }
        // The grammar reads the cast `(uint)(x)` as a call.
        let plain = if callee.kind() == "parenthesized_expression" { callee.named_child(0)? } else { callee };
        let is_member = plain.kind() == "field_expression";
        let name = self.program.text(last_name(if is_member { field(plain, "field")? } else { plain }));
        if is_member {
            let receiver = field(plain, "argument")?;
            let object =
                self.object(receiver).filter(|_| field(plain, "operator").is_some_and(|it| it.kind() == "."));
            if let Some(call) = object.and_then(|object| self.call_method(at, &object, name, &arguments)) {
                return Some(call);
            }
            arguments.insert(0, self.expression(receiver));
        } else if let Some(ty) = self.named_type(plain) {
            return Some(self.construct(at, ty, arguments));
        }
        let is_variable = !is_member && self.lookup(name, false).is_some();
        let on_group = arguments.first().is_some_and(|first| first.ty.base == Base::Group);
        let defined = self.program.named(name);
        let (program, in_library) = (self.program, Qualifier::of(self.program, plain).reaches_library());
        let harmless = |intrinsic: &Intrinsic| {
            (in_library || *intrinsic == Intrinsic::Group)
                && !program.lacks_body(name)
                && defined.iter().all(|&function| program.only_computes(&program.functions[function]))
        };
        let intrinsic = (library::group_function(name).filter(|_| on_group))
            .or_else(|| library::function(name).filter(|it| !is_member && !is_variable && harmless(it)));
        let templates = self.template_arguments(plain);
        Some(match (name, intrinsic) {
            ("static_cast" | "reinterpret_cast" | "const_cast", _) => {
                let ty =
                    if let [TemplateArgument::Type(ty)] = &templates[..] { Some(ty.clone()) } else { None };
                self.cast_as_written(at, field(plain, "arguments")?, ty, arguments.pop()?)
            }
            ("raw_pointer_cast", _) if !self.on_device => arguments.pop()?,
            // With this limit it is an addition.
            ("atomicInc", Some(_)) if matches!(&arguments[..], [_, limit] if matches!(limit.constant(), Some(-1 | 0xffff_ffff))) =>
            {
                arguments[1].kind = Kind::Int(1);
                self.node(
                    at,
                    Kind::Intrinsic(Intrinsic::Atomic(Combine::Add), span(callee)),
                    arguments[0].ty.element(),
                    arguments,
                )
            }
            ("__ldg" | "__ldca" | "__ldcs", _) => Node { span: at, ..self.dereference(arguments.pop()?) },
            ("min" | "max" | "__mul24" | "__umul24", Some(_)) if arguments.len() == 2 => {
                let operator = ["min", "max"].into_iter().find(|operator| *operator == name).unwrap_or("*");
                let (right, left) = (arguments.pop()?, arguments.pop()?);
                self.binary(at, operator, left, right)
            }
            (_, Some(intrinsic)) => {
                let ty = match intrinsic {
                    Intrinsic::Atomic(_) => arguments.first().filter(|_| arguments.len() > 1)?.ty.element(),
                    Intrinsic::Shuffle(value) => arguments.get(value)?.ty.clone(),
                    Intrinsic::Group => Base::Group.into(),
                    _ => {
                        let numbers = arguments.iter().filter(|it| it.ty.is_number());
                        library::result(name, numbers.fold(Type::INT, |ty, it| ty.common(&it.ty)))
                    }
                };
                self.node(at, Kind::Intrinsic(intrinsic, span(callee)), ty, arguments)
            }
            _ => match self
                .overload(defined, &arguments)
                .filter(|_| !is_member && self.names_definitions(plain))
            {
                Some(function) => self.inline(syntax, function, Scope::default(), &templates, arguments),
                _ => {
                    self.escaped.extend(defined);
                    let name = if is_member { format!(".{name}") } else { name.into() };
                    let call = if self.on_device || !self.takes_references(&name) {
                        Kind::Call(name)
                    } else {
                        // Whatever its name suggests, it is no function of the runtime.
                        Kind::Call(format!("::{name}"))
                    };
                    self.untyped(syntax, call, arguments)
                }
            },
        })
    }

    /// Whether a call of this name can only mean the functions of that name that are defined here.
    fn names_definitions(&mut self, callee: Syntax<'a>) -> bool {
        let (name, qualifier) = (self.program.text(last_name(callee)), Qualifier::of(self.program, callee));
        let mut defined = self.program.named(name).iter().map(|&it| &self.program.functions[it]);
        defined.all(|function| qualifier.reaches(&function.home))
            && !self.program.lacks_body(name)
            && !self.is_local_scope(&qualifier)
            && self.lookup(name, !qualifier.is_empty()).is_none()
    }

    fn takes_references(&self, name: &str) -> bool {
        let defined = self.program.named(name).iter().map(|&it| &self.program.functions[it]);
        let mut all = defined.chain(self.program.bodiless.iter().filter(|it| it.name == name));
        all.any(|it| !self.program.source.find(it.parameter_list(), &["&", "&&"]).is_empty())
    }

    /// The function that a call means: the only one for as many arguments, or for exactly their types.
    /// Types do not decide between namespaces, of which the caller may see only one.
    fn overload(&mut self, defined: &[usize], arguments: &[Node]) -> Option<usize> {
        let functions = &self.program.functions;
        let mut fitting: Vec<_> =
            defined.iter().copied().filter(|&it| self.takes(it, arguments.len())).collect();
        if fitting.len() > 1 && fitting.iter().all(|&it| functions[it].scope == functions[fitting[0]].scope) {
            let caller = std::mem::take(&mut self.scope);
            fitting.retain(|&it| {
                parameters(functions[it].parameters).into_iter().zip(arguments).all(
                    |(parameter, argument)| {
                        let ty = self.declared(parameter, field(parameter, "declarator")).ty.decayed();
                        ty == argument.ty.decayed()
                            && matches!(ty.base, Base::Int { .. } | Base::Float { .. })
                    },
                )
            });
            self.scope = caller;
        }
        let [index] = fitting[..] else { return None };
        let hides_library = self.on_device && library::function(&functions[index].name).is_some();
        (!defined.iter().any(|&it| functions[it].special) && !hides_library && self.may_inline(index))
            .then_some(index)
    }

    pub fn may_inline(&self, index: usize) -> bool {
        let function = &self.program.functions[index];
        function.side != Side::Kernel
            && self.program.source.find(function.parameter_list(), &["..."]).is_empty()
            && self.calls.iter().all(|(caller, _)| *caller != index)
            && self.nodes < MOST_NODES
            && self.depth < DEEPEST
    }

    /// The body of a function, which starts with the names in `scope`.
    pub fn inline(
        &mut self,
        call: Syntax<'a>,
        index: usize,
        scope: Scope<'a>,
        templates: &[TemplateArgument],
        arguments: Vec<Node>,
    ) -> Node {
        let function = &self.program.functions[index];
        let caller = std::mem::replace(&mut self.scope, scope);
        let types: Vec<_> = arguments.iter().map(|argument| argument.ty.clone()).collect();
        self.bind_templates(function.templates, &parameters(function.parameters), templates, &types);
        let (mut parts, mut arguments) = (Vec::new(), arguments.into_iter());
        for parameter in parameters(function.parameters) {
            let value = arguments.next().or_else(|| self.default_argument(parameter));
            let mut declared = self.declared(parameter, field(parameter, "declarator"));
            if !declared.reference {
                declared.ty = declared.ty.decayed();
            }
            parts.push(self.initialise(parameter, declared, value, Storage::Local));
        }
        let returned = self.declared(function.node, field(function.node, "declarator"));
        let result = self.temporary(returned.ty.clone());
        parts.extend(self.member_initialisers(function.node));
        parts.push(self.body(index, result));
        if returned.reference {
            parts.push(self.opaque(function.node, "a function that returns a reference"));
        }
        self.scope = caller;
        self.inlined.insert(index);
        // A member or an overload may also be reached by calls that are not resolved.
        self.escaped
            .extend((function.special || self.program.named(&function.name).len() > 1).then_some(index));
        let qualified = field(call, "function").is_some_and(|callee| callee.kind() == "qualified_identifier");
        self.node(span(call), Kind::Inline { function: index, qualified, result }, returned.ty, parts)
    }

    /// A copy of the function has its own built-in variables only in its body.
    fn default_argument(&mut self, parameter: Syntax<'a>) -> Option<Node> {
        let syntax = field(parameter, "default_value")?;
        let value = self.expression(syntax);
        let is_bound = value.all().any(|node| matches!(node.kind, Kind::Builtin(..)));
        Some(if is_bound {
            self.opaque(syntax, "a default argument that depends on the launch")
        } else {
            value
        })
    }

    pub fn template_arguments(&mut self, callee: Syntax<'a>) -> Vec<TemplateArgument> {
        let list = std::iter::successors(Some(callee), |&outer| field(outer, "name"))
            .find_map(|name| field(name, "arguments"));
        list.map(children).unwrap_or_default().into_iter().map(|it| self.template_argument(it)).collect()
    }

    fn template_argument(&mut self, syntax: Syntax<'a>) -> TemplateArgument {
        match self.named_type(syntax) {
            Some(ty) => TemplateArgument::Type(ty),
            None => TemplateArgument::Value(self.expression(syntax).constant()),
        }
    }

    /// Binds each template parameter: as given, as deduced from the arguments, or by its default.
    pub fn bind_templates(
        &mut self,
        templates: Option<Syntax<'a>>,
        parameters: &[Syntax<'a>],
        given: &[TemplateArgument],
        arguments: &[Type],
    ) {
        for (position, parameter) in templates.map(children).unwrap_or_default().into_iter().enumerate() {
            let Some(name) = parameter_name(parameter).map(|name| self.program.text(name)) else { continue };
            let default = field(parameter, "default_type").or(field(parameter, "default_value"));
            let argument = (given.get(position).cloned())
                .or_else(|| self.deduce(parameters, name, arguments).map(TemplateArgument::Type))
                .or_else(|| Some(self.template_argument(default?)));
            let ty = Some(self.declared(parameter, None).ty).filter(Type::is_integer).unwrap_or(Type::INT);
            self.scope.define(
                name,
                match argument {
                    Some(TemplateArgument::Type(ty)) => Binding::Type(ty),
                    _ if parameter.kind().contains("type_parameter") => Binding::Type(Type::default()),
                    Some(TemplateArgument::Value(Some(value))) => Binding::Constant(value, ty),
                    _ => Binding::Unsettled,
                },
            );
        }
    }

    fn deduce(&mut self, parameters: &[Syntax<'a>], name: &str, arguments: &[Type]) -> Option<Type> {
        let has_type = |parameter| field(parameter, "type").is_some_and(|ty| self.program.text(ty) == name);
        let (&parameter, argument) =
            parameters.iter().zip(arguments).find(|(parameter, _)| has_type(**parameter))?;
        let levels = self.declared(parameter, field(parameter, "declarator")).ty.levels.len();
        Some((0..levels).fold(argument.decayed(), |ty, _| ty.element()))
    }
}
