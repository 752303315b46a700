//! The described GPU as a program's queries see it. The numbers are those of `cudaDeviceAttr`.

use warpclock_gpu::Gpu;

use super::launches::DEFAULT_SHARED_BYTES;
use crate::context::{MAX_BLOCK, MAX_GRID, MAX_THREADS, capacity};

const LAST_ATTRIBUTE: u32 = 147;
/// In [`LAYOUT`], the size of the memory, which is no attribute.
const MEMORY: u32 = 1000;
/// The fields of `cudaDeviceProp` after its name and identifiers.
#[rustfmt::skip]
const LAYOUT: &[u32] = &[
    MEMORY, 8, 12, 10, 11, 1, 2, 3, 4, 5, 6, 7, 13, 9, 75, 76, 14, 51, 15, 16, 17, 18, 19, 20, // to computeMode
    21, 77, 69, 22, 23, 73, 74, 70, 71, 72, 45, 46, 24, 25, 26, 47, 48, 49, 52, 42, 43, 27, 28, 29, 53, 54, // textures
    55, 56, 57, 58, 59, 60, 61, 62, 63, 64, 65, 66, 67, 68, 30, // surfaces
    31, 32, 33, 34, 50, 35, 40, 41, 36, 37, 38, 108, 39, 78, 79, 80, 81, 82, 83, 84, 85, 86, 87, // to the FP64 ratio
    88, 89, 90, 91, 95, 96, 97, 100, 101, 106, 109, 111, 99, 112, 113, 114, 115, 116, 117, 118, 119, 121, 125, 120,
];
/// The fields that are a `size_t`.
const WIDE: [u32; 10] = [MEMORY, 8, 9, 11, 14, 30, 51, 81, 97, 111];
/// The fields that release 13 dropped.
const DROPPED: [u32; 8] = [13, 15, 17, 20, 36, 69, 87, 96];
const NAME_BYTES: usize = 256;
/// Where the first field of [`LAYOUT`] is.
const FIRST_FIELD: usize = 288;
/// The structure's size in releases 12 and 13.
const SIZES: [usize; 2] = [1032, 1008];
/// The width of the memory bus behind each slice of the L2.
const SLICE_BUS_BITS: u64 = 64;

/// An attribute's value. The features that the runtime lacks are 0.
pub fn attribute(gpu: &Gpu, number: u32) -> Option<u64> {
    let bus_bits = SLICE_BUS_BITS * u64::from(gpu.l2.slices);
    let l2_bytes = (gpu.l2.size_mib * f64::from(1 << 20)) as u64;
    Some(match number {
        1 => MAX_THREADS.into(),
        2..=4 => MAX_BLOCK[number as usize - 2].into(),
        5..=7 => MAX_GRID[number as usize - 5].into(),
        8 => gpu.most_shared_bytes().min(DEFAULT_SHARED_BYTES.into()),
        // Constant memory, a warp, a pitch, and a block's registers.
        9 => 64 << 10,
        10 => 32,
        11 => i32::MAX as u64,
        12 => gpu.sm.registers.min(64 << 10).into(),
        13 => (gpu.sm.clock_mhz * 1e3) as u64,
        16 => gpu.sm.count.into(),
        // The memory's clock, in kHz, is the one that gives the described bandwidth at double rate.
        36 => (gpu.dram.bandwidth_gb_s * 4e6 / bus_bits as f64) as u64,
        37 => bus_bits,
        38 => l2_bytes,
        39 => 32 * u64::from(gpu.sm.max_warps),
        40 => 2,
        75 => (gpu.architecture / 10).into(),
        76 => (gpu.architecture % 10).into(),
        81 => gpu.most_shared_bytes() + u64::from(gpu.l1.reserved_bytes),
        82 => gpu.sm.registers.into(),
        87 => (gpu.pipes.fp64_interval / gpu.pipes.fp32_interval) as u64,
        97 => gpu.most_shared_bytes(),
        106 => gpu.sm.max_blocks.into(),
        108 if gpu.architecture >= 80 => l2_bytes / 8 * 5,
        109 if gpu.architecture >= 80 => 128 << 20,
        111 => gpu.l1.reserved_bytes.into(),
        120 => (gpu.cluster.max_size > 1).into(),
        // The driver's attribute for tensor maps.
        127 => (gpu.architecture >= 90).into(),
        // Overlap, mapped and unified memory, concurrent kernels, priorities, the L1, managed memory,
        // preemption, cooperative launches, registered memory, pools and synchronisation domains.
        15 | 19 | 41 | 31 | 78..=80 | 83 | 89 | 90 | 95 | 99 | 113 | 115 | 126 => 1,
        // The alignments and the largest sizes of textures and surfaces.
        14 | 30 => 512,
        51 => 32,
        21 | 22 | 56 | 70 => 128 << 10,
        23 | 57 | 71 => 64 << 10,
        24..=26 | 58..=60 => 16 << 10,
        27 | 28 | 42 | 55 | 61 | 63 | 64 => 32 << 10,
        29 | 43 | 62 | 65 => 2048,
        69 => 1 << 28,
        72 => (2 << 20) - 32,
        MEMORY => capacity(gpu),
        _ if (1..=LAST_ATTRIBUTE).contains(&number) => 0,
        _ => return None,
    })
}

/// A `cudaDeviceProp`.
pub fn properties(gpu: &Gpu, release: u32) -> Vec<u8> {
    let mut bytes = Vec::from_iter(gpu.name.bytes().take(NAME_BYTES - 1));
    bytes.resize(FIRST_FIELD, 0);
    for &field in LAYOUT.iter().filter(|field| release == 12 || !DROPPED.contains(field)) {
        let (width, most) = if WIDE.contains(&field) { (8, u64::MAX) } else { (4, i32::MAX as u64) };
        bytes.resize(bytes.len().next_multiple_of(width), 0);
        bytes.extend(&attribute(gpu, field).unwrap_or(0).min(most).to_le_bytes()[..width]);
    }
    bytes.resize(SIZES[usize::from(release > 12)], 0);
    bytes
}
