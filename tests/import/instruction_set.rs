//! Opcodes and their classes, from Pascal to Blackwell.

use warpclock::isa::{Caching, Control, Op, Scope, Transfer, Unit, classify};

use crate::support::*;

#[test]
fn every_blackwell_instruction_has_a_class_and_its_listed_bits() {
    let listing = std::fs::read_to_string(fixture("blackwell.sass")).unwrap();
    let lines = Vec::from_iter(listing.lines().skip(2));
    let (mut instructions, mut expected) = (Vec::new(), Vec::new());
    for pair in lines.chunks(2) {
        let opcode = pair[0].split_whitespace().find(|word| word.starts_with(char::is_uppercase)).unwrap();
        assert!(classify(opcode).is_some(), "{opcode} has no class");
        instructions.push(format!("ffffffff 0 {opcode} 0 0 0"));
        let upper = u64::from_str_radix(&pair[1].trim()[5..21], 16).unwrap();
        expected.push(Control::from_bits((upper >> 41) as u32));
        assert_eq!(u64::from(expected.last().unwrap().to_bits()), upper >> 41 & 0x1_ffff, "{opcode}");
    }
    let trace = one_warp(&numbered(&instructions)).replace("version = 90", "version = 100");
    assert!(instructions.len() > 80);
    assert_eq!(Imported::with_listing(&trace, &listing).controls(), expected);
}

#[test]
fn suffixes_settle_the_class() {
    let cases = [
        ("HMMA.16816.F32", Op::Mma { macs: 2048 }),
        ("HMMA.1688.F32.TF32", Op::Mma { macs: 1024 }),
        ("HMMA.884.F32.F32.STEP0", Op::Mma { macs: 256 }),
        ("QMMA.16832.F32.E4M3.E4M3", Op::Mma { macs: 4096 }),
        ("IMMA.8816.S8.S8", Op::Mma { macs: 1024 }),
        ("QGMMA.64x256x32.F32.E4M3.E4M3", Op::WarpgroupMma { macs: 131072, commits: false }),
        ("UBLKCP.S.G", Op::Bulk(Transfer::Load)),
        ("UBLKCP.G.S", Op::Bulk(Transfer::Store)),
        ("MEMBAR.ALL.CTA", Op::Fence(Scope::Block)),
        ("MEMBAR.SC.SYS", Op::Fence(Scope::Gpu)),
        ("NANOSLEEP", Op::Sleep),
        ("NANOSLEEP.SYNCS", Op::Compute(Unit::None)),
        ("BAR.ARV", Op::Barrier { waits: false }),
    ];
    for (opcode, op) in cases {
        assert_eq!(classify(opcode), Some(op), "{opcode}");
    }
}

#[test]
fn suffixes_settle_width_and_caching() {
    let cases = [
        ("LDG.E.64.SYS", 8, Caching::Normal, 0, false),
        ("LDG.E.S16.STRONG.SM", 2, Caching::Normal, 0, false),
        ("LDG.E.ENL2.256", 32, Caching::Normal, 0, false),
        ("LDG.E.NA.LTC256B", 4, Caching::Streaming, 8, false),
        ("LDGSTS.E.BYPASS.LTC128B.128", 16, Caching::Bypass, 4, false),
        ("REDG.E.ADD.F32x4.FTZ.RN.STRONG.GPU", 16, Caching::Bypass, 0, true),
    ];
    for (opcode, bytes, caching, prefetch, float) in cases {
        let Some(Op::Memory(op)) = classify(opcode) else { panic!("{opcode}") };
        assert_eq!(
            (op.bytes, op.caching, op.prefetch_sectors, op.float),
            (bytes, caching, prefetch, float),
            "{opcode}"
        );
    }
}
