//! From an opcode's text to its class.

use super::table::{Family, family};
use super::{Access, Caching, MemoryOp, Op, Opcode, Scope, Space, Transfer, Unit};

/// The class of an opcode with its suffixes, or `None` if its mnemonic is unknown.
///
/// Whether a warpgroup product closes a group is not part of its opcode: `commits` is false.
pub fn classify(opcode: &str) -> Option<Op> {
    let opcode = Opcode(opcode);
    let nothing = Op::Compute(Unit::None);
    Some(match family(opcode.mnemonic())? {
        Family::Fixed(op) => op,
        Family::Memory(access, space) => Op::Memory(memory(opcode, access, space)),
        Family::Mma => Op::Mma { macs: macs(opcode) },
        Family::WarpgroupMma => Op::WarpgroupMma { macs: macs(opcode) / 4, commits: false },
        Family::TensorMemoryMma => Op::WarpgroupMma { macs: opcode.tile().iter().product(), commits: false },
        Family::Barrier => Op::Barrier { waits: !opcode.has("ARV") },
        Family::Fence if opcode.has("CTA") => Op::Fence(Scope::Block),
        Family::Fence => Op::Fence(Scope::Gpu),
        Family::CacheControl if opcode.has("IVALL") => Op::InvalidateL1,
        Family::Sleep if !opcode.has("SYNCS") => Op::Sleep,
        Family::Warpgroup if opcode.has("ARRIVE") => Op::WarpgroupArrive,
        Family::Warpgroup if opcode.has("DEPBAR") => Op::WarpgroupWait,
        Family::CacheControl | Family::Sleep | Family::Warpgroup => nothing,
        Family::BulkCopy if opcode.suffixes().next() == Some("G") => Op::Bulk(Transfer::Store),
        Family::BulkCopy => Op::Bulk(Transfer::Load),
    })
}

fn memory(opcode: Opcode, access: Access, space: Space) -> MemoryOp {
    // Volta and Turing mark every ordinary access `.SYS`; only `.STRONG` makes the scope count.
    let coherent = opcode.has("STRONG") && opcode.has_any(&["GPU", "SYS"]);
    let caching = if coherent || opcode.has_any(&["BYPASS", "MMIO", "CG", "CV"]) {
        Caching::Bypass
    } else if opcode.has_any(&["NA", "EF", "LU", "CS"]) {
        Caching::Streaming
    } else {
        Caching::Normal
    };
    let hint = opcode.suffixes().find_map(|suffix| suffix.strip_prefix("LTC")?.strip_suffix('B'));
    let is_float = |suffix: &str| ["F16", "BF16", "F32", "F64"].iter().any(|name| suffix.starts_with(name));
    MemoryOp {
        access,
        space,
        bytes: opcode.access_bytes(),
        caching,
        prefetch_sectors: hint
            .and_then(|bytes| bytes.parse::<u16>().ok())
            .map_or(0, |n| (n.min(256) / 32) as u8),
        float: matches!(access, Access::Atomic | Access::Reduce) && opcode.suffixes().any(is_float),
    }
}

/// The work of a matrix product, in multiply-adds. Those that sparsity skips are left out.
fn macs(opcode: Opcode) -> u32 {
    let [m, n, k] = opcode.matrix_shape().unwrap_or([16, 8, 16]);
    let mut work = m * n * k;
    if opcode.mnemonic() == "HMMA" && [m, n, k] == [8, 8, 4] {
        // Volta multiplies four tiles at once, in four steps for FP32 results and two for FP16.
        work *= if opcode.suffixes().nth(1) == Some("F16") { 2 } else { 1 };
    }
    if opcode.has("SP") {
        work /= 2;
    }
    work
}
