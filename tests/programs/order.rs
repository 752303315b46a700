//! The order of blocks, and kernels that cannot finish.

use std::path::PathBuf;
use std::sync::LazyLock;

use super::common::{Scratch, assert_contains, checkout};
use super::executable;

fn case(options: &str, name: &str) -> String {
    static PROGRAM: LazyLock<PathBuf> = LazyLock::new(|| executable("order", "-w -arch=sm_90"));
    format!("trace {options} -o t.wct '{}' -- {name}", PROGRAM.display())
}

/// The line that the source marks with a case's name.
fn place(name: &str) -> String {
    let source = std::fs::read_to_string(checkout("tests/programs/cuda/order.cu")).unwrap();
    format!("order.cu:{}", source.lines().position(|line| line.ends_with(&format!("// {name}"))).unwrap() + 1)
}

#[test]
#[ignore = "needs nvcc"]
fn results_and_trace_are_the_same_on_any_threads_even_where_blocks_race() {
    let [one, several] = [1, 3].map(|threads| {
        let scratch = Scratch::new();
        let said = scratch.ok(&case(&format!("--threads {threads}"), "blocks"));
        (said, std::fs::read(scratch.path("t.wct")).unwrap())
    });
    assert!(one.0.ends_with("error 0\n"));
    assert_eq!(one.0, several.0);
    assert!(one.1 == several.1, "the traces differ");
}

#[test]
#[ignore = "needs nvcc"]
fn a_fault_names_its_thread_line_and_cause() {
    for (name, error, parts) in [
        ("beyond_shared", 700, ["thread (5,0,0)", "a read of 4 bytes at 0x13a0 in shared memory"]),
        ("late_fault", 700, ["block (546,0,0), thread (112,0,0)", "a write of 4 bytes"]),
        ("misaligned", 716, ["thread (1,0,0)", "is misaligned"]),
        ("overflow", 700, ["local memory", "cudaLimitStackSize"]),
        ("asserts", 710, ["block: [0,0,0], thread: [3,0,0] Assertion", "thread (3,0,0)"]),
        ("departed", 700, ["shared memory of rank 0", "has exited"]),
    ] {
        let (said, errors) = Scratch::new().run(&case("--threads 2", name), 0);
        assert_eq!(said, format!("error {error}\n"));
        assert_contains(&errors, &[&format!("kernel {name}("), &place(name), parts[0], parts[1]]);
    }
}

#[test]
#[ignore = "needs nvcc"]
fn a_deadlock_or_an_unsupported_instruction_ends_the_run() {
    for (name, parts) in [
        ("barriers", ["32 threads, from block (0,0,0), thread (32,0,0)", "waiting at barrier 1"]),
        ("crowded", ["in a loop that nothing ends", "136 blocks cannot start"]),
        ("starved", ["waiting for an mbarrier", "1 thread,"]),
        ("unsupported", ["TLD4", "is not supported"]),
    ] {
        let (said, errors) = Scratch::new().run(&case("--set sm.count=2", name), 2);
        assert_eq!(said, "");
        assert_contains(&errors, &[&format!("kernel {name}("), &place(name), parts[0], parts[1]]);
    }
}
