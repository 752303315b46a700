//! The meaning: which keys of a GPU description Accel-Sim's options imply.

mod cores;
mod memory;
mod switches;

use toml::Value;

use super::options::{AccelSimConfig, Setting};
use crate::Gpu;
use crate::edit::Draft;
use warpclock_base::{Error, Result};

const SECTOR_BYTES: f64 = warpclock_trace::stream::SECTOR_BYTES as f64;
const MAX_WAYS: f64 = crate::cache::MAX_WAYS as f64;

impl AccelSimConfig {
    /// The SM number of the configured GPU, if its compute capability is given.
    pub fn architecture(&self) -> Result<Option<u32>> {
        let minor = self.number("-gpgpu_compute_capability_minor")?.unwrap_or(0.0);
        Ok(self.number("-gpgpu_compute_capability_major")?.map(|major| (10.0 * major + minor) as u32))
    }

    /// The GPU that the options describe. What they leave open is taken from `base`.
    pub fn translate(&self, base: &Gpu) -> Result<Gpu> {
        let mut translation =
            Translation { config: self, base, draft: Draft::new(base), clocks: self.clocks(base)? };
        translation.identity()?;
        translation.cores()?;
        translation.pipes()?;
        translation.l1()?;
        translation.l2()?;
        translation.dram()?;
        translation.switches()?;
        self.check_spelling()?;
        translation
            .draft
            .finish()
            .map_err(|cause| Error::invalid(format!("the configuration is inconsistent: {cause}")))
    }

    fn clocks(&self, base: &Gpu) -> Result<Clocks> {
        let Some(setting) = self.get("-gpgpu_clock_domains") else {
            let core = base.sm.clock_mhz;
            return Ok(Clocks { core, interconnect: core, l2: base.l2.clock_mhz, dram: None });
        };
        let form = "four clocks in MHz, core:interconnect:L2:DRAM";
        // Forks add clocks of their own after these.
        let clocks = setting.text()?.split(':').take(4).map_while(|mhz| mhz.trim().parse().ok());
        match Vec::<f64>::from_iter(clocks)[..] {
            ref all @ [core, interconnect, l2, dram] if all.iter().all(|&mhz| mhz > 0.0) => {
                Ok(Clocks { core, interconnect, l2, dram: Some(dram) })
            }
            _ => Err(setting.wrong(form)),
        }
    }
}

/// In MHz.
#[derive(Clone, Copy)]
struct Clocks {
    core: f64,
    interconnect: f64,
    l2: f64,
    dram: Option<f64>,
}

/// What `kind:sets:line:ways,policies,mshrs,queues[,port]` says.
#[derive(Default)]
struct Cache {
    bytes: f64,
    ways: f64,
    line_bytes: u32,
    is_sectored: bool,
    /// Replacement, write, allocation, write allocation and index, a letter each.
    policies: Vec<char>,
    mshrs: Option<u32>,
    port_bytes: Option<f64>,
}

impl Cache {
    fn parse(setting: &Setting) -> Result<Self> {
        let groups: Vec<_> = setting.text()?.split(',').collect();
        // GPGPU-Sim 3 and its forks have no kind.
        let has_kind = groups[0].starts_with(char::is_alphabetic);
        let shape: Option<Vec<u32>> =
            groups[0].split(':').skip(has_kind.into()).map(|number| number.parse().ok()).collect();
        let port_bytes = groups.get(4).and_then(|port| port.trim().parse::<u32>().ok()).map(f64::from);
        let fields =
            |group: usize| groups.get(group).into_iter().flat_map(|group| group.split(':')).map(str::trim);
        match shape.as_deref() {
            _ if groups == ["none"] => {
                Ok(Self { is_sectored: true, ways: 1.0, port_bytes, ..Self::default() })
            }
            Some(&[sets, line, ways, ..]) if sets > 0 && line > 0 && ways > 0 => Ok(Self {
                bytes: f64::from(sets) * f64::from(line) * f64::from(ways),
                ways: ways.into(),
                line_bytes: line,
                is_sectored: groups[0].starts_with('S'),
                policies: fields(1).filter_map(|field| field.chars().next()).collect(),
                mshrs: fields(2).nth(1).and_then(|entries| entries.parse().ok()),
                port_bytes,
            }),
            _ => Err(setting.wrong("`none` or start with kind:sets:line:ways")),
        }
    }

    fn policy(&self, index: usize) -> Option<char> {
        self.policies.get(index).copied()
    }

    /// What one miss fetches.
    fn request_bytes(&self) -> f64 {
        if self.is_sectored { SECTOR_BYTES } else { self.line_bytes.into() }
    }
}

struct Translation<'a> {
    config: &'a AccelSimConfig,
    base: &'a Gpu,
    draft: Draft<'a>,
    clocks: Clocks,
}

impl Translation<'_> {
    /// Sets `key`. A value that the description refuses is blamed on `option`.
    fn put(&mut self, option: &'static str, key: &str, value: impl Into<Value>) -> Result<()> {
        let value = match value.into() {
            // Sizes are exact binary fractions. Other values lose the noise of their arithmetic.
            Value::Float(number) if !key.ends_with("_mib") => Value::Float((number * 1e6).round() / 1e6),
            value => value,
        };
        self.draft.put(key, value).map_err(|cause| match self.config.get(option) {
            Some(setting) => setting.error(&format!("is out of range: {cause}")),
            None => Error::Invalid(cause),
        })
    }

    /// Sets `key` to the number of `option`, if that is given.
    fn copy(&mut self, option: &'static str, key: &str) -> Result<()> {
        self.config.number(option)?.map_or(Ok(()), |number| self.put(option, key, number))
    }

    fn cache(&self, option: &'static str) -> Result<Option<Cache>> {
        self.config.get(option).map(Cache::parse).transpose()
    }

    /// A cache's ways, as far as the model has them. It notes what the model's sets do otherwise.
    fn ways(&self, option: &'static str, cache: &Cache) -> f64 {
        if cache.ways > MAX_WAYS {
            self.config.approximate(
                option,
                &format!("keeps its size with {MAX_WAYS} ways in place of {}", cache.ways),
            );
        }
        if cache.policy(0) == Some('F') {
            self.config.approximate(option, "has the preset's replacement in place of FIFO");
        }
        cache.ways.min(MAX_WAYS)
    }

    fn nanoseconds(&self, core_cycles: f64) -> f64 {
        core_cycles * 1e3 / self.clocks.core
    }

    fn identity(&mut self) -> Result<()> {
        let folder = self.config.files().first().and_then(|file| {
            Some(std::path::absolute(file).ok()?.parent()?.file_name()?.to_string_lossy().into_owned())
        });
        self.put("", "name", folder.unwrap_or_else(|| self.base.name.clone()))?;
        self.put("", "description", format!("An Accel-Sim configuration, on top of {}", self.base.name))?;
        let architecture = self.config.architecture()?.unwrap_or(self.base.architecture);
        self.put("-gpgpu_compute_capability_major", "architecture", architecture)?;
        self.put("-gpgpu_clock_domains", "sm.clock_mhz", self.clocks.core)?;
        self.put("", "sm.clock_locked", true)?;
        self.put("-gpgpu_clock_domains", "l2.clock_mhz", self.clocks.l2)
    }
}
