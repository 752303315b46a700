//! A kernel's static code, coalesced into runs and priced for one GPU.

mod banks;
mod form;
mod holds;
mod latency;
mod price;
mod run;

use std::ops::Range;

use rustc_hash::FxHashMap;
use warpclock_gpu::{Gpu, Timing};
use warpclock_trace::isa::Opcode;
use warpclock_trace::{Instruction, Kernel};

pub(crate) use self::form::PLAIN_WAYS;
pub(crate) use self::price::Cost;
pub(crate) use self::run::{Busy, Form, HOLD, LONGEST as LONGEST_RUN, UNUSED};
pub use self::run::{Global, Head, Registers, Run, UnitUse};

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
    /// The lines of constants that each of those is the first to use.
    pub(crate) constant_lines: Vec<u32>,
    /// For each fixed-latency pipe, the longest that one instruction takes it.
    pub(crate) intervals: Busy,
    /// As [`holds::obstruction`].
    pub(crate) obstruction: f32,
}

/// [`Program::code_lines`] and [`Program::constant_lines`].
fn lines(code: &[Instruction], gpu: &Gpu) -> (Vec<u32>, Vec<u32>) {
    let (mut reads, each) = (0u32, gpu.fetch.constant_line_reads);
    let line_of = |instruction: &Instruction| instruction.pc / gpu.fetch.line_bytes;
    let lines = code.chunk_by(|one, next| line_of(one) == line_of(next)).map(|line| {
        let before = reads.div_ceil(each);
        reads += line.iter().filter(|it| Opcode(&it.opcode).loads_constant()).count() as u32;
        (line_of(&line[0]), reads.div_ceil(each) - before)
    });
    lines.unzip()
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
        holds::add_holds(&kernel.code, &timings, &mut costs, gpu);

        let partial_waits = kernel.code.iter().filter(|instruction| instruction.immediate > 0);
        let counted_down =
            partial_waits.filter_map(price::awaited_counter).fold(0u8, |all, counter| all | 1 << counter);

        let mut boundary = vec![!coalesce; kernel.code.len() + 1];
        for stretch in &kernel.stretches {
            boundary[stretch.first as usize] = true;
            boundary[(stretch.first + stretch.length) as usize] = true;
        }
        let (code_lines, constant_lines) = lines(&kernel.code, gpu);
        let (mut runs, mut firsts, mut line) = (Vec::<Run>::new(), Vec::new(), 0);
        let (mut run_of, mut intervals) = (Vec::with_capacity(boundary.len()), Busy::ZERO);
        let has_plain_l1 = form::has_plain_l1(gpu);
        for (index, instruction) in kernel.code.iter().enumerate() {
            line += usize::from(code_lines[line] != instruction.pc / gpu.fetch.line_bytes);
            run_of.push(runs.len() as u32);
            let mut alone = price::alone(instruction, &timings[index], costs[index], line as u32, gpu);
            if let Head::Load(load) = &mut alone.head {
                load.commits = !load.copy && counted_down >> alone.write & 1 == 1;
            }
            if has_plain_l1 {
                form::narrow(&mut alone.head);
            }
            intervals = intervals.max(alone.busy);
            if boundary[index] || !runs.last_mut().is_some_and(|run| run.absorb(&alone)) {
                runs.push(alone);
                firsts.push(index as u32);
            }
        }
        run_of.push(runs.len() as u32);
        let stretches: Vec<Range<u32>> = (kernel.stretches.iter())
            .map(|stretch| run_of[stretch.first as usize]..run_of[(stretch.first + stretch.length) as usize])
            .collect();
        form::plan_previews(&mut runs, &stretches, kernel.launch.blocks);
        let obstruction = holds::obstruction(kernel.code.iter().map(|it| it.executions), &costs);
        Self {
            kernel,
            obstruction,
            runs,
            timings,
            costs,
            firsts,
            stretches,
            code_lines,
            constant_lines,
            intervals,
        }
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
