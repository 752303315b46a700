//! A program's commands, with CUDA's rules for streams and events turned into what each waits for.

use std::collections::{BTreeMap, BTreeSet};

use super::Command;

/// A CUDA stream.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Stream {
    /// Its handle.
    pub id: u64,
    /// It waits for the legacy stream, and that for it.
    pub blocking: bool,
}

impl Stream {
    /// The legacy default stream.
    pub const LEGACY: Self = Self { id: 0, blocking: true };

    /// The stream with a handle that a tracer recorded. 0 and 1 are the legacy stream, and the flags of
    /// the others are not known.
    pub fn traced(handle: u64) -> Self {
        if handle <= 1 { Self::LEGACY } else { Self { id: handle, blocking: true } }
    }
}

/// A point in a stream.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Event(Vec<u32>);

impl Event {
    /// It has happened once the commands at these positions have ended.
    pub fn commands(&self) -> &[u32] {
        &self.0
    }
}

/// When a command may start.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Order<'a> {
    /// The handle of its stream.
    pub stream: u64,
    /// The positions of the commands that must end first, in order. What those waited for may be left out.
    pub after: &'a [u32],
    /// One of those that need only have signalled: this is a programmatic dependent launch.
    pub programmatic: Option<u32>,
}

#[derive(Debug, Clone, Copy)]
struct Entry {
    stream: u64,
    /// Where its part of the edges ends.
    end: usize,
    programmatic: Option<u32>,
}

/// What a stream's next command will wait for, by the stream's own doing.
#[derive(Debug, Clone, Default)]
struct Queue {
    last: Option<u32>,
    events: Vec<u32>,
    blocking: bool,
}

/// Commands in the order in which the host gave them.
#[derive(Debug, Clone, Default)]
pub struct Schedule {
    /// The program may have had events and waits on the host that are not here.
    pub lacks_events: bool,
    commands: Vec<Command>,
    entries: Vec<Entry>,
    edges: Vec<u32>,
    queues: BTreeMap<u64, Queue>,
    /// What the host has waited for.
    host: Vec<u32>,
    /// The commands that no other waits for.
    sinks: BTreeSet<u32>,
}

impl FromIterator<Command> for Schedule {
    /// One after another, in the legacy stream.
    fn from_iter<I: IntoIterator<Item = Command>>(commands: I) -> Self {
        let mut schedule = Self::default();
        commands.into_iter().for_each(|command| _ = schedule.push(command, Stream::LEGACY));
        schedule
    }
}

impl Schedule {
    /// The commands.
    pub fn commands(&self) -> &[Command] {
        &self.commands
    }

    /// When the command at `position` may start.
    pub fn order(&self, position: usize) -> Order<'_> {
        let Entry { stream, end, programmatic } = self.entries[position];
        let start = position.checked_sub(1).map_or(0, |before| self.entries[before].end);
        Order { stream, after: &self.edges[start..end], programmatic }
    }

    /// Adds a command, and returns its position.
    pub fn push(&mut self, command: Command, stream: Stream) -> usize {
        self.enqueue(command, stream, false)
    }

    /// Adds a launch that may start once the one before it in its stream has signalled.
    pub fn push_programmatic(&mut self, command: Command, stream: Stream) -> usize {
        self.enqueue(command, stream, true)
    }

    /// An event that happens when all that `stream` now waits for has ended.
    pub fn record(&self, stream: Stream) -> Event {
        let last = self.queues.get(&stream.id).and_then(|queue| queue.last);
        Event(self.reduced(self.others(stream).chain(last).collect()))
    }

    /// Makes the later commands of `stream` wait for `event`.
    pub fn wait(&mut self, stream: Stream, event: &Event) {
        let waits = self.queues.remove(&stream.id).unwrap_or_default();
        let events = self.reduced([&waits.events[..], &event.0].concat());
        self.queues.insert(stream.id, Queue { events, blocking: stream.blocking, ..waits });
    }

    /// Makes all later commands wait for `event`, as the host does.
    pub fn host_waits(&mut self, event: &Event) {
        self.host = self.reduced([&self.host[..], &event.0].concat());
    }

    /// Makes all later commands wait for all earlier ones.
    pub fn synchronize(&mut self) {
        self.host = self.sinks.iter().copied().collect();
        self.queues.clear();
    }

    /// The commands that pass `is_kept`. What waited for another waits for all that it did.
    pub fn filtered(&self, is_kept: impl Fn(&Command) -> bool) -> Self {
        let mut kept = Self { lacks_events: self.lacks_events, ..Self::default() };
        let mut stand_ins: Vec<Vec<u32>> = Vec::with_capacity(self.commands.len());
        for (position, command) in self.commands.iter().enumerate() {
            let Order { stream, after, programmatic } = self.order(position);
            let after = kept.reduced(after.iter().flat_map(|&at| &stand_ins[at as usize]).copied().collect());
            let programmatic = programmatic.filter(|&at| is_kept(&self.commands[at as usize]));
            let programmatic =
                programmatic.map(|at| stand_ins[at as usize][0]).filter(|at| after.contains(at));
            stand_ins.push(match is_kept(command) {
                true => vec![kept.append(*command, Order { stream, after: &after, programmatic }) as u32],
                false => after,
            });
        }
        kept
    }

    /// Adds a command whose order is known.
    pub(crate) fn append(&mut self, command: Command, order: Order) -> usize {
        let position = self.commands.len();
        self.commands.push(command);
        self.edges.extend(order.after);
        self.entries.push(Entry {
            stream: order.stream,
            end: self.edges.len(),
            programmatic: order.programmatic,
        });
        order.after.iter().for_each(|earlier| _ = self.sinks.remove(earlier));
        self.sinks.insert(position as u32);
        position
    }

    /// What a command of `stream` would wait for, other than the stream's last.
    fn others(&self, stream: Stream) -> impl Iterator<Item = u32> {
        let ids = if stream.id == Stream::LEGACY.id { 0..=u64::MAX } else { 0..=0 };
        let implicit = self
            .queues
            .range(ids)
            .filter(move |(id, queue)| stream.blocking && queue.blocking && **id != stream.id);
        let own = self.queues.get(&stream.id).into_iter().flat_map(|queue| &queue.events);
        let implicit = implicit.flat_map(|(_, queue)| queue.events.iter().chain(&queue.last));
        self.host.iter().chain(own).chain(implicit).copied()
    }

    fn enqueue(&mut self, command: Command, stream: Stream, early: bool) -> usize {
        let mut after = Vec::from_iter(self.others(stream));
        let last = self.queues.get(&stream.id).and_then(|queue| queue.last);
        let is_launch = |at: u32| self.commands[at as usize].launch().is_some();
        let programmatic = last.filter(|&last| early && is_launch(last) && !after.contains(&last));
        after.extend(last);
        let after = self.reduced(after);
        let programmatic = programmatic.filter(|last| after.contains(last));
        let position = self.append(command, Order { stream: stream.id, after: &after, programmatic });
        if stream.id == Stream::LEGACY.id {
            // All that the blocking streams hold now comes before this command.
            self.queues.retain(|_, queue| !queue.blocking);
        }
        let queue = Queue { last: Some(position as u32), events: Vec::new(), blocking: stream.blocking };
        self.queues.insert(stream.id, queue);
        position
    }

    /// Keeps the latest of each stream, unless another that is kept waits for it to end.
    fn reduced(&self, mut positions: Vec<u32>) -> Vec<u32> {
        if positions.len() > 1 {
            let stream = |at: u32| self.entries[at as usize].stream;
            positions.sort_unstable_by_key(|&at| (stream(at), std::cmp::Reverse(at)));
            positions.dedup_by_key(|at| stream(*at));
            let implied = BTreeSet::from_iter(positions.iter().flat_map(|&at| self.order(at as usize).after));
            positions.retain(|at| !implied.contains(at));
            positions.sort_unstable();
        }
        positions
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const A: Stream = Stream { id: 7, blocking: true };
    const B: Stream = Stream { id: 8, blocking: true };
    const FREE: Stream = Stream { id: 9, blocking: false };

    fn launch(schedule: &mut Schedule, stream: Stream) -> Vec<u32> {
        let position = schedule.push(Command::Launch(schedule.commands().len()), stream);
        schedule.order(position).after.into()
    }

    #[test]
    fn the_legacy_stream_orders_blocking_streams_only() {
        let mut schedule = Schedule::default();
        let after = [A, B, FREE, Stream::LEGACY, A, FREE, A].map(|stream| launch(&mut schedule, stream));
        assert_eq!(after, [&[][..], &[], &[], &[0, 1], &[3], &[2], &[4]]);
    }

    #[test]
    fn events_and_the_host_add_waits() {
        let mut schedule = Schedule::default();
        launch(&mut schedule, A);
        let event = schedule.record(A);
        launch(&mut schedule, A);
        schedule.wait(FREE, &event);
        assert_eq!(launch(&mut schedule, FREE), [0]);
        schedule.host_waits(&schedule.record(FREE));
        assert_eq!(launch(&mut schedule, B), [2]);
        schedule.synchronize();
        assert_eq!(launch(&mut schedule, FREE), [1, 3]);
    }

    #[test]
    fn a_dependent_launch_starts_early_unless_the_host_waited() {
        let mut schedule = Schedule::default();
        schedule.push(Command::Launch(0), A);
        schedule.push_programmatic(Command::Launch(1), A);
        schedule.host_waits(&schedule.record(A));
        schedule.push_programmatic(Command::Launch(2), A);
        assert_eq!([1, 2].map(|position| schedule.order(position).programmatic), [Some(0), None]);
    }

    #[test]
    fn a_dropped_command_passes_its_waits_on() {
        let mut schedule = Schedule::default();
        [A, B, Stream::LEGACY, A].into_iter().for_each(|stream| _ = launch(&mut schedule, stream));
        assert_eq!(schedule.filtered(|command| *command != Command::Launch(2)).order(2).after, [0, 1]);
    }
}
