//! Every key does what it says: each is changed under a kernel that was built to feel it.

use warpclock::gpu::Gpu;
use warpclock::results::KernelResult;

use crate::bench::*;
use crate::code::*;

type Figure = fn(&KernelResult) -> u64;

const CYCLES: Figure = |run| run.cycles;

fn warp(code: impl IntoIterator<Item = Op>) -> Launch {
    Launch::block(&[&Vec::from_iter(code)])
}

/// Checks how much a figure grows, to within 8%, when a key goes from one value to another.
fn grows(key: &str, [from, to]: [&str; 2], setup: &str, launch: &Launch, figure: Figure, expected: i64) {
    let [before, after] =
        [from, to].map(|value| figure(&launch.run(&format!("{setup} {key}={value}"))) as i64);
    let is_near = (after - before - expected).abs() * 100 <= 8 * expected.abs();
    assert!(
        is_near,
        "{key} from {from} to {to} takes the figure from {before} to {after}, not by {expected}"
    );
}

macro_rules! keys {
    ($($test:ident: $key:literal $from:literal => $to:literal, $setup:expr, $launch:expr, $figure:expr, $by:expr;)*) => {
        /// The keys that have a test here.
        pub const KEYS: &[&str] = &[$($key,)*];

        $(#[test]
        fn $test() {
            grows($key, [$from, $to], &$setup, &$launch, $figure, $by);
        })*
    };
}

mod sm;
mod uncore;

/// The keys or sections that no figure of one kernel shows, each with the file of its test.
const ELSEWHERE: &[(&str, &str)] = &[
    ("cluster.max_size", "tests/model/keys/uncore.rs"),
    ("launch.spare_turns", "crates/sim/src/model/dispatch/tests.rs"),
    ("launch.resident_kernels", "tests/model/applications/streams.rs"),
    ("launch.dependent_ns", "tests/model/applications/streams.rs"),
    ("link.bandwidth_gb_s", "tests/model/applications/copies.rs"),
    ("link.latency_ns", "tests/model/applications/copies.rs"),
    ("link.copy_engines", "tests/model/applications/copies.rs"),
    ("sm.clock_locked", "tests/cli/energy.rs"),
    ("clock.", "tests/cli/energy.rs"),
    ("energy.", "tests/cli/energy.rs"),
    ("dram.size_gib", "tests/model/keys/mod.rs"),
    ("sm.translation", "tests/mechanisms/sm.rs"),
    ("sm.observer", "tests/mechanisms/sm.rs"),
    ("l1.prefetcher", "tests/mechanisms/sm.rs"),
    ("l1.policy", "tests/mechanisms/memory.rs"),
    ("l2.policy", "tests/mechanisms/memory.rs"),
    ("l2.prefetcher", "tests/mechanisms/memory.rs"),
    ("l2.address_map", "tests/mechanisms/memory.rs"),
    ("dram.scheduler", "tests/mechanisms/memory.rs"),
];

#[test]
fn no_key_is_without_a_test() {
    let is_set_in = |key: &str, file: &str| {
        let path = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join(file);
        std::fs::read_to_string(path).unwrap().contains(&format!("{key}="))
    };
    let has_test = |key: &str| {
        [sm::KEYS, uncore::KEYS].concat().contains(&key)
            || ELSEWHERE.iter().any(|it| key.starts_with(it.0) && is_set_in(key, it.1))
    };
    let keys = Gpu::preset("h100-sxm").unwrap().settings().into_iter().map(|(key, _)| key);
    assert_eq!(Vec::from_iter(keys.filter(|key| key.contains('.') && !has_test(key))), [""; 0]);
}

#[test]
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
fn size_gib() {
    use warpclock::execute::{Context, Kind};

    let fits = |size| {
        Context::new(&gpu(size), None, Default::default()).unwrap().allocate(3 << 29, Kind::Device).is_ok()
    };
    assert_eq!(["dram.size_gib=1", "dram.size_gib=2"].map(fits), [false, true]);
}
