//! A cubin: its sections, symbols, attributes and relocations, and loading them.

#![no_main]

use std::sync::LazyLock;

use warpclock::execute::{Context, Options};
use warpclock::gpu::Gpu;

static GPU: LazyLock<Gpu> = LazyLock::new(|| Gpu::preset("h100-sxm").unwrap());

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let _ = Context::new(&GPU, None, Options::default()).unwrap().load_kernel(data.to_vec(), "kernel");
});
