use super::*;

fn h100(settings: &[(&str, &str)]) -> Gpu {
    let mut gpu = Gpu::preset("h100-sxm").unwrap();
    gpu.set_all(settings.iter().copied()).unwrap();
    gpu
}

fn assert_ratio(found: f64, of: f64, ratio: f64) {
    assert!((found / of / ratio - 1.0).abs() < 1e-9, "{found} is not {ratio} times {of}");
}

const COUNTS: Counts = Counts {
    cycles: 1980.0,
    clock_mhz: 1980.0,
    active_sms: 100.0,
    warp_instructions: 1e6,
    fp32_operations: 1e6,
    multiply_operations: 1e6,
    alu_operations: 1e6,
    fp64_operations: 1e6,
    half_operations: 1e6,
    special_operations: 1e6,
    tensor_operations: 1e6,
    texture_fetches: 1e6,
    shared_wavefronts: 1e6,
    l1_sectors: 1e6,
    l2_sectors: 1e6,
    link_sectors: 1e6,
    dram_sectors: 1e6,
    charged_pj: 1e6,
};

#[test]
fn a_million_events_in_a_microsecond_draw_a_watt_for_each_picojoule() {
    let gpu = h100(&[]);
    for (key, value) in gpu.settings().into_iter().filter(|(key, _)| key.ends_with("_pj")) {
        let saved = COUNTS.watts(&gpu) - COUNTS.watts(&h100(&[(&key, "0")]));
        assert_ratio(saved, value.parse().unwrap(), 1.0);
    }
    let (energy, keys) = (COUNTS.energy(&gpu), &gpu.energy);
    assert_eq!((energy.constant, energy.mechanisms), (keys.constant_watts, 1.0));
    assert_ratio(energy.idle_sm, keys.idle_sm_watts, 32.0);
    assert_ratio(energy.active_sm, keys.active_sm_watts, 100.0);
}

#[test]
fn the_chip_follows_the_voltage_down_to_its_floor_and_dram_does_not() {
    let gpu = h100(&[("energy.voltage_slope", "0.5"), ("energy.least_voltage", "0.7")]);
    let [full, half, tenth] =
        [1980.0, 990.0, 198.0].map(|clock_mhz| Counts { clock_mhz, ..COUNTS }.energy(&gpu));
    assert_ratio(half.fp32, full.fp32, 0.75 * 0.75);
    assert_ratio(half.active_sm, full.active_sm, 0.75 * 0.75);
    assert_ratio(half.leakage, full.leakage, 2.0 * 0.75);
    assert_ratio(tenth.l2, full.l2, 0.7 * 0.7);
    assert_eq!((half.dram, half.constant), (full.dram, 2.0 * full.constant));
}

#[test]
fn a_larger_cache_costs_more_for_each_access_and_leaks_more() {
    let (small, large) =
        (COUNTS.energy(&h100(&[])), COUNTS.energy(&h100(&[("l1.size_kib", "1024"), ("l2.size_mib", "200")])));
    for (large, small, ratio) in
        [(large.l1, small.l1, 2.0), (large.l2, small.l2, 2.0), (large.leakage, small.leakage, 4.0)]
    {
        assert_ratio(large, small, ratio);
    }
}

#[test]
fn the_governor_ends_just_under_the_limit_whatever_sets_the_pace() {
    let gpu = h100(&[]);
    for exponent in [0.5, 1.0, 2.0, 2.3] {
        let watts = |mhz: f64| 900.0 * (mhz / 1980.0).powf(exponent);
        let (mut governor, mut mhz) = (Governor::default(), 1980.0);
        while let Some(lower) = governor.lower(&gpu, mhz, watts(mhz)) {
            mhz = lower;
        }
        assert!((660.0..=700.0).contains(&watts(mhz)), "{exponent}: {} W", watts(mhz));
    }
    assert_eq!(Governor::default().lower(&h100(&[("sm.clock_mhz", "1980")]), 1980.0, 900.0), None);
}
