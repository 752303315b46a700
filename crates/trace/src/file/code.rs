//! A kernel's static code as a protobuf record, and back.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::{equal, wct};
use crate::build::Widths;
use crate::isa::{COUNTERS, Control, Op, Opcode, Space, Unit, classify};
use crate::{Instruction, Kernel, Shape, SourceFile, Stretch, limits};

/// Where a stored control word has the reuse flags, and the counter of a `DEPBAR`.
const REUSE_SHIFT: u32 = 17;
const COUNTER_SHIFT: u32 = 21;
/// The bit for an instruction that reaches flags.
const FLAGS_SHIFT: u32 = 24;
const NO_REGISTER: u8 = u8::MAX;

/// What launches of one kernel share. Its instructions have no counts.
#[derive(Clone)]
pub(super) struct Code {
    pub instructions: Vec<Instruction>,
    pub stretches: Vec<Stretch>,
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

/// `number_of` gives a source file's place in the index, from 1.
pub(super) fn encode(kernel: &Kernel, mut number_of: impl FnMut(&Arc<SourceFile>) -> u32) -> wct::Code {
    let Kernel { code, stretches, .. } = kernel;
    let (mut opcodes, mut numbers, mut last_pc) = (Vec::new(), FxHashMap::default(), 0);
    let opcode_numbers = Vec::from_iter(code.iter().map(|instruction| {
        *numbers.entry((&instruction.opcode, instruction.op)).or_insert_with(|| {
            opcodes.push(encode_opcode(instruction));
            opcodes.len() as u32 - 1
        })
    }));
    let pcs = code.iter().map(|instruction| i64::from(instruction.pc));
    let control = |Instruction { control, reuse, counter, reaches_flags, .. }: &Instruction| {
        control.to_bits()
            | u32::from(*reuse) << REUSE_SHIFT
            | u32::from(*counter) << COUNTER_SHIFT
            | u32::from(*reaches_flags) << FLAGS_SHIFT
    };
    let registers =
        code.iter().flat_map(|instruction| [instruction.destination].into_iter().chain(instruction.sources));
    let text = |text: &Option<Arc<str>>| text.as_deref().unwrap_or_default().to_owned();
    wct::Code {
        opcodes,
        pc_steps: pcs.map(|pc| pc - std::mem::replace(&mut last_pc, pc)).collect(),
        opcode_numbers,
        controls: code.iter().map(control).collect(),
        immediates: code.iter().map(|instruction| instruction.immediate).collect(),
        source_lines: code.iter().map(|instruction| instruction.line).collect(),
        stretch_firsts: stretches.iter().map(|stretch| stretch.first).collect(),
        stretch_lengths: stretches.iter().map(|stretch| stretch.length).collect(),
        registers: registers.map(|register| register.unwrap_or(NO_REGISTER)).collect(),
        guards: code.iter().map(|instruction| text(&instruction.guard)).collect(),
        operands: code.iter().map(|instruction| text(&instruction.operands)).collect(),
        files: code.iter().map(|instruction| instruction.file.as_ref().map_or(0, &mut number_of)).collect(),
    }
}

fn decode_instructions(
    record: &wct::Code,
    files: &[Arc<SourceFile>],
) -> Result<Vec<Instruction>, &'static str> {
    let wct::Code { pc_steps, opcode_numbers, controls, immediates, source_lines, .. } = record;
    let count = equal(&[
        equal(&[opcode_numbers, controls, immediates, source_lines].map(Vec::len))?,
        pc_steps.len(),
    ])?;
    if count > limits::STATIC_INSTRUCTIONS {
        return Err("there are too many instructions");
    }
    let opcodes = record.opcodes.iter().map(decode_opcode).collect::<Result<Vec<_>, _>>()?;
    let widths = Vec::from_iter(opcodes.iter().map(|(opcode, op)| Widths::of(*op, Opcode(opcode))));
    let (mut code, mut pc) = (Vec::with_capacity(count), 0u32);
    for index in 0..count {
        let (opcode, op) = opcodes.get(opcode_numbers[index] as usize).ok_or("an opcode is missing")?;
        pc = pc.wrapping_add(pc_steps[index] as u32);
        // Version 1 has none of these columns.
        let registers = record.registers.as_chunks().0.get(index).copied().unwrap_or([NO_REGISTER; 5]);
        let [destination, sources @ ..] = registers.map(|number| (number != NO_REGISTER).then_some(number));
        let text =
            |texts: &[String]| texts.get(index).filter(|text| !text.is_empty()).map(|text| text[..].into());
        let file = record.files.get(index).and_then(|&number| files.get((number as usize).checked_sub(1)?));
        code.push(Instruction {
            pc,
            opcode: opcode.clone(),
            op: *op,
            control: Control::from_bits(controls[index]),
            immediate: immediates[index],
            counter: (controls[index] >> COUNTER_SHIFT & 7).min(COUNTERS as u32 - 1) as u8,
            reaches_flags: controls[index] >> FLAGS_SHIFT & 1 != 0,
            guard: text(&record.guards),
            operands: text(&record.operands),
            destination,
            sources,
            reuse: (controls[index] >> REUSE_SHIFT & 15) as u8,
            file: file.cloned(),
            line: source_lines[index],
            constant: None,
            executions: 0,
            thread_executions: 0,
            widths: widths[opcode_numbers[index] as usize],
        });
    }
    Ok(code)
}

pub(super) fn decode(record: &wct::Code, files: &[Arc<SourceFile>]) -> Result<Code, &'static str> {
    let instructions = decode_instructions(record, files)?;
    equal(&[record.stretch_firsts.len(), record.stretch_lengths.len()])?;
    let stretch = |(&first, &length): (&u32, &u32)| {
        let inside = length > 0 && u64::from(first) + u64::from(length) <= instructions.len() as u64;
        inside.then_some(Stretch { first, length }).ok_or("a stretch lies outside the code")
    };
    let stretches = record.stretch_firsts.iter().zip(&record.stretch_lengths).map(stretch);
    Ok(Code { stretches: stretches.collect::<Result<_, _>>()?, instructions })
}
