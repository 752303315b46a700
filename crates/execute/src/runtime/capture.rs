//! Capturing streams' work into a graph.

use std::collections::{BTreeMap, BTreeSet};

use warpclock_trace::Stream;

use super::streams::Queue;
use super::work::Work;
use super::{Reply, Runtime, Stop};
use crate::process::Call;
use crate::status::Status;

/// The nodes of a graph that the next work on a captured stream follows.
#[derive(Clone)]
pub struct Frontier {
    graph: u64,
    nodes: BTreeSet<u64>,
}

struct Capture {
    /// The stream that began it.
    origin: u64,
    is_valid: bool,
}

#[derive(Default)]
pub struct Captures {
    /// By their graphs.
    open: BTreeMap<u64, Capture>,
    /// By the streams' numbers.
    frontiers: BTreeMap<u64, (Stream, Frontier)>,
}

impl Runtime<'_> {
    pub(super) fn capture_call(&mut self, call: &Call) -> Reply {
        let [a, b, c, d, ..] = call.words;
        match call.name.as_str() {
            "cudaStreamBeginCapture" => {
                let queue = self.queue(call, a)?;
                Status::StreamCaptureUnsupported
                    .unless(queue.stream != Stream::LEGACY, "the default stream cannot be captured")?;
                Status::IllegalState
                    .unless(self.frontier(queue).is_none(), "the stream is already being captured")?;
                let graph = self.new_graph();
                self.graphs.captures.open.insert(graph, Capture { origin: queue.stream.id, is_valid: true });
                self.join_capture(queue, Frontier { graph, nodes: BTreeSet::new() })
            }
            "cudaStreamEndCapture" => {
                let graph = self.queue(call, a).and_then(|queue| self.end_capture(queue));
                self.put(b, *graph.as_ref().unwrap_or(&0)).and(graph.map(drop))
            }
            "cudaStreamIsCapturing" => {
                self.queue(call, a).and_then(|queue| self.put(b, self.capture_status(queue)))
            }
            // Without the nodes that the stream's next work would follow.
            "cudaStreamGetCaptureInfo" | "cudaStreamGetCaptureInfo_v2" if call.words[4] == 0 => {
                let queue = self.queue(call, a)?;
                let graph = self.frontier(queue).map_or(0, |frontier| frontier.graph);
                self.put(b, self.capture_status(queue))?;
                self.offer(c, graph).and_then(|()| self.offer(d, graph))
            }
            "cudaThreadExchangeStreamCaptureMode" => {
                let mode = self.fields(a, 4)?.unsigned(0);
                let old = self.settings.insert(("capture mode", call.thread), mode.into());
                self.put(a, old.unwrap_or(0) as u32)
            }
            _ => Err(Stop::Unknown),
        }
    }

    pub(super) fn frontier(&self, queue: Queue) -> Option<Frontier> {
        self.graphs.captures.frontiers.get(&queue.stream.id).map(|(_, frontier)| frontier.clone())
    }

    /// A `cudaStreamCaptureStatus`.
    fn capture_status(&self, queue: Queue) -> u32 {
        let capture =
            self.frontier(queue).and_then(|frontier| self.graphs.captures.open.get(&frontier.graph));
        capture.map_or(0, |capture| if capture.is_valid { 1 } else { 2 })
    }

    /// Whether work for the stream goes into a graph. Refuses work that would disturb a capture.
    pub(super) fn is_captured(&mut self, queue: Queue) -> Reply<bool> {
        let frontiers = &self.graphs.captures.frontiers;
        if queue.stream == Stream::LEGACY && frontiers.values().any(|(stream, _)| stream.blocking) {
            return Err(
                self.invalidate(Status::StreamCaptureImplicit, "the default stream is used during a capture")
            );
        }
        Ok(frontiers.contains_key(&queue.stream.id))
    }

    pub(super) fn invalidate(&mut self, status: Status, reason: &str) -> Stop {
        self.graphs.captures.open.values_mut().for_each(|capture| capture.is_valid = false);
        status.because(reason).into()
    }

    pub(super) fn capture(&mut self, queue: Queue, work: Work) -> Reply {
        let Some(Frontier { graph, nodes }) = self.frontier(queue) else { return Ok(()) };
        let node = self.add_node(graph, nodes, work)?;
        self.graphs
            .captures
            .frontiers
            .insert(queue.stream.id, (queue.stream, Frontier { graph, nodes: [node].into() }));
        Ok(())
    }

    /// Makes a stream wait for an event that was recorded in a capture, which draws the stream into it.
    pub(super) fn join_capture(&mut self, queue: Queue, mut frontier: Frontier) -> Reply {
        let is_open = self.graphs.captures.open.contains_key(&frontier.graph);
        Status::CapturedEvent.unless(is_open, "the event was recorded in a capture that has ended")?;
        match self.frontier(queue) {
            _ if queue.stream == Stream::LEGACY => {
                return Err(
                    self.invalidate(Status::StreamCaptureImplicit, "the default stream cannot be captured")
                );
            }
            Some(own) if own.graph != frontier.graph => {
                return Err(
                    self.invalidate(Status::StreamCaptureMerge, "the event belongs to another capture")
                );
            }
            own => frontier.nodes.extend(own.into_iter().flat_map(|own| own.nodes)),
        }
        self.graphs.captures.frontiers.insert(queue.stream.id, (queue.stream, frontier));
        Ok(())
    }

    fn end_capture(&mut self, queue: Queue) -> Reply<u64> {
        let idle = || Status::IllegalState.because("the stream is not being captured");
        let Frontier { graph, nodes } = self.frontier(queue).ok_or_else(idle)?;
        let captures = &mut self.graphs.captures;
        let is_origin = captures.open.get(&graph).is_some_and(|capture| capture.origin == queue.stream.id);
        Status::StreamCaptureUnmatched.unless(is_origin, "another stream began the capture")?;
        captures.frontiers.retain(|_, (_, frontier)| frontier.graph != graph);
        let is_valid = captures.open.remove(&graph).is_some_and(|capture| capture.is_valid);
        Status::StreamCaptureInvalidated.unless(is_valid, "an earlier call broke the capture")?;
        let is_joined = self.graphs.graphs.get(graph)?.leaves().all(|leaf| nodes.contains(&leaf));
        Status::StreamCaptureUnjoined
            .unless(is_joined, "a stream that joined the capture is not waited for")?;
        Ok(graph)
    }
}
