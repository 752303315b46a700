//! C's integer arithmetic, for the preprocessor and for every later evaluation.

use super::lex::Token;

const PRECEDENCE: [&[&str]; 10] = [
    &["||"],
    &["&&"],
    &["|"],
    &["^"],
    &["&"],
    &["==", "!="],
    &["<", ">", "<=", ">="],
    &["<<", ">>"],
    &["+", "-"],
    &["*", "/", "%"],
];

/// The value of an integer literal.
pub fn integer(text: &str) -> Option<i64> {
    let digits = text.replace('\'', "").to_ascii_lowercase();
    let digits = digits.trim_end_matches(['u', 'l']);
    let (digits, radix) = match digits.as_bytes() {
        [b'0', b'x', ..] => (&digits[2..], 16),
        [b'0', b'b', ..] => (&digits[2..], 2),
        [b'0', ..] => (digits, 8),
        _ => (digits, 10),
    };
    u64::from_str_radix(digits, radix).ok().map(|value| value as i64)
}

/// `operator value`.
pub fn unary(operator: &str, value: i64) -> Option<i64> {
    match operator {
        "+" => Some(value),
        "-" => value.checked_neg(),
        "~" => Some(!value),
        "!" => Some((value == 0).into()),
        _ => None,
    }
}

/// `left operator right`, with `min` and `max` as operators. `None` on overflow.
pub fn binary(operator: &str, left: i64, right: i64) -> Option<i64> {
    match operator {
        "+" => left.checked_add(right),
        "-" => left.checked_sub(right),
        "*" => left.checked_mul(right),
        "/" => left.checked_div(right),
        "%" => left.checked_rem(right),
        "<<" => left.checked_shl(right.try_into().ok()?),
        ">>" => left.checked_shr(right.try_into().ok()?),
        "&" => Some(left & right),
        "|" => Some(left | right),
        "^" => Some(left ^ right),
        "<" => Some((left < right).into()),
        ">" => Some((left > right).into()),
        "<=" => Some((left <= right).into()),
        ">=" => Some((left >= right).into()),
        "==" => Some((left == right).into()),
        "!=" => Some((left != right).into()),
        "&&" => Some((left != 0 && right != 0).into()),
        "||" => Some((left != 0 || right != 0).into()),
        "min" => Some(left.min(right)),
        "max" => Some(left.max(right)),
        _ => None,
    }
}

/// The value of expanded tokens, in which every remaining name counts as `names`.
pub fn evaluate(tokens: &[Token], names: Option<i64>) -> Option<i64> {
    // The length bounds the recursion.
    let mut reader = Reader { tokens: (tokens.len() < 400).then_some(tokens)?, names };
    reader.conditional().filter(|_| reader.tokens.is_empty())
}

struct Reader<'a> {
    tokens: &'a [Token],
    names: Option<i64>,
}

impl<'a> Reader<'a> {
    fn take(&mut self, texts: &[&str]) -> Option<&'a str> {
        self.tokens.first().filter(|token| texts.contains(&&*token.text))?;
        Some(&self.tokens.split_off_first()?.text)
    }

    fn conditional(&mut self) -> Option<i64> {
        let condition = self.level(0)?;
        if self.take(&["?"]).is_none() {
            return Some(condition);
        }
        let (then, _, otherwise) = (self.conditional()?, self.take(&[":"])?, self.conditional()?);
        Some(if condition != 0 { then } else { otherwise })
    }

    fn level(&mut self, level: usize) -> Option<i64> {
        let Some(operators) = PRECEDENCE.get(level) else { return self.operand() };
        let mut value = self.level(level + 1)?;
        while let Some(operator) = self.take(operators) {
            value = binary(operator, value, self.level(level + 1)?)?;
        }
        Some(value)
    }

    fn operand(&mut self) -> Option<i64> {
        let token = self.tokens.split_off_first()?;
        match &*token.spelling() {
            "(" => self.conditional().filter(|_| self.take(&[")"]).is_some()),
            "true" => Some(1),
            operator @ ("+" | "-" | "~" | "!") => unary(operator, self.operand()?),
            text => integer(text).or(self.names.filter(|_| token.is_name())),
        }
    }
}
