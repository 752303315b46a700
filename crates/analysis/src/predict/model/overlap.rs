//! How times that can overlap combine. The constants say how far they add up instead, and were fitted
//! to the simulator over the corpus: `docs/predict.md` says how.

/// The units of a sub-core, which a kernel's phases use in turn; those that an SM has one of; and the two groups.
pub(super) const SUB_CORE_UNITS: f64 = 0.45;
pub(super) const SHARED_UNITS: f64 = 0.36;
pub(super) const SM_UNITS: f64 = 0.35;
/// The stages of the memory system, which a request passes as a pipeline.
pub(super) const MEMORY_UNITS: f64 = 0.21;
/// A block's time inside the SM, and its own load on that.
pub(super) const OWN_SM: f64 = 0.61;
/// A block's latency and its SM's load: in the first wave, in a later one, and in a stream of blocks.
pub(super) const FIRST_SM: f64 = 0.34;
pub(super) const LATER_SM: f64 = 0.47;
pub(super) const STREAM_SM: f64 = 0.12;

/// The SMs' time and the memory system's load: in the first wave, whose blocks ask at once, and later.
pub(super) const FIRST_MEMORY: f64 = 0.19;
pub(super) const LATER_MEMORY: f64 = 0.17;
/// The load on the way to the L2, and DRAM's.
pub(super) const LEVELS: f64 = 0.11;
/// Limits on the kernel as a whole.
pub(super) const KERNEL: f64 = 0.04;

/// The time that several things take together. With `serial` at 1 it is their sum, and towards 0 it is
/// the longest: their norm of order 1 / `serial`.
pub(super) fn overlap<const N: usize>(serial: f64, times: [f64; N]) -> f64 {
    let longest = times.into_iter().fold(0.0, f64::max);
    let term = |time: f64| if time == longest { 1.0 } else { (time / longest).powf(1.0 / serial) };
    longest * times.into_iter().filter(|&time| time > 0.0).map(term).sum::<f64>().powf(serial)
}

/// The time that makes `whole` together with `part`, or 0 if that is already as long.
pub(super) fn remainder(serial: f64, whole: f64, part: f64) -> f64 {
    whole * (1.0 - (part / whole).powf(1.0 / serial)).max(0.0).powf(serial)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_combine_between_the_longest_and_the_sum() {
        assert_eq!([overlap(1.0, [3.0, 4.0]), overlap(0.5, [3.0, 4.0])], [7.0, 5.0]);
        assert_eq!([overlap(0.001, [3.0, 4.0]), overlap(0.5, [0.0, 0.0])], [4.0, 0.0]);
        assert!((remainder(0.5, 5.0, 4.0) - 3.0).abs() < 1e-9);
        assert_eq!(remainder(0.5, 5.0, 6.0), 0.0);
    }
}
