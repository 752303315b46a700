//! Warp schedulers, the L1's prefetcher, translation and observers.

use warpclock::Options;
use warpclock::mechanism::{Counters, Cycle, Mechanism, Observer, Pick, WarpScheduler, WarpSet};
use warpclock::trace::synthetic::Synthetic;
use warpclock::trace::{Instruction, Kernel};

use crate::support::*;

#[allow(dead_code)]
#[path = "../../examples/mechanisms/reuse.rs"]
mod reuse;
#[allow(dead_code)]
#[path = "../../examples/mechanisms/stride.rs"]
mod stride;
#[allow(dead_code)]
#[path = "../../examples/mechanisms/tlb.rs"]
mod tlb;
#[allow(dead_code)]
#[path = "../../examples/mechanisms/two_level.rs"]
mod two_level;

/// The default scheduler, as somebody would copy it.
struct Copied(usize);

impl WarpScheduler for Copied {
    fn pick(&mut self, ready: WarpSet, _: Cycle) -> Pick {
        self.0 = if ready.contains(self.0) { self.0 } else { ready.highest() };
        Pick::Warp(self.0)
    }
}

struct Wayward;

impl WarpScheduler for Wayward {
    fn pick(&mut self, _: WarpSet, _: Cycle) -> Pick {
        Pick::Warp(31)
    }
}

struct Census(u64);

impl Observer for Census {
    fn issue(&mut self, _: usize, instructions: &[Instruction], _: Cycle) {
        self.0 += instructions.len() as u64;
    }

    fn report(&mut self, counters: &mut Counters) {
        counters.add("instructions", std::mem::take(&mut self.0));
    }
}

pub fn mechanisms() -> Vec<Mechanism> {
    vec![
        two_level::mechanism(),
        stride::mechanism(),
        tlb::mechanism(),
        reuse::mechanism(),
        Mechanism::new::<dyn WarpScheduler>("copied", |_| Box::new(Copied(0))),
        Mechanism::new::<dyn WarpScheduler>("wayward", |_| Box::new(Wayward)),
        Mechanism::new::<dyn Observer>("census", |_| Box::new(Census(0))),
    ]
}

/// One warp, each of whose loads needs the one before and lies `stride` bytes past it.
fn chase(loads: u64, stride: u64) -> Kernel {
    let code = Synthetic::new("chase").build(|warp| {
        warp.repeat(loads, |warp, round| warp.load("LDG.E R2, [R2.64]", BASE + round * stride, 4));
    });
    code.unwrap()
}

/// Loads, arithmetic, barriers and stores, with enough warps to contend.
fn mixed() -> Kernel {
    let code = Synthetic::new("mixed").blocks(40).warps(8).build(|warp| {
        warp.repeat(6, |warp, round| {
            warp.load("LDG.E R4, [R2.64]", BASE + 4096 * warp.number() + 256 * round, 8);
            (0..12).for_each(|index| {
                warp.op(["FFMA R5, R4, R5, R6", "MUFU.RCP R6, R5", "IADD3 R7, R7, 1, RZ"][index % 3])
            });
            warp.op("BAR.SYNC.DEFER_BLOCKING 0x0");
            warp.store("STG.E [R2.64], R5", 2 * BASE + 128 * warp.number(), 4);
        });
    });
    code.unwrap()
}

#[test]
fn an_active_set_hides_only_as_much_latency_as_it_has_warps() {
    // Eight warps on each sub-core, each of which can issue once in four cycles.
    let cycles = |active: u32| {
        let chains = Synthetic::new("chains")
            .warps(32)
            .build(|warp| (0..200).for_each(|_| warp.op("FFMA R4, R4, R5, 1")));
        let settings = format!(
            "sm.scheduler=two-level mechanism.two-level.active={active} launch.kernel_ns=0 fetch.perfect=true"
        );
        run_with(&settings, Options { coalesce: false, ..Options::default() }, chains.unwrap())
            .unwrap()
            .cycles
    };
    assert_eq!([1, 2, 4, 8].map(|active| (cycles(active) + 800) / 1600), [4, 2, 1, 1]);
}

#[test]
fn a_stride_prefetcher_turns_a_regular_chase_into_hits() {
    let [plain, ahead] =
        ["", "l1.prefetcher=stride mechanism.stride.degree=8"].map(|settings| run(settings, chase(200, 384)));
    // The third load is the first to repeat a step.
    assert_eq!((plain.l1.load_hits, ahead.l1.load_hits), (0, 4 * 197));
    assert!(ahead.cycles * 4 < plain.cycles, "{} against {}", ahead.cycles, plain.cycles);
}

#[test]
fn a_tlb_charges_a_walk_for_each_new_page() {
    let cycles = |settings: &str| {
        let result = run(&format!("dram.perfect=true mechanism.tlb.page_kib=4 {settings}"), chase(64, 1024));
        (result.cycles, result.counters.0.get("tlb.walks").copied())
    };
    let (plain, translated) = (cycles(""), cycles("sm.translation=tlb"));
    assert_eq!((translated.0 - plain.0, translated.1), (16 * (60 + 500), Some(16)));
}

#[test]
fn an_observer_counts_reuse_by_pc() {
    let kernel = Synthetic::new("k").build(|warp| {
        warp.repeat(10, |warp, round| {
            warp.load("LDG.E R4, [R2.64]", BASE, 4);
            warp.load("LDG.E R5, [R2.64]", BASE + 128 * (round + 1), 4);
        });
    });
    let counters = run("sm.observer=reuse", kernel.unwrap()).counters.0;
    let names = ["0x0000.lines", "0x0000.reuses", "0x0010.lines", "0x0010.reuses"];
    assert_eq!(names.map(|name| counters[&format!("reuse.{name}")]), [1, 9, 10, 0]);
}

#[test]
fn a_copy_of_the_scheduler_and_an_observer_change_nothing() {
    let plain = run("sm.count=4", mixed());
    assert_eq!(run("sm.count=4 sm.scheduler=copied", mixed()), plain);
    let mut watched = run("sm.count=4 sm.observer=census", mixed());
    assert_eq!(std::mem::take(&mut watched.counters).0["instructions"], plain.warp_instructions);
    assert_eq!(watched, plain);
}

#[test]
fn each_example_gives_one_result_on_any_threads() {
    for settings in
        ["sm.scheduler=two-level", "l1.prefetcher=stride", "sm.translation=tlb", "sm.observer=reuse"]
    {
        let [one, three] = [1, 3].map(|threads| {
            run_with(
                &format!("sm.count=4 {settings}"),
                Options { threads: Some(threads), ..Options::default() },
                mixed(),
            )
            .unwrap()
        });
        assert!(one == three && !one.counters.is_empty(), "{settings}");
    }
}

#[test]
fn a_scheduler_that_picks_a_warp_which_is_not_ready_is_named() {
    let error = run_with("sm.scheduler=wayward", Options::default(), chase(1, 0)).unwrap_err();
    assert_eq!(error.to_string(), "the scheduler `wayward` picked a warp that was not ready");
}

#[test]
fn names_and_parameters_are_checked() {
    let refusal = |key, value| gpu("").set(key, value).unwrap_err().to_string();
    assert!(refusal("sm.scheduler", "two-levels").ends_with("did you mean `two-level`?"));
    assert!(refusal("sm.scheduler", "tlb").contains("must be one of"));
    assert!(refusal("mechanism.two-level.active", "0").contains("must be from 1 to 32"));
    assert!(
        refusal("mechanism.two-level.activ", "2").ends_with("did you mean `mechanism.two-level.active`?")
    );
    assert!(tlb::mechanism().register().unwrap_err().to_string().ends_with("that name is taken"));
    assert_eq!(gpu("sm.scheduler=two-level").mechanism["two-level.active"], 4.0);
}
