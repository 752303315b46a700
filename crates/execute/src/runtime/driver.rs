//! The few calls of the driver API that programs of the runtime API need, above all for tensor maps.

use warpclock_base::Error;

use super::arguments::check_pointer;
use super::{Reply, Runtime, Stop, unsupported};
use crate::device::TensorMap;
use crate::process::{Call, STATIC_RUNTIME};
use crate::status::{Status, describe};

const MAX_RANK: usize = 5;

impl Runtime<'_> {
    pub(super) fn driver_call(&mut self, call: &Call) -> Reply {
        let [a, b, _, d, e, ..] = call.words;
        match call.name.as_str() {
            "cudaGetDriverEntryPoint" => self.entry_point(a, b, d),
            "cudaGetDriverEntryPointByVersion" => self.entry_point(a, b, e),
            "cuGetProcAddress" | "cuGetProcAddress_v2"
                if self.guest.read_text(a)?.starts_with("cuTensorMap") =>
            {
                self.entry_point(a, b, if call.name.ends_with("_v2") { e } else { 0 })
            }
            "cuGetProcAddress" | "cuGetProcAddress_v2" | "cuGetExportTable" => {
                Err(Error::invalid(format!("in the program or one of its libraries, {STATIC_RUNTIME}"))
                    .into())
            }
            "cuInit" => Ok(()),
            "cuDeviceGet" => self.check_device(b).and_then(|()| self.put(a, 0_u32)),
            "cuGetErrorName" => self.text(describe(a as u32)[0]).and_then(|text| self.put(b, text)),
            "cuGetErrorString" => self.text(describe(a as u32)[1]).and_then(|text| self.put(b, text)),
            "cuTensorMapEncodeTiled" => self.encode_tensor_map(call),
            _ => Err(Stop::Unknown),
        }
    }

    fn entry_point(&mut self, name: u64, pointer: u64, status: u64) -> Reply {
        check_pointer(name)?;
        match self.guest.find(name)? {
            0 => Err(unsupported(&self.guest.read_text(name)?).into()),
            function => self.put(pointer, function).and_then(|()| self.offer(status, 0_u32)),
        }
    }

    fn encode_tensor_map(&mut self, call: &Call) -> Reply {
        let [map, _, _, address, dims, strides, box_dims, element_strides, ..] = call.words;
        let rank = call.unsigned(2) as usize;
        Status::InvalidValue.unless(
            (1..=MAX_RANK).contains(&rank),
            format_args!("a tensor has 1 to 5 dimensions, not {rank}"),
        )?;
        let encoded = TensorMap {
            data_type: call.unsigned(1),
            rank: rank as u32,
            address,
            dims: self.fields(dims, 8 * rank)?.words(0),
            strides: self.fields(strides, 8 * (rank - 1))?.words(0),
            box_dims: self.fields(box_dims, 4 * rank)?.unsigneds(0),
            element_strides: self.fields(element_strides, 4 * rank)?.unsigneds(0),
            interleave: call.unsigned(8),
            swizzle: call.unsigned(9),
            oob_fill: call.unsigned(11),
        }
        .encode();
        self.put_bytes(map, &encoded.map_err(|reason| Status::InvalidValue.because(reason))?)
    }
}
