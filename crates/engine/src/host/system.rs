//! What the operating system says of CPUs, and pinning a thread to one. Only Linux has these.

use core_affinity::CoreId;

/// The CPUs of the calling thread's affinity mask.
pub(super) fn allowed_cpus() -> Vec<usize> {
    let cores = core_affinity::get_core_ids().filter(|cores| !cores.is_empty());
    cores.map_or_else(|| (0..quota()).collect(), |cores| cores.iter().map(|core| core.id).collect())
}

/// How many threads can run at once, given the affinity mask and the cgroup's CPU limit.
pub(super) fn quota() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// How many of the whole host's CPUs have nothing to run at this instant.
pub(super) fn idle_cpus() -> Option<usize> {
    let read = |path| std::fs::read_to_string(path).ok();
    let last: usize =
        read("/sys/devices/system/cpu/online")?.trim().rsplit(['-', ',']).next()?.parse().ok()?;
    let running: usize = read("/proc/loadavg")?.split([' ', '/']).nth(3)?.parse().ok()?;
    Some((last + 1).saturating_sub(running))
}

/// The calling thread's pin. Dropping it gives the thread its mask back.
#[derive(Default)]
pub(crate) struct Pin {
    cpu: Option<usize>,
    /// The thread's own mask, while it is pinned.
    mask: Option<Mask>,
}

impl Pin {
    /// Keeps the thread on one CPU, or with `None` lets it go. If the system refuses, the thread floats.
    pub fn set(&mut self, cpu: Option<usize>) {
        if std::mem::replace(&mut self.cpu, cpu) == cpu {
            return;
        }
        if let Some(id) = cpu {
            self.mask = self.mask.take().or_else(Mask::current);
            if self.mask.is_some() {
                core_affinity::set_for_current(CoreId { id });
            }
        } else if let Some(mask) = self.mask.take() {
            mask.restore();
        }
    }
}

impl Drop for Pin {
    fn drop(&mut self) {
        self.set(None);
    }
}

use os::Mask;
pub(super) use os::current_cpu;

#[cfg(target_os = "linux")]
mod os {
    use rustix::thread::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};

    pub struct Mask(CpuSet);

    impl Mask {
        pub fn current() -> Option<Self> {
            sched_getaffinity(None).ok().map(Self)
        }

        pub fn restore(self) {
            // It fails only if the cgroup has lost all those CPUs, and then the system has moved the thread.
            let _ = sched_setaffinity(None, &self.0);
        }
    }

    pub fn current_cpu() -> Option<usize> {
        Some(sched_getcpu())
    }
}

#[cfg(not(target_os = "linux"))]
mod os {
    pub enum Mask {}

    impl Mask {
        pub fn current() -> Option<Self> {
            None
        }

        pub fn restore(self) {}
    }

    pub fn current_cpu() -> Option<usize> {
        None
    }
}
