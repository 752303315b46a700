//! Runs clusters ahead of their turn on several threads, and keeps only what is the same as in turn.
//!
//! In a round, each job is a run of clusters with its own journal, and nobody writes global memory. The
//! jobs are then committed in order, up to the first that depended on another, or did anything else whose
//! order matters. The rest of the launch is left to one thread.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};

use super::cluster::{Cluster, Pause};
use super::context::Log;
use super::grid::Sink;
use super::journal::{Committed, Journal};
use super::kernel::Kernel;
use crate::device::Fault;

/// A job has about this many instructions,
const JOB: u64 = 1 << 15;
/// and at most this many, which bounds the memory that its records take.
const LONGEST_JOB: u64 = 1 << 19;
/// In a round, if they are of the usual length.
const JOBS_PER_THREAD: u64 = 4;

/// Takes over after the first cluster, which had `sample` instructions. Returns how many are then done.
pub(super) fn run_ahead(kernel: &Kernel, sink: &mut Sink, sample: u64) -> Result<u64, Fault> {
    let (size, header, mut done) = (JOB.div_ceil(sample.max(1)), sink.header, 1);
    let per_thread = (JOBS_PER_THREAD * JOB / sample.max(JOB)).max(1);
    let mut committed: Vec<Log> = Vec::new();
    let mut going = sample <= LONGEST_JOB;
    while going && kernel.clusters() - done > size {
        let jobs = (kernel.clusters() - done).div_ceil(size).min(per_thread * kernel.device.threads as u64);
        let clusters = |job: u64| done + job * size..kernel.clusters().min(done + (job + 1) * size);
        let next = AtomicU64::new(0);
        let work = || {
            let (mut cluster, mut logs) = (Cluster::new(kernel), Vec::new());
            while let Some(job) = Some(next.fetch_add(1, Ordering::Relaxed)).filter(|&job| job < jobs) {
                let mut log = Log::new(header, Some(Journal::default()));
                if attempt(kernel, &mut cluster, &mut log, clusters(job)) {
                    logs.push((job, log));
                } else {
                    next.store(jobs, Ordering::Relaxed);
                }
            }
            logs
        };
        // This thread first feeds the builder with the round before, and then joins in.
        let (fed, mut logs) = std::thread::scope(|scope| {
            let helpers =
                Vec::from_iter((1..jobs.min(kernel.device.threads as u64)).map(|_| scope.spawn(work)));
            let fed = committed.drain(..).try_for_each(|mut log| sink.drain(kernel, &mut log));
            let own = work();
            let theirs = helpers
                .into_iter()
                .flat_map(|helper| helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
            (fed, Vec::from_iter(theirs.chain(own)))
        });
        fed?;
        logs.sort_unstable_by_key(|(job, _)| *job);
        let mut earlier = Committed::default();
        for (job, mut log) in logs {
            let in_turn = job == committed.len() as u64;
            let Some(journal) =
                log.journal.as_mut().filter(|journal| in_turn && !journal.depends_on(&mut earlier))
            else {
                break;
            };
            // SAFETY: the other threads have been joined, and the launch goes on.
            unsafe { journal.commit(&mut earlier) };
            committed.push(log);
        }
        going = committed.len() as u64 == jobs;
        done = kernel.clusters().min(done + committed.len() as u64 * size);
    }
    committed.iter_mut().try_for_each(|log| sink.drain(kernel, log))?;
    Ok(done)
}

/// Whether the clusters all finished. A fault may come of reading too early, so it is left to happen in turn.
fn attempt(kernel: &Kernel, cluster: &mut Cluster, log: &mut Log, mut numbers: Range<u64>) -> bool {
    numbers.all(|number| {
        cluster.start(kernel, number);
        matches!(cluster.run(kernel, log, |log| Ok(log.instructions <= LONGEST_JOB)), Ok(Pause::Finished))
    })
}
