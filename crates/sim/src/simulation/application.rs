//! A trace as a run sees it: which commands are wanted, and what each waits for.

use std::collections::{BTreeSet, VecDeque};
use std::ops::Range;

use parking_lot::Mutex;
use rustc_hash::FxHashSet;

use super::order::{QUEUE_DEPTH, Step, Steps};
use crate::Options;
use warpclock_base::numbers::counted;
use warpclock_base::{Error, Progress, Result};
use warpclock_gpu::Gpu;
use warpclock_gpu::layout::Floorplan;
use warpclock_trace::stream::LINE_BYTES;
use warpclock_trace::{Command, Launch, Trace};

pub(super) struct Application<'a> {
    pub trace: &'a dyn Trace,
    pub gpu: &'a Gpu,
    pub options: &'a Options,
    /// The indices of the launches to simulate.
    pub chosen: Vec<usize>,
    /// The commands up to the last that is wanted, and whether each is.
    pub steps: Vec<Step>,
    pub wanted: Vec<bool>,
    /// For each launch up to the last that is wanted, whether its code has run before.
    pub has_run: Vec<bool>,
    pub notes: Vec<String>,
    /// The launches that are not wanted, and that a warm-up could not read.
    pub unread: Mutex<BTreeSet<usize>>,
}

/// Checks that every launch that `options` choose fits `gpu`, as far as that can be known without reading it.
pub fn check_fit(trace: &dyn Trace, gpu: &Gpu, options: &Options) -> Result<()> {
    survey(trace, gpu, &options.choose(trace)?, false).map(drop)
}

pub(super) fn fit(gpu: &Gpu, plan: &Floorplan, launch: &Launch) -> std::result::Result<(), String> {
    plan.check_cluster(gpu, launch)?;
    gpu.occupancy(launch).map(drop)
}

/// Checks the chosen launches. For each launch, says whether its code is in `warm` caches.
fn survey(trace: &dyn Trace, gpu: &Gpu, chosen: &[usize], warm: bool) -> Result<Vec<bool>> {
    let (plan, mut names) = (Floorplan::new(gpu), FxHashSet::default());
    let look = |index: usize| {
        let is_chosen = chosen.binary_search(&index).is_ok();
        // A launch that cannot be read fails in its turn, after those before it have run.
        let Some(Ok(launch)) = (warm || is_chosen).then(|| trace.launch(index)) else { return Ok(false) };
        if is_chosen && let Err(cause) = fit(gpu, &plan, &launch) {
            return Err(Error::file(&trace.kernel(index)?.path, cause));
        }
        Ok(warm && !names.insert(launch.name))
    };
    (0..chosen.last().map_or(0, |last| last + 1)).map(look).collect()
}

impl<'a> Application<'a> {
    pub fn new(
        trace: &'a dyn Trace,
        gpu: &'a Gpu,
        options: &'a Options,
        progress: &Progress,
    ) -> Result<Self> {
        gpu.validate()?;
        let chosen = options.choose(trace)?;
        let has_run = survey(trace, gpu, &chosen, !options.cold)?;
        let wanted = wanted(trace.commands(), &chosen);
        let infers = !trace.has_dependences();
        let in_order = options.cold || options.in_order || (infers && gpu.launch.resident_kernels == 1);
        let (mut steps, mut memory) = (Steps::default(), Recent { trace, uses: VecDeque::new() });
        let mut inferred = false;
        for (position, &command) in trace.commands()[..wanted.len()].iter().enumerate() {
            let order = trace.order(position);
            if in_order {
                steps.push_in_order(command, order.stream);
                continue;
            }
            memory.advance();
            steps.push(command, order, |earlier| {
                let matters = infers && wanted[position] && wanted[earlier] && !progress.stopped();
                inferred |= matters;
                matters && memory.conflict(position, earlier)
            });
        }
        let mut notes = Vec::new();
        if inferred {
            let streams = FxHashSet::from_iter(steps.steps.iter().map(|step| step.stream)).len();
            notes.push(format!(
                "the trace has {} and no events, so their order was inferred: kernels overlap unless one writes \
                 memory that the other touches; --in-order runs one at a time",
                counted(streams as u64, "stream")
            ));
        }
        Ok(Self {
            trace,
            gpu,
            options,
            chosen,
            steps: steps.steps,
            wanted,
            has_run,
            notes,
            unread: Mutex::default(),
        })
    }

    /// The indices of the launches among some commands.
    pub fn launches(&self, positions: Range<usize>) -> impl Iterator<Item = usize> {
        self.steps[positions].iter().filter_map(Step::launch)
    }

    pub fn has_launches(&self, positions: &Range<usize>) -> bool {
        self.launches(positions.clone()).next().is_some()
    }

    /// The key of a researcher's mechanism that must see every launch, if there is one.
    pub fn unwarmable(&self) -> Option<&'static str> {
        self.gpu.unwarmable_mechanisms().next().filter(|_| !self.options.cold)
    }
}

/// Whether each command is wanted, up to the last that is. A copy goes with the next launch, or else the last.
fn wanted(commands: &[Command], chosen: &[usize]) -> Vec<bool> {
    let is_chosen = |command: &Command| command.launch().map(|index| chosen.binary_search(&index).is_ok());
    let mut next = commands.iter().rev().find_map(is_chosen).unwrap_or(true);
    let mut wanted = vec![false; commands.len()];
    for (wanted, command) in wanted.iter_mut().zip(commands).rev() {
        next = is_chosen(command).unwrap_or(next);
        *wanted = next;
    }
    wanted.truncate(wanted.iter().rposition(|&wanted| wanted).map_or(0, |last| last + 1));
    wanted
}

/// The lines of some bytes.
pub(super) fn lines_of((address, bytes): (u64, u64)) -> Range<u64> {
    address / LINE_BYTES..address.saturating_add(bytes).div_ceil(LINE_BYTES)
}

/// The lines that a command reads and writes, as sorted ranges.
struct Uses {
    reads: Vec<Range<u64>>,
    writes: Vec<Range<u64>>,
}

/// What the latest commands use, the latest first. Each is looked up only if it is asked for.
struct Recent<'a> {
    trace: &'a dyn Trace,
    uses: VecDeque<Option<Uses>>,
}

impl Recent<'_> {
    fn advance(&mut self) {
        self.uses.truncate(QUEUE_DEPTH);
        self.uses.push_front(None);
    }

    /// Whether one of the latest command and an earlier one writes what the other touches.
    fn conflict(&mut self, latest: usize, earlier: usize) -> bool {
        for position in [earlier, latest] {
            self.uses[latest - position].get_or_insert_with(|| uses_of(self.trace, position));
        }
        let (Some(one), Some(other)) = (&self.uses[0], &self.uses[latest - earlier]) else { return true };
        meet(&one.writes, &other.writes) || meet(&one.writes, &other.reads) || meet(&one.reads, &other.writes)
    }
}

fn uses_of(trace: &dyn Trace, position: usize) -> Uses {
    let everything = || Uses { reads: Vec::new(), writes: Vec::from_iter(Some(0..u64::MAX)) };
    let lines = |bytes: Option<(u64, u64)>| Vec::from_iter(bytes.map(lines_of));
    match trace.commands()[position] {
        Command::Launch(index) => trace.footprint(index).map_or_else(
            |_| everything(),
            |footprint| Uses { reads: footprint.reads.clone(), writes: footprint.writes.clone() },
        ),
        Command::Unsimulated => everything(),
        copy => Uses { reads: lines(copy.read()), writes: lines(copy.written()) },
    }
}

fn meet(some: &[Range<u64>], others: &[Range<u64>]) -> bool {
    let (few, many) = if some.len() < others.len() { (some, others) } else { (others, some) };
    few.iter().any(|range| {
        many.get(many.partition_point(|other| other.end <= range.start))
            .is_some_and(|other| other.start < range.end)
    })
}
