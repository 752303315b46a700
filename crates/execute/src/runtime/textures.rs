//! Arrays, which are plain rows here, and the texture and surface objects that read them.

use super::arguments::Fields;
use super::copies::Rows;
use super::{Reply, Runtime, Stop};
use crate::context::Kind;
use crate::device::Texture;
use crate::process::Call;
use crate::status::Status;

/// A `cudaChannelFormatDesc`: the bits of four channels, and their kind.
type Format = [u32; 5];

#[derive(Clone, Copy)]
pub struct Array {
    address: u64,
    format: Format,
    /// Elements; 0 for a dimension that it lacks.
    size: [u64; 3],
}

fn element_bytes(format: Format) -> Reply<u64> {
    let bits = &format[..4];
    let is_plain = bits[0] != 0 && bits.iter().all(|bits| matches!(bits, 0 | 8 | 16 | 32)) && format[4] <= 2;
    Status::InvalidChannelDescriptor
        .unless(is_plain, "channels must be integers or floats of 8, 16 or 32 bits")?;
    Ok(u64::from(bits.iter().sum::<u32>() / 8))
}

impl Array {
    pub fn element_bytes(&self) -> u64 {
        element_bytes(self.format).unwrap_or(1)
    }

    fn rows(&self) -> Rows {
        Rows {
            address: self.address,
            pitch: self.size[0] * self.element_bytes(),
            height: self.size[1].max(1),
        }
    }
}

impl Runtime<'_> {
    pub(super) fn texture_call(&mut self, call: &Call) -> Reply {
        let [a, b, c, d, _, _, g, h, i, ..] = call.words;
        match call.name.as_str() {
            "cudaMallocArray" => self.allocate_array(a, b, [c, d, 0]),
            // The extent is passed on the stack.
            "cudaMalloc3DArray" => self.allocate_array(a, b, [g, h, i]),
            "cudaFreeArray" if a == 0 => Ok(()),
            "cudaFreeArray" => {
                let address = self.arrays.get(a)?.address;
                self.arrays.remove(a).and_then(|()| self.free(address, false))
            }
            "cudaGetChannelDesc" => {
                self.arrays.get(b).map(|array| array.format).and_then(|format| self.put(a, format))
            }
            "cudaArrayGetInfo" => {
                let Array { format, size, .. } = *self.arrays.get(d)?;
                self.offer(a, format).and(self.offer(b, size)).and(self.offer(c, 0_u32))
            }
            "cudaCreateTextureObject" | "cudaCreateSurfaceObject" => {
                let mut texture = self.fields(b, 64).and_then(|resource| self.resource(&resource))?;
                if call.name == "cudaCreateTextureObject" {
                    Status::NotSupported.unless(d == 0, "a view of a resource is not supported")?;
                    let sampling = self.fields(c, 44)?;
                    texture.address_modes = sampling.unsigneds(0);
                    texture.linear_filter = sampling.unsigned(12) != 0;
                    texture.normalized_read = sampling.unsigned(16) != 0;
                    texture.border = sampling.unsigneds(24).map(f32::from_bits);
                    texture.normalized_coordinates = sampling.unsigned(40) != 0;
                }
                let handle = self.context.device.textures.create(texture);
                self.put(a, handle)
            }
            "cudaDestroyTextureObject" | "cudaDestroySurfaceObject" => Ok(Status::InvalidValue
                .unless(a == 0 || self.context.device.textures.destroy(a), "there is no such object")?),
            _ => Err(Stop::Unknown),
        }
    }

    /// The structure is returned through a hidden first argument.
    pub(super) fn create_channel_description(&mut self, call: &Call) -> Reply<u64> {
        self.put(call.words[0], [1, 2, 3, 4, 5].map(|index| call.unsigned(index))).map(|()| call.words[0])
    }

    /// An array's rows, from a byte, row and layer on.
    pub(super) fn array_rows(&mut self, array: u64, position: [u64; 3]) -> Reply<Rows> {
        Ok(self.arrays.get(array)?.rows().from(position))
    }

    fn allocate_array(&mut self, pointer: u64, format: u64, size: [u64; 3]) -> Reply {
        let format = self.fields(format, 20)?.unsigneds(0);
        Status::InvalidValue.unless(size[0] != 0, "the array has no width")?;
        let bytes = size
            .into_iter()
            .fold(element_bytes(format)?, |bytes, length| bytes.saturating_mul(length.max(1)));
        let (address, handle) = (self.hold(bytes, Kind::Device, 0)?, self.hand_out(pointer)?);
        self.arrays.entries.insert(handle, Array { address, format, size });
        Ok(())
    }

    /// A `cudaResourceDesc`.
    fn resource(&mut self, fields: &Fields) -> Reply<Texture> {
        let (address, format, [width, height, pitch]) =
            (fields.word(8), fields.unsigneds(16), fields.words(40));
        let (Array { address, format, size }, pitch) = match fields.unsigned(0) {
            0 => self.arrays.get(address).map(|array| (*array, array.rows().pitch))?,
            2 => (Array { address, format, size: [width / element_bytes(format)?, 0, 0] }, width),
            3 => (element_bytes(format).map(|_| Array { address, format, size: [width, height, 0] })?, pitch),
            _ => return Err(Status::NotSupported.because("mipmapped arrays are not supported").into()),
        };
        self.context.allocator.check(address, 1)?;
        Ok(Texture {
            address,
            size: size.map(|length| length as u32),
            pitch,
            channel_bits: [0, 1, 2, 3].map(|channel| format[channel] as u8),
            kind: format[4],
            ..Texture::default()
        })
    }
}
