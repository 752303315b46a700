//! Limits on traces, each far above anything real. Input past one is refused at once.

/// Blocks in a grid.
pub const GRID_BLOCKS: u64 = 1 << 40;
/// Threads in a block, as on every CUDA GPU.
pub const BLOCK_THREADS: u64 = 1024;
/// Blocks in a cluster, as on every CUDA GPU.
pub const CLUSTER_BLOCKS: u64 = 16;
/// Bytes in a line of text. The longest real ones list each element of a bulk copy, in 4 MiB.
pub const LINE_BYTES: usize = 16 << 20;
/// Bytes in a chunk of a `.wct` or a `.tracez`, once decompressed.
pub const CHUNK_BYTES: usize = 64 << 20;
/// Static instructions that one kernel executes.
pub const STATIC_INSTRUCTIONS: usize = 1 << 21;
/// Different instructions at one pc, which only calls into other functions bring about.
pub const INSTRUCTIONS_PER_PC: usize = 1024;
/// Copies and launches in a trace.
pub const COMMANDS: usize = 1 << 21;
/// Accesses to flags in global memory that are followed in one kernel. With more, a note says that none is.
pub const FLAG_ACCESSES: usize = 1 << 21;
