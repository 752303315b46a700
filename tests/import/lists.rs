//! Kernel lists as tracers leave them. Nothing is dropped in silence, and what can run does.

use serde_json::Value;
use warpclock::import::open;
use warpclock::trace::Command;

use crate::common::{Scratch, assert_contains, trace};
use crate::support::{EXIT, one_warp};

/// A kernel of 8 instructions.
fn text(name: &str) -> String {
    trace::streaming(name, 1).text(1)
}

/// Writes a list, and for each name a kernel of that name.
fn list(scratch: &Scratch, list: &str, names: &[&str]) {
    names.iter().for_each(|name| _ = scratch.write(name, text(name)));
    scratch.write(list, names.join("\n"));
}

fn names(result: &Value) -> Vec<&str> {
    result["kernels"].as_array().unwrap().iter().map(|kernel| kernel["name"].as_str().unwrap()).collect()
}

#[test]
fn every_context_runs_once() {
    let scratch = Scratch::new();
    let (a, b, c) = (
        ["kernel-1-ctx_0xc.traceg"],
        ["kernel-1-ctx_0xb.traceg", "kernel-2-ctx_0xb.traceg"],
        ["kernel-1-ctx_0xa.trace"],
    );
    list(&scratch, "kernelslist.g", &a);
    list(&scratch, "kernelslist_ctx_0xc", &["kernel-1-ctx_0xc.trace"]);
    list(&scratch, "kernelslist_ctx_0xb.g", &b);
    list(&scratch, "kernelslist_ctx_0xb", &["kernel-1-ctx_0xb.trace", "kernel-2-ctx_0xb.trace"]);
    list(&scratch, "kernelslist_ctx_0xa", &c);
    scratch.write("kernelslist_ctx_0xd", "");
    let result = scratch.json("run .");
    assert_eq!(names(&result), [&a[..], &b, &c].concat());
    assert_contains(&result["notes"].to_string(), &["3 CUDA contexts"]);

    let one = scratch.json("run kernelslist.g");
    assert_eq!(names(&one), a);
    assert_contains(
        &one["notes"].to_string(),
        &["kernelslist_ctx_0xb.g, kernelslist_ctx_0xa", "name the folder"],
    );
}

#[test]
fn contexts_without_lists_keep_their_kernels_together() {
    let (scratch, all) =
        (Scratch::new(), ["kernel-1-ctx_0xa.traceg", "kernel-2-ctx_0xa.traceg", "kernel-1-ctx_0xb.traceg"]);
    list(&scratch, "unused", &all);
    assert_eq!(names(&scratch.json("run .")), all);
}

#[test]
fn a_kernel_that_no_list_names_is_noted() {
    let scratch = Scratch::new();
    list(&scratch, "kernelslist", &["kernel-1.trace", "kernel-2.trace"]);
    list(&scratch, "kernelslist.g", &["kernel-1.traceg"]);
    let result = scratch.json("run .");
    assert_eq!(names(&result), ["kernel-1.traceg"]);
    assert_contains(&result["notes"].to_string(), &["kernel-2.trace: it is not in kernelslist.g"]);
}

#[test]
fn the_kernels_before_the_tracer_died_run_and_can_be_imported() {
    let whole = text("third");
    let compressed = liblzma::encode_all(whole.as_bytes(), 0).unwrap();
    let cuts = [0, 30, whole.find("-shmem").unwrap() + 3, whole.len() - 30]
        .map(|length| &whole.as_bytes()[..length]);
    for remains in cuts.into_iter().chain([&compressed[..40]]).map(Some).chain([None]) {
        let scratch = Scratch::new();
        scratch.trace("t", &["first", "second", "third"].map(|name| trace::streaming(name, 1)));
        match remains {
            Some(bytes) => _ = scratch.write("t/kernel-3.traceg", bytes),
            None => std::fs::remove_file(scratch.path("t/kernel-3.traceg")).unwrap(),
        }
        assert_contains(&scratch.run("run t --json result.json", 2).1, &["kernel-3.traceg"]);
        assert_eq!(names(&serde_json::from_str(&scratch.read("result.json")).unwrap()), ["first", "second"]);
        scratch.ok("import t --kernels 1-2 -o t.wct");
        assert_eq!(names(&scratch.json("run t.wct")), ["first", "second"]);
    }
}

#[test]
fn a_launch_with_no_blocks_costs_no_other_its_run() {
    let whole = text("empty");
    let header = &whole[..whole.find("#BEGIN_TB").unwrap()];
    for (empty, header) in
        [(1, header), (2, header), (3, &header.replace("grid dim = (1,", "grid dim = (0,"))]
    {
        let scratch = Scratch::new();
        scratch.trace("t", &["a", "b", "c"].map(|name| trace::streaming(name, 1)));
        scratch.write(&format!("t/kernel-{empty}.traceg"), header);
        scratch.ok("import t -o t.wct");
        for trace in ["t", "t.wct"] {
            let result = scratch.json(&format!("run {trace}"));
            assert_eq!(result["warp_instructions"], 16);
            assert_contains(&result["notes"].to_string(), &[&format!("kernel-{empty}.traceg"), "no blocks"]);
        }
        for command in ["cache t", "info t", "predict t --from a100", "run t --detail --html page.html"] {
            scratch.ok(command);
        }
    }
}

#[test]
fn the_newest_generation_picks_the_gpu_and_older_code_is_noted() {
    let scratch = Scratch::new();
    scratch.trace(
        "t",
        &[80, 86, 80].map(|architecture| trace::Kernel { architecture, ..trace::streaming("k", 1) }),
    );
    scratch.ok("import t -o t.wct");
    for trace in ["t", "t.wct"] {
        let result = scratch.json(&format!("run {trace}"));
        assert_eq!(result["gpu"], "rtx3070");
        assert_contains(&result["notes"].to_string(), &["sm_80"]);
    }
}

#[test]
fn streams_and_all_commands_of_a_list_are_kept_or_named() {
    let scratch = Scratch::new();
    for (id, stream) in [(1, "7"), (2, "-8"), (3, "0")] {
        let header = format!("-cuda stream id = {stream}\n");
        scratch.write(&format!("kernel-{id}.traceg"), header + &trace::streaming("k", 1).text(10 + id));
    }
    let lines = "kernel-1.traceg\nkernel-2.traceg\nkernel-3.traceg\nncclAllReduce\ncudaFree,0x10\nMemcpyDtoH,0x80,4\nncclAllReduce";
    let trace = open(scratch.write("kernelslist.g", lines), &Default::default()).unwrap();
    let back = Command::CopyBack { address: 0x80, bytes: 4 };
    assert_eq!(trace.commands()[3..], [Command::Unsimulated, back, Command::Unsimulated]);
    assert_eq!([1, 2].map(|position| trace.order(position).after), [&[][..], &[0, 1]]);
    assert_eq!((trace.has_dependences(), trace.order(0).stream, trace.launch(2).unwrap().id), (false, 7, 13));
    assert_contains(&trace.notes()[0], &["not simulated", "cudaFree (1), ncclAllReduce (2)"]);
}

#[test]
fn a_launch_that_was_surveyed_is_not_imported_again() {
    let scratch = Scratch::new();
    let folder = scratch.trace("t", &[trace::streaming("a", 1), trace::streaming("b", 2)]);
    let trace = open(&folder, &Default::default()).unwrap();
    assert_eq!(trace.summary(0).unwrap().lines_touched, 4);
    let second = trace.kernel(1).unwrap();
    std::fs::remove_dir_all(folder).unwrap();
    assert_eq!(trace.kernel(0).unwrap().launch, trace.launch(0).unwrap());
    assert_eq!((trace.footprint(1).unwrap().len(), trace.kernel(1).unwrap().path), (8, second.path));
}

/// Opens a list of these texts.
fn opened(scratch: &Scratch, texts: &[String]) -> Box<dyn warpclock::trace::Trace> {
    let names = Vec::from_iter((1..=texts.len()).map(|number| format!("kernel-{number}.traceg")));
    names.iter().zip(texts).for_each(|(name, text)| _ = scratch.write(name, text));
    scratch.write("kernelslist.g", names.join("\n"));
    open(scratch.path(""), &Default::default()).unwrap()
}

#[test]
fn only_launches_whose_files_say_the_same_share_a_fingerprint() {
    let load = |address| format!("0000 ffffffff 1 R4 LDG.E 1 R2 4 1 {address} 4 0\n");
    let text = |last| one_warp(&format!("{}{}0010 {EXIT}", load("0x1000").repeat(5000), load(last)));
    let first = text("0x1000");
    let [renumbered, wider] =
        [("id = 1", "id = 2"), ("nregs = 32", "nregs = 64")].map(|(old, new)| first.replace(old, new));
    let scratch = Scratch::new();
    let trace = opened(&scratch, &[first, text("0x2000"), renumbered, wider]);
    assert_eq!([0, 1, 2, 3].map(|index| trace.fingerprint(index)), [0, 1, 0, 3].map(Some));
}

#[test]
fn the_notes_are_the_same_whichever_twin_is_read() {
    let text = one_warp(&format!("0000 ffffffff 1 R4 LDG.E 1 R2 4 1 0x0 0 0\n0010 {EXIT}"));
    let scratch = Scratch::new();
    for read in 0..3 {
        let trace = opened(&scratch, &[text.clone(), text.clone(), text.clone()]);
        assert_eq!([0, 1, 2].map(|index| trace.fingerprint(index)), [Some(0); 3]);
        trace.kernel(read).unwrap();
        assert_contains(&trace.notes().concat(), &["kernel-1.traceg:17", "3 kernels in all"]);
    }
}
