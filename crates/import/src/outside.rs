//! A trace in an outside format, whose kernels are imported as they are asked for.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicUsize;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::input::Input;
use super::kept::Kept;
use super::list::List;
use super::listing::Listing;
use super::pipeline::Job;
use super::text::{self, tracez};
use super::twins::Twins;
use super::{ImportOptions, locate};
use warpclock_base::{Error, Result};
use warpclock_trace::build::{Findings, summarise};
use warpclock_trace::{Kernel, Launch, LaunchFootprint, Schedule, Stream, Summary, Survey, Trace};

/// The import of a raw kernel may hold a hundred megabytes.
const MOST_KERNELS_AT_ONCE: usize = 4;

/// The launches of a trace in one format.
pub(super) trait Format: Send + Sync {
    /// What its header says.
    fn launch(&self, index: usize) -> Result<Launch>;
    fn weight(&self, index: usize) -> Option<u64>;
    fn import(&self, index: usize, job: &Job) -> Result<(Kernel, Findings)>;
    fn files(&self) -> Vec<PathBuf>;

    /// The launch's file, if it has one of text.
    fn text(&self, _index: usize) -> Option<&Path> {
        None
    }
}

/// A file for each launch.
pub(super) struct KernelFiles(pub Vec<Result<PathBuf>>);

impl Format for KernelFiles {
    fn launch(&self, index: usize) -> Result<Launch> {
        let path = self.0[index].as_ref().map_err(Error::clone)?;
        let header = if tracez::is_tracez(path) {
            tracez::open(path)?.0
        } else {
            text::header::read(&mut Input::open(path)?, &mut Vec::new())?
        };
        Ok(header.launch)
    }

    fn weight(&self, index: usize) -> Option<u64> {
        Some(self.0.get(index)?.iter().flat_map(|path| path.metadata()).map(|metadata| metadata.len()).sum())
    }

    fn import(&self, index: usize, job: &Job) -> Result<(Kernel, Findings)> {
        let path = self.0[index].as_ref().map_err(Error::clone)?;
        if tracez::is_tracez(path) {
            tracez::import(path, job)
        } else {
            text::import(Input::open(path)?, job)
        }
    }

    fn files(&self) -> Vec<PathBuf> {
        self.0.iter().flatten().cloned().collect()
    }

    fn text(&self, index: usize) -> Option<&Path> {
        self.0.get(index)?.as_deref().ok().filter(|path| !tracez::is_tracez(path))
    }
}

pub(super) struct Outside {
    /// The file that the user named, or that was found for them.
    path: PathBuf,
    format: Box<dyn Format>,
    schedule: Schedule,
    /// A header that cannot be read is a fault only once its launch is reached.
    launches: Mutex<Vec<Result<Launch>>>,
    /// The lists other than `path`, and what is to be said of all.
    lists: Vec<PathBuf>,
    notes: Vec<String>,
    kept: Kept,
    twins: Twins,
    /// For each launch that has been given a fingerprint, the launch whose index that is.
    originals: Mutex<BTreeMap<usize, usize>>,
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
        list: &List,
        format: impl Format + 'static,
        options: &ImportOptions,
    ) -> Result<Box<dyn Trace>> {
        let listings = match &options.sass {
            Some(listing) => super::input::open_file(listing).map(|_| vec![listing.clone()])?,
            None => locate::listings(path)?,
        };
        let weights = Vec::from_iter((0..).map_while(|index| format.weight(index)));
        let launches = Vec::from_iter((0..weights.len()).map(|index| format.launch(index)));
        if let Some(Err(error)) = launches.first().filter(|_| launches.iter().all(Result::is_err)) {
            return Err(error.clone());
        }
        let mut schedule = Schedule::default();
        schedule.lacks_events = true;
        for (position, &command) in list.commands.iter().enumerate() {
            if list.contexts.contains(&position) {
                schedule.synchronize();
            }
            let launch = command.launch().and_then(|index| launches[index].as_ref().ok());
            schedule.push(command, Stream::traced(launch.map_or(0, |launch| launch.stream)));
        }
        let generations = BTreeSet::from_iter(launches.iter().flatten().map(|launch| launch.architecture));
        let mut notes = list.all_notes();
        if generations.len() > 1 {
            let names = Vec::from_iter(generations.iter().map(|number| format!("sm_{number}")));
            notes.push(format!("the kernels were built for different generations: {}", names.join(", ")));
        }
        Ok(Box::new(Self {
            path: path.into(),
            schedule,
            weights,
            architecture: generations.last().copied().unwrap_or(0),
            format: Box::new(format),
            listing: Listing::new(listings, launches.iter().flatten()),
            launches: Mutex::new(launches),
            lists: list.paths.iter().filter(|list| *list != path).cloned().collect(),
            notes,
            kept: Kept::default(),
            twins: Twins::default(),
            originals: Mutex::default(),
            options: options.clone(),
            threads: OnceLock::new(),
            busy: AtomicUsize::new(0),
            findings: Mutex::default(),
        }))
    }

    /// `stored` says that the kernel is going to a file.
    fn import(&self, index: usize, report: &(dyn Fn(f64) + Sync), stored: bool) -> Result<Kernel> {
        self.launch(index)?;
        let (listing, busy, progress) = (&self.listing, &self.busy, &self.options.progress);
        let job = Job { listing, threads: self.threads(), busy, progress, report, stored };
        let (kernel, findings) = self.format.import(index, &job)?;
        self.launches.lock()[index] = Ok(kernel.launch.clone());
        if !findings.is_empty() {
            self.findings.lock().insert(index, findings);
        }
        Ok(kernel)
    }

    fn keep(&self, index: usize) -> Result<Survey> {
        self.kept.add(index, &self.import(index, &|_| {}, true)?)
    }

    /// Imports each launch that was passed over for a twin of which there is something to say, so that the notes name
    /// and count the same launches whichever twin was read.
    fn import_doubted_twins(&self) {
        let originals = self.originals.lock().clone();
        let has_findings = |index: &usize| self.findings.lock().contains_key(index);
        let doubted =
            BTreeSet::from_iter(originals.iter().filter(|twin| has_findings(twin.0)).map(|twin| twin.1));
        for (index, original) in &originals {
            if doubted.contains(original) && !has_findings(index) {
                // Its twin was read, so it fails only if the run is being stopped.
                let _ = self.import(*index, &|_| {}, false);
            }
        }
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
        self.kept.kernel(index).unwrap_or_else(|| {
            let keeps = self.kept.is_used();
            let kernel = self.import(index, &|_| {}, keeps)?;
            if keeps {
                self.kept.add(index, &kernel)?;
            }
            Ok(kernel)
        })
    }

    fn launch(&self, index: usize) -> Result<Launch> {
        let missing = || Err(Error::file(&self.path, format_args!("no kernel {}", index + 1)));
        self.launches.lock().get(index).cloned().unwrap_or_else(missing)
    }

    fn summary(&self, index: usize) -> Result<Summary> {
        self.kept.summary(index).map_or_else(|| Ok(self.keep(index)?.summary), Ok)
    }

    fn footprint(&self, index: usize) -> Result<Arc<LaunchFootprint>> {
        self.kept.footprint(index).unwrap_or_else(|| Ok(Arc::new(self.keep(index)?.footprint)))
    }

    fn kernel_watched(&self, index: usize, report: &(dyn Fn(f64) + Sync)) -> Result<Kernel> {
        self.kept.kernel(index).unwrap_or_else(|| self.import(index, report, true))
    }

    fn fingerprint(&self, index: usize) -> Option<u64> {
        let original = self.twins.original(index, |index| self.format.text(index), &self.options.progress)?;
        self.originals.lock().insert(index, original);
        Some(original as u64)
    }

    fn notes(&self) -> Vec<String> {
        self.import_doubted_twins();
        [self.notes.clone(), summarise(self.findings.lock().values())].concat()
    }

    fn files(&self) -> Vec<PathBuf> {
        [vec![self.path.clone()], self.lists.clone(), self.format.files(), self.listing.files.clone()]
            .concat()
    }

    fn concurrency(&self) -> usize {
        self.threads().min(MOST_KERNELS_AT_ONCE)
    }
}
