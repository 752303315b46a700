//! A kernel, decoded once for all its launches.

use std::sync::{Arc, OnceLock};

use warpclock_trace::SourceFile;
use warpclock_trace::build::{Known, Site, Sites};

use super::decoder::Layout;
use super::listing::{Listing, Symbols};
use super::{Decoder, Line, operand};
use crate::device::ops::{self, Control, Step};
use crate::device::registers::{Condition, Constant};

pub(in crate::device) const INSTRUCTION_BYTES: u32 = 16;
/// The most instructions in a loop that is taken for a possible wait.
const POLLING_LOOP: usize = 12;
/// The text of a larger source file is left out of the trace.
const SOURCE_BYTES: u64 = 1 << 20;

pub(in crate::device) struct Instruction {
    pub guard: Condition,
    pub step: Step,
    /// Its name in the trace, from its first recorded execution on.
    site: OnceLock<Known>,
}

/// A kernel's code, with its copies of the functions that it calls.
pub struct Function {
    pub(in crate::device) name: String,
    pub(in crate::device) instructions: Vec<Instruction>,
    pub(in crate::device) constants: Vec<Constant>,
    /// The rows of a warp's register file.
    pub(in crate::device) rows: usize,
    listing: Listing,
    files: Vec<OnceLock<Arc<SourceFile>>>,
    sites: Sites,
}

impl Function {
    /// Decodes the kernel with this mangled name from the output of `nvdisasm -c -hex -gi`. An instruction
    /// that is not supported is an error only when a thread executes it.
    ///
    /// Relocatable code is linked with the listing's device functions. `symbols` gives the address of each
    /// variable that it names, and of each function [`Device::external`](crate::device::Device::external).
    pub fn decode(listing: &str, name: &str, symbols: Symbols) -> Result<Self, String> {
        let listing = Listing::parse(listing, name, symbols)?;
        let (mut layout, mut collective) = (Layout::default(), None);
        let mut instructions = Vec::with_capacity(listing.lines.len());
        for (line, may_poll) in listing.lines.iter().zip(short_loops(&listing.lines)) {
            let mut decoder = Decoder::new(line, listing.architecture, &mut layout);
            decoder.pc = instructions.len() as u32 * INSTRUCTION_BYTES;
            (decoder.may_poll, decoder.collective) = (may_poll, collective);
            let step = ops::decode(&mut decoder).filter(|_| decoder.is_finished());
            collective = decoder.collective;
            let (guard, step) = Decoder::guard(line.parts().0)
                .zip(step)
                .unwrap_or((Condition::TRUE, Step::Control(Control::Unsupported)));
            instructions.push(Instruction { guard, step, site: OnceLock::new() });
        }
        Ok(Self {
            name: name.into(),
            instructions,
            rows: layout.rows(),
            constants: layout.constants,
            files: listing.files.iter().map(|_| OnceLock::new()).collect(),
            listing,
            sites: Sites::default(),
        })
    }

    /// The SM version that it was compiled for, such as 90.
    pub fn architecture(&self) -> u32 {
        self.listing.architecture
    }

    /// The instructions that its recorded launches have executed, for the trace builder.
    pub fn sites(&self) -> &Sites {
        &self.sites
    }

    /// The text of each instruction that would stop a launch.
    pub fn unsupported(&self) -> impl Iterator<Item = &str> {
        let all = self.instructions.iter().zip(&self.listing.lines);
        all.filter(|(instruction, _)| matches!(instruction.step, Step::Control(Control::Unsupported)))
            .map(|(_, line)| &*line.text)
    }

    /// Where the function that was linked in under this address starts.
    pub(in crate::device) fn entry(&self, address: u64) -> Option<u64> {
        self.listing.entries.get(&address).copied()
    }

    pub(in crate::device) fn line(&self, index: usize) -> Option<&Line> {
        self.listing.lines.get(index)
    }

    /// Where an instruction is, for a message.
    pub(in crate::device) fn place(&self, index: usize) -> String {
        let pc = index * INSTRUCTION_BYTES as usize;
        match self.line(index).and_then(|line| line.source) {
            Some((file, line)) => format!("{}:{line}", self.listing.files[file]),
            None => format!("pc {pc:#x} (compile with -lineinfo for the source line)"),
        }
    }

    #[inline]
    pub(in crate::device) fn site<'a>(&self, index: usize, of: &'a Instruction) -> Result<&'a Known, String> {
        of.site.get().map_or_else(|| self.add_site(index).map(|known| of.site.get_or_init(|| known)), Ok)
    }

    #[cold]
    fn add_site(&self, index: usize) -> Result<Known, String> {
        let line = &self.listing.lines[index];
        let site = Site::from_sass(index as u32 * INSTRUCTION_BYTES, &line.text, Some(line.control()))?;
        let file =
            line.source.map(|(file, _)| self.files[file].get_or_init(|| read(&self.listing.files[file])));
        self.sites.add(Site { line: line.source.map_or(0, |(_, line)| line), file: file.cloned(), ..site })
    }
}

fn read(path: &str) -> Arc<SourceFile> {
    let fits = std::fs::metadata(path).is_ok_and(|file| file.is_file() && file.len() <= SOURCE_BYTES);
    let text = fits.then(|| std::fs::read(path).ok()).flatten();
    Arc::new(SourceFile { path: path.into(), text: text.map(|bytes| String::from_utf8_lossy(&bytes).into()) })
}

/// For each instruction, whether it is in a short loop that stores nothing. A volatile load of shared
/// memory looks like any other, so this is what tells that it may be a poll.
fn short_loops(lines: &[Line]) -> Vec<bool> {
    let mut inside = vec![false; lines.len()];
    for (end, line) in lines.iter().enumerate() {
        let (_, opcode, operands) = line.parts();
        if opcode.starts_with("BRA")
            && let Some(target) = operands.rsplit(' ').next().and_then(operand::integer)
            && let start = (target / u64::from(INSTRUCTION_BYTES)) as usize
            && end.checked_sub(start).is_some_and(|length| length < POLLING_LOOP)
            && !lines[start..end].iter().any(|line| line.parts().1.starts_with("ST"))
        {
            inside[start..end].fill(true);
        }
    }
    inside
}
