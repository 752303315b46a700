//! Reuse flags: an operand stays in its slot's cache if the next instruction reads it in the same slot.

use super::Flow;
use crate::Instruction;
use crate::build::site::Site;
use crate::isa::{Op, Unit};

fn has_operand_cache(op: Op) -> bool {
    matches!(op, Op::Compute(Unit::Fp32 | Unit::Multiply | Unit::Alu | Unit::Fp64) | Op::Mma { .. })
}

/// Sets the flags of the instructions whose control bits were derived.
pub(crate) fn derive_reuse(sites: &[&Site], flow: &Flow, code: &mut [Instruction]) {
    for index in (0..code.len()).filter(|&index| sites[index].control.is_none() && flow.falls_through[index])
    {
        let [this, next, ..] = &mut code[index..] else { continue };
        // Another warp's instruction would replace what the cache holds.
        if this.control.yields || !has_operand_cache(this.op) || !has_operand_cache(next.op) {
            continue;
        }
        for (slot, (source, later)) in this.sources.iter().zip(&next.sources).enumerate() {
            let is_kept = source.is_some() && source == later && *source != this.destination;
            this.reuse |= u8::from(is_kept) << slot;
        }
    }
}
