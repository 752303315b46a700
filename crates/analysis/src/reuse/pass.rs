//! One pass over a kernel: the SMs side by side, then the L2's banks side by side, in rounds.
//!
//! An SM runs until it ends or its log is full. Banks then serve all that is earlier than the slowest
//! SM's clock. Most kernels take one round, in which each thread uses one SM's memory over and over.

use std::ops::Range;

use parking_lot::Mutex;

use super::context::{Context, Request, Tally, add_tallies};
use super::l1::Setup;
use super::l2::{Bank, Seen};
use super::probe::Findings;
use super::sampling::Sampling;
use super::sm::Sm;
use warpclock_base::{Error, Result};
use warpclock_trace::stream::LINE_BYTES;

/// Requests that all SMs together may log in one round.
const ROUND_REQUESTS: usize = 1 << 19;
/// Requests that the first SM logs before the number of banks is chosen.
const PILOT_REQUESTS: usize = 1 << 12;
/// Of the lines of earlier copies and kernels, this many times the L2's are remembered, or 128 MiB if that is more.
const REMEMBERED_SIZES: u64 = 4;
const LEAST_REMEMBERED: u64 = (128 << 20) / LINE_BYTES;

fn remembered(l2_lines: u64) -> u64 {
    (REMEMBERED_SIZES * l2_lines).max(LEAST_REMEMBERED)
}

/// What a pass found.
#[derive(Debug)]
pub(super) struct Pass {
    pub l1: Vec<Tally>,
    pub findings: Findings,
    /// The SMs that were probed, with their own counts.
    pub probed: Vec<(Setup, Vec<Tally>)>,
    pub l2: Seen,
    /// The banks that were followed.
    pub banks: u32,
}

/// One SM's part of a pass.
struct Job {
    setup: Setup,
    /// Present from its start to its end.
    sm: Option<Box<Sm>>,
    done: bool,
    /// Its requests since the last round.
    log: Vec<Request>,
    /// Its own counts, if it was probed.
    tallies: Option<Vec<Tally>>,
}

/// One thread's sums, and the SM that it last finished.
#[derive(Default)]
struct Worker {
    spare: Option<Box<Sm>>,
    l1: Vec<Tally>,
    findings: Findings,
    l2: Seen,
}

/// What lasts from kernel to kernel.
pub(super) struct Machine {
    pub sampling: Sampling,
    workers: Vec<Worker>,
    banks: Vec<Bank>,
    /// The first banks, which have seen all since they were emptied; `None` if they must be emptied.
    followed: Option<u32>,
    /// Lines that the host has copied in since the last kernel.
    copies: Vec<Range<u64>>,
}

impl Machine {
    pub fn new(sampling: Sampling) -> Self {
        Self { sampling, workers: Vec::new(), banks: Vec::new(), followed: None, copies: Vec::new() }
    }

    /// Empties the L2.
    pub fn flush(&mut self) {
        self.followed = None;
        self.copies.clear();
    }

    pub fn copy(&mut self, address: u64, bytes: u64) {
        self.copies.push(address / LINE_BYTES..address.saturating_add(bytes).div_ceil(LINE_BYTES));
    }

    /// Replays a kernel, telling `report` how much is done.
    ///
    /// The L2 is sampled as for a kernel of `scale` times this one's requests, because a bank that is
    /// given up is lost to lighter kernels that come later.
    pub fn pass(
        &mut self,
        context: &Context,
        threads: usize,
        scale: f64,
        report: impl Fn(f64) + Sync,
    ) -> Result<Pass> {
        let sites = context.sites();
        self.workers.resize_with(threads, Worker::default);
        for worker in &mut self.workers {
            (worker.l1, worker.findings) = (vec![Tally::default(); sites], Findings::new(sites));
            worker.l2 = Seen::new(sites);
        }
        let job = |(&seat, probe)| {
            let setup = Setup { seat, blocks: context.occupancy.blocks, limited: true, probe };
            Job { setup, sm: None, done: false, log: Vec::new(), tallies: None }
        };
        let mut jobs: Vec<_> =
            context.deal.seats.iter().zip(self.sampling.probes(context)).map(job).collect();
        let banks = self.choose_banks(context, &mut jobs[0], scale)?;
        self.prepare_banks(context, banks);

        let (limit, done) = ((ROUND_REQUESTS / jobs.len()).min(1 << 14), Mutex::new(0));
        let mut horizon = 0;
        while horizon < u64::MAX {
            // An SM whose last round is still waiting for slower ones sits this one out.
            let due = |job: &&mut Job| !job.done && job.log.len() < limit;
            share_out(&mut self.workers, jobs.iter_mut().filter(due).collect(), |worker, job| {
                let requests = job.advance(context, worker, banks, limit)?;
                let mut done = done.lock();
                *done += requests;
                report(*done as f64 / context.program.requests.max(1) as f64);
                Ok(())
            })?;
            horizon = jobs.iter().flat_map(|job| &job.sm).map(|sm| sm.horizon()).min().unwrap_or(u64::MAX);
            for job in &mut jobs {
                let due = job.log.partition_point(|request| request.time <= horizon);
                job.log
                    .drain(..due)
                    .for_each(|request| self.banks[usize::from(request.bank)].inbox.push(request));
            }
            if context.l2_prefetches {
                Bank::serve_together(&mut self.banks, context, &mut self.workers[0].l2);
            }
            let busy = self.banks.iter_mut().filter(|bank| !bank.inbox.is_empty());
            share_out(&mut self.workers, busy.collect(), |worker, bank| {
                bank.serve(context, &mut worker.l2);
                if context.progress.stopped() { Err(Error::Interrupted) } else { Ok(()) }
            })?;
        }
        self.banks.iter_mut().for_each(Bank::end_kernel);

        let (first, others) = self.workers.split_first_mut().expect("there is a thread");
        for worker in others {
            add_tallies(&mut first.l1, &worker.l1);
            first.findings.add(&worker.findings);
            first.l2.add(&worker.l2);
        }
        let Worker { l1, findings, l2, spare } = std::mem::take(first);
        first.spare = spare;
        let probed = jobs.into_iter().filter_map(|job| Some((job.setup, job.tallies?))).collect();
        Ok(Pass { l1, findings, probed, l2, banks })
    }

    /// Replays SMs again under other conditions, with no probe and no L2, and sums their counts.
    pub fn what_if(&mut self, context: &Context, setups: Vec<Setup>) -> Result<Vec<Tally>> {
        let sums = Mutex::new(vec![Tally::default(); context.sites()]);
        share_out(&mut self.workers, setups, |worker, setup| {
            let sm = worker.spare.get_or_insert_default();
            sm.start(context, Setup { probe: None, ..setup })?;
            sm.l1.banks = 0;
            sm.run(context, usize::MAX, u64::MAX)?;
            add_tallies(&mut sums.lock(), &sm.l1.tallies);
            Ok(())
        })?;
        Ok(sums.into_inner())
    }

    /// Runs the first SM a little way, to learn how much traffic the L2 will get.
    fn choose_banks(&mut self, context: &Context, pilot: &mut Job, scale: f64) -> Result<u32> {
        let available = self.followed.unwrap_or(context.map.shape.pairs());
        let requests = pilot.advance(context, &mut self.workers[0], available, PILOT_REQUESTS)?;
        let logged = pilot.log.len() as f64 * f64::from(context.map.shape.pairs()) / f64::from(available);
        let expected = logged * context.program.requests as f64 / requests.max(1) as f64;
        let wanted = self.sampling.banks(context.map.shape.pairs(), expected * scale);
        let banks = if context.l2_prefetches { available } else { wanted.min(available) };
        pilot.log.retain(|request| u32::from(request.bank) < banks);
        Ok(banks)
    }

    fn prepare_banks(&mut self, context: &Context, banks: u32) {
        let map = &context.map;
        self.banks.resize_with(self.banks.len().max(banks as usize), Bank::default);
        if self.followed.replace(banks).is_none() {
            for (number, bank) in (0..banks).zip(&mut self.banks) {
                bank.reset(context, number, self.sampling.bank_scope(number, map.shape.pairs()));
            }
        }
        let mut room = remembered(map.shape.lines());
        for lines in self.copies.iter_mut().rev() {
            lines.start = lines.start.max(lines.end.saturating_sub(room));
            room -= lines.end - lines.start;
        }
        let depth = remembered(map.shape.lines()) as usize / map.shape.slices as usize;
        self.banks.iter_mut().for_each(|bank| bank.trim(depth));
        for line in self.copies.drain(..).flatten() {
            let bank = map.pair_of(line);
            if bank < banks {
                self.banks[bank as usize].copy(map, line);
                self.banks[bank as usize].trim(depth);
            }
        }
    }
}

impl Job {
    /// Runs until the SM ends or `limit` requests are waiting. Returns how many its warps made.
    fn advance(&mut self, context: &Context, worker: &mut Worker, banks: u32, limit: usize) -> Result<u64> {
        let mut sm = match self.sm.take() {
            Some(sm) => sm,
            None => {
                let mut sm = worker.spare.take().unwrap_or_default();
                sm.start(context, self.setup)?;
                sm
            }
        };
        let before = sm.l1.executed;
        (sm.l1.log, sm.l1.banks) = (std::mem::take(&mut self.log), banks);
        // Small blocks are stored together, so the SMs must not get too far apart in the grid.
        let (reach, seats) = (context.kernel.reach(), context.deal.seats.len() as u64);
        let blocks =
            if reach >= context.kernel.launch.blocks { u64::MAX } else { (reach / 4).div_ceil(seats) };
        self.done = sm.run(context, limit, blocks)?;
        self.log = std::mem::take(&mut sm.l1.log);
        let requests = sm.l1.executed - before;
        if self.done {
            add_tallies(&mut worker.l1, &sm.l1.tallies);
            if let Some(findings) = sm.l1.findings.take() {
                worker.findings.add(&findings);
                self.tallies = Some(sm.l1.tallies.clone());
            }
            worker.spare = Some(sm);
        } else {
            self.sm = Some(sm);
        }
        Ok(requests)
    }
}

/// Works through `items` with a thread for each worker; the first worker is the calling thread.
fn share_out<T: Send>(
    workers: &mut [Worker],
    items: Vec<T>,
    work: impl Fn(&mut Worker, T) -> Result<()> + Sync,
) -> Result<()> {
    let helpers = items.len().saturating_sub(1);
    let items = Mutex::new(items.into_iter());
    let drain = |worker: &mut Worker| {
        std::iter::from_fn(|| items.lock().next()).try_for_each(|item| work(worker, item))
    };
    let (first, others) = workers.split_first_mut().expect("there is a thread");
    std::thread::scope(|scope| {
        // If the host refuses a thread, the others do its share.
        let spawn = |worker| std::thread::Builder::new().spawn_scoped(scope, || drain(worker)).ok();
        let threads: Vec<_> = others.iter_mut().take(helpers).filter_map(spawn).collect();
        drain(first)?;
        threads
            .into_iter()
            .try_for_each(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })
}
