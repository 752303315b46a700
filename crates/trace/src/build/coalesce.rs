//! From the addresses of a warp's lanes to cache lines and shared-memory wavefronts.

use super::gathered::{Covered, Gathered};
use super::lanes::{Lanes, active};
use super::record::{Item, Items};
use crate::Operand;
use crate::isa::{Access, MemoryOp, Opcode, Space};
use crate::limits;
use crate::stream::{Footprint, LINE_BYTES, Line, Region, RemoteOperand, SECTOR_BYTES, part};

/// A shared or local window spans 16 MiB. In a cluster, the shared address has the rank above that.
pub(super) const WINDOW_BITS: u32 = 24;

/// Where generic addresses stop being global.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Windows {
    pub shared: u64,
    /// 0 if unknown.
    pub local: u64,
    /// How many shared windows lie one after another.
    pub ranks: u64,
}

#[derive(PartialEq)]
enum Target {
    Global,
    Local,
    Shared(u8),
}

impl Windows {
    pub fn is_global(&self, address: u64) -> bool {
        self.target(address) == Target::Global
    }

    fn target(&self, address: u64) -> Target {
        let rank = address.wrapping_sub(self.shared) >> WINDOW_BITS;
        if self.local != 0 && address.wrapping_sub(self.local) >> WINDOW_BITS == 0 {
            Target::Local
        } else if rank < self.ranks {
            Target::Shared(rank as u8)
        } else {
            Target::Global
        }
    }
}

/// Which lanes at the same address are served together.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Sharing {
    /// All of them, and a wide load takes fewer passes if neighbouring lanes pair up.
    Broadcast,
    /// Those within one pass.
    Merge,
    /// None: an atomic.
    Serial,
}

/// How one static instruction's lanes are combined.
#[derive(Debug, Clone, Copy)]
pub(super) struct Coalescer {
    pub space: Space,
    /// A power of two.
    bytes: u8,
    writes: bool,
    sharing: Sharing,
    /// The lanes whose addresses count, in eights.
    rows: u8,
    /// A number that only equal coalescers share.
    pub kind: u16,
}

impl Coalescer {
    pub fn new(memory: MemoryOp, opcode: Opcode) -> Self {
        let sharing = match memory.access {
            // This one counts the lanes at each address, and adds once.
            Access::Atomic if opcode.has("POPC") => Sharing::Merge,
            Access::Atomic | Access::Reduce => Sharing::Serial,
            Access::Load if opcode.matrices().is_none() => Sharing::Broadcast,
            Access::Load | Access::Store | Access::Copy => Sharing::Merge,
        };
        let (MemoryOp { space, bytes, .. }, rows) = (memory, opcode.matrices().unwrap_or(4));
        let writes = !matches!(memory.access, Access::Load | Access::Copy);
        let flags = rows << 5 | (sharing as u8) << 3 | u8::from(writes) << 2 | space as u8;
        Self { space, bytes, writes, sharing, rows, kind: u16::from_le_bytes([bytes, flags]) }
    }

    /// Adds the items of one access, and says whether they would be the same from another base, as [`Items::pack`]
    /// does. A generic access gives all its shared memory as remote, with no count: only the builder knows the
    /// block's own rank.
    #[inline(always)]
    pub fn coalesce(
        &self,
        lanes: &Lanes,
        windows: &Windows,
        gathered: &mut Gathered,
        out: &mut Items,
    ) -> bool {
        let mask = lanes.mask & u32::MAX >> (32 - 8 * self.rows);
        match self.space {
            Space::Shared => out.push(Operand::Wavefronts(self.gather(lanes, mask, gathered))),
            Space::Global => {
                let footprint = self.global(lanes, mask, gathered);
                return out.pack(Some(footprint), gathered.lines(self.writes));
            }
            Space::Local => self.local(lanes, mask, out),
            Space::Generic => self.generic(lanes, windows, gathered, out),
        }
        self.space == Space::Shared
    }

    fn generic(&self, lanes: &Lanes, windows: &Windows, gathered: &mut Gathered, out: &mut Items) {
        let (mut global, mut local, mut ranks) = (0, 0, [0u32; limits::CLUSTER_BLOCKS as usize]);
        for lane in active(lanes.mask) {
            match windows.target(lanes.addresses[lane]) {
                Target::Global => global |= 1 << lane,
                Target::Local => local |= 1 << lane,
                Target::Shared(rank) => ranks[usize::from(rank)] |= 1 << lane,
            }
        }
        out.push(Operand::Parts(u8::from(global != 0) * part::GLOBAL + u8::from(local != 0) * part::LOCAL));
        if global != 0 {
            out.push(Operand::Footprint(self.global(lanes, global, gathered)));
            gathered.lines(self.writes).for_each(|line| out.push(Operand::Line(Region::Global, line)));
        }
        if local != 0 {
            let offsets = lanes.addresses.map(|address| address.wrapping_sub(windows.local));
            self.local(&Lanes { mask: local, addresses: offsets }, local, out);
        }
        let mut left = lanes.mask & !global & !local;
        while let Some(lane) = active(left).next()
            && let Target::Shared(rank) = windows.target(lanes.addresses[lane])
        {
            let group = ranks[usize::from(rank)];
            left &= !group;
            out.push(Operand::Remote(RemoteOperand {
                rank,
                wavefronts: self.gather(lanes, group, gathered),
                sectors: lanes.groups(group, |address| address / SECTOR_BYTES).count() as u8,
                lanes: group.count_ones() as u8,
            }));
        }
    }

    #[inline(always)]
    fn global(&self, lanes: &Lanes, mask: u32, gathered: &mut Gathered) -> Footprint {
        let wavefronts = self.gather(lanes, mask, gathered);
        Footprint { lines: gathered.count as u8, wavefronts }
    }

    /// Local memory is interleaved by word, so lane i always uses bank i.
    fn local(&self, lanes: &Lanes, mask: u32, out: &mut Items) {
        let words = self.bytes.clamp(4, 16) / 4;
        let head = out.all.len();
        out.push(Operand::Footprint(Footprint::default()));
        for (first, group) in lanes.groups(mask, |address| (address & ((1 << WINDOW_BITS) - 1)) / 4) {
            let mut covered = Covered::default();
            active(group).for_each(|lane| covered.add(4 * lane as u64, self.bytes.min(4).into()));
            let numbers = first..first + u64::from(words);
            numbers
                .for_each(|number| out.push(Operand::Line(Region::Local, covered.line(number, self.writes))));
        }
        let lines = (out.all.len() - head - 1) as u8;
        out.all[head] = Item::Operand(Operand::Footprint(Footprint { lines, wavefronts: words.min(lines) }));
    }

    /// Sorts the lanes of `mask` into lines, and returns their passes through the 32 banks. A pass moves
    /// 128 bytes, so wide accesses go by half or quarter warps, each as slow as its busiest bank.
    #[inline(always)]
    fn gather(&self, lanes: &Lanes, mask: u32, gathered: &mut Gathered) -> u8 {
        let paired = |distance: usize| {
            let alone = |lane: usize| mask >> (lane ^ distance) & 1 == 0;
            active(mask).all(|lane| alone(lane) || lanes.addresses[lane] == lanes.addresses[lane ^ distance])
        };
        let (bytes, serial) = (u64::from(self.bytes), self.sharing == Sharing::Serial);
        let width_bits = bytes.max(4).trailing_zeros();
        let halved = bytes > 4 && self.sharing == Sharing::Broadcast && (paired(1) || paired(2));
        // A wide access sees fewer, wider banks, and is split into as many more groups: 32 pairs in all.
        let bank_bits = LINE_BYTES.trailing_zeros() - width_bits;
        let mut passes = [0u8; 32];
        gathered.clear();
        for lane in active(mask) {
            let address = lanes.addresses[lane] & !(bytes - 1);
            let group = lane >> (bank_bits + u32::from(halved));
            let bank = (group << bank_bits | ((address % LINE_BYTES) >> width_bits) as usize) & 31;
            let row = gathered.row(address / LINE_BYTES, |row| {
                !serial || row.banks >> bank & 1 == 0 && !row.covered.has(address)
            });
            passes[bank] += u8::from(row.banks >> bank & 1 == 0);
            row.banks |= 1 << bank;
            row.covered.add(address, bytes);
        }
        match bank_bits {
            5 => busiest::<32>(&passes),
            4 => busiest::<16>(&passes),
            3 => busiest::<8>(&passes),
            _ => busiest::<4>(&passes),
        }
    }
}

/// The passes of the busiest bank in each group of `BANKS`, summed.
#[inline(always)]
fn busiest<const BANKS: usize>(passes: &[u8; 32]) -> u8 {
    passes.as_chunks::<BANKS>().0.iter().map(|group| group.iter().fold(0, |most, &bank| bank.max(most))).sum()
}

/// The lines of a bulk copy's elements, each of 1 to 128 bytes.
pub(super) fn coalesce_bulk(elements: &[u64], bytes: u64, writes: bool) -> Vec<Line> {
    let line = |neighbours: &[u64]| {
        let mut covered = Covered::default();
        for offset in (0..bytes.div_ceil(SECTOR_BYTES)).map(|sector| sector * SECTOR_BYTES) {
            let part = (bytes - offset).min(SECTOR_BYTES);
            neighbours.iter().for_each(|address| covered.add(address.wrapping_add(offset), part));
        }
        covered.line(neighbours[0] / LINE_BYTES, writes)
    };
    elements.chunk_by(|a, b| a / LINE_BYTES == b / LINE_BYTES).map(line).collect()
}
