//! What the trace says of a result's instructions: their SASS, their source, and the traffic that they waste.

use std::collections::HashMap;

use warpclock_base::{Result, names};
use warpclock_sim::results::InstructionResult;
use warpclock_trace::isa::Op;
use warpclock_trace::stream::SECTOR_BYTES;
use warpclock_trace::{BlockReader, Kernel, Operand, Walker};

/// Of a longer launch, evenly spaced blocks with about this many warp instructions are read.
const SAMPLE: u64 = 1 << 20;
/// The fewest blocks in that sample.
const LEAST_BLOCKS: u64 = 8;
const LANES: u64 = 32;
/// What one pass through the shared-memory banks moves.
const WAVEFRONT_BYTES: u64 = 128;
const SOURCE_CHARACTERS: usize = 160;

/// Fills in `instructions`, which are some or all of `kernel`'s. `source` is the text that line numbers
/// refer to where the trace has none.
pub fn annotate(instructions: &mut [InstructionResult], kernel: &Kernel, source: Option<&str>) -> Result<()> {
    let traffic = sample(kernel)?;
    let places = kernel.code.iter().enumerate().map(|(index, one)| ((one.pc, &*one.opcode), index));
    let (places, mut lines) = (HashMap::<_, _>::from_iter(places), HashMap::<_, Vec<&str>>::new());
    for result in instructions {
        let Some(&index) = places.get(&(result.pc, &*result.opcode)) else { continue };
        let (instruction, Traffic { executions, counts }) = (&kernel.code[index], traffic[index]);
        result.sass = instruction.sass();
        result.file = instruction.file.as_ref().map(|file| file.path.clone());
        let text = instruction.file.as_ref().map_or(source, |file| file.text.as_deref());
        let lines =
            lines.entry(result.file.clone()).or_insert_with(|| text.unwrap_or_default().lines().collect());
        let line = result.line.and_then(|line| lines.get(line.checked_sub(1)? as usize));
        result.source =
            line.map(|line| names::cut(&line.trim_end().replace('\t', "    "), SOURCE_CHARACTERS));
        let scaled =
            |count: u64| (count as f64 * result.executions as f64 / executions.max(1) as f64).round() as u64;
        [result.sectors, result.excess_sectors, result.wavefronts, result.excess_wavefronts] =
            counts.map(scaled);
    }
    Ok(())
}

#[derive(Clone, Copy, Default)]
struct Traffic {
    executions: u64,
    /// Sectors and their excess, then wavefronts and theirs.
    counts: [u64; 4],
}

/// The excess is over what a whole warp's data fills, since a stream does not say how many lanes took part.
fn sample(kernel: &Kernel) -> Result<Vec<Traffic>> {
    let launch = &kernel.launch;
    let wanted = (launch.blocks / launch.warp_instructions.div_ceil(SAMPLE).max(1))
        .max(LEAST_BLOCKS)
        .min(launch.blocks);
    let mut traffic = vec![Traffic::default(); kernel.code.len()];
    let (mut reader, mut walker) = (BlockReader::default(), Walker::default());
    for block in
        (0..wanted).map(|step| (u128::from(step) * u128::from(launch.blocks) / u128::from(wanted)) as u64)
    {
        kernel.open_block(&mut reader, block)?;
        for warp in 0..launch.warps_per_block() {
            walker.open(kernel, &reader, warp)?;
            while let Some((index, operands)) = walker.step(kernel)? {
                let Op::Memory(access) = kernel.code[index].op else { continue };
                let (mut sectors, mut wavefronts) = (0, 0);
                for operand in operands {
                    match *operand {
                        Operand::Line(_, line) => sectors += u64::from(line.sectors.count_ones()),
                        Operand::Wavefronts(passes) => wavefronts += u64::from(passes),
                        _ => {}
                    }
                }
                let excess =
                    |count: u64, unit| count.saturating_sub((LANES * u64::from(access.bytes)).div_ceil(unit));
                let own =
                    [sectors, excess(sectors, SECTOR_BYTES), wavefronts, excess(wavefronts, WAVEFRONT_BYTES)];
                let sum = &mut traffic[index];
                sum.executions += 1;
                sum.counts.iter_mut().zip(own).for_each(|(sum, count)| *sum += count);
            }
        }
    }
    Ok(traffic)
}
