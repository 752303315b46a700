//! Macro definitions and their expansion.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::arithmetic::evaluate;
use super::lex::Token;

/// Tokens that expansion may handle in all; real programs need a small part of this.
const BUDGET: usize = 4_000_000;
const DEEPEST_ARGUMENT: usize = 64;

struct Macro {
    parameters: Option<Vec<Rc<str>>>,
    variadic: bool,
    body: Vec<Token>,
}

enum Pending {
    Token(Token),
    /// The innermost active macro ends here.
    End,
}

/// The macros in force.
#[derive(Default)]
pub struct Macros {
    defined: FxHashMap<Rc<str>, Rc<Macro>>,
    active: Vec<Rc<str>>,
    spent: usize,
}

impl Macros {
    pub fn has(&self, name: &str) -> bool {
        self.defined.contains_key(name)
    }

    pub fn undefine(&mut self, name: &str) {
        self.defined.remove(name);
    }

    /// Takes the tokens after `#define`.
    pub fn define(&mut self, line: &[Token]) {
        let Some((name, mut body)) = line.split_first() else { return };
        let (mut parameters, mut variadic) = (None, false);
        if body.first().is_some_and(|open| open.is("(") && !open.spaced)
            && let Some(close) = body.iter().position(|token| token.is(")"))
        {
            let mut names: Vec<_> =
                body[..close].iter().filter(|t| t.is_name()).map(|t| t.text.clone()).collect();
            variadic = body[close - 1].is("...");
            if variadic && !body[close - 2].is_name() {
                names.push("__VA_ARGS__".into());
            }
            (parameters, body) = (Some(names), &body[close + 1..]);
        }
        let body = body.iter().map(|token| Token { own: None, ..token.clone() }).collect();
        self.defined.insert(name.text.clone(), Rc::new(Macro { parameters, variadic, body }));
    }

    /// Expands `tokens`. The error is the call that never ends or grows past all reason.
    pub fn expand(&mut self, tokens: Vec<Token>, depth: usize) -> Result<Vec<Token>, Token> {
        let mut pending: Vec<_> = tokens.into_iter().rev().map(Pending::Token).collect();
        let mut done = Vec::with_capacity(pending.len());
        while let Some(mut call) = self.next(&mut pending) {
            let expands = call.constant.is_none() && !self.active.contains(&call.text);
            let Some(definition) = self.defined.get(&call.text).filter(|_| expands).cloned() else {
                done.push(call);
                continue;
            };
            if self.spent > BUDGET || depth > DEEPEST_ARGUMENT {
                return Err(call);
            }
            let opens = pending.iter().rev().find_map(|next| match next {
                Pending::Token(token) => Some(token.is("(")),
                Pending::End => None,
            });
            let mut body = match &definition.parameters {
                None => {
                    call.constant = self.constant(&call, &definition, depth)?;
                    call.constant.is_none().then(|| definition.body.clone())
                }
                Some(_) if opens != Some(true) => None,
                Some(names) => {
                    let most = if definition.variadic { names.len() } else { usize::MAX };
                    let arguments = self.arguments(&mut pending, &mut call, most)?;
                    Some(self.substitute(&definition.body, names, &arguments, depth)?)
                }
            };
            let Some(body) = &mut body else {
                done.push(call);
                continue;
            };
            self.spent += body.len() + 1;
            if let Some(first) = body.first_mut() {
                first.spaced = call.spaced;
            }
            self.active.push(call.text.clone());
            pending.push(Pending::End);
            let placed = |token| Pending::Token(Token { file: call.file, origin: call.origin, ..token });
            pending.extend(body.drain(..).rev().map(placed));
        }
        Ok(done)
    }

    fn next(&mut self, pending: &mut Vec<Pending>) -> Option<Token> {
        loop {
            match pending.pop()? {
                Pending::Token(token) => return Some(token),
                Pending::End => drop(self.active.pop()),
            }
        }
    }

    /// The value of a macro that can stand wherever a number can.
    fn constant(&mut self, call: &Token, definition: &Macro, depth: usize) -> Result<Option<i64>, Token> {
        let mut open = 0;
        let enclosed = definition.body[..definition.body.len().saturating_sub(1)].iter().all(|token| {
            open += i32::from(token.is("(")) - i32::from(token.is(")"));
            open > 0
        });
        if !enclosed {
            return Ok(None);
        }
        self.active.push(call.text.clone());
        let body = self.expand(definition.body.clone(), depth + 1).map_err(|_| call.clone())?;
        self.active.pop();
        let single = body.len() == 1 || definition.body.len() > 1;
        Ok(evaluate(&body, None).filter(|&value| single && value >= 0))
    }

    /// Reads a call's arguments, and widens its origin to the closing parenthesis.
    fn arguments(
        &mut self,
        pending: &mut Vec<Pending>,
        call: &mut Token,
        most: usize,
    ) -> Result<Vec<Vec<Token>>, Token> {
        self.next(pending);
        let (mut arguments, mut argument, mut open) = (Vec::new(), Vec::new(), 1);
        while let Some(token) = self.next(pending) {
            self.spent += 1;
            open += i32::from(token.is("(")) - i32::from(token.is(")"));
            if open == 0 || (open == 1 && token.is(",") && arguments.len() + 1 < most) {
                arguments.push(std::mem::take(&mut argument));
            } else {
                argument.push(token.clone());
            }
            if open == 0 {
                call.origin.end = call.origin.end.max(token.origin.end);
                return Ok(arguments);
            }
        }
        Err(call.clone())
    }

    fn substitute(
        &mut self,
        body: &[Token],
        names: &[Rc<str>],
        arguments: &[Vec<Token>],
        depth: usize,
    ) -> Result<Vec<Token>, Token> {
        let mut result: Vec<Token> = Vec::new();
        let mut left_is_empty = false;
        for (at, token) in body.iter().enumerate().filter(|(_, token)| !token.is("#") && !token.is("##")) {
            let after = |mark| at > 0 && body[at - 1].is(mark);
            let pasted = after("##") || body.get(at + 1).is_some_and(|next| next.is("##"));
            let argument = names.iter().position(|name| *name == token.text);
            let mut tokens = match argument.map(|index| arguments.get(index).cloned().unwrap_or_default()) {
                None => vec![token.clone()],
                Some(argument) if after("#") => {
                    let words: Vec<_> = argument.iter().map(Token::spelling).collect();
                    vec![Token { text: format!("{:?}", words.join(" ")).into(), ..token.clone() }]
                }
                Some(argument) if pasted => argument,
                Some(argument) => self.expand(argument, depth + 1)?,
            };
            if let Some(first) = tokens.first_mut() {
                first.spaced = token.spaced;
            }
            let is_empty = tokens.is_empty();
            match result.last_mut().filter(|_| after("##") && !left_is_empty) {
                // GNU's `, ## __VA_ARGS__`.
                Some(left) if left.is(",") => result.truncate(result.len() - usize::from(is_empty)),
                Some(left) if !is_empty => {
                    let text = format!("{}{}", left.spelling(), tokens.remove(0).spelling()).into();
                    *left = Token { text, own: None, constant: None, ..left.clone() };
                }
                _ => {}
            }
            left_is_empty = is_empty && (left_is_empty || !after("##"));
            result.extend(tokens);
        }
        Ok(result)
    }
}
