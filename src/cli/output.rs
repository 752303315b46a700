//! Where results go. Destinations are checked before the work and written whole after it.

use std::ffi::OsString;
use std::io::{self, BufWriter, ErrorKind, Write};
use std::path::{Path, PathBuf};

use crate::import::{self, ImportOptions};
use crate::job::{CUT_SHORT, Finished};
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
        Outputs::new([self.json.as_deref(), self.csv.as_deref(), None, None], traces, other)
    }
}

impl OutputArgs {
    /// A store that is named after the first output file, so that a corrected command finds it too.
    pub fn store_beside(&self) -> Option<PathBuf> {
        let is_file = |path: &&Path| {
            *path != Path::new("-") && path.parent() != Some(Path::new("/dev")) && !files::is_stream(path)
        };
        let mut name = self.paths().into_iter().flatten().find(is_file)?.as_os_str().to_owned();
        name.push(".warpclock-store");
        Some(name.into())
    }

    /// Like [`TableArgs::prepare`].
    pub fn prepare<'a>(
        &self,
        traces: &[&Path],
        other: impl IntoIterator<Item = &'a Path>,
    ) -> Result<Outputs> {
        let [json, csv, html] = self.paths();
        Outputs::new([json, csv, html, None], traces, other)
    }

    /// Where the JSON, the CSV and the page go.
    pub fn paths(&self) -> [Option<&Path>; 3] {
        [&self.tables.json, &self.tables.csv, &self.html].map(Option::as_deref)
    }
}

/// A command's destinations.
pub struct Outputs {
    json: Option<Destination>,
    csv: Option<Destination>,
    html: Option<Destination>,
    timeline: Option<Destination>,
}

impl Outputs {
    /// Checks the places of the JSON, the CSV, the page and the timeline.
    pub fn new<'a>(
        paths: [Option<&Path>; 4],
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
        let [json, csv, html, timeline] = paths.map(|path| path.map(destination).transpose());
        let outputs = Self { json: json?, csv: csv?, html: html?, timeline: timeline? };
        if let Some(twice) = first_repeat(&Vec::from_iter(outputs.all())) {
            return Err(Error::invalid(format!("two outputs would go to {}", twice.name().display())));
        }
        Ok(outputs)
    }

    fn all(&self) -> impl Iterator<Item = &Destination> {
        [&self.json, &self.csv, &self.html, &self.timeline].into_iter().flatten()
    }

    /// Lets `write` write each output. One that fails does not stop the others. A result that is not
    /// `whole` replaces no file.
    pub fn write(&self, whole: bool, write: impl FnOnce(&mut Writer)) -> Result<()> {
        let mut writer = Writer { outputs: self, whole, failures: Vec::new() };
        write(&mut writer);
        super::last_of(writer.failures)
    }

    /// Ends a command: prints its `notes`, writes what it has, and gives its failure. One that failed
    /// before any of its `kernels` had finished writes nothing.
    pub fn finish<T>(
        &self,
        Finished { whole, failure, .. }: &Finished<T>,
        notes: &[String],
        kernels: usize,
        write: impl FnOnce(&mut Writer),
    ) -> Result<()> {
        notes.iter().filter(|note| !note.starts_with(CUT_SHORT)).for_each(super::note);
        let has_result = *whole || kernels > 0 || matches!(failure, Some(Error::Interrupted));
        let written = if has_result { self.write(*whole, write) } else { Ok(()) };
        super::last_of(written.err().into_iter().chain(failure.clone()).collect())
    }
}

/// Writes a command's outputs. Each method does nothing unless its format was asked for.
pub struct Writer<'a> {
    outputs: &'a Outputs,
    whole: bool,
    failures: Vec<Error>,
}

impl Writer<'_> {
    /// Writes the JSON.
    pub fn json(&mut self, value: &impl Serialize) {
        self.to(self.outputs.json.as_ref(), |out| write_json(out, value));
    }

    /// Writes the CSV.
    pub fn csv(&mut self, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) {
        self.to(self.outputs.csv.as_ref(), write);
    }

    /// Writes the page.
    pub fn html(&mut self, page: impl FnOnce() -> String) {
        self.to(self.outputs.html.as_ref(), |out| out.write_all(page().as_bytes()));
    }

    /// Writes the timeline.
    pub fn timeline(&mut self, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) {
        self.to(self.outputs.timeline.as_ref(), write);
    }

    /// Writes text for people on standard output, unless another format goes there.
    pub fn text(&mut self, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) {
        let taken = self.outputs.all().any(|destination| matches!(destination, Destination::Stdout));
        self.to((!taken).then_some(&Destination::Stdout), write);
    }

    /// Writes any output.
    pub fn to(&mut self, to: Option<&Destination>, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) {
        let written = match to {
            Some(Destination::File(path)) if !self.whole && is_taken(path) => {
                let beside = free_name_beside(path);
                let (kept, part) = (path.display(), beside.display());
                super::note(format!("{kept} is kept, since this result is not whole; it goes to {part}"));
                files::write_whole(&beside, write)
            }
            Some(destination) => destination.write(write),
            None => Ok(()),
        };
        self.failures.extend(written.err());
    }
}

pub fn is_taken(path: &Path) -> bool {
    path.metadata().is_ok_and(|found| found.is_file() && found.len() > 0)
}

/// For `r.json`, the first of `r.partial.json`, `r.partial-2.json` and so on that does not exist.
pub fn free_name_beside(path: &Path) -> PathBuf {
    let name = |number: u64| {
        let mut ending =
            OsString::from(if number == 1 { "partial".into() } else { format!("partial-{number}") });
        ending.extend(path.extension().into_iter().flat_map(|own| [".".as_ref(), own]));
        path.with_extension(ending)
    };
    (1..).map(name).find(|name| name.symlink_metadata().is_err()).expect("a folder has finitely many files")
}

fn write_json(out: &mut dyn Write, value: &impl Serialize) -> io::Result<()> {
    serde_json::to_writer_pretty(&mut *out, value)?;
    writeln!(out)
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
        self.write(|out| write_json(out, value))
    }

    /// Whether both are one file, or both standard output.
    fn is_same(&self, other: &Self) -> bool {
        !files::is_stream(self.name()) && files::resolve(self.name()) == files::resolve(other.name())
    }
}
