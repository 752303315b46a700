//! Lowering of expressions.

use super::lower::Lowering;
use super::scope::Binding;
use super::types::Level;
use super::{
    Base, Builtin, Kind, Node, Storage, Syntax, Type, children, field, inner, last_name, library, span,
};
use crate::source::{Span, arithmetic};

impl<'a> Lowering<'a> {
    pub fn expression(&mut self, syntax: Syntax<'a>) -> Node {
        self.depth += 1;
        let node = self.understood(syntax).unwrap_or_else(|| {
            let what = match syntax.kind() {
                "gnu_asm_expression" => "inline assembly".into(),
                kind => format!("a {}", kind.replace('_', " ")),
            };
            self.opaque(syntax, &what)
        });
        self.depth -= 1;
        node
    }

    fn part(&mut self, syntax: Syntax<'a>, name: &str) -> Option<Node> {
        field(syntax, name).map(|part| self.expression(part))
    }

    fn understood(&mut self, syntax: Syntax<'a>) -> Option<Node> {
        let (at, text) = (span(syntax), self.program.text(syntax));
        let operator = field(syntax, "operator").map_or("", |operator| operator.kind());
        Some(match syntax.kind() {
            "number_literal" => self.number(syntax),
            "true" | "false" => self.constant(at, (text == "true").into(), Type::BOOL),
            "char_literal" => Node { ty: Type::integer(1, true), ..self.unsettled(syntax) },
            "string_literal" | "concatenated_string" | "raw_string_literal" => self.unsettled(syntax),
            "null" | "nullptr" => self.int(syntax, 0),
            "identifier" | "type_identifier" | "qualified_identifier" => self.name(syntax),
            "parenthesized_expression" => Node { span: at, ..self.expression(syntax.named_child(0)?) },
            "argument_list" | "initializer_list" | "parameter_list" => {
                let parts = children(syntax).into_iter().map(|part| self.expression(part)).collect();
                self.untyped(syntax, Kind::List, parts)
            }
            // The grammar reads the arguments of `dim3 grid(N, A * B)` as parameters.
            "parameter_declaration" | "type_descriptor" => {
                let first = self.part(syntax, "type")?;
                let Some(declarator) = field(syntax, "declarator") else { return Some(first) };
                let second =
                    self.expression(inner(declarator).filter(|_| declarator.kind() == "pointer_declarator")?);
                self.binary(at, "*", first, second)
            }
            "comma_expression" => {
                let (left, right) = (self.part(syntax, "left")?, self.part(syntax, "right")?);
                let left = self.node(left.span, Kind::Discard, Type::default(), vec![left]);
                self.node(at, Kind::Sequence, right.ty.clone(), vec![left, right])
            }
            "unary_expression" => {
                let operand = self.part(syntax, "argument")?;
                let ty = if operator == "!" { Type::BOOL } else { operand.ty.common(&Type::INT) };
                match operand.constant().and_then(|value| arithmetic::unary(operator, value)) {
                    Some(value) => self.constant(at, value, ty),
                    None => self.node(at, Kind::Unary(operator), ty, vec![operand]),
                }
            }
            "binary_expression" if !operator.starts_with(char::is_alphabetic) => {
                let (left, right) = (self.part(syntax, "left")?, self.part(syntax, "right")?);
                self.binary(at, operator, left, right)
            }
            "assignment_expression" => {
                let parts = vec![self.part(syntax, "left")?, self.part(syntax, "right")?];
                let operator = Some(operator.strip_suffix('=')?).filter(|operator| !operator.is_empty());
                self.node(at, Kind::Assign { operator, postfix: false }, parts[0].ty.clone(), parts)
            }
            "update_expression" => {
                let parts = vec![self.part(syntax, "argument")?, self.int(syntax, 1)];
                let kind = Kind::Assign { operator: operator.get(..1), postfix: !text.starts_with(operator) };
                self.node(at, kind, parts[0].ty.clone(), parts)
            }
            "conditional_expression" => {
                let names = ["condition", "consequence", "alternative"];
                let parts: Vec<_> =
                    names.iter().map(|name| self.part(syntax, name)).collect::<Option<_>>()?;
                let ty = parts[1].ty.common(&parts[2].ty);
                match [0, 1, 2].map(|at| parts[at].constant()) {
                    [Some(test), Some(then), Some(other)] => {
                        self.constant(at, if test != 0 { then } else { other }, ty)
                    }
                    _ => self.node(at, Kind::Select, ty, parts),
                }
            }
            "subscript_expression" => {
                let base = self.part(syntax, "argument")?;
                let [index] = children(field(syntax, "indices")?)[..] else { return None };
                let index = self.expression(index);
                self.node(at, Kind::Index, base.ty.element(), vec![base, index])
            }
            "pointer_expression" => {
                let operand = self.part(syntax, "argument")?;
                Node {
                    span: at,
                    ..if operator == "&" { self.address(operand) } else { self.dereference(operand) }
                }
            }
            "field_expression" => self.member(syntax, operator)?,
            "cast_expression" => {
                let written = field(syntax, "type")?;
                let (ty, value) = (self.named_type(written), self.part(syntax, "value")?);
                self.cast_as_written(at, written, ty, value)
            }
            "compound_literal_expression" => {
                let ty = self.named_type(field(syntax, "type")?);
                let list = self.part(syntax, "value")?;
                self.construct(at, ty?, list.parts)
            }
            "sizeof_expression" => {
                let mut operand = field(syntax, "type").or(field(syntax, "value"))?;
                while operand.kind() == "parenthesized_expression" {
                    operand = operand.named_child(0)?;
                }
                let names_type =
                    operand.kind() == "type_descriptor" || operand.kind().ends_with("identifier");
                let ty = names_type.then(|| self.named_type(operand)).flatten();
                let bytes = ty.unwrap_or_else(|| self.expression(operand).ty).bytes();
                bytes
                    .map(|bytes| self.constant(at, bytes, Type::SIZE))
                    .unwrap_or_else(|| self.unsettled(syntax))
            }
            "call_expression" => self.call(syntax)?,
            "lambda_expression" if !self.on_device => self.lambda(syntax)?,
            _ => return None,
        })
    }

    fn number(&mut self, syntax: Syntax) -> Node {
        let text = self.program.text(syntax);
        let digits = text.trim_start_matches(['-', '+']);
        if let Some(value) = arithmetic::integer(digits) {
            let signed = if text.starts_with('-') { value.wrapping_neg() } else { value };
            return self.constant(span(syntax), signed, Type::of_literal(digits, value));
        }
        let value = text.trim_end_matches(['f', 'F', 'l', 'L']).parse().unwrap_or(f64::NAN);
        let ty = Base::Float { bytes: if text.ends_with(['f', 'F']) { 4 } else { 8 } };
        self.node(span(syntax), Kind::Float(value), ty.into(), Vec::new())
    }

    /// A constant whose value is not known.
    pub fn unsettled(&mut self, syntax: Syntax) -> Node {
        self.node(span(syntax), Kind::Symbol(self.program.text(syntax).into()), Type::INT, Vec::new())
    }

    fn name(&mut self, syntax: Syntax<'a>) -> Node {
        let (at, name) = (span(syntax), self.program.text(last_name(syntax)));
        match self.resolve(syntax) {
            Ok(binding) => self.bound(syntax, name, binding),
            // It may still be that variable, so anything may happen to it.
            Err(binding) => {
                let other = self.bound(syntax, name, binding);
                let parts = vec![self.address(other)];
                self.node(
                    at,
                    Kind::Opaque(format!("`{}`", self.program.text(syntax))),
                    Type::default(),
                    parts,
                )
            }
        }
    }

    fn bound(&mut self, syntax: Syntax<'a>, name: &'a str, binding: Option<Binding<'a>>) -> Node {
        let at = span(syntax);
        match (binding, library::constant(name)) {
            (Some(Binding::Variable(id)), _) => self.variable(at, id),
            (Some(Binding::Reference(id)), _) => {
                let address = self.variable(at, id);
                self.dereference(address)
            }
            (Some(Binding::Constant(value, ty)), _) => self.constant(at, value, ty),
            (Some(Binding::Object(object)), _) => self.whole_object(at, &object),
            (Some(Binding::Unsettled), _) => self.unsettled(syntax),
            (None, Some(Kind::Int(value))) => {
                self.constant(at, value, Type::integer(4, value <= i32::MAX.into()))
            }
            (None, Some(kind)) => self.node(at, kind, Base::Float { bytes: 4 }.into(), Vec::new()),
            _ => {
                self.escaped.extend(self.program.named(name));
                self.untyped(syntax, Kind::Opaque(format!("`{name}`")), Vec::new())
            }
        }
    }

    fn member(&mut self, syntax: Syntax<'a>, operator: &str) -> Option<Node> {
        let (object, name) = (field(syntax, "argument")?, self.program.text(field(syntax, "field")?));
        let builtin = match self.program.text(object) {
            "threadIdx" => Some(Builtin::ThreadIdx),
            "blockIdx" => Some(Builtin::BlockIdx),
            "blockDim" => Some(Builtin::BlockDim),
            "gridDim" => Some(Builtin::GridDim),
            _ => None,
        };
        if let Some(builtin) = builtin.filter(|_| self.lookup(self.program.text(object), false).is_none()) {
            let axis = ["x", "y", "z"].iter().position(|axis| *axis == name)?;
            let ty = Type::integer(4, false);
            return Some(self.node(span(syntax), Kind::Builtin(builtin, axis), ty, Vec::new()));
        }
        if let Some(member) = self
            .object(object)
            .filter(|_| operator == ".")
            .and_then(|it| self.data_member(span(syntax), &it, name))
        {
            return Some(member);
        }
        let object = self.expression(object);
        let object = if operator == "->" { self.dereference(object) } else { object };
        // A vector's lane is some number; which does not matter.
        let ty = self.member_type(name).unwrap_or(Base::Record { bytes: 4 }.into());
        Some(self.node(span(syntax), Kind::Member(name.into()), ty, vec![object]))
    }

    pub fn dereference(&mut self, pointer: Node) -> Node {
        let zero = self.constant(pointer.span, 0, Type::INT);
        self.node(pointer.span, Kind::Index, pointer.ty.element(), vec![pointer, zero])
    }

    pub fn binary(&mut self, at: Span, operator: &'static str, left: Node, right: Node) -> Node {
        let compares = matches!(operator, "<" | ">" | "<=" | ">=" | "==" | "!=" | "&&" | "||");
        let distance = left.ty.is_address() && right.ty.is_address();
        let shifts = matches!(operator, "<<" | ">>");
        let common = left.ty.common(if shifts { const { &Type::INT } } else { &right.ty });
        // The upper half of the unsigned 64-bit numbers would pass for negative ones.
        let operand =
            |node: &Node| Some(common.wrap(node.constant()?)).filter(|&it| it >= 0 || common != Type::SIZE);
        let folded = operand(&left)
            .zip(operand(&right))
            .and_then(|(left, right)| arithmetic::binary(operator, left, right));
        let ty = match (compares, distance) {
            (true, _) => Type::BOOL,
            (_, true) => Type::integer(8, true),
            _ => common,
        };
        match folded {
            Some(value) => self.constant(at, value, ty),
            None => self.node(at, Kind::Binary(operator), ty, vec![left, right]),
        }
    }

    /// A cast to a reference is the same place, seen as another type: `(T&)x` is `*(T*)&x`.
    pub fn cast_as_written(&mut self, at: Span, written: Syntax, ty: Option<Type>, value: Node) -> Node {
        if !self.is_reference(written) {
            return self.cast(at, ty, value);
        }
        let address = self.address(value);
        let pointer = self.cast(at, Some(ty.unwrap_or_default().with(Level::Pointer)), address);
        self.dereference(pointer)
    }

    pub fn cast(&mut self, at: Span, ty: Option<Type>, value: Node) -> Node {
        let ty = ty.unwrap_or_default();
        let fits = ty.is_integer() && ty.bytes() >= Some(4);
        match value.kind {
            _ if ty == Base::Void.into() => self.node(at, Kind::Discard, ty, vec![value]),
            Kind::Int(value) if fits => self.constant(at, value, ty),
            _ => self.node(at, Kind::Cast, ty, vec![value]),
        }
    }

    /// `Type(arguments)`.
    pub fn construct(&mut self, at: Span, ty: Type, mut arguments: Vec<Node>) -> Node {
        match arguments.len() {
            0 if ty.is_number() => self.constant(at, 0, ty),
            1 if ty.is_number() || ty.is_address() => self.cast(at, Some(ty), arguments.remove(0)),
            // Its constructor could run any code.
            _ if self.on_device && ty.base == Base::Unknown => {
                self.node(at, Kind::Opaque("a constructor".into()), ty, arguments)
            }
            _ => self.node(at, Kind::List, ty, arguments),
        }
    }

    /// A host lambda counts as run where it is written, with unknown arguments.
    fn lambda(&mut self, syntax: Syntax<'a>) -> Option<Node> {
        let names = self.scope.names().len();
        let captures = field(syntax, "captures")?;
        if children(captures).iter().any(|capture| capture.kind() == "lambda_capture_initializer") {
            return None;
        }
        let list = field(syntax, "declarator").and_then(|declarator| field(declarator, "parameters"));
        for parameter in list.map(children).unwrap_or_default() {
            let declared = self.declared(parameter, field(parameter, "declarator"));
            self.bind(parameter, &declared, declared.ty.decayed(), Storage::Parameter(0));
        }
        let result = self.temporary(Type::default());
        self.calls.push((usize::MAX, result));
        let body = field(syntax, "body").map(|body| self.statement(body));
        self.calls.pop();
        self.scope.truncate(names);
        Some(self.untyped(syntax, Kind::Opaque("a lambda".into()), vec![body?]))
    }
}
