//! The calling thread's part between shifts, when it alone holds everything: it rebalances, sizes the next
//! shift's team, and lets the caller look.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::channel;
use std::time::{Duration, Instant};

use super::clock::Clock;
use super::crew::{Call, Crew, Member};
use super::crowding::Crowding;
use super::host::Placement;
use super::pace::Pace;
use super::projection::{Projector, Recording};
use super::shift::{Report, Shift};
use super::stage::Exchange;
use super::{Cycle, Forecast, NEVER, Partition};

/// How often the caller may look at a run. Looking pulls every partition's state to its core.
const LOOK_EVERY: Duration = Duration::from_millis(10);

/// How far a run came.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Outcome {
    /// The end of its last window.
    pub time: Cycle,
    /// Why it ended.
    pub end: End,
    /// The most times that threads would synchronise: two a window.
    pub synchronisations: u64,
}

/// Why a run ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum End {
    /// Nothing can happen any more.
    Quiescent,
    /// A partition asked for it. A run from [`Outcome::time`] goes on from there.
    Paused,
    /// The next event lies at or beyond the limit.
    Limit,
    /// The caller stopped it.
    Stopped,
}

/// The partitions of a system, and the threads that run them. Threads start when there is first work for
/// them, and end with the engine.
pub struct Engine<F: Partition, B: Partition> {
    crew: Arc<Crew<F, B>>,
    /// The threads that exist, the caller's included, and queues for them all.
    started: usize,
    exchanges: Arc<(Exchange<F>, Exchange<B>)>,
    /// The most threads that there can be.
    most: usize,
    placement: Placement,
    pace: Pace,
    crowding: Crowding,
    member: Member,
    projector: Option<Projector>,
}

impl<F: Partition + 'static, B: Partition<In = F::Out, Out = F::In> + 'static> Engine<F, B> {
    /// An engine that runs on the threads of `placement`.
    pub fn new(front: Vec<F>, back: Vec<B>, placement: Placement) -> Self {
        let (crew, now) = (Crew::new(front, back, &placement), Instant::now());
        Self {
            started: 1,
            most: crew.threads(),
            exchanges: crew.system.exchanges(1),
            placement,
            pace: Pace::new(crew.partitions()),
            crowding: Crowding::new(now),
            member: Member::new(now),
            projector: None,
            crew: Arc::new(crew),
        }
    }

    /// Visits each front partition, in order.
    pub fn each_front(&self, visit: impl FnMut(&mut F)) {
        self.crew.system.front.each(visit);
    }

    /// Visits each back partition, in order.
    pub fn each_back(&self, visit: impl FnMut(&mut B)) {
        self.crew.system.back.each(visit);
    }

    /// Visits the last back partition alone.
    pub fn last_back<T>(&self, visit: impl FnOnce(&mut B) -> T) -> T {
        self.crew.system.back.visit(self.crew.system.back.len() - 1, visit)
    }

    /// Visits each thread's share of the front's local state.
    pub fn each_local(&self, mut visit: impl FnMut(&mut F::Local)) {
        self.crew.system.front.desks.iter().for_each(|desk| visit(&mut desk.lock().local));
    }

    /// Says that one of the placement's [`Jobs`](crate::Jobs) begins, which a projection may give to any replica.
    pub fn begin_job(&mut self) {
        if let Some(projector) = &mut self.projector {
            projector.mark(self.member.clock.now());
        }
    }

    /// Says what the next run will be like, so that threads can start while it is being prepared.
    pub fn expect(&mut self, forecast: Forecast) {
        self.pace.begin(forecast);
        if let Some(projector) = &mut self.projector {
            projector.expect(forecast);
        }
        self.muster();
    }

    /// Wakes the back stage at the start of `span`, and runs windows of `length` cycles that start within it.
    /// `go_on` is called about a hundred times a second, and may stop the run.
    pub fn run(
        &mut self,
        span: Range<Cycle>,
        length: Cycle,
        mut go_on: impl FnMut(&Self) -> bool,
    ) -> Outcome {
        let (mut next, mut synchronisations, mut looked) = (span.start, 0, Instant::now());
        loop {
            let report = self.shift(next..span.end.min(NEVER), length, synchronisations == 0);
            (next, synchronisations) = (report.next, synchronisations + 2 * report.windows);
            let end = match () {
                () if report.paused => End::Paused,
                () if next >= NEVER => End::Quiescent,
                () if next >= span.end => End::Limit,
                () if looked.elapsed() < LOOK_EVERY => continue,
                () if go_on(self) => {
                    looked = Instant::now();
                    continue;
                }
                () => End::Stopped,
            };
            // The caller may start threads of its own, which would inherit its one CPU.
            self.member.pin.set(None);
            return Outcome { time: report.end, end, synchronisations };
        }
    }

    /// The most threads that have been put to work.
    pub fn threads_used(&self) -> usize {
        self.started
    }

    /// From now on works alone, and times every partition in every window. All the time since
    /// `began` is taken to be part of the job. With the same job's `first` recording, noise is left out.
    pub fn record(&mut self, began: Instant, first: Option<Recording>) {
        self.member.clock = Clock::new(began);
        self.member.clock.watch();
        self.projector = Some(Projector::new(self.crew.partitions(), self.placement.jobs(), first));
    }

    /// Ends the recording, if there is one.
    pub fn recording(&mut self) -> Option<Recording> {
        self.projector.take().map(|projector| projector.finish(self.member.clock.now()))
    }

    /// Chooses the next shift's team, starts those of its threads that do not run yet, and returns its size.
    fn muster(&mut self) -> usize {
        let most = self.most.min(self.placement.share().len());
        let team = match () {
            () if self.projector.is_some() => 1,
            () if self.placement.is_steady() => most,
            () => {
                let idle = || self.placement.idle_cpus();
                self.crowding.grant(self.pace.worth().min(most), Instant::now(), idle)
            }
        };
        if team > 1 {
            // A new thread, like the survey of the host, starts from the CPUs that its parent may use.
            if team > self.started || self.placement.wants_survey(self.pace.horizon()) {
                self.member.pin.set(None);
                self.placement.settle(self.pace.horizon());
            }
            if team > self.started {
                let (refuse, refused) = channel();
                self.crew.start(self.started..team, refuse);
                self.exchanges = self.crew.system.exchanges(team);
                // Without a thread that the system refuses, this and every later team is smaller.
                self.most = refused.iter().min().unwrap_or(self.most);
                self.started = team.min(self.most);
            }
        }
        team.min(self.started)
    }

    fn shift(&mut self, span: Range<Cycle>, length: Cycle, opens: bool) -> Report {
        let share = self.placement.share();
        let (team, recording) = (self.muster(), self.projector.is_some());
        let (crew, Range { start, end: limit }) = (&self.crew, span);
        let entered = self.member.clock.now();
        let division = self.pace.divide(team, crew.threads() > 1 || recording);
        let shift = Shift { division, exchanges: Arc::clone(&self.exchanges), start, length, limit, opens };
        let call = Arc::new(Call { shift, cpus: self.placement.cpus() });
        if team > 1 {
            crew.summon(team, Some(Arc::clone(&call)));
        }
        let (began, span) = (Instant::now(), Duration::from_nanos(self.pace.span()));
        let enough = || recording || began.elapsed() >= span || self.placement.share() != share;
        let report = crew.work(0, &mut self.member, &call, enough);
        let report = report.expect("a simulation thread panicked");

        let costs = [crew.system.front.costs(), crew.system.back.costs()];
        self.pace.learn(&costs, &call.shift.division, report.windows);
        if team > 1 && !self.placement.is_steady() {
            let queued = Duration::from_nanos(crew.queued.swap(0, Relaxed));
            if self.crowding.note(team, began.elapsed(), queued, Instant::now()) {
                self.placement.let_go();
            }
        }
        if let Some(projector) = &mut self.projector {
            projector.window(costs, report.took, entered, &mut self.member.clock);
        }
        report
    }
}

impl<F: Partition, B: Partition> Drop for Engine<F, B> {
    fn drop(&mut self) {
        self.crew.dismiss();
    }
}
