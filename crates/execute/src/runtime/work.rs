//! What a stream or a graph can hold, and doing it.

use warpclock_trace::Stream;

use super::copies::{Fill, Transfer};
use super::graph::Graph;
use super::streams::Queue;
use super::{Broken, Reply, Runtime};
use crate::context::{KernelId, Shape};
use crate::process::Call;
use crate::program::Message;
use crate::status::Failure;

#[derive(Clone)]
pub struct KernelCall {
    /// The host's stub.
    pub function: u64,
    pub kernel: KernelId,
    pub shape: Shape,
    pub parameters: Vec<u8>,
}

#[derive(Clone)]
pub enum Work {
    Kernel(KernelCall),
    Transfer(Transfer),
    Fill(Fill),
    /// One of the program's functions, and its arguments.
    Host(u64, [u64; 3]),
    Graph(Graph),
    Empty,
    /// Events, by their handles.
    Wait(u64),
    Record(u64),
}

impl Work {
    /// Its `cudaGraphNodeType`.
    pub fn node_type(&self) -> u32 {
        match self {
            Self::Kernel(_) => 0,
            Self::Transfer(_) => 1,
            Self::Fill(_) => 2,
            Self::Host(..) => 3,
            Self::Graph(_) => 4,
            Self::Empty => 5,
            Self::Wait(_) => 6,
            Self::Record(_) => 7,
        }
    }
}

impl Runtime<'_> {
    pub(super) fn submit_to(&mut self, call: &Call, stream: u64, work: Work) -> Reply {
        let queue = self.queue(call, stream)?;
        self.submit(queue, work)
    }

    /// Does the work, or adds it to the graph that its stream is being captured into.
    pub(super) fn submit(&mut self, queue: Queue, work: Work) -> Reply {
        if self.is_captured(queue)? { self.capture(queue, work) } else { self.perform(&work, queue.stream) }
    }

    pub(super) fn perform(&mut self, work: &Work, stream: Stream) -> Reply {
        match work {
            // A GPU does nothing after a fault either.
            _ if self.broken.is_some() => Ok(()),
            Work::Kernel(call) => self.run_kernel(call, stream),
            Work::Transfer(transfer) => self.transfer(transfer, stream),
            Work::Fill(fill) => self.fill(fill, stream),
            Work::Host(function, arguments) => {
                self.print_output()?;
                Ok(self.guest.invoke(*function, *arguments)?)
            }
            Work::Graph(graph) => self.run_graph(graph, stream),
            Work::Empty => Ok(()),
            Work::Wait(event) => self.await_event(*event, stream),
            Work::Record(event) => self.mark_event(*event, stream),
        }
    }

    fn run_kernel(&mut self, call: &KernelCall, stream: Stream) -> Reply {
        let lent = self.lend_registered(&call.parameters)?;
        match self.context.launch(call.kernel, &call.shape, &call.parameters, stream) {
            Err(Failure::Faulted(status, message)) => {
                (self.hooks.tell)(Message::Fault(&message));
                self.faults.push(message);
                self.broken = Some(Broken { status, is_known: false });
            }
            launched => launched?,
        }
        self.return_registered(lent)
    }
}
