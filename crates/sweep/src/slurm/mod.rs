//! Points as Slurm job arrays, one after another where the site limits their size.
//!
//! The tasks run this same program as `sweep-task JOB INDEX`, which must call [`run_task`], and append
//! to the store as a local sweep does. The array is named after the store, so a sweep that is started
//! again finds it in the queue and waits for it instead of submitting its points twice.

mod queue;

use std::path::Path;

use serde::{Deserialize, Serialize};

use self::queue::{Answer, Array, Queue};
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

/// What the tasks read.
#[derive(Serialize, Deserialize)]
struct Job {
    sweep: Sweep,
    /// Each task's points, with their keys.
    tasks: Vec<Vec<(usize, String)>>,
}

fn queue<'a>(store: &Store, options: &'a [String]) -> Queue<'a> {
    Queue::new(format!("warpclock-{}", &inputs::hash(&store.folder())[..10]), options)
}

/// Waits for an array that an earlier run on this store left in the queue.
pub(super) fn rejoin(tally: &mut Tally, store: &mut Store, options: &[String]) -> Result<()> {
    let queue = queue(store, options);
    if queue.is_busy()? {
        tally.note(format!("waiting for the Slurm job {}, which was submitted earlier", queue.name));
        wait(tally, store, &queue)?;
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
    let (mut queue, tasks) = (queue(store, options), tasks(tally));
    // The limits of accounts and of qualities of service show only as refusals, so those halve the size.
    let (mut left, mut size) = (&tasks[..], queue.largest_array().unwrap_or(MAX_TASKS).max(1));
    while !left.is_empty() {
        let (batch, rest) = left.split_at(size.min(left.len()));
        match queue.submit(&write_job(tally, store.folder(), batch, at_once)?)? {
            Answer::Queued(number) => {
                let points = counted(batch.concat().len() as u64, "point");
                let later =
                    if rest.is_empty() { String::new() } else { format!("; {} more follow", rest.len()) };
                let (name, tasks) = (&queue.name, counted(batch.len() as u64, "task"));
                tally.note(format!("submitted Slurm job {number} ({name}): {points} in {tasks}{later}"));
                wait(tally, store, &queue)?;
                left = rest;
            }
            Answer::TooMany(_) if batch.len() > 1 => size = batch.len().div_ceil(2),
            Answer::TooMany(refusal) => {
                let others = queue.own_tasks()?;
                if others == 0 {
                    return Err(refusal);
                }
                tally.note("Slurm takes no more of your jobs: waiting for one of the others to end".into());
                queue.await_fewer(others, tally.progress)?;
                size = left.len();
            }
        }
    }
    let lost = format!("its Slurm task ended without a result; see the logs in {}", store.folder().display());
    for point in tally.pending() {
        tally.record(&tally.keys[point], Err(lost.clone()));
    }
    Ok(())
}

/// The pending points of each task.
fn tasks(tally: &Tally) -> Vec<Vec<usize>> {
    // The model's cost is in calibrating, so its points go by the trace.
    let groups = if tally.sweep.plan.model {
        tally.pending_by_trace()
    } else {
        tally.pending().chunks(1).map(Vec::from).collect()
    };
    let count = groups.len().min(MAX_TASKS);
    (0..count).map(|first| groups[first..].iter().step_by(count).flatten().copied().collect()).collect()
}

/// Writes what these tasks read, in place of what the array before them read.
fn write_job<'a>(
    tally: &Tally,
    folder: &'a Path,
    tasks: &[Vec<usize>],
    at_once: Option<usize>,
) -> Result<Array<'a>> {
    let mut sweep = tally.sweep.clone();
    // The tasks run in the store.
    sweep.plan.options.partitions = sweep.plan.options.partitions.as_deref().map(files::resolve);
    let cpus =
        tasks.iter().flatten().filter_map(|&point| sweep.design(point).ok()?.1.threads).max().unwrap_or(1);
    let keyed =
        |points: &Vec<usize>| points.iter().map(|&point| (point, tally.keys[point].clone())).collect();
    let job = Job { tasks: tasks.iter().map(keyed).collect(), sweep };

    let (script, job_file) = (folder.join("slurm-task.sh"), folder.join("slurm-job.json"));
    files::write_whole(&script, |out| out.write_all(include_bytes!("task.sh")))?;
    files::write_whole(&job_file, |out| Ok(serde_json::to_writer(out, &job)?))?;
    let command = vec![script.into(), inputs::program()?.into(), job_file.into()];
    Ok(Array { folder, command, tasks: tasks.len(), cpus, at_once })
}

/// Gathers outcomes until the array has left the queue.
fn wait(tally: &mut Tally, store: &mut Store, queue: &Queue) -> Result<()> {
    queue.drain(tally.progress, || {
        store.read_new(|key, outcome| tally.record(key, outcome))?;
        tally.show(0.0);
        Ok(())
    })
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
