//! The built-in map's evenness, and the shapes that slices and channels take.

use super::*;

fn map(settings: &str) -> MemoryMap {
    let mut gpu = Gpu::preset("h100-sxm").unwrap();
    gpu.set_all(settings.split_whitespace().filter_map(|setting| setting.split_once('='))).unwrap();
    MemoryMap::new(&gpu)
}

#[test]
fn any_count_of_slices_is_used_evenly_at_any_stride() {
    for slices in [2, 6, 79, 80, 144] {
        let map = map(&format!("l2.slices={slices}"));
        for stride in [1, 2, 32, 1024, 1 << 14] {
            let (mut counts, mut quarters) = (vec![0; slices], [0; 4]);
            for line in (0..400 * slices as u64).map(|index| (1 << 39) + index * stride) {
                let Location { pair, home, set } = map.locate(line);
                assert_eq!(u32::from(pair), map.pair_of(line));
                quarters[(4 * set / map.shape.slice.sets) as usize] += 1;
                counts[(2 * usize::from(pair) + usize::from(home)).min(slices - 1)] += 1;
            }
            assert!(counts.iter().all(|count| (300..500).contains(count)), "stride {stride}: {counts:?}");
            let even = 75 * slices..125 * slices;
            assert!(
                quarters.iter().all(|count| even.contains(count)),
                "sets at stride {stride}: {quarters:?}"
            );
        }
    }
}

#[test]
fn slices_and_channels_come_in_the_nearest_whole_ratio() {
    let shapes = [1, 40, 79, 81, 160, 1024].map(|slices| {
        let map = map(&format!("l2.slices={slices}"));
        assert!((0..9999).all(|line| map.group_of(line) == map.pair_of(line) / map.shape.sharers));
        (map.shape.channels, map.shape.sharers, map.shape.groups())
    });
    assert_eq!(shapes, [(80, 1, 1), (2, 1, 20), (1, 1, 40), (1, 1, 41), (1, 2, 40), (1, 13, 40)]);
}

#[test]
fn a_stream_fills_rows_and_uses_every_channel_and_bank() {
    let map = map("l2.slices=20");
    let mut rows = std::collections::BTreeMap::new();
    for line in (1 << 39)..(1 << 39) + 640 * 256 {
        let (at, DramAddress { channel, bank, row }) = (map.locate(line), map.dram(line));
        *rows.entry((at.pair, at.home, channel, bank, row)).or_insert(0) += 1;
    }
    assert!((7.5..9.0).contains(&(640.0 * 256.0 / rows.len() as f64)), "{} rows", rows.len());
    let banks = std::collections::BTreeSet::from_iter(rows.keys().map(|at| (at.0, at.1, at.2, at.3)));
    assert!(banks.len() > 80 * 60, "{} banks", banks.len());
}
