//! Placing numbers in small tables.

/// Fibonacci hashing. Neighbouring numbers differ most in the upper bits of the result.
#[inline(always)]
pub fn fibonacci(number: u64) -> u64 {
    number.wrapping_mul(0x9e37_79b9_7f4a_7c15)
}
