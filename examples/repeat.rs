//! Makes a long application from a short one, by repeating its launches at other addresses.
//!
//! `repeat TRACE OUT.wct LAUNCHES [INSTRUCTIONS]`: each launch keeps the first blocks that have about so many
//! warp instructions, or all of them.

use warpclock::import::{ImportOptions, open};
use warpclock::trace::stream::LINE_BYTES;
use warpclock::trace::{Command, Kernel, Schedule, Stream, WctWriter};
use warpclock::{Error, Result};

/// How far each repeat's addresses lie from the last one's: far enough to share none, and not a power of two.
const DISTANCE_BYTES: u64 = (1 << 32) + (3 << 20);

fn main() -> Result<()> {
    let words = Vec::from_iter(std::env::args().skip(1));
    let usage = || Error::invalid("usage: repeat TRACE OUT.wct LAUNCHES [INSTRUCTIONS]");
    let [source, out, launches, rest @ ..] = &words[..] else { return Err(usage()) };
    let launches: usize = launches.parse().map_err(|_| usage())?;
    let instructions = rest.first().map_or(Ok(f64::INFINITY), |word| word.parse()).map_err(|_| usage())?;

    let trace = open(source, &ImportOptions::default())?;
    let shortened = |index| {
        let kernel = trace.kernel(index)?;
        let share = instructions / kernel.launch.warp_instructions as f64;
        kernel.excerpt((share * kernel.launch.blocks as f64).ceil() as u64, 0)
    };
    let kernels: Vec<Kernel> =
        trace.commands().iter().filter_map(Command::launch).map(shortened).collect::<Result<_>>()?;

    let (mut writer, mut schedule) = (WctWriter::create(out)?, Schedule::default());
    for (launch, kernel) in kernels.iter().cycle().take(launches).enumerate() {
        let lines = (launch / kernels.len()) as u64 * (DISTANCE_BYTES / LINE_BYTES);
        let index = writer.add(&kernel.excerpt(u64::MAX, lines)?)?;
        schedule.push(Command::Launch(index), Stream::LEGACY);
    }
    writer.finish(&schedule, Vec::new())
}
