//! A run as Chrome's trace events, which Perfetto opens: streams, copies, blocks on SMs, and counters.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::ops::Range;

use serde_json::{Value, json};

use super::labels::Labels;
use super::names::demangle;
use warpclock_sim::results::{CopyKind, KernelResult, RunResult};
use warpclock_trace::stream::SECTOR_BYTES;

/// The numbers of the processes, as the format calls groups of tracks.
const STREAMS: u32 = 1;
const COUNTERS: u32 = 2;
const SMS: u32 = 3;

struct Slice {
    /// A stream's handle or an SM's number.
    track: u64,
    time: Range<f64>,
    category: &'static str,
    name: String,
    details: Value,
}

/// Writes the timeline of `run`. It has counters and blocks as far as `run` has the detail.
pub fn write(out: &mut dyn Write, run: &RunResult) -> io::Result<()> {
    let mut events = Events { out, separator: "" };
    write!(events.out, "{{\"displayTimeUnit\":\"ns\",\"traceEvents\":[")?;
    let labels = Labels::new(run.kernels.iter().map(|kernel| &kernel.name));
    let stream = |handle| if handle == 0 { "Default stream".into() } else { format!("Stream {handle:#x}") };
    let launches = run.kernels.iter().map(|launch| kernel(launch, &labels));
    events.tracks(STREAMS, &run.gpu, launches.chain(copies(run)).collect(), stream)?;
    events.counters(run)?;
    let blocks = run.kernels.iter().flat_map(|launch| blocks(launch, &labels)).collect();
    events.tracks(SMS, "Blocks on SMs", blocks, |sm| format!("SM {sm:03}"))?;
    writeln!(events.out, "\n],\"origin\":{},\"notes\":{}}}", json!(run.origin), json!(run.notes))
}

fn kernel(launch: &KernelResult, labels: &Labels) -> Slice {
    let KernelResult { id, grid, block, cycles, clock_mhz, occupancy, .. } = launch;
    Slice {
        track: launch.stream,
        time: launch.start_ns..launch.start_ns + launch.duration_ns,
        category: "kernel",
        name: labels.of(&launch.name).into(),
        details: json!({
            "launch": id, "kernel": demangle(&launch.name), "grid": grid, "block": block, "cycles": cycles,
            "clock_mhz": clock_mhz, "occupancy": occupancy, "cpi_stack": launch.cpi_stack.map(f64::round),
        }),
    }
}

fn copies(run: &RunResult) -> impl Iterator<Item = Slice> {
    run.copies.iter().map(|copy| {
        let name = match copy.kind {
            CopyKind::ToDevice => "Copy to the device",
            CopyKind::ToHost => "Copy to the host",
            CopyKind::WithinDevice => "Copy within the device",
            CopyKind::Fill => "Fill",
        };
        let (time, details) = (copy.start_ns..copy.start_ns + copy.duration_ns, json!({"bytes": copy.bytes}));
        Slice { track: copy.stream, time, category: "copy", name: name.into(), details }
    })
}

fn blocks(launch: &KernelResult, labels: &Labels) -> impl Iterator<Item = Slice> {
    launch.blocks.iter().map(|span| Slice {
        track: span.sm.into(),
        time: launch.time_ns(span.start)..launch.time_ns(span.start + span.cycles),
        category: "block",
        name: labels.of(&launch.name).into(),
        details: json!({"launch": launch.id, "block": span.block}),
    })
}

struct Events<'a> {
    out: &'a mut dyn Write,
    separator: &'static str,
}

/// Whole nanoseconds, to which Perfetto rounds, so that slices that touch never overlap there.
fn whole(ns: f64) -> u64 {
    ns.round() as u64
}

fn microseconds(ns: u64) -> f64 {
    ns as f64 / 1000.0
}

impl Events<'_> {
    fn add(&mut self, event: &Value) -> io::Result<()> {
        write!(self.out, "{}\n{event}", std::mem::replace(&mut self.separator, ","))
    }

    fn name_process(&mut self, pid: u32, name: &str) -> io::Result<()> {
        self.add(&json!({"ph": "M", "pid": pid, "name": "process_name", "args": {"name": name}}))
    }

    /// Slices of one thread must nest, so a track has as many threads as it has slices at once.
    fn tracks(
        &mut self,
        pid: u32,
        title: &str,
        mut slices: Vec<Slice>,
        name: impl Fn(u64) -> String,
    ) -> io::Result<()> {
        self.name_process(pid, title)?;
        slices.sort_by(|a, b| a.track.cmp(&b.track).then(a.time.start.total_cmp(&b.time.start)));
        let mut first_thread = pid as usize * 1_000_000;
        for track in slices.chunk_by(|a, b| a.track == b.track) {
            let mut ends = Vec::new();
            for Slice { track, time, category, name: own, details } in track {
                let (start, end) = (whole(time.start), whole(time.end.max(time.start)));
                let row = ends.iter().position(|&taken| taken <= start).unwrap_or(ends.len());
                let tid = first_thread + row;
                if row == ends.len() {
                    ends.push(0);
                    self.add(&json!({"ph": "M", "pid": pid, "tid": tid, "name": "thread_name", "args": {"name": name(*track)}}))?;
                }
                ends[row] = end;
                let (ts, dur) = (microseconds(start), microseconds(end - start));
                self.add(&json!({"ph": "X", "pid": pid, "tid": tid, "cat": category, "name": own, "ts": ts, "dur": dur, "args": details}))?;
            }
            first_thread += ends.len();
        }
        Ok(())
    }

    /// Rates over the whole GPU, summed over the kernels that run together.
    fn counters(&mut self, run: &RunResult) -> io::Result<()> {
        self.name_process(COUNTERS, "Bandwidth and issue")?;
        let mut changes = BTreeMap::<u64, [f64; 3]>::new();
        for launch in &run.kernels {
            for (span, time) in launch.activity_ns() {
                let bytes = |sectors: u64| (sectors * SECTOR_BYTES) as f64;
                let amounts = [
                    bytes(span.l2_sectors),
                    bytes(span.dram_sectors),
                    span.instructions as f64 * 1000.0 / launch.clock_mhz,
                ];
                for (ns, sign) in [(time.start, 1.0), (time.end, -1.0)] {
                    let change = changes.entry(whole(ns)).or_default().iter_mut().zip(amounts);
                    change.for_each(|(change, amount)| *change += sign * amount / (time.end - time.start));
                }
            }
        }
        let mut rates = [0.0_f64; 3];
        for (ns, change) in changes {
            for (index, (name, unit)) in
                [("L2", "GB/s"), ("DRAM", "GB/s"), ("Warp instructions", "per cycle")].into_iter().enumerate()
            {
                rates[index] += change[index];
                let rate = (rates[index] * 100.0).round().max(0.0) / 100.0;
                if change[index] != 0.0 {
                    self.add(&json!({"ph": "C", "pid": COUNTERS, "name": name, "ts": microseconds(ns), "args": {unit: rate}}))?;
                }
            }
        }
        Ok(())
    }
}
