//! What a trace holds.

use std::io::{self, Write};

use serde::Serialize;

use super::text::{NAME_WIDTH, count, counted, shape, write_table};
use super::{csv, names};
use warpclock_base::{Error, Progress, Result};
use warpclock_sim::origin::Origin;
use warpclock_trace::{Command, Trace};

/// A trace's launches and copies.
#[derive(Debug, Clone, PartialEq, Default, Serialize)]
pub struct TraceInfo {
    /// The SM number of its newest code.
    pub architecture: u32,
    /// Instruction lines, over all launches.
    pub warp_instructions: u64,
    /// Copies from the host.
    pub copies: u64,
    /// Their length, summed.
    pub copied_bytes: u64,
    /// What it was made from.
    pub origin: Origin,
    /// Everything that qualifies it.
    pub notes: Vec<String>,
    /// Each launch, in order.
    pub kernels: Vec<KernelInfo>,
}

/// One launch.
#[derive(Debug, Clone, PartialEq, Default, Serialize)]
pub struct KernelInfo {
    /// Its position among the launches, from 1.
    pub id: usize,
    /// Its name as traced.
    pub name: String,
    /// Blocks in the grid.
    pub grid: [u32; 3],
    /// Threads in a block.
    pub block: [u32; 3],
    /// Blocks in a cluster.
    pub cluster: [u32; 3],
    /// Blocks in the trace.
    pub blocks: u64,
    /// Registers per thread.
    pub registers: u32,
    /// Shared memory per block.
    pub shared_bytes: u32,
    /// Distinct instructions that were executed.
    pub static_instructions: usize,
    /// Instruction lines.
    pub warp_instructions: u64,
    /// Their active lanes, summed.
    pub thread_instructions: u64,
}

impl TraceInfo {
    /// Reads each launch of `trace`.
    pub fn of(trace: &dyn Trace, progress: &Progress) -> Result<Self> {
        let mut info = Self::default();
        info.read(trace, progress).map(|()| info)
    }

    /// Adds each launch of `trace`. After an error, it has those before the one that failed.
    pub fn read(&mut self, trace: &dyn Trace, progress: &Progress) -> Result<()> {
        let info = self;
        info.architecture = trace.architecture();
        for (done, command) in trace.commands().iter().enumerate() {
            if progress.stopped() {
                return Err(Error::Interrupted);
            }
            progress.set_fraction(done as f64 / trace.commands().len() as f64);
            match *command {
                Command::Fill { .. } | Command::Unsimulated => {}
                Command::Copy { bytes, .. }
                | Command::CopyBack { bytes, .. }
                | Command::CopyWithin { bytes, .. } => {
                    info.copies += 1;
                    info.copied_bytes = info.copied_bytes.saturating_add(bytes);
                }
                Command::Launch(index) => {
                    let kernel = trace.kernel(index)?;
                    let launch = &kernel.launch;
                    info.warp_instructions += launch.warp_instructions;
                    info.kernels.push(KernelInfo {
                        id: info.kernels.len() + 1,
                        name: launch.name.clone(),
                        grid: launch.grid,
                        block: launch.block,
                        cluster: launch.cluster,
                        blocks: launch.blocks,
                        registers: launch.registers,
                        shared_bytes: launch.shared_bytes,
                        static_instructions: kernel.code.len(),
                        warp_instructions: launch.warp_instructions,
                        thread_instructions: launch.thread_instructions,
                    });
                }
            }
        }
        Ok(())
    }

    /// Writes a summary and a table of the launches.
    pub fn write_text(&self, out: &mut dyn Write) -> io::Result<()> {
        writeln!(
            out,
            "{} for sm_{}: {}, {} copied from the host\n",
            counted(self.kernels.len() as u64, "kernel"),
            self.architecture,
            counted(self.warp_instructions, "warp instruction"),
            counted(self.copied_bytes, "byte"),
        )?;
        let titles = [
            "#",
            "<kernel",
            "grid",
            "block",
            "cluster",
            "registers",
            "shared bytes",
            "code",
            "warp instructions",
        ];
        let rows = self.kernels.iter().map(|kernel| {
            vec![
                kernel.id.to_string(),
                names::short(&kernel.name, NAME_WIDTH),
                shape(kernel.grid),
                shape(kernel.block),
                shape(kernel.cluster),
                kernel.registers.to_string(),
                count(kernel.shared_bytes.into()),
                count(kernel.static_instructions as u64),
                count(kernel.warp_instructions),
            ]
        });
        write_table(out, &titles, rows)
    }

    /// Writes a row for each launch.
    pub fn write_csv(&self, out: &mut dyn Write) -> io::Result<()> {
        self.rows().write(out)
    }

    /// The table that [`TraceInfo::write_csv`] writes.
    pub fn rows(&self) -> csv::Rows<'_> {
        csv::Rows::of_records(&KernelInfo::default(), self.kernels.iter())
    }
}
