//! The one builder that every outside format feeds: from executed instructions to a [`Kernel`].

mod code;
mod grid;
mod grouping;
mod paths;
mod repeats;
mod warp;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use grid::Grid;
use grouping::Grouping;
use paths::Paths;

use super::batch::{Batch, Mark, Record};
use super::coalesce::Windows;
use super::listing::Listing;
use super::notes::{Findings, Topic};
use super::pipeline::Chunks;
use super::site::Site;
use warpclock_base::{Error, Result};
use warpclock_trace::blocks::Blocks;
use warpclock_trace::chunk::seal;
use warpclock_trace::isa::ARCHITECTURES;
use warpclock_trace::{Kernel, Launch, Operand, limits};

/// The first generation with clusters.
const HOPPER: u32 = 90;

/// What a format says of a launch before its instructions.
#[derive(Debug, Clone)]
pub(super) struct Header {
    pub launch: Launch,
    pub shared_base: u64,
    pub local_base: u64,
}

impl Header {
    pub fn windows(&self) -> Windows {
        let ranks = if self.launch.architecture >= HOPPER { limits::CLUSTER_BLOCKS } else { 1 };
        Windows { shared: self.shared_base, local: self.local_base, ranks }
    }
}

/// What all the warps of a kernel add to.
struct Output {
    paths: Paths,
    /// The contents of the chunks completed since they were last taken, and how many came before.
    complete: Vec<Vec<u8>>,
    taken: u32,
    warp_instructions: u64,
    thread_instructions: u64,
}

impl Output {
    /// Adds a chunk, and returns its number.
    fn chunk(&mut self, contents: Vec<u8>) -> u32 {
        self.complete.push(contents);
        self.taken + self.complete.len() as u32 - 1
    }

    fn take_chunks(&mut self) -> Vec<Vec<u8>> {
        self.taken += self.complete.len() as u32;
        std::mem::take(&mut self.complete)
    }
}

pub(super) struct Builder {
    path: PathBuf,
    /// The line at which the next batch starts, and whether the format has lines for messages to name.
    line: u64,
    has_lines: bool,
    grouping: Grouping,
    grid: Grid,
    output: Output,
    findings: Findings,
}

/// A kernel whose streams are complete.
pub(super) struct Built {
    path: PathBuf,
    launch: Launch,
    blocks: Blocks,
    paths: Paths,
    findings: Findings,
}

impl Builder {
    /// `header` must have passed [`Launch::check`].
    pub fn new(header: Header, path: &Path, line: Option<u64>) -> Self {
        let architecture = header.launch.architecture;
        let mut findings = Findings::default();
        if !ARCHITECTURES.contains(&architecture) {
            findings.raise(Topic::UnknownGeneration, || format!("sm_{architecture} is not a known GPU"));
        }
        let paths = Paths::new(architecture);
        let output =
            Output { paths, complete: Vec::new(), taken: 0, warp_instructions: 0, thread_instructions: 0 };
        let grid = Grid::new(header.launch);
        Self {
            path: path.into(),
            line: line.unwrap_or(0),
            has_lines: line.is_some(),
            grouping: Grouping::default(),
            grid,
            output,
            findings,
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    fn fault(&self, line: u64, cause: String) -> Error {
        if self.has_lines {
            Error::at(&self.path, line, cause)
        } else {
            Error::file(&self.path, format_args!("{}{cause}", self.grid.whereabouts()))
        }
    }

    fn raise(&mut self, topic: Topic, line: u64) {
        let place =
            |line| if self.has_lines { format!("{}:{line}", name(&self.path)) } else { name(&self.path) };
        self.findings.raise(topic, || place(line));
    }

    /// Takes the next batch, and returns the contents of the chunks that it completes.
    pub fn feed(&mut self, batch: &Batch) -> Result<Vec<Vec<u8>>> {
        let (mut done, mut operands, mut line) = (0, &batch.operands[..], self.line);
        for &(records, offset, mark) in &batch.marks {
            self.instructions(&batch.records[done..records], &mut operands, line)?;
            (done, line) = (records, self.line + offset);
            self.mark(mark, line).map_err(|cause| self.fault(line, cause))?;
            line += 1;
        }
        self.instructions(&batch.records[done..], &mut operands, line)?;
        if let Some(cause) = &batch.fault {
            return Err(self.fault(self.line + batch.lines, cause.clone()));
        }
        for &(topic, offset) in &batch.doubts {
            self.raise(topic, self.line + offset);
        }
        self.line += batch.lines;
        Ok(self.output.take_chunks())
    }

    fn instructions(&mut self, records: &[Record], operands: &mut &[Operand], line: u64) -> Result<()> {
        if records.is_empty() {
            return Ok(());
        }
        self.grouping.count(records.len()).map_err(|cause| self.fault(line, cause))?;
        self.grid.extend(records, operands, &mut self.output);
        Ok(())
    }

    fn mark(&mut self, mark: Mark, line: u64) -> std::result::Result<(), String> {
        self.grouping.check(mark)?;
        match mark {
            Mark::BeginBlock | Mark::Length(_) => {}
            Mark::Block(position) => self.grid.select_block(position)?,
            Mark::ClusterPosition(position) => self.grid.set_cluster_position(position)?,
            Mark::ClusterRank(rank) => self.grid.set_rank(rank)?,
            Mark::Warp(warp) => self.grid.select_warp(warp)?,
            Mark::EndBlock => self.grid.close_block(&mut self.output),
            Mark::Switch { block, warp, cluster } => {
                self.grid.switch(block, warp, cluster, &mut self.output)?
            }
            Mark::ReplayStart => self.grid.warp().begin_replay(line),
            Mark::ReplayEnd => self.grid.warp().end_replay(),
        }
        Ok(())
    }

    /// Ends the streams, and stores the rest of their chunks after `chunks`.
    pub fn finish(mut self, mut chunks: Chunks) -> Result<Built> {
        self.grouping.end().map_err(|cause| self.fault(self.line.saturating_sub(1), cause))?;
        let path = self.path.clone();
        let mut store = |output: &mut Output| {
            let mut sealed = output.take_chunks().into_iter().map(|contents| seal(&contents));
            sealed.try_for_each(|chunk| chunks.append(&chunk.map_err(|error| Error::file(&path, error))?))
        };
        if self.grid.has_unfinished_blocks(&mut self.output) {
            self.findings.raise(Topic::UnfinishedBlocks, || name(&path));
        }
        while self.grid.close_first(&mut self.output) {
            store(&mut self.output)?;
        }
        if let Some(line) = self.grid.replay_without_wait {
            self.raise(Topic::ReplayWithoutWait, line);
        }
        let (mut launch, spans) =
            self.grid.finish(&mut self.output).map_err(|cause| Error::file(&path, cause))?;
        store(&mut self.output)?;
        let blocks = Blocks::new(chunks.store, &chunks.sizes, spans);
        launch.blocks = blocks.count();
        if launch.blocks < launch.grid_blocks() {
            let place =
                || format!("{} has {} of its {} blocks", name(&path), launch.blocks, launch.grid_blocks());
            self.findings.raise(Topic::MissingBlocks, place);
        }
        launch.warp_instructions = self.output.warp_instructions;
        launch.thread_instructions = self.output.thread_instructions;
        Ok(Built { path, launch, blocks, paths: self.output.paths, findings: self.findings })
    }
}

impl Built {
    /// Lays out the static code, and gives it control bits.
    pub fn into_kernel(self, sites: &[Arc<Site>], listing: &Listing) -> Result<(Kernel, Findings)> {
        let Self { path, launch, blocks, paths, mut findings } = self;
        let layout = code::Layout::new(&paths, sites).map_err(|cause| Error::file(&path, cause))?;
        let code = layout.instructions(&paths, &launch, listing, &name(&path), &mut findings)?;
        Ok((Kernel { launch, path, code, stretches: layout.stretches, blocks }, findings))
    }
}

/// Notes are stored in the `.wct`, so they name a file without its folder.
fn name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into()
}
