//! Writes small traces from their lines, and reads back what was imported.

use std::path::{Path, PathBuf};

use warpclock::import::{ImportOptions, open};
use warpclock::isa::Control;
use warpclock::trace::stream::{Footprint, Line, Region};
use warpclock::trace::{Kernel, Operand};

use crate::common::{Scratch, checkout};

pub const SHARED: u64 = 0x7e00_0000_0000;
pub const LOCAL: u64 = 0x7d00_0000_0000;
pub const EXIT: &str = "ffffffff 0 EXIT 0 0 0";

pub fn fixture(name: &str) -> PathBuf {
    checkout("tests/import/fixtures").join(name)
}

/// Twelve lines, for a kernel named `test`.
pub fn header(grid: &str, threads: u32) -> String {
    format!(
        "-kernel name = test\n-kernel id = 1\n-grid dim = ({grid})\n-block dim = ({threads},1,1)\n-shmem = 0\n\
         -nregs = 32\n-binary version = 90\n-shmem base_addr = {SHARED:#x}\n-local mem base_addr = {LOCAL:#x}\n\
         -accelsim tracer version = 5\n#traces format\n\n"
    )
}

/// A block of one warp. Its first instruction is on its fifth line, after those of `cluster`.
pub fn block(position: &str, cluster: &str, lines: &str) -> String {
    let count = lines.lines().count();
    format!(
        "#BEGIN_TB\nthread block = {position}\n{cluster}warp = 0\ninsts = {count}\n{}\n#END_TB\n",
        lines.trim_end()
    )
}

/// A kernel of one warp, whose first instruction is on line 17.
pub fn one_warp(lines: &str) -> String {
    header("1,1,1", 32) + &block("0,0,0", "", lines)
}

/// Gives instructions consecutive pcs.
pub fn numbered(instructions: &[impl AsRef<str>]) -> String {
    instructions
        .iter()
        .enumerate()
        .map(|(index, line)| format!("{:04x} {}\n", 16 * index, line.as_ref()))
        .collect()
}

/// An executed instruction: its block, warp, pc and operands.
pub type Step = (u64, u32, u32, Vec<Operand>);

/// A trace's first kernel, and its notes.
pub struct Imported {
    pub kernel: Kernel,
    pub notes: Vec<String>,
}

impl Imported {
    pub fn open(path: &Path, options: &ImportOptions) -> warpclock::Result<Self> {
        let trace = open(path, options)?;
        Ok(Self { kernel: trace.kernel(0)?, notes: trace.notes() })
    }

    pub fn file(path: &Path) -> Self {
        Self::open(path, &ImportOptions::default()).unwrap()
    }

    pub fn text(text: &str) -> Self {
        Self::with_listing(text, "")
    }

    pub fn with_listing(text: &str, listing: &str) -> Self {
        let scratch = Scratch::new();
        if !listing.is_empty() {
            scratch.write("code.sass", listing);
        }
        Self::file(&scratch.write("kernel-1.traceg", text))
    }

    pub fn instructions(instructions: &[impl AsRef<str>]) -> Self {
        Self::text(&one_warp(&numbered(instructions)))
    }

    pub fn steps(&self) -> Vec<Step> {
        let mut steps = Vec::new();
        let visit = |block, warp, index: usize, operands: &[Operand]| {
            steps.push((block, warp, self.kernel.code[index].pc, operands.to_vec()));
        };
        self.kernel.walk(visit).unwrap();
        steps
    }

    pub fn operands(&self) -> Vec<Vec<Operand>> {
        self.steps().into_iter().map(|(.., operands)| operands).collect()
    }

    pub fn pcs(&self) -> Vec<u32> {
        self.steps().into_iter().map(|(_, _, pc, _)| pc).collect()
    }

    pub fn controls(&self) -> Vec<Control> {
        self.kernel.code.iter().map(|instruction| instruction.control).collect()
    }

    /// Checks that the simulator could not tell the two apart.
    #[track_caller]
    pub fn assert_same(&self, other: &Self) {
        assert_eq!(self.kernel.launch, other.kernel.launch);
        assert_eq!(self.kernel.code.len(), other.kernel.code.len());
        self.kernel.code.iter().zip(&other.kernel.code).for_each(|(own, other)| assert_eq!(own, other));
        assert!(self.steps() == other.steps(), "the streams differ");
    }
}

/// The operands of one instruction, given as a line without its pc.
pub fn operands(instruction: &str) -> Vec<Operand> {
    Imported::instructions(&[instruction]).operands().remove(0)
}

/// The operands of an access to lines, each given as its number, its sectors and those partly written.
pub fn access(region: Region, wavefronts: u8, lines: &[(u64, u8, u8)]) -> Vec<Operand> {
    let head = Operand::Footprint(Footprint { lines: lines.len() as u8, wavefronts });
    let line = |&(number, sectors, partial)| Operand::Line(region, Line { number, sectors, partial });
    [head].into_iter().chain(lines.iter().map(line)).collect()
}

/// A mask of the first lanes, and their addresses in mode 2.
pub fn lanes(addresses: impl IntoIterator<Item = u64>) -> (String, String) {
    let addresses = Vec::from_iter(addresses);
    let steps: String =
        addresses.windows(2).map(|pair| format!(" {}", pair[1].wrapping_sub(pair[0]) as i64)).collect();
    (format!("{:08x}", u32::MAX >> (32 - addresses.len())), format!("2 {:#x}{steps}", addresses[0]))
}

/// A shell script in the scratch folder, in which `$0` is the program.
#[cfg(unix)]
pub fn shell(scratch: &Scratch, script: &str) -> std::process::Command {
    let mut command = std::process::Command::new("sh");
    command.args(["-c", script, env!("CARGO_BIN_EXE_warpclock")]).current_dir(scratch.path(""));
    command
}
