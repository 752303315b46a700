//! Public configurations and a whole export, where `../shared` has them.

use warpclock::validate::Export;

use crate::common::trace::streaming;
use crate::common::{Scratch, assert_near, shared};
use crate::gpus::described;

/// Each folder's SMs, L1 in KiB, L2 in MiB and GB/s, worked out from its options.
const CONFIGURATIONS: [(&str, u32, u32, f64, f64); 10] = [
    ("ada-rtx4090-micro25", 128, 128, 72.0, 24.0 * 2.0 * 4.0 * 5.2505),
    ("ampere-a100", 108, 192, 40.0, 40.0 * 16.0 * 2.0 * 1.512),
    ("ampere-a6000-micro25", 84, 128, 6.0, 24.0 * 2.0 * 4.0 * 8.0),
    ("ampere-rtx3070", 46, 128, 4.0, 16.0 * 2.0 * 4.0 * 3.5005),
    ("blackwell-rtx5070ti-micro25", 70, 128, 48.0, 16.0 * 2.0 * 4.0 * 14.0),
    ("hopper-h100-2.0", 132, 256, 50.0, 40.0 * 32.0 * 3.106),
    ("hopper-h100-2024", 132, 128, 50.0, 80.0 * 8.0 * 2.0 * 0.85),
    ("pascal-titanx", 28, 48 + 96, 3.0, 12.0 * 4.0 * 4.0 * 2.5),
    ("turing-rtx2060", 30, 96, 3.0, 12.0 * 2.0 * 4.0 * 3.5005),
    ("volta-qv100", 80, 128, 6.0, 32.0 * 16.0 * 2.0 * 0.85),
];

#[test]
#[ignore = "needs shared"]
fn public_configurations_give_the_gpus_that_they_describe() {
    let configs = shared("samples/configs");
    let scratch = Scratch::new();
    scratch.trace("t", &[streaming("k", 4)]);
    for (name, sms, l1_kib, l2_mib, gb_s) in CONFIGURATIONS {
        let folder = configs.join(name).display().to_string();
        let arguments = format!("--config '{folder}/gpgpusim.config' --config '{folder}/trace.config'");
        let gpu = described(&scratch, &arguments);
        assert_eq!((gpu.sm.count, gpu.l1.size_kib, gpu.l2.size_mib), (sms, l1_kib, l2_mib), "{name}");
        assert_near(name, gpu.dram.bandwidth_gb_s, gb_s, 1e-9);
        assert_eq!(scratch.json(&format!("run t {arguments}"))["warp_instructions"], 32);
    }
}

#[test]
#[ignore = "needs shared"]
fn a_whole_raw_page_is_read() {
    let path = shared("samples/ncu/rodinia-backprop-small-raw.csv");
    let export = Export::read(path).unwrap();
    assert_eq!((export.launches(), export.clock_mhz()), (2, Some(1977.0)));
}
