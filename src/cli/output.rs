//! Where results go. Destinations are checked before the work and written whole after it.

use std::io::{self, BufWriter, ErrorKind, Write};
use std::path::{Path, PathBuf};

use crate::import::{self, ImportOptions};
use crate::{Error, Result, files};
use serde::Serialize;

// JSON and CSV, for commands without a page.
#[derive(clap::Args)]
#[command(next_help_heading = "Output")]
pub struct TableArgs {
    /// Write the result as JSON; - is standard output
    #[arg(long, value_name = "FILE")]
    pub json: Option<PathBuf>,
    /// Write the result as CSV; - is standard output
    #[arg(long, value_name = "FILE")]
    pub csv: Option<PathBuf>,
}

// JSON, CSV and a page.
#[derive(clap::Args)]
#[command(next_help_heading = "Output")]
pub struct OutputArgs {
    #[command(flatten)]
    pub tables: TableArgs,
    /// Write a report as one HTML file that works offline; - is standard output
    #[arg(long, value_name = "FILE")]
    pub html: Option<PathBuf>,
}

impl TableArgs {
    /// Checks that each output can be written, and is no part of `traces` and none of the `other` inputs.
    pub fn prepare<'a>(
        &self,
        traces: &[&Path],
        other: impl IntoIterator<Item = &'a Path>,
    ) -> Result<Outputs> {
        Outputs::new([self.json.as_deref(), self.csv.as_deref(), None], traces, other)
    }
}

impl OutputArgs {
    /// Like [`TableArgs::prepare`].
    pub fn prepare<'a>(
        &self,
        traces: &[&Path],
        other: impl IntoIterator<Item = &'a Path>,
    ) -> Result<Outputs> {
        Outputs::new(self.paths(), traces, other)
    }

    /// Where the JSON, the CSV and the page go.
    pub fn paths(&self) -> [Option<&Path>; 3] {
        [&self.tables.json, &self.tables.csv, &self.html].map(Option::as_deref)
    }
}

/// A command's destinations. Each method does nothing unless its format was asked for.
pub struct Outputs {
    json: Option<Destination>,
    csv: Option<Destination>,
    html: Option<Destination>,
}

impl Outputs {
    fn new<'a>(
        paths: [Option<&Path>; 3],
        traces: &[&Path],
        other: impl IntoIterator<Item = &'a Path>,
    ) -> Result<Self> {
        let existing = || paths.into_iter().flatten().filter(|path| path.is_file());
        // No result takes the place of a .wct, whether or not this command reads it.
        let stored = existing().filter(|path| path.extension().is_some_and(|ending| ending == "wct"));
        let mut inputs = Vec::from_iter(stored.chain(traces.iter().copied()).map(PathBuf::from));
        inputs.extend(other.into_iter().map(PathBuf::from));
        if existing().next().is_some() {
            // A list can give its kernels' files any name. The command itself reports a trace that is wrong.
            let opened = traces.iter().flat_map(|trace| import::open(trace, &ImportOptions::default()));
            inputs.extend(opened.flat_map(|trace| trace.files()));
        }
        let destination = |path| Destination::new(path, inputs.iter().map(PathBuf::as_path));
        let [json, csv, html] = paths.map(|path| path.map(destination).transpose());
        let outputs = Self { json: json?, csv: csv?, html: html? };
        if let Some(twice) = first_repeat(&Vec::from_iter(outputs.all())) {
            return Err(Error::invalid(format!("two outputs would go to {}", twice.name().display())));
        }
        Ok(outputs)
    }

    fn all(&self) -> impl Iterator<Item = &Destination> {
        [&self.json, &self.csv, &self.html].into_iter().flatten()
    }

    /// Writes the JSON.
    pub fn json(&self, value: &impl Serialize) -> Result<()> {
        self.json.as_ref().map_or(Ok(()), |destination| destination.write_json(value))
    }

    /// Writes the CSV.
    pub fn csv(&self, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
        self.csv.as_ref().map_or(Ok(()), |destination| destination.write(write))
    }

    /// Writes the page.
    pub fn html(&self, page: impl FnOnce() -> String) -> Result<()> {
        self.html
            .as_ref()
            .map_or(Ok(()), |destination| destination.write(|out| out.write_all(page().as_bytes())))
    }

    /// Writes text for people on standard output, unless another format goes there.
    pub fn text(&self, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
        let taken = self.all().any(|destination| matches!(destination, Destination::Stdout));
        if taken { Ok(()) } else { Destination::Stdout.write(write) }
    }
}

/// The first destination that is the same as an earlier one.
pub fn first_repeat<'a>(all: &[&'a Destination]) -> Option<&'a Destination> {
    (0..all.len())
        .find(|&index| all[..index].iter().any(|other| other.is_same(all[index])))
        .map(|index| all[index])
}

/// One place to write to.
pub enum Destination {
    Stdout,
    File(PathBuf),
}

impl Destination {
    /// Checks that `path`, which may be `-`, can be written, and is no input and no part of a trace.
    pub fn new<'a>(path: &Path, inputs: impl IntoIterator<Item = &'a Path>) -> Result<Self> {
        if path == Path::new("-") || path == Path::new("/dev/stdout") {
            return Ok(Self::Stdout);
        }
        if path.is_file() {
            let target = files::resolve(path);
            if files::is_among(path, inputs)
                || files::is_trace_part(&target)
                || target.extension().is_some_and(|ending| ending == "config")
            {
                return Err(Error::file(
                    path,
                    "this is an input, and is not overwritten; choose another name",
                ));
            }
        }
        files::check_writable(path).map(|()| Self::File(path.into()))
    }

    /// Writes the whole output. A reader that stops early, such as `head`, is no error.
    pub fn write(&self, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
        if let Self::File(path) = self {
            return files::write_whole(path, write);
        }
        let mut out = BufWriter::with_capacity(1 << 16, io::stdout().lock());
        match write(&mut out).and_then(|()| out.flush()) {
            Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(Error::file(self.name(), error)),
            _ => Ok(()),
        }
    }

    fn name(&self) -> &Path {
        match self {
            Self::Stdout => Path::new("standard output"),
            Self::File(path) => path,
        }
    }

    /// Writes `value` as JSON.
    pub fn write_json(&self, value: &impl Serialize) -> Result<()> {
        self.write(|out| {
            serde_json::to_writer_pretty(&mut *out, value)?;
            writeln!(out)
        })
    }

    /// Whether both are one file, or both standard output.
    fn is_same(&self, other: &Self) -> bool {
        !files::is_stream(self.name()) && files::resolve(self.name()) == files::resolve(other.name())
    }
}
