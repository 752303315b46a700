//! The syntax: `-option value` pairs, of which the last counts.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::str::FromStr;

use warpclock_base::files::read_text;
use warpclock_base::{Error, Result};

/// The largest file; a real one has about 10 KiB.
const MAX_FILE_BYTES: u64 = 1 << 20;
/// The most files, which also ends a file that includes itself.
const MAX_FILES: usize = 64;
/// What a folder given as a configuration stands for.
const FOLDER_FILES: [&str; 2] = ["gpgpusim.config", "trace.config"];

/// How the options begin that do not time a trace: those of PTX, of the CUDA runtime, of statistics and of power.
const UNTIMED: &str = "-gpgpu_ptx_ -ptx_ -enable_ptx_ -gpgpu_runtime_ -gpgpu_stack_size_limit -gpgpu_heap_size_limit \
    -gpgpu_occupancy_sm_number -gpgpu_ignore_resources_limitation -gpgpu_registers_per_block -gpgpu_shmem_per_block \
    -gpgpu_shmem_sizedefault -gpgpu_shmem_size_pref -gpgpu_cache:dl1pref -gpgpu_clock_gated_ -gpgpu_memlatency_stat \
    -gpgpu_deadlock_detect -gpgpu_simd_model -visualizer_ -trace_enabled -trace_components -trace_sampling_ \
    -liveness_message_freq -power_ -accelwattch_ -steady_ -aggregate_power_stats";

/// Options in Accel-Sim's notation, from any number of files and command-line words.
#[derive(Debug, Default)]
pub struct AccelSimConfig {
    options: BTreeMap<String, Setting>,
    files: Vec<PathBuf>,
    /// The options that were looked for, whether or not they were there.
    asked: RefCell<BTreeSet<&'static str>>,
    /// How the options begin that Accel-Sim ignores because of another.
    overridden: RefCell<Vec<&'static str>>,
    approximations: RefCell<BTreeSet<String>>,
}

/// One option, and where it was given.
#[derive(Debug)]
pub(super) struct Setting {
    name: String,
    value: Option<String>,
    place: Place,
}

/// A file and a line, or nothing for the command line.
type Place = Option<(Rc<Path>, u64)>;

fn error_at(place: &Place, cause: String) -> Error {
    match place {
        Some((path, line)) => Error::at(path, *line, cause),
        None => Error::Invalid(cause),
    }
}

impl AccelSimConfig {
    /// Reads files in order. A folder stands for its `gpgpusim.config` and `trace.config`.
    pub fn from_files(paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<Self> {
        let mut config = Self::default();
        paths.into_iter().try_for_each(|path| config.read(path.as_ref())).map(|()| config)
    }

    /// Reads a command line, such as `-config gpgpusim.config -gpgpu_n_clusters 64`.
    pub fn from_words(words: impl IntoIterator<Item = String>) -> Result<Self> {
        let mut config = Self::default();
        config.add(words.into_iter().map(|word| (word, None)).collect()).map(|()| config)
    }

    /// The trace named by `-trace`.
    pub fn trace(&self) -> Result<Option<&Path>> {
        self.get("-trace").map(|setting| setting.text().map(Path::new)).transpose()
    }

    /// Whether `-gpgpu_flush_l2_cache` asks for empty caches before each kernel.
    pub fn flushes_caches(&self) -> Result<bool> {
        self.flag("-gpgpu_flush_l2_cache")
    }

    /// Whether `-power_simulation_enabled` asks for AccelWattch's report.
    pub fn reports_power(&self) -> Result<bool> {
        self.flag("-power_simulation_enabled")
    }

    /// What the translation could only come near to.
    pub fn approximations(&self) -> Vec<String> {
        self.approximations.borrow().iter().cloned().collect()
    }

    /// The options that may change Accel-Sim's results and that nothing has looked at so far, in
    /// alphabetical order.
    pub fn unused(&self) -> Vec<&str> {
        let asked = self.asked.borrow();
        let idle = Vec::from_iter(UNTIMED.split_whitespace().chain(self.overridden.borrow().iter().copied()));
        let matters = |name: &str| !asked.contains(name) && !idle.iter().any(|start| name.starts_with(start));
        let unused = self.options.iter().filter(|option| matters(option.0));
        unused.map(|option| option.1.name.as_str()).collect()
    }

    fn read(&mut self, path: &Path) -> Result<()> {
        if path.is_dir() {
            let [first, second] = FOLDER_FILES.map(|name| path.join(name));
            return self
                .read(&first)
                .and_then(|()| if second.is_file() { self.read(&second) } else { Ok(()) });
        }
        if self.files.len() == MAX_FILES {
            return Err(Error::file(
                path,
                format!("more than {MAX_FILES} files are read; does one include itself?"),
            ));
        }
        self.files.push(path.into());
        let words = split(&read_text(path, MAX_FILE_BYTES)?, path)?;
        if words.is_empty() {
            return Err(Error::file(path, "there is no option in this file"));
        }
        self.add(words)
    }

    fn add(&mut self, words: Vec<(String, Place)>) -> Result<()> {
        let is_name =
            |word: &str| word.strip_prefix('-').is_some_and(|rest| rest.starts_with(char::is_alphabetic));
        let mut words = words.into_iter().peekable();
        while let Some((name, place)) = words.next() {
            if !is_name(&name) {
                return Err(error_at(
                    &place,
                    format!("expected an option such as -gpgpu_n_clusters, not `{name}`"),
                ));
            }
            let value = words.next_if(|word| !is_name(&word.0)).map(|word| word.0);
            let setting = Setting { name, value, place };
            if setting.name == "-config" {
                self.read(&setting.included_file()?)?;
            } else {
                self.options.insert(setting.name.to_lowercase(), setting);
            }
        }
        Ok(())
    }

    /// The files that were read, in order.
    pub fn files(&self) -> &[PathBuf] {
        &self.files
    }

    /// Whether the option is there. It does not count as used.
    pub(super) fn has(&self, name: &str) -> bool {
        self.options.contains_key(name)
    }

    pub(super) fn get(&self, name: &'static str) -> Option<&Setting> {
        self.asked.borrow_mut().insert(name);
        self.options.get(name)
    }

    /// Takes back a [`Self::get`] whose value turned out to have no counterpart.
    pub(super) fn forget(&self, name: &str) {
        self.asked.borrow_mut().remove(name);
    }

    /// Counts an option as used if it has this value.
    pub(super) fn accept(&self, name: &'static str, value: f64) {
        if self
            .options
            .get(name)
            .is_some_and(|setting| setting.text().is_ok_and(|text| text.parse() == Ok(value)))
        {
            self.get(name);
        }
    }

    pub(super) fn approximate(&self, option: &str, how: &str) {
        self.approximations.borrow_mut().insert(format!("{option} {how}"));
    }

    pub(super) fn overridden(&self, beginnings: &[&'static str]) {
        self.overridden.borrow_mut().extend(beginnings);
    }

    pub(super) fn number(&self, name: &'static str) -> Result<Option<f64>> {
        let whole = |setting: &Setting| {
            let number =
                setting.text()?.parse::<f64>().ok().filter(|number| *number >= 0.0 && number.fract() == 0.0);
            number.ok_or_else(|| setting.wrong("a whole number"))
        };
        self.get(name).map(whole).transpose()
    }

    /// A switch, whose value may be left out.
    pub(super) fn flag(&self, name: &'static str) -> Result<bool> {
        let is_bare = self.get(name).is_some_and(|setting| setting.value.is_none());
        Ok(is_bare || self.number(name)?.is_some_and(|number| number != 0.0))
    }

    /// Refuses an unused option that is one letter away from a used one that is not there. Forks add
    /// options freely, so being unknown is not enough.
    pub(super) fn check_spelling(&self) -> Result<()> {
        let letters = |name: &str| name.replace(|character: char| character.is_ascii_digit(), "");
        let asked: Vec<_> = self
            .asked
            .borrow()
            .iter()
            .filter(|name| !self.has(name))
            .map(|&name| (letters(name), name))
            .collect();
        for unused in self.unused().iter().map(|name| name.to_lowercase()) {
            let word = letters(&unused);
            let alike = asked.iter().filter(|known| known.0.len().abs_diff(word.len()) <= 1);
            let nearest = alike.map(|known| (strsim::osa_distance(&word, &known.0), known.1)).min();
            if let Some((1, name)) = nearest {
                return Err(self.options[&unused].error(&format!("is no option; did you mean {name}?")));
            }
        }
        Ok(())
    }
}

impl Setting {
    pub fn error(&self, cause: &str) -> Error {
        error_at(&self.place, format!("{} {cause}", self.name))
    }

    pub fn wrong(&self, form: &str) -> Error {
        self.error(&format!("must be {form}, not `{}`", self.value.as_deref().unwrap_or_default()))
    }

    pub fn text(&self) -> Result<&str> {
        self.value.as_deref().ok_or_else(|| self.error("needs a value"))
    }

    /// At least `least` values between separators. `form` describes them for a message.
    pub fn list<T: FromStr>(&self, separator: char, least: usize, form: &str) -> Result<Vec<T>> {
        let values: Option<Vec<T>> =
            self.text()?.split(separator).map(|part| part.trim().parse().ok()).collect();
        values.filter(|values| values.len() >= least).ok_or_else(|| self.wrong(form))
    }

    /// Accel-Sim looks in the working folder. Failing that, the including file's folder is tried.
    fn included_file(&self) -> Result<PathBuf> {
        let path = Path::new(self.text()?);
        let beside = self.place.as_ref().and_then(|place| Some(place.0.parent()?.join(path)));
        Ok(beside.filter(|beside| !path.exists() && beside.exists()).unwrap_or_else(|| path.into()))
    }
}

/// A file's words. `#` starts a comment, and double quotes join words, also across lines.
fn split(text: &str, path: &Path) -> Result<Vec<(String, Place)>> {
    let path: Rc<Path> = path.into();
    let mut words: Vec<(String, Place)> = Vec::new();
    let mut quoted = false;
    for (line, number) in text.lines().zip(1..) {
        let mut in_word = quoted;
        let code = line
            .split('\r')
            .flat_map(|part| part.chars().take_while(|&character| character != '#').chain([' ']));
        for character in code {
            if character.is_whitespace() && !quoted {
                in_word = false;
                continue;
            }
            if !std::mem::replace(&mut in_word, true) {
                words.push((String::new(), Some((path.clone(), number))));
            }
            match words.last_mut() {
                Some(word) if character != '"' => word.0.push(character),
                _ => quoted = !quoted,
            }
        }
    }
    match words.last() {
        Some(word) if quoted => Err(error_at(&word.1, "a quote is never closed".into())),
        _ => Ok(words),
    }
}
