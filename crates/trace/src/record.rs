//! A kernel as a protobuf record, and back. Nothing in a record is trusted.

use std::path::Path;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::blocks::{Blocks, Span};
use super::chunk::Store;
use super::{Instruction, Kernel, Launch, Shape, Stretch, limits};
use crate::isa::{Control, Op, Space, Unit, classify};

pub(super) mod wct {
    include!(concat!(env!("OUT_DIR"), "/wct.rs"));
}

/// Each stored shape, and an opcode that has it.
const SHAPES: [(wct::Shape, Shape, &str); 9] = [
    (wct::Shape::None, Shape::None, "MOV"),
    (wct::Shape::Shared, Shape::Memory(Space::Shared), "LDS"),
    (wct::Shape::Global, Shape::Memory(Space::Global), "LDG"),
    (wct::Shape::Local, Shape::Memory(Space::Local), "LDL"),
    (wct::Shape::Generic, Shape::Memory(Space::Generic), "LD"),
    (wct::Shape::Barrier, Shape::Barrier, "BAR"),
    (wct::Shape::Mbarriers, Shape::Mbarriers, "SYNCS"),
    (wct::Shape::Bulk, Shape::Bulk, "UTMALDG"),
    (wct::Shape::Flag, Shape::Flag, "FENCE"),
];

fn encode_opcode(instruction: &Instruction) -> wct::Opcode {
    let shape = SHAPES.iter().find(|(_, shape, _)| *shape == Shape::of(instruction.op));
    wct::Opcode {
        text: instruction.opcode.to_string(),
        shape: shape.map_or(0, |(stored, ..)| *stored as i32),
        commits: matches!(instruction.op, Op::WarpgroupMma { commits: true, .. }),
    }
}

/// The opcode's class in this release, unless that would misread the operands that were stored.
fn decode_opcode(opcode: &wct::Opcode) -> Result<(Arc<str>, Op), &'static str> {
    let &(_, shape, stand_in) = SHAPES
        .iter()
        .find(|(stored, ..)| *stored as i32 == opcode.shape)
        .ok_or("an unknown operand shape")?;
    let op = classify(&opcode.text).filter(|&op| Shape::of(op) == shape).or_else(|| classify(stand_in));
    Ok((opcode.text.as_str().into(), op.unwrap_or(Op::Compute(Unit::Alu)).committing(opcode.commits)))
}

pub(super) fn encode(kernel: &Kernel) -> wct::Kernel {
    let Kernel { launch, code, stretches, blocks, .. } = kernel;
    let (mut opcodes, mut numbers, mut last_pc) = (Vec::new(), FxHashMap::default(), 0);
    let opcode_numbers = Vec::from_iter(code.iter().map(|instruction| {
        *numbers.entry((&instruction.opcode, instruction.op)).or_insert_with(|| {
            opcodes.push(encode_opcode(instruction));
            opcodes.len() as u32 - 1
        })
    }));
    let pcs = code.iter().map(|instruction| i64::from(instruction.pc));
    wct::Kernel {
        name: launch.name.clone(),
        grid: launch.grid.into(),
        block: launch.block.into(),
        cluster: launch.cluster.into(),
        shared_bytes: launch.shared_bytes,
        registers: launch.registers,
        architecture: launch.architecture,
        warp_instructions: launch.warp_instructions,
        thread_instructions: launch.thread_instructions,
        opcodes,
        pc_steps: pcs.map(|pc| pc - std::mem::replace(&mut last_pc, pc)).collect(),
        opcode_numbers,
        controls: code.iter().map(|instruction| instruction.control.to_bits()).collect(),
        immediates: code.iter().map(|instruction| instruction.immediate).collect(),
        source_lines: code.iter().map(|instruction| instruction.line).collect(),
        executions: code.iter().map(|instruction| instruction.executions).collect(),
        stretch_firsts: stretches.iter().map(|stretch| stretch.first).collect(),
        stretch_lengths: stretches.iter().map(|stretch| stretch.length).collect(),
        chunk_sizes: blocks.offsets.windows(2).map(|pair| (pair[1] - pair[0]) as u32).collect(),
        span_chunks: blocks.spans.iter().map(|span| span.chunk).collect(),
        span_slots: blocks.spans.iter().map(|span| span.slot).collect(),
        span_lengths: blocks.spans.iter().map(|span| span.length).collect(),
    }
}

fn equal(lengths: &[usize]) -> Result<usize, &'static str> {
    if lengths.iter().all(|&length| length == lengths[0]) {
        Ok(lengths[0])
    } else {
        Err("a table is cut short")
    }
}

fn decode_code(record: &wct::Kernel) -> Result<Vec<Instruction>, &'static str> {
    let wct::Kernel { pc_steps, opcode_numbers, controls, immediates, source_lines, executions, .. } = record;
    let columns = [opcode_numbers, controls, immediates, source_lines].map(Vec::len);
    let count = equal(&[equal(&columns)?, pc_steps.len(), executions.len()])?;
    let total = executions.iter().fold(0, |sum: u64, &count| sum.saturating_add(count));
    if count > limits::STATIC_INSTRUCTIONS || total > record.warp_instructions {
        return Err("the instruction counts disagree");
    }
    let opcodes = record.opcodes.iter().map(decode_opcode).collect::<Result<Vec<_>, _>>()?;
    let (mut code, mut pc) = (Vec::with_capacity(count), 0u32);
    for index in 0..count {
        let (opcode, op) = opcodes.get(opcode_numbers[index] as usize).ok_or("an opcode is missing")?;
        pc = pc.wrapping_add(pc_steps[index] as u32);
        code.push(Instruction {
            pc,
            opcode: opcode.clone(),
            op: *op,
            control: Control::from_bits(controls[index]),
            immediate: immediates[index],
            line: source_lines[index],
            executions: executions[index],
        });
    }
    Ok(code)
}

fn decode_stretches(record: &wct::Kernel, code: usize) -> Result<Vec<Stretch>, &'static str> {
    equal(&[record.stretch_firsts.len(), record.stretch_lengths.len()])?;
    let stretch = |(&first, &length): (&u32, &u32)| {
        let inside = length > 0 && u64::from(first) + u64::from(length) <= code as u64;
        inside.then_some(Stretch { first, length }).ok_or("a stretch lies outside the code")
    };
    record.stretch_firsts.iter().zip(&record.stretch_lengths).map(stretch).collect()
}

fn decode_spans(record: &wct::Kernel) -> Result<Vec<Span>, &'static str> {
    let count = equal(&[&record.span_chunks, &record.span_slots, &record.span_lengths].map(Vec::len))?;
    let mut end = 0;
    let span = |index: usize| {
        let length = record.span_lengths[index];
        end += u64::from(length);
        Span { end, length, chunk: record.span_chunks[index], slot: record.span_slots[index] }
    };
    Ok((0..count).map(span).collect())
}

pub(super) fn decode(record: wct::Kernel, store: Store, path: &Path) -> Result<Kernel, String> {
    let code = decode_code(&record)?;
    let stretches = decode_stretches(&record, code.len())?;
    let blocks = Blocks::new(store, &record.chunk_sizes, decode_spans(&record)?);
    let shape = |sizes: Vec<u32>| <[u32; 3]>::try_from(sizes).map_err(|_| "a shape is cut short");
    let launch = Launch {
        name: record.name,
        grid: shape(record.grid)?,
        block: shape(record.block)?,
        cluster: shape(record.cluster)?,
        shared_bytes: record.shared_bytes,
        registers: record.registers,
        architecture: record.architecture,
        blocks: blocks.count(),
        warp_instructions: record.warp_instructions,
        thread_instructions: record.thread_instructions,
    };
    launch.check()?;

    if !launch.blocks.is_multiple_of(launch.cluster_size().into()) || launch.blocks > launch.grid_blocks() {
        return Err("the blocks do not fit the grid".into());
    }
    if launch.warp_instructions >> 56 != 0 || launch.thread_instructions > 32 * launch.warp_instructions {
        return Err("the instruction counts disagree".into());
    }
    Ok(Kernel { launch, path: path.into(), code, stretches, blocks })
}
