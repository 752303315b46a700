//! The instruction cache with its prefetcher, and the constant cache.

use std::collections::VecDeque;

use super::issue::{Issue, SOURCES_READ};
use super::warp::UNUSED;
use super::{Core, Step};
use crate::model::cause::Cause;
use crate::model::job::Job;
use crate::model::program::{CODE_LINE_BYTES, Pipe, Run};
use warpclock_engine::{Cycle, NEVER};

#[derive(Debug, Default)]
pub(super) struct Fetch {
    /// When each line of code is in the cache; [`NEVER`] if it has not been asked for.
    arrivals: Vec<Cycle>,
    /// For code larger than the cache, the resident lines from the oldest.
    resident: VecDeque<u32>,
    /// A line has been fetched.
    started: bool,
    /// When the kernel's constants are in the cache.
    constants: Option<Cycle>,
}

fn capacity(job: &Job) -> usize {
    (job.gpu.fetch.cache_kib as usize * 1024 / CODE_LINE_BYTES as usize).max(16)
}

impl Fetch {
    pub fn renewed(mut self, job: &Job) -> Self {
        let lines = job.program.code_lines.len();
        self.arrivals.clear();
        self.arrivals.resize(lines, if job.code_is_warm && lines <= capacity(job) { 0 } else { NEVER });
        self.resident.clear();
        Self { started: false, constants: None, ..self }
    }

    /// Whether a run that starts at `time` would get ahead of its code.
    #[inline(always)]
    pub fn is_late(&self, run: &Run, time: Cycle) -> bool {
        self.arrivals[run.code_line as usize] > time + Cycle::from(run.length)
    }

    /// Fetches a run's code, and returns when the run can start.
    #[cold]
    pub fn wait(&mut self, step: &mut Step, index: u32, ready: Cycle) -> Cycle {
        let (job, run) = (step.job, &step.job.program.runs[index as usize]);
        let last = run.code_line as usize;
        let (fetch, addresses) = (&job.gpu.fetch, &job.program.code_lines);
        let code = job.program.instructions(index as usize);
        let first =
            last.saturating_sub(addresses[last].saturating_sub(code[0].pc / CODE_LINE_BYTES) as usize);
        for line in first..=last {
            if self.arrivals[line] != NEVER {
                continue;
            }
            let fits = addresses.len() <= capacity(job);
            let interval = Cycle::from(if fits { fetch.line_interval } else { fetch.far_line_interval });
            // The prefetcher runs some lines ahead of the last that was used.
            let distance = |earlier: usize| Cycle::from(addresses[line].wrapping_sub(addresses[earlier]));
            let ahead = Cycle::from(fetch.prefetch_lines);
            let mut stream = (0..line).rev().take_while(|&earlier| distance(earlier) <= ahead);
            self.arrivals[line] = match stream.find(|&earlier| self.arrivals[earlier] != NEVER) {
                Some(earlier) => {
                    self.arrivals[earlier].max(ready.saturating_sub(ahead * interval))
                        + distance(earlier) * interval
                }
                None if !self.started => ready + Cycle::from(fetch.first_line_latency),
                None => ready + Cycle::from(fetch.miss_latency),
            };
            self.started = true;
            if !fits {
                self.resident.push_back(line as u32);
            }
        }
        let time = ready.max(self.arrivals[last].saturating_sub(run.length.into())).max(self.arrivals[first]);
        for line in self.resident.drain(..self.resident.len().saturating_sub(capacity(job))) {
            self.arrivals[line as usize] = NEVER;
        }
        step.tally.stall(index, Cause::Fetch, time - ready);
        time
    }
}

impl Core {
    /// A load from constant memory. Its address is not traced, so only an SM's first one misses.
    #[inline(always)]
    pub(super) fn constant(&mut self, step: &mut Step, issue: Issue) -> Cycle {
        let fetch = &step.job.gpu.fetch;
        let (time, start) = self.queue_at(step, issue, Pipe::Constant, fetch.constant_interval.into());
        let filled = *self.fetch.constants.get_or_insert(start + Cycle::from(fetch.constant_miss_latency));
        let hit = issue.stamp(start + Cycle::from(fetch.constant_latency), Cause::Constant);
        let sources = issue.stamp(start + SOURCES_READ, Cause::Constant);
        let awaited = if issue.run.write == UNUSED { 0 } else { filled };
        self.raise(issue, hit.max(issue.stamp(awaited, Cause::ConstantMiss)), sources);
        time
    }
}
