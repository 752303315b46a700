//! Source text as the compiler sees it, with the way back to the text as it was written.

pub mod arithmetic;
mod copy;
mod headers;
mod lex;
mod macros;
mod preprocess;

use std::collections::BTreeSet;
use std::io::Read;
use std::ops::Range;
use std::path::{Path, PathBuf};

pub use copy::Edit;
pub use lex::Token;

use warpclock_base::{Error, Result};

const LARGEST_FILE_MIB: u64 = 16;

/// A stretch of bytes: in [`Source::expanded`], unless it is said to be in a file.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Default)]
pub struct Span {
    pub start: usize,
    pub end: usize,
}

impl Span {
    pub fn range(self) -> Range<usize> {
        self.start..self.end
    }

    pub fn holds(self, inner: Span) -> bool {
        self.start <= inner.start && inner.end <= self.end
    }
}

/// A file, with one character for each of its bytes, so that any encoding is written back as it was.
pub struct File {
    pub path: PathBuf,
    pub text: String,
}

impl File {
    pub fn read(path: &Path) -> Result<Self> {
        let (mut bytes, limit) = (Vec::new(), LARGEST_FILE_MIB << 20);
        std::fs::File::open(path)
            .and_then(|file| file.take(limit + 1).read_to_end(&mut bytes))
            .map_err(|cause| Error::file(path, cause))?;
        if bytes.len() as u64 > limit {
            return Err(Error::file(path, format!("a source file may have {LARGEST_FILE_MIB} MiB at most")));
        }
        if bytes.contains(&0) {
            return Err(Error::file(
                path,
                "it has zero bytes, so it is UTF-16 or not text; save it as UTF-8",
            ));
        }
        Ok(Self { path: path.into(), text: characters(&bytes) })
    }
}

/// One character for each byte.
pub fn characters(bytes: &[u8]) -> String {
    bytes.iter().copied().map(char::from).collect()
}

/// The inverse of [`characters`].
pub fn bytes(text: &str) -> Vec<u8> {
    text.chars().map(|character| character as u8).collect()
}

/// Where a file's text starts after any byte-order mark.
fn after_mark(text: &str) -> usize {
    text.len() - text.strip_prefix("\u{ef}\u{bb}\u{bf}").unwrap_or(text).len()
}

/// A directive other than a pragma.
struct Directive {
    /// The index of the next token.
    before: usize,
    /// It changes what a macro already meant.
    redefines: bool,
}

/// A preprocessed translation unit.
pub struct Source {
    /// The input, then its includes.
    pub files: Vec<File>,
    /// The tokens as text for the parser.
    pub expanded: String,
    tokens: Vec<Token>,
    /// Where each token starts in `expanded`.
    starts: Vec<usize>,
    directives: Vec<Directive>,
    /// Every name that the files define as a macro at some point.
    pub macro_names: BTreeSet<String>,
    /// Where and why preprocessing stopped, if it did.
    pub fault: Option<String>,
}

impl Source {
    pub fn new(file: File, defines: &[String], folders: &[PathBuf]) -> Self {
        let (tokens, starts, directives, macro_names) = Default::default();
        let mut source = Self {
            files: vec![file],
            expanded: String::new(),
            tokens,
            starts,
            directives,
            macro_names,
            fault: None,
        };
        if let Err((token, cause)) = preprocess::Preprocessor::new(&mut source, defines, folders).read(0, 0) {
            source.fault = Some(format!("{}: {cause}", source.place_of(&token)));
        }
        for (at, token) in source.tokens.iter().enumerate() {
            source.expanded += source.gap(at);
            source.starts.push(source.expanded.len());
            let spelling = token.spelling();
            if source.confuses_parser(at) {
                source.expanded.extend(std::iter::repeat_n(' ', spelling.len()));
            } else {
                source.expanded += &spelling;
            }
        }
        source
    }

    /// The grammar misreads `new T*[n]`, `template class C<T>;` and `thread_block_tile<32> tile = …`.
    /// It reads them well enough without these tokens.
    fn confuses_parser(&self, at: usize) -> bool {
        let is = |offset: isize, text: &str| {
            at.checked_add_signed(offset).and_then(|it| self.tokens.get(it)).is_some_and(|it| it.is(text))
        };
        match &*self.tokens[at].text {
            "*" if is(1, "[") => true,
            "template" => is(1, "class") || is(1, "struct"),
            _ => (1..=3).any(|back| is(-back, "thread_block_tile") && is(1 - back, "<") && is(3 - back, ">")),
        }
    }

    /// What must stand before a token that is written out by itself.
    fn gap(&self, at: usize) -> &'static str {
        let token = &self.tokens[at];
        let Some(last) = at.checked_sub(1).map(|last| &self.tokens[last]) else { return "" };
        let adjacent = last.own.zip(token.own).is_some_and(|(last, own)| last.end == own.start);
        let bracket = |token: &Token| token.text.starts_with(['(', ')', '[', ']', ',', ';']);
        if !token.spaced && (adjacent || bracket(last) || bracket(token)) { "" } else { " " }
    }

    fn indices(&self, span: Span) -> Range<usize> {
        self.starts.partition_point(|&start| start < span.start)
            ..self.starts.partition_point(|&start| start < span.end)
    }

    pub fn tokens(&self, span: Span) -> &[Token] {
        &self.tokens[self.indices(span)]
    }

    /// The span of each token in `span` that is one of `words`.
    pub fn find(&self, span: Span, words: &[&str]) -> Vec<Span> {
        let found = self.indices(span).filter(|&at| words.contains(&&*self.tokens[at].text));
        found
            .map(|at| Span { start: self.starts[at], end: self.starts[at] + self.tokens[at].text.len() })
            .collect()
    }

    /// Whether any of `words` stands anywhere in the code.
    pub fn mentions(&self, words: &[&str]) -> bool {
        self.tokens.iter().any(|token| words.contains(&&*token.text))
    }

    pub fn text(&self, span: Span) -> &str {
        &self.expanded[span.range()]
    }

    fn first(&self, span: Span) -> Option<&Token> {
        self.tokens.get(self.indices(span).start).or(self.tokens.last())
    }

    pub fn is_in_input(&self, span: Span) -> bool {
        self.first(span).is_some_and(|token| token.file == 0)
    }

    fn line_of(&self, token: &Token) -> usize {
        let before = &self.files[token.file].text[..token.origin.start];
        1 + before.matches('\n').count().max(before.matches('\r').count())
    }

    fn place_of(&self, token: &Token) -> String {
        format!("{}:{}", self.files[token.file].path.display(), self.line_of(token))
    }

    pub fn line(&self, span: Span) -> usize {
        self.first(span).map_or(1, |token| self.line_of(token))
    }

    /// `file:line`.
    pub fn place(&self, span: Span) -> String {
        self.first(span)
            .map_or_else(|| self.files[0].path.display().to_string(), |token| self.place_of(token))
    }

    /// `line N` in the input, and `file:line` elsewhere.
    pub fn near(&self, span: Span) -> String {
        if self.is_in_input(span) { format!("line {}", self.line(span)) } else { self.place(span) }
    }

    fn directives(&self, span: Span) -> impl Iterator<Item = &Directive> {
        let tokens = self.indices(span);
        let first = self.directives.partition_point(|directive| directive.before <= tokens.start);
        self.directives[first..].iter().take_while(move |directive| directive.before < tokens.end)
    }

    /// Whether the head of a function, as written, has the attribute that preprocessing removes.
    pub fn declares_clusters(&self, head: Span) -> bool {
        let tokens = self.indices(head);
        let (Some(name), Some(before)) =
            (self.tokens.get(tokens.end), self.tokens.get(tokens.start.saturating_sub(1)))
        else {
            return false;
        };
        let start = if tokens.start > 0 && before.file == name.file { before.origin.end } else { 0 };
        self.files[name.file]
            .text
            .get(start..name.origin.start)
            .is_some_and(|head| head.contains("__cluster_dims__("))
    }

    pub fn has_directive(&self, span: Span) -> bool {
        self.directives(span).next().is_some()
    }

    pub fn redefines_macro(&self, span: Span) -> bool {
        self.directives(span).any(|directive| directive.redefines)
    }

    /// Where `span` is written in the input, if no macro's body supplies any of it.
    pub fn written(&self, span: Span) -> Option<Span> {
        let tokens = self.tokens(span);
        let whole = Span { start: tokens.first()?.own?.start, end: tokens.last()?.own?.end };
        tokens.iter().all(|token| token.file == 0 && token.own.is_some()).then_some(whole)
    }

    /// The place in the input right after `span`, unless that lies inside a macro's expansion.
    pub fn end_in_input(&self, span: Span) -> Option<usize> {
        let end = self.indices(span).end;
        let last = self.tokens[..end].last().filter(|last| last.file == 0)?;
        self.tokens
            .get(end)
            .is_none_or(|next| next.file != 0 || next.origin != last.origin)
            .then_some(last.origin.end)
    }

    /// Where the input's code starts, after its opening comments.
    pub fn start_of_code(&self) -> usize {
        let text = &self.files[0].text;
        let first = lex::lines(text, 0).first().map_or(text.len(), |line| line[0].origin.start);
        let indented = text[..first].trim_end_matches([' ', '\t']);
        if indented.ends_with(['\n', '\r']) { indented.len() } else { first }
    }
}
