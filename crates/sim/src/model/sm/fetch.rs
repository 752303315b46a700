//! One kernel's part of the instruction cache with its prefetcher, and of the constant cache.

use std::collections::VecDeque;

use warpclock_base::hints::rarely;
use warpclock_engine::{Cycle, NEVER};

use super::step::Step;
use crate::model::cause::Cause;
use crate::model::job::Job;
use crate::model::program::Run;

#[derive(Debug, Default)]
pub(super) struct Fetch {
    /// When each line of code is in the cache; [`NEVER`] if it has not been asked for.
    arrivals: Vec<Cycle>,
    /// How many have been asked for, and how many of the first are known to be there for good.
    asked: usize,
    settled: u32,
    /// The code fits in the cache.
    fits: bool,
    /// For code larger than the cache, the resident lines from the oldest.
    resident: VecDeque<u32>,
    /// When the kernel's constants are in the cache.
    constants: Option<Cycle>,
}

fn capacity(job: &Job) -> usize {
    (job.gpu.fetch.cache_kib as usize * 1024 / job.gpu.fetch.line_bytes as usize).max(16)
}

impl Fetch {
    pub fn new(job: &Job) -> Self {
        let (lines, perfect) = (job.program.code_lines.len(), job.gpu.fetch.perfect);
        let is_there = perfect || job.code_is_warm && lines <= capacity(job);
        Self {
            arrivals: vec![NEVER; if is_there { 0 } else { lines }],
            settled: if is_there { u32::MAX } else { 0 },
            fits: lines <= capacity(job),
            constants: perfect.then_some(0),
            ..Self::default()
        }
    }

    /// Whether a run that starts at `time` would get ahead of its code.
    #[inline(always)]
    pub fn is_late(&mut self, step: &Step, run: &Run, time: Cycle) -> bool {
        if run.code_line < self.settled {
            return false;
        }
        rarely();
        self.settled += u32::from(self.fits & (self.arrivals[self.settled as usize] <= step.window.start));
        self.arrivals[run.code_line as usize] > time + Cycle::from(run.length)
    }

    /// Fetches a run's code, and returns when the run can start.
    #[cold]
    pub fn wait(&mut self, step: &mut Step, index: u32, ready: Cycle) -> Cycle {
        let (job, run) = (step.job, &step.job.program.runs[index as usize]);
        let last = run.code_line as usize;
        let (fetch, addresses) = (&job.gpu.fetch, &job.program.code_lines);
        let code = job.program.instructions(index);
        let first =
            last.saturating_sub(addresses[last].saturating_sub(code[0].pc / fetch.line_bytes) as usize);
        let constants = |line: usize| {
            Cycle::from(job.program.constant_lines[line]) * Cycle::from(fetch.constant_line_latency)
        };
        for line in first..=last {
            if self.arrivals[line] != NEVER {
                continue;
            }
            // Without the prefetcher, a line is not asked for until the one before it has come.
            let asked = if line > first { ready.max(self.arrivals[line - 1]) } else { ready };
            let interval = Cycle::from(if self.fits { fetch.line_interval } else { fetch.far_line_interval });
            // The prefetcher runs some lines ahead of the last that was used.
            let distance = |earlier: usize| Cycle::from(addresses[line].wrapping_sub(addresses[earlier]));
            let ahead = Cycle::from(fetch.prefetch_lines);
            let mut before = (0..line).rev().take_while(|&earlier| distance(earlier) <= ahead);
            self.arrivals[line] = match before.find(|&earlier| self.arrivals[earlier] != NEVER) {
                Some(earlier) => {
                    self.arrivals[earlier].max(ready.saturating_sub(ahead * interval))
                        + distance(earlier) * interval
                }
                None if self.is_near(job, line) => asked + Cycle::from(fetch.near_latency),
                None if self.asked == 0 => ready + Cycle::from(fetch.first_line_latency),
                None => asked + Cycle::from(fetch.miss_latency),
            };
            if constants(line) > 0 {
                // They are asked for only when the warp comes to their loads.
                self.arrivals[line] = self.arrivals[line].max(asked) + constants(line);
            }
            self.asked += 1;
            if !self.fits {
                self.resident.push_back(line as u32);
            }
        }
        let time = ready.max(self.arrivals[last].saturating_sub(run.length.into())).max(self.arrivals[first]);
        for line in self.resident.drain(..self.resident.len().saturating_sub(capacity(job))) {
            self.arrivals[line as usize] = NEVER;
        }
        let for_constants = (first..=last).map(constants).sum::<Cycle>().min(time - ready);
        step.tally.stall(index, Cause::ConstantMiss, for_constants);
        step.tally.stall(index, Cause::Fetch, time - ready - for_constants);
        time
    }

    /// Whether a line lies a little past one that has been fetched.
    fn is_near(&self, job: &Job, line: usize) -> bool {
        let addresses = &job.program.code_lines;
        let is_within =
            |&earlier: &usize| addresses[line].wrapping_sub(addresses[earlier]) <= job.gpu.fetch.near_lines;
        (0..line).rev().take_while(is_within).any(|earlier| self.arrivals[earlier] != NEVER)
    }

    /// When the kernel's constants are there, for a load whose turn starts at `start`. Only an SM's first misses.
    #[inline(always)]
    pub fn constants(&mut self, step: &Step, start: Cycle) -> Cycle {
        *self.constants.get_or_insert(start + Cycle::from(step.job.gpu.fetch.constant_miss_latency))
    }
}
