//! A trace in an outside format, whose kernels are imported as they are asked for.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::AtomicUsize;

use parking_lot::Mutex;

use super::input::Input;
use super::listing::Listing;
use super::pipeline::Job;
use super::text::{self, tracez};
use super::{ImportOptions, locate};
use warpclock_base::{Error, Result};
use warpclock_trace::build::{Findings, summarise};
use warpclock_trace::{Command, Kernel, Launch, Schedule, Stream, Trace};

/// The import of a raw kernel may hold a hundred megabytes.
const MOST_KERNELS_AT_ONCE: usize = 4;

/// The launches of a trace in one format.
pub(super) trait Format: Send + Sync {
    /// What its header says.
    fn launch(&self, index: usize) -> Result<Launch>;
    fn weight(&self, index: usize) -> Option<u64>;
    fn import(&self, index: usize, job: &Job) -> Result<(Kernel, Findings)>;
    fn files(&self) -> Vec<PathBuf>;
}

/// A file for each launch.
pub(super) struct KernelFiles(pub Vec<PathBuf>);

impl Format for KernelFiles {
    fn launch(&self, index: usize) -> Result<Launch> {
        let path = &self.0[index];
        let header = if tracez::is_tracez(path) {
            tracez::open(path)?.0
        } else {
            text::header::read(&mut Input::open(path)?, &mut Vec::new())?
        };
        Ok(header.launch)
    }

    fn weight(&self, index: usize) -> Option<u64> {
        Some(self.0.get(index)?.metadata().map_or(0, |metadata| metadata.len()))
    }

    fn import(&self, index: usize, job: &Job) -> Result<(Kernel, Findings)> {
        let path = &self.0[index];
        if tracez::is_tracez(path) {
            tracez::import(path, job)
        } else {
            text::import(Input::open(path)?, job)
        }
    }

    fn files(&self) -> Vec<PathBuf> {
        self.0.clone()
    }
}

pub(super) struct Outside {
    /// The file that the user named, or that was found for them.
    path: PathBuf,
    format: Box<dyn Format>,
    schedule: Schedule,
    /// A header that cannot be read is a fault only once its launch is reached.
    launches: Vec<Result<Launch>>,
    weights: Vec<u64>,
    architecture: u32,
    listing: Listing,
    options: ImportOptions,
    threads: OnceLock<usize>,
    busy: AtomicUsize,
    findings: Mutex<BTreeMap<usize, Findings>>,
}

impl Outside {
    pub fn open(
        path: &Path,
        commands: Vec<Command>,
        format: impl Format + 'static,
        options: &ImportOptions,
    ) -> Result<Box<dyn Trace>> {
        let listings = match &options.sass {
            Some(listing) => super::input::open_file(listing).map(|_| vec![listing.clone()])?,
            None => locate::listings(path)?,
        };
        let weights = Vec::from_iter((0..).map_while(|index| format.weight(index)));
        let launches = Vec::from_iter((0..weights.len()).map(|index| format.launch(index)));
        launches[0].as_ref().map_err(Error::clone)?;
        let mut schedule = Schedule::default();
        schedule.lacks_events = true;
        for command in commands {
            let launch = command.launch().and_then(|index| launches[index].as_ref().ok());
            schedule.push(command, Stream::traced(launch.map_or(0, |launch| launch.stream)));
        }
        Ok(Box::new(Self {
            path: path.into(),
            schedule,
            weights,
            architecture: launches.iter().flatten().map(|launch| launch.architecture).max().unwrap_or(0),
            format: Box::new(format),
            listing: Listing::new(listings, launches.iter().flatten()),
            launches,
            options: options.clone(),
            threads: OnceLock::new(),
            busy: AtomicUsize::new(0),
            findings: Mutex::default(),
        }))
    }

    fn threads(&self) -> usize {
        let all = || std::thread::available_parallelism().map_or(1, usize::from);
        *self.threads.get_or_init(|| self.options.threads.unwrap_or_else(all).max(1))
    }
}

impl Trace for Outside {
    fn schedule(&self) -> &Schedule {
        &self.schedule
    }

    fn architecture(&self) -> u32 {
        self.architecture
    }

    fn weight(&self, index: usize) -> u64 {
        self.weights.get(index).copied().unwrap_or(0)
    }

    fn kernel(&self, index: usize) -> Result<Kernel> {
        self.kernel_watched(index, &|_| {})
    }

    fn launch(&self, index: usize) -> Result<Launch> {
        let missing = || Err(Error::file(&self.path, format_args!("no kernel {}", index + 1)));
        self.launches.get(index).cloned().unwrap_or_else(missing)
    }

    fn kernel_watched(&self, index: usize, report: &(dyn Fn(f64) + Sync)) -> Result<Kernel> {
        self.launch(index)?;
        let progress = &self.options.progress;
        let job = Job { listing: &self.listing, threads: self.threads(), busy: &self.busy, progress, report };
        let (kernel, findings) = self.format.import(index, &job)?;
        if !findings.is_empty() {
            self.findings.lock().insert(index, findings);
        }
        Ok(kernel)
    }

    fn notes(&self) -> Vec<String> {
        summarise(self.findings.lock().values())
    }

    fn files(&self) -> Vec<PathBuf> {
        [vec![self.path.clone()], self.format.files(), self.listing.files.clone()].concat()
    }

    fn concurrency(&self) -> usize {
        self.threads().min(MOST_KERNELS_AT_ONCE)
    }
}
