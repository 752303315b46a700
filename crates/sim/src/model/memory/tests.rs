//! A DRAM channel, merged reads, and the order of requests.

use super::dram::Channel;
use super::merger::Leader;
use super::order::{Key, Sorter};
use crate::model::cause::Cause;
use crate::model::coarse::{cycles, ticks};
use crate::model::tests::h100;
use crate::model::time::Stamp;
use warpclock_gpu::address::MemoryMap;
use warpclock_gpu::cache::spread;

/// The only channel of a GPU of 1 GHz. A sector takes its bus for 2 cycles.
fn channel(changes: &str) -> Channel {
    let mut gpu = h100(
        "sm.clock_mhz=1000 l2.partitions=1 l2.slices=1 dram.bandwidth_gb_s=16 dram.latency_ns=100 \
         dram.row_miss_ns=40 dram.row_open_ns=1000 dram.refresh_ns=0 dram.read_efficiency=1 \
         dram.write_efficiency=1 dram.row_miss_sectors=0 dram.write_batch_sectors=16",
    );
    gpu.set_all(changes.split_once('=')).unwrap();
    Channel::new(&gpu, &MemoryMap::new(&gpu), 0)
}

/// When the read of a whole line has the bus, and how long it then takes.
fn read(channel: &mut Channel, now: u64, line: u64) -> (u64, u64) {
    let (turn, latency) = channel.read(ticks(now), line, 4);
    (cycles(turn), cycles(latency))
}

#[test]
fn a_row_stays_open_until_it_is_left_alone() {
    let mut channel = channel("");
    let reads = [(0, 0), (100, 7), (200, 8), (900, 1), (5000, 1)];
    assert_eq!(reads.map(|(now, line)| read(&mut channel, now, line).1), [140, 100, 140, 100, 140]);
    channel.rest(ticks(5100));
    assert_eq!(read(&mut channel, 5100, 1).1, 140);
}

#[test]
fn reads_take_turns_on_the_bus() {
    let turns = |changes| {
        let mut channel = channel(changes);
        [0, 1, 2].map(|line| read(&mut channel, 10, line).0)
    };
    assert_eq!(turns(""), [10, 18, 26]);
    assert_eq!(turns("dram.read_efficiency=0.5"), [10, 26, 42]);
    assert_eq!(turns("dram.row_miss_sectors=3"), [10, 24, 32]);
}

#[test]
fn writes_take_the_bus_only_in_batches() {
    let mut channel = channel("");
    (0..3).for_each(|line| _ = channel.write(0, line, 4));
    assert_eq!(read(&mut channel, 0, 0).0, 0);
    channel.write(0, 3, 4);
    assert_eq!(read(&mut channel, 0, 0).0, 8 + 32);
    assert_eq!((channel.traffic.read_sectors, channel.traffic.write_sectors), (8, 16));
}

#[test]
fn a_bank_is_away_for_its_refresh_once_a_period() {
    let mut channel = channel("dram.refresh_ns=390");
    read(&mut channel, 0, 0);
    let delays = Vec::from_iter((1..=390).map(|step| read(&mut channel, 10 * step, 0).1 - 100));
    assert!((38..=40).contains(&delays.iter().filter(|&&delay| delay > 0).count()));
    assert!((379..=390).contains(delays.iter().max().unwrap()));
}

#[test]
fn a_read_joins_one_of_the_same_sectors_while_there_is_room_and_time() {
    let done = Stamp::new(500, Cause::Dram);
    let mut leader = Leader::new(77, 0b0111, 2, done);
    for (line, sectors, by) in [(78, 0b0111, 0), (77, 0b1111, 0), (77, 0b0111, 500)] {
        assert_eq!(leader.join(line, sectors, by), None);
    }
    assert_eq!([(); 3].map(|()| leader.join(77, 0b0111, 499)), [Some(done), Some(done), None]);
}

#[test]
fn requests_are_ordered_by_cycle_and_then_as_they_came() {
    let mut sorter = Sorter::default();
    for (count, length) in [(0, 220), (20, 220), (21, 220), (900, 1), (900, 64), (50, 5000), (900, 65)] {
        let mut keys =
            Vec::from_iter((0..count).map(|position| Key::new(spread(position as u64, length), position)));
        let mut expected = keys.clone();
        expected.sort();
        assert_eq!(sorter.sort(&mut keys, length as usize), expected);
    }
}
