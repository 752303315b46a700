//! Numbers as Nsight Compute and spreadsheets print them, in any locale.

/// Separators that can only group digits.
const GROUPING: [char; 5] = [' ', '\'', '’', '\u{a0}', '\u{202f}'];

/// Reads a number that is not negative.
///
/// Nsight Compute follows the locale, so a comma or a point may be the decimal mark. It prints at most two
/// decimals, so one mark before three digits groups thousands, unless the number is `small`, as a
/// percentage is.
pub(super) fn parse(text: &str, small: bool) -> Option<f64> {
    let text = text.replace(GROUPING, "");
    let (digits, exponent) = text.split_at(text.find(['e', 'E']).unwrap_or(text.len()));
    let marks: Vec<_> = digits.matches([',', '.']).collect();
    let groups: Vec<_> = digits.split([',', '.']).collect();
    let last = groups[groups.len() - 1];
    let has_fraction = match marks[..] {
        [] => false,
        [_] => small || !exponent.is_empty() || last.len() != 3 || !starts_a_grouping(groups[0]),
        [.., before, mark] => before != mark,
    };
    let (whole, fraction) =
        if has_fraction { (&groups[..groups.len() - 1], last) } else { (&groups[..], "") };
    // Indian grouping has pairs in the middle.
    if let [first, middle @ .., end] = whole
        && !(starts_a_grouping(first)
            && middle.iter().all(|group| matches!(group.len(), 2 | 3))
            && end.len() == 3)
    {
        return None;
    }
    let number: f64 = format!("{}.{fraction}{exponent}", whole.concat()).parse().ok()?;
    (number.is_finite() && number >= 0.0).then_some(number)
}

fn starts_a_grouping(digits: &str) -> bool {
    (1..=3).contains(&digits.len()) && !digits.starts_with('0')
}

#[cfg(test)]
mod tests {
    use super::parse;

    #[test]
    fn reads_every_locale() {
        for text in
            ["1234567.5", "1,234,567.50", "1.234.567,50", "1 234 567,5", "12,34,567.5", "1,2345675E+06"]
        {
            assert_eq!(parse(text, false), Some(1_234_567.5), "{text}");
        }
        for text in ["6,493", "6.493", "6'493", "6493.000", "6493"] {
            assert_eq!(parse(text, false), Some(6493.0), "{text}");
        }
        assert_eq!([parse("48.180", true), parse("0.125", false)], [Some(48.18), Some(0.125)]);
    }

    #[test]
    fn refuses_what_is_no_number() {
        for text in ["", "-1", "1,40.5", "1.2.3", "nan", "inf", "1e999", "12 cycles", "#VALUE!"] {
            assert_eq!(parse(text, false), None, "{text}");
        }
    }
}
