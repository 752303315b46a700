//! Mechanisms by name: which there are, the keys that choose them, and their parameters and counters.
//!
//! Each kind of mechanism is a trait. A program registers its own once, before it reads a description;
//! their names are then values of their kind's keys, and their parameters are keys of their own.

use std::any::Any;
use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::RwLock;

use serde::{Deserialize, Serialize};
use warpclock_base::{Error, Result};

use crate::Gpu;

/// The section that holds parameters, as `mechanism.NAME.PARAMETER`.
pub(crate) const SECTION: &str = "mechanism";

/// A key that chooses a mechanism, its value in a description, and the names that are built in.
type Choice = (&'static str, fn(&Gpu) -> &str, &'static [&'static str]);

const CHOICES: &[Choice] = &[
    ("sm.scheduler", |gpu| &gpu.sm.scheduler, &["youngest", "highest-slot", "oldest", "round-robin"]),
    ("l1.policy", |gpu| &gpu.l1.policy, &["lru"]),
    ("l1.prefetcher", |gpu| &gpu.l1.prefetcher, &["none"]),
    ("l2.policy", |gpu| &gpu.l2.policy, &["lru"]),
    ("l2.prefetcher", |gpu| &gpu.l2.prefetcher, &["none"]),
    ("l2.address_map", |gpu| &gpu.l2.address_map, &["hashed"]),
    ("sm.translation", |gpu| &gpu.sm.translation, &["none"]),
    ("sm.observer", |gpu| &gpu.sm.observer, &["none"]),
    ("dram.scheduler", |gpu| &gpu.dram.scheduler, &["fr-fcfs"]),
];

static REGISTERED: RwLock<Vec<&'static Mechanism>> = RwLock::new(Vec::new());

fn registered() -> Vec<&'static Mechanism> {
    REGISTERED.read().unwrap_or_else(|poisoned| poisoned.into_inner()).clone()
}

/// A kind of mechanism. It is implemented for the kind's trait object, such as `dyn WarpScheduler`.
pub trait Kind: 'static {
    /// The keys that choose a mechanism of this kind.
    const KEYS: &'static [&'static str];
}

type Maker<K> = Box<dyn Fn(&Setup) -> Box<K> + Send + Sync>;

/// A researcher's mechanism, as a program registers it.
pub struct Mechanism {
    name: &'static str,
    keys: &'static [&'static str],
    parameters: Vec<Parameter>,
    warms: bool,
    /// A [`Maker`] of its kind.
    maker: Box<dyn Any + Send + Sync>,
}

pub(crate) struct Parameter {
    name: &'static str,
    pub default: f64,
    pub range: RangeInclusive<f64>,
}

impl Mechanism {
    /// A mechanism of kind `K`. `make` is called for each place on the chip that has one.
    pub fn new<K: Kind + ?Sized>(
        name: &'static str,
        make: impl Fn(&Setup) -> Box<K> + Send + Sync + 'static,
    ) -> Self {
        let maker: Maker<K> = Box::new(make);
        Self { name, keys: K::KEYS, parameters: Vec::new(), warms: false, maker: Box::new(maker) }
    }

    /// Adds the key `mechanism.NAME.PARAMETER`, which [`Setup::parameter`] reads.
    #[must_use]
    pub fn parameter(mut self, name: &'static str, default: f64, range: RangeInclusive<f64>) -> Self {
        self.parameters.push(Parameter { name, default, range });
        self
    }

    /// Says that a new instance, shown the lines of the launches before without timing, is as good as one
    /// that has run them. A mechanism that outlives a kernel and does not say so makes a run unbroken.
    #[must_use]
    pub fn warms(self) -> Self {
        Self { warms: true, ..self }
    }

    /// Makes it known to this process.
    pub fn register(self) -> Result<()> {
        let is_word = |name: &str| {
            !name.is_empty() && name.bytes().all(|it| matches!(it, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'_'))
        };
        let mut names = self.parameters.iter().map(|parameter| parameter.name).chain([self.name]);
        let fault = if let Some(name) = names.find(|name| !is_word(name)) {
            format!("`{name}` may have only small letters, digits, `-` and `_`")
        } else if let Some(wrong) = self.parameters.iter().find(|it| !it.range.contains(&it.default)) {
            format!("the default of `{}` is outside its range", wrong.name)
        } else if self.keys.iter().any(|key| names_for(key).is_some_and(|names| names.contains(&self.name))) {
            "that name is taken".into()
        } else {
            let mut all = REGISTERED.write().unwrap_or_else(|poisoned| poisoned.into_inner());
            all.push(Box::leak(Box::new(self)));
            return Ok(());
        };
        Err(Error::invalid(format!("the mechanism `{}` cannot be added: {fault}", self.name)))
    }

    /// Each parameter, with its name within [`SECTION`].
    fn parameters(&self) -> impl Iterator<Item = (String, &Parameter)> {
        self.parameters.iter().map(|parameter| (format!("{}.{}", self.name, parameter.name), parameter))
    }
}

/// What a mechanism is told when it is made.
#[derive(Clone, Copy)]
pub struct Setup<'a> {
    /// The whole GPU.
    pub gpu: &'a Gpu,
    /// The key that chose it, which tells an L1's cache policy from an L2's.
    pub key: &'static str,
    /// The number of its SM, slice or channel.
    pub place: usize,
    mechanism: &'static Mechanism,
}

impl Setup<'_> {
    /// The value of a parameter.
    ///
    /// # Panics
    /// If the mechanism was registered without it.
    pub fn parameter(&self, name: &str) -> f64 {
        let declared = self.mechanism.parameters().find(|(_, parameter)| parameter.name == name);
        let (key, parameter) =
            declared.unwrap_or_else(|| panic!("`{}` has no parameter `{name}`", self.mechanism.name));
        self.gpu.mechanism.get(&key).copied().unwrap_or(parameter.default)
    }
}

/// What mechanisms have counted in one kernel, summed over the chip.
#[derive(Debug, Clone, PartialEq, Eq, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Counters(pub BTreeMap<String, u64>);

impl Counters {
    /// Adds to a counter, which starts at 0.
    pub fn add(&mut self, name: impl Into<String>, count: u64) {
        let sum = self.0.entry(name.into()).or_default();
        *sum = sum.saturating_add(count);
    }

    /// Charges the kernel for so many events of `picojoules` each, at `energy.reference_mhz`. The sum is
    /// the counter `NAME_pj`, and part of `energy_uj.mechanisms`.
    pub fn charge(&mut self, name: &str, events: u64, picojoules: f64) {
        self.add(format!("{name}_pj"), (events as f64 * picojoules).round() as u64);
    }

    /// All that has been charged.
    pub fn charged_pj(&self) -> f64 {
        self.0.iter().filter(|(name, _)| name.ends_with("_pj")).fold(0.0, |sum, (_, &pj)| sum + pj as f64)
    }

    /// Adds each of `other`'s counters.
    pub fn absorb(&mut self, other: &Self) {
        other.0.iter().for_each(|(name, &count)| self.add(name, count));
    }

    /// Whether nothing has been counted.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl Gpu {
    /// A new instance of the registered mechanism that `key` names; `None` if it names a built-in one.
    pub fn outside_mechanism<K: Kind + ?Sized>(&self, key: &'static str, place: usize) -> Option<Box<K>> {
        let (_, mechanism) = self.outside_mechanisms().find(|&(chooser, _)| chooser == key)?;
        Some(mechanism.maker.downcast_ref::<Maker<K>>()?(&Setup { gpu: self, key, place, mechanism }))
    }

    /// The keys that name a registered mechanism which does not say that it [warms](Mechanism::warms).
    pub fn unwarmable_mechanisms(&self) -> impl Iterator<Item = &'static str> {
        self.outside_mechanisms()
            .filter(|(key, mechanism)| !mechanism.warms && outlives_kernels(key))
            .map(|(key, _)| key)
    }

    /// Whether any key names a registered mechanism.
    pub fn has_outside_mechanism(&self) -> bool {
        self.outside_mechanisms().next().is_some()
    }

    fn outside_mechanisms(&self) -> impl Iterator<Item = (&'static str, &'static Mechanism)> {
        registered().into_iter().flat_map(move |mechanism| {
            let chooses = move |choice: &&Choice| {
                mechanism.keys.contains(&choice.0) && choice.1(self) == mechanism.name
            };
            CHOICES.iter().filter(chooses).map(move |choice| (choice.0, mechanism))
        })
    }

    /// Writes down the defaults of the chosen mechanisms, so that a result records them.
    pub(crate) fn fill_parameters(&mut self) {
        let chosen: Vec<_> = self.outside_mechanisms().collect();
        for (key, parameter) in chosen.into_iter().flat_map(|(_, mechanism)| mechanism.parameters()) {
            self.mechanism.entry(key).or_insert(parameter.default);
        }
    }
}

/// An SM makes its mechanisms anew for each kernel, but for translation.
fn outlives_kernels(key: &str) -> bool {
    key == "sm.translation" || !(key.starts_with("sm.") || key.starts_with("l1."))
}

/// The names that a key can have, if it chooses a mechanism.
pub fn names_for(key: &str) -> Option<Vec<&'static str>> {
    let built_in = CHOICES.iter().find(|choice| choice.0 == key)?.2.iter().copied();
    let outside = registered().into_iter().filter(|mechanism| mechanism.keys.contains(&key));
    Some(built_in.chain(outside.map(|mechanism| mechanism.name)).collect())
}

/// The keys of every registered mechanism's parameters.
pub fn parameter_keys() -> impl Iterator<Item = String> {
    parameters().map(|(key, _)| key)
}

/// Every registered parameter, with its whole key.
pub(crate) fn parameters() -> impl Iterator<Item = (String, &'static Parameter)> {
    let all = registered().into_iter().flat_map(Mechanism::parameters);
    all.map(|(name, parameter)| (format!("{SECTION}.{name}"), parameter))
}
