//! Kernels written by hand, for tests and experiments.
//!
//! ```
//! use warpclock_trace::synthetic::Synthetic;
//!
//! let kernel = Synthetic::new("scale").blocks(4).warps(2).build(|warp| {
//!     warp.load("LDG.E R4, [R2.64]", 0x1000 + 128 * warp.number(), 4);
//!     warp.repeat(100, |warp, _| warp.op("FFMA R4, R4, R5, R6"));
//! })?;
//! assert_eq!(kernel.launch.warp_instructions, 8 * 102);
//! let trace = warpclock_trace::MemoryTrace::from(kernel);
//! # Ok::<(), warpclock_base::Error>(())
//! ```
//!
//! Instructions are SASS. Each takes the next pc, an `EXIT` follows the last, and control bits are derived
//! from the registers unless [`Warp::control`] gives them.

use rustc_hash::FxHashMap;

use super::build::{Header, KernelBuilder, Known, Needs, Recorder, Site, Sites};
use super::isa::Control;
use super::{Kernel, Launch};
use warpclock_base::{Error, Result};

/// The generic address of the first block's shared memory.
pub const SHARED_BASE: u64 = 0x7e00_0000_0000;
/// The generic address of local memory.
pub const LOCAL_BASE: u64 = 0x7d00_0000_0000;

const INSTRUCTION_BYTES: u32 = 16;
/// How much is recorded before the builder takes it.
const PIECE_BYTES: usize = 1 << 20;

/// The shape of a kernel: at first one warp of sm_90 code, with 32 registers.
#[derive(Debug, Clone)]
pub struct Synthetic {
    /// For what has no method.
    pub launch: Launch,
}

impl Synthetic {
    /// A kernel with this name.
    pub fn new(name: &str) -> Self {
        let (grid, block, cluster) = ([1; 3], [32, 1, 1], [1; 3]);
        let (name, registers, architecture) = (name.into(), 32, 90);
        Self { launch: Launch { name, grid, block, cluster, registers, architecture, ..Launch::default() } }
    }

    /// Blocks in the grid.
    pub fn blocks(self, blocks: u32) -> Self {
        Self { launch: Launch { grid: [blocks, 1, 1], ..self.launch } }
    }

    /// Warps in a block.
    pub fn warps(self, warps: u32) -> Self {
        Self { launch: Launch { block: [warps.saturating_mul(32), 1, 1], ..self.launch } }
    }

    /// Blocks in a cluster.
    pub fn cluster(self, blocks: u32) -> Self {
        Self { launch: Launch { cluster: [blocks, 1, 1], ..self.launch } }
    }

    /// Shared memory for each block.
    pub fn shared_bytes(self, shared_bytes: u32) -> Self {
        Self { launch: Launch { shared_bytes, ..self.launch } }
    }

    /// Registers for each thread.
    pub fn registers(self, registers: u32) -> Self {
        Self { launch: Launch { registers, ..self.launch } }
    }

    /// The SM number of its code.
    pub fn architecture(self, architecture: u32) -> Self {
        Self { launch: Launch { architecture, ..self.launch } }
    }

    /// The handle of its stream.
    pub fn stream(self, stream: u64) -> Self {
        Self { launch: Launch { stream, ..self.launch } }
    }

    /// Calls `code` for each warp of each block.
    pub fn build(self, mut code: impl FnMut(&mut Warp)) -> Result<Kernel> {
        let header = Header { launch: self.launch.clone(), shared_base: SHARED_BASE, local_base: LOCAL_BASE };
        let (recorder, builder) = (Recorder::new(&header), KernelBuilder::new(header, &self.launch.name)?);
        let (sites, known, (block, index, pc, mask, control, fault)) = Default::default();
        let warps = self.launch.warps_per_block();
        let mut warp =
            Warp { recorder, builder, sites, known, warps, block, index, pc, mask, control, fault };
        let [width, height, _] = self.launch.grid.map(u64::from);
        for block in 0..self.launch.grid_blocks() {
            let position =
                [block % width, block / width % height, block / width / height].map(|at| at as u32);
            for index in 0..warps {
                (warp.block, warp.index, warp.pc, warp.mask) = (block, index, 0, u32::MAX);
                warp.recorder.switch(position, index);
                code(&mut warp);
                warp.lanes(u32::MAX).op("EXIT");
                warp.fault.take().map_or(Ok(()), Err)?;
            }
            warp.recorder.end_block(position);
        }
        warp.builder.feed(&warp.recorder)?;
        Ok(warp.builder.finish(&warp.sites)?.0)
    }
}

/// One warp, as its instructions are written.
pub struct Warp {
    recorder: Recorder,
    builder: KernelBuilder,
    sites: Sites,
    known: FxHashMap<u32, Vec<(Option<Control>, String, Known)>>,
    warps: u32,
    block: u64,
    index: u32,
    pc: u32,
    mask: u32,
    control: Option<Control>,
    fault: Option<Error>,
}

impl Warp {
    /// Its block's number in the grid.
    pub fn block(&self) -> u64 {
        self.block
    }

    /// Its number in its block.
    pub fn index(&self) -> u64 {
        self.index.into()
    }

    /// Its number in the grid.
    pub fn number(&self) -> u64 {
        self.block * u64::from(self.warps) + self.index()
    }

    /// The pc of its next instruction.
    pub fn pc(&self) -> u32 {
        self.pc
    }

    /// Goes on at `pc`. Warps that run different code should do so at different pcs.
    pub fn at(&mut self, pc: u32) -> &mut Self {
        self.pc = pc;
        self
    }

    /// Sets the lanes that execute the instructions from here on.
    pub fn lanes(&mut self, mask: u32) -> &mut Self {
        self.mask = mask;
        self
    }

    /// Gives the next instruction its control bits.
    pub fn control(&mut self, control: Control) -> &mut Self {
        self.control = Some(control);
        self
    }

    /// An instruction with no addresses. A `BAR` takes its barrier and thread count from its immediates.
    pub fn op(&mut self, sass: &str) {
        self.record(sass, |recorder, known, mask| match known.needs() {
            Needs::Barrier => recorder.traced_barrier(known, mask, &[]),
            _ => recorder.plain(known, mask),
        });
    }

    /// A load, in which lane i reads at `address + i * stride`.
    pub fn load(&mut self, sass: &str, address: u64, stride: u64) {
        self.access(sass, |lane| address + lane * stride);
    }

    /// A store or an atomic, in which lane i writes at `address + i * stride`.
    pub fn store(&mut self, sass: &str, address: u64, stride: u64) {
        self.load(sass, address, stride);
    }

    /// Any access, with the address of each lane.
    pub fn access(&mut self, sass: &str, mut address: impl FnMut(u64) -> u64) {
        let addresses = std::array::from_fn(|lane| address(lane as u64));
        self.record(sass, |recorder, known, mask| recorder.access(known, mask, &addresses));
    }

    /// A loop: each round has the same pcs, and the round's number. No branch is added.
    pub fn repeat(&mut self, rounds: u64, mut body: impl FnMut(&mut Self, u64)) {
        let start = self.pc;
        (0..rounds).for_each(|round| body(self.at(start), round));
    }

    /// Any other instruction: `record` is given its site and lanes, and calls one method of the recorder.
    pub fn record(&mut self, sass: &str, record: impl FnOnce(&mut Recorder, &Known, u32)) {
        match self.site(sass) {
            Ok(known) => record(&mut self.recorder, &known, self.mask),
            Err(cause) => _ = self.fault.get_or_insert(Error::file(self.builder.path(), cause)),
        }
        self.pc = self.pc.wrapping_add(INSTRUCTION_BYTES);
        if self.recorder.bytes() > PIECE_BYTES {
            self.fault = self.fault.take().or(self.builder.feed(&self.recorder).err());
            self.recorder.clear();
        }
    }

    fn site(&mut self, sass: &str) -> std::result::Result<Known, String> {
        let control = self.control.take();
        let here = self.known.entry(self.pc).or_default();
        if let Some((.., known)) = here.iter().find(|(bits, text, _)| *bits == control && text == sass) {
            return Ok(*known);
        }
        let known = self.sites.add(Site { control, ..Site::from_sass(self.pc, sass, None)? })?;
        here.push((control, sass.into(), known));
        Ok(known)
    }
}
