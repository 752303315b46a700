//! The keys that give one opcode a timing of its own: `opcode.PATTERN.pipe`, `.interval` and `.latency`.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use warpclock_trace::isa::Opcode;

/// Settings by `PATTERN.FIELD`. A pattern is a mnemonic, with any suffixes that the opcode must have.
#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Opcodes(pub BTreeMap<String, OpcodeSetting>);

/// The value of an `opcode` key.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum OpcodeSetting {
    /// An interval or a latency, in cycles.
    Cycles(f64),
    /// A pipe's name. One that is not built in is added.
    Pipe(String),
}

impl OpcodeSetting {
    pub(crate) fn number(&self) -> Option<f64> {
        if let Self::Cycles(cycles) = *self { Some(cycles) } else { None }
    }

    pub(crate) fn word(&self) -> Option<&str> {
        if let Self::Pipe(name) = self { Some(name) } else { None }
    }
}

impl Opcodes {
    /// Whether no opcode has a timing of its own.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// A key's name within the section, with its pattern in capitals, and a value of its type.
    pub(crate) fn blank(name: &str) -> Option<(String, toml::Value)> {
        let (pattern, field) = name.rsplit_once('.')?;
        let is_word =
            |word: &str| !word.is_empty() && word.bytes().all(|it| it.is_ascii_alphanumeric() || it == b'_');
        let blank = match field {
            "pipe" => "".into(),
            "interval" | "latency" => 1.0.into(),
            _ => return None,
        };
        pattern.split('.').all(is_word).then(|| (format!("{}.{field}", pattern.to_uppercase()), blank))
    }

    /// One field of an opcode's timing, from the fitting pattern that has the most suffixes.
    pub(crate) fn setting(&self, opcode: Opcode, field: &str) -> Option<&OpcodeSetting> {
        let fitting = self.0.iter().filter_map(|(name, value)| {
            let pattern = Opcode(name.strip_suffix(field)?.strip_suffix('.')?);
            let has = |wanted: &str| opcode.suffixes().any(|suffix| suffix.eq_ignore_ascii_case(wanted));
            let fits = pattern.mnemonic() == opcode.mnemonic() && pattern.suffixes().all(has);
            fits.then(|| (pattern.suffixes().count(), value))
        });
        fitting.max_by_key(|&(suffixes, _)| suffixes).map(|(_, value)| value)
    }

    pub(crate) fn pipes(&self) -> impl Iterator<Item = &str> {
        self.0.values().filter_map(OpcodeSetting::word)
    }
}
