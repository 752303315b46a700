//! Streams and events, and the time between two events.

use std::collections::BTreeMap;

use warpclock_trace::{Event, Stream};

use super::capture::Frontier;
use super::work::Work;
use super::{Reply, Runtime, Stop, Table};
use crate::process::Call;
use crate::status::Status;

/// `cudaStreamLegacy` and `cudaStreamPerThread`
const LEGACY: u64 = 1;
const PER_THREAD: u64 = 2;
const NON_BLOCKING: u32 = 1;
const DISABLE_TIMING: u32 = 2;
/// `cudaEventRecordExternal` and `cudaEventWaitExternal`
const EXTERNAL: u32 = 1;
/// The least and the greatest priority.
const PRIORITIES: [i32; 2] = [0, -5];

/// A stream as the program made it.
#[derive(Clone, Copy)]
pub struct Queue {
    pub stream: Stream,
    priority: i32,
}

/// Where an event was last recorded.
#[derive(Clone)]
pub enum Mark {
    Nowhere,
    Stream(Event),
    Capture(Frontier),
}

struct EventState {
    is_timed: bool,
    mark: Mark,
}

pub struct Streams {
    queues: Table<Queue>,
    /// Each thread's own default stream.
    of_threads: BTreeMap<u64, Queue>,
    branches: BTreeMap<(u64, u64), Stream>,
    events: Table<EventState>,
    last_id: u64,
}

impl Default for Streams {
    fn default() -> Self {
        Self {
            queues: Table::new("stream"),
            of_threads: BTreeMap::new(),
            branches: BTreeMap::new(),
            events: Table::new("event"),
            last_id: 0,
        }
    }
}

impl Streams {
    /// The stream for the branch that starts at `node`, in a graph that is launched into `stream`.
    pub fn branch(&mut self, stream: Stream, node: u64) -> Stream {
        let branch = self.branches.get(&(stream.id, node)).copied().unwrap_or_else(|| self.new_stream(false));
        self.branches.insert((stream.id, node), branch);
        branch
    }

    fn new_stream(&mut self, blocking: bool) -> Stream {
        self.last_id += 1;
        Stream { id: self.last_id, blocking }
    }
}

impl Runtime<'_> {
    /// The stream that `handle` means in `call`.
    pub(super) fn queue(&mut self, call: &Call, handle: u64) -> Reply<Queue> {
        let streams = &mut self.streams;
        if handle == PER_THREAD || handle == 0 && call.per_thread_stream {
            let known = streams.of_threads.get(&call.thread).copied();
            let queue = known.unwrap_or_else(|| Queue { stream: streams.new_stream(true), priority: 0 });
            streams.of_threads.insert(call.thread, queue);
            return Ok(queue);
        }
        if handle <= LEGACY {
            Ok(Queue { stream: Stream::LEGACY, priority: 0 })
        } else {
            streams.queues.get(handle).copied()
        }
    }

    pub(super) fn stream_call(&mut self, call: &Call) -> Reply {
        let [a, b, c, ..] = call.words;
        match call.name.as_str() {
            "cudaStreamCreate" => self.create_stream(a, 0, 0),
            "cudaStreamCreateWithFlags" => self.create_stream(a, b as u32, 0),
            "cudaStreamCreateWithPriority" => self.create_stream(a, b as u32, c as i32),
            "cudaStreamDestroy" => self.streams.queues.remove(a),
            // Work is done when it is submitted, so a query finds it finished: the host has then waited.
            "cudaStreamSynchronize" | "cudaStreamQuery" => {
                self.queue(call, a).and_then(|queue| self.wait_for(queue))
            }
            "cudaDeviceSynchronize" | "cudaThreadSynchronize" => self.wait_for_all(),
            "cudaStreamGetFlags" => {
                self.queue(call, a).and_then(|it| self.put(b, u32::from(!it.stream.blocking)))
            }
            "cudaStreamGetPriority" => self.queue(call, a).and_then(|it| self.put(b, it.priority)),
            "cudaStreamGetId" => self.queue(call, a).and_then(|it| self.put(b, it.stream.id)),
            "cudaStreamGetDevice" => self.queue(call, a).and_then(|_| self.put(b, 0_u32)),
            "cudaStreamSetAttribute" => self.queue(call, a).map(|_| self.ignore("a stream's attribute")),
            "cudaDeviceGetStreamPriorityRange" => {
                self.offer(a, PRIORITIES[0]).and_then(|()| self.offer(b, PRIORITIES[1]))
            }
            "cudaLaunchHostFunc" => self.submit_to(call, a, Work::Host(b, [c, 0, 0])),
            "cudaStreamAddCallback" => self.submit_to(call, a, Work::Host(b, [a, 0, c])),
            _ => Err(Stop::Unknown),
        }
    }

    pub(super) fn event_call(&mut self, call: &Call) -> Reply {
        let [a, b, c, ..] = call.words;
        match call.name.as_str() {
            "cudaEventCreate" | "cudaEventCreateWithFlags" => {
                let is_timed = call.name == "cudaEventCreate" || b as u32 & DISABLE_TIMING == 0;
                let handle = self.hand_out(a)?;
                self.streams.events.entries.insert(handle, EventState { is_timed, mark: Mark::Nowhere });
                Ok(())
            }
            "cudaEventDestroy" => self.streams.events.remove(a),
            "cudaEventRecordWithFlags" if c as u32 & EXTERNAL != 0 => {
                self.submit_to(call, b, Work::Record(a))
            }
            "cudaEventRecord" | "cudaEventRecordWithFlags" => {
                self.queue(call, b).and_then(|queue| self.record_event(a, queue))
            }
            "cudaStreamWaitEvent" if c as u32 & EXTERNAL != 0 => self.submit_to(call, a, Work::Wait(b)),
            "cudaStreamWaitEvent" => {
                let queue = self.queue(call, a)?;
                match self.streams.events.get(b)?.mark.clone() {
                    Mark::Capture(frontier) => self.join_capture(queue, frontier),
                    Mark::Stream(_) if self.is_captured(queue)? => Err(self.invalidate(
                        Status::StreamCaptureIsolation,
                        "the event was recorded outside the capture",
                    )),
                    _ => self.await_event(b, queue.stream),
                }
            }
            "cudaEventSynchronize" | "cudaEventQuery" => {
                if let Some(event) = self.recorded(a)? {
                    self.context.recording.schedule.host_waits(&event);
                }
                self.catch_up()
            }
            "cudaEventElapsedTime" | "cudaEventElapsedTime_v2" => {
                let (start, end) = (self.time_ns(b)?, self.time_ns(c)?);
                self.put(a, ((end - start) / 1e6) as f32)
            }
            _ => Err(Stop::Unknown),
        }
    }

    fn create_stream(&mut self, address: u64, flags: u32, priority: i32) -> Reply {
        let (handle, priority) = (self.hand_out(address)?, priority.clamp(PRIORITIES[1], PRIORITIES[0]));
        if priority != 0 {
            self.ignore("a stream's priority");
        }
        let stream = self.streams.new_stream(flags & NON_BLOCKING == 0);
        self.streams.queues.entries.insert(handle, Queue { stream, priority });
        Ok(())
    }

    /// The host waits for a stream.
    pub(super) fn wait_for(&mut self, queue: Queue) -> Reply {
        if self.is_captured(queue)? {
            return Err(self.invalidate(Status::StreamCaptureUnsupported, "the stream is being captured"));
        }
        let schedule = &mut self.context.recording.schedule;
        let event = schedule.record(queue.stream);
        schedule.host_waits(&event);
        self.catch_up()
    }

    /// The host waits for the whole device.
    pub(super) fn wait_for_all(&mut self) -> Reply {
        self.context.recording.schedule.synchronize();
        self.catch_up()
    }

    pub(super) fn record_event(&mut self, event: u64, queue: Queue) -> Reply {
        if !self.is_captured(queue)? {
            return self.mark_event(event, queue.stream);
        }
        self.streams.events.get(event)?.mark = self.frontier(queue).map_or(Mark::Nowhere, Mark::Capture);
        Ok(())
    }

    pub(super) fn mark_event(&mut self, event: u64, stream: Stream) -> Reply {
        self.streams.events.get(event)?.mark = Mark::Stream(self.context.recording.schedule.record(stream));
        Ok(())
    }

    pub(super) fn await_event(&mut self, event: u64, stream: Stream) -> Reply {
        if let Some(event) = self.recorded(event)? {
            self.context.recording.schedule.wait(stream, &event);
        }
        Ok(())
    }

    fn recorded(&mut self, event: u64) -> Reply<Option<Event>> {
        match &self.streams.events.get(event)?.mark {
            Mark::Nowhere => Ok(None),
            Mark::Stream(event) => Ok(Some(event.clone())),
            Mark::Capture(_) => {
                Err(Status::CapturedEvent.because("the event was last recorded in a capture").into())
            }
        }
    }

    /// When an event happened on the described GPU.
    fn time_ns(&mut self, handle: u64) -> Reply<f64> {
        let is_timed = self.streams.events.get(handle)?.is_timed;
        let untimed =
            || Status::InvalidResourceHandle.because("an event was never recorded, or has no timing");
        let event = self.recorded(handle)?.filter(|_| is_timed).ok_or_else(untimed)?;
        self.catch_up()?;
        let context = &mut *self.context;
        if context.totals.recorded < context.totals.launches {
            context
                .recording
                .note("cudaEventElapsedTime leaves out the launches that are not recorded".into());
        }
        Ok(context.recording.ended_ns(self.hooks.clock, event.commands())?)
    }
}
