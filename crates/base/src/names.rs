//! Kernel names as people know them.

use cpp_demangle::{DemangleOptions, ParseOptions, Symbol};

/// Longer demangled names are cut: substitutions let a short symbol expand without bound.
const MAX_DEMANGLED_BYTES: usize = 1 << 14;

/// A mangled name's function with its namespaces and template arguments, but no parameters or return
/// type. Any other name is returned as it is.
pub fn demangle(name: &str) -> String {
    let options = DemangleOptions::new().no_params().no_return_type();
    let symbol = name.starts_with("_Z").then(|| Symbol::new_with_options(name, &ParseOptions::default()));
    let Some(Ok(symbol)) = symbol else { return name.into() };
    let mut text = Bounded(String::new());
    let complete = symbol.structured_demangle(&mut text, &options).is_ok();
    if complete || text.0.len() >= MAX_DEMANGLED_BYTES { text.0 } else { name.into() }
}

struct Bounded(String);

impl std::fmt::Write for Bounded {
    fn write_str(&mut self, text: &str) -> std::fmt::Result {
        self.0.push_str(text);
        if self.0.len() < MAX_DEMANGLED_BYTES { Ok(()) } else { Err(std::fmt::Error) }
    }
}

/// A demangled name or signature without its return type, namespaces, template arguments and parameters.
pub fn function_name(demangled: &str) -> String {
    let mut depth = 0_u32;
    let outermost = demangled.chars().filter(|character| {
        let before = depth;
        match character {
            '<' | '(' | '[' | '{' => depth += 1,
            '>' | ')' | ']' | '}' => depth = depth.saturating_sub(1),
            _ => {}
        }
        before == 0 && depth == 0
    });
    outermost
        .collect::<String>()
        .trim_end()
        .rsplit(|character: char| character == ':' || character.is_whitespace())
        .next()
        .unwrap_or_default()
        .into()
}

/// A demangled name from its function on.
pub fn without_namespaces(mut demangled: String) -> String {
    let function = function_name(&demangled);
    let start = demangled.find(&format!("{function}<")).or_else(|| demangled.rfind(&function));
    demangled.split_off(start.unwrap_or(0))
}

/// A demangled name of at most `width` characters, safe to print on a terminal. Namespaces go first,
/// and then its end.
pub fn short(name: &str, width: usize) -> String {
    let mut name = demangle(name);
    if name.chars().count() > width {
        name = without_namespaces(name);
    }
    cut(&name, width)
}

/// Any text in at most `width` characters, safe to print on a terminal.
pub fn cut(name: &str, width: usize) -> String {
    let printable = name.chars().map(|character| if character.is_control() { '\u{fffd}' } else { character });
    if name.chars().count() > width {
        printable.take(width.saturating_sub(1)).chain(['…']).collect()
    } else {
        printable.collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TEMPLATE: &str = "_ZN2at6native6reduceILi512EfEEvPT0_";

    #[test]
    fn demangles_without_parameters() {
        assert_eq!(demangle("_Z6vecAddPfS_i"), "vecAdd");
        assert_eq!(demangle(TEMPLATE), "at::native::reduce<512, float>");
        assert_eq!(demangle("i"), "i");
        assert_eq!(demangle("_Znonsense"), "_Znonsense");
    }

    #[test]
    fn finds_the_function_in_a_signature() {
        assert_eq!(function_name("void at::<unnamed>::reduce<(int)512, a::b<c>>(T2 *, int)"), "reduce");
        assert_eq!(function_name("(anonymous namespace)::scan"), "scan");
    }

    #[test]
    fn drops_namespaces_and_then_the_end() {
        assert_eq!(short(TEMPLATE, 20), "reduce<512, float>");
        assert_eq!(short(TEMPLATE, 10), "reduce<51…");
        assert_eq!(short("a\u{1b}[2J", 10), "a\u{fffd}[2J");
    }
}
