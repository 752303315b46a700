//! Numbers as people read them.

/// A whole number with its thousands separated: `1,234,567`.
pub fn count(number: u64) -> String {
    indicatif::HumanCount(number).to_string()
}

/// A number with its noun: `1 kernel`, `1,200 kernels`.
pub fn counted(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", count(number), if number == 1 { "" } else { "s" })
}

/// `part` of `whole` as a percentage, or a dash if there is no whole.
pub fn percent(part: f64, whole: f64) -> String {
    if whole > 0.0 { format!("{:.1}%", 100.0 * part / whole) } else { "-".into() }
}

/// A time in the unit that suits it: `12.3 µs`.
pub fn duration(seconds: f64) -> String {
    let units = [(1.0, "s"), (1e-3, "ms"), (1e-6, "µs")];
    let (size, unit) = units.into_iter().find(|unit| seconds >= unit.0).unwrap_or((1e-9, "ns"));
    let value = seconds / size;
    let decimals = usize::from(value < 100.0) + usize::from(value < 10.0);
    format!("{value:.decimals$} {unit}")
}

/// Dimensions without their trailing ones: `256`, `16x16`.
pub fn shape(dimensions: [u32; 3]) -> String {
    let used = dimensions.iter().rposition(|&size| size != 1).map_or(1, |last| last + 1);
    dimensions[..used].iter().map(u32::to_string).collect::<Vec<_>>().join("x")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_read_well() {
        assert_eq!(counted(1_234_567, "cycle"), "1,234,567 cycles");
        assert_eq!([percent(1.0, 8.0), percent(0.0, 0.0)], ["12.5%", "-"]);
        assert_eq!([duration(2.345e-6), duration(0.0456), duration(123.4)], ["2.35 µs", "45.6 ms", "123 s"]);
        assert_eq!([shape([1, 1, 1]), shape([4, 1, 2])], ["1", "4x1x2"]);
    }
}
