//! An observer: `--set sm.observer=reuse`.
//!
//! For each load instruction it counts the lines that the instruction was the first on its SM to read,
//! and how often those were read again. A load whose lines are never used again could bypass the L1.

use std::process::ExitCode;

use warpclock::mechanism::{Access, Counters, Cycle, Mechanism, Observer};

struct Reuse {
    /// Direct-mapped: a recent line, and the place in `loads` of the instruction that brought it.
    recent: Vec<(u64, usize)>,
    /// Each load's pc, its lines, and their reuses.
    loads: Vec<(u32, u64, u64)>,
}

impl Observer for Reuse {
    fn access(&mut self, access: &Access, _hit: bool, _now: Cycle) {
        let Some(pc) = access.pc.filter(|_| !access.write) else { return };
        let place = (access.line.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as usize % self.recent.len();
        let (line, load) = &mut self.recent[place];
        if *line == access.line {
            self.loads[*load].2 += 1;
            return;
        }
        *line = access.line;
        *load = self.loads.iter().position(|load| load.0 == pc).unwrap_or_else(|| {
            self.loads.push((pc, 0, 0));
            self.loads.len() - 1
        });
        self.loads[*load].1 += 1;
    }

    fn report(&mut self, counters: &mut Counters) {
        for (pc, lines, reuses) in self.loads.drain(..) {
            counters.add(format!("reuse.{pc:#06x}.lines"), lines);
            counters.add(format!("reuse.{pc:#06x}.reuses"), reuses);
        }
        self.recent.fill((u64::MAX, 0));
    }
}

/// `mechanism.reuse.lines` is how many lines each SM remembers.
pub fn mechanism() -> Mechanism {
    let reuse = Mechanism::new::<dyn Observer>("reuse", |setup| {
        Box::new(Reuse { recent: vec![(u64::MAX, 0); setup.parameter("lines") as usize], loads: Vec::new() })
    });
    reuse.parameter("lines", 1024.0, 1.0..=1_048_576.0)
}

fn main() -> ExitCode {
    warpclock::main_with([mechanism()])
}
