//! The 128 bytes that describe a tensor to the TMA unit.
//!
//! The fields are where compiled `tensormap.replace` instructions put them, so a kernel can edit a map or
//! make its own.

/// The arguments of `cuTensorMapEncodeTiled`, with the driver's numbers for its enumerations.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub struct TensorMap {
    /// A `CUtensorMapDataType`.
    pub data_type: u32,
    /// How many dimensions it has.
    pub rank: u32,
    /// Its first element.
    pub address: u64,
    /// Its size in elements, innermost first.
    pub dims: [u64; 5],
    /// The bytes from one index to the next, from the second dimension on.
    pub strides: [u64; 4],
    /// The size of the box that one copy moves.
    pub box_dims: [u32; 5],
    /// The step between the elements that are copied.
    pub element_strides: [u32; 5],
    /// A `CUtensorMapInterleave`.
    pub interleave: u32,
    /// A `CUtensorMapSwizzle`: 1, 2 and 3 swizzle rows of 32, 64 and 128 bytes.
    pub swizzle: u32,
    /// 1 if what is out of bounds reads as NaN, and 0 if as zero.
    pub oob_fill: u32,
}

/// By the driver's number: the hardware's, the size in bytes, and the name in an opcode.
const TYPES: [(u32, u32, &str); 13] = [
    (0, 1, "U8"),
    (1, 2, "U16"),
    (2, 4, "U32"),
    (3, 4, "S32"),
    (4, 8, "U64"),
    (5, 8, "S64"),
    (6, 2, "F16"),
    (7, 4, "F32"),
    (9, 8, "F64"),
    (10, 2, "BF16"),
    (8, 4, "F32"),
    (7, 4, "F32"),
    (8, 4, "F32"),
];

impl TensorMap {
    pub(super) fn element_bytes(&self) -> u32 {
        TYPES[self.data_type as usize].1
    }

    pub(super) fn type_name(&self) -> &'static str {
        TYPES[self.data_type as usize].2
    }

    fn check(&self) -> Result<(), String> {
        let require =
            |holds: bool, rule: &str| holds.then_some(()).ok_or_else(|| format!("a tensor map {rule}"));
        let rank = self.rank as usize;
        require((self.data_type as usize) < TYPES.len(), "of packed 4- or 6-bit elements is not supported")?;
        require(self.interleave == 0, "with an interleaved layout is not supported")?;
        require(self.swizzle <= 3, "with a swizzle of wider atoms is not supported")?;
        require((1..=5).contains(&rank), "must have 1 to 5 dimensions")?;
        require(self.address.is_multiple_of(16), "must start at a multiple of 16 bytes")?;
        require(
            self.dims[..rank].iter().all(|size| (1..=1 << 32).contains(size)),
            "must have sizes of 1 to 2^32",
        )?;
        let fits = |stride: &u64| stride.is_multiple_of(16) && stride >> 40 == 0;
        require(
            self.strides[..rank - 1].iter().all(fits),
            "must have strides that are multiples of 16 below 2^40",
        )?;
        require(
            self.box_dims[..rank].iter().all(|size| (1..=256).contains(size)),
            "must have box sizes of 1 to 256",
        )?;
        require(
            self.element_strides[..rank].iter().all(|step| (1..=8).contains(step)),
            "must have steps of 1 to 8",
        )?;
        let row = self.box_dims[0] * self.element_bytes();
        require(row.is_multiple_of(16), "must have box rows that are multiples of 16 bytes")?;
        require(
            self.swizzle == 0 || row <= 16 << self.swizzle,
            "must have box rows no longer than its swizzle",
        )?;
        require(self.oob_fill <= u32::from(self.data_type >= 6), "can fill only floats with NaN")
    }

    /// The bytes, or the rule that it breaks.
    pub fn encode(&self) -> Result<[u8; 128], String> {
        self.check()?;
        let mut words = [0u32; 32];
        (words[0], words[1]) = (self.address as u32, (self.address >> 32) as u32);
        words[2] = (self.rank - 1) << 4
            | TYPES[self.data_type as usize].0 << 7
            | self.swizzle << 13
            | self.oob_fill << 15;
        let mut boxes = 0;
        for axis in 0..self.rank as usize {
            words[8 + axis] = (self.dims[axis] - 1) as u32;
            boxes |= u64::from(self.element_strides[axis] - 1) << (3 * axis)
                | u64::from(self.box_dims[axis] - 1) << (24 + 8 * axis);
        }
        for (axis, stride) in self.strides[..self.rank as usize - 1].iter().enumerate() {
            words[3 + axis] = (stride >> 4) as u32;
            words[7] |= ((stride >> 36) as u32) << (4 * axis);
        }
        (words[13], words[14]) = (boxes as u32, (boxes >> 32) as u32);
        Ok(bytemuck::cast(words))
    }

    pub(super) fn decode(bytes: [u8; 128]) -> Result<Self, String> {
        let words: [u32; 32] = bytemuck::cast(bytes);
        let long = |word: usize| u64::from(words[word + 1]) << 32 | u64::from(words[word]);
        let map = Self {
            data_type: TYPES.iter().position(|kind| kind.0 == words[2] >> 7 & 15).unwrap_or(TYPES.len())
                as u32,
            rank: (words[2] >> 4 & 7) + 1,
            address: long(0),
            dims: std::array::from_fn(|axis| u64::from(words[8 + axis]) + 1),
            strides: std::array::from_fn(|axis| {
                u64::from(words[7] >> (4 * axis) & 15) << 36 | u64::from(words[3 + axis]) << 4
            }),
            box_dims: std::array::from_fn(|axis| (long(13) >> (24 + 8 * axis) & 255) as u32 + 1),
            element_strides: std::array::from_fn(|axis| (words[13] >> (3 * axis) & 7) + 1),
            interleave: words[2] >> 11 & 3,
            swizzle: words[2] >> 13 & 3,
            oob_fill: words[2] >> 15 & 1,
        };
        map.check().map(|()| map)
    }
}

/// Where a byte of shared memory really is, if rows of `16 << bits` bytes are swizzled.
#[inline(always)]
pub(super) fn swizzled(address: u32, bits: u32, first_row: u32) -> u32 {
    address ^ ((address >> 7).wrapping_sub(first_row) & ((1 << bits) - 1)) << 4
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_map_keeps_every_field_and_a_bad_one_names_its_fault() {
        let map = TensorMap {
            data_type: 9,
            rank: 5,
            address: 0x7f12_3456_7890,
            dims: [1 << 32, 2, 3, 4, 5],
            strides: [16, 1 << 39, 48, 0xff_ffff_fff0],
            box_dims: [64, 256, 1, 2, 3],
            element_strides: [1, 8, 2, 3, 4],
            interleave: 0,
            swizzle: 3,
            oob_fill: 1,
        };
        assert_eq!(TensorMap::decode(map.encode().unwrap()), Ok(map));
        assert!(TensorMap { swizzle: 2, ..map }.encode().unwrap_err().contains("no longer than its swizzle"));
    }
}
