//! Stall counts for latencies other than those that the code was compiled for.
//!
//! The hardware checks no hazards: the compiler stalls a warp until a fixed-latency result is there. Where
//! the description changes such a latency, the stalls are changed as the compiler would have.

use std::ops::Range;

use warpclock_gpu::{Gpu, Timing};
use warpclock_trace::isa::{Op, Unit};
use warpclock_trace::{Instruction, Kernel};

use super::price::{Cost, is_counted};

/// What NVIDIA's compiler allows for: a result, a double-precision one, and a product's after its time in the pipe.
const COMPILED: u32 = 4;
const COMPILED_FP64: u32 = 8;
const COMPILED_PRODUCT: u32 = 18;
/// It leaves up to this much more between different pipes.
const MARGIN: u32 = 2;

/// An instruction's latency as compiled, and as described.
#[derive(Debug, Clone, Copy, Default)]
struct Latency {
    compiled: u32,
    described: u32,
}

fn latency(instruction: &Instruction, timing: &Timing, gpu: &Gpu) -> Latency {
    let (compiled, usual) = match instruction.op {
        _ if is_counted(instruction) => return Latency::default(),
        Op::Compute(Unit::Fp32 | Unit::Multiply | Unit::Alu) => (COMPILED, gpu.pipes.fixed_latency),
        Op::Compute(Unit::Fp64) => (COMPILED_FP64, COMPILED_FP64),
        Op::Compute(_) => (COMPILED, COMPILED),
        Op::Mma { .. } => (timing.interval.round() as u32 + COMPILED_PRODUCT, 0),
        _ => return Latency::default(),
    };
    Latency { compiled, described: timing.latency.unwrap_or(usual) }
}

struct Schedule<'a> {
    code: &'a [Instruction],
    latencies: Vec<Latency>,
    compiled: Vec<Cost>,
    /// A `.wct` of version 1 names no registers.
    has_registers: bool,
}

/// A result: when its instruction issued as compiled and now does, and its latency.
type Written = (u64, u64, Latency);

impl Schedule<'_> {
    fn writes(&self, index: usize) -> Range<usize> {
        let instruction = &self.code[index];
        match instruction.destination.map(usize::from) {
            Some(first) => first..first + instruction.widths().0 as usize,
            // Then a stall of a whole latency is taken to be for the next instruction.
            None if !self.has_registers && self.compiled[index].stall >= self.latencies[index].compiled => {
                0..1
            }
            None => 0..0,
        }
    }

    fn reads(&self, index: usize) -> impl Iterator<Item = usize> {
        let instruction = &self.code[index];
        let sources = instruction.sources.into_iter().zip(instruction.widths().1);
        let named = sources
            .flat_map(|(first, width)| first.map_or(0..0, |it| it.into()..usize::from(it) + width as usize));
        named.chain((!self.has_registers).then_some(0))
    }

    /// Goes along a path, and makes each instruction wait for its sources. With `shorten`, one that was
    /// stalled for them alone waits no longer than that.
    fn follow(&self, path: impl Iterator<Item = usize>, costs: &mut [Cost], shorten: bool) {
        let mut registers: [Option<Written>; 256] = [None; 256];
        let (mut compiled, mut now, mut last) = (0, 0, None);
        for index in path {
            if let Some(last) = last.replace(index) {
                compiled += u64::from(self.compiled[last].stall);
                let (mut ready, mut is_eased) = (now + 1, false);
                for (then, issued, latency) in self.reads(index).filter_map(|it| *registers.get(it)?) {
                    let (distance, longest) = (compiled - then, u64::from(latency.compiled + MARGIN));
                    // So close, the compiler cannot have taken it for a dependence.
                    if 2 * distance < latency.compiled.into() {
                        continue;
                    }
                    let needed = if distance <= longest { distance } else { latency.compiled.into() };
                    ready = ready.max(
                        (issued + needed + u64::from(latency.described))
                            .saturating_sub(latency.compiled.into()),
                    );
                    is_eased |= shorten && distance <= longest && latency.described < latency.compiled;
                }
                let stall = &mut costs[last].stall;
                *stall = ((ready - now) as u32).max(if is_eased { 1 } else { *stall });
                now += u64::from(*stall);
            }
            let written = Some((compiled, now, self.latencies[index])).filter(|it| it.2.compiled != 0);
            registers
                .iter_mut()
                .take(self.writes(index).end)
                .skip(self.writes(index).start)
                .for_each(|it| *it = written);
        }
    }
}

pub(super) fn restall(kernel: &Kernel, timings: &[Timing], costs: &mut [Cost], gpu: &Gpu) {
    let code = &kernel.code[..];
    let latencies = Vec::from_iter(code.iter().zip(timings).map(|(one, timing)| latency(one, timing, gpu)));
    if latencies.iter().all(|latency| latency.compiled == latency.described) {
        return;
    }
    let has_registers = code.iter().any(|instruction| instruction.destination.is_some());
    let schedule = Schedule { code, latencies, compiled: costs.to_vec(), has_registers };
    schedule.follow(0..code.len(), costs, true);
    // A loop's last results are needed at its top. Each stretch is taken to be one.
    for stretch in kernel.stretches.iter().filter(|_| has_registers) {
        let body = stretch.first as usize..(stretch.first + stretch.length) as usize;
        schedule.follow(body.clone().chain(body), costs, false);
    }
}
