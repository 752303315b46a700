//! Sweeps and runs through a real Slurm, which runs on loopback in a network namespace of its own.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

use crate::common::trace::streaming;
use crate::common::{Scratch, assert_contains, checkout};
use crate::{await_that, journal_lines, two_traces};

const SWEEP: &str = "sweep a b --vary sm.count=2,0,8";

struct Cluster {
    daemons: Child,
    folder: TempDir,
}

impl Cluster {
    fn start() -> Self {
        Self::with(&[])
    }

    /// With further settings, as `cluster.sh` takes them.
    fn with(settings: &[&str]) -> Self {
        let folder = TempDir::new().unwrap();
        let mut unshare = Command::new("unshare");
        unshare
            .args(["--net", "sh"])
            .arg(checkout("tests/sweep/cluster.sh"))
            .arg(folder.path())
            .args(settings);
        let mut daemons = unshare.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let said = BufReader::new(daemons.stdout.take().unwrap()).lines().next();
        let cluster = Self { daemons, folder };
        assert_eq!(said.expect("Slurm did not start").unwrap(), "ready");
        cluster
    }

    fn inside(&self, command: &Command) -> Command {
        let mut nsenter = Command::new("nsenter");
        nsenter.arg(format!("--net=/proc/{}/ns/net", self.daemons.id()));
        nsenter.arg(command.get_program()).args(command.get_args());
        nsenter.current_dir(command.get_current_dir().unwrap_or(self.folder.path()));
        nsenter
            .env("SLURM_CONF", self.folder.path().join("slurm.conf"))
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        nsenter
    }

    fn call(&self, program: &str, args: &[&str]) -> String {
        let output = self.inside(Command::new(program).args(args)).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap().trim().into()
    }

    fn queue(&self) -> String {
        self.call("squeue", &["--noheader", "--format=%F"])
    }

    /// Starts a sweep whose array stays in the queue, and returns it with the job's number.
    fn held(&self, scratch: &Scratch, line: &str) -> (Child, String) {
        let child = self.inside(&scratch.command(&format!("{line} --sbatch=--hold"))).spawn().unwrap();
        await_that(|| !self.queue().is_empty());
        (child, self.queue())
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        // Waiting closes the script's standard input, which ends the daemons.
        let _ = self.daemons.wait();
    }
}

/// Standard error of a sweep that must end with `status`.
#[track_caller]
fn ends_with(child: Child, status: i32) -> String {
    let output = child.wait_with_output().unwrap();
    let notes = String::from_utf8(output.stderr).unwrap();
    assert_eq!(output.status.code(), Some(status), "{notes}");
    notes
}

#[test]
#[ignore = "needs slurm"]
fn an_array_gives_the_bytes_of_a_local_sweep_whatever_the_store_is_called() {
    let cluster = Cluster::start();
    let scratch = two_traces();
    scratch.run(&format!("{SWEEP} --json local.json --csv local.csv"), 1);
    for (store, logs) in [("é 'a' \"b\" $(touch made) `touch made`; %j\n#SBATCH --hold", 4), ("a\\b %j", 1)]
    {
        let mut sweep = scratch.command(&format!("{SWEEP} --json slurm.json --csv slurm.csv --slurm"));
        let notes = ends_with(cluster.inside(sweep.args(["--store", store])).spawn().unwrap(), 1);
        assert_contains(&notes, &["4 points in 4 tasks"]);
        assert_eq!(scratch.read("slurm.json"), scratch.read("local.json"));
        assert_eq!(scratch.read("slurm.csv"), scratch.read("local.csv"));
        assert!(!scratch.path("made").exists() && !scratch.path(store).join("made").exists());
        assert_eq!(scratch.list(store).iter().filter(|name| name.ends_with(".log")).count(), logs);
    }
}

#[test]
#[ignore = "needs slurm"]
fn the_model_takes_a_task_for_each_trace() {
    let cluster = Cluster::start();
    let scratch = two_traces();
    scratch.run(&format!("{SWEEP} --model --json local.json"), 1);
    let sweep = scratch.command(&format!("{SWEEP} --model --json slurm.json --slurm --jobs 1"));
    assert_contains(&ends_with(cluster.inside(&sweep).spawn().unwrap(), 1), &["4 points in 2 tasks"]);
    assert_eq!(scratch.read("slurm.json"), scratch.read("local.json"));
}

#[test]
#[ignore = "needs slurm"]
fn a_killed_sweep_waits_for_its_array_and_submits_only_what_was_lost() {
    let cluster = Cluster::start();
    let scratch = two_traces();
    scratch.run(&format!("{SWEEP} --json local.json"), 1);
    let line = format!("{SWEEP} --json slurm.json --store store --slurm");
    let (mut first, job) = cluster.held(&scratch, &line);
    first.kill().unwrap();
    first.wait().unwrap();
    cluster.call("scancel", &[&format!("{job}_2")]);

    let mut second = cluster.inside(&scratch.command(&line)).spawn().unwrap();
    let mut notes = BufReader::new(second.stderr.take().unwrap()).lines().map(Result::unwrap);
    assert!(notes.any(|note| note.contains("submitted earlier")));
    cluster.call("scontrol", &["release", &job]);
    assert_contains(&notes.collect::<String>(), &["1 point in 1 task"]);
    ends_with(second, 1);
    assert_eq!(scratch.read("slurm.json"), scratch.read("local.json"));
    assert_eq!(journal_lines(&scratch.path("store")).len(), 4);
}

#[test]
#[ignore = "needs slurm"]
fn a_refusal_a_lost_array_and_an_interrupt_are_each_told_apart() {
    let cluster = Cluster::start();
    let scratch = two_traces();
    let line = "sweep a --vary sm.count=2,8 --store store --slurm";
    let refused =
        cluster.inside(&scratch.command(&format!("{line} --sbatch=--partition=none"))).spawn().unwrap();
    assert_contains(&ends_with(refused, 2), &["sbatch failed", "partition"]);

    let (sweep, job) = cluster.held(&scratch, line);
    cluster.call("scancel", &[&job]);
    assert_contains(&ends_with(sweep, 1), &["failed: a sm.count=8: its Slurm task ended without a result"]);

    let (sweep, _) = cluster.held(&scratch, line);
    cluster.call("sh", &["-c", &format!("kill -INT {}", sweep.id())]);
    ends_with(sweep, 130);
    assert_eq!(cluster.queue(), "");
}

/// The sizes of the arrays in which `line` does ten points, whose figures must be a local sweep's.
fn arrays(cluster: &Cluster, line: &str) -> Vec<usize> {
    let (scratch, sweep) = (two_traces(), "sweep a b --vary sm.count=1,2,3,4,5");
    scratch.ok(&format!("{sweep} --csv local.csv"));
    let command = scratch.command(&format!("{sweep} --csv slurm.csv --slurm {line}"));
    let notes = ends_with(cluster.inside(&command).spawn().unwrap(), 0);
    assert_eq!(scratch.read("slurm.csv"), scratch.read("local.csv"));
    let size = |note: &str| note.split_once(" task")?.0.rsplit(' ').next()?.parse().ok();
    notes.lines().filter_map(size).collect()
}

#[test]
#[ignore = "needs slurm"]
fn a_sweep_larger_than_an_array_goes_in_batches() {
    assert_eq!(arrays(&Cluster::with(&["MaxArraySize=4"]), ""), [4, 4, 2]);
}

#[test]
#[ignore = "needs slurm and slurmdbd"]
fn a_sweep_keeps_to_the_limit_of_its_account_on_the_cluster_that_it_names() {
    let cluster = Cluster::with(&["MaxSubmitJobs=6"]);
    assert_eq!(arrays(&cluster, "--sbatch=--clusters=test"), [5, 5]);

    let others = cluster.call("sbatch", &["--parsable", "--hold", "--array=0-5", "--wrap=true"]);
    let scratch = two_traces();
    let mut sweep = cluster.inside(&scratch.command("sweep a --vary sm.count=2,8 --slurm")).spawn().unwrap();
    let mut notes = BufReader::new(sweep.stderr.take().unwrap()).lines().map(Result::unwrap);
    assert!(notes.any(|note| note.contains("waiting for one of the others")));
    cluster.call("scancel", &[&others]);
    assert_contains(&notes.collect::<String>(), &["2 points in 2 tasks"]);
    ends_with(sweep, 0);
}

#[test]
fn without_slurm_nothing_is_imported_or_left() {
    let scratch = two_traces();
    let mut sweep = scratch.command("sweep a --vary sm.count=2 --slurm --csv s.csv");
    let notes = ends_with(sweep.env("PATH", scratch.path("a")).stderr(Stdio::piped()).spawn().unwrap(), 2);
    assert_contains(&notes, &["Slurm's command cannot be run"]);
    assert_eq!(scratch.list("."), ["a", "b"]);
}

/// Two launches, so many times over that they make three segments.
fn long_run() -> Scratch {
    let scratch = Scratch::new();
    scratch.trace("t", &[streaming("one", 1), streaming("two", 2)]);
    scratch.write("t/kernelslist.g", "kernel-1.traceg\nkernel-2.traceg\n".repeat(3200));
    scratch.ok("import t -o t.wct");
    scratch
}

const SMALL: &str = "--set sm.count=2 --set l2.slices=2 --set l2.size_mib=0.1 --set dram.channels=2";

fn without_host(text: &str) -> serde_json::Value {
    let mut result: serde_json::Value = serde_json::from_str(text).unwrap();
    result["host"].take();
    result
}

#[test]
#[ignore = "needs slurm"]
fn a_runs_segments_give_the_local_result_and_lost_ones_are_submitted_again() {
    let (cluster, scratch) = (Cluster::start(), long_run());
    scratch.ok(&format!("run t.wct {SMALL} --json local.json"));
    let line = format!("run t.wct {SMALL} --json slurm.json --slurm");
    let (first, job) = cluster.held(&scratch, &line);
    cluster.call("scancel", &[&format!("{job}_1")]);
    cluster.call("scontrol", &["release", &job]);
    assert_contains(&ends_with(first, 2), &["3 segments in 3 tasks", "ended without 1 segment"]);
    assert!(!scratch.path("slurm.json").exists());

    // The table of so many kernels would fill a pipe.
    let again = cluster.inside(&scratch.command(&line)).stdout(Stdio::null()).spawn().unwrap();
    assert_contains(&ends_with(again, 0), &["1 segment in 1 task"]);
    assert!(without_host(&scratch.read("slurm.json")) == without_host(&scratch.read("local.json")));
    assert!(!scratch.path("slurm.json.warpclock-store").exists());
}

#[test]
#[ignore = "needs slurm"]
fn a_text_trace_is_imported_for_the_tasks_of_a_run() {
    let (cluster, scratch) = (Cluster::start(), two_traces());
    scratch.ok("run a --kernels 2 --json local.json");
    let run = scratch.command("run a --kernels 2 --json slurm.json --slurm --store store");
    assert_contains(
        &ends_with(cluster.inside(&run).spawn().unwrap(), 0),
        &["importing a", "1 segment in 1 task"],
    );
    assert_eq!(without_host(&scratch.read("slurm.json")), without_host(&scratch.read("local.json")));
}
