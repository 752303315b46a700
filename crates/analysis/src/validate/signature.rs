//! Kernel names in a form that different demanglers agree on.

use warpclock_base::names::{demangle, function_name};

/// A kernel's name, without its return type and parameters.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) struct Signature {
    pub function: String,
    /// Its namespaces, its own name and its template arguments, word by word.
    words: Vec<String>,
}

impl Signature {
    pub fn new(name: &str) -> Self {
        let demangled = demangle(name);
        let function = function_name(&demangled);
        let words = words(without_parameters(demangled.trim_start_matches("void ")));
        Self { function, words }
    }

    /// For a name of which only the function is known.
    pub fn of_function(function: &str) -> Self {
        Self { function: function.into(), words: Vec::new() }
    }

    /// Whether the two may be one kernel. Nsight Compute drops namespaces or all template arguments, and
    /// cuts long names, so one may lack words of the other.
    pub fn fits(&self, other: &Self) -> bool {
        let within = |few: &[String], many: &[String]| {
            let mut many = many.iter();
            few.iter().all(|word| many.any(|it| it == word))
        };
        self.function == other.function
            && (within(&self.words, &other.words) || within(&other.words, &self.words))
    }

    /// How many words one has that the other lacks, if they fit.
    pub fn gap(&self, other: &Self) -> usize {
        self.words.len().abs_diff(other.words.len())
    }
}

fn without_parameters(signature: &str) -> &str {
    let mut depth = 0;
    let start = signature.char_indices().rev().find(|&(_, character)| {
        depth += i32::from(character == ')') - i32::from(character == '(');
        depth == 0
    });
    start.filter(|start| start.1 == '(').map_or(signature, |start| &signature[..start.0])
}

/// Demanglers print what stands in brackets differently: casts of constants, lambdas, the parameters of
/// their functions and unnamed namespaces. So that is left out, with qualifiers and the suffixes of numbers.
fn words(name: &str) -> Vec<String> {
    let mut depth = 0_u32;
    let outside = name.chars().map(|character| {
        let before = depth;
        match character {
            '(' | '[' | '{' => depth += 1,
            ')' | ']' | '}' => depth = depth.saturating_sub(1),
            _ => {}
        }
        if before == 0 && depth == 0 { character } else { ' ' }
    });
    let outside: String = outside.collect();
    let word = |word: &str| match word {
        "" | "const" | "unnamed" | "operator" | "std" => None,
        "true" => Some("1".into()),
        "false" => Some("0".into()),
        _ if word.starts_with("_GLOBAL__N") => None,
        _ if word.starts_with(|first: char| first.is_ascii_digit()) => {
            Some(word.trim_end_matches(['u', 'l']).into())
        }
        _ => Some(word.into()),
    };
    // A name that was cut ends in part of a word.
    let whole = outside.strip_suffix("...").map(|cut| cut.trim_end_matches(is_in_word));
    whole.unwrap_or(&outside).split(|character| !is_in_word(character)).filter_map(word).collect()
}

fn is_in_word(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

#[cfg(test)]
mod tests {
    use super::Signature;

    #[test]
    fn template_arguments_count_however_they_are_printed() {
        let traced = Signature::new("_ZN2at6native6reduceILi512ELb1EfEEvPT1_");
        for (exported, fits) in [
            ("void at::native::reduce<(int)512, (bool)1, float>(T3 *)", true),
            ("void at::reduce<512, 1, float>(T3 *)", true),
            ("reduce", true),
            ("void at::native::reduce<256, 1, float>(T3 *)", false),
            ("void at::native::reduce<512, 0, float>(T3 *)", false),
            ("void at::native::reduce<512, 1, double>(T3 *)", false),
            ("void cub::reduce<512, 1, float>(T3 *)", false),
        ] {
            assert_eq!(traced.fits(&Signature::new(exported)), fits, "{exported}");
        }
    }
}
