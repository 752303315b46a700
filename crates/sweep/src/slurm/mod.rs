//! Points as a Slurm job array.
//!
//! The tasks run this same program as `sweep-task JOB INDEX`, which must call [`run_task`], and append
//! to the store as a local sweep does. The array is named after the store, so a sweep that is started
//! again finds it in the queue and waits for it instead of submitting its points twice.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::inputs;
use super::plan::Sweep;
use super::point::Worker;
use super::run::Tally;
use super::store::{Journal, Store};
use warpclock_base::numbers::counted;
use warpclock_base::{Error, Progress, Result, files};

/// Slurm's default `MaxArraySize` is 1001. With more points than this, a task takes several.
const MAX_TASKS: usize = 1000;
const MAX_JOB_BYTES: u64 = 1 << 30;
/// The queue is asked ever less often, between these times, to spare a shared controller.
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// A busy controller misses a query now and then; this many in a row end the wait.
const MAX_UNANSWERED: u32 = 10;

/// What the tasks read.
#[derive(Serialize, Deserialize)]
struct Job {
    sweep: Sweep,
    /// Each task's points, with their keys.
    tasks: Vec<Vec<(usize, String)>>,
}

fn job_name(store: &Store) -> String {
    format!("warpclock-{}", &inputs::hash(&store.folder())[..10])
}

/// Waits for an array that an earlier run on this store left in the queue.
pub(super) fn rejoin(tally: &mut Tally, store: &mut Store) -> Result<()> {
    let name = job_name(store);
    if is_queued(&name)? {
        tally.note(format!("waiting for the Slurm job {name}, which was submitted earlier"));
        wait(tally, store, &name)?;
    }
    // Its last tasks may have ended since the store was first read.
    store.read_new(|key, outcome| tally.record(key, outcome))
}

/// Submits the pending points and waits for them. A stop cancels the array.
pub(super) fn run(
    tally: &mut Tally,
    store: &mut Store,
    options: &[String],
    at_once: Option<usize>,
) -> Result<()> {
    let name = job_name(store);
    if !tally.pending().is_empty() {
        submit(tally, store.folder(), &name, options, at_once)?;
        wait(tally, store, &name)?;
    }
    let lost = format!("its Slurm task ended without a result; see the logs in {}", store.folder().display());
    for point in tally.pending() {
        tally.record(&tally.keys[point], Err(lost.clone()));
    }
    Ok(())
}

fn submit(
    tally: &mut Tally,
    folder: &Path,
    name: &str,
    options: &[String],
    at_once: Option<usize>,
) -> Result<()> {
    let (mut sweep, pending) = (tally.sweep.clone(), tally.pending());
    // The tasks run in the store.
    sweep.plan.options.partitions = sweep.plan.options.partitions.as_deref().map(files::resolve);
    // The model's cost is in calibrating, so its points go by the trace.
    let batches =
        if sweep.plan.model { tally.pending_by_trace() } else { pending.chunks(1).map(Vec::from).collect() };
    let count = batches.len().min(MAX_TASKS);
    let task = |first| {
        batches[first..]
            .iter()
            .step_by(count)
            .flatten()
            .map(|&point| (point, tally.keys[point].clone()))
            .collect()
    };
    let cpus = pending.iter().filter_map(|&point| sweep.design(point).ok()?.1.threads).max().unwrap_or(1);
    let job = Job { tasks: (0..count).map(task).collect(), sweep };

    let (script, job_file) = (folder.join("slurm-task.sh"), folder.join("slurm-job.json"));
    files::write_whole(&script, |out| out.write_all(include_bytes!("task.sh")))?;
    files::write_whole(&job_file, |out| Ok(serde_json::to_writer(out, &job)?))?;
    let limit = at_once.map(|tasks| format!("%{tasks}")).unwrap_or_default();
    // The last of two like options counts: the user's may replace those before them, but none after.
    let number = call(
        Command::new("sbatch")
            .current_dir(folder)
            .args([
                &format!("--cpus-per-task={cpus}"),
                &format!("--output={}", log_pattern(folder)),
                "--open-mode=append",
            ])
            .args(options)
            .args(["--parsable", &format!("--job-name={name}"), &format!("--array=0-{}{limit}", count - 1)])
            .args([script, inputs::program()?, job_file]),
    )?;
    let (points, tasks) = (counted(pending.len() as u64, "point"), counted(count as u64, "task"));
    tally.note(format!("submitted Slurm job {number} ({name}): {points} in {tasks}"));
    Ok(())
}

/// Slurm reads the whole path of a log as a pattern, even the folder of a relative one. A backslash
/// anywhere in it turns all substitution off, and then the tasks share a log.
fn log_pattern(folder: &Path) -> String {
    let folder = folder.to_string_lossy();
    if folder.contains('\\') {
        folder.replace('\\', "\\\\") + "/slurm.log"
    } else {
        folder.replace('%', "%%") + "/slurm-%A_%a.log"
    }
}

/// Gathers outcomes until the array has left the queue.
fn wait(tally: &mut Tally, store: &mut Store, name: &str) -> Result<()> {
    let (start, mut unanswered) = (Instant::now(), 0);
    loop {
        let until = Instant::now() + (start.elapsed() / 10).clamp(FIRST_PAUSE, LONGEST_PAUSE);
        while Instant::now() < until && !tally.progress.stopped() {
            std::thread::sleep(FIRST_PAUSE);
        }
        if tally.progress.stopped() {
            call(Command::new("scancel").arg(format!("--name={name}")))?;
            return Err(Error::Interrupted);
        }
        let queued = is_queued(name);
        store.read_new(|key, outcome| tally.record(key, outcome))?;
        tally.show(0.0);
        match queued {
            Ok(false) => return Ok(()),
            Ok(true) => unanswered = 0,
            Err(error) if unanswered == MAX_UNANSWERED => return Err(error),
            Err(_) => unanswered += 1,
        }
    }
}

fn is_queued(name: &str) -> Result<bool> {
    let mut squeue = Command::new("squeue");
    // A user's own defaults for these would hide the array.
    for filter in ["STATES", "PARTITION", "ACCOUNT", "QOS", "USERS", "LICENSES"] {
        squeue.env_remove(format!("SQUEUE_{filter}"));
    }
    Ok(!call(squeue.args(["--all", "--noheader", "--format=%i", &format!("--name={name}")]))?.is_empty())
}

/// Runs one of Slurm's commands and returns what it printed.
fn call(command: &mut Command) -> Result<String> {
    let program = PathBuf::from(command.get_program());
    let missing = |error| Error::file(&program, format!("Slurm's command cannot be run: {error}"));
    let output = command.stdin(Stdio::null()).output().map_err(missing)?;
    if !output.status.success() {
        let said = String::from_utf8_lossy(&output.stderr);
        return Err(Error::invalid(format!(
            "{} failed ({}): {}",
            program.display(),
            output.status,
            said.trim()
        )));
    }
    Ok(String::from_utf8_lossy(&output.stdout).trim().into())
}

/// Works out the points of task `index` of the array that `job_file` describes.
pub fn run_task(job_file: &Path, index: usize) -> Result<()> {
    let text = files::read_text(job_file, MAX_JOB_BYTES)?;
    let Job { sweep, tasks } = serde_json::from_str(&text).map_err(|error| Error::file(job_file, error))?;
    if sweep.build != inputs::build()? {
        return Err(Error::invalid("warpclock has been replaced since the sweep was submitted"));
    }
    let points =
        tasks.get(index).ok_or_else(|| Error::file(job_file, format!("there is no task {index}")))?;
    let store = job_file.parent().unwrap_or(job_file);
    // Not every site confines a task to its CPUs, so the host's count of cores is no guide.
    let threads = std::env::var("SLURM_CPUS_PER_TASK").ok().and_then(|cpus| cpus.parse().ok()).or(Some(1));
    let mut journal = Journal::create(store)?;
    let progress = Progress::default();
    let mut worker = Worker::new(&sweep, store, threads, &progress);
    for (point, key) in points {
        let outcome = worker.evaluate(*point).ok_or(Error::Interrupted)?;
        journal.append(key, sweep.describe(*point), &outcome)?;
    }
    Ok(())
}
