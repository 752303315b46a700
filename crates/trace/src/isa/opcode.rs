//! The text of an opcode: a mnemonic, then suffixes after dots.

/// An opcode as a trace or a listing spells it, such as `LDG.E.128.CONSTANT`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Opcode<'a>(pub &'a str);

/// The type of a matrix product's factors.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    /// Double precision.
    Fp64,
    /// TensorFloat-32.
    Tf32,
    /// FP16 or BF16.
    Fp16,
    /// FP8, or a narrower type in a byte of its own.
    Fp8,
    /// Packed FP4.
    Fp4,
    /// 8-bit integers.
    Int8,
    /// 4-bit integers.
    Int4,
    /// Single bits.
    Binary,
}

impl Format {
    /// The K of a dense asynchronous product, whose rows are 32 bytes long.
    pub fn depth(self) -> u32 {
        match self {
            Self::Fp64 => 4,
            Self::Tf32 => 8,
            Self::Fp16 => 16,
            Self::Fp8 | Self::Int8 => 32,
            Self::Fp4 | Self::Int4 => 64,
            Self::Binary => 256,
        }
    }
}

impl<'a> Opcode<'a> {
    /// The part before the first dot.
    pub fn mnemonic(self) -> &'a str {
        // The parts are so short that a search for a pattern would take longer to set up.
        &self.0[..self.0.bytes().position(|byte| byte == b'.').unwrap_or(self.0.len())]
    }

    /// The parts after it.
    pub fn suffixes(self) -> impl Iterator<Item = &'a str> {
        let mut rest = self.0;
        std::iter::from_fn(move || {
            rest = rest[Self(rest).mnemonic().len()..].strip_prefix('.')?;
            Some(Self(rest).mnemonic())
        })
    }

    /// Whether it has this suffix.
    pub fn has(self, suffix: &str) -> bool {
        self.suffixes().any(|found| found == suffix)
    }

    /// Whether it has one of these suffixes.
    pub fn has_any(self, suffixes: &[&str]) -> bool {
        self.suffixes().any(|found| suffixes.contains(&found))
    }

    /// Whether lanes that diverged may rejoin at it.
    pub fn converges(self) -> bool {
        matches!(self.mnemonic(), "BSYNC" | "SYNC")
    }

    /// Whether it loads from constant memory, into registers of either kind.
    pub fn loads_constant(self) -> bool {
        matches!(self.mnemonic(), "LDC" | "ULDC" | "LDCU")
    }

    /// Whether it needs all 64 bits of an integer product, which takes the multiplier twice.
    pub fn is_wide_product(self) -> bool {
        self.mnemonic() == "IMAD" && self.has_any(&["WIDE", "HI"])
    }

    /// Bytes that each lane of a load or store moves. A lane of `LDSM` or `STSM` names a whole row.
    pub fn access_bytes(self) -> u8 {
        if self.matrices().is_some() {
            return 16;
        }
        let bytes = |suffix| match suffix {
            "8" | "U8" | "S8" => Some(1),
            "16" | "U16" | "S16" => Some(2),
            "64" | "U64" | "S64" | "F64" | "F32x2" | "F16x4" | "BF16x4" => Some(8),
            "128" | "F32x4" | "F16x8" | "BF16x8" => Some(16),
            "256" => Some(32),
            _ => None,
        };
        self.suffixes().find_map(bytes).unwrap_or(4)
    }

    /// For `LDSM` and `STSM`, the 8-row matrices moved: 1, 2 or 4.
    pub fn matrices(self) -> Option<u8> {
        let count = || match self.suffixes().last() {
            Some("4") => 4,
            Some("2") => 2,
            _ => 1,
        };
        matches!(self.mnemonic(), "LDSM" | "STSM").then(count)
    }

    /// The type of a matrix product's factors.
    pub fn product_format(self) -> Format {
        match self.mnemonic().trim_start_matches("UTC").bytes().next() {
            Some(b'D') => Format::Fp64,
            Some(b'B') => Format::Binary,
            Some(b'O') => Format::Fp4,
            Some(b'Q') => Format::Fp8,
            Some(b'I') if self.has_any(&["S4", "U4"]) => Format::Int4,
            Some(b'I') => Format::Int8,
            _ if self.has("TF32") => Format::Tf32,
            _ => Format::Fp16,
        }
    }

    /// Whether a matrix product sums in FP32. That type comes first.
    pub fn has_fp32_sums(self) -> bool {
        self.suffixes().find(|suffix| matches!(*suffix, "F16" | "F32")) == Some("F32")
    }

    /// The arithmetic operations of one lane. A fused multiply-add is two, and so is a packed pair.
    pub fn operations(self) -> u32 {
        let name = self.mnemonic().trim_end_matches("32I").trim_end_matches('_');
        let is_move = name == "IMAD" && self.has_any(&["MOV", "SHL", "IADD"]);
        let fused = name.contains("FMA") || name.contains("MAD") && !is_move;
        match name {
            "IDP" | "IDP4A" => {
                if self.has("2A") {
                    4
                } else {
                    8
                }
            }
            _ => (1 + u32::from(fused)) * (1 + u32::from(name.ends_with('2'))),
        }
    }

    /// Whether it is one of Blackwell's `UTC*MMA`, which one thread issues for all of an SM's tensor cores.
    pub fn is_tensor_memory_product(self) -> bool {
        self.0.starts_with("UTC") && self.mnemonic().ends_with("MMA")
    }

    /// M, N and K of one SM's part of such a product. Without a shape it is the commonest, 128×128.
    pub fn tile(self) -> [u32; 3] {
        let sms = 1 + u32::from(self.has("2CTA"));
        let [m, n, k] = self.matrix_shape().unwrap_or([128 * sms, 128, self.product_format().depth()]);
        [m / sms, n, k]
    }

    /// M, N and K of a matrix product, from a suffix such as `16816` or `64x128x16`.
    pub fn matrix_shape(self) -> Option<[u32; 3]> {
        self.suffixes().find_map(|suffix| {
            if let Some((m, rest)) = suffix.split_once('x') {
                let (n, k) = rest.split_once('x')?;
                return Some([m, n, k].map(|size| size.parse::<u8>().map_or(256, u32::from)));
            }
            let (m, k) = [(16, "168"), (8, "88")]
                .into_iter()
                .find_map(|(m, prefix)| Some((m, suffix.strip_prefix(prefix)?)))?;
            Some([m, 8, k.parse::<u16>().ok()?.into()])
        })
    }
}
