//! `gpus`, `--gpu` and `--set`.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use warpclock::gpu::Gpu;

use crate::common::trace::streaming;
use crate::common::{Scratch, assert_contains};

/// The description that `gpus` prints for these arguments.
pub fn described(scratch: &Scratch, arguments: &str) -> Gpu {
    Gpu::from_toml(&scratch.ok(&format!("gpus {arguments}")), "printed.toml").unwrap()
}

#[test]
fn lists_the_presets_with_their_measured_errors() {
    let list = Scratch::new().ok("gpus");
    assert_contains(&list, &Gpu::preset_names().collect::<Vec<_>>());
    let line = |name: &str| list.lines().find(|line| line.starts_with(name)).unwrap();
    assert!(line("h100-sxm ").contains("% on ") && line("b200 ").contains("not measured"), "{list}");
}

#[test]
fn a_printed_description_loads_as_the_same_gpu() {
    let scratch = Scratch::new();
    for name in Gpu::preset_names() {
        let gpu = Gpu::preset(name).unwrap();
        gpu.validate().unwrap();
        assert_eq!(gpu.name, name);
        assert_eq!(described(&scratch, &name.to_uppercase()), gpu);
    }
}

#[test]
fn every_figure_of_a_preset_names_its_source() {
    let scratch = Scratch::new();
    for name in Gpu::preset_names() {
        let file = scratch.ok(&format!("gpus {name} --sources"));
        let figures = file.lines().skip_while(|line| !line.starts_with('['));
        for line in figures
            .filter(|line| line.contains(|character: char| character.is_ascii_digit()) && line.contains('='))
        {
            assert!(line.contains('#'), "{name}: {line}");
        }
    }
}

#[test]
fn a_file_gives_only_what_differs_from_its_base() {
    let scratch = Scratch::new();
    scratch.write(
        "my gpu é.toml",
        "\u{feff}base = \"h100-sxm\"\r\n\r\n[sm]\r\ncount = 54\r\nclock_mhz = 1000\r\n",
    );
    let gpu = described(&scratch, "'my gpu é.toml'");
    assert_eq!(
        (gpu.name.as_str(), gpu.validated, gpu.sm.count, gpu.sm.clock_mhz),
        ("my gpu é", false, 54, 1000.0)
    );
    assert_eq!(gpu.l2, Gpu::preset("h100-sxm").unwrap().l2);
}

#[test]
fn an_edited_copy_of_a_preset_does_not_pass_for_it() {
    let scratch = Scratch::new();
    let labels = |text: &str| {
        scratch.write("mine.toml", text);
        let gpu = described(&scratch, "mine.toml");
        format!("{}; {}; {}", gpu.name, gpu.description, gpu.validated)
    };
    for command in ["gpus h100-sxm", "gpus h100-sxm --sources"] {
        let copy = scratch.ok(command);
        assert_eq!(labels(&copy), "h100-sxm; NVIDIA H100 SXM, 80 GB HBM3; true");
        let edited = copy.replace("count = 132", "count = 66");
        assert_eq!(labels(&edited), "mine; Based on h100-sxm; false");
        let renamed = edited.replace("name = \"h100-sxm\"", "name = \"half\"");
        assert_eq!(labels(&renamed), "half; Based on h100-sxm; false");
        assert_eq!(labels(&renamed.replace("NVIDIA H100 SXM, 80 GB HBM3", "Ours")), "half; Ours; true");
    }
}

#[test]
fn a_wrong_file_is_named_with_its_line() {
    let scratch = Scratch::new();
    for (text, parts) in [
        ("base = \"a100\"\n[sm]\ncuont = 4\n", ["g.toml:3:", "did you mean `sm.count`?"]),
        ("base = \"a100\"\n\n[l2]\nways = 64\n", ["g.toml:4:", "from 1 to 32"]),
        ("base = \"a10\"\n", ["g.toml:1:", "did you mean `a100`?"]),
        ("base = \"a100\"\n[sm\n", ["g.toml:2:", "`]`"]),
        ("architecture = 90\n[sm]\ncount = 4\n", ["is missing", "base = "]),
    ] {
        scratch.write("g.toml", text);
        scratch.refuses("gpus g.toml", &parts);
    }
    scratch.refuses("gpus absent.toml", &["absent.toml"]);
}

#[test]
fn a_wrong_setting_is_named_with_the_nearest_right_one() {
    let scratch = Scratch::new();
    for (setting, message) in [
        ("l2.size=10", "did you mean `l2.size_mib`?"),
        ("max_warps=32", "did you mean `sm.max_warps`?"),
        ("cluster.network=rnig", "did you mean `ring`?"),
        ("sm.count=1.5", "`sm.count` must be a whole number"),
        ("sm.count=-1", "from 1 to 4096"),
        ("sm.count=1e30", "from 1 to 4096"),
        ("dram.latency_ns=inf", "`dram.latency_ns` must be from"),
        ("l1.carveouts_kib=64,32", "must ascend"),
        ("l1.carveouts_kib=0,256", "leaves no cache"),
        ("sm.count", "KEY=VALUE"),
    ] {
        scratch.refuses(&format!("gpus --set {setting}"), &[message]);
    }
}

#[test]
fn what_depends_on_a_key_follows_it() {
    let scratch = Scratch::new();
    let carveouts = |kib| described(&scratch, &format!("a100 --set l1.size_kib={kib}")).l1.carveouts_kib;
    assert_eq!(carveouts(256), [0, 8, 16, 32, 64, 100, 132, 164, 196, 228]);
    assert_eq!(carveouts(64), [0, 8, 16, 32]);
    assert_eq!(described(&scratch, "a100 --set sm.count=3").interconnect.gpcs, 3);
    assert_eq!(described(&scratch, "a100 --set l2.slices=1 --set l2.size_mib=1").l2.partitions, 1);
    assert!(!described(&scratch, "h100-sxm --set sm.count=66").validated);
}

#[test]
fn a_kernel_that_no_longer_fits_is_refused() {
    let scratch = Scratch::new();
    let mut kernel = streaming("big", 1);
    kernel.shared_bytes = 90 * 1024;
    scratch.trace("t", &[kernel]);
    assert_eq!(scratch.json("run t --set l1.size_kib=128")["kernels"][0]["carveout_kib"], 100);
    scratch.refuses("run t --set l1.size_kib=64", &["big", "l1.size_kib"]);
}

/// The least and greatest value that `key` takes, as the refusal of a far greater one states them.
fn limits(key: &str) -> Option<[String; 2]> {
    let message = Gpu::preset("h100-sxm").unwrap().set(key, "1e15").err()?.to_string();
    let (least, most) = message.split_once("must be from ")?.1.split_once(", not")?.0.split_once(" to ")?;
    Some([least.into(), most.into()])
}

#[test]
fn each_key_at_its_limits_runs_or_is_refused_clearly() {
    let scratch = Scratch::new();
    let trace =
        warpclock::import::open(scratch.trace("t", &[streaming("k", 3)]), &Default::default()).unwrap();
    let preset = Gpu::preset("h100-sxm").unwrap();
    let options = warpclock::Options { threads: Some(1), ..Default::default() };
    let mut finished = 0;
    for (key, _) in preset.settings() {
        for value in limits(&key).into_iter().flatten() {
            let mut gpu = preset.clone();
            match gpu.set(&key, &value).and_then(|()| warpclock::simulate(&*trace, &gpu, &options)) {
                Ok(result) => finished += u32::from(result.warp_instructions == 24),
                Err(error) => assert!(error.to_string().contains(&key), "{key}={value}: {error}"),
            }
        }
    }
    assert!(finished > 100, "only {finished} designs ran");
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_setting_leaves_a_valid_gpu_or_the_old_one(index in any::<prop::sample::Index>(), value in "-?[0-9]{1,5}(\\.5)?|[a-z]{0,4}") {
        let preset = Gpu::preset("a100").unwrap();
        let mut gpu = preset.clone();
        match gpu.set(&index.get(&preset.settings()).0, &value) {
            Ok(()) => prop_assert_eq!(Gpu::from_toml(&gpu.to_toml(), "x.toml").unwrap(), gpu),
            Err(_) => prop_assert_eq!(gpu, preset),
        }
    }
}
