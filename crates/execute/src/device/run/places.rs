//! Host memory that an access has been checked against. All of the interpreter's raw accesses are here.

use std::ptr::with_exposed_provenance_mut as pointer;

use bytemuck::Pod;

use crate::device::memory::Buffer;
use crate::device::ops::Atomic;
use crate::device::registers::{Lanes, lanes};

/// The most bytes that one lane accesses.
pub(super) const WIDEST: u32 = 32;

/// Where idle lanes read zeros, and where they write, so that no loop over lanes has to test a mask.
pub(super) struct Scratch {
    zeros: Buffer,
    waste: Buffer,
}

impl Scratch {
    pub fn new() -> Self {
        Self { zeros: Buffer::new(WIDEST as usize), waste: Buffer::new(WIDEST as usize) }
    }

    #[inline(always)]
    pub fn address(&self, writes: bool) -> usize {
        if writes { &self.waste } else { &self.zeros }.at(0).host
    }
}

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

/// A [`Span`] of the same length for each lane.
pub(in crate::device) struct Places {
    hosts: Lanes<usize>,
    bytes: usize,
    /// The lanes whose operands are only noted, to be combined with memory later.
    deferred: u32,
}

impl Places {
    /// # Safety
    /// As for [`Span::new`], in every lane.
    #[inline(always)]
    pub(super) unsafe fn new(hosts: Lanes<usize>, bytes: usize, deferred: u32) -> Self {
        Self { hosts, bytes, deferred }
    }

    /// The `index`-th `T` of a lane.
    #[inline(always)]
    pub fn get<T: Pod>(&self, lane: usize, index: usize) -> T {
        assert!(index < self.bytes / size_of::<T>());
        // SAFETY: the promise made to `new`, and the assertion.
        unsafe { pointer::<T>(self.hosts[lane]).add(index).read_unaligned() }
    }

    #[inline(always)]
    pub fn words(&self, index: usize) -> Lanes {
        lanes(|lane| self.get(lane, index))
    }

    #[inline(always)]
    pub fn set<T: Pod>(&self, lane: usize, index: usize, value: T) {
        assert!(index < self.bytes / size_of::<T>());
        // SAFETY: the promise made to `new`, and the assertion.
        unsafe { pointer::<T>(self.hosts[lane]).add(index).write_unaligned(value) }
    }

    /// Stores the `index`-th `T` of every lane. Where lanes collide, the last one wins.
    #[inline(always)]
    pub fn scatter<T: Pod>(&self, index: usize, values: &Lanes<T>) {
        lanes(|lane| self.set(lane, index, values[lane]));
    }

    #[inline(always)]
    pub fn is_deferred(&self, lane: usize) -> bool {
        self.deferred >> lane & 1 != 0
    }
}
