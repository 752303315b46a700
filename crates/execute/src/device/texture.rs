//! Texture and surface objects, and how a texture is sampled.

use super::number::Format;

/// A view of memory as texels, with the runtime's numbers for its enumerations.
#[derive(Debug, Clone, Copy, PartialEq, Default)]
pub struct Texture {
    /// Its first texel.
    pub address: u64,
    /// Texels in each dimension, and 0 in those that it lacks. Layers are the third.
    pub size: [u32; 3],
    /// The bytes from one row to the next.
    pub pitch: u64,
    /// The bits of each channel.
    pub channel_bits: [u8; 4],
    /// A `cudaChannelFormatKind`: signed, unsigned or float.
    pub kind: u32,
    /// A `cudaTextureAddressMode` for each dimension: wrap, clamp, mirror or border.
    pub address_modes: [u32; 3],
    /// Whether it interpolates between texels.
    pub linear_filter: bool,
    /// Whether coordinates run from 0 to 1.
    pub normalized_coordinates: bool,
    /// Whether integers are read as floats from 0 or -1 to 1.
    pub normalized_read: bool,
    /// What lies outside, in border mode.
    pub border: [f32; 4],
}

/// The objects that exist.
#[derive(Debug, Default)]
pub struct Textures(Vec<Option<Texture>>);

impl Textures {
    /// Returns the object's handle.
    pub fn create(&mut self, texture: Texture) -> u64 {
        self.0.push(Some(texture));
        self.0.len() as u64
    }

    /// Returns whether there was such an object.
    pub fn destroy(&mut self, handle: u64) -> bool {
        self.0.get_mut(handle.wrapping_sub(1) as usize).and_then(Option::take).is_some()
    }

    pub(super) fn get(&self, handle: u32) -> Option<&Texture> {
        self.0.get(handle.wrapping_sub(1) as usize)?.as_ref()
    }
}

const SIGNED: u32 = 0;
const FLOAT: u32 = 2;
const WRAP: u32 = 0;
const MIRROR: u32 = 2;
const BORDER: u32 = 3;

/// An index in one dimension, `None` being the border, and its weight.
pub(super) type Tap = (Option<u32>, f32);

impl Texture {
    pub(super) fn texel_bytes(&self) -> usize {
        self.channel_bits.iter().map(|&bits| usize::from(bits.min(32)) / 8).sum()
    }

    /// The address of a byte of a row.
    pub(super) fn address_of(&self, byte: u64, y: u32, z: u32) -> u64 {
        let row = u64::from(z) * u64::from(self.size[1].max(1)) + u64::from(y);
        self.address.wrapping_add(row.wrapping_mul(self.pitch)).wrapping_add(byte)
    }

    /// The two texels that a coordinate lies between. Weights have eight bits, as in the hardware.
    pub(super) fn taps(&self, axis: usize, coordinate: f32) -> [Tap; 2] {
        let size = i64::from(self.size[axis]);
        if size == 0 {
            return [(Some(0), 1.0), (None, 0.0)];
        }
        let scaled = if self.normalized_coordinates { coordinate * size as f32 } else { coordinate };
        let steps =
            if self.linear_filter { ((scaled - 0.5) * 256.0).round() } else { scaled.floor() * 256.0 } as i64;
        let inside = |index: i64| match self.address_modes[axis] {
            BORDER => Some(index).filter(|index| (0..size).contains(index)),
            WRAP if self.normalized_coordinates => Some(index.rem_euclid(size)),
            MIRROR if self.normalized_coordinates => {
                Some(index.rem_euclid(2 * size).min((-1 - index).rem_euclid(2 * size)))
            }
            _ => Some(index.clamp(0, size - 1)),
        };
        let weight = (steps & 255) as f32 / 256.0;
        [(steps >> 8, 1.0 - weight), ((steps >> 8) + 1, weight)]
            .map(|(index, weight)| (inside(index).map(|index| index as u32), weight))
    }

    /// The four words that a texel's bytes are read as.
    pub(super) fn channels(&self, mut bytes: &[u8]) -> [u32; 4] {
        self.channel_bits.map(|bits| {
            let bits = u32::from(bits.min(32)) / 8 * 8;
            let own = bytes.split_off(..bits as usize / 8).unwrap_or_default();
            let top = own.iter().fold(0u32, |word, &byte| word >> 8 | u32::from(byte) << 24);
            let spare = (32 - bits) % 32;
            let (value, greatest) = match self.kind {
                SIGNED => ((top as i32 >> spare) as u32, u32::MAX >> spare >> 1),
                _ => (top >> spare, u32::MAX >> spare),
            };
            match self.kind {
                FLOAT if bits == 16 => (Format::F16.widen(value) as f32).to_bits(),
                FLOAT => value,
                _ if self.normalized_read => (value as i32 as f32 / greatest as f32).max(-1.0).to_bits(),
                _ => value,
            }
        })
    }
}
