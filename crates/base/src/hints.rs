//! Small aids that suit the host's processor. They change no result.

/// Starts bringing a value into the host's cache, without waiting for it.
///
/// The state of a whole GPU is larger than a host core's cache, so each window finds most of it gone.
#[inline(always)]
pub fn prefetch<T>(value: *const T) {
    // SAFETY: the instruction is part of every x86-64, and takes any address: it never faults.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(value.cast());
    }
    // SAFETY: likewise on every 64-bit Arm.
    #[cfg(target_arch = "aarch64")]
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) value, options(nostack, readonly, preserves_flags));
    }
    let _ = value;
}

/// [`prefetch`] for all of a slice.
#[inline(always)]
pub fn prefetch_slice<T>(values: &[T]) {
    for line in 0..size_of_val(values).div_ceil(64) {
        prefetch(values.as_ptr().cast::<u8>().wrapping_add(64 * line));
    }
}

/// The positions of the set bits, from the lowest.
#[inline(always)]
pub fn bits(mask: impl Into<u64>) -> impl Iterator<Item = usize> {
    let mut mask = mask.into();
    std::iter::from_fn(move || {
        let bit = (mask != 0).then(|| mask.trailing_zeros() as usize);
        mask &= mask.wrapping_sub(1);
        bit
    })
}

/// Marks the branch that calls it as the rarer. The host then guesses, and need not wait for the condition.
#[cold]
#[inline(always)]
pub fn rarely() {}
