//! Changing a description by the names of its keys, and letting what depends on them follow.

use serde::Deserialize;
use toml::{Table, Value};

use super::{Gpu, Opcodes, limits, mechanism};
use warpclock_base::nearest::hint;
use warpclock_base::{Error, Result};

/// JEDEC's names for keys that have others.
const ALIASES: &[(&str, &str)] = &[("dram.trcd_ns", "dram.row_miss_ns"), ("dram.trfc_ns", "dram.refresh_ns")];

/// The distance between the carve-outs that a larger L1 adds.
const CARVEOUT_STEP_KIB: usize = 32;

impl Gpu {
    /// Sets one key, such as `sm.count`, from its value as a user types it. What depends on the key
    /// follows. After an error the description is unchanged.
    pub fn set(&mut self, key: &str, value: &str) -> Result<()> {
        self.set_all([(key, value)])
    }

    /// Sets several keys at once, so that they need only agree with each other in the end.
    pub fn set_all<K: AsRef<str>, V: AsRef<str>>(
        &mut self,
        settings: impl IntoIterator<Item = (K, V)>,
    ) -> Result<()> {
        let mut draft = Draft::new(self);
        for (key, value) in settings {
            draft.put_text(key.as_ref().trim(), value.as_ref().trim()).map_err(Error::Invalid)?;
        }
        if draft.is_given("sm.clock_mhz") && !draft.is_given("sm.clock_locked") {
            draft.put("sm.clock_locked", true.into()).map_err(Error::Invalid)?;
        }
        *self = draft.finish().map_err(Error::Invalid)?;
        Ok(())
    }

    /// Every key with its value in TOML's notation, in the order of a file.
    pub fn settings(&self) -> Vec<(String, String)> {
        Draft::new(self).entries().map(|(key, value)| (key, value.to_string())).collect()
    }

    /// Checks that every value is within its limits and that the values agree with each other.
    /// Loading and [`Gpu::set`] do this; it is for descriptions whose fields were changed directly.
    pub fn validate(&self) -> Result<()> {
        let draft = Draft::new(self);
        draft.entries().try_for_each(|(key, value)| limits::check(&key, value)).map_err(Error::Invalid)?;
        limits::check_together(self).map_err(Error::Invalid)
    }
}

/// A description that is being edited. Each value is checked as it is put, so that its source can be named.
pub(super) struct Draft<'a> {
    base: &'a Gpu,
    table: Table,
    given: Vec<String>,
}

type Checked<T> = std::result::Result<T, String>;

impl<'a> Draft<'a> {
    pub fn new(base: &'a Gpu) -> Self {
        let table = Table::try_from(base).expect("a description holds only what TOML can");
        Self { base, table, given: Vec::new() }
    }

    pub fn table(&self) -> &Table {
        &self.table
    }

    fn entries(&self) -> impl Iterator<Item = (String, &Value)> {
        self.table.iter().flat_map(|(name, value)| match value {
            Value::Table(section) => {
                section.iter().map(|(key, value)| ([name, ".", key].concat(), value)).collect()
            }
            value => vec![(name.clone(), value)],
        })
    }

    pub fn is_given(&self, key: &str) -> bool {
        self.given.iter().any(|given| given == key)
    }

    fn slot(&mut self, key: &str) -> Option<&mut Value> {
        if let Some((_, parameter)) = mechanism::parameters().find(|(name, _)| name == key) {
            let section = self.table.entry(mechanism::SECTION).or_insert_with(|| Table::new().into());
            return Some(
                section.as_table_mut()?.entry(key.split_once('.')?.1).or_insert(parameter.default.into()),
            );
        }
        if let Some((name, blank)) = key.strip_prefix("opcode.").and_then(Opcodes::blank) {
            let section = self.table.entry("opcode").or_insert_with(|| Table::new().into());
            return Some(section.as_table_mut()?.entry(name).or_insert(blank));
        }
        let slot = match key.split_once('.') {
            Some((section, name)) => self.table.get_mut(section)?.get_mut(name),
            None => self.table.get_mut(key),
        };
        slot.filter(|value| !value.is_table())
    }

    /// Puts a value as typed on a command line: words need no quotes, and lists no brackets.
    pub fn put_text(&mut self, key: &str, text: &str) -> Checked<()> {
        let parsed = match self.slot(key) {
            Some(Value::String(_)) => text.parse().ok().filter(Value::is_str),
            Some(Value::Array(_)) => format!("[{}]", text.trim_matches(['[', ']'])).parse().ok(),
            _ => text.parse().map(Value::Float).ok().or_else(|| text.parse().ok()),
        };
        self.put(key, parsed.unwrap_or_else(|| text.into()))
    }

    pub fn put(&mut self, key: &str, value: Value) -> Checked<()> {
        let key = ALIASES.iter().find(|alias| alias.0 == key).map_or(key, |alias| alias.1);
        let Some(slot) = self.slot(key) else {
            if key.starts_with("opcode.") {
                return Err(format!("`{key}` must be `opcode.NAME.pipe`, `.interval` or `.latency`"));
            }
            let keys: Vec<_> = self
                .entries()
                .map(|entry| entry.0)
                .chain(mechanism::parameters().map(|entry| entry.0))
                .collect();
            return Err(format!("a GPU has no key `{key}`{}", hint(key, &keys)));
        };
        let is_choice = slot.is_str() && key.contains('.');
        *slot = convert(slot, &value).map_err(|kind| format!("`{key}` must be {kind}, not {value}"))?;
        if let (true, Some(word)) = (is_choice, value.as_str()) {
            *slot = word.to_lowercase().into();
        }
        limits::check(key, slot)?;
        if let (true, Some(word)) = (is_choice, value.as_str()) {
            self.check_choice(key, word)?;
        }
        self.given.push(key.into());
        Ok(())
    }

    /// Only an enum knows its variants. serde's message quotes the wrong word, and then each of them.
    fn check_choice(&self, key: &str, word: &str) -> Checked<()> {
        let Err(error) = Gpu::deserialize(self.table.clone()) else { return Ok(()) };
        let expected = error.message().rsplit("expected").next().unwrap_or_default();
        let choices: Vec<_> = expected.split('`').skip(1).step_by(2).collect();
        Err(limits::not_among(key, word, &choices))
    }

    /// The edited description, in which keys that were not given follow those that they depend on.
    pub fn finish(mut self) -> Checked<Gpu> {
        let table = std::mem::take(&mut self.table);
        let mut gpu = Gpu::deserialize(table).map_err(|error| error.message().to_owned())?;
        if !self.is_given("l1.carveouts_kib") {
            resize_carveouts(&mut gpu.l1.carveouts_kib, self.base.l1.size_kib, gpu.l1.size_kib);
        }
        if !self.is_given("interconnect.gpcs") {
            gpu.interconnect.gpcs = gpu.interconnect.gpcs.min(gpu.sm.count);
        }
        if !self.is_given("cluster.groups") && gpu.interconnect.gpcs != self.base.interconnect.gpcs {
            gpu.cluster.groups.clear();
        }
        if !self.is_given("l2.partitions") {
            gpu.l2.partitions = gpu.l2.partitions.min(gpu.l2.slices);
        }
        gpu.fill_parameters();
        if !self.is_given("validated") && gpu != *self.base {
            gpu.validated = false;
        }
        limits::check_together(&gpu).map(|()| gpu)
    }
}

/// `value` in the type of `old`, or else the kind of value that is wanted.
fn convert(old: &Value, value: &Value) -> std::result::Result<Value, &'static str> {
    match (old, value) {
        (Value::Integer(_), Value::Float(number)) if number.fract() == 0.0 => Ok((*number as i64).into()),
        (Value::Float(_), Value::Integer(number)) => Ok((*number as f64).into()),
        (Value::Array(_), Value::Array(items)) if items.iter().all(Value::is_integer) => Ok(value.clone()),
        (Value::Array(_), _) => Err("a list of whole numbers"),
        _ if old.same_type(value) => Ok(value.clone()),
        (Value::Integer(_), _) => Err("a whole number"),
        (Value::Float(_), _) => Err("a number"),
        (Value::Boolean(_), _) => Err("true or false"),
        _ => Err("text in quotes"),
    }
}

/// A larger L1 gains carve-outs, the largest at its old distance from the total. A smaller one loses
/// those that leave no cache.
pub fn resize_carveouts(carveouts: &mut Vec<u32>, old_kib: u32, new_kib: u32) {
    let largest = carveouts.last().copied().unwrap_or(0);
    let grown = largest + new_kib.saturating_sub(old_kib);
    carveouts.extend((largest + 1..=grown).rev().step_by(CARVEOUT_STEP_KIB));
    carveouts.retain(|&kib| kib < new_kib);
    carveouts.sort_unstable();
}
