//! A tuned description as a GPU file.

use std::fmt::Write;

use super::Tuned;

const WIDTH: usize = 110;

fn split(key: &str) -> (&str, &str) {
    key.split_once('.').unwrap_or(("", key))
}

impl Tuned {
    /// The file: each figure with its source, and in each section the keys that were not measured.
    pub fn to_toml(&self) -> String {
        let gpu = self.origin.gpu.as_ref().expect("a tuning records its GPU");
        let base = if warpclock_gpu::Gpu::preset_source(&self.from).is_ok() {
            &self.from
        } else {
            &self.origin.base
        };
        let mut text = format!(
            "# Written by `warpclock tune`. Its cycles have not been compared with the card: `warpclock validate` does that.\n\
             base = \"{base}\"\ndescription = {}\n",
            serde_json::Value::from(self.card.replace(char::is_control, " "))
        );
        let mut sections =
            Vec::from_iter(gpu.settings().into_iter().map(|(key, _)| split(&key).0.to_owned()));
        sections.dedup();
        for section in sections {
            if !section.is_empty() {
                let _ = writeln!(text, "\n[{section}]");
            }
            for figure in self.figures.iter().filter(|figure| split(&figure.key).0 == section) {
                let _ = writeln!(
                    text,
                    "{:<34} # {}",
                    format!("{} = {}", split(&figure.key).1, figure.value),
                    figure.source
                );
            }
            let mut line = format!("# Not measured, so {}'s:", self.from);
            let names =
                Vec::from_iter(self.unmeasured.iter().map(|key| split(key)).filter(|key| key.0 == section));
            for (_, name) in &names {
                if line.len() + name.len() > WIDTH {
                    let _ = writeln!(text, "{}", std::mem::replace(&mut line, "#".into()));
                }
                let _ = write!(line, " {name}");
            }
            if !names.is_empty() {
                let _ = writeln!(text, "{line}");
            }
        }
        text
    }
}
