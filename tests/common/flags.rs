//! The ways in which kernels wait on flags in global memory.

use warpclock::trace::synthetic::Warp;

pub const FLAG: u64 = 0x7f00_0010_0000;
pub const READ: &str = "LDG.E.STRONG.GPU R10, [R2.64]";
pub const SET: &str = "STG.E.STRONG.GPU [R2.64], R4";
pub const ADD: &str = "ATOMG.E.ADD.STRONG.GPU PT, R10, [R2.64], R9";

/// A loop in which one lane reads `address` with the instruction `read`, as often as the tracer saw it do so.
pub fn poll(warp: &mut Warp, read: &str, address: u64, polls: u64) {
    let branch = format!("@P0 BRA {:#x}", warp.pc());
    warp.repeat(polls, |warp, round| {
        warp.load(read, address, 0);
        ["YIELD", "ISETP.NE.AND P0, PT, R10, RZ, PT"].into_iter().for_each(|sass| warp.op(sass));
        warp.lanes((round + 1 < polls).into()).op(&branch);
        warp.lanes(1);
    });
}

pub fn grid_barrier(warp: &mut Warp, polls: u64) {
    warp.op("MEMBAR.ALL.GPU");
    warp.store(ADD, FLAG, 0);
    poll(warp, "LD.E.STRONG.GPU R10, [R2.64]", FLAG, polls);
}

/// Does `work` under a spin lock.
pub fn locked(warp: &mut Warp, polls: u64, work: impl FnOnce(&mut Warp)) {
    poll(warp, "ATOMG.E.CAS.STRONG.GPU PT, R10, [R2.64], R8, R9", FLAG, polls);
    work(warp);
    warp.store("ATOMG.E.EXCH.STRONG.GPU PT, RZ, [R2.64], RZ", FLAG, 0);
}
