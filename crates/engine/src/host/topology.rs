//! The CPUs that the process may use, and the cores, NUMA nodes and sockets that they belong to.

use std::collections::BTreeMap;

use super::system;

/// One hardware thread.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Cpu {
    /// The operating system's number for it.
    pub id: usize,
    /// Its physical core, numbered across the host.
    pub core: usize,
    /// Its NUMA node, as `numactl --hardware` numbers them.
    pub node: usize,
    /// Its socket, from 0.
    pub socket: usize,
}

/// The part of a host that the process may use.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Topology {
    /// The CPUs of its affinity mask.
    pub cpus: Vec<Cpu>,
    /// How many threads its cgroup lets it run at once.
    pub quota: usize,
    /// Whether cores, nodes and sockets are known. If not, each CPU is a core on node 0 of socket 0.
    pub surveyed: bool,
}

impl Topology {
    /// This host, with nothing known of its structure. It takes microseconds.
    pub fn flat() -> Self {
        let cpus = system::allowed_cpus().into_iter().map(|id| Cpu { id, core: id, node: 0, socket: 0 });
        Self { cpus: cpus.collect(), quota: system::quota(), surveyed: false }
    }

    /// This host as hwloc sees it, which takes milliseconds; [`Self::flat`] without the `numa` feature.
    pub fn survey() -> Self {
        #[cfg(feature = "numa")]
        if let Ok(found) = hwlocality::Topology::new() {
            let Self { cpus: allowed, quota, .. } = Self::flat();
            let mut cpus = Self::from_hwloc(&found).cpus;
            cpus.retain(|cpu| allowed.iter().any(|allowed| allowed.id == cpu.id));
            if cpus.len() == allowed.len() {
                return Self { cpus, quota, surveyed: true };
            }
        }
        Self::flat()
    }

    /// Every CPU of a host that hwloc has described, real or synthetic.
    #[cfg(feature = "numa")]
    pub fn from_hwloc(topology: &hwlocality::Topology) -> Self {
        use hwlocality::object::TopologyObject;
        use hwlocality::object::types::ObjectType;

        let cpu = |unit: &TopologyObject| {
            let above = |kind| {
                unit.ancestors()
                    .find(|object| object.object_type() == kind)
                    .map(TopologyObject::logical_index)
            };
            Some(Cpu {
                id: unit.os_index()?,
                core: above(ObjectType::Core).unwrap_or(unit.logical_index()),
                node: unit.nodeset().and_then(|nodes| nodes.first_set()).map_or(0, usize::from),
                socket: above(ObjectType::Package).unwrap_or(0),
            })
        };
        let cpus: Vec<_> = topology.objects_with_type(ObjectType::PU).filter_map(cpu).collect();
        Self { quota: cpus.len(), cpus, surveyed: true }
    }

    /// The CPUs in the order that threads should fill them: a thread on each physical core before
    /// any gets two, and one node after another. It begins at `home`'s core, node and socket.
    pub fn order(&self, home: Option<usize>) -> Vec<Cpu> {
        let Some(home) = self.cpus.iter().find(|cpu| Some(cpu.id) == home).or(self.cpus.first()) else {
            return Vec::new();
        };
        let mut siblings = BTreeMap::new();
        let mut rank = |cpu: &Cpu| *siblings.entry(cpu.core).and_modify(|rank| *rank += 1).or_insert(0usize);
        let mut ranked: Vec<_> = self.cpus.iter().map(|&cpu| (rank(&cpu), cpu)).collect();
        ranked.sort_by_key(|&(rank, Cpu { socket, node, core, .. })| {
            (
                rank,
                socket.wrapping_sub(home.socket),
                node.wrapping_sub(home.node),
                core.wrapping_sub(home.core),
            )
        });
        // Each round over the cores turns back from where the last one ended, and so stays on its node.
        ranked.chunk_by_mut(|a, b| a.0 == b.0).skip(1).step_by(2).for_each(<[_]>::reverse);
        ranked.into_iter().map(|(_, cpu)| cpu).collect()
    }
}
