//! Copies of code as it was written, with edits that were made on its expansion.

use rustc_hash::FxHashMap;

use super::{Source, Span};

/// A change to a copy.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Edit {
    Replace(Span, String),
    /// Text on both sides of an expression.
    Wrap(Span, String, String),
    /// A new statement on the line before a statement in braces, and before any pragma of it.
    Precede(Span, String),
    /// A new statement on the line after a statement in braces.
    Follow(Span, String),
}

impl Edit {
    pub fn span(&self) -> Span {
        let (Self::Replace(span, _) | Self::Wrap(span, ..) | Self::Precede(span, _) | Self::Follow(span, _)) =
            self;
        *span
    }
}

#[derive(Default)]
struct Change {
    before: String,
    instead: Option<String>,
    /// The white space before the token goes too.
    joined: bool,
    after: String,
}

impl Source {
    /// The text of `span`, comments and all. Only a macro call that is cut or edited is written expanded.
    pub fn copy(&self, span: Span, edits: &[Edit]) -> String {
        let changes = self.changes(span, edits);
        let range = self.indices(span);
        let call = |at: usize| self.tokens.get(at).map(|token| (token.file, token.origin.start));
        let (mut text, mut at) = (String::new(), range.start);
        while at < range.end {
            let token = &self.tokens[at];
            let file = &self.files[token.file].text;
            let end = (at..range.end).find(|&next| call(next) != call(at)).unwrap_or(range.end);
            if at > range.start && !changes.get(&at).is_some_and(|change| change.joined) {
                let last = &self.tokens[at - 1];
                let between =
                    file.get(last.origin.end..token.origin.start).filter(|_| last.file == token.file);
                text += between.unwrap_or(" ");
            }
            let origin = &file[token.origin.start..self.tokens[end - 1].origin.end];
            let whole = call(end) != call(at) && (at == 0 || call(at - 1) != call(at));
            let intact = |inner: usize| {
                changes.get(&inner).is_none_or(|change| {
                    change.instead.is_none()
                        && (inner == at || change.before.is_empty())
                        && (inner == end - 1 || change.after.is_empty())
                })
            };
            let as_written = whole && (at..end).all(intact);
            for inner in at..end {
                let change = changes.get(&inner);
                if inner > at && !as_written && !change.is_some_and(|change| change.joined) {
                    text += self.gap(inner);
                }
                text += change.map_or("", |change| &change.before);
                text += match change.and_then(|change| change.instead.as_ref()) {
                    Some(instead) => instead,
                    None if !as_written => &self.tokens[inner].text,
                    None if inner == at => origin,
                    None => "",
                };
                text += change.map_or("", |change| &change.after);
            }
            at = end;
        }
        text.replace("\r\n", "\n").replace('\r', "\n")
    }

    fn changes(&self, span: Span, edits: &[Edit]) -> FxHashMap<usize, Change> {
        let mut changes = FxHashMap::<usize, Change>::default();
        for edit in edits.iter().filter(|edit| span.holds(edit.span())) {
            let tokens = self.indices(edit.span());
            let (first, last) = (tokens.start, tokens.end - 1);
            match edit {
                Edit::Replace(_, text) => {
                    for at in tokens {
                        let change = changes.entry(at).or_default();
                        change.instead = Some(if at == first { text.clone() } else { String::new() });
                        change.joined |= at > first;
                    }
                    if text.is_empty() {
                        changes.entry(last + 1).or_default().joined = true;
                    }
                }
                Edit::Wrap(_, before, after) => {
                    changes.entry(first).or_default().before += before;
                    changes.entry(last).or_default().after.insert_str(0, after);
                }
                Edit::Precede(_, text) | Edit::Follow(_, text) => {
                    let at = if matches!(edit, Edit::Precede(..)) { first - 1 } else { last };
                    changes.entry(at).or_default().after += &format!("\n{}{text}", self.indent(first));
                }
            }
        }
        changes
    }

    fn indent(&self, at: usize) -> &str {
        let token = &self.tokens[at];
        let line =
            self.files[token.file].text[..token.origin.start].rsplit(['\n', '\r']).next().unwrap_or("");
        &line[..line.len() - line.trim_start_matches([' ', '\t']).len()]
    }
}
