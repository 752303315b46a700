//! `tune`: a GPU's file from the probes' tables.

use std::fmt::Write;

use crate::common::{Scratch, assert_contains, assert_near};
use crate::gpus::described;

const DEVICE: &str = "property,value\nname,A card\nmajor,8\nminor,6\nmultiProcessorCount,28\n\
    totalGlobalMem,12884901888\nmemoryBusWidth,192\nl2CacheSize,2359296\nsharedMemPerMultiprocessor,102400\n\
    reservedSharedMemPerBlock,1024\nregsPerMultiprocessor,65536\nmaxThreadsPerMultiProcessor,1536\n\
    maxBlocksPerMultiProcessor,16\nsm_clock_khz,1777000\nmemory_clock_khz,7500000\nmeasured_sm_clock_mhz,1780\n\
    resident_clusters_of_2,0\nresident_clusters_of_4,0\nresident_clusters_of_8,0\nresident_clusters_of_16,0\n";
const LATENCIES: &str = "footprint_kb,ld_ca_cycles,ld_cg_cycles\n4,35,230\n256,228,230\n8192,520,520\n";

fn probed() -> Scratch {
    let scratch = Scratch::new();
    scratch.write("probes/device.csv", DEVICE);
    scratch.write("probes/global_latency.csv", LATENCIES);
    scratch
}

#[test]
fn some_tables_give_a_file_with_sources_and_with_what_is_missing() {
    let scratch = probed();
    let (text, notes) = scratch.run("tune probes -o card.toml", 0);
    assert_contains(&text, &["could not be measured, and are rtx3070's", "l2.ways"]);
    assert_contains(&notes, &["missing or have no rows", "dram_bandwidth.csv"]);
    assert_contains(&scratch.read("card.toml"), &["# device.csv: reported by the runtime", "# Not measured"]);
    let gpu = described(&scratch, "card.toml");
    assert_eq!(
        (gpu.sm.count, gpu.l2.size_mib, gpu.dram.bandwidth_gb_s, gpu.l1.latency),
        (28, 2.25, 360.0, 35)
    );
    let trips = gpu.trips();
    assert_near("a hit in the L2", trips.l1 + trips.l2 + trips.spread / 2.0, 230.0, 0.1);
    assert!(!gpu.validated && !gpu.sm.clock_locked && !gpu.energy.fitted);
}

#[test]
fn missing_partial_and_contradictory_tables_are_named() {
    let too_fast = "access,active_sms,gb_per_s,bytes_per_cycle_per_sm\nread,1,50,28\nread,28,900,18\n";
    for (file, text, message) in [
        ("device.csv", "", "every other probe needs it"),
        ("device.csv", &DEVICE.replace("l2CacheSize,2359296\n", ""), "l2CacheSize"),
        ("device.csv", &DEVICE.replace("Count,28", "Count,0"), "no possible GPU"),
        ("global_latency.csv", &LATENCIES.replace("8192,520,520\n", ""), "well beyond"),
        ("global_latency.csv", &LATENCIES.replace("520", "100"), "must rise"),
        ("global_latency.csv", &LATENCIES.replace("35", "many"), "global_latency.csv:2"),
        ("dram_bandwidth.csv", too_fast, "more than the 360"),
    ] {
        let scratch = probed();
        scratch.write(&format!("probes/{file}"), text);
        scratch.refuses("tune probes -o card.toml", &[message]);
        assert!(!scratch.path("card.toml").exists());
    }
    probed().refuses("tune probes -o probes/device.csv", &["device.csv"]);
}

#[test]
fn measured_power_gives_the_energies_behind_it() {
    let scratch = Scratch::new();
    let gpu = described(&scratch, "a100");
    let (keys, mut table) =
        (&gpu.energy, "program,watts,cycles,clock_mhz,active_sms,fp32_operations,dram_sectors\n".to_owned());
    let idle = warpclock::energy::Counts {
        cycles: 1410.0,
        clock_mhz: 1410.0,
        active_sms: 108.0,
        ..Default::default()
    }
    .watts(&gpu);
    for (flops, sectors) in
        [(0.0, 0.0), (1e7, 0.0), (2e7, 0.0), (0.0, 2e4), (0.0, 4e4), (1e7, 3e4), (2e7, 1e4)]
    {
        let watts = idle + (1.5 * keys.fp32_pj * flops + 0.8 * keys.dram_sector_pj * sectors) / 1e6;
        writeln!(table, "p{flops}-{sectors},{watts},1410,1410,108,{flops},{sectors}").unwrap();
    }
    scratch.write("probes/power.csv", table);
    scratch.ok("tune probes --from a100 -o card.toml");
    let fitted = described(&scratch, "card.toml").energy;
    assert!(fitted.fitted);
    assert_near("FP32", fitted.fp32_pj, 1.5 * keys.fp32_pj, 0.05);
    assert_near("DRAM", fitted.dram_sector_pj, 0.8 * keys.dram_sector_pj, 0.05);
}
