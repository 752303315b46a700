//! The calling thread's part between shifts, when it alone holds everything: it rebalances, sizes the next
//! shift's team, and lets the caller look.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::channel;
use std::thread::Scope;
use std::time::{Duration, Instant};

use super::clock::Clock;
use super::crew::{Call, Engine, Member};
use super::crowding::Crowding;
use super::host::Placement;
use super::pace::Pace;
use super::projection::{Projector, Recording};
use super::shift::{Report, Shift};
use super::stage::Exchange;
use super::{Cycle, Forecast, NEVER, Partition};

/// How often the caller may look at a run. Looking pulls every partition's state to its core.
const LOOK_EVERY: Duration = Duration::from_millis(10);

/// How a run ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Outcome {
    /// The end of its last window.
    pub end: Cycle,
    /// The most times that threads would synchronise: two a window.
    pub synchronisations: u64,
    /// It ran until nothing could happen any more, and was not stopped.
    pub quiescent: bool,
}

impl<F: Partition, B: Partition<In = F::Out, Out = F::In>> Engine<F, B> {
    /// Lets `job` run the system. Threads start when there is first work for them, and end with it.
    pub fn operate<T>(&self, job: impl FnOnce(&mut Running<'_, '_, F, B>) -> T) -> T {
        let now = Instant::now();
        std::thread::scope(|scope| {
            job(&mut Running {
                engine: self,
                scope,
                started: 1,
                most: self.threads(),
                exchanges: self.system.exchanges(1),
                placement: self.placement.clone(),
                pace: Pace::new(self.partitions()),
                crowding: Crowding::new(now),
                member: Member::new(now),
                projector: None,
            })
        })
    }
}

/// An [`Engine`] whose threads are on call.
pub struct Running<'scope, 'env, F: Partition, B: Partition> {
    engine: &'env Engine<F, B>,
    scope: &'scope Scope<'scope, 'env>,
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

impl<F: Partition, B: Partition<In = F::Out, Out = F::In>> Running<'_, '_, F, B> {
    /// Says what the next run will be like, so that threads can start while it is being prepared.
    pub fn expect(&mut self, forecast: Forecast) {
        self.pace.begin(forecast);
        if let Some(projector) = &mut self.projector {
            projector.expect(forecast, self.member.clock.now());
        }
        self.muster();
    }

    /// Wakes the back stage at `start`, and runs windows of `length` cycles until nothing more can
    /// happen. `go_on` is called about a hundred times a second, and may stop the run.
    pub fn run(&mut self, start: Cycle, length: Cycle, mut go_on: impl FnMut() -> bool) -> Outcome {
        let mut outcome = Outcome { end: start, synchronisations: 0, quiescent: false };
        let (mut next, mut looked) = (start, Instant::now());
        loop {
            let report = self.shift(next, length, outcome.synchronisations == 0);
            (next, outcome.end, outcome.quiescent) = (report.next, report.end, report.next >= NEVER);
            outcome.synchronisations += 2 * report.windows;
            let looking = looked.elapsed() >= LOOK_EVERY;
            if outcome.quiescent || looking && !go_on() {
                // The caller may start threads of its own, which would inherit its one CPU.
                self.member.pin.set(None);
                return outcome;
            }
            if looking {
                looked = Instant::now();
            }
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
        self.projector = Some(Projector::new(self.engine.partitions(), self.placement.jobs(), first));
    }

    /// Ends the recording, if there is one.
    pub fn recording(&mut self) -> Option<Recording> {
        self.projector.take().map(|projector| projector.finish(self.member.clock.now()))
    }

    /// Chooses the next shift's team, starts those of its threads that do not run yet, and returns its size.
    fn muster(&mut self) -> usize {
        let (engine, most) = (self.engine, self.most.min(self.placement.share().len()));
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
                engine.start(self.scope, self.started..team, refuse);
                self.exchanges = engine.system.exchanges(team);
                // Without a thread that the system refuses, this and every later team is smaller.
                self.most = refused.iter().min().unwrap_or(self.most);
                self.started = team.min(self.most);
            }
        }
        team.min(self.started)
    }

    fn shift(&mut self, start: Cycle, length: Cycle, opens: bool) -> Report {
        let share = self.placement.share();
        let (engine, team, recording) = (self.engine, self.muster(), self.projector.is_some());
        let entered = self.member.clock.now();
        let division = self.pace.divide(team, engine.threads() > 1 || recording);
        let shift = Shift { division, exchanges: Arc::clone(&self.exchanges), start, length, opens };
        let call = Arc::new(Call { shift, cpus: self.placement.cpus() });
        if team > 1 {
            engine.summon(team, Some(Arc::clone(&call)));
        }
        let (began, span) = (Instant::now(), Duration::from_nanos(self.pace.span()));
        let enough = || recording || began.elapsed() >= span || self.placement.share() != share;
        let report = engine.work(0, &mut self.member, &call, enough);
        let report = report.expect("a simulation thread panicked");

        let costs = [engine.system.front.costs(), engine.system.back.costs()];
        self.pace.learn(&costs, &call.shift.division, report.windows);
        if team > 1 && !self.placement.is_steady() {
            let queued = Duration::from_nanos(engine.queued.swap(0, Relaxed));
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

impl<F: Partition, B: Partition> Drop for Running<'_, '_, F, B> {
    fn drop(&mut self) {
        self.engine.dismiss();
    }
}
