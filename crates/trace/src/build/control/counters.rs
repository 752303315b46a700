//! Gives the six dependence counters to results and sources that take no fixed time.
//!
//! A wait lasts until everything on its counter is done, so sharing one can hold an instruction up for
//! something that it does not need. Each dependence gets the counter on which that costs least, going
//! by typical latencies and by how often the instructions run.

use super::Flow;
use super::effects::{Effects, Slots};
use crate::isa::{Access, COUNTERS, Control, Op, Space, Unit};

/// How far a result's first use is looked for, and a source's next writer, in instructions.
const RESULT_REACH: usize = 1024;
const SOURCE_REACH: usize = 48;
/// Typical cycles from one of a warp's instructions to its next, and until sources have been read.
const PACE: f32 = 4.0;
const SOURCE_CYCLES: f32 = 16.0;
/// Dependences that take longer than this leave the SM. While one may be outstanding, the others keep to
/// this many counters.
const SLOW_CYCLES: f32 = 100.0;
const QUICK_COUNTERS: usize = 2;

/// Typical cycles until the result is written, if they are not fixed.
fn result_cycles(op: Op) -> Option<f32> {
    Some(match op {
        Op::Memory(memory) if matches!(memory.space, Space::Global | Space::Generic) => 500.0,
        Op::Memory(memory) if memory.space == Space::Local => 60.0,
        Op::Texture | Op::Mbarrier => 500.0,
        Op::Memory(_) | Op::Shuffle | Op::Constant | Op::Fence(_) => 30.0,
        Op::Compute(Unit::Special | Unit::SpecialRegister) => 20.0,
        _ => return None,
    })
}

/// Whether an instruction's timing is left to the counters.
pub(super) fn is_variable(op: Op) -> bool {
    result_cycles(op).is_some()
}

/// One instruction's result or sources, and the code that runs while they may be outstanding.
struct Dependence {
    producer: usize,
    is_result: bool,
    cycles: f32,
}

/// An instruction that a dependence reaches.
struct Visit {
    index: usize,
    /// The cycles that are probably still to go. Latencies vary, so this never falls to zero.
    remaining: f32,
    waits: bool,
}

struct Search<'a> {
    effects: &'a [Effects],
    flow: &'a Flow<'a>,
    /// The round in which each instruction was last seen.
    seen: Vec<u32>,
    round: u32,
    queue: Vec<(usize, f32)>,
    visits: Vec<Visit>,
}

impl Search<'_> {
    /// Follows every path from the producer to the first instruction that must wait. Nearest first.
    fn run(&mut self, dependence: &Dependence) -> &[Visit] {
        let Dependence { producer, is_result, cycles } = *dependence;
        let (own, reach) = (&self.effects[producer], if is_result { RESULT_REACH } else { SOURCE_REACH });
        let sources = own.reads.named();
        self.round += 1;
        self.visits.clear();
        self.queue.clear();
        self.queue.push((producer, 0.0));
        let mut next = 0;
        while let Some(&(from, elapsed)) = self.queue.get(next) {
            next += 1;
            for index in self.flow.successors(from) {
                if std::mem::replace(&mut self.seen[index], self.round) == self.round {
                    continue;
                }
                let other = &self.effects[index];
                let reads_result = other.reads.meets(&own.writes);
                // Hidden registers stand for many, so a second writer proves nothing.
                let needs_result = reads_result || other.writes.meets(&own.writes.named());
                let exhausted = self.visits.len() >= reach;
                let waits = match is_result {
                    // A result that a loop's next round only replaces is long complete, and a wait
                    // there would catch that round's other loads.
                    true if needs_result => reads_result || other.op != own.op || index > producer,
                    true => exhausted && own.op == Op::Mbarrier,
                    false => !needs_result && other.writes.meets(&sources) && !in_order(own.op, other.op),
                };
                self.visits.push(Visit { index, remaining: cycles * cycles / (cycles + elapsed), waits });
                if !(waits || needs_result || exhausted) {
                    self.queue.push((index, elapsed + PACE));
                }
            }
        }
        &self.visits
    }
}

/// Whether `later` cannot write its result before `earlier` has read its sources.
fn in_order(earlier: Op, later: Op) -> bool {
    match (earlier, later) {
        (Op::Memory(_) | Op::Shuffle, Op::Memory(memory)) => memory.access == Access::Load,
        _ => earlier == later,
    }
}

fn dependences(effects: &[Effects]) -> Vec<Dependence> {
    let mut all = Vec::new();
    for (producer, Effects { op, reads, writes }) in effects.iter().enumerate() {
        let Some(cycles) = result_cycles(*op).or((*op == Op::AsyncStore).then_some(0.0)) else { continue };
        let needs = |slots: Slots, is_result, cycles| {
            (!slots.is_empty()).then_some(Dependence { producer, is_result, cycles })
        };
        all.extend(needs(*writes, true, cycles));
        all.extend(needs(reads.named(), false, SOURCE_CYCLES));
    }
    // A quick one would lose most by sharing with a slow one, so the quick choose first.
    all.sort_by_key(|dependence| dependence.cycles > SLOW_CYCLES);
    all
}

/// Counter 0 counts groups of asynchronous copies, in a kernel that has any. Returns the first free counter.
fn reserve_groups(effects: &[Effects], controls: &mut [Control]) -> usize {
    let mut free = 0;
    for (effects, control) in effects.iter().zip(controls) {
        match effects.op {
            Op::CopyCommit => control.write = Some(0),
            Op::BulkCommit => control.read = Some(0),
            Op::CounterWait => {}
            _ => continue,
        }
        free = 1;
    }
    free
}

pub(super) fn allocate(effects: &[Effects], flow: &Flow, controls: &mut [Control]) {
    let free = reserve_groups(effects, controls);
    let dependences = dependences(effects);
    let mut search =
        Search { effects, flow, seen: vec![0; effects.len()], round: 0, queue: vec![], visits: vec![] };
    // How long each instruction waits for what it does need, and what is outstanding there on each counter.
    let (mut needed, mut outstanding) = (vec![0f32; effects.len()], vec![[0f32; COUNTERS]; effects.len()]);
    let mut contested = vec![false; effects.len()];
    for dependence in &dependences {
        for visit in search.run(dependence) {
            contested[visit.index] |= dependence.cycles > SLOW_CYCLES && !visit.waits;
            if visit.waits {
                needed[visit.index] = needed[visit.index].max(visit.remaining);
            }
        }
    }
    for dependence in &dependences {
        let visits = search.run(dependence);
        if !visits.iter().any(|visit| visit.waits) {
            continue;
        }
        let mut costs = [0f32; COUNTERS];
        for visit in visits.iter().filter(|visit| visit.waits || controls[visit.index].wait != 0) {
            for (counter, cost) in costs.iter_mut().enumerate() {
                let (others, needed) = (outstanding[visit.index][counter], needed[visit.index]);
                let delay = match (controls[visit.index].wait >> counter & 1 != 0, visit.waits) {
                    (true, false) => visit.remaining - others.max(needed),
                    (false, true) => others - needed,
                    _ => 0.0,
                };
                *cost += delay.max(0.0)
                    * flow.executions[visit.index].min(flow.executions[dependence.producer]) as f32;
            }
        }
        // Among equals, the one that is least busy here keeps the others' waits apart.
        let busy = outstanding[dependence.producer];
        let rank = |&counter: &usize| (costs[counter].to_bits(), busy[counter].to_bits());
        let confined = dependence.cycles <= SLOW_CYCLES && visits.iter().any(|visit| contested[visit.index]);
        let counter =
            (free..if confined { free + QUICK_COUNTERS } else { COUNTERS }).min_by_key(rank).unwrap_or(free);
        for visit in visits {
            let others = &mut outstanding[visit.index][counter];
            *others = others.max(visit.remaining);
            controls[visit.index].wait |= u8::from(visit.waits) << counter;
        }
        let control = &mut controls[dependence.producer];
        *if dependence.is_result { &mut control.write } else { &mut control.read } = Some(counter as u8);
    }
}
