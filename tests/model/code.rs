//! Instructions with their control bits, as the lines of a version 6 trace.

use warpclock::isa::Control;

use crate::common::trace::GLOBAL;

pub const ALL_LANES: u32 = u32::MAX;
/// Where a generic address finds the shared memory of rank 0.
const SHARED_WINDOW: u64 = 0x7e00_0000_0000;

/// An executed instruction. It stalls for one cycle and uses no counter, unless told otherwise.
#[derive(Debug, Clone)]
pub struct Op {
    /// By default every instruction has one of its own.
    pub pc: Option<usize>,
    pub mask: u32,
    /// Its line after the mask.
    pub text: String,
    pub control: Control,
}

impl Op {
    pub fn new(text: impl Into<String>) -> Self {
        Self {
            pc: None,
            mask: ALL_LANES,
            text: text.into(),
            control: Control { stall: 1, ..Control::default() },
        }
    }

    pub fn at(self, pc: usize) -> Self {
        Self { pc: Some(pc), ..self }
    }

    pub fn lanes(self, mask: u32) -> Self {
        Self { mask, ..self }
    }

    pub fn stall(self, stall: u8) -> Self {
        Self { control: Control { stall, ..self.control }, ..self }
    }

    /// Holds a counter until its result is there.
    pub fn sets(self, counter: u8) -> Self {
        Self { control: Control { write: Some(counter), ..self.control }, ..self }
    }

    /// Holds a counter until its sources are read.
    pub fn frees(self, counter: u8) -> Self {
        Self { control: Control { read: Some(counter), ..self.control }, ..self }
    }

    pub fn after(self, counter: u8) -> Self {
        Self { control: Control { wait: self.control.wait | 1 << counter, ..self.control }, ..self }
    }

    /// It waits for the last instruction that was made `chained`.
    pub fn chained(self) -> Self {
        self.sets(0).after(0)
    }

    pub fn mnemonic(&self) -> &str {
        let mut words = self.text.split(' ');
        let destinations = words.next().unwrap().parse().unwrap();
        words.nth(destinations).unwrap()
    }
}

/// An instruction without registers or addresses.
pub fn plain(opcode: &str, immediate: u32) -> Op {
    Op::new(format!("0 {opcode} 0 0 {immediate} 0 NoVal"))
}

pub fn arithmetic(opcode: &str) -> Op {
    Op::new(format!("1 R4 {opcode} 1 R4 0 0 0 NoVal"))
}

/// Takes one cycle, once a counter is zero.
pub fn use_of(counter: u8) -> Op {
    plain("NOP", 0).after(counter)
}

/// Takes this many cycles, on a GPU of 1 GHz.
pub fn sleep(cycles: u32) -> Op {
    plain("NANOSLEEP", cycles)
}

/// The address of a line of global memory.
pub fn line(number: u64) -> u64 {
    GLOBAL + 128 * number
}

/// The generic address of the shared memory of a block of the cluster.
pub fn shared_of(rank: u32) -> u64 {
    SHARED_WINDOW + (u64::from(rank) << 24) + 0x800
}

/// A memory instruction of 4 bytes a lane, whose lanes lie `stride` apart.
pub fn strided(opcode: &str, address: u64, stride: u64) -> Op {
    let stores = ["ST", "RED", "LDGSTS"].iter().any(|start| opcode.starts_with(start));
    let registers = if stores { format!("0 {opcode} 2 R2 R4") } else { format!("1 R4 {opcode} 1 R2") };
    Op::new(format!("{registers} 4 1 {address:#x} {stride} 0 0 NoVal"))
}

/// A memory instruction that covers 128 bytes.
pub fn access(opcode: &str, address: u64) -> Op {
    strided(opcode, address, 4)
}

/// `BAR.SYNC` or `BAR.ARV` for so many warps; 0 is the whole block.
pub fn barrier(kind: &str, id: u32, warps: u32) -> Op {
    Op::new(format!("0 BAR.{kind} 0 0 {id} {} Val", 32 * warps))
}

pub fn cluster_barrier() -> [Op; 2] {
    [plain("UCGABAR_ARV", 0), plain("UCGABAR_WAIT", 0)]
}

/// A warp's share of a product of 64×`columns`×16.
pub fn product(columns: u32, commits: bool) -> Op {
    Op::new(format!("1 R24 HGMMA.64x{columns}x16.F32 1 R24 {} 0 0 0 Val 1 0 1 0", u8::from(commits)))
}

/// An mbarrier: the rank of its block, and its offset.
#[derive(Debug, Clone, Copy)]
pub struct Mbarrier(pub u32, pub u32);

impl Mbarrier {
    fn address(self) -> u32 {
        self.0 << 24 | self.1
    }

    pub fn init(self, count: u32) -> Op {
        let (address, word) = (self.address(), (0x10_0000 - count) << 1);
        Op::new(format!("1 UR63 SYNCS.EXCH.64 2 R255 UR4 8 2 {address:#x} 0 0 Val 1 0 1 0 1 {word:x}"))
            .lanes(1)
    }

    /// One arrival, which also expects `bytes`.
    pub fn arrive(self, bytes: u32) -> Op {
        let address = self.address();
        Op::new(format!(
            "1 R255 SYNCS.ARRIVE.TRANS64 2 R255 R3 4 1 {address:#x} 0 0 0 Val 1 0 1 0 1 {bytes:x}"
        ))
        .lanes(1)
    }

    /// Holds the warp until the phase with this number has ended, unless it is given a counter to hold.
    pub fn wait(self, phase: u32) -> Op {
        let (address, parity) = (self.address(), phase << 31);
        Op::new(format!(
            "0 SYNCS.PHASECHK.TRANS64.TRYWAIT 2 R255 R2 4 1 {address:#x} 0 0 0 Val 1 0 1 {parity:08x}"
        ))
    }

    /// One arrival, once the warp's `LDGSTS` have landed.
    pub fn arrive_after_copies(self) -> Op {
        Op::new(format!("0 ARRIVES.LDGSTSBAR.64.ARVCNT 0 8 1 {:#x} 0 0 0 NoVal", self.address())).lanes(1)
    }

    /// One arrival, once the warp's products in tensor memory are complete.
    pub fn arrive_after_products(self) -> Op {
        Op::new(format!("0 UTCBAR 0 8 1 {:#x} 0 0 0 NoVal", self.address())).lanes(1)
    }

    /// Stores 128 bytes in its block's shared memory, and completes them.
    pub fn store(self) -> Op {
        access("STAS", u64::from(self.address()) << 32 | u64::from(self.0 << 24 | 0x800))
    }

    /// A bulk copy of whole lines. A load completes them here, or in each of `ranks` if there are any.
    pub fn bulk(self, opcode: &str, ranks: u16, address: u64, lines: usize) -> Op {
        let multicast = if ranks == 0 { "0".into() } else { format!("1 {ranks:#06x}") };
        let (barrier, bytes, pieces, steps) =
            (self.address(), 128 * lines, 8 * lines, " 16".repeat(8 * lines - 1));
        Op::new(format!(
            "0 {opcode} 0 16 {barrier:#010x} {multicast} {bytes} 0 4 {address:#x} {pieces}{steps} 0 0 NoVal"
        ))
        .lanes(1)
    }
}
