//! Saying who waits for what, when nothing can move.

use super::Core;
use super::barrier::FIRST_WARPGROUP;
use super::block::Block;
use crate::model::job::Job;

impl Core {
    /// A line for each warp that has not exited.
    pub(super) fn stuck(&self, job: &Job) -> Vec<String> {
        let describe = |id: usize| {
            let (warp, member) = (&self.warps[id], id % job.warps_per_block);
            let block = &self.blocks[job.slot_of(id)];
            let blocker = warp.blocker(&job.program.runs[warp.run as usize]);
            let instruction = &job.program.instructions(blocker.run() as usize)[0];
            let [x, y, z] = block.position;
            let awaited = self.awaited(block, id, member, blocker.run());
            format!(
                "block ({x},{y},{z}) warp {member} at pc {:#06x} ({}) waits for {awaited}",
                instruction.pc, instruction.opcode
            )
        };
        (0..self.warps.len()).filter(|&id| self.warps[id].live()).map(describe).collect()
    }

    fn awaited(&self, block: &Block, id: usize, member: usize, run: u32) -> String {
        if let Some(barrier) = block.barriers.iter().find(|barrier| barrier.waiting >> member & 1 == 1) {
            let name = match barrier.id.checked_sub(FIRST_WARPGROUP) {
                Some(group) => format!("the other warps of warpgroup {group}"),
                None => format!("barrier {}", barrier.id),
            };
            return format!(
                "{name}, where {} of {} warps have arrived",
                barrier.arrived,
                barrier.quorum(block.live)
            );
        }
        if block.cluster_barrier.waiting >> member & 1 == 1 {
            let (round, arrivals) = (self.pending[id].cluster_arrivals, &block.cluster_barrier.arrivals);
            let late: Vec<_> = (0..block.peers.len().max(1)).filter(|&rank| arrivals[rank] < round).collect();
            return format!("round {round} of the cluster barrier, which ranks {late:?} have not reached");
        }
        let waiters = || block.mbarriers.waiters.iter().filter(|waiter| waiter.warp == id);
        let Some(waiter) = waiters().find(|waiter| waiter.run == run).or_else(|| waiters().next()) else {
            return "a time past the simulator's limit of 2^40 cycles".into();
        };
        let awaited =
            format!("mbarrier {:#x} to end a phase of parity {}", waiter.offset, u8::from(waiter.odd));
        match block.mbarriers.get(waiter.offset) {
            Some(barrier) => format!(
                "{awaited}; it is in phase {}, with {} arrivals and {} bytes pending",
                barrier.phase, barrier.arrivals, barrier.bytes
            ),
            None => format!("{awaited}; it was never set up"),
        }
    }
}
