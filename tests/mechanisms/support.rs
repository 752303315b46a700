//! An H100 that knows the tests' mechanisms.

use std::sync::Once;

use warpclock::gpu::Gpu;
use warpclock::mechanism::Mechanism;
use warpclock::results::KernelResult;
use warpclock::trace::Kernel;
use warpclock::{Options, Result, Simulator};

pub const BASE: u64 = 1 << 40;

pub fn gpu(settings: &str) -> Gpu {
    static REGISTERED: Once = Once::new();
    REGISTERED.call_once(|| {
        let mut all = crate::memory::mechanisms().into_iter().chain(crate::sm::mechanisms());
        all.try_for_each(Mechanism::register).unwrap();
    });
    let mut gpu = Gpu::preset("h100-sxm").unwrap();
    gpu.set_all(settings.split_whitespace().map(|setting| setting.split_once('=').unwrap())).unwrap();
    gpu
}

pub fn run_with(settings: &str, options: Options, kernel: Kernel) -> Result<KernelResult> {
    Simulator::new(&gpu(settings), &Options { threads: options.threads.or(Some(1)), ..options })?
        .launch(kernel)
}

pub fn run(settings: &str, kernel: Kernel) -> KernelResult {
    run_with(settings, Options::default(), kernel).unwrap()
}
