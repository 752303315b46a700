//! The one device: choosing it, asking about it, and its limits.

use super::properties::{attribute, properties};
use super::{Reply, Runtime, Stop};
use crate::process::Call;
use crate::status::Status;

/// `cudaLimit`
const STACK: u32 = 0;
const HEAP: u32 = 2;
/// Each limit until it is set. Those of the stack and the heap are the device's.
const LIMITS: [u64; 7] = [0, 1 << 20, 0, 2, 2048, 64, 0];
/// A thread's local memory cannot be larger.
const MAX_STACK_BYTES: u64 = 512 << 10;

impl Runtime<'_> {
    pub(super) fn device_call(&mut self, call: &Call) -> Reply {
        let [a, b, c, ..] = call.words;
        match call.name.as_str() {
            "cudaGetDeviceCount" | "cuDeviceGetCount" => self.put(a, 1_u32),
            "cudaGetDevice" | "cudaChooseDevice" => self.put(a, 0_u32),
            "cudaSetDevice" | "cudaInitDevice" | "cudaDeviceEnablePeerAccess" => self.check_device(a),
            "cudaDeviceCanAccessPeer" => {
                self.check_device(b).and(self.check_device(c)).and_then(|()| self.put(a, 0_u32))
            }
            "cudaGetDeviceProperties" | "cudaGetDeviceProperties_v2" => {
                self.check_device(b)?;
                self.put_bytes(a, &properties(&self.context.gpu, call.release))
            }
            "cudaDeviceGetAttribute" | "cuDeviceGetAttribute" => {
                self.check_device(c)?;
                let unknown =
                    || Status::InvalidValue.because(format!("devices have no attribute {}", b as u32));
                let value = attribute(&self.context.gpu, b as u32).ok_or_else(unknown)?;
                self.put(a, value.min(i32::MAX as u64) as u32)
            }
            "cudaDriverGetVersion" | "cudaRuntimeGetVersion" | "cuDriverGetVersion" => {
                self.put(a, 1000 * call.release)
            }
            "cudaDeviceGetPCIBusId" => {
                let text = b"0000:00:00.0\0";
                Status::InvalidValue.unless(b as u32 as usize >= text.len(), "the buffer is too short")?;
                self.put_bytes(a, text)
            }
            "cudaSetDeviceFlags" => self.keep("flags", a),
            "cudaGetDeviceFlags" => self.put_kept("flags", a, 0),
            "cudaDeviceSetCacheConfig" | "cudaThreadSetCacheConfig" => {
                self.ignore("a preference for L1 or shared memory");
                self.keep("cache", a)
            }
            "cudaDeviceGetCacheConfig" | "cudaThreadGetCacheConfig" => self.put_kept("cache", a, 0),
            "cudaDeviceSetSharedMemConfig" => self.keep("banks", a),
            "cudaDeviceGetSharedMemConfig" => self.put_kept("banks", a, 1),
            "cudaDeviceSetLimit" | "cudaThreadSetLimit" => self.set_limit(a as u32, b),
            "cudaDeviceGetLimit" | "cudaThreadGetLimit" => {
                self.limit(b as u32).and_then(|value| self.put(a, value))
            }
            "cudaProfilerStart" | "cudaProfilerStop" => {
                self.context.recording.note(
                    "cudaProfilerStart and cudaProfilerStop do not choose the launches; --kernels does"
                        .into(),
                );
                Ok(())
            }
            "cudaCtxResetPersistingL2Cache" => Ok(()),
            _ => Err(Stop::Unknown),
        }
    }

    pub(super) fn check_device(&self, number: u64) -> Reply {
        Ok(Status::InvalidDevice
            .unless(number as u32 == 0, format_args!("there is only device 0, not {}", number as i32))?)
    }

    fn keep(&mut self, setting: &'static str, value: u64) -> Reply {
        self.settings.insert((setting, 0), value);
        Ok(())
    }

    fn put_kept(&mut self, setting: &'static str, address: u64, default: u32) -> Reply {
        self.put(address, self.settings.get(&(setting, 0)).map_or(default, |&value| value as u32))
    }

    fn limit(&self, limit: u32) -> Reply<u64> {
        let unknown = || Status::UnsupportedLimit.because(format!("there is no limit {limit}"));
        Ok(match limit {
            STACK => self.context.device.stack_bytes.into(),
            HEAP => self.context.device.heap_bytes,
            _ => *self
                .settings
                .get(&("limit", limit.into()))
                .or(LIMITS.get(limit as usize))
                .ok_or_else(unknown)?,
        })
    }

    fn set_limit(&mut self, limit: u32, value: u64) -> Reply {
        self.limit(limit)?;
        match limit {
            STACK => {
                Status::InvalidValue
                    .unless(value <= MAX_STACK_BYTES, "a thread's stack has at most 512 KiB")?;
                self.context.device.stack_bytes = value.next_multiple_of(16) as u32;
            }
            HEAP => {
                Status::MemoryAllocation
                    .unless(value <= self.context.allocator.capacity, "the heap exceeds dram.size_gib")?;
                self.context.device.heap_bytes = value;
            }
            _ => drop(self.settings.insert(("limit", limit.into()), value)),
        }
        Ok(())
    }
}
