//! The one place where the SM clock is decided.

use warpclock_gpu::Gpu;
use warpclock_trace::Kernel;

/// The clock, in MHz, at which `kernels` run when they start together on an idle GPU. Any that join them
/// before it is idle again share it. It must depend on nothing else, since segments run in any order.
pub(super) fn choose(gpu: &Gpu, _kernels: &[&Kernel]) -> f64 {
    gpu.sm.clock_mhz
}
