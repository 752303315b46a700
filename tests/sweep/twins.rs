//! Points that differ only in keys that their trace does not read are simulated once.

use warpclock::gpu::Gpu;
use warpclock::sweep::unread_keys;
use warpclock::trace::MemoryTrace;
use warpclock::trace::synthetic::{Synthetic, Warp};
use warpclock::{Options, simulate};

use crate::common::{Scratch, assert_contains, trace};
use crate::journal_lines;

#[test]
fn twins_have_the_figures_of_their_own_runs_and_are_stored() {
    let scratch = Scratch::new();
    let doubles = trace::Kernel::new("doubles", 2, 2, |_, _| vec![trace::compute("DADD", 4); 20]);
    scratch.trace("a", &[trace::streaming("singles", 8)]);
    scratch.trace("b", &[trace::streaming("singles", 8), doubles]);
    let line =
        "sweep a b --vary pipes.fp64_latency=8,40,90 --vary l1.latency=30,60 --store store --json out.json";
    assert_contains(&scratch.run(line, 0).1, &["4 points will take the figures of others"]);
    let sweep: serde_json::Value = serde_json::from_str(&scratch.read("out.json")).unwrap();
    for point in sweep["points"].as_array().unwrap() {
        let settings = point["settings"].as_object().unwrap().iter();
        let settings: String = settings.map(|(key, value)| format!(" --set {key}={value}")).collect();
        let run = scratch.json(&format!("run {}{settings}", point["trace"].as_str().unwrap()));
        assert_eq!(point["cycles"], run["cycles"], "{settings}");
    }
    assert_eq!(journal_lines(&scratch.path("store")).len(), 12);
    assert_contains(&scratch.run(line, 0).1, &["12 of 12 points were already done"]);
}

/// Each kernel has one thing that some keys are for, so every other key is tried beside it.
#[test]
fn a_key_that_is_taken_to_be_unread_changes_nothing() {
    let things: [fn(&mut Warp); 8] = [
        |warp| warp.op("DFMA R4, R4, R6, R8"),
        |warp| warp.op("MUFU.EX2 R4, R4"),
        |warp| warp.op("HMMA.16816.F32 R4, R8, R12, R4"),
        |warp| warp.op("SHFL.BFLY PT, R4, R4, 0x1, 0x1f"),
        |warp| warp.op("TEX.LL R4, R4, R6"),
        |warp| warp.op("MEMBAR.SC.GPU"),
        |warp| warp.store("RED.E.ADD.STRONG.GPU [R2.64], R4", trace::GLOBAL, 0),
        |warp| warp.op("BAR.SYNC 0x0"),
    ];
    let mut gpu = Gpu::load("h100-sxm").unwrap();
    gpu.set_all([("sm.count", "8"), ("l2.size_mib", "2")]).unwrap();
    let (settings, options) = (gpu.settings(), Options { threads: Some(1), ..Options::default() });
    for thing in things {
        let kernel = Synthetic::new("one").blocks(4).warps(2).build(|warp| {
            warp.repeat(3, |warp, round| {
                warp.load("LDG.E R4, [R2.64]", trace::GLOBAL + 4096 * round, 4);
                thing(warp);
                warp.store("STG.E [R2.64], R4", trace::GLOBAL + 128 * warp.number(), 4);
            })
        });
        let trace = MemoryTrace::from(kernel.unwrap());
        let keys = settings.iter().map(|(key, _)| key.as_str());
        let unread = unread_keys(&trace, &[0], keys, &Default::default()).unwrap();
        assert!(unread.len() > 25, "{unread:?}");
        let other = |(key, value): &(String, String)| match value.parse::<f64>() {
            Ok(number) => {
                (key.clone(), if number > 2.0 { (number / 2.0).ceil() } else { 2.0 * number }.to_string())
            }
            Err(_) => (key.clone(), "ring".into()),
        };
        let mut changed = gpu.clone();
        changed
            .set_all(settings.iter().filter(|(key, _)| unread.contains(&key.as_str())).map(other))
            .unwrap();
        let [before, after] = [&gpu, &changed].map(|gpu| simulate(&trace, gpu, &options).unwrap().kernels);
        assert_eq!(before, after);
    }
}
