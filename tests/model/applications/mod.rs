//! Whole applications: streams, copies, segments, samples and stores.

mod copies;
mod sampling;
mod segments;
mod simulator;
mod streams;

use warpclock::results::RunResult;
use warpclock::trace::synthetic::Synthetic;
use warpclock::trace::{Kernel, MemoryTrace, Trace, write_wct};
use warpclock::{Options, Progress, import, simulate};

use crate::bench::gpu;
use crate::common::Scratch;

/// The address of a buffer of 1 GiB.
fn buffer(number: u64) -> u64 {
    (number + 1) << 30
}

/// One warp that reads a line of one buffer, sleeps for so many cycles, and writes a line of another.
fn stage(stream: u64, [from, to]: [u64; 2], cycles: u32) -> Kernel {
    let built = Synthetic::new("stage").stream(stream).build(|warp| {
        warp.load("LDG.E R4, [R2.64]", buffer(from), 4);
        warp.op(&format!("NANOSLEEP {cycles:#x}"));
        warp.store("STG.E [R2.64], R4", buffer(to), 4);
    });
    built.unwrap()
}

/// Blocks of one warp, each of which reads so many lines of its own, one after another.
fn reader(stream: u64, address: u64, blocks: u32, lines: u64) -> Kernel {
    let built = Synthetic::new("reader").stream(stream).blocks(blocks).build(|warp| {
        let first = address + 128 * lines * warp.number();
        warp.repeat(lines, |warp, line| warp.load("LDG.E R2, [R2.64]", first + 128 * line, 4));
        warp.op("FADD R4, R2, R2");
    });
    built.unwrap()
}

/// A trace that has no events, as Accel-Sim's have none.
fn without_events(kernels: impl IntoIterator<Item = Kernel>) -> MemoryTrace {
    let mut trace = MemoryTrace::from_iter(kernels);
    trace.schedule.lacks_events = true;
    trace
}

/// The same as `t.wct`, which has its launches' summaries and footprints ready.
fn stored(scratch: &Scratch, trace: &MemoryTrace) -> Box<dyn Trace> {
    write_wct(trace, scratch.path("t.wct"), &Progress::default()).unwrap();
    import::open(scratch.path("t.wct"), &Default::default()).unwrap()
}

fn run(trace: &dyn Trace, changes: &str, options: Options) -> RunResult {
    let threads = options.threads.or(options.partitions.is_none().then_some(1));
    let result = simulate(trace, &gpu(changes), &Options { threads, ..options }).unwrap();
    RunResult { host: Default::default(), ..result }
}

/// Options for so many real threads, whatever the host has. With `steady` they share one GPU.
fn on_threads(scratch: &Scratch, count: usize, steady: bool) -> Options {
    let plan = format!("oversubscribe = true\nsteady = {steady}\n[[threads]]\ncount = {count}\n");
    Options { partitions: Some(scratch.write(&format!("{count}-{steady}.toml"), plan)), ..Options::default() }
}

fn starts(result: &RunResult) -> Vec<u64> {
    result.kernels.iter().map(|kernel| kernel.start).collect()
}
