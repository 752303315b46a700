//! From the addresses of an access to host memory, or to a fault.

use std::convert::Infallible;
use std::hint::select_unpredictable;

use warpclock_trace::build;

use super::Context;
use super::places::{Places, Span};
use crate::device::address::Addresses;
use crate::device::bank::STACK_TOP;
use crate::device::fault::{FaultKind, Stop};
use crate::device::memory::{
    BANK_WINDOW, Buffer, HEAP, LOCAL_WINDOW, Region, SHARED_WINDOW, WINDOW_BITS, WORKSPACE,
};
use crate::device::ops::Atomic;
use crate::device::registers::{ballot, first, has, lanes, whole};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(in crate::device) enum Space {
    Generic,
    Global,
    Local,
    /// The block's own shared memory.
    Shared,
    /// The shared memory of the block whose rank is above the offset.
    Cluster,
}

impl Space {
    pub fn is_wide(self) -> bool {
        matches!(self, Self::Generic | Self::Global)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(in crate::device) enum Intent {
    Read,
    /// A store, or an atomic whose result nobody sees.
    Write(Option<Atomic>),
    /// An atomic that returns a value.
    Update,
}

const OFFSET: u64 = (1 << WINDOW_BITS) - 1;

/// A region as a warp sees it.
#[derive(Clone, Copy)]
struct Window {
    region: Region,
    /// How far apart the lanes' copies are, if each has its own.
    spacing: usize,
    /// Other clusters see it too.
    global: bool,
}

impl Context<'_> {
    /// The space of a generic address.
    #[inline(always)]
    pub fn space_of(&self, address: u64) -> Space {
        match address & !OFFSET {
            LOCAL_WINDOW => Space::Local,
            window if window >> 32 != SHARED_WINDOW >> 32 => Space::Global,
            window if (window - SHARED_WINDOW) >> WINDOW_BITS == self.rank as u64 => Space::Shared,
            _ => Space::Cluster,
        }
    }

    /// The bits of an address in `space` to keep, and those to add, to make it generic.
    #[inline(always)]
    fn to_generic(&self, space: Space) -> (u64, u64) {
        match space {
            Space::Generic | Space::Global => (!0, 0),
            Space::Local => (OFFSET, LOCAL_WINDOW),
            Space::Shared => (OFFSET, SHARED_WINDOW | (self.rank as u64) << WINDOW_BITS),
            Space::Cluster => (u32::MAX.into(), SHARED_WINDOW),
        }
    }

    /// The only window that could hold a generic address.
    #[inline(always)]
    fn window(&mut self, address: u64, space: Space, intent: Intent) -> Option<Window> {
        let (kernel, start) = (self.kernel, address & !OFFSET);
        let global = |region| Window { region, spacing: 0, global: true };
        match self.space_of(address) {
            Space::Global if address < SHARED_WINDOW => kernel.device.memory.below(address).map(global),
            Space::Global if address >= HEAP => kernel.device.system.heap().map(global),
            Space::Global if start == WORKSPACE => Some(global(kernel.workspace.at(start))),
            Space::Global => {
                (start == BANK_WINDOW && intent == Intent::Read).then(|| global(kernel.parameters.at(start)))
            }
            _ if space == Space::Global => None,
            Space::Local => {
                let bytes = kernel.stack_bytes as usize;
                let all = self.private.local.get_or_insert_with(|| Buffer::new(32 * bytes));
                let region =
                    Region { bytes: bytes as u64, ..all.at(start + u64::from(STACK_TOP) - bytes as u64) };
                Some(Window { region, spacing: bytes, global: false })
            }
            _ => {
                let block = self.commons.blocks.get(((start - SHARED_WINDOW) >> WINDOW_BITS) as usize)?;
                (block.barriers.live != 0).then(|| Window {
                    region: block.shared.at(start),
                    spacing: 0,
                    global: false,
                })
            }
        }
    }

    /// Finds `bytes` at the address of the first lane of `mask`, and of all others in the same region. An
    /// address must be a multiple of that power of two. (In a `Result`, `places` would be moved byte by byte.)
    #[inline(always)]
    pub fn locate(
        &mut self,
        places: &mut Places,
        space: Space,
        addresses: &Addresses,
        mask: u32,
        bytes: u32,
        intent: Intent,
    ) -> Result<(), Stop> {
        let ((kept, base), size, leader) = (self.to_generic(space), u64::from(bytes), first(mask));
        let address = addresses.at(leader) & kept | base;
        let window = self.window(address, space, intent).filter(|window| window.region.holds(address, size));
        let Some(Window { region, spacing, global }) = window else {
            return Err(self.out_of_bounds(leader, address, size, space, intent));
        };
        if address & (size - 1) != 0 {
            return Err(self.misaligned(leader, address, size, intent));
        }
        self.commons.wrote |= matches!(intent, Intent::Write(_));
        // The part of the region that has the same high word.
        let start = region.start.max(address >> 32 << 32);
        let last = ((region.start + region.bytes - size).min(address | 0xffff_ffff) - start) as u32;
        let (high, shift) = (addresses.high[leader], (base as u32).wrapping_sub(start as u32));
        let found = lanes(|lane| (addresses.low[lane] & kept as u32).wrapping_add(shift));
        let strays = |lane: usize| addresses.high[lane] ^ high | addresses.low[lane] & (bytes - 1);
        let inside = mask & ballot(|lane| (found[lane] <= last) & (strays(lane) == 0));
        let mut origin = region.host + (start - region.start) as usize;
        let mut offsets = found;
        if spacing != 0 {
            offsets = lanes(|lane| found[lane].wrapping_add((lane * spacing) as u32));
        }
        // As a branch, this lets the host go on before it knows the outcome.
        if inside != !0 {
            let repeated = *whole(&offsets[leader]);
            offsets = lanes(|lane| select_unpredictable(has(inside, lane), offsets[lane], repeated));
        }
        let mut deferred = false;
        if let Some(journal) = self.log.journal.as_mut().filter(|_| global) {
            match intent {
                Intent::Read => journal.read(region.host, origin, &offsets, bytes)?,
                Intent::Update => return Err(Stop::InOrder),
                Intent::Write(atomic) => {
                    (origin, offsets) =
                        journal.defer_lanes(region.host, origin, &offsets, inside, bytes, atomic);
                    deferred = true;
                }
            }
        }
        // SAFETY: each lane points into the journal's spare room, or a region that holds all its bytes. Only
        // global regions are shared between threads, and while there are several they all have journals, so
        // none writes there.
        *places = unsafe { Places::new(origin, offsets, bytes as usize, inside, deferred) };
        whole(places);
        if global {
            places.prefetch_following();
        }
        Ok(())
    }

    /// The same for all the lanes of `mask`, in the block's own shared memory.
    #[inline(always)]
    pub fn locate_shared(
        &mut self,
        places: &mut Places,
        addresses: &Addresses,
        mask: u32,
        bytes: u32,
        intent: Intent,
    ) -> Result<(), Stop> {
        let mut left = mask;
        // There is only one region, so a second round meets a fault.
        loop {
            self.locate(places, Space::Shared, addresses, left, bytes, intent)?;
            left &= !places.lanes;
            if left == 0 {
                return Ok(());
            }
        }
    }

    /// Finds bytes for one lane, with any length and alignment. Also says how to write them.
    fn span(
        &mut self,
        space: Space,
        lane: usize,
        address: u64,
        bytes: usize,
        intent: Intent,
    ) -> Result<(Span, Option<Atomic>), Stop> {
        let (kept, base) = self.to_generic(space);
        let address = address & kept | base;
        let window =
            self.window(address, space, intent).filter(|window| window.region.holds(address, bytes as u64));
        let Some(Window { region, spacing, global }) = window else {
            return Err(self.out_of_bounds(lane, address, bytes as u64, space, intent));
        };
        let mut host = region.host + (address - region.start) as usize + lane * spacing;
        let mut atomic = if let Intent::Write(atomic) = intent { atomic } else { None };
        self.commons.wrote |= intent != Intent::Read;
        match self.log.journal.as_mut().filter(|_| global) {
            Some(journal) if intent == Intent::Read => journal.read_run(region.host, host..host + bytes)?,
            Some(journal) => host = journal.defer(region.host, std::iter::once(host), bytes, atomic.take()),
            None => {}
        }
        // SAFETY: as in `locate`.
        Ok((unsafe { Span::new(host, bytes) }, atomic))
    }

    pub fn read_bytes(
        &mut self,
        space: Space,
        lane: usize,
        address: u64,
        into: &mut [u8],
    ) -> Result<(), Stop> {
        if !into.is_empty() {
            self.span(space, lane, address, into.len(), Intent::Read)?.0.read(into);
        }
        Ok(())
    }

    pub fn write_bytes(
        &mut self,
        space: Space,
        lane: usize,
        address: u64,
        data: &[u8],
        atomic: Option<Atomic>,
    ) -> Result<(), Stop> {
        if !data.is_empty() {
            let (span, atomic) = self.span(space, lane, address, data.len(), Intent::Write(atomic))?;
            span.write(data, atomic);
        }
        Ok(())
    }

    #[inline(always)]
    pub fn record_access(&mut self, mask: u32, addresses: &Addresses) {
        let Some((site, trace)) = self.site.take().zip(self.log.recorder.as_mut()) else { return };
        // The recorder looks an access up by its steps from the first lane, the sooner the shorter they are.
        let base = addresses.at(first(mask));
        let (low, high) = (base as u32, (base >> 32) as u32);
        let far = |lane: usize| (addresses.low[lane].abs_diff(low) >> 15 | addresses.high[lane] ^ high) != 0;
        if mask & ballot(far) != 0 {
            return trace.access(site, mask, &addresses.long());
        }
        let steps = lanes(|lane| {
            select_unpredictable(has(mask, lane), addresses.low[lane].wrapping_sub(low), 0) as u16
        });
        let fill = |lanes: &mut build::Lanes| {
            *lanes = build::Lanes { mask, addresses: addresses.long() };
            Ok::<_, Infallible>(true)
        };
        // In a tile of any shape, each bit of a lane's number adds a step of its own, and four of those say all.
        let steps = whole(&steps);
        let basis = [steps[1], steps[1].wrapping_mul(2), steps[4], steps[8], steps[16]];
        let mut tile = [0u16; 32];
        for (bit, step) in basis.into_iter().enumerate() {
            tile = lanes(|lane| tile[lane].wrapping_add(step & ((lane >> bit & 1) as u16).wrapping_neg()));
        }
        let steps = if ballot(|lane| tile[lane] != steps[lane]) == 0 {
            build::Steps::short(2, bytemuck::cast([basis[0], basis[2], basis[3], basis[4]]))
        } else {
            build::Steps::long(1, bytemuck::bytes_of(steps))
        };
        let Ok(()) = trace.access_by_steps(site, mask, base, steps, fill);
    }

    #[cold]
    fn misaligned(&self, lane: usize, address: u64, bytes: u64, intent: Intent) -> Stop {
        let cause = format!("{} is misaligned", self.describe(address, bytes, intent));
        Stop::fault(FaultKind::MisalignedAddress, lane, cause)
    }

    #[cold]
    fn out_of_bounds(&mut self, lane: usize, address: u64, bytes: u64, space: Space, intent: Intent) -> Stop {
        let region = self.window(address, space, intent).map(|window| window.region);
        let bounds = match (self.space_of(address), region) {
            (Space::Global, Some(region)) if address - region.start < 2 * region.bytes + (1 << 20) => {
                format!("it is at byte {} of an allocation of {} bytes", address - region.start, region.bytes)
            }
            (Space::Local, Some(stack)) => {
                format!("the stack has {} bytes; raise cudaLimitStackSize if it overflowed", stack.bytes)
            }
            (Space::Shared | Space::Cluster, Some(shared)) => format!("the block has {} bytes", shared.bytes),
            (Space::Cluster, None) if (address >> WINDOW_BITS & 255) < self.commons.blocks.len() as u64 => {
                "that block has exited; synchronise the cluster before it does".into()
            }
            (Space::Cluster, None) => format!("the cluster has {} blocks", self.commons.blocks.len()),
            _ => "no allocation is there".into(),
        };
        Stop::fault(
            FaultKind::IllegalAddress,
            lane,
            format!("{} is out of bounds: {bounds}", self.describe(address, bytes, intent)),
        )
    }

    fn describe(&self, address: u64, bytes: u64, intent: Intent) -> String {
        let action = match intent {
            Intent::Read => "a read",
            Intent::Write(None) => "a write",
            _ => "an atomic update",
        };
        let (offset, rank) = (address & OFFSET, address >> WINDOW_BITS & 255);
        let place = match self.space_of(address) {
            Space::Local => format!("{offset:#x} in local memory"),
            Space::Shared => format!("{offset:#x} in shared memory"),
            Space::Cluster => format!("{offset:#x} in the shared memory of rank {rank}"),
            _ => format!("{address:#x}"),
        };
        format!("{action} of {bytes} bytes at {place}")
    }
}
