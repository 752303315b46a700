//! Formats for axes and cells, beside those of [`crate::text`].

/// About three significant digits, without trailing zeros: `0.0123`, `1.5`, `123`, `1234`.
pub fn short(value: f64) -> String {
    if value == 0.0 || !value.is_finite() {
        return value.abs().to_string();
    }
    let decimals = (2.0 - value.abs().log10().floor()).clamp(0.0, 9.0) as usize;
    let text = format!("{value:.decimals$}");
    if decimals == 0 { text } else { text.trim_end_matches('0').trim_end_matches('.').into() }
}

/// With a decimal prefix: `950`, `12.3k`, `4M`.
pub fn compact(value: f64) -> String {
    scaled(value, 1000.0, &["", "k", "M", "G", "T"])
}

/// With a binary unit: `512 B`, `1.5 MiB`.
pub fn bytes(value: f64) -> String {
    scaled(value, 1024.0, &[" B", " KiB", " MiB", " GiB", " TiB"])
}

/// A fraction in percent: `12.5%`.
pub fn percent(fraction: f64) -> String {
    crate::text::percent(fraction, 1.0)
}

fn scaled(mut value: f64, step: f64, units: &[&str]) -> String {
    let mut unit = 0;
    while value.abs() >= step - 0.5 && unit + 1 < units.len() {
        value /= step;
        unit += 1;
    }
    short(value) + units[unit]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_keep_three_digits_and_pick_a_unit() {
        assert_eq!([0.0, 0.012_34, -1.5, 100.0, 1234.4].map(short), ["0", "0.0123", "-1.5", "100", "1234"]);
        assert_eq!([950.0, 12_345.0, 999_999.0].map(compact), ["950", "12.3k", "1M"]);
        assert_eq!([512.0, 1_572_864.0].map(bytes), ["512 B", "1.5 MiB"]);
    }
}
