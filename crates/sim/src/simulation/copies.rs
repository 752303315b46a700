//! Copies and fills: how long they take, and on which engine.

use super::timeline::{Time, time_of};
use crate::results::CopyKind;
use warpclock_gpu::Gpu;
use warpclock_trace::Command;

/// The copy engines, each as the time from which it is free.
#[derive(Debug, Default)]
pub(super) struct CopyEngines([Time; 3]);

/// A copy with its place in time.
pub(super) struct Transfer {
    pub kind: CopyKind,
    pub bytes: u64,
    pub start: Time,
    pub end: Time,
}

impl CopyEngines {
    /// Queues a copy that is ready at `now` behind the others of its direction. `None` for other commands.
    pub fn queue(&mut self, gpu: &Gpu, command: Command, now: Time) -> Option<Transfer> {
        let over_link = |bytes: u64| gpu.link.latency_ns + bytes as f64 / gpu.link.bandwidth_gb_s;
        let in_dram =
            |bytes: u64, passes: f64| gpu.launch.kernel_ns + passes * bytes as f64 / gpu.dram.bandwidth_gb_s;
        let (kind, engine, bytes, nanoseconds) = match command {
            Command::Copy { bytes, .. } => (CopyKind::ToDevice, 0, bytes, over_link(bytes)),
            Command::CopyBack { bytes, .. } => (CopyKind::ToHost, 1, bytes, over_link(bytes)),
            Command::CopyWithin { bytes, .. } => (CopyKind::WithinDevice, 2, bytes, in_dram(bytes, 2.0)),
            Command::Fill { bytes, .. } => (CopyKind::Fill, 2, bytes, in_dram(bytes, 1.0)),
            _ => return None,
        };
        let free = &mut self.0[engine % gpu.link.copy_engines as usize];
        let start = now.max(*free);
        *free = start.saturating_add(time_of(nanoseconds));
        Some(Transfer { kind, bytes, start, end: *free })
    }
}
