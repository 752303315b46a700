//! The trace as it grows, and the time at which its commands end.

use std::path::Path;

use warpclock_base::Result;
use warpclock_trace::build::{Findings, summarise};
use warpclock_trace::{Command, Kernel, Order, Schedule, WctWriter};

/// Says when a program's commands end on the described GPU. A simulator is behind it.
pub trait Clock {
    /// Takes the next command, with its kernel if it is a launch.
    fn push(&mut self, command: Command, order: Order<'_>, kernel: Option<Kernel>) -> Result<()>;

    /// The nanoseconds from the program's start until the commands at these positions have all ended.
    fn ended_ns(&mut self, positions: &[u32]) -> Result<f64>;
}

pub struct Recording {
    pub schedule: Schedule,
    writer: Option<WctWriter>,
    findings: Vec<Findings>,
    notes: Vec<String>,
    /// The commands that the clock has had.
    timed: usize,
}

impl Recording {
    pub fn new(path: Option<&Path>) -> Result<Self> {
        let writer = path.map(WctWriter::create).transpose()?;
        Ok(Self { schedule: Schedule::default(), writer, findings: Vec::new(), notes: Vec::new(), timed: 0 })
    }

    pub fn is_on(&self) -> bool {
        self.writer.is_some()
    }

    /// Keeps something that qualifies the trace.
    pub fn note(&mut self, note: String) {
        if !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }

    /// Writes a kernel, and gives the command that launches it.
    pub fn add(&mut self, kernel: &Kernel, findings: Findings) -> Result<Option<Command>> {
        self.findings.push(findings);
        self.writer.as_mut().map(|writer| writer.add(kernel).map(Command::Launch)).transpose()
    }

    /// When the commands at `positions` have ended. Nothing is simulated until a program asks this, and
    /// the kernels wait on disk meanwhile.
    pub fn ended_ns(&mut self, clock: &mut dyn Clock, positions: &[u32]) -> Result<f64> {
        for (position, &command) in self.schedule.commands().iter().enumerate().skip(self.timed) {
            let kernel = match (command, &mut self.writer) {
                (Command::Launch(index), Some(writer)) => Some(writer.kernel(index)?),
                _ => None,
            };
            clock.push(command, self.schedule.order(position), kernel)?;
            self.timed += 1;
        }
        clock.ended_ns(positions)
    }

    /// Closes the file, and gives the notes.
    pub fn finish(mut self) -> Result<Vec<String>> {
        self.notes.extend(summarise(self.findings.iter()));
        if let Some(writer) = self.writer.filter(|_| !self.findings.is_empty()) {
            writer.finish(&self.schedule, self.notes.clone())?;
        }
        Ok(self.notes)
    }
}
