//! `printf` in kernels. The arguments lie in memory one after another, each aligned to its size.

/// The most characters that a width or precision may ask for.
const WIDEST: usize = 4096;

pub(super) trait Memory {
    type Error;
    fn read(&mut self, address: u64, bytes: &mut [u8]) -> Result<(), Self::Error>;
}

/// The C string at `address`, or its first `most` bytes.
pub(super) fn string<M: Memory>(memory: &mut M, address: u64, most: usize) -> Result<Vec<u8>, M::Error> {
    let (mut text, mut byte) = (Vec::new(), [0]);
    while text.len() < most && memory.read(address + text.len() as u64, &mut byte).map(|()| byte != [0])? {
        text.extend(byte);
    }
    Ok(text)
}

struct Arguments<'a, M> {
    memory: &'a mut M,
    next: u64,
    count: u64,
}

impl<M: Memory> Arguments<'_, M> {
    fn take(&mut self, bytes: usize) -> Result<u64, M::Error> {
        let (address, mut value) = (self.next.next_multiple_of(bytes as u64), [0; 8]);
        self.memory.read(address, &mut value[..bytes])?;
        (self.next, self.count) = (address + bytes as u64, self.count + 1);
        Ok(u64::from_le_bytes(value))
    }

    /// A width or precision: digits, or `*` for an argument.
    fn amount(&mut self, rest: &mut &[u8]) -> Result<i64, M::Error> {
        if let Some(after) = rest.strip_prefix(b"*") {
            *rest = after;
            return Ok((self.take(4)? as i32).into());
        }
        Ok(take_while(rest, b"0123456789")
            .iter()
            .fold(0, |sum, digit| (sum * 10 + i64::from(digit - b'0')).min(1 << 32)))
    }
}

fn take_while<'a>(rest: &mut &'a [u8], any_of: &[u8]) -> &'a [u8] {
    let (taken, after) = rest.split_at(rest.iter().take_while(|byte| any_of.contains(byte)).count());
    *rest = after;
    taken
}

/// The text, and how many arguments it took.
pub(super) fn format<M: Memory>(
    memory: &mut M,
    format: u64,
    arguments: u64,
) -> Result<(Vec<u8>, u64), M::Error> {
    if format == 0 {
        return Ok((Vec::new(), u64::MAX));
    }
    let format = string(memory, format, usize::MAX)?;
    let (mut rest, mut out, mut arguments) =
        (&format[..], Vec::new(), Arguments { memory, next: arguments, count: 0 });
    while let Some(percent) = rest.iter().position(|&byte| byte == b'%') {
        out.extend(&rest[..percent]);
        let whole = &rest[percent..];
        rest = &whole[1..];
        let flags = take_while(&mut rest, b"-+ #0");
        let width = arguments.amount(&mut rest)?;
        let precision =
            if take_while(&mut rest, b".").is_empty() { -1 } else { arguments.amount(&mut rest)? };
        let precision = usize::try_from(precision).ok().map(|digits| digits.min(WIDEST));
        let bits = match take_while(&mut rest, b"hlzjtL") {
            b"" => 32,
            b"h" => 16,
            b"hh" => 8,
            _ => 64,
        };
        let kind = rest.split_off_first().copied().unwrap_or(0);
        let flag = |flag| flags.contains(&flag);
        let sign = |negative| {
            if negative {
                "-"
            } else if flag(b'+') {
                "+"
            } else if flag(b' ') {
                " "
            } else {
                ""
            }
        };
        let (prefix, mut body, zeros) = match kind {
            b'%' => ("", vec![b'%'], false),
            b'c' => ("", vec![arguments.take(4)? as u8], false),
            b's' => match arguments.take(8)? {
                0 => ("", b"(null)".into(), false),
                address => ("", string(arguments.memory, address, precision.unwrap_or(usize::MAX))?, false),
            },
            b'p' => match arguments.take(8)? {
                0 => ("", b"(nil)".into(), false),
                address => ("0x", format!("{address:x}").into(), false),
            },
            b'd' | b'i' | b'u' | b'o' | b'x' | b'X' => {
                let top = arguments.take(bits.max(32) / 8)? << (64 - bits);
                let (signed, value, alternate) =
                    (top as i64 >> (64 - bits), top >> (64 - bits), flag(b'#') && top != 0);
                let (prefix, digits) = match kind {
                    b'u' => ("", value.to_string()),
                    b'o' => ("", format!("{}{value:o}", if alternate { "0" } else { "" })),
                    b'x' | b'X' => (if alternate { "0x" } else { "" }, format!("{value:x}")),
                    _ => (sign(signed < 0), signed.unsigned_abs().to_string()),
                };
                let digits = if value == 0 && precision == Some(0) { "" } else { &digits };
                (prefix, format!("{digits:0>0$}", precision.unwrap_or(0)).into(), precision.is_none())
            }
            b'f' | b'F' | b'e' | b'E' | b'g' | b'G' | b'a' | b'A' => {
                let value = f64::from_bits(arguments.take(8)?);
                let digits = float(value.abs(), kind.to_ascii_lowercase(), precision, flag(b'#'));
                (sign(value.is_sign_negative()), digits.into(), value.is_finite())
            }
            _ => ("", whole[..whole.len() - rest.len()].into(), false),
        };
        body.splice(..0, prefix.bytes());
        if b"XFEGA".contains(&kind) {
            body.make_ascii_uppercase();
        }
        let (place, filler) = match (flag(b'-') || width < 0, zeros && flag(b'0')) {
            (true, _) => (body.len(), b' '),
            (_, true) => (prefix.len(), b'0'),
            _ => (0, b' '),
        };
        let padding = (width.unsigned_abs() as usize).min(WIDEST).saturating_sub(body.len());
        body.splice(place..place, std::iter::repeat_n(filler, padding));
        out.extend(body);
    }
    out.extend(rest);
    Ok((out, arguments.count))
}

fn float(value: f64, kind: u8, precision: Option<usize>, alternate: bool) -> String {
    if !value.is_finite() {
        return value.to_string().to_lowercase();
    }
    let scientific = |decimals: usize| {
        let text = format!("{value:.decimals$e}");
        let (digits, exponent) = text.split_once('e').unwrap_or((&text, "0"));
        (digits.to_string(), exponent.parse::<i32>().unwrap_or(0))
    };
    let with_exponent = |(digits, exponent): (String, i32)| (digits, format!("e{exponent:+03}"));
    let decimals = precision.unwrap_or(6);
    let (digits, suffix) = match kind {
        b'f' => (format!("{value:.decimals$}"), String::new()),
        b'e' => with_exponent(scientific(decimals)),
        b'g' => match scientific(decimals.max(1) - 1) {
            (_, exponent) if (-4..decimals.max(1) as i32).contains(&exponent) => {
                (format!("{value:.0$}", (decimals.max(1) as i32 - 1 - exponent) as usize), String::new())
            }
            other => with_exponent(other),
        },
        _ => {
            let (field, kept) = ((value.to_bits() >> 52) as i32, precision.unwrap_or(13).min(13));
            let significand = value.to_bits() & ((1 << 52) - 1) | u64::from(field != 0) << 52;
            let rounded = (significand as f64 / (1u64 << (52 - 4 * kept)) as f64).round_ties_even() as u64;
            let digits = format!("{rounded:00$x}", kept + 1);
            let exponent = if value == 0.0 { 0 } else { field.max(1) - 1023 };
            (
                format!("0x{}.{:0<2$}", &digits[..1], &digits[1..], precision.unwrap_or(0)),
                format!("p{exponent:+}"),
            )
        }
    };
    let trims = digits.contains('.') && (kind == b'g' && !alternate || kind == b'a' && precision.is_none());
    let digits = if trims { digits.trim_end_matches('0') } else { &digits }.trim_end_matches('.');
    format!("{digits}{}{suffix}", if alternate && !digits.contains('.') { "." } else { "" })
}

#[cfg(test)]
mod tests {
    use super::*;

    impl Memory for Vec<u8> {
        type Error = ();

        fn read(&mut self, address: u64, bytes: &mut [u8]) -> Result<(), ()> {
            bytes.copy_from_slice(self.get(address as usize..address as usize + bytes.len()).ok_or(())?);
            Ok(())
        }
    }

    fn print(text: &str, argument: u64) -> String {
        let mut memory = [&argument.to_le_bytes(), text.as_bytes(), &[0]].concat();
        String::from_utf8(format(&mut memory, 8, 0).unwrap().0).unwrap()
    }

    #[test]
    fn conversions_are_those_of_c() {
        let integers = [
            ("%hhd", 0x1ff, "-1"),
            ("%#6X|", 255, "  0XFF|"),
            ("%.3u", 7, "007"),
            ("%-+4d|", 7, "+7  |"),
            ("%q", 0, "%q"),
        ];
        for (text, value, expected) in integers {
            assert_eq!(print(text, value), expected);
        }
        let floats = [
            ("%08.2f", -2.5, "-0002.50"),
            ("%g", 100_000.0, "100000"),
            ("%g", 999_999.5, "1e+06"),
            ("%#.3g", 1.0, "1.00"),
            ("%.0E", 25.0, "2E+01"),
            ("%05F", f64::INFINITY, "  INF"),
            ("%a", 0.75, "0x1.8p-1"),
        ];
        for (text, value, expected) in floats {
            assert_eq!(print(text, f64::to_bits(value)), expected);
        }
    }
}
