//! What instructions compute. Each program compares the device's results with the host's.

use super::common::{Scratch, checkout};

/// One GPU of each generation whose code differs.
const TURING: &str = "rtx2060";
const AMPERE: &str = "a100";
const ADA: &str = "rtx4090";
const HOPPER: &str = "h100-sxm";
const BLACKWELL: [&str; 2] = ["b200", "rtx5070"];

fn passes(program: &str, options: &str, gpus: &[&str], output: &str) {
    let source = checkout(&format!("tests/programs/cuda/{program}.cu"));
    for gpu in gpus {
        let flags = "--nvcc=--extended-lambda --nvcc=-w --nvcc=-O0";
        let said = Scratch::new()
            .ok(&format!("trace --gpu {gpu} {flags} {options} -o t.wct '{}'", source.display()));
        assert_eq!(said, output, "on {gpu}");
    }
}

#[test]
#[ignore = "needs nvcc"]
fn arithmetic_gives_the_hosts_results_on_edge_values() {
    passes("arithmetic", "", &[TURING, HOPPER, BLACKWELL[0], BLACKWELL[1]], "PASS\n");
}

#[test]
#[ignore = "needs nvcc"]
fn warps_exchange_diverge_wait_and_reach_every_space() {
    let printed = "-3| 2.50|ab  |10000000000|z|2.500000e+00|1e-05|+007|%\nPASS\n";
    passes("warps", "", &[TURING, AMPERE, HOPPER, BLACKWELL[1]], printed);
    passes("warps", "--nvcc=-G", &[HOPPER], printed);
    passes("warps", "--nvcc=-rdc=true", &[AMPERE], printed);
}

#[test]
#[ignore = "needs nvcc"]
fn tensor_cores_multiply_every_type() {
    passes("matrices", "", &[TURING, ADA, HOPPER], "PASS\n");
}

#[test]
#[ignore = "needs nvcc"]
fn clusters_mbarriers_tma_and_wgmma_agree_with_the_host() {
    passes("clusters", "", &[HOPPER, BLACKWELL[0]], "PASS\n");
}
