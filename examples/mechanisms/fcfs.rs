//! A DRAM scheduler: `--set dram.scheduler=fcfs`.
//!
//! First come, first served. Streams that share a bank then close each other's rows, and a bank that is
//! refreshing holds up its whole channel.

use std::process::ExitCode;

use warpclock::mechanism::{Counters, DramQueue, DramRequest, DramScheduler, Mechanism, Queued};

#[derive(Default)]
struct Fcfs {
    waited: u64,
}

impl DramScheduler for Fcfs {
    fn pick(&mut self, queue: &DramQueue) -> Queued {
        queue.oldest()
    }

    fn served(&mut self, request: &DramRequest) {
        self.waited += request.waited;
    }

    fn report(&mut self, counters: &mut Counters) {
        counters.add("fcfs.queued_cycles", std::mem::take(&mut self.waited));
    }
}

/// Its choices depend on nothing from earlier kernels, so it needs no warming.
pub fn mechanism() -> Mechanism {
    Mechanism::new::<dyn DramScheduler>("fcfs", |_| Box::new(Fcfs::default())).warms()
}

fn main() -> ExitCode {
    warpclock::main_with([mechanism()])
}
