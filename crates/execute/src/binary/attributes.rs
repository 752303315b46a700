//! The `.nv.info` sections of a cubin, which say what a launch of each kernel needs.

use super::number;

const MAX_THREADS: u8 = 0x05;
const PARAM_CBANK: u8 = 0x0a;
const REQNTID: u8 = 0x10;
const MIN_STACK_SIZE: u8 = 0x12;
const KPARAM_INFO: u8 = 0x17;
const REGCOUNT: u8 = 0x2f;
const CTA_PER_CLUSTER: u8 = 0x3d;
const EXPLICIT_CLUSTER: u8 = 0x3e;
const KPARAM_INFO_V2: u8 = 0x45;
/// The format of a record that a value of some length follows.
const SIZED: u8 = 4;

/// Where one parameter lies among its kernel's.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Parameter {
    /// From the first.
    pub offset: usize,
    /// Its size.
    pub bytes: usize,
}

/// What a cubin says of one kernel.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct KernelInfo {
    /// Its mangled name.
    pub name: String,
    /// Its parameters, in order.
    pub parameters: Vec<Parameter>,
    /// Registers per thread.
    pub registers: u32,
    /// Its own shared memory, with the system's part where the compiler lays that out.
    pub shared_bytes: u32,
    /// A thread's stack, without recursion.
    pub stack_bytes: u32,
    /// The largest block, from `__launch_bounds__`.
    pub max_threads: Option<u32>,
    /// The cluster, from `__cluster_dims__`.
    pub cluster: Option<[u32; 3]>,
    /// Whether a launch must have a cluster.
    pub needs_cluster: bool,
    pub(crate) symbol: usize,
    /// Where the parameters start in constant bank 0.
    pub(crate) parameter_offset: u32,
    /// The sections of constant banks 0 and 2.
    pub(crate) banks: [Option<usize>; 2],
    /// Whether its instructions have addresses to be filled in, as with `-rdc=true`.
    pub(crate) is_relocatable: bool,
}

/// Each record's attribute and value.
pub(super) fn records(mut bytes: &[u8]) -> Option<Vec<(u8, &[u8])>> {
    let mut records = Vec::new();
    while let Some((&[format, attribute, low, high], rest)) = bytes.split_first_chunk() {
        let length = if format == SIZED { u16::from_le_bytes([low, high]).into() } else { 0 };
        let value;
        (value, bytes) = rest.split_at_checked(length)?;
        records.push((attribute, value));
    }
    Some(records)
}

fn dimensions(value: &[u8]) -> Option<[u32; 3]> {
    Some([number::<4>(value, 0)?, number::<4>(value, 4)?, number::<4>(value, 8)?].map(|size| size as u32))
}

impl KernelInfo {
    /// The size of all its parameters, packed.
    pub fn parameter_bytes(&self) -> usize {
        self.parameters.iter().map(|parameter| parameter.offset + parameter.bytes).max().unwrap_or(0)
    }

    /// Takes a record of the cubin's own section, whose value starts with this kernel's symbol.
    pub(super) fn take_shared(&mut self, attribute: u8, value: &[u8]) -> Option<()> {
        match attribute {
            REGCOUNT => self.registers = number::<4>(value, 4)? as u32,
            MIN_STACK_SIZE => self.stack_bytes = number::<4>(value, 4)? as u32,
            _ => {}
        }
        Some(())
    }

    /// Takes the kernel's own section.
    pub(super) fn take_own(&mut self, section: &[u8]) -> Option<()> {
        let mut parameters = Vec::new();
        for (attribute, value) in records(section)? {
            match attribute {
                KPARAM_INFO | KPARAM_INFO_V2 => {
                    let bytes = match attribute {
                        KPARAM_INFO => number::<4>(value, 8)? >> 18,
                        _ => number::<2>(value, 8)?,
                    };
                    let parameter =
                        Parameter { offset: number::<2>(value, 6)? as usize, bytes: bytes as usize };
                    parameters.push((number::<2>(value, 4)?, parameter));
                }
                PARAM_CBANK => self.parameter_offset = number::<2>(value, 4)? as u32,
                MAX_THREADS | REQNTID => {
                    self.max_threads = Some(dimensions(value)?.into_iter().fold(1, u32::saturating_mul));
                }
                CTA_PER_CLUSTER => self.cluster = Some(dimensions(value)?),
                EXPLICIT_CLUSTER => self.needs_cluster = true,
                _ => {}
            }
        }
        parameters.sort_by_key(|&(ordinal, _)| ordinal);
        self.parameters = parameters.into_iter().map(|(_, parameter)| parameter).collect();
        Some(())
    }
}
