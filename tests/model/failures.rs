//! Traces that cannot run: each ends in a report and exit status 2.

use crate::bench::*;
use crate::code::*;
use crate::common::Scratch;

#[track_caller]
fn refused(launch: &Launch, changes: &str, parts: &[&str]) {
    let scratch = Scratch::new();
    launch.write(&scratch, 1);
    scratch.write("gpu.toml", gpu(changes).to_toml());
    for options in ["", "--slack 500 --threads 2"] {
        scratch.refuses(&format!("run t --gpu gpu.toml {options}"), parts);
    }
}

#[test]
fn a_producer_that_runs_ahead_is_reported_with_the_barrier_and_its_phase() {
    let full = Mbarrier(0, 0x408);
    let code = |block, warp| match warp {
        0 => [vec![full.init(1)], vec![full.arrive(0); 1 + block as usize]].concat(),
        _ => vec![sleep(5000), full.wait(0).sets(1).at(0x120), use_of(1)],
    };
    let report =
        "block (1,0,0) warp 1 at pc 0x0120 (SYNCS.PHASECHK.TRANS64.TRYWAIT) waits for mbarrier 0x408";
    refused(&Launch::new(2, 2, code), "", &["kernel-1.traceg", "deadlock in kernel k", report, "in phase 2"]);
}

#[test]
fn missing_bytes_and_a_missing_set_up_are_reported() {
    let full = Mbarrier(0, 0x400);
    let short = [full.init(1), full.arrive(384), full.bulk("UTMALDG.2D", 0, line(0), 1), full.wait(0)];
    refused(&Launch::block(&[&short]), "", &["in phase 0", "256 bytes pending"]);
    refused(&Launch::block(&[&[full.wait(0)]]), "", &["never set up"]);
}

#[test]
fn warps_at_different_barriers_are_reported() {
    let launch = Launch::block(&[&[barrier("SYNC", 1, 2)], &[barrier("SYNC", 2, 2)]]);
    refused(&launch, "", &["warp 0", "barrier 1, where 1 of 2 warps", "warp 1", "barrier 2"]);
}

#[test]
fn a_cluster_barrier_names_the_ranks_that_are_missing() {
    let code = |rank| if rank == 2 { vec![Mbarrier(2, 0x400).wait(0)] } else { cluster_barrier().to_vec() };
    refused(&Launch::cluster(4, code), "", &["round 1 of the cluster barrier", "ranks [2]"]);
}

#[test]
fn a_report_on_many_warps_is_cut_short() {
    refused(&Launch::new(50, 2, |_, _| vec![Mbarrier(0, 0x400).wait(0)]), "", &["and 76 more"]);
}

#[test]
fn a_cluster_that_is_too_large_is_refused_with_the_reason() {
    let launch = Launch::cluster(8, |_| Vec::new());
    refused(&launch, "cluster.max_size=4", &["clusters of 8 blocks", "cluster.max_size is 4"]);
    refused(&launch, "cluster.groups=[6,2]", &["clusters of 8 blocks", "largest group of SMs has 6"]);
}

#[test]
fn a_kernel_that_fits_no_sm_is_refused_with_the_reason() {
    let mut launch = Launch::new(1, 8, |_, _| Vec::new());
    refused(&launch, "sm.max_warps=4", &["kernel-1.traceg", "fits no SM", "8 warps", "sm.max_warps"]);
    refused(&launch, "sm.registers=4096", &["8192 registers", "sm.registers"]);
    launch.kernel.shared_bytes = 70_000;
    refused(&launch, "", &["shared memory", "l1.carveouts_kib"]);
}
