//! The program's allocations and memory pools.

use std::collections::BTreeMap;

use super::registered::Registered;
use super::work::Work;
use super::{Reply, Runtime, Stop};
use crate::context::{Allocation, Kind};
use crate::process::Call;
use crate::status::Status;

const PITCH_UNIT: u64 = 512;
/// The device's own pool. All pools draw on the same memory, and keep none back.
const DEFAULT_POOL: u64 = 0x100;
/// `cudaMemPoolAttr`
const RELEASE_THRESHOLD: u32 = 4;
const RESERVED_NOW: u32 = 5;
const USED_NOW: u32 = 7;
const USED_AT_MOST: u32 = 8;

/// An allocation that the program may free.
struct Holding {
    /// Those of `cudaHostAlloc`.
    flags: u32,
    is_pooled: bool,
}

#[derive(Default)]
pub struct Holdings {
    held: BTreeMap<u64, Holding>,
    pub registered: Registered,
    /// The bytes that pools have given out, and the most that they ever had.
    pooled: [u64; 2],
}

impl Runtime<'_> {
    pub(super) fn memory_call(&mut self, call: &Call) -> Reply {
        let [a, b, c, d, _, _, g, h, i, ..] = call.words;
        match call.name.trim_end_matches("_v2") {
            "cudaMalloc" => self.allocate_into(a, b, Kind::Device, 0).map(drop),
            "cudaMallocManaged" => {
                self.context
                    .recording
                    .note("managed memory is timed as if it were already on the device".into());
                self.allocate_into(a, b, Kind::Managed, 0).map(drop)
            }
            "cudaMallocHost" => self.allocate_into(a, b, Kind::Pinned, 0).map(drop),
            "cudaHostAlloc" => self.allocate_into(a, b, Kind::Pinned, c as u32).map(drop),
            "cudaMallocPitch" => self.allocate_rows(a, b, c, d),
            // The extent is passed on the stack.
            "cudaMalloc3D" => {
                self.allocate_rows(a, a + 8, g, h.saturating_mul(i)).and_then(|()| self.put(a + 16, [g, h]))
            }
            "cudaFree" | "cudaFreeHost" => {
                self.wait_for_all().and_then(|()| self.free(a, call.name == "cudaFreeHost"))
            }
            "cudaHostGetFlags" => {
                let flags = self
                    .memory
                    .held
                    .get(&self.context.allocator.check(b, 0)?.address)
                    .map_or(0, |it| it.flags);
                self.put(a, flags)
            }
            "cudaMemGetInfo" => {
                let (total, used) = (self.context.allocator.capacity, self.context.allocator.used);
                self.offer(a, total - used).and_then(|()| self.offer(b, total))
            }
            "cudaGetSymbolAddress" => self.variable(b).and_then(|(address, _)| self.put(a, address)),
            "cudaGetSymbolSize" => self.variable(b).and_then(|(_, bytes)| self.put(a, bytes)),
            "cudaPointerGetAttributes" => {
                // The `cudaMemoryType` with the device, then the device's pointer and the host's.
                let attributes = match self.context.allocator.holder(b).map(|holder| holder.kind) {
                    Some(Kind::Device) => [2, b, 0],
                    Some(Kind::Managed) => [3, b, b],
                    Some(Kind::Pinned) => [1, b, self.memory.registered.host_address(b)],
                    None => self
                        .memory
                        .registered
                        .device_address(b)
                        .map_or([(-2_i64 << 32) as u64, 0, b], |it| [1, it, b]),
                };
                self.put(a, attributes)
            }
            // Managed memory has no home to be moved from.
            "cudaMemPrefetchAsync" | "cudaMemAdvise" => Ok(self.context.allocator.check(a, b).map(drop)?),
            "cudaStreamAttachMemAsync" => Ok(self.context.allocator.check(b, c).map(drop)?),
            _ => Err(Stop::Unknown),
        }
    }

    pub(super) fn pool_call(&mut self, call: &Call) -> Reply {
        let [a, b, c, d, ..] = call.words;
        match call.name.as_str() {
            "cudaMallocAsync" | "cudaMallocFromPoolAsync" => {
                self.queue(call, if call.name == "cudaMallocAsync" { c } else { d })?;
                let address = self.allocate_into(a, b, Kind::Device, 0)?;
                self.memory.held.entry(address).and_modify(|holding| holding.is_pooled = true);
                let [now, most] = &mut self.memory.pooled;
                *now += b;
                *most = (*most).max(*now);
                Ok(())
            }
            "cudaFreeAsync" => {
                let queue = self.queue(call, b)?;
                // What a graph allocates keeps its address, for every launch of the graph.
                if self.is_captured(queue)? { self.capture(queue, Work::Empty) } else { self.free(a, false) }
            }
            "cudaDeviceGetDefaultMemPool" | "cudaDeviceGetMemPool" => self.put(a, DEFAULT_POOL),
            "cudaMemPoolCreate" => self.hand_out(a).map(drop),
            "cudaDeviceSetMemPool"
            | "cudaMemPoolDestroy"
            | "cudaMemPoolTrimTo"
            | "cudaMemPoolSetAccess"
            | "cudaDeviceGraphMemTrim" => Ok(()),
            "cudaMemPoolSetAttribute" => {
                let value = self.fields(c, if (b as u32) < RELEASE_THRESHOLD { 4 } else { 8 })?;
                self.settings.insert(("pool", a + (b & 15)), value.word(0) | u64::from(value.unsigned(0)));
                Ok(())
            }
            "cudaMemPoolGetAttribute" => {
                match (b as u32, self.settings.get(&("pool", a + (b & 15))).copied()) {
                    (..RELEASE_THRESHOLD, set) => self.put(c, set.unwrap_or(1) as u32),
                    (RELEASE_THRESHOLD, set) => self.put(c, set.unwrap_or(0)),
                    (RESERVED_NOW | USED_NOW, _) => self.put(c, self.memory.pooled[0]),
                    (..=USED_AT_MOST, _) => self.put(c, self.memory.pooled[1]),
                    (other, _) => {
                        Err(Status::InvalidValue.because(format!("pools have no attribute {other}")).into())
                    }
                }
            }
            _ => Err(Stop::Unknown),
        }
    }

    /// Memory that lasts until the program frees it or resets the device.
    pub(super) fn hold(&mut self, bytes: u64, kind: Kind, flags: u32) -> Reply<u64> {
        let address = self.context.allocate(bytes, kind)?;
        self.memory.held.insert(address, Holding { flags, is_pooled: false });
        Ok(address)
    }

    fn allocate_into(&mut self, pointer: u64, bytes: u64, kind: Kind, flags: u32) -> Reply<u64> {
        let address = if bytes == 0 { Ok(0) } else { self.hold(bytes, kind, flags) };
        self.put(pointer, *address.as_ref().unwrap_or(&0)).and(address)
    }

    fn allocate_rows(&mut self, pointer: u64, pitch_pointer: u64, width: u64, rows: u64) -> Reply {
        let pitch = width.checked_next_multiple_of(PITCH_UNIT).unwrap_or(u64::MAX);
        self.allocate_into(pointer, pitch.saturating_mul(rows), Kind::Device, 0)?;
        self.put(pitch_pointer, pitch)
    }

    pub(super) fn free(&mut self, address: u64, is_pinned: bool) -> Reply {
        if address == 0 {
            return Ok(());
        }
        let suits = |it: &Allocation| {
            self.memory.held.contains_key(&address) && (it.kind == Kind::Pinned) == is_pinned
        };
        let side = if is_pinned { "pinned" } else { "device" };
        let wrong =
            || Status::InvalidValue.because(format!("no allocation of {side} memory starts at {address:#x}"));
        let Allocation { bytes, .. } =
            self.context.allocator.holder(address).filter(suits).ok_or_else(wrong)?;
        self.inspect(address, bytes);
        if self.memory.held.remove(&address).is_some_and(|holding| holding.is_pooled) {
            self.memory.pooled[0] -= bytes;
        }
        Ok(self.context.free(address)?)
    }

    fn held(&self) -> Vec<Allocation> {
        self.memory.held.keys().filter_map(|&address| self.context.allocator.holder(address)).collect()
    }

    pub(super) fn free_all(&mut self) -> Reply {
        self.arrays.entries.clear();
        self.held().into_iter().try_for_each(|it| self.free(it.address, it.kind == Kind::Pinned))
    }

    /// Shows some memory to whoever compares runs.
    pub(super) fn inspect(&mut self, address: u64, bytes: u64) {
        if let (Some(inspect), Ok(bytes)) =
            (&mut self.hooks.inspect, self.context.allocator.bytes(address, bytes))
        {
            inspect(address, bytes);
        }
    }

    pub(super) fn inspect_all(&mut self) {
        let variables = self.context.modules.iter().flat_map(|module| module.variables());
        let held = self.held().into_iter().map(|it| (it.address, it.bytes));
        for (address, bytes) in Vec::from_iter(held.chain(variables)) {
            self.inspect(address, bytes);
        }
    }
}
