//! The shapes of Blackwell's tensor-memory products.
//!
//! A shape is in an instruction descriptor, a register whose value no trace records. Compilers move it
//! there as an immediate, which a listing shows. It becomes a suffix of the opcode, as `HGMMA` has.

use rustc_hash::FxHashMap;

use crate::Instruction;
use crate::isa::{Format, Opcode};

/// The suffixes that a descriptor stands for. Its fields are those of CUTLASS's `UMMA::InstrDescriptor`.
fn suffixes(opcode: Opcode, descriptor: u32) -> Option<String> {
    let (m, n) = (16 * (descriptor >> 24 & 31), 8 * (descriptor >> 17 & 63));
    let is_tf32 = opcode.product_format() == Format::Fp16 && descriptor >> 7 & 7 == 2;
    let (format, suffix) = if is_tf32 { (Format::Tf32, ".TF32") } else { (opcode.product_format(), "") };
    (matches!(m, 32 | 64 | 128 | 256) && (8..=256).contains(&n))
        .then(|| format!(".{m}x{n}x{}{suffix}", format.depth()))
}

/// Gives its shape to each product whose descriptor was last written with a constant, in the order of the code.
pub(super) fn add_shapes(code: &mut [Instruction]) {
    if !code.iter().any(|instruction| Opcode(&instruction.opcode).is_tensor_memory_product()) {
        return;
    }
    let mut constants = FxHashMap::<String, u32>::default();
    for instruction in code {
        let (opcode, text) = (Opcode(&instruction.opcode), instruction.operands.as_deref().unwrap_or(""));
        let mut operands = text.split(',').map(str::trim);
        if opcode.is_tensor_memory_product() {
            let register = operands.find_map(|operand| operand.strip_prefix("idesc[")?.strip_suffix(']'));
            let known = register.filter(|_| opcode.matrix_shape().is_none()).and_then(|it| constants.get(it));
            if let Some(suffixes) = known.and_then(|&descriptor| suffixes(opcode, descriptor)) {
                instruction.opcode = format!("{}{suffixes}", opcode.0).into();
                instruction.op = crate::isa::classify(&instruction.opcode).unwrap_or(instruction.op);
            }
        } else if let Some(destination) = operands.next() {
            let moves = matches!(opcode.0, "UMOV" | "MOV" | "R2UR" | "IMAD.MOV.U32");
            let value =
                operands.next_back().filter(|_| moves).and_then(|source| match source.strip_prefix("0x") {
                    Some(digits) => u32::from_str_radix(digits, 16).ok(),
                    None => constants.get(source).copied(),
                });
            match value {
                Some(value) => constants.insert(destination.into(), value),
                None => constants.remove(destination),
            };
        }
    }
}
