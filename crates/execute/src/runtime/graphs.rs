//! The calls that build, change and launch graphs.

use std::collections::{BTreeMap, BTreeSet};

use super::capture::Captures;
use super::graph::{Graph, Node};
use super::work::Work;
use super::{Reply, Runtime, Stop, Table};
use crate::process::Call;
use crate::status::Status;

/// `cudaGraphExecUpdateErrorTopologyChanged`
const TOPOLOGY_CHANGED: u64 = 2;

pub struct Graphs {
    pub graphs: Table<Graph>,
    /// Copies whose nodes keep their handles.
    executables: Table<Graph>,
    /// Each node's graph.
    owners: Table<u64>,
    pub captures: Captures,
}

impl Default for Graphs {
    fn default() -> Self {
        let (graphs, executables) = (Table::new("graph"), Table::new("executable graph"));
        Self { graphs, executables, owners: Table::new("node"), captures: Captures::default() }
    }
}

impl Graphs {
    fn owner(&mut self, node: u64) -> Reply<&mut Graph> {
        self.graphs.get(*self.owners.get(node)?)
    }
}

impl Runtime<'_> {
    pub(super) fn graph_call(&mut self, call: &Call) -> Reply {
        let [a, b, c, d, ..] = call.words;
        // Release 13, and the second forms of release 12, have edges' data before the count.
        let count =
            |place: usize| call.words[place + usize::from(call.release > 12 || call.name.ends_with("_v2"))];
        match call.name.trim_end_matches("_v2") {
            "cudaGraphCreate" => {
                let graph = self.new_graph();
                self.put(a, graph)
            }
            "cudaGraphClone" => self.clone_graph(b).and_then(|clone| self.put(a, clone)),
            "cudaGraphDestroy" => {
                self.graphs
                    .graphs
                    .get(a)?
                    .nodes
                    .keys()
                    .try_for_each(|&node| self.graphs.owners.remove(node))?;
                self.graphs.graphs.remove(a)
            }
            "cudaGraphDestroyNode" => {
                let graph = self.graphs.owner(a)?;
                graph.nodes.remove(&a);
                graph.nodes.values_mut().for_each(|node| node.after.retain(|&before| before != a));
                self.graphs.owners.remove(a)
            }
            "cudaGraphAddDependencies" | "cudaGraphRemoveDependencies" => {
                for (from, to) in self.list(b, count(3))?.into_iter().zip(self.list(c, count(3))?) {
                    let graph = self.graphs.graphs.get(a)?;
                    graph.node(from)?;
                    let after = &mut graph.node(to)?.after;
                    let changed =
                        if call.name.contains("Add") { after.insert(from) } else { after.remove(&from) };
                    Status::InvalidValue.unless(changed, "the graph already is as the call would make it")?;
                }
                Ok(())
            }
            "cudaGraphGetNodes" | "cudaGraphGetRootNodes" => {
                let nodes = self.graphs.graphs.get(a)?.nodes.iter();
                let wanted =
                    nodes.filter(|(_, node)| call.name == "cudaGraphGetNodes" || node.after.is_empty());
                let handles = Vec::from_iter(wanted.map(|(&handle, _)| handle));
                self.put_lists(&[(b, handles)], c)
            }
            "cudaGraphGetEdges" => {
                let (from, to) = self.graphs.graphs.get(a)?.edges().unzip();
                self.put_lists(&[(b, from), (c, to)], count(3))
            }
            "cudaGraphNodeGetDependencies" => {
                let before = Vec::from_iter(self.graphs.owner(a)?.node(a)?.after.iter().copied());
                self.put_lists(&[(b, before)], count(2))
            }
            "cudaGraphNodeGetDependentNodes" => {
                let later =
                    self.graphs.owner(a)?.edges().filter(|&(from, _)| from == a).map(|(_, to)| to).collect();
                self.put_lists(&[(b, later)], count(2))
            }
            "cudaGraphNodeGetType" => {
                let kind = self.graphs.owner(a)?.node(a)?.work.node_type();
                self.put(b, kind)
            }
            "cudaGraphKernelNodeGetParams" => match self.graphs.owner(a)?.node(a)?.work.clone() {
                Work::Kernel(launch) => self.put_kernel_node(b, &launch),
                _ => Err(Status::InvalidValue.because("the node is no kernel's").into()),
            },
            "cudaGraphNodeFindInClone" => {
                let found = self.graphs.graphs.get(c)?.nodes.iter().find(|(_, node)| node.original == b);
                let (&node, _) = found
                    .ok_or_else(|| Status::InvalidValue.because("the graph has no clone of the node"))?;
                self.put(a, node)
            }
            "cudaGraphInstantiate" | "cudaGraphInstantiateWithFlags" | "cudaGraphInstantiateWithParams" => {
                let graph = self.graphs.graphs.get(b)?.clone();
                graph.order()?;
                let handle = self.hand_out(a)?;
                self.graphs.executables.entries.insert(handle, graph);
                if call.name.ends_with("Params") { self.put(c + 16, [0_u32; 3]) } else { Ok(()) }
            }
            "cudaGraphExecUpdate" => {
                let (new, old) = (self.graphs.graphs.get(b)?, self.graphs.executables.get(a)?);
                if new.topology() != old.topology() {
                    return self
                        .offer(c, [TOPOLOGY_CHANGED, 0, 0])
                        .and(Err(Stop::Quiet(Status::GraphExecUpdateFailure)));
                }
                old.nodes
                    .values_mut()
                    .zip(new.nodes.values())
                    .for_each(|(old, new)| old.work = new.work.clone());
                self.offer(c, [0_u64; 3])
            }
            "cudaGraphNodeSetEnabled" => {
                self.graphs.executables.get(a)?.node(b)?.is_enabled = c as u32 != 0;
                Ok(())
            }
            "cudaGraphNodeGetEnabled" => {
                let is_enabled = self.graphs.executables.get(a)?.node(b)?.is_enabled;
                self.put(c, u32::from(is_enabled))
            }
            "cudaGraphUpload" => self.graphs.executables.get(a).map(drop),
            "cudaGraphLaunch" => {
                let graph = self.graphs.executables.get(a)?.clone();
                self.submit_to(call, b, Work::Graph(graph))
            }
            "cudaGraphExecDestroy" => self.graphs.executables.remove(a),
            name => {
                let kind = name.strip_prefix("cudaGraphAdd").ok_or(Stop::Unknown)?;
                let work = self.node_work(&kind.replacen("Node", "", 1), &call.words[4..])?;
                let after = self.list(c, d)?.into_iter().collect();
                self.add_node(b, after, work).and_then(|node| self.put(a, node))
            }
        }
    }

    /// The calls that give a node new work: `cudaGraph[Exec]KINDNodeSet{Params[FORM],Event}`.
    pub(super) fn node_call(&mut self, call: &Call) -> Reply {
        let name = call.name.strip_prefix("cudaGraph").ok_or(Stop::Unknown)?;
        let (kind, form) =
            name.split_once("NodeSetParams").or(name.split_once("NodeSetEvent")).ok_or(Stop::Unknown)?;
        let [a, b, ..] = call.words;
        let (work, node) = match kind.strip_prefix("Exec") {
            Some(kind) => (
                self.node_work(&[kind, form].concat(), &call.words[2..])?,
                self.graphs.executables.get(a)?.node(b)?,
            ),
            None => {
                (self.node_work(&[kind, form].concat(), &call.words[1..])?, self.graphs.owner(a)?.node(a)?)
            }
        };
        Status::InvalidValue
            .unless(work.node_type() == node.work.node_type(), "the node is of another type")?;
        node.work = work;
        Ok(())
    }

    /// The work that a call's last `words` describe.
    fn node_work(&mut self, kind: &str, words: &[u64]) -> Reply<Work> {
        let &[a, b, c, d, e, ..] = words else { return Err(Stop::Unknown) };
        match kind {
            "Kernel" => self.kernel_node(a),
            "Memcpy" => self.copy_3d(a),
            "Memcpy1D" => self.copy_1d(a, b, c, d as u32),
            "MemcpyToSymbol" => self.symbol_range(a, d, c).and_then(|to| self.copy_1d(to, b, c, e as u32)),
            "MemcpyFromSymbol" => {
                self.symbol_range(b, d, c).and_then(|from| self.copy_1d(a, from, c, e as u32))
            }
            "Memset" => self.fill_node(a),
            "Host" => self.fields(a, 16).map(|fields| Work::Host(fields.word(0), [fields.word(8), 0, 0])),
            "ChildGraph" => self.graphs.graphs.get(a).map(|graph| Work::Graph(graph.clone())),
            "Empty" => Ok(Work::Empty),
            "EventRecord" => Ok(Work::Record(a)),
            "EventWait" => Ok(Work::Wait(a)),
            _ => Err(Stop::Unknown),
        }
    }

    pub(super) fn new_graph(&mut self) -> u64 {
        let handle = self.new_handle();
        self.graphs.graphs.entries.insert(handle, Graph::default());
        handle
    }

    pub(super) fn add_node(&mut self, graph: u64, after: BTreeSet<u64>, work: Work) -> Reply<u64> {
        let handle = self.new_handle();
        let owner = self.graphs.graphs.get(graph)?;
        after.iter().try_for_each(|&before| owner.node(before).map(drop))?;
        owner.nodes.insert(handle, Node { work, after, original: 0, is_enabled: true });
        self.graphs.owners.entries.insert(handle, graph);
        Ok(handle)
    }

    fn clone_graph(&mut self, graph: u64) -> Reply<u64> {
        let (nodes, clone) = (self.graphs.graphs.get(graph)?.nodes.clone(), self.new_graph());
        let twins = BTreeMap::from_iter(nodes.keys().map(|&original| (original, self.new_handle())));
        for (original, node) in nodes {
            let after = node.after.iter().map(|before| twins[before]).collect();
            self.graphs.graphs.get(clone)?.nodes.insert(twins[&original], Node { after, original, ..node });
            self.graphs.owners.entries.insert(twins[&original], clone);
        }
        Ok(clone)
    }

    /// Fills arrays that have room for as many as `count` says, or only gives the count if they are null.
    fn put_lists(&mut self, lists: &[(u64, Vec<u64>)], count: u64) -> Reply {
        let (room, mut length) = (self.fields(count, 8)?.word(0), lists[0].1.len());
        for (address, list) in lists.iter().filter(|(address, _)| *address != 0) {
            length = length.min(room as usize);
            self.put_bytes(*address, bytemuck::cast_slice(&list[..length]))?;
        }
        self.put(count, length)
    }
}
