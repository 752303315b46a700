//! A graph of work, and running it as streams and events.

use std::collections::{BTreeMap, BTreeSet};

use warpclock_trace::{Event, Stream};

use super::work::Work;
use super::{Reply, Runtime};
use crate::status::{Failure, Status};

#[derive(Clone)]
pub struct Node {
    pub work: Work,
    /// The nodes that must end first.
    pub after: BTreeSet<u64>,
    /// The node that it is a clone of, or 0.
    pub original: u64,
    pub is_enabled: bool,
}

#[derive(Clone, Default)]
pub struct Graph {
    /// By their handles, which is the order in which they were made.
    pub nodes: BTreeMap<u64, Node>,
}

impl Graph {
    pub fn node(&mut self, handle: u64) -> Result<&mut Node, Failure> {
        let unknown = || Status::InvalidValue.because(format!("{handle:#x} is no node of the graph"));
        self.nodes.get_mut(&handle).ok_or_else(unknown)
    }

    /// Each edge's two nodes.
    pub fn edges(&self) -> impl Iterator<Item = (u64, u64)> {
        self.nodes.iter().flat_map(|(&to, node)| node.after.iter().map(move |&from| (from, to)))
    }

    /// The nodes that no other follows.
    pub fn leaves(&self) -> impl Iterator<Item = u64> {
        let followed = BTreeSet::from_iter(self.edges().map(|(from, _)| from));
        self.nodes.keys().copied().filter(move |node| !followed.contains(node))
    }

    /// Each node's type, and the places of those that it follows. An update must leave this as it is.
    pub fn topology(&self) -> Vec<(u32, Vec<usize>)> {
        let handles = Vec::from_iter(self.nodes.keys());
        let place = |handle| handles.partition_point(|&other| other < handle);
        self.nodes
            .values()
            .map(|node| (node.work.node_type(), node.after.iter().map(place).collect()))
            .collect()
    }

    /// The nodes in an order that keeps their dependences, the oldest first where there is a choice.
    pub fn order(&self) -> Result<Vec<u64>, Failure> {
        let edges = BTreeSet::from_iter(self.edges());
        let mut waiting =
            BTreeMap::from_iter(self.nodes.iter().map(|(&handle, node)| (handle, node.after.len())));
        let mut ready =
            BTreeSet::from_iter(waiting.iter().filter(|&(_, &count)| count == 0).map(|(&handle, _)| handle));
        let mut order = Vec::new();
        while let Some(handle) = ready.pop_first() {
            order.push(handle);
            for &(_, next) in edges.range((handle, 0)..(handle + 1, 0)) {
                if *waiting.entry(next).and_modify(|count| *count -= 1).or_default() == 0 {
                    ready.insert(next);
                }
            }
        }
        Status::InvalidValue.unless(order.len() == self.nodes.len(), "the graph has a cycle").map(|()| order)
    }
}

impl Runtime<'_> {
    /// The first branch stays on `stream`. Each other has a stream of its own, which `stream` then waits for.
    pub(super) fn run_graph(&mut self, graph: &Graph, stream: Stream) -> Reply {
        let start = self.context.recording.schedule.record(stream);
        let mut ends = BTreeMap::<u64, Event>::new();
        // The streams whose last work is a node, by that node. 0 stands for the graph's start.
        let mut tails = BTreeMap::from([(0, stream)]);
        for handle in graph.order()? {
            let node = &graph.nodes[&handle];
            let continued = node.after.iter().chain(&[0]).find_map(|before| tails.remove(before));
            let branch = continued.unwrap_or_else(|| self.streams.branch(stream, handle));
            for event in
                node.after.iter().map(|before| &ends[before]).chain(node.after.is_empty().then_some(&start))
            {
                self.context.recording.schedule.wait(branch, event);
            }
            if node.is_enabled {
                self.perform(&node.work, branch)?;
            }
            ends.insert(handle, self.context.recording.schedule.record(branch));
            tails.insert(handle, branch);
        }
        graph.leaves().for_each(|leaf| self.context.recording.schedule.wait(stream, &ends[&leaf]));
        Ok(())
    }
}
