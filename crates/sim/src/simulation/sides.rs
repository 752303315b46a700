//! From which half of the L2 a launch touched each line, which a footprint does not say.
//!
//! A line is copied to the half of the SM that uses it, and the next kernel often gives that SM the same data.
//! The blocks of a launch's first wave have known SMs, so for the latest launches their addresses are read.

use rustc_hash::FxHashMap;

use super::application::Application;
use super::segments::work_of;
use warpclock_base::Result;
use warpclock_gpu::address::MemoryMap;
use warpclock_gpu::cache::scramble;
use warpclock_gpu::layout::Floorplan;
use warpclock_trace::stream::Region;
use warpclock_trace::{BlockReader, Kernel, Operand, PAGE_LINES, Page, Shape, Summary, Walker};

/// The work of the blocks that are read for one warm-up. Reading takes about a tenth of it, and no launch gets
/// more than half.
const BUDGET: u64 = 40_000_000;
/// What opening a launch is charged.
const LEAST_WORK: u64 = 1_000_000;

pub(super) struct Sides<'a> {
    application: &'a Application<'a>,
    plan: Floorplan,
    map: MemoryMap,
    budget: u64,
    /// For the current launch: for each page and half, the lines that its first wave touched from there; whether
    /// that wave is all of it; and the seed of its lots.
    known: FxHashMap<u64, [u32; 2]>,
    is_whole: bool,
    seed: u64,
}

impl<'a> Sides<'a> {
    pub fn new(application: &'a Application<'a>) -> Self {
        let (plan, map) = (Floorplan::new(application.gpu), MemoryMap::new(application.gpu));
        let budget = if map.shape.sides > 1 { BUDGET } else { 0 };
        Self { application, plan, map, budget, known: FxHashMap::default(), is_whole: false, seed: 0 }
    }

    /// Moves to a launch.
    pub fn open(&mut self, index: usize, summary: &Summary) -> Result<()> {
        let Application { trace, gpu, .. } = self.application;
        self.known.clear();
        (self.is_whole, self.seed) = (false, summary.footprint);
        let launch = trace.launch(index)?;
        let Ok(occupancy) = gpu.occupancy(&launch) else { return Ok(()) };
        let wave = launch.blocks.min(u64::from(occupancy.blocks) * u64::from(gpu.sm.count));
        let work = (work_of(summary, launch.warp_instructions) / launch.blocks.max(1) * wave).max(LEAST_WORK);
        if launch.cluster_size() == 1 && work <= self.budget.min(BUDGET / 2) {
            (self.budget, self.is_whole) = (self.budget - work, wave == launch.blocks);
            self.read(&trace.kernel(index)?, wave)?;
        }
        Ok(())
    }

    fn read(&mut self, kernel: &Kernel, blocks: u64) -> Result<()> {
        let (mut reader, mut walker) = (BlockReader::default(), Walker::default());
        let shapes = Vec::from_iter(kernel.code.iter().map(|instruction| Shape::of(instruction.op)));
        for (block, sm) in (0..blocks).zip(self.plan.order_for(kernel.launch.blocks).into_iter().cycle()) {
            let side = self.map.side_of(self.plan.gpc_of(sm)) as usize & 1;
            kernel.open_block(&mut reader, block)?;
            for warp in 0..kernel.launch.warps_per_block() {
                walker.open(kernel, &reader, warp)?;
                walker.finish(kernel, &shapes, |operand| {
                    if let Operand::Line(Region::Global, line) = operand {
                        self.known.entry(line.number / PAGE_LINES).or_default()[side] |=
                            1 << (line.number % PAGE_LINES);
                    }
                })?;
            }
        }
        Ok(())
    }

    /// For each half, the lines of a page that were touched from it. Where a lone block's SM is not known, it is
    /// drawn by lot.
    pub fn of(&self, page: &Page) -> [u32; 2] {
        if self.map.shape.sides == 1 {
            return [0; 2];
        }
        let known = self.known.get(&page.number).copied().unwrap_or_default();
        let sure = (known[0] | known[1]) & if self.is_whole { u32::MAX } else { !page.shared };
        let lot = (scramble(scramble(page.number ^ self.seed).rotate_left(32)) >> 32) as u32;
        // A write drops the other half's copy, however many blocks share the line.
        let both = page.shared & !Page::lines_in(page.written);
        [(known[0], lot), (known[1], !lot)].map(|(known, lot)| known & sure | (both | lot) & !sure)
    }
}
