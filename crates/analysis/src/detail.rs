//! As much of a run's detail as a page or a timeline shows, in memory that does not grow with launches.

use std::collections::{BTreeMap, HashMap};

use warpclock_sim::results::{Activity, BlockSpan, InstructionResult, KernelResult, RunResult};

/// The most instructions that are held, over all kernels. Past it, the cheaper half is dropped.
const INSTRUCTIONS: usize = 60_000;
/// The spans of activity that are held, over all launches; but each keeps one.
const SPANS: usize = 1 << 16;
/// The blocks that are held, over all launches. Each launch has an equal share for its first blocks; if that
/// would be under [`BLOCKS_OF_A_LAUNCH`], only the first launches have any.
const BLOCKS: usize = 1 << 16;
const BLOCKS_OF_A_LAUNCH: usize = 1024;

/// Takes in each launch as it finishes, in any order, and sums those of one kernel.
#[derive(Debug)]
pub struct BoundedDetail {
    spans_of_a_launch: usize,
    blocks_of_a_launch: usize,
    /// The number of the first launch that keeps no blocks.
    without_blocks: usize,
    kernels: HashMap<String, Sums>,
    /// How many instructions `kernels` holds.
    held: usize,
    /// By launch.
    activity: HashMap<usize, (Vec<Activity>, Vec<BlockSpan>)>,
}

#[derive(Debug, Default)]
struct Sums {
    instructions: BTreeMap<(u32, String), InstructionResult>,
    /// Of misses, and of messages between SMs.
    latencies: [BTreeMap<u64, u64>; 2],
}

impl BoundedDetail {
    /// For a run of the launches with these indices.
    pub fn new(chosen: &[usize]) -> Self {
        let spans_of_a_launch = (SPANS / chosen.len().max(1)).max(1);
        let blocks_of_a_launch = (BLOCKS / chosen.len().max(1)).max(BLOCKS_OF_A_LAUNCH);
        let without_blocks = chosen.get(BLOCKS / blocks_of_a_launch).map_or(usize::MAX, |index| index + 1);
        Self {
            spans_of_a_launch,
            blocks_of_a_launch,
            without_blocks,
            kernels: HashMap::new(),
            held: 0,
            activity: HashMap::new(),
        }
    }

    /// Moves a launch's detail here.
    pub fn take(&mut self, launch: &mut KernelResult) {
        let sums = self.kernels.entry(launch.name.clone()).or_default();
        self.held -= sums.instructions.len();
        for mut one in std::mem::take(&mut launch.instructions) {
            // Sums of such fractions are exact, and so the same in any order.
            one.cpi_stack = one.cpi_stack.map(|cycles| (cycles * 4096.0).round() / 4096.0);
            let sum = sums.instructions.entry((one.pc, one.opcode.clone()));
            sum.and_modify(|sum| sum.absorb(&one)).or_insert(one);
        }
        self.held += sums.instructions.len();
        for (sum, own) in
            sums.latencies.iter_mut().zip([&mut launch.miss_latency, &mut launch.cluster_latency])
        {
            std::mem::take(&mut own.histogram)
                .into_iter()
                .for_each(|(up_to, count)| *sum.entry(up_to).or_default() += count);
        }
        let is_kept =
            |span: &BlockSpan| span.block < self.blocks_of_a_launch as u64 && launch.id < self.without_blocks;
        let blocks =
            std::mem::take(&mut launch.blocks).iter().filter(|span| is_kept(span)).cloned().collect();
        let activity = coarsened(&std::mem::take(&mut launch.activity), self.spans_of_a_launch);
        self.activity.insert(launch.id, (activity, blocks));
        if self.held > INSTRUCTIONS {
            self.drop_cheapest();
        }
    }

    fn drop_cheapest(&mut self) {
        let all = self.kernels.values().flat_map(|sums| sums.instructions.values());
        let mut costs: Vec<_> = all.map(|one| one.cpi_stack.total()).collect();
        let least = *costs.select_nth_unstable_by(INSTRUCTIONS / 2, |a, b| b.total_cmp(a)).1;
        let mut ties = costs[..INSTRUCTIONS / 2].iter().filter(|&&cost| cost == least).count();
        let mut is_kept = |cost: f64| {
            cost > least || (cost == least && ties.checked_sub(1).map(|left| ties = left).is_some())
        };
        let mut kernels = Vec::from_iter(&mut self.kernels);
        kernels.sort_unstable_by_key(|named| named.0);
        kernels
            .into_iter()
            .for_each(|(_, sums)| sums.instructions.retain(|_, one| is_kept(one.cpi_stack.total())));
        self.held = INSTRUCTIONS / 2;
    }

    /// Puts this detail in `run`, in place of its own. A kernel's longest launch has the instructions and the latency
    /// histograms of all its launches.
    pub fn restore(mut self, run: &mut RunResult) {
        let mut launches = Vec::from_iter(&mut run.kernels);
        launches.sort_by_key(|launch| std::cmp::Reverse(launch.cycles));
        for launch in launches {
            (launch.activity, launch.blocks) = self.activity.remove(&launch.id).unwrap_or_default();
            let Sums { instructions, latencies } = self.kernels.remove(&launch.name).unwrap_or_default();
            launch.instructions = instructions.into_values().collect();
            [launch.miss_latency.histogram, launch.cluster_latency.histogram] = latencies.map(Vec::from_iter);
        }
    }
}

/// The same activity in at most `most` spans.
fn coarsened(spans: &[Activity], most: usize) -> Vec<Activity> {
    let merge = |spans: &[Activity]| {
        let sum = |part: fn(&Activity) -> u64| spans.iter().map(part).sum();
        Activity {
            start: spans[0].start,
            cycles: sum(|span| span.cycles),
            instructions: sum(|span| span.instructions),
            l2_sectors: sum(|span| span.l2_sectors),
            dram_sectors: sum(|span| span.dram_sectors),
        }
    };
    spans.chunks(spans.len().div_ceil(most).max(1)).map(merge).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use warpclock_sim::results::CpiStack;

    fn launch(id: usize, name: &str, instructions: u32) -> KernelResult {
        let instruction = |pc: u32| InstructionResult {
            pc,
            executions: 1,
            cpi_stack: CpiStack { base: f64::from(pc) + 0.1, ..CpiStack::default() },
            ..InstructionResult::default()
        };
        let span =
            |index: u64| Activity { start: index * 10, cycles: 10, instructions: 3, ..Activity::default() };
        let (instructions, activity) =
            ((0..instructions).map(instruction).collect(), (0..128).map(span).collect());
        KernelResult {
            id,
            name: name.into(),
            cycles: id as u64,
            instructions,
            activity,
            ..KernelResult::default()
        }
    }

    #[test]
    fn a_kernels_launches_are_summed_on_its_longest() {
        let mut kernels = vec![launch(1, "a", 2), launch(2, "a", 2), launch(3, "b", 1)];
        let mut detail = BoundedDetail::new(&Vec::from_iter(0..SPANS / 2));
        kernels.iter_mut().for_each(|launch| detail.take(launch));
        assert!(
            kernels.iter().all(|launch| launch.instructions.capacity() + launch.activity.capacity() == 0)
        );
        let mut run = RunResult { kernels, ..RunResult::default() };
        detail.restore(&mut run);
        let executions =
            |launch: &KernelResult| Vec::from_iter(launch.instructions.iter().map(|one| one.executions));
        assert_eq!(Vec::from_iter(run.kernels.iter().map(executions)), [vec![], vec![2, 2], vec![1]]);
        let spans =
            Vec::from_iter(run.kernels[0].activity.iter().map(|span| (span.start, span.instructions)));
        assert_eq!(spans, [(0, 192), (640, 192)]);
    }

    #[test]
    fn the_first_blocks_of_the_first_launches_are_kept_within_the_bound() {
        let blocks = Vec::from_iter((0..2000).map(|block| BlockSpan { block, ..BlockSpan::default() }));
        let mut detail = BoundedDetail::new(&Vec::from_iter(0..100));
        (1..=100)
            .rev()
            .for_each(|id| detail.take(&mut KernelResult { blocks: blocks.clone(), ..launch(id, "k", 0) }));
        assert_eq!([1, 64, 65].map(|id| detail.activity[&id].1.len()), [1024, 1024, 0]);
    }

    #[test]
    fn many_distinct_kernels_keep_their_costliest_instructions_within_the_bound() {
        let mut detail = BoundedDetail::new(&Vec::from_iter(0..120));
        (0..120).for_each(|id| detail.take(&mut launch(id, &id.to_string(), 1000)));
        let held: usize = detail.kernels.values().map(|sums| sums.instructions.len()).sum();
        assert!(held == detail.held && held <= INSTRUCTIONS, "{held}");
        assert!(detail.kernels.values().all(|sums| sums.instructions.contains_key(&(999, String::new()))));
    }
}
