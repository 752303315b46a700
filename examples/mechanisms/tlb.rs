//! Address translation: `--set sm.translation=tlb`.
//!
//! Each SM has a small TLB and a larger, slower one behind it. A page that neither has costs a walk of
//! the page table, which later requests to that page wait for too.
//!
//! What a TLB holds depends on which SM touched a page, and a launch's footprint does not say that. So it
//! does not claim to warm, and a run with it is not cut into segments.

use std::process::ExitCode;

use warpclock::mechanism::{Counters, Cycle, Mechanism, Translation};

/// Direct-mapped: each entry's page, and when its translation is there.
struct Level(Vec<Option<(u64, Cycle)>>);

impl Level {
    /// When a page's translation is there. On a miss, `fetch` says.
    fn look_up(&mut self, page: u64, fetch: impl FnOnce() -> Cycle) -> Cycle {
        let place = page as usize % self.0.len();
        let entry = self.0[place].filter(|entry| entry.0 == page).unwrap_or_else(|| (page, fetch()));
        self.0[place].insert(entry).1
    }
}

struct Tlb {
    levels: [Level; 2],
    page_bytes: u64,
    /// What the second level takes, and what a walk adds.
    latencies: [Cycle; 2],
    misses: [u64; 2],
}

impl Translation for Tlb {
    fn translate(&mut self, address: u64, now: Cycle) -> Cycle {
        let (page, [first, second]) = (address / self.page_bytes, &mut self.levels);
        let there = first.look_up(page, || {
            self.misses[0] += 1;
            let looked = now + self.latencies[0];
            let walk = || {
                self.misses[1] += 1;
                looked + self.latencies[1]
            };
            second.look_up(page, walk).max(looked)
        });
        there.saturating_sub(now)
    }

    fn report(&mut self, counters: &mut Counters) {
        let [misses, walks] = std::mem::take(&mut self.misses);
        counters.add("tlb.misses", misses);
        counters.add("tlb.walks", walks);
        // Every walk is over, and the next kernel's time may start from 0.
        self.levels.iter_mut().flat_map(|level| &mut level.0).flatten().for_each(|entry| entry.1 = 0);
    }
}

/// Its keys are `mechanism.tlb.page_kib` and the others below. Latencies are in SM cycles.
pub fn mechanism() -> Mechanism {
    Mechanism::new::<dyn Translation>("tlb", |setup| {
        let levels =
            ["l1_entries", "l2_entries"].map(|name| Level(vec![None; setup.parameter(name) as usize]));
        let latencies = ["l2_latency", "walk_latency"].map(|name| setup.parameter(name) as Cycle);
        Box::new(Tlb {
            levels,
            page_bytes: setup.parameter("page_kib") as u64 * 1024,
            latencies,
            misses: [0; 2],
        })
    })
    .parameter("page_kib", 2048.0, 4.0..=1_048_576.0)
    .parameter("l1_entries", 16.0, 1.0..=4096.0)
    .parameter("l2_entries", 256.0, 1.0..=65_536.0)
    .parameter("l2_latency", 60.0, 0.0..=100_000.0)
    .parameter("walk_latency", 500.0, 0.0..=100_000.0)
}

fn main() -> ExitCode {
    warpclock::main_with([mechanism()])
}
