//! Floating-point formats narrower than a double, and rounding into them in any direction.
//!
//! An operation is done in `f64`, rounded to odd, and then narrowed, which rounds as if only once. Nothing
//! here branches on a value, so it all becomes vector instructions.

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Rounding {
    Nearest,
    Zero,
    Up,
    Down,
}

impl Rounding {
    #[inline(always)]
    pub fn to_whole(self, value: f64) -> f64 {
        let nearest = value.round_ties_even();
        let down = self == Self::Down || self == Self::Zero && value > 0.0;
        let up = self == Self::Up || self == Self::Zero && value < 0.0;
        let step =
            f64::from(u8::from(up & (nearest < value))) - f64::from(u8::from(down & (nearest > value)));
        (nearest + step).copysign(value)
    }

    /// `a + b`, rounded to odd. The direction only decides the sign of an exact zero.
    #[inline(always)]
    pub fn odd_sum(self, a: f64, b: f64) -> f64 {
        let sum = a + b;
        let from_b = sum - a;
        let error = (a - (sum - from_b)) + (b - from_b);
        let sum = if self == Self::Down { -(-a - b) } else { sum };
        to_odd(sum, error)
    }
}

/// Of `value` and its neighbour on the side of `error`, the one whose last bit is set.
#[inline(always)]
pub(super) fn to_odd(value: f64, error: f64) -> f64 {
    let inexact = error.abs() > 0.0;
    let toward_zero = inexact & ((error < 0.0) != (value < 0.0));
    f64::from_bits(value.to_bits().wrapping_sub(toward_zero.into()) | u64::from(inexact))
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Format {
    exponent: u32,
    mantissa: u32,
    /// The bits of the largest finite value.
    largest: u32,
}

#[inline(always)]
fn power_of_two(exponent: i64) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}

impl Format {
    pub const F32: Self = Self::ieee(8, 23);
    pub const TF32: Self = Self::ieee(8, 10);
    pub const F16: Self = Self::ieee(5, 10);
    pub const BF16: Self = Self::ieee(8, 7);
    pub const E5M2: Self = Self::ieee(5, 2);
    /// It has no infinity.
    pub const E4M3: Self = Self { exponent: 4, mantissa: 3, largest: 0x7e };

    const fn ieee(exponent: u32, mantissa: u32) -> Self {
        Self { exponent, mantissa, largest: (((1 << exponent) - 1) << mantissa) - 1 }
    }

    pub fn named(name: &str) -> Option<Self> {
        Some(match name {
            "F32" => Self::F32,
            "TF32" => Self::TF32,
            "F16" => Self::F16,
            "BF16" => Self::BF16,
            "E5M2" => Self::E5M2,
            "E4M3" => Self::E4M3,
            _ => return None,
        })
    }

    #[inline(always)]
    pub const fn bits(self) -> u32 {
        1 + self.exponent + self.mantissa
    }

    /// The bits of a magnitude, which are also those of the GPU's NaN.
    #[inline(always)]
    fn nan(self) -> u32 {
        u32::MAX >> (33 - self.bits())
    }

    #[inline(always)]
    fn bias(self) -> i64 {
        (1 << (self.exponent - 1)) - 1
    }

    /// The value in the low bits of a word.
    #[inline(always)]
    pub fn widen(self, bits: u32) -> f64 {
        let magnitude = bits & self.nan();
        let finite =
            f64::from_bits(u64::from(magnitude) << (52 - self.mantissa)) * power_of_two(1023 - self.bias());
        let infinite = (magnitude == self.largest + 1) & (magnitude != self.nan());
        let special = if infinite { f64::INFINITY } else { f64::NAN };
        let value = if magnitude > self.largest { special } else { finite };
        f64::from_bits(value.to_bits() | u64::from(bits >> (self.bits() - 1)) << 63)
    }

    /// With `finite`, what is too large becomes the largest value.
    #[inline(always)]
    pub fn narrow(self, value: f64, rounding: Rounding, finite: bool) -> u32 {
        let (negative, least) = (value.is_sign_negative(), 1 - self.bias());
        let exponent = ((value.abs().to_bits() >> 52) as i64 - 1023).max(least).min(self.bias() + 1);
        let units = rounding.to_whole(value * power_of_two(i64::from(self.mantissa) - exponent)).abs();
        let limit = power_of_two(i64::from(self.mantissa) + 1);
        let units = (if units < limit { units } else { limit } + power_of_two(52)).to_bits() as u32;
        let magnitude = (((exponent - least) as u32) << self.mantissa) + units;
        let away = if negative { Rounding::Down } else { Rounding::Up };
        let overflows =
            !finite & ((rounding == Rounding::Nearest) | (rounding == away) | value.is_infinite());
        let magnitude = magnitude.min(self.largest + u32::from(overflows));
        if value.is_nan() { self.nan() } else { magnitude | u32::from(negative) << (self.bits() - 1) }
    }

    /// Makes a subnormal value zero.
    #[inline(always)]
    pub fn flush(self, bits: u32) -> u32 {
        if (bits & self.nan()) >> self.mantissa == 0 { bits & !self.nan() } else { bits }
    }
}

/// Clamps to 0 to 1. NaN becomes 0.
#[inline(always)]
pub(super) fn saturate(value: f64) -> f64 {
    if value > 0.0 { value.min(1.0) } else { 0.0 }
}

/// Whether `a` is the one to keep as the lesser, or else the greater. A NaN gives way, and -0 is below +0.
#[inline(always)]
pub(super) fn prefers(a: f64, b: f64, lesser: bool) -> bool {
    let below = (a < b) | (a == b) & a.is_sign_negative();
    !a.is_nan() & (b.is_nan() | (below == lesser))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn every_small_value_survives_a_round_trip() {
        for format in [Format::F16, Format::BF16, Format::E5M2, Format::E4M3] {
            for bits in (0..1 << format.bits()).filter(|&bits| !format.widen(bits).is_nan()) {
                assert_eq!(format.narrow(format.widen(bits), Rounding::Nearest, false), bits, "{format:?}");
            }
        }
        assert_eq!(Format::E4M3.widen(0x7e), 448.0);
        assert_eq!(Format::E4M3.narrow(1e9, Rounding::Nearest, true), 0x7e);
    }

    proptest! {
        #[test]
        fn a_fused_product_is_rounded_once(a: u32, b: u32, c: u32) {
            let [x, y, z] = [a, b, c].map(|bits| Format::F32.widen(bits));
            let host = f32::from_bits(a).mul_add(f32::from_bits(b), f32::from_bits(c));
            let [nearest, down, up] = [Rounding::Nearest, Rounding::Down, Rounding::Up]
                .map(|rounding| f32::from_bits(Format::F32.narrow(rounding.odd_sum(x * y, z), rounding, false)));
            prop_assert!(host.is_nan() && nearest.is_nan() || host.to_bits() == nearest.to_bits());
            prop_assert!(host.is_nan() || (host == down || host == up) && (down == up || down.next_up() == up));
        }
    }
}
