//! A prefetcher: `--set l1.prefetcher=stride`. The same name serves the L2's key, `l2.prefetcher`.
//!
//! For each load instruction of each warp, it remembers the last line and the step to it. Once a step
//! repeats, it fetches the lines that the next steps would reach (Baer and Chen, Supercomputing 1991).

use std::process::ExitCode;

use warpclock::mechanism::{Access, Counters, Mechanism, Prefetcher, Prefetches};

#[derive(Clone, Copy, Default)]
struct Entry {
    /// Its instruction, and its warp or SM.
    owner: (u32, u32),
    line: u64,
    stride: u64,
}

struct Stride {
    table: Vec<Entry>,
    degree: u64,
    requests: u64,
}

impl Prefetcher for Stride {
    fn observe(&mut self, access: &Access, _hit: bool, wanted: &mut Prefetches) {
        let Some(pc) = access.pc else { return };
        let (owner, line) = ((pc, access.warp.or(access.sm).unwrap_or(0)), access.line);
        let place = (pc / 16 * 67 + owner.1) as usize % self.table.len();
        let entry = &mut self.table[place];
        if entry.owner != owner {
            *entry = Entry { owner, line, stride: 0 };
        } else if line != entry.line {
            let stride = line.wrapping_sub(entry.line);
            if stride == entry.stride {
                for ahead in 1..=self.degree {
                    wanted.sectors(line.wrapping_add(stride.wrapping_mul(ahead)), access.sectors);
                }
                self.requests += self.degree;
            }
            (entry.line, entry.stride) = (line, stride);
        }
    }

    fn report(&mut self, counters: &mut Counters) {
        counters.add("stride.requests", std::mem::take(&mut self.requests));
    }
}

/// `mechanism.stride.degree` is how many steps it runs ahead, and `.entries` the size of its table.
pub fn mechanism() -> Mechanism {
    let stride = Mechanism::new::<dyn Prefetcher>("stride", |setup| {
        let table = vec![Entry::default(); setup.parameter("entries") as usize];
        Box::new(Stride { table, degree: setup.parameter("degree") as u64, requests: 0 })
    });
    // A table fills within a few accesses, so a new one is as good as one from earlier launches.
    stride.parameter("degree", 1.0, 1.0..=16.0).parameter("entries", 256.0, 1.0..=65_536.0).warms()
}

fn main() -> ExitCode {
    warpclock::main_with([mechanism()])
}
