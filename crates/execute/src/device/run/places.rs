//! Host memory that an access has been checked against. All of the interpreter's raw accesses are here.

use std::ptr::with_exposed_provenance_mut as pointer;

use bytemuck::Pod;
use wide::u32x4;

use crate::device::ops::Atomic;
use crate::device::registers::{Lanes, Row, first, has, lanes};

/// Some bytes of host memory. It must not outlive the instruction that found them.
#[derive(Clone, Copy)]
pub(super) struct Span {
    host: usize,
    bytes: usize,
}

impl Span {
    /// # Safety
    /// For as long as it is used, the bytes must be valid to read and write, with no Rust reference to them
    /// live, and no other thread may write them, or read them while this one does write.
    #[inline(always)]
    pub unsafe fn new(host: usize, bytes: usize) -> Self {
        Self { host, bytes }
    }

    #[inline(always)]
    fn with<T>(self, action: impl FnOnce(&mut [u8]) -> T) -> T {
        // SAFETY: the promise made to `new`. Only writers get here, and the slice ends with the call.
        action(unsafe { std::slice::from_raw_parts_mut(pointer(self.host), self.bytes) })
    }

    #[inline(always)]
    pub fn read(self, into: &mut [u8]) {
        // SAFETY: the promise made to `new`.
        into.copy_from_slice(unsafe { std::slice::from_raw_parts(pointer(self.host), self.bytes) });
    }

    /// Stores `data`, or combines it with what is there.
    #[inline(always)]
    pub fn write(self, data: &[u8], atomic: Option<Atomic>) {
        self.with(|target| match atomic {
            Some(atomic) => atomic.combine(target, data),
            None => target.copy_from_slice(data),
        });
    }
}

/// A [`Span`] of the same length for each of some lanes. The others repeat the first of those, so that no
/// loop over lanes has to test a mask.
pub(in crate::device) struct Places {
    offsets: Row,
    origin: usize,
    bytes: usize,
    pub lanes: u32,
    /// An atomic's operands are only to be noted here, and combined with memory later.
    pub deferred: bool,
}

impl Places {
    /// No bytes at all.
    pub const NONE: Self = Self { offsets: Row([0; 32]), origin: 0, bytes: 0, lanes: 0, deferred: false };

    /// # Safety
    /// As for [`Span::new`], at `origin` plus each offset.
    #[inline(always)]
    pub(super) unsafe fn new(
        origin: usize,
        offsets: Lanes,
        bytes: usize,
        lanes: u32,
        deferred: bool,
    ) -> Self {
        Self { offsets: Row(offsets), origin, bytes, lanes, deferred }
    }

    #[inline(always)]
    fn pointer<T>(&self, lane: usize, index: usize) -> *mut T {
        assert!(index < self.bytes / size_of::<T>());
        pointer(self.origin + index * size_of::<T>() + self.offsets.0[lane] as usize)
    }

    /// Asks the host for the bytes that the next warp most likely wants. Warps run one at a time, so a loop
    /// over a grid's stride otherwise misses the host's caches at every step.
    #[inline(always)]
    pub(super) fn prefetch_following(&self) {
        #[cfg(target_arch = "x86_64")]
        for line in 0..self.bytes.div_ceil(2) {
            use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
            // SAFETY: every x86-64 has SSE, and a prefetch accesses nothing.
            unsafe {
                _mm_prefetch::<_MM_HINT_T1>(pointer(
                    self.origin + self.offsets.0[31] as usize + 64 * (line + 1),
                ))
            }
        }
    }

    /// The `index`-th `T` of a lane.
    #[inline(always)]
    pub fn get<T: Pod>(&self, lane: usize, index: usize) -> T {
        // SAFETY: the promise made to `new`, and the pointer is checked to be within the lane's bytes.
        unsafe { self.pointer::<T>(lane, index).read_unaligned() }
    }

    #[inline(always)]
    pub fn set<T: Pod>(&self, lane: usize, index: usize, value: T) {
        // SAFETY: as in `get`.
        unsafe { self.pointer::<T>(lane, index).write_unaligned(value) }
    }

    #[inline(always)]
    pub fn words(&self, index: usize) -> Lanes {
        lanes(|lane| self.get(lane, index))
    }

    /// The `index`-th four words of every lane, word by word.
    #[inline(always)]
    pub fn quads(&self, index: usize) -> [Lanes; 4] {
        let [mut a, mut b, mut c, mut d] = [[u32x4::splat(0); 8]; 4];
        for four in 0..8 {
            let get = |lane: usize| self.get::<u32x4>(4 * four + lane, index);
            [a[four], b[four], c[four], d[four]] = u32x4::transpose([get(0), get(1), get(2), get(3)]);
        }
        bytemuck::cast([a, b, c, d])
    }

    /// Stores the `index`-th `T` of its lanes.
    #[inline(always)]
    pub fn scatter<T: Pod>(&self, index: usize, values: &Lanes<T>) {
        let repeated = values[first(self.lanes)];
        lanes(|lane| {
            self.set(
                lane,
                index,
                std::hint::select_unpredictable(has(self.lanes, lane), values[lane], repeated),
            )
        });
    }
}
