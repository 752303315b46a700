//! Host memory that the program has registered. Kernels work on a copy of it, which goes back afterwards.

use std::collections::BTreeMap;

use super::{Reply, Runtime, Stop};
use crate::binary::number;
use crate::context::Kind;
use crate::process::Call;
use crate::status::Status;

#[derive(Clone, Copy)]
pub struct Region {
    host: u64,
    /// The copy, which is also the region's address on the device.
    device: u64,
    bytes: u64,
    /// Whether a kernel may know of it. Most memory is registered only to be copied faster.
    is_mapped: bool,
}

#[derive(Default)]
pub struct Registered {
    /// By their addresses on the host.
    regions: BTreeMap<u64, Region>,
}

/// Regions, and what each held before a launch.
pub struct Lent(Vec<(Region, Vec<u8>)>);

impl Registered {
    pub fn holder(&self, address: u64) -> Option<Region> {
        let (_, &region) = self.regions.range(..=address).next_back()?;
        (address - region.host < region.bytes).then_some(region)
    }

    /// Where the device sees a registered address.
    pub fn device_address(&mut self, address: u64) -> Option<u64> {
        let region = self.regions.get_mut(&self.holder(address)?.host)?;
        region.is_mapped = true;
        Some(region.device + (address - region.host))
    }

    /// The reverse. Any other address stays as it is.
    pub fn host_address(&self, address: u64) -> u64 {
        let region = self.regions.values().find(|it| address.wrapping_sub(it.device) < it.bytes);
        region.map_or(address, |region| region.host + (address - region.device))
    }
}

impl Runtime<'_> {
    pub(super) fn registered_call(&mut self, call: &Call) -> Reply {
        let [a, b, ..] = call.words;
        let registered = &mut self.memory.registered;
        match call.name.as_str() {
            "cudaHostRegister" => {
                Status::InvalidValue.unless(a != 0 && b != 0, "the range is empty")?;
                let last = registered.regions.range(..a.saturating_add(b)).next_back();
                let is_taken =
                    last.is_some_and(|(_, it)| it.host + it.bytes > a) || self.context.allocator.covers(a);
                Status::HostMemoryAlreadyRegistered
                    .unless(!is_taken, "the range is already the device's to use")?;
                let device = self.context.allocate(b, Kind::Pinned)?;
                self.context.allocator.expose(&mut self.context.device.memory, device, a);
                registered.regions.insert(a, Region { host: a, device, bytes: b, is_mapped: false });
                Ok(())
            }
            "cudaHostUnregister" => {
                let unknown = || Status::HostMemoryNotRegistered.because("no registered range starts there");
                let region = registered.regions.remove(&a).ok_or_else(unknown)?;
                self.context.device.memory.unmap(region.host);
                Ok(self.context.free(region.device)?)
            }
            "cudaHostGetDevicePointer" => {
                let address = match registered.device_address(b) {
                    Some(address) => address,
                    None => self.context.allocator.check(b, 0).map(|_| b)?,
                };
                self.context.recording.note(
                    "kernels' accesses to the host's memory are timed as if it were the device's".into(),
                );
                self.put(a, address)
            }
            _ => Err(Stop::Unknown),
        }
    }

    /// Brings the copies up to date for a kernel with these parameters.
    pub(super) fn lend_registered(&mut self, parameters: &[u8]) -> Reply<Lent> {
        let registered = &mut self.memory.registered;
        for word in parameters.chunks(8).filter_map(|word| number::<8>(word, 0)) {
            registered.device_address(word);
        }
        let mut lent = Vec::new();
        for &region in registered.regions.values().filter(|region| region.is_mapped) {
            let copy = self.context.allocator.bytes(region.device, region.bytes)?;
            self.guest.read_into(region.host, copy)?;
            lent.push((region, copy.to_vec()));
        }
        Ok(Lent(lent))
    }

    /// Writes back what the kernel changed. The rest may be read-only, or in use by another thread.
    pub(super) fn return_registered(&mut self, lent: Lent) -> Reply {
        const PIECE: usize = 4096;
        for (region, before) in lent.0 {
            let after = self.context.allocator.bytes(region.device, region.bytes)?;
            for (index, (old, new)) in
                before.chunks(PIECE).zip(after.chunks(PIECE)).enumerate().filter(|(_, (old, new))| old != new)
            {
                let differs = |&at: &usize| old[at] != new[at];
                let (first, last) = ((0..new.len()).find(differs), (0..new.len()).rfind(differs));
                if let (Some(first), Some(last)) = (first, last) {
                    self.guest.write(region.host + (index * PIECE + first) as u64, &new[first..=last])?;
                }
            }
        }
        Ok(())
    }
}
