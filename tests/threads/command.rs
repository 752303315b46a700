//! Through the command line.

use serde_json::Value;

use crate::common::trace::{GLOBAL, Kernel, compute, load, store, streaming};
use crate::common::{Scratch, assert_contains, checkout};

/// Two kernels that fill every SM. In the first, blocks differ in length and meet on the same lines.
fn contended() -> Scratch {
    let scratch = Scratch::new();
    let uneven = Kernel::new("uneven", 300, 2, |block, warp| {
        let line = |round: u32| GLOBAL + u64::from((block * 7 + warp * 13 + round * 31) % 97) * 128;
        let round = |round| [load(4, 4, line(round)), compute("FADD", 4), store(4, line(round + 1))];
        (0..=block % 5).flat_map(round).collect()
    });
    scratch.trace("t", &[uneven, streaming("even", 200)]);
    scratch
}

/// A result, and its `host` apart.
fn split(mut result: Value) -> (Value, Value) {
    let host = result.as_object_mut().unwrap().remove("host").unwrap();
    (result, host)
}

#[test]
fn results_are_identical_on_2_7_and_56_real_threads_at_any_slack() {
    let scratch = contended();
    scratch.write("many.toml", "steady = true\noversubscribe = true\n[[threads]]\ncount = 56\n");
    for slack in [0, 512] {
        let run = |more: &str| split(scratch.json(&format!("run t --detail --slack {slack} {more}")));
        let (serial, serial_host) = run("--threads 1");
        for threads in [2, 7, 56] {
            let (result, host) = run(&format!("--partitions many.toml --threads {threads}"));
            assert_eq!([&host["threads"], &host["threads_used"]], [threads; 2]);
            assert_eq!(host["windows"], serial_host["windows"]);
            assert!(result == serial, "{threads} threads differ at a slack of {slack}");
        }
    }
}

/// [`contended`]'s kernels in turn, eight in all, and a plan of five threads that is free to form replicas.
fn many_kernels() -> Scratch {
    let scratch = contended();
    scratch.write("t/kernelslist.g", "kernel-1.traceg\nkernel-2.traceg\n".repeat(4));
    scratch.write("five.toml", "oversubscribe = true\n[[threads]]\ncount = 5\n");
    scratch
}

#[test]
fn cold_kernels_side_by_side_give_what_each_gives_alone() {
    let scratch = many_kernels();
    // With no pause between kernels, anything that one left behind would reach the next.
    let run = |more: &str| {
        split(scratch.json(&format!(
            "run t --cold --detail --set launch.kernel_ns=0 --set interconnect.gpc_write_bytes=1 {more}"
        )))
    };
    let ((serial, serial_host), (result, host)) = (run("--threads 1"), run("--partitions five.toml"));
    assert!(result == serial);
    assert_eq!((&host["threads_used"], &host["windows"]), (&5.into(), &serial_host["windows"]));
    let (mut alone, among) = (run("--kernels 7").0["kernels"][0].take(), &serial["kernels"][6]);
    (alone["start"], alone["start_ns"]) = (among["start"].clone(), among["start_ns"].clone());
    assert!(alone == *among);
}

#[test]
fn the_earliest_bad_kernel_is_reported_whichever_replica_fails_first() {
    let scratch = many_kernels();
    scratch.write("t/kernelslist.g", "kernel-2.traceg\nkernel-3.traceg\nkernel-4.traceg\n");
    scratch.write("t/kernel-3.traceg", scratch.read("t/kernel-1.traceg") + "late nonsense\n");
    scratch.write("t/kernel-4.traceg", "early nonsense\n");
    let (finished, error) = scratch.run("run t --cold --partitions five.toml", 2);
    assert!(finished.starts_with("1 kernel") && error.contains("kernel-3.traceg"), "{finished}{error}");
}

#[test]
fn threads_beyond_the_cpus_are_not_started() {
    let host = split(contended().json("run t --threads 1000")).1;
    let cpus = std::thread::available_parallelism().unwrap().get() as u64;
    assert_eq!(host["threads"], 1000);
    assert!(host["threads_used"].as_u64().unwrap() <= cpus);
}

#[test]
fn a_plan_is_chosen_by_its_name_or_its_file() {
    let scratch = contended();
    let file = checkout("partitions/serial.toml");
    let (serial, host) = split(scratch.json(&format!("run t --partitions '{}'", file.display())));
    assert_eq!(host["threads"], 1);
    assert!(split(scratch.json("run t --partitions Laptop")).0 == serial);
}

#[test]
fn a_bad_plan_is_refused_with_the_reason() {
    let scratch = contended();
    scratch.refuses("run t --partitions laptp", &["did you mean `laptop`", "two-sockets-56"]);
    scratch.refuses("run t --partitions serial --threads 2", &["2 threads", "the plan has 1"]);
    for (plan, reason) in [
        ("[[threads]]\ncuont = 2\n", "p.toml:2: unknown field `cuont`"),
        ("version = 2\nfuture = 1\n", "needs a newer warpclock"),
        ("", "has no threads"),
        ("[[threads]]\ncount = 0\n", "group 1 has 0 threads"),
        ("oversubscribe = true\n[[threads]]\ncount = 99999999999\n", "a plan may have 1024"),
        ("[[threads]]\ncpus = [99999]\n", "CPU 99999, which the process may not use"),
        ("[[threads]]\nsocket = 999\n", "is on socket 999"),
    ] {
        scratch.write("p.toml", plan);
        scratch.refuses("run t --partitions p.toml", &[reason]);
    }
}

#[test]
fn a_projection_changes_no_result_and_says_what_it_is() {
    let scratch = contended();
    let ((result, host), (plain, plain_host)) =
        (split(scratch.json("run t --project")), split(scratch.json("run t")));
    assert!(result == plain);
    assert_eq!((&host["windows"], plain_host.get("projection")), (&plain_host["windows"], None));
    let points = host["projection"]["points"].as_array().unwrap();
    assert_eq!(points.len(), 7 * 3);
    for point in points {
        let speedup = point["speedup"].as_f64().unwrap();
        assert!(0.0 < speedup && speedup <= point["threads"].as_f64().unwrap(), "{point}");
    }
    assert_contains(&scratch.ok("run t --project"), &["Projected speed-up, not measured", "10 µs"]);
    let on_four = |options| {
        scratch.json(&format!("run t --project {options}"))["host"]["projection"]["points"][3].clone()
    };
    assert!(on_four("--cold")["speedup"].as_f64().is_some_and(|speedup| 0.0 < speedup && speedup <= 4.0));
    scratch.refuses("run t --project --threads 2", &["one thread"]);
}
