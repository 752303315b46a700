//! Numbers as Nsight Compute, spreadsheets and scripts print them, in any locale.

/// Separators that can only group digits.
const GROUPING: [char; 5] = [' ', '\'', '’', '\u{a0}', '\u{202f}'];

/// A number that is not negative.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Number {
    /// With the decimal mark of its writer, if it shows that.
    Sure(f64, Option<char>),
    /// One comma or point before three digits: this many thousandths, or this many.
    Either(f64, char),
}

pub(super) fn parse(text: &str) -> Option<Number> {
    let text = text.replace(GROUPING, "");
    let (digits, exponent) = text.split_at(text.find(['e', 'E']).unwrap_or(text.len()));
    let marks: Vec<_> = digits.chars().filter(|mark| matches!(mark, ',' | '.')).collect();
    let groups: Vec<_> = digits.split([',', '.']).collect();
    let last = groups[groups.len() - 1];
    let has_fraction = match marks[..] {
        [] => false,
        [_] => !exponent.is_empty() || last.len() != 3 || !starts_a_grouping(groups[0]),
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
    (number.is_finite() && number >= 0.0).then(|| match marks[..] {
        [] => Number::Sure(number, None),
        [.., mark] if has_fraction => Number::Sure(number, Some(mark)),
        [mark] => Number::Either(number, mark),
        [.., mark] => Number::Sure(number, Some(if mark == ',' { '.' } else { ',' })),
    })
}

/// A whole number, such as an `ID`.
pub(super) fn whole(text: &str) -> Option<usize> {
    let (Number::Sure(number, _) | Number::Either(number, _)) = parse(text)?;
    (number.fract() == 0.0 && number < 1e15).then_some(number as usize)
}

fn starts_a_grouping(digits: &str) -> bool {
    (1..=3).contains(&digits.len()) && !digits.starts_with('0')
}

#[cfg(test)]
mod tests {
    use super::Number::{Either, Sure};
    use super::parse;

    #[test]
    fn reads_every_locale() {
        for text in ["1234567.5", "1,234,567.50", "12,34,567.5"] {
            assert_eq!(parse(text), Some(Sure(1_234_567.5, Some('.'))), "{text}");
        }
        for text in ["1.234.567,50", "1 234 567,5", "1,2345675E+06"] {
            assert_eq!(parse(text), Some(Sure(1_234_567.5, Some(','))), "{text}");
        }
        assert_eq!(["6,493", "6'493"].map(parse), [Some(Either(6493.0, ',')), Some(Sure(6493.0, None))]);
        assert_eq!(
            ["0.125", "1.000.000"].map(parse),
            [Some(Sure(0.125, Some('.'))), Some(Sure(1e6, Some(',')))]
        );
    }

    #[test]
    fn refuses_what_is_no_number() {
        for text in ["", "-1", "1,40.5", "1.2.3", "nan", "inf", "1e999", "12 cycles", "#VALUE!"] {
            assert_eq!(parse(text), None, "{text}");
        }
    }
}
