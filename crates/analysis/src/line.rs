//! Reading between the points of a curve.

/// The value at `x` of the straight lines through `points`, whose x ascend. It is flat beyond them, and
/// 0 if there are none.
pub(super) fn interpolate<P>(points: &[P], place: impl Fn(&P) -> (f64, f64), x: f64) -> f64 {
    let (below, above) = points.split_at(points.partition_point(|point| place(point).0 <= x));
    match (below.last().map(&place), above.first().map(&place)) {
        (Some(low), Some(high)) => low.1 + (x - low.0) / (high.0 - low.0) * (high.1 - low.1),
        (low, high) => low.or(high).map_or(0.0, |point| point.1),
    }
}
