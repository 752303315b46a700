//! Runs commands that may overlap: each starts when what it waits for has ended, and there is room.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};

use smallvec::SmallVec;

use super::copies::CopyEngines;
use super::machine::{Exit, Machine, News};
use super::order::{QUEUE_DEPTH, Step};
use super::timeline::{Time, Timeline, nanoseconds, time_of};
use crate::model::job::Links;
use crate::results::{CopyResult, KernelResult};
use warpclock_base::Result;
use warpclock_engine::Cycle;
use warpclock_trace::Kernel;

/// Where a group's kernels come from, and who follows it. Commands are named by their index in the group.
pub(super) trait Host {
    /// A launch's kernel, and whether its code has run before.
    fn kernel(&mut self, step: usize) -> Result<(Kernel, bool)>;

    /// Whether a launch has clusters.
    fn has_clusters(&self, step: usize) -> bool;

    /// Is told what share of the kernels that are running is done, and may stop them.
    fn go_on(&mut self, share: f64) -> bool;

    /// The group will run once more: puts the caches back as well as it can.
    fn again(&mut self, _machine: &mut Machine) -> Result<()> {
        Ok(())
    }

    /// A command has ended, so long after the start of the group.
    fn ended(&mut self, step: usize, time: Time);
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Event {
    Ended,
    /// A programmatic launch that waits for this kernel may start.
    Signalled,
}

/// A time in which the GPU always has a kernel. They all run at one clock.
#[derive(Debug, Clone, Copy)]
struct Busy {
    start: Time,
    clock_mhz: f64,
    /// The end of the latest kernel to have ended.
    cycles: Cycle,
}

impl Busy {
    fn time_of(&self, cycle: Cycle) -> Time {
        self.start.saturating_add(time_of(cycle as f64 * 1000.0 / self.clock_mhz))
    }

    fn cycle_of(&self, time: Time) -> Cycle {
        (nanoseconds(time - self.start) * self.clock_mhz / 1000.0).round() as Cycle
    }
}

#[derive(Debug, Clone, Default)]
struct State {
    /// How many commands it still waits for.
    waits: usize,
    waiters: SmallVec<[(usize, Event); 2]>,
    /// For a programmatic launch, the kernel that it may overtake.
    primary: Option<usize>,
    has_signalled: bool,
    /// The cycle by which its blocks and its primary's had ended.
    complete: Option<Cycle>,
    ended: bool,
}

struct Group<'a, H> {
    machine: &'a mut Machine,
    host: &'a mut H,
    steps: &'a [Step],
    states: Vec<State>,
    /// The oldest command that has not ended.
    oldest: usize,
    /// Commands that wait for no other, and launches that wait only for a place among the resident kernels.
    ready: BTreeSet<usize>,
    queued: BTreeSet<usize>,
    events: BinaryHeap<Reverse<(Time, Event, usize)>>,
    /// Kernels that are in their launch overhead, or wait for their primaries to end.
    exits: Vec<Exit>,
    engines: CopyEngines,
    busy: Option<Busy>,
    now: Time,
    timeline: Timeline,
}

/// Runs `steps`, the first of which is at position `first`, after all earlier commands have ended. If that
/// fails, the timeline has the kernels that had ended.
pub(super) fn run(
    machine: &mut Machine,
    steps: &[Step],
    first: usize,
    host: &mut impl Host,
) -> (Timeline, Result<()>) {
    let mut states = vec![State::default(); steps.len()];
    for (index, step) in steps.iter().enumerate() {
        for &position in &step.after {
            let Some(earlier) = (position as usize).checked_sub(first) else { continue };
            let early = step.programmatic == Some(position) && steps[earlier].launch().is_some();
            states[earlier].waiters.push((index, if early { Event::Signalled } else { Event::Ended }));
            states[index].waits += 1;
            states[index].primary = states[index].primary.or(early.then_some(earlier));
        }
    }
    let ready = (0..steps.len()).filter(|&index| states[index].waits == 0).collect();
    let (queued, events, exits, engines, timeline) = Default::default();
    let mut group = Group {
        machine,
        host,
        steps,
        states,
        oldest: 0,
        ready,
        queued,
        events,
        exits,
        engines,
        busy: None,
        now: 0,
        timeline,
    };
    let outcome = group.run();
    group.timeline.cycles += group.busy.map_or(0, |busy| busy.cycles);
    group.timeline.kernels.sort_by_key(|kernel| kernel.id);
    (group.timeline, outcome)
}

impl<H: Host> Group<'_, H> {
    fn run(&mut self) -> Result<()> {
        loop {
            self.take_ready();
            if self.next_event() != Some(self.now) {
                self.launch_queued()?;
                self.simulate()?;
            }
            let Some(Reverse((time, event, step))) = self.events.pop() else { return Ok(()) };
            self.now = time;
            if event == Event::Ended {
                self.end(step);
            }
            for (waiter, awaited) in self.states[step].waiters.clone() {
                self.states[waiter].waits -= usize::from(awaited == event);
                if awaited == event && self.states[waiter].waits == 0 {
                    self.ready.insert(waiter);
                }
            }
        }
    }

    fn next_event(&self) -> Option<Time> {
        self.events.peek().map(|event| event.0.0)
    }

    fn take_ready(&mut self) {
        while let Some(&index) = self.ready.first().filter(|&&index| index < self.oldest + QUEUE_DEPTH) {
            self.ready.remove(&index);
            let step = &self.steps[index];
            if step.launch().is_some() {
                self.queued.insert(index);
                continue;
            }
            let copy = self.engines.queue(self.machine.gpu(), step.command, self.now);
            self.events.push(Reverse((copy.as_ref().map_or(self.now, |copy| copy.end), Event::Ended, index)));
            self.timeline.copies.extend(copy.map(|copy| CopyResult {
                kind: copy.kind,
                bytes: copy.bytes,
                stream: step.stream,
                start_ns: nanoseconds(copy.start),
                duration_ns: nanoseconds(copy.end - copy.start),
            }));
        }
    }

    fn launch_queued(&mut self) -> Result<()> {
        let room = self.machine.room();
        let mut launches = Vec::new();
        for step in std::iter::from_fn(|| self.queued.pop_first()).take(room) {
            launches.push((step, self.host.kernel(step)?));
        }
        if self.busy.is_none() && !launches.is_empty() {
            let kernels = Vec::from_iter(launches.iter().map(|(_, (kernel, _))| kernel));
            // A kernel that joins these later will have to keep their windows.
            let near = self.oldest..self.steps.len().min(self.oldest + QUEUE_DEPTH);
            let clusters = self.steps.len() > 1 && near.into_iter().any(|step| self.host.has_clusters(step));
            let clock_mhz = self.machine.wake(&kernels, clusters);
            self.busy = Some(Busy { start: self.now, clock_mhz, cycles: 0 });
        }
        for (step, (kernel, code_is_warm)) in launches {
            let cycle = self.busy.map_or(0, |busy| busy.cycle_of(self.now));
            let primary = self.states[step].primary.filter(|&primary| !self.states[primary].ended);
            let links = Links { signals: self.dependents(step).next().is_some(), waits: primary.is_some() };
            self.machine.start(step, kernel, cycle, code_is_warm, links)?;
            if let Some(complete) = primary.and_then(|primary| self.states[primary].complete) {
                self.machine.release(step, complete + self.dependent_cycles());
            }
        }
        Ok(())
    }

    /// Lets the kernels run up to the next event, which may be the end of one of them.
    fn simulate(&mut self) -> Result<()> {
        let Some(busy) = self.busy else { return Ok(()) };
        loop {
            let until = self.next_event().map(|time| busy.cycle_of(time));
            match self.machine.run(until, |share| self.host.go_on(share))? {
                None => return Ok(()),
                Some(News::Signalled(step, cycle)) => self.signal(busy, step, cycle),
                Some(News::Exited(exit)) => {
                    let step = exit.step;
                    self.exits.push(*exit);
                    self.complete(busy, step);
                }
            }
        }
    }

    /// The programmatic launches that may overtake a kernel.
    fn dependents(&self, step: usize) -> impl Iterator<Item = usize> {
        self.states[step].waiters.iter().filter(|waiter| waiter.1 == Event::Signalled).map(|waiter| waiter.0)
    }

    fn dependent_cycles(&self) -> Cycle {
        let gpu = self.machine.gpu();
        (gpu.launch.dependent_ns * gpu.sm.clock_mhz / 1000.0).min(gpu.launch_cycles()).round() as Cycle
    }

    fn signal(&mut self, busy: Busy, step: usize, cycle: Cycle) {
        if !std::mem::replace(&mut self.states[step].has_signalled, true)
            && self.dependents(step).next().is_some()
        {
            let time = busy.time_of(cycle + self.dependent_cycles());
            self.events.push(Reverse((time.max(self.now), Event::Signalled, step)));
        }
    }

    /// Fixes the end of a kernel that has exited, unless it has overtaken one that has not, and then those of the
    /// kernels that have overtaken it.
    fn complete(&mut self, busy: Busy, step: usize) {
        let primary =
            self.states[step].primary.map(|primary| &self.states[primary]).filter(|state| !state.ended);
        let Some(earliest) = primary.map_or(Some(0), |state| state.complete) else { return };
        let Some(exit) = self.exits.iter_mut().find(|exit| exit.step == step) else { return };
        let complete = exit.blocks_end.max(earliest);
        exit.end += complete - exit.blocks_end;
        self.events.push(Reverse((busy.time_of(exit.end).max(self.now), Event::Ended, step)));
        self.states[step].complete = Some(complete);
        self.signal(busy, step, complete);
        for dependent in Vec::from_iter(self.dependents(step)) {
            self.machine.release(dependent, complete + self.dependent_cycles());
            self.complete(busy, dependent);
        }
    }

    fn end(&mut self, index: usize) {
        let step = &self.steps[index];
        self.states[index].ended = true;
        self.oldest += self.states[self.oldest..].iter().take_while(|state| state.ended).count();
        self.timeline.picoseconds = self.now;
        let (Some(place), Some(busy)) =
            (self.exits.iter().position(|exit| exit.step == index), &mut self.busy)
        else {
            step.command
                .written()
                .into_iter()
                .for_each(|(address, bytes)| self.machine.copied(address, bytes));
            return self.host.ended(index, self.now);
        };
        let exit = self.exits.swap_remove(place);
        let (start, end) = (busy.time_of(exit.start), busy.time_of(exit.end));
        busy.cycles = busy.cycles.max(exit.end);
        let kernel = KernelResult {
            id: step.launch().map_or(0, |launch| launch + 1),
            stream: step.stream,
            start: self.timeline.cycles + exit.start,
            clock_mhz: busy.clock_mhz,
            start_ns: nanoseconds(start),
            duration_ns: nanoseconds(end - start),
            ..self.machine.collect(exit)
        };
        self.host.ended(index, self.now);
        self.timeline.kernels.push(kernel);
        if self.machine.resident() == 0 {
            self.timeline.cycles += busy.cycles;
            self.busy = None;
        }
    }
}
