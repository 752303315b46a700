//! Takes a kernel's recorded pieces in order, and makes a [`Kernel`] of them.

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use rustc_hash::FxHashMap;

use super::coalesce::Windows;
use super::code::{self, ListedFunction, Seen};
use super::findings::{Findings, Topic};
use super::flag_log::FlagLog;
use super::grid::Grid;
use super::grouping::Grouping;
use super::layout::Layout;
use super::mark::Mark;
use super::output::Output;
use super::paths::Paths;
use super::record::{Item, Items, Record};
use super::recorder::{Between, Recorder};
use super::role::Role;
use super::site::Sites;
use crate::blocks::Blocks;
use crate::chunk::{Chunk, Chunks};
use crate::isa::ARCHITECTURES;
use crate::{ConstantReads, Kernel, Launch, limits};
use warpclock_base::{Error, Result};

/// The first generation with clusters.
const HOPPER: u32 = 90;

/// How much of a kernel's streams may be kept uncompressed.
const PLAIN_BYTES: usize = 48 << 20;

/// What is known of a launch before its instructions.
#[derive(Debug, Clone, PartialEq)]
pub struct Header {
    /// Its counts are left to the builder.
    pub launch: Launch,
    /// The generic address of the first block's shared memory.
    pub shared_base: u64,
    /// The generic address of local memory, or 0 if it is not known.
    pub local_base: u64,
}

impl Header {
    pub(super) fn windows(&self) -> Windows {
        let ranks = if self.launch.architecture >= HOPPER { limits::CLUSTER_BLOCKS } else { 1 };
        Windows { shared: self.shared_base, local: self.local_base, ranks }
    }
}

/// Builds one launch.
pub struct KernelBuilder {
    path: PathBuf,
    /// The line at which the next piece starts, and whether the format has lines for messages to name.
    line: u64,
    has_lines: bool,
    grouping: Grouping,
    grid: Grid,
    output: Output,
    chunks: Chunks,
    constants: FxHashMap<u32, ConstantReads>,
    findings: Findings,
    scratch: Items,
}

/// A kernel whose streams are complete.
pub struct Built {
    path: PathBuf,
    launch: Launch,
    blocks: Blocks,
    paths: Paths,
    flags: FlagLog,
    constants: FxHashMap<u32, ConstantReads>,
    findings: Findings,
}

impl KernelBuilder {
    /// `path` is what messages name. Fails if no GPU could run a launch of this shape.
    pub fn new(header: Header, path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        header.launch.check().map_err(|cause| Error::file(path, cause))?;
        let architecture = header.launch.architecture;
        let mut findings = Findings::default();
        if !ARCHITECTURES.contains(&architecture) {
            findings.raise(Topic::UnknownGeneration, || format!("sm_{architecture} is not a known GPU"));
        }
        let output = Output::new(architecture);
        let grid = Grid::new(header.launch);
        let (grouping, chunks, constants, scratch) = Default::default();
        let (path, line, has_lines) = (path.into(), 0, false);
        Ok(Self { path, line, has_lines, grouping, grid, output, chunks, constants, findings, scratch })
    }

    /// Makes messages name lines, the first piece's first being `line`.
    pub fn at_line(self, line: u64) -> Self {
        Self { line, has_lines: true, ..self }
    }

    /// Leaves the kernel's first chunks uncompressed, which is quicker if it is not going to a file.
    pub fn for_one_reading(mut self) -> Self {
        self.output.room = PLAIN_BYTES;
        self
    }

    /// What messages name.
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

    /// Takes the next piece.
    pub fn feed(&mut self, piece: &Recorder) -> Result<()> {
        self.absorb(piece)?.into_iter().try_for_each(|chunk| self.chunks.append(chunk))
    }

    /// Takes the next piece, and leaves the chunks that it completes to the caller, who can seal them on
    /// another thread, and hands them all to [`KernelBuilder::end`].
    pub fn absorb(&mut self, piece: &Recorder) -> Result<Vec<Chunk>> {
        absorb(self, piece)
    }

    #[inline(always)]
    fn take_in(&mut self, piece: &Recorder) -> Result<Vec<Chunk>> {
        let (mut done, mut items, mut line) = (0, &piece.items.all[..], self.line);
        let mut picks = (&piece.phrases.picks[..], &piece.phrases.masks[..]);
        for &(records, between) in &piece.between {
            self.instructions(&piece.records[done..records], &mut items, &piece.items.encoded, line)?;
            done = records;
            match between {
                Between::Mark(offset, mark) => {
                    line = self.line + offset;
                    self.mark(mark, line).map_err(|cause| self.fault(line, cause))?;
                    line += 1;
                }
                Between::Phrase(phrase, start, end) => {
                    self.grouping.count(end - start).map_err(|cause| self.fault(line, cause))?;
                    let (said, (warp, whose)) =
                        (piece.phrases.said(phrase, start..end, &mut picks), self.grid.current());
                    warp.extend_said(&said, &mut self.scratch, whose, &mut self.output);
                }
            }
        }
        self.instructions(&piece.records[done..], &mut items, &piece.items.encoded, line)?;
        if let Some(cause) = &piece.fault {
            return Err(self.fault(self.line + piece.lines, cause.clone()));
        }
        for &(topic, offset) in &piece.doubts {
            self.raise(topic, self.line + offset);
        }
        piece.constants.iter().for_each(|(&site, reads)| reads.add_to(&mut self.constants, site));
        self.line += piece.lines;
        Ok(self.output.take_chunks())
    }

    #[inline(always)]
    fn instructions(
        &mut self,
        records: &[Record],
        items: &mut &[Item],
        encoded: &[u8],
        line: u64,
    ) -> Result<()> {
        if records.is_empty() {
            return Ok(());
        }
        self.grouping.count(records.len()).map_err(|cause| self.fault(line, cause))?;
        let (warp, whose) = self.grid.current();
        warp.extend(records, items, encoded, whose, &mut self.output);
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
            Mark::Retire(block) => self.grid.retire(block, &mut self.output)?,
            Mark::ReplayStart => self.grid.current().0.begin_replay(line),
            Mark::ReplayEnd => self.grid.current().0.end_replay(),
        }
        Ok(())
    }

    /// The kernel that was [fed](KernelBuilder::feed), and what is doubtful about it.
    pub fn finish(mut self, sites: &Sites) -> Result<(Kernel, Findings)> {
        let chunks = std::mem::take(&mut self.chunks);
        self.end(chunks)?.into_kernel(sites, None::<std::iter::Empty<_>>)
    }

    /// Ends the streams, and stores the rest of their chunks after `chunks`.
    pub fn end(mut self, mut chunks: Chunks) -> Result<Built> {
        self.grouping.end().map_err(|cause| self.fault(self.line.saturating_sub(1), cause))?;
        let path = self.path.clone();
        let mut store =
            |output: &mut Output| output.take_chunks().into_iter().try_for_each(|it| chunks.append(it));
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
        let blocks = Blocks::new(chunks, spans);
        launch.blocks = blocks.count();
        if launch.blocks == 0 {
            self.findings.raise(Topic::NoBlocks, || name(&path));
        } else if launch.blocks < launch.grid_blocks() {
            let place =
                || format!("{} has {} of its {} blocks", name(&path), launch.blocks, launch.grid_blocks());
            self.findings.raise(Topic::MissingBlocks, place);
        }
        launch.warp_instructions = self.output.warp_instructions;
        launch.thread_instructions = self.output.thread_instructions();
        if self.output.flags.overflowed {
            self.findings.raise(Topic::TooManyFlags, || name(&path));
        }
        let Self { output: Output { paths, flags, .. }, constants, findings, .. } = self;
        Ok(Built { path, launch, blocks, paths, flags, constants, findings })
    }
}

#[multiversion::multiversion(targets("x86_64+avx2+bmi1+bmi2+lzcnt+popcnt"))]
fn absorb(builder: &mut KernelBuilder, piece: &Recorder) -> Result<Vec<Chunk>> {
    builder.take_in(piece)
}

impl Built {
    /// Lays out the static code. Control bits that the sites lack come from the first of a listing's
    /// `functions` that fits, or are derived.
    pub fn into_kernel<'a>(
        self,
        sites: &Sites,
        functions: Option<impl Iterator<Item = Result<&'a ListedFunction>>>,
    ) -> Result<(Kernel, Findings)> {
        let (Self { path, launch, blocks, paths, flags, constants, mut findings }, sites) =
            (self, sites.by_number());
        let layout = Layout::new(&paths, &sites).map_err(|cause| Error::file(&path, cause))?;
        let mut code = Vec::from_iter(layout.sites.iter().map(|&site| Cow::Borrowed(&*sites[site as usize])));
        if let Some(functions) = functions
            && let Some(topic) = code::apply_listing(&mut code, &layout, functions)?
        {
            findings.raise(topic, || name(&path));
        }
        let (code, seen) =
            (Vec::from_iter(code.iter().map(|site| &**site)), Seen { paths: &paths, constants: &constants });
        let mut code = code::instructions(&code, &layout, seen, launch.architecture, &mut findings);
        let flags = flags.finish(&sites);
        for (instruction, &site) in code.iter_mut().zip(&layout.sites).filter(|_| !flags.is_empty()) {
            instruction.reaches_flags = Role::of(&sites[site as usize]).reaches_flags();
        }
        Ok((
            Kernel { launch, path, code, stretches: layout.stretches, flags: flags.into(), blocks },
            findings,
        ))
    }
}

/// Notes are stored in the `.wct`, so they name a file without its folder.
fn name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into()
}
