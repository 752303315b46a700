//! The one pass over a kernel's trace.

mod intervals;
mod sharing;
mod work;

use self::intervals::{Timer, Times};
use self::work::Counter;
use super::profile::Profile;
use warpclock_base::{Error, Progress, Result};
use warpclock_gpu::Gpu;
use warpclock_sim::program::Program;
use warpclock_trace::{BlockReader, Kernel, Walker};

/// The grid is cut into at most this many parts, whose longest blocks are noted.
const PARTS: u64 = 16;
/// A block is idle if it takes less than this share of the mean time of those up to it.
const IDLE: f64 = 0.1;

impl Profile {
    /// Walks every warp. `gpu` supplies the latencies inside the SM.
    pub fn of(kernel: Kernel, gpu: &Gpu, progress: &Progress) -> Result<Self> {
        let Program { kernel, runs, .. } = &Program::new(kernel, gpu, false);
        let (blocks, warps) = (kernel.launch.blocks, kernel.launch.warps_per_block());
        let (mut timer, mut counter) = (Timer::new(gpu, warps), Counter::new(kernel, gpu));
        let (mut reader, mut walker) = (BlockReader::default(), Walker::default());
        let [mut warp_sum, mut block_sum, mut longest] = [Times::default(); 3];
        let parts = blocks.min(PARTS);
        let mut peaks = vec![0f64; parts as usize];
        let mut busy = 0;
        for block in 0..blocks {
            kernel.open_block(&mut reader, block)?;
            for warp in 0..warps {
                if progress.stopped() {
                    return Err(Error::Interrupted);
                }
                walker.open(kernel, &reader, warp)?;
                let mut next = None;
                while let Some((index, operands)) = walker.step(kernel)? {
                    if next.replace(index + 1).is_some_and(|next| next != index) {
                        timer.branch();
                    }
                    let instruction = &kernel.code[index];
                    timer.issue(&runs[index], instruction, operands);
                    counter.count(block, instruction, operands);
                }
                counter.sharing.end_warp();
                warp_sum = warp_sum.plus(timer.end_warp());
            }
            let time = timer.end_block();
            block_sum = block_sum.plus(time);
            if time.nominal() * (block + 1) as f64 >= IDLE * block_sum.nominal() {
                busy = block + 1;
            }
            if time.nominal() > longest.nominal() {
                longest = time;
            }
            let peak = &mut peaks[(block * parts / blocks) as usize];
            *peak = peak.max(time.nominal());
        }
        Ok(Self {
            footprint: counter.footprint(),
            work: counter.work,
            trips: counter.sharing.trips,
            warp: warp_sum.path(busy as f64 * f64::from(warps)),
            block: block_sum.path(busy as f64),
            idle_blocks: blocks - busy,
            longest: longest.path(1.0),
            peaks: peaks.iter().map(|peak| (peak / longest.nominal().max(1.0)) as f32).collect(),
        })
    }
}
