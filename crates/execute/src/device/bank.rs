//! Constant bank 0, which the driver fills for each launch. The offsets are read from compiled code.

use super::memory::{BANK_WINDOW, LOCAL_WINDOW, SHARED_WINDOW, WORKSPACE};
use super::{Device, Launch};

/// The stack pointer that threads start with.
pub(super) const STACK_TOP: u32 = 0xff_fdc0;
/// Shared memory that the system keeps in each block from sm_80 on: at the end, and from sm_90 at the start.
const RESERVED: u32 = 1024;
/// Shared memory is handed out in units of this many bytes.
const SHARED_UNIT: u32 = 128;

/// The bytes of a block's shared memory, and where the reserved part starts.
pub(super) fn shared_layout(launch: &Launch) -> (u32, u32) {
    let used = |least: u32| {
        let bytes =
            launch.static_shared.max(least).next_multiple_of(16).saturating_add(launch.dynamic_shared);
        bytes.min(1 << 23).next_multiple_of(SHARED_UNIT)
    };
    match launch.function.architecture() {
        ..80 => (used(0), used(0)),
        80..90 => (used(0) + RESERVED, used(0)),
        _ => (used(RESERVED), 0),
    }
}

pub(super) fn fill(device: &Device, launch: &Launch) -> Vec<u8> {
    let architecture = launch.function.architecture();
    let (start, end) =
        (launch.parameter_offset as usize, launch.parameter_offset as usize + launch.parameters.len());
    let mut bank = launch.banks[0].to_vec();
    bank.resize(bank.len().max(end).max(0x380), 0);
    bank[start..end].copy_from_slice(launch.parameters);

    let generation = [80, 90, 100].iter().filter(|&&first| architecture >= first).count();
    // Each field's offset before sm_80, on sm_8x, on sm_90 and from sm_100 on.
    let mut put = |offsets: [usize; 4], words: &[u32]| {
        if offsets[generation] != NONE {
            bank[offsets[generation]..][..4 * words.len()].copy_from_slice(bytemuck::cast_slice(words));
        }
    };
    const NONE: usize = usize::MAX;
    let long = |value: u64| [value as u32, (value >> 32) as u32];
    let (shared, reserved) = shared_layout(launch);
    put([0, 0, 0, 0x360], &launch.block);
    put([0xc, 0xc, 0xc, 0x370], &launch.grid);
    put([0x18, 0x18, 0x18, NONE], &long(SHARED_WINDOW));
    put([0x20, 0x20, 0x20, 0x2f8], &long(LOCAL_WINDOW));
    put([0x28, 0x28, 0x28, 0x37c], &[STACK_TOP]);
    put([0x2c, 0x2c, 0x2c, 0x2ac], &[launch.dynamic_shared]);
    put([0x30, 0x30, 0x30, 0x140], &long(device.launches));
    put([0x50, 0x50, 0xd0, 0x120], &long(launch.bank3_address));
    put([0x10c, 0x10c, 0x10c, 0x2d0], &[device.sm_count]);
    put([0x40, 0x40, NONE, NONE], &long(BANK_WINDOW));
    put([0x114, 0x12c, NONE, NONE], &[end as u32]);
    put(
        [NONE, NONE, 0x198, 0x348],
        &[long(BANK_WINDOW + start as u64), long(BANK_WINDOW + end as u64)].concat(),
    );
    put([NONE, 0x114, 0x114, 0x16c], &[RESERVED]);
    put([NONE, 0x120, 0x68, 0x278], &[reserved + RESERVED, reserved + RESERVED / 2]);
    put([NONE, NONE, 0x13c, 0x2bc], &[shared]);
    if launch.cooperative {
        let [low, high] = long(WORKSPACE);
        put([0x8c, 0x8c, 0x44, 0x254], &[high, low]);
    }
    let cluster = launch.cluster.unwrap_or([1; 3]);
    // A block's index times this, truncated, is its cluster's, so it must not be too small.
    let reciprocal = |size: u32| {
        let nearest = (size as f32).recip();
        if f64::from(nearest) * f64::from(size) < 1.0 { nearest.next_up() } else { nearest }.to_bits()
    };
    put([NONE, NONE, 0x140, 0x36c], &[launch.cluster.is_some().into()]);
    put([NONE, NONE, 0x144, 0x2a0], &cluster);
    put([NONE, NONE, 0x150, 0x2b0], &cluster.map(reciprocal));
    put([NONE, NONE, 0x15c, 0x2c0], &[0, 1, 2].map(|axis| launch.grid[axis] / cluster[axis]));
    put([NONE, NONE, 0x188, 0x2cc], &[cluster.iter().product()]);
    bank
}
