//! The probes' pointer chase, simulated.

use warpclock_base::Result;
use warpclock_gpu::Gpu;
use warpclock_sim::{Options, Simulator};
use warpclock_trace::stream::LINE_BYTES;
use warpclock_trace::synthetic::Synthetic;

const BASE: u64 = 0x7f00_0000_0000;
/// Lines this far apart share no row, and meet slices and banks evenly.
const STRIDE: u64 = 40_503 * LINE_BYTES;
const STEPS: u64 = 512;

/// The mean cycles of a dependent load that misses the L1, on its first lap or on a later one.
pub(super) fn cycles(gpu: &Gpu, hits: bool) -> Result<f64> {
    let run = |steps: u64| -> Result<f64> {
        let kernel = Synthetic::new("chase").build(|warp| {
            let line = |step| if hits { step % STEPS * 37 * LINE_BYTES } else { step * STRIDE };
            warp.repeat(steps, |warp, step| {
                warp.load("LDG.E.64.STRONG.GPU R2, [R2.64]", BASE + line(step), 0)
            });
            warp.op("EXIT");
        })?;
        let options = Options { threads: Some(1), ..Options::default() };
        Ok(Simulator::new(gpu, &options)?.launch(kernel)?.cycles as f64)
    };
    Ok((run(2 * STEPS)? - run(STEPS)?) / STEPS as f64)
}
