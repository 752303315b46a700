//! What a trace says between its instructions.

/// A block's place in its cluster.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub struct Membership {
    /// In three dimensions.
    pub position: [u32; 3],
    /// As one number.
    pub rank: u32,
}

/// Anything in a trace that is not an instruction.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Mark {
    /// In a grouped trace, a block begins.
    BeginBlock,
    /// Its position in the grid.
    Block([u32; 3]),
    /// Its position in its cluster.
    ClusterPosition([u32; 3]),
    /// Its rank in its cluster.
    ClusterRank(u32),
    /// One of its warps begins.
    Warp(u32),
    /// How many lines the warp has.
    Length(u64),
    /// The block ends.
    EndBlock,
    /// In a raw trace, whose instructions follow.
    Switch {
        /// The block's position in the grid.
        block: [u32; 3],
        /// The warp's number in the block.
        warp: u32,
        /// Where the trace tells it.
        cluster: Option<Membership>,
    },
    /// In a raw trace, this block has no more instructions.
    Retire([u32; 3]),
    /// The tracer's mark before the rounds that it kept of a polling loop.
    ReplayStart,
    /// Its mark after them.
    ReplayEnd,
}
