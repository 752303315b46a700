//! How times that can overlap combine. The constants say how far they add up instead, and were fitted
//! to the simulator over the corpus: `docs/predict.md` says how.

/// The units of an SM, which a kernel's phases use in turn.
pub(super) const SM_UNITS: f64 = 0.42;
/// The stages of the memory system, which a request passes as a pipeline.
pub(super) const MEMORY_UNITS: f64 = 0.18;
/// A block's latency and its SM's load: in the first wave, in a later one, and in a stream of blocks.
pub(super) const FIRST_SM: f64 = 0.2;
pub(super) const LATER_SM: f64 = 0.4;
pub(super) const STREAM_SM: f64 = 0.42;

/// The SMs' time and the memory system's load: in the first wave, whose blocks ask at once, and later.
pub(super) const FIRST_MEMORY: f64 = 0.27;
pub(super) const LATER_MEMORY: f64 = 0.06;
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
