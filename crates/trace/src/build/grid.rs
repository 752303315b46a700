//! The blocks of a kernel: those still being read, and where the finished ones are stored.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use super::output::Output;
use super::warp::{Warp, Whose};
use crate::blocks::{BlockChunk, Span};
use crate::build::mark::Membership;
use crate::launch::linear;
use crate::{Launch, limits};

/// In a raw trace, blocks that have exited wait until they have this many warps between them. That puts
/// them back in order, and forgives an `EXIT` that only seemed to end its lanes.
const WAITING_WARPS: usize = 4096;

#[derive(Default)]
struct Block {
    position: [u32; 3],
    number: u64,
    rank: Option<u8>,
    warps: Vec<Warp>,
    /// A bit for each warp whose lanes have all exited.
    exited: u32,
}

/// Where a finished block is.
#[derive(Clone, Copy)]
struct Place {
    /// Its number in the grid, x fastest; later, in dispatch order.
    number: u64,
    /// Which chunk of blocks, in their own order.
    chunk: u32,
    slot: u32,
}

pub(super) struct Grid {
    launch: Launch,
    /// Open blocks and spare ones, whose buffers are reused.
    blocks: Vec<Block>,
    spare: Vec<usize>,
    open: FxHashMap<u64, usize>,
    /// The numbers of open blocks that have exited, and at the end of all that are open.
    waiting: BTreeSet<u64>,
    current: usize,
    warp: usize,
    filling: BlockChunk,
    /// The chunk number of each chunk of blocks.
    chunks: Vec<u32>,
    places: Vec<Place>,
    /// The line of the first replay region with no wait in it.
    pub replay_without_wait: Option<u64>,
}

fn position(number: u64, shape: [u32; 3]) -> [u32; 3] {
    let [width, height, _] = shape.map(u64::from);
    [number % width, number / width % height, number / width / height].map(|at| at as u32)
}

fn show([x, y, z]: [u32; 3]) -> String {
    format!("({x},{y},{z})")
}

impl Grid {
    pub fn new(launch: Launch) -> Self {
        Self {
            launch,
            blocks: Vec::new(),
            spare: Vec::new(),
            open: FxHashMap::default(),
            waiting: BTreeSet::new(),
            current: 0,
            warp: 0,
            filling: BlockChunk::default(),
            chunks: Vec::new(),
            places: Vec::new(),
            replay_without_wait: None,
        }
    }

    pub fn select_block(&mut self, position: [u32; 3]) -> Result<(), String> {
        let grid = self.launch.grid;
        if (0..3).any(|axis| position[axis] >= grid[axis]) {
            return Err(format!("block {} is outside the grid of {}", show(position), show(grid)));
        }
        self.current = *self.open.entry(linear(position, grid)).or_insert_with(|| {
            let index = self.spare.pop().unwrap_or(self.blocks.len());
            if index == self.blocks.len() {
                let warps = (0..self.launch.warps_per_block()).map(|_| Warp::default()).collect();
                self.blocks.push(Block { warps, ..Block::default() });
            }
            let block = &mut self.blocks[index];
            (block.position, block.number) = (position, linear(position, grid));
            (block.rank, block.exited) = (None, 0);
            index
        });
        Ok(())
    }

    /// No format gives the cluster's shape: it is the smallest that holds every position.
    pub fn set_cluster_position(&mut self, position: [u32; 3]) -> Result<(), String> {
        if (0..3).all(|axis| position[axis] < self.launch.cluster[axis]) {
            return Ok(());
        }
        self.launch.cluster =
            [0, 1, 2].map(|axis| self.launch.cluster[axis].max(position[axis].saturating_add(1)));
        self.launch.check()
    }

    pub fn set_rank(&mut self, rank: u32) -> Result<(), String> {
        if u64::from(rank) >= limits::CLUSTER_BLOCKS {
            return Err(format!(
                "rank {rank} is outside the limit of {} blocks a cluster",
                limits::CLUSTER_BLOCKS
            ));
        }
        self.blocks[self.current].rank = Some(rank as u8);
        Ok(())
    }

    pub fn select_warp(&mut self, warp: u32) -> Result<(), String> {
        self.warp = warp as usize;
        if self.warp >= self.blocks[self.current].warps.len() {
            return Err(format!("a block of {} threads has no warp {warp}", show(self.launch.block)));
        }
        Ok(())
    }

    /// Moves to any warp of a raw trace.
    #[inline]
    pub fn switch(
        &mut self,
        block: [u32; 3],
        warp: u32,
        cluster: Option<Membership>,
        output: &mut Output,
    ) -> Result<(), String> {
        self.note_exit(output);
        self.select_block(block)?;
        if let Some(cluster) = cluster {
            self.set_cluster_position(cluster.position)?;
            self.set_rank(cluster.rank)?;
        }
        self.select_warp(warp)
    }

    /// Stores a block of a raw trace that is known to have ended.
    pub fn retire(&mut self, block: [u32; 3], output: &mut Output) -> Result<(), String> {
        self.note_exit(output);
        let number = linear(block, self.launch.grid);
        self.waiting.remove(&number);
        // One that has exited may have been stored already.
        if self.open.contains_key(&number) {
            self.select_block(block)?;
            self.close_block(output);
        }
        Ok(())
    }

    /// If the current warp was the last of its block to exit, lets the block be stored.
    #[inline]
    fn note_exit(&mut self, output: &mut Output) {
        let Some(block) = self.blocks.get_mut(self.current) else { return };
        let threads = || self.launch.block.iter().product::<u32>() - 32 * self.warp as u32;
        let exited = block.warps[self.warp].exited;
        if exited == 0 || exited.count_ones() < threads().min(32) {
            return;
        }
        block.exited |= 1 << self.warp;
        let warps = block.warps.len();
        if block.exited.count_ones() as usize == warps {
            let number = block.number;
            if self.waiting.len() * warps >= WAITING_WARPS {
                self.close_first(output);
            }
            if self.open.contains_key(&number) {
                self.waiting.insert(number);
            }
        }
    }

    /// At the end of a raw trace, whether any block has lanes that have not exited.
    pub fn has_unfinished_blocks(&mut self, output: &mut Output) -> bool {
        self.note_exit(output);
        self.open.len() > self.waiting.len()
    }

    /// The current block and warp, to start a message with.
    pub fn whereabouts(&self) -> String {
        let block = self.blocks.get(self.current);
        block.map_or(String::new(), |block| {
            format!("at or after block {}, warp {}: ", show(block.position), self.warp)
        })
    }

    /// The current warp, and where it is.
    #[inline]
    pub fn current(&mut self) -> (&mut Warp, Whose) {
        let block = &mut self.blocks[self.current];
        (&mut block.warps[self.warp], Whose { block: block.number, warp: self.warp as u8, rank: block.rank })
    }

    /// Stores the first block that waits or, if none does, that is open. False if there is none.
    pub fn close_first(&mut self, output: &mut Output) -> bool {
        if self.waiting.is_empty() {
            self.waiting.extend(self.open.keys());
        }
        let Some(number) = self.waiting.pop_first() else { return false };
        self.current = self.open[&number];
        self.close_block(output);
        true
    }

    pub fn close_block(&mut self, output: &mut Output) {
        let block = &mut self.blocks[self.current];
        let (number, rank) = (block.number, block.rank);
        for (index, warp) in (0..).zip(&mut block.warps) {
            let unawaited = warp.finish(Whose { block: number, warp: index, rank }, output);
            self.replay_without_wait = self.replay_without_wait.or(unawaited);
        }
        let slot = self.filling.push(block.position, block.warps.iter().map(|warp| warp.segments.stored()));
        self.places.push(Place { number, chunk: self.chunks.len() as u32, slot });
        block.warps.iter_mut().for_each(Warp::reset);
        self.open.remove(&number);
        self.spare.push(self.current);
        if self.filling.is_full() {
            self.chunks.push(output.chunk(self.filling.take()));
        }
    }

    /// Adds an empty block for each that a cluster lacks, as tracers leave those out.
    fn complete_clusters(&mut self, output: &mut Output) -> Result<(), String> {
        let Launch { grid, cluster, .. } = self.launch;
        if (0..3).any(|axis| grid[axis] % cluster[axis] != 0) {
            return Err(format!("clusters of {} do not divide the grid of {}", show(cluster), show(grid)));
        }
        self.places.sort_unstable_by_key(|place| place.number);
        if let Some([twice, _]) = self.places.windows(2).find(|pair| pair[0].number == pair[1].number) {
            return Err(format!("block {} appears again after its end", show(position(twice.number, grid))));
        }
        let mut missing = BTreeSet::new();
        for place in self.places.iter().filter(|_| cluster != [1; 3]) {
            let at = position(place.number, grid);
            for rank in 0..self.launch.cluster_size() {
                let within = position(rank.into(), cluster);
                let number =
                    linear([0, 1, 2].map(|axis| at[axis] - at[axis] % cluster[axis] + within[axis]), grid);
                if self.places.binary_search_by_key(&number, |place| place.number).is_err() {
                    missing.insert(number);
                }
            }
        }
        for number in missing {
            self.select_block(position(number, grid))?;
            self.close_block(output);
        }
        Ok(())
    }

    /// Puts the blocks, all closed by now, in dispatch order.
    pub fn finish(mut self, output: &mut Output) -> Result<(Launch, Vec<Span>), String> {
        self.complete_clusters(output)?;
        if self.filling.size() > 0 {
            self.chunks.push(output.chunk(self.filling.take()));
        }
        let Launch { grid, cluster, .. } = self.launch;
        let clusters = [0, 1, 2].map(|axis| grid[axis] / cluster[axis]);
        for place in self.places.iter_mut().filter(|_| cluster != [1; 3]) {
            let at = position(place.number, grid);
            let first = linear([0, 1, 2].map(|axis| at[axis] / cluster[axis]), clusters);
            let rank = linear([0, 1, 2].map(|axis| at[axis] % cluster[axis]), cluster);
            place.number = first * u64::from(self.launch.cluster_size()) + rank;
        }
        self.places.sort_unstable_by_key(|place| place.number);
        let mut end = 0;
        let spans = self.places.chunk_by(|a, b| a.chunk == b.chunk && a.slot + 1 == b.slot).map(|places| {
            end += places.len() as u64;
            let Place { chunk, slot, .. } = places[0];
            Span { end, length: places.len() as u32, chunk: self.chunks[chunk as usize], slot }
        });
        let spans = spans.collect();
        Ok((self.launch, spans))
    }
}
