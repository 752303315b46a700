//! Writes the output: the input with support code at its top, a clustered copy after each chosen kernel,
//! and the chosen launches sent through a launcher that falls back to the original.

mod copy;

use std::collections::BTreeSet;

use super::choose::Plan;
use super::patterns::{NAMESPACE, Pattern};
use super::source::Span;
use super::syntax::{Function, LaunchText, Program};

const LAUNCH: &str = include_str!("launch.cuh");
const COMBINE: &str = include_str!("combine.cuh");
const TABLES: &str = include_str!("tables.cuh");
const CLUSTER: &str = include_str!("cluster.cuh");

/// Words of the generated code that a program's macros must leave alone.
const WORDS: &str = "Shape Grid HiddenBuiltIns Plan Fit Cluster Loops Packs Shrinks Add Min Max And Or Xor launch grid block \
    shared stream blocks table each_block barrier light_barrier clear flush update subtract enter share release \
    merge loads broadcast forget keep fetch";

/// The edits to the input.
pub struct Output<'a> {
    program: &'a Program<'a>,
    /// Spans of the input, each with the text that replaces it.
    edits: Vec<(Span, String)>,
    /// Each copy's kernel, plan and suffix, and whether its launcher has been declared ahead.
    copies: Vec<(usize, Plan, String, bool)>,
}

/// Where a launch's parts are written in the input: name, `<<<`, `>>>` and `(`.
fn written(program: &Program, text: &LaunchText) -> Option<[Span; 4]> {
    let [name, open, close, parenthesis] =
        [text.name, text.open, text.close, text.parenthesis].map(|it| program.source.written(it));
    Some([name?, open?, close?, parenthesis?])
}

/// The prototype after which a launcher can be declared for a launch that precedes the kernel.
fn prototype<'a>(program: &'a Program, kernel: &Function, launch: &LaunchText) -> Option<&'a Function<'a>> {
    let signature = Span { start: kernel.span.start, end: kernel.parameter_list().end };
    let has_defaults = !program.source.find(signature, &["="]).is_empty();
    program.prototypes.iter().filter(|_| !has_defaults).find(|it| {
        (&it.name, &it.scope) == (&kernel.name, &kernel.scope)
            && it.span.end <= launch.name.start
            && program.source.end_in_input(it.span).is_some()
    })
}

impl<'a> Output<'a> {
    pub fn new(program: &'a Program<'a>) -> Self {
        Self { program, edits: Vec::new(), copies: Vec::new() }
    }

    /// Checks that the text of a kernel and of its launch can be edited.
    pub fn check(&self, kernel: &Function, launch: &LaunchText, arguments: usize) -> Result<(), String> {
        let source = self.program.source;
        let prefix = format!("{}_cluster", kernel.name);
        let taken = self.program.functions.iter().any(|function| function.name.starts_with(&prefix));
        let clash = WORDS.split(' ').find(|word| source.macro_names.contains(*word));
        let before_name = Span { start: launch.name.start.saturating_sub(3), end: launch.name.start };
        let imported = !kernel.scope.replace("::", "").is_empty()
            && source.find(before_name, &["::"]).is_empty()
            && self.is_named_by_using(kernel);
        Err(match kernel.names() {
            _ if !source.is_in_input(kernel.span) => {
                format!("it is defined in another file ({})", source.place(kernel.span))
            }
            _ if source.end_in_input(kernel.span).is_none() => "a macro defines it".into(),
            _ if written(self.program, launch).is_none() => {
                "the launch is in a macro's body or in another file".into()
            }
            _ if taken => format!("a function is named {prefix}…, so it may have been rewritten already"),
            _ if kernel.special || imported => {
                "it is a member, a specialisation or known by another scope's name".into()
            }
            None => "one of its parameters has no name, or is a pack".into(),
            Some([_, names]) if arguments > names.len() => "the launch has too many arguments".into(),
            _ if launch.name.start < kernel.span.end && prototype(self.program, kernel, launch).is_none() => {
                "it is launched before its definition, and no launcher can be declared there".into()
            }
            _ => {
                return clash.map_or(Ok(()), |word| {
                    Err(format!("the macro `{word}` would change the generated code"))
                });
            }
        })
    }

    /// Whether a `using` declaration brings in the kernel's name, but would not bring its launcher's.
    fn is_named_by_using(&self, kernel: &Function) -> bool {
        let source = self.program.source;
        let all = source.tokens(Span { start: 0, end: source.expanded.len() });
        all.windows(3).any(|tokens| tokens[0].is("::") && tokens[1].is(&kernel.name) && tokens[2].is(";"))
    }

    /// Rewrites a launch that [`Self::check`] has passed.
    pub fn rewrite(&mut self, index: usize, launch: &LaunchText, has_arguments: bool, plan: Plan) {
        let (program, kernel) = (self.program, &self.program.functions[index]);
        let mut insert = |after: Span, text: String| {
            self.edits.extend(program.source.end_in_input(after).map(|end| (line_end(program, end), text)));
        };
        let known = self.copies.iter().position(|(other, known, ..)| (*other, known) == (index, &plan));
        let at = known.unwrap_or_else(|| {
            let earlier = self.copies.iter().filter(|(other, ..)| *other == index).count();
            let suffix = if earlier == 0 { String::new() } else { (earlier + 1).to_string() };
            insert(kernel.span, copy::Copy::new(program, kernel, &plan, &suffix).definitions());
            self.copies.push((index, plan, suffix, false));
            self.copies.len() - 1
        });
        let (_, plan, suffix, declared) = &mut self.copies[at];
        let copy = copy::Copy::new(program, kernel, plan, suffix);
        if let Some(prototype) =
            prototype(program, kernel, launch).filter(|_| launch.name.start < kernel.span.end && !*declared)
        {
            insert(prototype.span, copy.declaration(prototype));
            *declared = true;
        }
        let texts = [
            copy.launcher(),
            format!("({NAMESPACE}::Shape("),
            ")".into(),
            if has_arguments { ", " } else { "" }.into(),
        ];
        self.edits.extend(written(program, launch).into_iter().flatten().zip(texts));
    }

    pub fn finish(mut self) -> String {
        let input = &self.program.source.files[0].text;
        let mut support = BTreeSet::new();
        for (_, plan, ..) in &self.copies {
            let own = if let Pattern::Tables(_) = plan.pattern { (2, TABLES) } else { (3, CLUSTER) };
            support.extend([(0, LAUNCH), (1, COMBINE), own]);
        }
        let start = self.program.source.start_of_code();
        let own_line =
            if input[..start].ends_with("*/") || input[..start].ends_with(' ') { "\n" } else { "" };
        let support =
            support.into_iter().map(|(_, text)| format!("{own_line}{}\n", text.replace('\r', ""))).collect();
        self.edits.insert(0, (Span { start, end: start }, support));
        self.edits.sort_by_key(|(span, _)| *span);
        let line_end = if input.contains("\r\n") {
            "\r\n"
        } else if input.contains('\n') || !input.contains('\r') {
            "\n"
        } else {
            "\r"
        };
        let (mut output, mut copied) = (String::new(), 0);
        for (span, text) in &self.edits {
            output += &input[copied..span.start];
            output += &text.replace('\n', line_end);
            copied = span.end;
        }
        output + &input[copied..]
    }
}

/// The empty span at the end of the line, if only a comment lies between; otherwise at `at`.
fn line_end(program: &Program, at: usize) -> Span {
    let rest = program.source.files[0].text[at..].split(['\r', '\n']).next().unwrap_or_default();
    let trailing = rest.trim_start_matches([' ', '\t', ';']);
    let start = if trailing.is_empty() || (trailing.starts_with("//") && !trailing.ends_with('\\')) {
        at + rest.len()
    } else {
        at
    };
    Span { start, end: start }
}
