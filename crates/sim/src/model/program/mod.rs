//! A kernel's static code, coalesced into runs and priced for one GPU.

mod banks;
mod latency;
mod price;
mod run;

use std::ops::Range;

use rustc_hash::FxHashMap;
use warpclock_gpu::{Gpu, Timing};
use warpclock_trace::{Instruction, Kernel};

pub(crate) use self::price::Cost;
pub(crate) use self::run::{Busy, HOLD, UNUSED};
pub use self::run::{Global, Head, Run, UnitUse};

/// A kernel as the SMs execute it.
#[derive(Debug)]
pub struct Program {
    /// The launch.
    pub kernel: Kernel,
    /// Its code, in order. Without coalescing there is one for each instruction.
    pub runs: Vec<Run>,
    /// Each instruction's pipe, and the time that it always takes.
    pub(crate) timings: Vec<Timing>,
    pub(crate) costs: Vec<Cost>,
    /// The index of each run's first instruction.
    firsts: Vec<u32>,
    /// Each stretch's runs.
    pub(crate) stretches: Vec<Range<u32>>,
    /// The address of each line of code that is executed, in lines.
    pub(crate) code_lines: Vec<u32>,
    /// For each fixed-latency pipe, the longest that one instruction takes it.
    pub(crate) intervals: Busy,
}

impl Program {
    /// Prices a kernel's code. With `coalesce`, a run takes in the instructions after it where it can.
    pub fn new(kernel: Kernel, gpu: &Gpu, coalesce: bool) -> Self {
        let mut known = FxHashMap::default();
        let timings = Vec::from_iter(kernel.code.iter().map(|instruction| {
            *known
                .entry(&*instruction.opcode)
                .or_insert_with(|| gpu.timing(&instruction.opcode, instruction.op))
        }));
        let mut costs =
            Vec::from_iter(kernel.code.iter().map(|instruction| Cost::compiled(instruction, gpu)));
        latency::restall(&kernel, &timings, &mut costs, gpu);
        banks::add_conflicts(&kernel.code, &timings, &mut costs, gpu);

        let partial_waits = kernel.code.iter().filter(|instruction| instruction.immediate > 0);
        let counted_down =
            partial_waits.filter_map(price::awaited_counter).fold(0u8, |all, counter| all | 1 << counter);

        let mut boundary = vec![!coalesce; kernel.code.len() + 1];
        for stretch in &kernel.stretches {
            boundary[stretch.first as usize] = true;
            boundary[(stretch.first + stretch.length) as usize] = true;
        }
        let (mut runs, mut firsts, mut code_lines) = (Vec::<Run>::new(), Vec::new(), Vec::new());
        let (mut run_of, mut intervals) = (Vec::with_capacity(boundary.len()), Busy::ZERO);
        for (index, instruction) in kernel.code.iter().enumerate() {
            let line = instruction.pc / gpu.fetch.line_bytes;
            if code_lines.last() != Some(&line) {
                code_lines.push(line);
            }
            run_of.push(runs.len() as u32);
            let mut alone =
                price::alone(instruction, &timings[index], costs[index], code_lines.len() as u32 - 1, gpu);
            if let Head::Load(load) = &mut alone.head {
                load.commits = !load.copy && counted_down >> alone.write & 1 == 1;
            }
            intervals = intervals.max(alone.busy);
            if boundary[index] || !runs.last_mut().is_some_and(|run| run.absorb(&alone)) {
                runs.push(alone);
                firsts.push(index as u32);
            }
        }
        run_of.push(runs.len() as u32);
        let stretches = (kernel.stretches.iter())
            .map(|stretch| run_of[stretch.first as usize]..run_of[(stretch.first + stretch.length) as usize])
            .collect();
        Self { kernel, runs, timings, costs, firsts, stretches, code_lines, intervals }
    }

    /// The indices of a run's instructions.
    pub(crate) fn span(&self, run: u32) -> Range<usize> {
        let first = self.firsts[run as usize] as usize;
        first..first + usize::from(self.runs[run as usize].instructions)
    }

    /// The instructions of a run.
    pub(crate) fn instructions(&self, run: u32) -> &[Instruction] {
        &self.kernel.code[self.span(run)]
    }

    /// The pipe that an `opcode` key puts in front of a head whose own unit times it, such as a load.
    pub(crate) fn described_unit(&self, run: u32) -> Option<UnitUse> {
        let timing = &self.timings[self.span(run).start];
        let is_priced =
            matches!(self.runs[run as usize].head, Head::Fixed | Head::Unit(_) | Head::WarpgroupMma { .. });
        (timing.described && !is_priced).then(|| price::unit_use(timing, 0))
    }
}
