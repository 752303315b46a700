//! Submits any number of tasks, in arrays that the site takes.

use std::path::Path;

use super::queue::{Answer, Array, Queue};
use super::{Job, Work};
use crate::inputs;
use warpclock_base::numbers::counted;
use warpclock_base::{Progress, Result, files};

/// Slurm's default `MaxArraySize` is 1001. With more work than this, a task takes several pieces.
const MAX_TASKS: usize = 1000;

/// Who has tasks done. A task is some items.
pub(super) trait Client {
    type Item: Clone;
    /// What users call an item.
    const ITEM: &'static str;

    /// What these tasks read, and the CPUs that each needs.
    fn work(&self, tasks: &[Vec<Self::Item>]) -> (Work, usize);

    fn note(&mut self, note: String);

    /// Takes in what the tasks have done so far.
    fn gather(&mut self) -> Result<()>;
}

/// The arrays that fill one folder.
pub(super) struct Batches<'a> {
    queue: Queue<'a>,
    folder: &'a Path,
    progress: &'a Progress,
}

impl<'a> Batches<'a> {
    /// `options` are the user's, for `sbatch`.
    pub fn new(folder: &'a Path, options: &'a [String], progress: &'a Progress) -> Self {
        Self {
            queue: Queue::new(format!("warpclock-{}", &inputs::hash(&folder)[..10]), options),
            folder,
            progress,
        }
    }

    /// Waits for an array that an earlier command left in the queue.
    pub fn rejoin(&self, client: &mut impl Client) -> Result<()> {
        if self.queue.is_busy()? {
            client
                .note(format!("waiting for the Slurm job {}, which was submitted earlier", self.queue.name));
            self.queue.drain(self.progress, || client.gather())?;
        }
        // Its last tasks may have ended since the store was first read.
        client.gather()
    }

    /// Has `groups` done, each within one task, and waits for them. A stop cancels the array.
    pub fn run<C: Client>(
        &mut self,
        client: &mut C,
        groups: &[Vec<C::Item>],
        at_once: Option<usize>,
    ) -> Result<()> {
        let count = groups.len().min(MAX_TASKS);
        let task = |first: usize| Vec::from_iter(groups[first..].iter().step_by(count).flatten().cloned());
        let tasks = Vec::from_iter((0..count).map(task));
        // The limits of accounts and of qualities of service show only as refusals, so those halve the size.
        let (mut left, mut size) = (&tasks[..], self.queue.largest_array().unwrap_or(MAX_TASKS).max(1));
        while !left.is_empty() {
            let (batch, rest) = left.split_at(size.min(left.len()));
            let (work, cpus) = client.work(batch);
            let array =
                Array { folder: self.folder, command: self.write(work)?, tasks: batch.len(), cpus, at_once };
            match self.queue.submit(&array)? {
                Answer::Queued(number) => {
                    let items = counted(batch.iter().map(|task| task.len() as u64).sum(), C::ITEM);
                    let later =
                        if rest.is_empty() { String::new() } else { format!("; {} more follow", rest.len()) };
                    let (name, tasks) = (&self.queue.name, counted(batch.len() as u64, "task"));
                    client.note(format!("submitted Slurm job {number} ({name}): {items} in {tasks}{later}"));
                    self.queue.drain(self.progress, || client.gather())?;
                    left = rest;
                }
                Answer::TooMany(_) if batch.len() > 1 => size = batch.len().div_ceil(2),
                Answer::TooMany(refusal) => {
                    let others = Some(self.queue.own_tasks()?).filter(|&others| others > 0).ok_or(refusal)?;
                    client.note(
                        "Slurm takes no more of your jobs: waiting for one of the others to end".into(),
                    );
                    self.queue.await_fewer(others, self.progress)?;
                    size = left.len();
                }
            }
        }
        Ok(())
    }

    /// Writes what an array reads, in place of what the one before it read, and returns its command.
    fn write(&self, work: Work) -> Result<Vec<std::ffi::OsString>> {
        let job = Job { build: inputs::build()?, work };
        let (script, job_file) = (self.folder.join("slurm-task.sh"), self.folder.join("slurm-job.json"));
        files::write_whole(&script, |out| out.write_all(include_bytes!("task.sh")))?;
        files::write_whole(&job_file, |out| Ok(serde_json::to_writer(out, &job)?))?;
        Ok(vec![script.into(), warpclock_base::program::launcher()?.into(), job_file.into()])
    }
}
