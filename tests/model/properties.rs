//! What holds for every trace on every GPU. In a debug build an overflow panics, and so does an answer,
//! a signal or a block that reaches an SM too late without slack.
//!
//! `PROPTEST_CASES` asks for more cases.

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use warpclock::results::{CpiStack, KernelResult};
use warpclock::{Options, import, simulate};

use crate::common::{Scratch, assert_near};
use crate::random;

fn options() -> impl Strategy<Value = Options> {
    let slack = select(&[0, 0, 0, 1, 100, 500, Options::MAX_SLACK][..]);
    (slack, any::<[bool; 2]>()).prop_map(|(slack, [cold, coalesce])| Options {
        slack,
        cold,
        coalesce,
        detail: true,
        threads: Some(1),
        ..Options::default()
    })
}

fn check_accounts(kernel: &KernelResult) {
    let issued: u64 = kernel.activity.iter().map(|span| span.instructions).sum();
    assert_eq!(issued, kernel.warp_instructions);
    let parts = kernel.cpi_stack.parts();
    assert!(parts.iter().all(|part| part.1 >= 0.0), "{parts:?}");
    assert_near("the stack", parts.iter().map(|part| part.1).sum(), kernel.cycles as f64, 1e-9);

    let (idle, launch) = (kernel.cpi_stack.idle, kernel.cpi_stack.launch);
    let mut blamed = CpiStack { idle, launch, ..CpiStack::default() };
    kernel.instructions.iter().for_each(|instruction| blamed += instruction.cpi_stack);
    for ((name, whole), (_, sum)) in parts.into_iter().zip(blamed.parts()) {
        assert_near(name, sum, whole, 1e-9);
    }
    let levels = kernel.memory_stalls.parts().iter().map(|level| level.1).sum();
    assert_near("the levels", levels, kernel.cpi_stack.mem_data, 1e-9);
    assert!(kernel.l1.load_hits <= kernel.l1.load_sectors && kernel.l2.read_hits <= kernel.l2.read_sectors);
}

fn config() -> ProptestConfig {
    let mut config =
        ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() };
    if std::env::var_os("PROPTEST_CASES").is_none() {
        config.cases = 96;
    }
    config
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn any_trace_ends_adds_up_and_is_the_same_on_any_threads(
        kernel in random::kernel(),
        gpu in random::gpu(),
        options in options(),
        threads in 2..6usize,
    ) {
        let (scratch, gpu) = (Scratch::new(), gpu.build());
        let trace = import::open(kernel.launch().write(&scratch, 2), &Default::default()).unwrap();
        let serial = match simulate(&*trace, &gpu, &options) {
            Err(error) if ["fits no SM", "too large"].iter().any(|cause| error.to_string().contains(cause)) => {
                return Err(TestCaseError::reject("the kernel does not fit"));
            }
            result => result.unwrap().kernels,
        };
        serial.iter().for_each(check_accounts);

        let plan = scratch.write("plan.toml", "steady = true\noversubscribe = true\n[[threads]]\ncount = 5\n");
        let options = Options { threads: Some(threads), partitions: Some(plan), ..options };
        let parallel = simulate(&*trace, &gpu, &options).unwrap();
        prop_assert!(parallel.host.threads_used > 1);
        prop_assert!(parallel.kernels == serial, "{threads} threads give another result");
    }
}
