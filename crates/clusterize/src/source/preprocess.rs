//! Directives: conditionals, definitions and the includes that can be found.

use std::path::PathBuf;

use super::arithmetic::evaluate;
use super::headers::Headers;
use super::lex::{self, Token};
use super::macros::Macros;
use super::{Directive, File, Source};

/// What nvcc defines, then spellings that the grammar lacks.
const PREDEFINED: &str = "
__CUDACC__ 1
__NVCC__ 1
__CUDA_ARCH__ 900
__CUDACC_VER_MAJOR__ 13
CUDART_VERSION 13000
__cplusplus 201703L
__align__(n)
__maxnreg__(n)
_Pragma(text)
__inline__ inline
CUDART_CB
CUDARTAPI
__cluster_dims__(...)
";
const MOST_INCLUDES: usize = 2000;
const DEEPEST_INCLUDE: usize = 64;

/// One open `#if`.
struct Conditional {
    active: bool,
    /// No later branch may be taken.
    settled: bool,
}

pub struct Preprocessor<'a> {
    source: &'a mut Source,
    headers: Headers<'a>,
    macros: Macros,
}

/// The token at which preprocessing stops, and why.
type Fault = (Token, &'static str);

impl<'a> Preprocessor<'a> {
    /// `defines` are as for the compiler's `-D`.
    pub fn new(source: &'a mut Source, defines: &[String], folders: &'a [PathBuf]) -> Self {
        let mut text = PREDEFINED.to_owned();
        for define in defines {
            let (name, value) = define.split_once('=').unwrap_or((define, "1"));
            text += &format!("{name} {value}\n");
        }
        let mut macros = Macros::default();
        lex::lines(&text, 0).iter().for_each(|line| macros.define(line));
        Self { source, headers: Headers::new(folders), macros }
    }

    pub fn read(&mut self, file: usize, depth: usize) -> Result<(), Fault> {
        let (mut open, mut code) = (Vec::<(Conditional, Token)>::new(), Vec::new());
        let lines = lex::lines(&self.source.files[file].text, file);
        self.headers.note_guard(&self.source.files[file].path, &lines);
        for line in lines {
            let active = open.last().is_none_or(|(conditional, _)| conditional.active);
            if !line[0].is("#") {
                code.extend(line.into_iter().filter(|_| active));
                continue;
            }
            let [mark, word, rest @ ..] = &line[..] else { continue };
            let name = rest.first().map_or("", |name| &name.text);
            // A pragma may stand among a macro's arguments.
            if !word.is("pragma") {
                self.emit(std::mem::take(&mut code))?;
                let redefines = active && (word.is("undef") || (word.is("define") && self.macros.has(name)));
                self.source.directives.push(Directive { before: self.source.tokens.len(), redefines });
            }
            if matches!(&*word.text, "if" | "ifdef" | "ifndef") {
                open.push((Conditional { active: false, settled: !active }, mark.clone()));
            }
            match &*word.text {
                "if" | "ifdef" | "ifndef" | "elif" | "else" => {
                    let (conditional, _) =
                        open.last_mut().ok_or((mark.clone(), "there is no #if for this"))?;
                    conditional.active = !conditional.settled
                        && match &*word.text {
                            "ifdef" => self.macros.has(name),
                            "ifndef" => !self.macros.has(name),
                            "else" => true,
                            _ => self.holds(rest),
                        };
                    conditional.settled |= conditional.active;
                }
                "endif" => drop(open.pop().ok_or((mark.clone(), "there is no #if for this"))?),
                _ if !active => {}
                "define" => {
                    self.source.macro_names.insert(name.into());
                    self.macros.define(rest);
                }
                "undef" => self.macros.undefine(name),
                "pragma" if name == "once" => self.headers.read_once(&self.source.files[file].path),
                "include" if depth > DEEPEST_INCLUDE || self.source.files.len() > MOST_INCLUDES => {
                    return Err((mark.clone(), "the includes never end"));
                }
                "include" => self.include(file, rest, depth)?,
                _ => {}
            }
        }
        self.emit(code)?;
        open.pop().map_or(Ok(()), |(_, mark)| Err((mark, "this #if has no #endif")))
    }

    fn emit(&mut self, code: Vec<Token>) -> Result<(), Fault> {
        let tokens =
            self.macros.expand(code, 0).map_err(|call| (call, "this macro call cannot be expanded"))?;
        self.source.tokens.extend(tokens);
        Ok(())
    }

    fn holds(&mut self, condition: &[Token]) -> bool {
        let (mut tokens, mut rest) = (Vec::new(), condition);
        while let Some(token) = rest.split_off_first() {
            let (name, length) = match rest {
                [open, name, _, ..] if token.is("defined") && open.is("(") => (Some(name), 3),
                [name, ..] if token.is("defined") => (Some(name), 1),
                _ => (None, 0),
            };
            tokens.push(Token {
                constant: name.map(|name| self.macros.has(&name.text).into()),
                ..token.clone()
            });
            rest = &rest[length..];
        }
        self.macros
            .expand(tokens, 0)
            .ok()
            .and_then(|tokens| evaluate(&tokens, Some(0)))
            .is_some_and(|value| value != 0)
    }

    /// A header that is not found is passed over: what it declares stays unknown, which declines its users.
    fn include(&mut self, from: usize, name: &[Token], depth: usize) -> Result<(), Fault> {
        let name: String = name.iter().map(|token| &*token.text).collect();
        let found = self.headers.find(&self.source.files[from].path, &name, |name| self.macros.has(name));
        let Some(file) = found.and_then(|path| File::read(&path).ok()) else { return Ok(()) };
        self.source.files.push(file);
        self.read(self.source.files.len() - 1, depth + 1)
    }
}
