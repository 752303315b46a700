//! Slurm's commands, for the job arrays of one name.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use warpclock_base::{Error, Progress, Result};

/// The queue is asked ever less often, between these times, to spare a shared controller.
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// A busy controller misses a query now and then; this many in a row end the wait.
const MAX_UNANSWERED: u32 = 10;
/// What `sbatch` says of more tasks than the site allows in an array, or than one user may queue.
const TOO_MANY: [&str; 4] =
    ["Invalid job array specification", "MaxSubmitJob", "GrpSubmitJob", "job submit limit"];

/// A job array to submit.
pub struct Array<'a> {
    /// Where its tasks run and keep their logs.
    pub folder: &'a Path,
    /// The batch script and its arguments.
    pub command: Vec<OsString>,
    pub tasks: usize,
    /// For each task.
    pub cpus: usize,
    pub at_once: Option<usize>,
}

/// How `sbatch` took an array.
pub enum Answer {
    /// With the job's number.
    Queued(String),
    /// A smaller array may be taken, or this one later.
    TooMany(Error),
}

/// The jobs of one name, on the clusters that they were sent to.
pub struct Queue<'a> {
    pub name: String,
    /// The user's own, for `sbatch`.
    options: &'a [String],
    clusters: Option<String>,
}

impl<'a> Queue<'a> {
    pub fn new(name: String, options: &'a [String]) -> Self {
        let clusters = clusters_in(options).or_else(|| std::env::var("SBATCH_CLUSTERS").ok());
        Self { name, options, clusters }
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.args(self.clusters.iter().map(|names| format!("--clusters={names}")));
        command
    }

    /// The most tasks in one array, if the controller says. Past `MaxJobCount`, `sbatch` does not refuse
    /// but tries again for minutes, so half of that is left for other jobs.
    pub fn largest_array(&self) -> Option<usize> {
        let config = call(self.command("scontrol").args(["show", "config"])).ok()?;
        let value = |key: &str| {
            let mut settings = config.lines().filter_map(|line| line.split_once('='));
            settings.find(|(name, _)| name.trim() == key)?.1.trim().parse::<usize>().ok()
        };
        [value("MaxArraySize"), value("MaxJobCount").map(|jobs| jobs / 2)].into_iter().flatten().min()
    }

    pub fn submit(&mut self, array: &Array) -> Result<Answer> {
        let limit = array.at_once.map(|tasks| format!("%{tasks}")).unwrap_or_default();
        let mut sbatch = Command::new("sbatch");
        // The last of two like options counts: the user's may replace those before them, but none after.
        sbatch
            .current_dir(array.folder)
            .arg(format!("--cpus-per-task={}", array.cpus))
            .arg(format!("--output={}", log_pattern(array.folder)))
            .arg("--open-mode=append")
            .args(self.options)
            .args(["--parsable", &format!("--job-name={}", self.name)])
            .arg(format!("--array=0-{}{limit}", array.tasks - 1))
            .args(&array.command);
        match call(&mut sbatch) {
            Ok(said) => {
                let (number, cluster) = said.split_once(';').unwrap_or((&said, ""));
                self.clusters = self.clusters.take().or((!cluster.is_empty()).then(|| cluster.into()));
                Ok(Answer::Queued(number.into()))
            }
            Err(error) if TOO_MANY.iter().any(|words| error.to_string().contains(words)) => {
                Ok(Answer::TooMany(error))
            }
            Err(error) => Err(error),
        }
    }

    /// How many tasks `squeue` lists under a filter.
    fn count(&self, filter: &str) -> Result<usize> {
        let mut squeue = self.command("squeue");
        // A user's own defaults for these would hide the array.
        for filter in ["STATES", "PARTITION", "ACCOUNT", "QOS", "USERS", "LICENSES", "NAMES"] {
            squeue.env_remove(format!("SQUEUE_{filter}"));
        }
        let listed = call(squeue.args(["--all", "--array", "--noheader", "--format=%i", filter]))?;
        // Each cluster's name heads its jobs, even where it has none.
        Ok(listed.lines().filter(|line| !line.is_empty() && !line.starts_with("CLUSTER:")).count())
    }

    pub fn is_busy(&self) -> Result<bool> {
        Ok(self.count(&format!("--name={}", self.name))? > 0)
    }

    /// Waits until no job of this name is left, and calls `gather` after each look. A stop cancels them.
    pub fn drain(&self, progress: &Progress, mut gather: impl FnMut() -> Result<()>) -> Result<()> {
        let waited = poll(progress, || {
            let busy = self.is_busy();
            gather().map(|()| busy.map(|busy| !busy))
        });
        if matches!(waited, Err(Error::Interrupted)) {
            call(self.command("scancel").arg(format!("--name={}", self.name)))?;
        }
        waited
    }

    /// How many tasks the user has queued, under any name.
    pub fn own_tasks(&self) -> Result<usize> {
        self.count("--me")
    }

    /// Waits until the user has fewer than `tasks` queued.
    pub fn await_fewer(&self, tasks: usize, progress: &Progress) -> Result<()> {
        poll(progress, || Ok(self.own_tasks().map(|now| now < tasks)))
    }
}

/// Asks until the answer is yes. The inner error is the controller's, which may pass.
fn poll(progress: &Progress, mut ask: impl FnMut() -> Result<Result<bool>>) -> Result<()> {
    let (start, mut unanswered) = (Instant::now(), 0);
    loop {
        let until = Instant::now() + (start.elapsed() / 10).clamp(FIRST_PAUSE, LONGEST_PAUSE);
        while Instant::now() < until && !progress.stopped() {
            std::thread::sleep(FIRST_PAUSE);
        }
        if progress.stopped() {
            return Err(Error::Interrupted);
        }
        match ask()? {
            Ok(true) => return Ok(()),
            Ok(false) => unanswered = 0,
            Err(error) if unanswered == MAX_UNANSWERED => return Err(error),
            Err(_) => unanswered += 1,
        }
    }
}

/// The last clusters that `sbatch`'s options name, in any of their spellings.
fn clusters_in(options: &[String]) -> Option<String> {
    let mut named = options.iter().enumerate().filter_map(|(at, option)| match option.as_str() {
        "-M" | "--clusters" | "--cluster" => options.get(at + 1).map(String::as_str),
        _ => ["--clusters=", "--cluster=", "-M"].iter().find_map(|flag| option.strip_prefix(flag)),
    });
    named.next_back().map(|names| names.trim().into())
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

#[cfg(test)]
mod tests {
    #[test]
    fn clusters_are_found_in_every_spelling() {
        let found = |line: &str| super::clusters_in(&Vec::from_iter(line.split(' ').map(String::from)));
        for line in ["--clusters=b", "--cluster=b", "-Mb", "-M b", "--clusters b --hold", "-Ma --clusters=b"]
        {
            assert_eq!(found(line).as_deref(), Some("b"), "{line}");
        }
        assert_eq!(found("--cluster-constraint=gpu --mem=4G"), None);
    }
}
