//! How the simulator scales on this host: `cargo bench --features numa`.
//!
//! `WARPCLOCK_TRACE` names the trace; the default is the example, which is too small for many threads.

use std::path::PathBuf;
use std::time::Instant;

use criterion::{BenchmarkId, Criterion, Throughput, criterion_group, criterion_main};
use warpclock::engine::host::{Group, Placement, Plan};
use warpclock::engine::{Cycle, Engine, NEVER, Outbox, Partition, Window};
use warpclock::gpu::Gpu;
use warpclock::import::{ImportOptions, open};
use warpclock::trace::write_wct;
use warpclock::{Options, Progress, simulate};

/// The program's allocator.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// The powers of two below the host's CPUs, and that number.
fn thread_counts() -> impl Iterator<Item = usize> {
    let cpus = std::thread::available_parallelism().map_or(1, usize::from);
    (0..).map(|power| 1 << power).take_while(move |&threads| threads < cpus).chain([cpus])
}

/// Does nothing but write to every partition of the other stage, for some windows.
#[derive(Clone)]
struct Chatter {
    receivers: usize,
    windows: u64,
}

impl Partition for Chatter {
    type In = u64;
    type Out = u64;
    type Local = ();

    fn advance(&mut self, window: Window, _: &[u64], outbox: &mut Outbox<u64>, (): &mut ()) -> Cycle {
        if window.start < self.windows {
            (0..self.receivers).for_each(|to| outbox.send(to, window.start));
        }
        NEVER
    }
}

/// One synchronisation, with a parcel between each pair of threads: the cost that a projection assumes.
fn synchronisation(criterion: &mut Criterion) {
    for threads in thread_counts() {
        let groups = vec![Group { count: Some(threads), ..Group::default() }];
        let plan = Plan { steady: true, threads: groups, ..Plan::default() };
        let placement = Placement::planned(&plan, None).expect("the host has these CPUs");
        criterion.bench_function(&format!("synchronisation/{threads}"), |bencher| {
            bencher.iter_custom(|count| {
                let stage = vec![Chatter { receivers: threads, windows: count }; threads];
                let mut engine = Engine::new(stage.clone(), stage, placement.clone());
                let began = Instant::now();
                engine.run(0..NEVER, 1, |_| true);
                began.elapsed() / 2
            });
        });
    }
}

/// Warp instructions a second, by thread count and by slack.
fn simulation(criterion: &mut Criterion) {
    let example = || concat!(env!("CARGO_MANIFEST_DIR"), "/examples/dot").into();
    let source: PathBuf = std::env::var_os("WARPCLOCK_TRACE").map_or_else(example, Into::into);
    let folder = tempfile::tempdir().expect("a temporary folder");
    let (native, import) = (folder.path().join("trace.wct"), ImportOptions::default());
    let imported = open(&source, &import).and_then(|trace| write_wct(&*trace, &native, &Progress::default()));
    let trace = imported.and_then(|()| open(&native, &import)).expect("the trace can be read");
    let gpu = Gpu::for_architecture(trace.architecture()).expect("each generation has a preset");
    let run = |options: &Options| simulate(&*trace, &gpu, options).expect("the trace runs");

    let mut group = criterion.benchmark_group("simulation");
    group.sample_size(10).throughput(Throughput::Elements(run(&Options::default()).warp_instructions));
    let by_threads = thread_counts()
        .map(|threads| ("threads", threads, Options { threads: Some(threads), ..Options::default() }));
    let by_slack =
        [0, 128, 256, 512].map(|slack| ("slack", slack as usize, Options { slack, ..Options::default() }));
    for (name, value, options) in by_threads.chain(by_slack) {
        group.bench_function(BenchmarkId::new(name, value), |bencher| bencher.iter(|| run(&options)));
    }
    group.finish();
}

criterion_group!(benches, synchronisation, simulation);
criterion_main!(benches);
