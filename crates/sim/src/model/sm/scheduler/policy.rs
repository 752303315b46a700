//! A sub-core's policy: a built-in one, called directly, or a researcher's.

use warpclock_gpu::Gpu;

use super::by_age::ByAge;
use super::highest_slot::HighestSlot;
use super::round_robin::RoundRobin;
use crate::mechanism::WarpScheduler;

pub(super) enum Policy {
    HighestSlot(HighestSlot),
    ByAge(Box<ByAge>),
    RoundRobin(Box<RoundRobin>),
    Outside(Box<dyn WarpScheduler>),
}

impl Default for Policy {
    fn default() -> Self {
        Self::HighestSlot(HighestSlot::default())
    }
}

impl Policy {
    /// `place` numbers the sub-core among all of the GPU's.
    pub fn new(gpu: &Gpu, place: usize) -> Self {
        match gpu.sm.scheduler.as_str() {
            "highest-slot" => Self::HighestSlot(HighestSlot::default()),
            "oldest" => Self::ByAge(Box::new(ByAge::oldest())),
            "youngest" => Self::ByAge(Box::new(ByAge::youngest())),
            "round-robin" => Self::RoundRobin(Box::default()),
            _ => Self::Outside(gpu.outside_mechanism("sm.scheduler", place).expect("the GPU was validated")),
        }
    }
}

/// Calls a method of [`WarpScheduler`] on a [`Policy`], which may be known to be the default.
macro_rules! ask {
    ($is_default:expr, $policy:expr, $method:ident($($argument:expr),*)) => {
        match $policy {
            Policy::HighestSlot(policy) => policy.$method($($argument),*),
            _ if $is_default => unreachable!("the policy is the default"),
            Policy::ByAge(policy) => policy.$method($($argument),*),
            Policy::RoundRobin(policy) => policy.$method($($argument),*),
            Policy::Outside(policy) => policy.$method($($argument),*),
        }
    };
}

pub(super) use ask;
