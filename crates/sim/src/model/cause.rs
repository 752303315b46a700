//! Why a warp waits, and where each reason is reported.

use crate::results::{CpiStack, MemoryStalls, WarpStates};

macro_rules! causes {
    ($($(#[$doc:meta])* $name:ident => $state:ident $(, $component:ident $(, $level:ident)?)?;)*) => {
        #[derive(Debug, Clone, Copy, PartialEq, Eq)]
        #[repr(u8)]
        pub(crate) enum Cause { $($(#[$doc])* $name,)* }

        impl Cause {
            pub const ALL: &[Self] = &[$(Self::$name),*];

            pub fn state(self, states: &mut WarpStates) -> &mut u64 {
                match self { $(Self::$name => &mut states.$state,)* }
            }

            /// `None` for a warp that waits only because its scheduler is busy.
            pub fn component(self, stack: &mut CpiStack) -> Option<&mut f64> {
                match self { $(Self::$name => None $(.or(Some(&mut stack.$component)))?,)* }
            }

            pub fn level(self, levels: &mut MemoryStalls) -> Option<&mut f64> {
                match self { $(Self::$name => None $($(.or(Some(&mut levels.$level)))?)?,)* }
            }
        }
    };
}

causes! {
    /// The stall count of the instruction before.
    Wait => wait, com_data;
    NotSelected => not_selected;
    /// A fixed-latency pipe is busy.
    Pipe => math_pipe_throttle, com_struct;
    /// A variable-latency unit's queue is full.
    UnitQueue => mio_throttle, com_struct;
    SharedQueue => mio_throttle, mem_struct;
    GlobalQueue => lg_throttle, mem_struct;
    /// A variable-latency computation.
    Unit => short_scoreboard, com_data;
    Shared => short_scoreboard, mem_data, shared;
    /// Another block's shared memory.
    Remote => long_scoreboard, mem_data, shared;
    Constant => short_scoreboard, mem_data, constant;
    ConstantMiss => imc_miss, mem_data, constant;
    L1 => long_scoreboard, mem_data, l1;
    L2 => long_scoreboard, mem_data, l2;
    Dram => long_scoreboard, mem_data, dram;
    /// Data that another request was already bringing from DRAM.
    Joined => long_scoreboard, mem_data, dram;
    /// A queued access has not yet read its registers.
    GlobalSources => long_scoreboard, mem_struct;
    SharedSources => short_scoreboard, mem_struct;
    /// An mbarrier phase that an arrival completed. One that data completed is blamed on its level.
    Mbarrier => long_scoreboard, sync;
    Barrier => barrier, sync;
    /// A flag in global memory that is polled.
    Flag => long_scoreboard, sync;
    Fence => membar, sync;
    Sleep => sleeping, sync;
    /// The other warps of a warpgroup, its products, and room in front of the tensor core. The states
    /// are those that the hardware reports.
    Warpgroup => gmma, sync;
    Product => barrier, com_data;
    ProductQueue => mio_throttle, com_struct;
    Branch => branch_resolving, control;
    Fetch => no_instruction, control;
    Drain => drain, mem_struct;
}
