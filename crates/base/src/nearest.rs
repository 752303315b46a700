//! Suggesting what a misspelt name was meant to be.

/// The end of a sentence that rejects `wrong`: a question that offers the nearest of `names`.
pub fn hint(wrong: &str, names: &[impl AsRef<str>]) -> String {
    let wrong = wrong.to_lowercase();
    let likeness = |name: &str| {
        let whole = strsim::jaro_winkler(&wrong, name);
        // A key given without its section, or under another one, is still recognised.
        let same_ending = wrong.rsplit('.').next() == name.rsplit('.').next();
        whole + if same_ending { 0.2 } else { 0.0 } + if name.contains(&wrong) { 0.5 } else { 0.0 }
    };
    let scored = names.iter().rev().map(|name| (likeness(name.as_ref()), name.as_ref()));
    match scored.max_by(|a, b| a.0.total_cmp(&b.0)) {
        Some((_, name)) => format!("; did you mean `{name}`?"),
        None => ".".into(),
    }
}
