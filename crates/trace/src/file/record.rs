//! What is a launch's own as protobuf records, and back.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use super::code::Code;
use super::{equal, wct};
use crate::blocks::{Blocks, Span};
use crate::chunk::{Chunks, Store};
use crate::footprint::Page;
use crate::{ConstantReads, FlagAction, FlagStep, Instruction, Kernel, Launch, LaunchFootprint};

pub(super) fn encode_streams(Kernel { launch, code, blocks, flags, .. }: &Kernel) -> wct::Streams {
    let constant = |(instruction, found): (u32, &Instruction)| {
        let ConstantReads { bank, lowest, highest, addresses } = found.constant?;
        Some(wct::ConstantReads { instruction, bank: bank.into(), lowest, highest, addresses })
    };
    wct::Streams {
        warp_instructions: launch.warp_instructions,
        thread_instructions: launch.thread_instructions,
        executions: code.iter().map(|instruction| instruction.executions).collect(),
        idle_lanes: code.iter().map(|it| (32 * it.executions).saturating_sub(it.thread_executions)).collect(),
        chunk_sizes: blocks.offsets.windows(2).map(|pair| (pair[1] - pair[0]) as u32).collect(),
        span_chunks: blocks.spans.iter().map(|span| span.chunk).collect(),
        span_slots: blocks.spans.iter().map(|span| span.slot).collect(),
        span_lengths: blocks.spans.iter().map(|span| span.length).collect(),
        flags: flags.iter().map(encode_step).collect(),
        constants: (0..).zip(code).filter_map(constant).collect(),
    }
}

fn encode_step(&FlagStep { block, warp, ordinal, flag, action }: &FlagStep) -> wct::FlagStep {
    let (action, signals) = match action {
        FlagAction::Signal => (wct::FlagAction::Signal, 0),
        FlagAction::Await(signals) => (wct::FlagAction::Await, signals),
        FlagAction::Acquire => (wct::FlagAction::Acquire, 0),
        FlagAction::Release => (wct::FlagAction::Release, 0),
    };
    wct::FlagStep { block, warp: warp.into(), ordinal, flag, action: action.into(), signals }
}

fn decode_steps(stored: &[wct::FlagStep]) -> Option<Arc<[FlagStep]>> {
    let step = |&wct::FlagStep { block, warp, ordinal, flag, action, signals }| {
        let action = match wct::FlagAction::try_from(action).ok()? {
            wct::FlagAction::Signal => FlagAction::Signal,
            wct::FlagAction::Await => FlagAction::Await(signals),
            wct::FlagAction::Acquire => FlagAction::Acquire,
            wct::FlagAction::Release => FlagAction::Release,
        };
        let warp = warp.try_into().ok()?;
        ((flag as usize) < stored.len()).then_some(FlagStep { block, warp, ordinal, flag, action })
    };
    stored
        .is_sorted_by_key(|step| (step.block, step.warp, step.ordinal))
        .then(|| stored.iter().map(step).collect())?
}

fn decode_spans(record: &wct::Streams) -> Result<Vec<Span>, &'static str> {
    let count = equal(&[&record.span_chunks, &record.span_slots, &record.span_lengths].map(Vec::len))?;
    let mut end = 0;
    let span = |index: usize| {
        let length = record.span_lengths[index];
        end += u64::from(length);
        Span { end, length, chunk: record.span_chunks[index], slot: record.span_slots[index] }
    };
    Ok((0..count).map(span).collect())
}

/// Checks a launch's counts against its shape.
pub(super) fn check_counts(launch: &Launch) -> Result<(), &'static str> {
    if !launch.blocks.is_multiple_of(launch.cluster_size().into()) || launch.blocks > launch.grid_blocks() {
        return Err("the blocks do not fit the grid");
    }
    if launch.warp_instructions >> 56 != 0 || launch.thread_instructions > 32 * launch.warp_instructions {
        return Err("the instruction counts disagree");
    }
    Ok(())
}

/// The kernel with the shape of `launch`, whose chunks are at the start of `store`.
pub(super) fn decode_kernel(
    launch: Launch,
    Code { instructions: mut code, stretches }: Code,
    record: &wct::Streams,
    store: Store,
    path: &Path,
) -> Result<Kernel, &'static str> {
    let wct::Streams { warp_instructions, thread_instructions, ref executions, .. } = *record;
    equal(&[code.len(), executions.len()])?;
    if executions.iter().fold(0, |sum: u64, &count| sum.saturating_add(count)) > warp_instructions {
        return Err("the instruction counts disagree");
    }
    let mean_lanes = thread_instructions as f64 / warp_instructions.max(1) as f64;
    for (index, (instruction, &count)) in code.iter_mut().zip(executions).enumerate() {
        let active = record.idle_lanes.get(index).map(|&idle| count.saturating_mul(32).saturating_sub(idle));
        instruction.executions = count;
        instruction.thread_executions = active.unwrap_or((count as f64 * mean_lanes).round() as u64);
    }
    for &wct::ConstantReads { instruction, bank, lowest, highest, addresses } in &record.constants {
        code.get_mut(instruction as usize).ok_or("an instruction is missing")?.constant =
            Some(ConstantReads { bank: bank as u8, lowest, highest, addresses });
    }
    let blocks = Blocks::new(
        Chunks { plain: Vec::new(), store, sizes: record.chunk_sizes.clone() },
        decode_spans(record)?,
    );
    let flags = decode_steps(&record.flags).ok_or("the steps of its flags make no sense")?;
    let launch = Launch { blocks: blocks.count(), warp_instructions, thread_instructions, ..launch };
    check_counts(&launch)?;
    Ok(Kernel { launch, path: path.into(), code, stretches, flags, blocks })
}

pub(super) fn encode_footprint(LaunchFootprint { reads, writes, pages }: &LaunchFootprint) -> wct::Footprint {
    fn steps(numbers: impl Iterator<Item = u64>) -> impl Iterator<Item = u64> {
        numbers.scan(0, |last, number| Some(number.wrapping_sub(std::mem::replace(last, number))))
    }
    let bounds = |ranges: &[Range<u64>]| steps(ranges.iter().flat_map(|it| [it.start, it.end])).collect();
    wct::Footprint {
        page_steps: steps(pages.iter().map(|page| page.number)).map(|step| step as i64).collect(),
        sectors: pages
            .iter()
            .flat_map(|page| [page.sectors, page.written])
            .flat_map(u128::to_le_bytes)
            .collect(),
        shared: pages.iter().map(|page| page.shared).collect(),
        reads: bounds(reads),
        writes: bounds(writes),
    }
}

pub(super) fn decode_footprint(record: &wct::Footprint) -> Result<LaunchFootprint, &'static str> {
    equal(&[32 * record.page_steps.len(), record.sectors.len(), 32 * record.shared.len()])?;
    let mut number = 0u64;
    let masks = record.sectors.as_chunks::<16>().0.as_chunks::<2>().0;
    let pages = record.page_steps.iter().zip(masks).zip(&record.shared).map(|((&step, masks), &shared)| {
        number = number.wrapping_add_signed(step);
        let [sectors, written] = masks.map(u128::from_le_bytes);
        Page { number, sectors, written: written & sectors, shared }
    });
    let ranges = |steps: &[u64]| {
        let mut end = 0u64;
        let range = |&[gap, length]: &[u64; 2]| {
            let start = end.saturating_add(gap);
            end = start.saturating_add(length);
            start..end
        };
        steps.as_chunks().0.iter().map(range).collect()
    };
    Ok(LaunchFootprint {
        reads: ranges(&record.reads),
        writes: ranges(&record.writes),
        pages: pages.collect(),
    })
}
