//! Plans: files that say how many threads to run on which sockets, nodes or CPUs.

use std::path::Path;

use serde::Deserialize;

use super::topology::{Cpu, Topology};
use warpclock_base::files::read_text;
use warpclock_base::nearest::hint;
use warpclock_base::{Error, Result};

macro_rules! plans {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("../../partitions/", $name, ".toml")))),*] };
}

const BUILT_IN: [(&str, &str); 4] = plans!["serial", "laptop", "one-socket", "two-sockets-56"];
const FORMAT_VERSION: u32 = 1;
const MAX_FILE_BYTES: u64 = 1 << 20;
const MAX_THREADS: usize = 1024;

/// Threads in groups. Partitions are dealt to them in order, so neighbours share a group.
#[derive(Debug, Clone, PartialEq, Eq, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Plan {
    /// The format's version, 1.
    pub version: Option<u32>,
    /// Use every thread in every window, however little work there is and however busy the host.
    pub steady: bool,
    /// Allow more threads than CPUs. They then take turns, and park rather than spin.
    pub oversubscribe: bool,
    /// The groups.
    pub threads: Vec<Group>,
}

/// Threads that run side by side.
#[derive(Debug, Clone, PartialEq, Eq, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Group {
    /// How many. The default is one for each of `cpus`, or else for each physical core still free.
    pub count: Option<usize>,
    /// A limit on that number.
    pub at_most: Option<usize>,
    /// Only on this socket.
    pub socket: Option<usize>,
    /// Only on this NUMA node.
    pub node: Option<usize>,
    /// Only on these CPUs, in this order.
    pub cpus: Option<Vec<usize>>,
}

impl Plan {
    /// A built-in plan by its name, or a plan from its file.
    pub fn load(name_or_path: impl AsRef<Path>) -> Result<Self> {
        let path = name_or_path.as_ref();
        let name = path.to_string_lossy();
        if let Some((_, text)) = BUILT_IN.iter().find(|plan| plan.0.eq_ignore_ascii_case(&name)) {
            Self::from_toml(text, path)
        } else if path.extension().is_some() || path.components().count() > 1 || path.exists() {
            Self::from_toml(&read_text(path, MAX_FILE_BYTES)?, path)
        } else {
            let names = BUILT_IN.map(|plan| plan.0);
            let (hint, names) = (hint(&name, &names), names.join(", "));
            Err(Error::invalid(format!("no plan is called `{name}`{hint} The built-in plans are {names}.")))
        }
    }

    /// Reads a plan. Messages name `path`.
    pub fn from_toml(text: &str, path: impl AsRef<Path>) -> Result<Self> {
        #[derive(Deserialize)]
        struct Header {
            version: Option<u32>,
        }
        let fault = |error: toml::de::Error| {
            let before = text.bytes().take(error.span().map_or(0, |span| span.start));
            Error::at(&path, before.filter(|&byte| byte == b'\n').count() as u64 + 1, error.message())
        };
        if let Some(version) = toml::from_str::<Header>(text).map_err(fault)?.version
            && version > FORMAT_VERSION
        {
            return Err(Error::file(
                path,
                format!("the plan's version is {version}: it needs a newer warpclock"),
            ));
        }
        toml::from_str(text).map_err(fault)
    }

    /// The CPU of each thread on `host`, or why the plan does not fit it. Groups that are free to
    /// choose begin at the CPU `home`.
    pub fn assign(&self, host: &Topology, home: Option<usize>) -> std::result::Result<Vec<usize>, String> {
        let (order, mut taken) = (host.order(home), Vec::new());
        for (group, number) in self.threads.iter().zip(1..) {
            let placed = self.place(group, host, &order, &mut taken);
            placed.map_err(|cause| format!("[[threads]] group {number} {cause}"))?;
        }
        match taken.len() {
            0 => Err("the plan has no threads: add a [[threads]] table".into()),
            count if count > host.quota && !self.oversubscribe => {
                Err(format!("the plan has {count} threads, but the process's CPU limit is {}", host.quota))
            }
            _ => Ok(taken.iter().map(|cpu| cpu.id).collect()),
        }
    }

    fn place(
        &self,
        group: &Group,
        host: &Topology,
        order: &[Cpu],
        taken: &mut Vec<Cpu>,
    ) -> std::result::Result<(), String> {
        let mut open = group.candidates(host, order)?;
        if !self.oversubscribe {
            open.retain(|cpu| !taken.contains(cpu));
        }
        let mut cores: Vec<_> = open.iter().map(|cpu| cpu.core).collect();
        cores.retain(|&core| taken.iter().all(|cpu| cpu.core != core));
        cores.sort_unstable();
        cores.dedup();
        let natural = || cores.len().min(host.quota.saturating_sub(taken.len())).max(1);
        let count = group.count.or(group.cpus.as_ref().map(Vec::len)).unwrap_or_else(natural);
        let count = count.min(group.at_most.unwrap_or(usize::MAX));
        if count == 0 || count > MAX_THREADS - taken.len() {
            return Err(format!("has {count} threads; a group needs one, and a plan may have {MAX_THREADS}"));
        }
        if count > open.len() && !self.oversubscribe {
            return Err(format!("needs {count} CPUs, but the process has {} for it", open.len()));
        }
        for cpu in open.into_iter().cycle().take(count) {
            if taken.contains(&cpu) && !self.oversubscribe {
                return Err(format!("lists CPU {} twice, which needs `oversubscribe = true`", cpu.id));
            }
            taken.push(cpu);
        }
        Ok(())
    }
}

impl Group {
    /// The CPUs that the group may use, best first. There is at least one.
    fn candidates(&self, host: &Topology, order: &[Cpu]) -> std::result::Result<Vec<Cpu>, String> {
        let find = |&id: &usize| {
            let cpu = order.iter().find(|cpu| cpu.id == id);
            cpu.copied().ok_or_else(|| format!("is on CPU {id}, which the process may not use"))
        };
        let listed = self.cpus.as_ref().map(|cpus| cpus.iter().map(find).collect()).transpose()?;
        let mut cpus: Vec<_> = listed.unwrap_or_else(|| order.to_vec());
        let socket: fn(&Cpu) -> usize = |cpu| cpu.socket;
        for (name, wanted, of) in [("socket", self.socket, socket), ("node", self.node, |cpu| cpu.node)] {
            let Some(wanted) = wanted else { continue };
            cpus.retain(|cpu| of(cpu) == wanted);
            if cpus.is_empty() && host.surveyed {
                return Err(format!("is on {name} {wanted}, where the process has no CPU for it"));
            } else if cpus.is_empty() {
                return Err(format!(
                    "is on {name} {wanted}, and finding that needs the `numa` feature's hwloc"
                ));
            }
        }
        if cpus.is_empty() { Err("lists no CPUs".into()) } else { Ok(cpus) }
    }
}
