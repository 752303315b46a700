//! The device's address space.

/// Where generic addresses of shared memory start: 16 MiB for each rank of a cluster. No host pointer
/// reaches this far, so nothing that a program maps can collide with what follows.
pub const SHARED_WINDOW: u64 = 1 << 48;
/// Where those of a thread's local memory start.
pub const LOCAL_WINDOW: u64 = SHARED_WINDOW + (1 << 32);
/// Constant bank 0, which `__grid_constant__` parameters are read from through pointers.
pub(super) const BANK_WINDOW: u64 = SHARED_WINDOW + (2 << 32);
/// The words that a cooperative launch's barrier uses.
pub(super) const WORKSPACE: u64 = SHARED_WINDOW + (3 << 32);
/// The functions that cubins leave undefined.
pub(super) const EXTERNALS: u64 = SHARED_WINDOW + (4 << 32);
pub(super) const HEAP: u64 = SHARED_WINDOW + (5 << 32);
/// The bits of an offset within a shared or local window.
pub(super) const WINDOW_BITS: u32 = 24;

/// Device addresses, and the host memory that holds them.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Region {
    pub start: u64,
    pub bytes: u64,
    /// The exposed address of its first byte.
    pub host: usize,
}

impl Region {
    #[inline(always)]
    pub fn holds(&self, address: u64, bytes: u64) -> bool {
        (address.wrapping_sub(self.start) < self.bytes)
            & (address.wrapping_sub(self.start).wrapping_add(bytes) <= self.bytes)
    }
}

/// The allocations that kernels can reach, with their exact bounds.
#[derive(Debug, Default)]
pub struct Memory {
    /// By address.
    regions: Vec<Region>,
}

impl Memory {
    /// Makes `bytes` at `host` appear at `address`, in place of any mapping that starts there.
    ///
    /// # Safety
    /// They must stay valid to read and write until they are unmapped or this is dropped, and no Rust
    /// reference to them may be live during a launch.
    pub unsafe fn map(&mut self, address: u64, host: *mut u8, bytes: u64) {
        self.unmap(address);
        let place = self.regions.partition_point(|region| region.start < address);
        self.regions.insert(place, Region { start: address, bytes, host: host.expose_provenance() });
    }

    /// Removes the mapping that starts at `address`, if there is one.
    pub fn unmap(&mut self, address: u64) {
        if let Ok(place) = self.regions.binary_search_by_key(&address, |region| region.start) {
            self.regions.remove(place);
        }
    }

    /// The host's pointer to these bytes, if one mapping holds them all.
    pub fn resolve(&self, address: u64, bytes: u64) -> Option<*mut u8> {
        let region =
            self.below(address).filter(|region| bytes <= region.bytes && region.holds(address, bytes))?;
        Some(std::ptr::with_exposed_provenance_mut(region.host + (address - region.start) as usize))
    }

    /// The last mapping that starts at or before `address`.
    #[inline]
    pub(super) fn below(&self, address: u64) -> Option<Region> {
        self.regions[..self.regions.partition_point(|region| region.start <= address)].last().copied()
    }
}

/// Zeroed memory that the device provides by itself, which kernels write while it is only borrowed.
pub(super) struct Buffer(Box<[std::sync::atomic::AtomicU64]>);

impl Buffer {
    pub fn new(bytes: usize) -> Self {
        Self(bytemuck::zeroed_slice_box(bytes.div_ceil(8)))
    }

    pub fn holding(bytes: &[u8]) -> Self {
        let word = |chunk: &[u8]| std::array::from_fn(|byte| chunk.get(byte).copied().unwrap_or(0));
        Self(bytes.chunks(8).map(|chunk| u64::from_ne_bytes(word(chunk)).into()).collect())
    }

    pub fn clear(&mut self) {
        self.0.iter_mut().for_each(|word| *word.get_mut() = 0);
    }

    #[inline]
    pub fn at(&self, start: u64) -> Region {
        Region { start, bytes: size_of_val(&*self.0) as u64, host: self.0.as_ptr().expose_provenance() }
    }
}
