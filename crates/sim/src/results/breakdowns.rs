//! A kernel's traffic and cycles, each in named parts.

use serde::{Deserialize, Serialize};

use crate::breakdown;

breakdown! {
    /// L1 and shared-memory traffic.
    L1Traffic: u64 {
        /// Sectors of global loads.
        load_sectors,
        /// Those found in the L1, or on their way to it.
        load_hits,
        /// Sectors of global stores.
        store_sectors,
        /// Sectors of local loads.
        local_load_sectors,
        /// Those found in the L1, or on their way to it.
        local_load_hits,
        /// Sectors of local stores.
        local_store_sectors,
        /// Passes through the shared-memory banks.
        shared_wavefronts,
        /// Shared-memory instructions. Each takes at least one pass.
        shared_accesses,
        /// Further passes, in which warpgroup products read their operands.
        operand_wavefronts,
    }
}

breakdown! {
    /// Traffic from the SMs, as the slice that it reaches first sees it.
    L2Traffic: u64 {
        /// Sectors read.
        read_sectors,
        /// Those found in the slice, or on their way to it.
        read_hits,
        /// Sectors written.
        write_sectors,
        /// Those whose line was in the slice.
        write_hits,
        /// Sectors of atomics.
        atomic_sectors,
        /// Sectors that crossed between the partitions.
        fabric_sectors,
        /// Of `read_sectors`, those of local memory.
        local_read_sectors,
        /// Of `read_hits`, likewise.
        local_read_hits,
        /// Of `write_sectors`, likewise.
        local_write_sectors,
        /// Of `write_hits`, likewise.
        local_write_hits,
        /// Absent sectors that prefetches asked for. They are not among the reads.
        prefetched_sectors,
    }
}

breakdown! {
    /// DRAM traffic.
    DramTraffic: u64 {
        /// Sectors read.
        read_sectors,
        /// Sectors written.
        write_sectors,
        /// Accesses that had to open a row.
        #[serde(default)]
        row_opens,
        /// Requests that found their row open.
        row_hits,
        /// Times that a channel's bus turned round, between reads and writes.
        turnarounds,
    }
}

breakdown! {
    /// Each unit's share of its peak over the whole GPU while blocks run, from 0 to 1.
    PeakShares: f64 {
        /// The schedulers' issue slots.
        issue,
        /// The data banks of the L1 and shared memory.
        l1,
        /// The SMs' links to the L2, in the busier direction.
        sm_port,
        /// The GPCs' links to the L2, in the busier direction.
        gpc_port,
        /// The SMs' links to each other.
        cluster_network,
        /// The L2's slices.
        l2,
        /// The link between the L2's partitions.
        l2_fabric,
        /// DRAM's bus.
        dram,
    }
}

breakdown! {
    /// Traffic between SMs.
    NetworkTraffic: u64 {
        /// Messages sent.
        messages,
        /// The data that they carried.
        bytes,
    }
}

breakdown! {
    /// A kernel's cycles by cause, averaged over all warp schedulers. The parts sum to the cycles.
    CpiStack: f64 {
        /// Issuing instructions.
        base,
        /// Waiting for data from memory, shared memory included.
        mem_data,
        /// Waiting for room in a memory pipe.
        mem_struct,
        /// Waiting for the result of a computation.
        com_data,
        /// Waiting for a busy execution unit.
        com_struct,
        /// Branches and instruction fetch.
        control,
        /// Barriers, fences and sleeps.
        sync,
        /// No resident warp.
        idle,
        /// The kernel's launch overhead.
        launch,
    }
}

breakdown! {
    /// Cycles spent waiting for data, by the level that served it.
    MemoryStalls: f64 {
        /// Shared memory, the block's own or another's.
        shared,
        /// The constant cache.
        constant,
        /// The L1.
        l1,
        /// The L2.
        l2,
        /// DRAM.
        dram,
    }
}

breakdown! {
    /// Warp-cycles in each state, under Nsight Compute's names.
    WarpStates: u64 {
        /// Issued an instruction.
        selected,
        /// Could have issued, but another warp did.
        not_selected,
        /// Waited out a fixed latency.
        wait,
        /// Waited for global, local or texture memory, or an mbarrier.
        long_scoreboard,
        /// Waited for shared memory or another unit of variable latency.
        short_scoreboard,
        /// Waited for an execution unit.
        math_pipe_throttle,
        /// Waited while an instruction read operands that share a register bank.
        dispatch_stall,
        /// Waited for room in the queue of global and local accesses.
        lg_throttle,
        /// Waited for room in the queue of shared accesses and special functions.
        mio_throttle,
        /// Waited at a block or cluster barrier.
        barrier,
        /// Waited at a fence.
        membar,
        /// Waited for a warpgroup's matrix products.
        gmma,
        /// Waited for a branch target.
        branch_resolving,
        /// Waited for instructions to be fetched.
        no_instruction,
        /// Waited for the constant cache to fill.
        imc_miss,
        /// Had exited, with memory operations outstanding.
        drain,
        /// Slept.
        sleeping,
    }
}
