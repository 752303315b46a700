//! The threads that an engine may use, and where they go.

use std::ops::Range;
use std::path::Path;

use parking_lot::Mutex;

use super::memory;
use super::plan::Plan;
use super::system;
use super::topology::Topology;
use crate::replicas::{Jobs, Replica};
use warpclock_base::turns::on_threads;
use warpclock_base::{Error, Result};

/// The work, in nanoseconds, that pays for a survey of the host.
const WORTH_A_SURVEY: u64 = 200_000_000;

/// The threads that an engine may use, and where they go.
#[derive(Debug, Clone)]
pub struct Placement {
    asked: usize,
    threads: usize,
    /// The CPU of each thread; empty while the system chooses.
    cpus: Vec<usize>,
    basis: Basis,
    /// Nobody asked for a number of threads, so only idle CPUs are taken.
    modest: bool,
    steady: bool,
    spins: bool,
    /// What the threads are for, and the engine's replica if there are several.
    jobs: Jobs,
    replica: Option<Replica>,
}

/// What the CPUs were chosen from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Basis {
    Nothing,
    /// The affinity mask alone; a survey may do better.
    Mask,
    /// All that will be known of the host.
    Host,
    Plan,
}

impl Placement {
    /// Up to `threads` threads, or with `None` as many as help, placed to suit this host. They are
    /// never more than the process has CPUs. The host is looked at only when a second thread starts.
    pub fn automatic(threads: Option<usize>) -> Self {
        let quota = if threads == Some(1) { 1 } else { system::quota() };
        let asked = threads.unwrap_or(quota);
        Self {
            asked,
            threads: asked.clamp(1, quota),
            cpus: Vec::new(),
            basis: Basis::Nothing,
            modest: threads.is_none(),
            steady: false,
            spins: true,
            jobs: Jobs::default(),
            replica: None,
        }
    }

    /// The threads of a built-in plan or a plan's file, or the first `threads` of them.
    pub fn load(name_or_path: &Path, threads: Option<usize>) -> Result<Self> {
        Self::planned(&Plan::load(name_or_path)?, threads).map_err(|cause| Error::file(name_or_path, cause))
    }

    /// The threads of `plan`, or the first `threads` of them; or why it does not fit this host.
    pub fn planned(plan: &Plan, threads: Option<usize>) -> std::result::Result<Self, String> {
        let assign = |host: Topology| Ok::<_, String>((plan.assign(&host, system::current_cpu())?, host));
        let anywhere = plan.threads.iter().all(|group| group.socket.or(group.node).is_none());
        let (mut cpus, host) = match assign(Topology::flat()) {
            Ok((cpus, host)) if anywhere && cpus.len() == 1 => (cpus, host),
            _ => assign(Topology::survey())?,
        };
        let threads = threads.unwrap_or(cpus.len());
        if threads > cpus.len() {
            return Err(format!("{threads} threads were asked for, but the plan has {}", cpus.len()));
        }
        cpus.truncate(threads);
        let shared = (1..threads).any(|thread| cpus[..thread].contains(&cpus[thread]));
        Ok(Self {
            asked: threads,
            threads,
            cpus,
            basis: Basis::Plan,
            modest: false,
            steady: plan.steady,
            spins: !shared && threads <= host.quota,
            jobs: Jobs::default(),
            replica: None,
        })
    }

    /// The number of threads that was asked for, or chosen.
    pub fn asked(&self) -> usize {
        self.asked
    }

    /// The most threads that will run.
    pub fn threads(&self) -> usize {
        self.threads
    }

    /// Calls `work` side by side in as many replicas as `jobs` are worth, each time with that replica's threads.
    /// `on_panic` should make the other replicas end.
    pub fn in_replicas(mut self, jobs: Jobs, work: impl Fn(Self) + Sync, on_panic: impl Fn() + Sync) {
        self.jobs = jobs;
        let mut replicas = if self.steady { 1 } else { jobs.replicas(self.threads) };
        if replicas > 1 {
            replicas = self.idle_cpus().map_or(replicas, |idle| replicas.min(idle + 1));
            replicas = memory::limit().map_or(replicas, |memory| replicas.min(jobs.fitting(memory)));
        }
        if replicas == 1 {
            return work(self);
        }
        // Replicas must agree on the order of the CPUs.
        self.settle(jobs.work);
        if self.basis == Basis::Mask {
            self.basis = Basis::Host;
        }
        let unused = Mutex::new(Replica::open(replicas));
        let work = || {
            let replica = unused.lock().next().expect("there is a replica for each thread");
            work(Self { replica: Some(replica.clone()), ..self.clone() });
            replica.close();
        };
        on_threads(replicas, work, on_panic);
    }

    pub(crate) fn jobs(&self) -> Jobs {
        self.jobs
    }

    /// The threads that the engine may use now.
    pub(crate) fn share(&self) -> Range<usize> {
        self.replica.as_ref().map_or(0..self.threads, |replica| replica.share(self.threads))
    }

    /// The CPUs of those threads; empty while the system chooses.
    pub(crate) fn cpus(&self) -> Vec<usize> {
        self.cpus.iter().copied().skip(self.share().start).collect()
    }

    pub(crate) fn is_steady(&self) -> bool {
        self.steady
    }

    pub(crate) fn spins(&self) -> bool {
        self.spins
    }

    /// The idle CPUs, if they are to limit the threads.
    pub(crate) fn idle_cpus(&self) -> Option<usize> {
        self.modest.then(system::idle_cpus).flatten()
    }

    /// Whether [`Self::settle`] would survey the host for a job of `work` nanoseconds.
    pub(crate) fn wants_survey(&self, work: u64) -> bool {
        self.basis == Basis::Mask && work >= WORTH_A_SURVEY
    }

    /// Chooses CPUs for a job of `work` nanoseconds. The calling thread must not be pinned.
    ///
    /// The first is the one that the system has given the caller, so that processes start apart.
    pub(crate) fn settle(&mut self, work: u64) {
        if self.basis == Basis::Nothing {
            let host = Topology::flat();
            self.basis =
                if host.cpus.len() > 2 && cfg!(feature = "numa") { Basis::Mask } else { Basis::Host };
            self.place_on(&host);
        }
        if self.wants_survey(work) {
            self.basis = Basis::Host;
            self.place_on(&Topology::survey());
        }
    }

    fn place_on(&mut self, host: &Topology) {
        // Blind to which CPUs share a core, the system chooses better among more than two.
        if host.surveyed || host.cpus.len() <= 2 {
            self.cpus = host.order(system::current_cpu()).iter().map(|cpu| cpu.id).collect();
        }
    }

    /// Others want the same CPUs. Unless a plan chose them, the system chooses from now on.
    pub(crate) fn let_go(&mut self) {
        if self.basis != Basis::Plan {
            (self.basis, self.cpus) = (Basis::Host, Vec::new());
        }
    }
}
