//! A cursor over one instruction's modifiers and operands.
//!
//! Whatever an opcode's decoder leaves untaken makes the instruction unsupported, so that no modifier is
//! ignored by accident.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use super::Line;
use super::operand::{self, Origin, Predicate, Register, Terms, Value};
use crate::device::address::Address;
use crate::device::registers::{
    Condition, Constant, Destination, Flag, Pair, RowNumber, Source, WideDestination, WideSource,
};

/// `None` is a form that is not supported.
pub(in crate::device) type Decoded<T> = Option<T>;

/// Gives a row to each register and constant that a function names, and to no other.
#[derive(Default)]
pub(super) struct Layout {
    registers: FxHashMap<Register, RowNumber>,
    numbers: FxHashMap<Constant, RowNumber>,
    pub constants: Vec<Constant>,
}

impl Layout {
    pub fn rows(&self) -> usize {
        RowNumber::RESERVED + self.registers.len()
    }

    fn register(&mut self, register: Register) -> RowNumber {
        let next = RowNumber::register(self.rows());
        register.number.map_or(RowNumber::ZERO, |_| *self.registers.entry(register).or_insert(next))
    }

    fn constant(&mut self, constant: Constant) -> RowNumber {
        *self.numbers.entry(constant).or_insert_with(|| {
            self.constants.push(constant);
            RowNumber::constant(self.constants.len() - 1)
        })
    }
}

pub(in crate::device) struct Decoder<'a> {
    pub mnemonic: &'a str,
    pub architecture: u32,
    pub pc: u32,
    /// It lies in a loop short enough to be a wait.
    pub may_poll: bool,
    /// Between `WARPSYNC.COLLECTIVE` and its end, the operand that names the lanes which take part.
    pub collective: Option<Source>,
    modifiers: Vec<&'a str>,
    operands: VecDeque<&'a str>,
    immediate: u32,
    layout: &'a mut Layout,
}

impl<'a> Decoder<'a> {
    pub(super) fn new(line: &'a Line, architecture: u32, layout: &'a mut Layout) -> Self {
        let (_, opcode, operands) = line.parts();
        let mut modifiers = opcode.split('.');
        let mnemonic = modifiers.next().unwrap_or_default();
        // A branch's register and offset have only a space between them.
        let spaced = !operands.contains('[');
        let operands = operands.split(|c| c == ',' || spaced && c == ' ').map(str::trim);
        Self {
            mnemonic,
            architecture,
            pc: 0,
            may_poll: false,
            collective: None,
            modifiers: modifiers.collect(),
            operands: operands.filter(|operand| !operand.is_empty()).collect(),
            immediate: (line.encoding[0] >> 32) as u32,
            layout,
        }
    }

    pub(super) fn is_finished(&self) -> bool {
        self.modifiers.is_empty() && self.operands.is_empty()
    }

    /// Takes the first modifier that `meaning` understands.
    pub fn modifier<T>(&mut self, meaning: impl Fn(&str) -> Option<T>) -> Option<T> {
        let (index, found) =
            self.modifiers.iter().enumerate().find_map(|(i, name)| Some((i, meaning(name)?)))?;
        self.modifiers.remove(index);
        Some(found)
    }

    pub fn has(&mut self, name: &str) -> bool {
        self.choice(&[(name, ())]).is_some()
    }

    pub fn choice<T: Copy>(&mut self, choices: &[(&str, T)]) -> Option<T> {
        self.modifier(|name| choices.iter().find(|choice| choice.0 == name).map(|choice| choice.1))
    }

    /// Drops modifiers that do not change the result.
    pub fn ignore(&mut self, names: &[&str]) {
        self.modifiers.retain(|name| !names.contains(name));
    }

    /// Drops all that is left, of an instruction that has no effect here.
    pub fn ignore_rest(&mut self) {
        self.modifiers.clear();
        self.operands.clear();
    }

    pub fn remaining(&self) -> usize {
        self.operands.len()
    }

    pub fn peek(&self) -> &'a str {
        self.operands.front().copied().unwrap_or_default()
    }

    pub fn word(&mut self) -> Decoded<&'a str> {
        self.operands.pop_front()
    }

    /// Takes the next operand, if `parse` accepts it.
    fn take<T>(&mut self, parse: impl FnOnce(&'a str) -> Option<T>) -> Option<T> {
        let parsed = parse(self.operands.front()?)?;
        self.operands.pop_front();
        Some(parsed)
    }

    pub fn number(&mut self) -> Decoded<u64> {
        self.take(operand::integer)
    }

    /// A convergence barrier.
    pub fn barrier(&mut self) -> Decoded<usize> {
        self.take(|name| name.strip_prefix('B')?.parse().ok().filter(|&number| number < 16))
    }

    pub(super) fn guard(name: Option<&str>) -> Decoded<Condition> {
        name.map_or(Some(Condition::TRUE), |name| Predicate::parse(name).map(condition))
    }

    pub fn condition(&mut self) -> Decoded<Condition> {
        self.take(Predicate::parse).map(condition)
    }

    pub fn peek_condition(&self) -> Option<Condition> {
        Predicate::parse(self.peek()).map(condition)
    }

    /// A predicate to write.
    pub fn flag(&mut self) -> Decoded<Flag> {
        let Predicate { uniform, number, .. } = self.take(Predicate::parse)?;
        Some(Flag::new(uniform, number))
    }

    /// The same, where it may be left out.
    pub fn optional_flag(&mut self) -> Flag {
        self.flag().unwrap_or(Flag::NONE)
    }

    fn destination_at(&mut self, register: Register) -> Destination {
        Destination::new(self.layout.register(register), register.uniform)
    }

    pub fn destination(&mut self) -> Decoded<Destination> {
        self.destinations(1)?.pop()
    }

    /// Consecutive registers.
    pub fn destinations(&mut self, count: usize) -> Decoded<Vec<Destination>> {
        let first = self.take(Register::parse)?;
        Some((0..count).map(|offset| self.destination_at(first.plus(offset))).collect())
    }

    /// A pair of registers, or if not `wide` one that takes the low word.
    pub fn result(&mut self, wide: bool) -> Decoded<WideDestination> {
        let words = self.destinations(1 + usize::from(wide))?;
        Some(Pair { low: words[0], high: words.get(1).copied().unwrap_or(Destination::NONE) })
    }

    /// A pair of general registers that the calling convention names.
    pub fn fixed(&mut self, number: u16) -> (WideSource, WideDestination) {
        let low = Register { uniform: false, number: Some(number) };
        (
            self.pair(Origin::Register(low)),
            Pair { low: self.destination_at(low), high: self.destination_at(low.plus(1)) },
        )
    }

    /// One word of a value. A float's 32 bits are the last word of `words`.
    fn row(&mut self, origin: Origin, word: usize, words: usize) -> RowNumber {
        let constant = match origin {
            Origin::Register(register) => return self.layout.register(register.plus(word)),
            Origin::Constant { bank, offset } => Constant::Bank(bank, offset.wrapping_add(4 * word as u32)),
            Origin::Integer(value) => Constant::Immediate(value.unbounded_shr(32 * word as u32) as u32),
            Origin::Float => Constant::Immediate(if word + 1 == words { self.immediate } else { 0 }),
        };
        self.layout.constant(constant)
    }

    pub fn constant(&mut self, value: u32) -> Source {
        Source::new(self.layout.constant(Constant::Immediate(value)))
    }

    pub fn wide_constant(&mut self, value: u64) -> WideSource {
        self.pair(Origin::Integer(value))
    }

    /// A word of a constant bank.
    pub fn bank_word(&mut self, bank: u8, offset: u32) -> Source {
        Source::new(self.layout.constant(Constant::Bank(bank, offset)))
    }

    /// A register that holds nothing from one instruction to the next.
    pub fn spare(&self) -> (Source, Destination) {
        (Source::new(RowNumber::SINK), Destination::NONE)
    }

    fn bare(&mut self) -> Decoded<Value<'a>> {
        self.take(|text| Value::parse(text).filter(|value| value.suffix.is_empty()))
    }

    pub fn integer(&mut self) -> Decoded<Source> {
        let value = self.bare().filter(|value| !value.absolute)?;
        Some(Source::new(self.row(value.origin, 0, 1)).integer(value.negated, value.inverted))
    }

    pub fn float(&mut self) -> Decoded<Source> {
        self.suffixed(1 << 31).filter(|(_, suffix)| suffix.is_empty()).map(|(source, _)| source)
    }

    /// A word of floats whose signs are the bits of `signs`, and the suffix that picks among them.
    pub fn suffixed(&mut self, signs: u32) -> Decoded<(Source, &'a str)> {
        let value = self.take(Value::parse).filter(|value| !value.inverted)?;
        let source = Source::new(self.row(value.origin, 0, 1)).float(signs, value.negated, value.absolute);
        Some((source, value.suffix))
    }

    /// The bits of a pair of half-precision immediates, if they are next.
    pub fn half_immediates(&mut self) -> Option<u32> {
        let is_float = |text: &&str| Value::parse(text).is_some_and(|value| value.origin == Origin::Float);
        (self.operands.iter().take(2).copied().filter(is_float).count() == 2).then(|| {
            self.operands.drain(..2);
            self.immediate
        })
    }

    fn pair(&mut self, origin: Origin) -> WideSource {
        WideSource::new(self.row(origin, 0, 2), self.row(origin, 1, 2))
    }

    /// A 64-bit integer, or if not `wide` a 32-bit one without its sign extended.
    pub fn long(&mut self, wide: bool) -> Decoded<WideSource> {
        if !wide {
            return self.integer().map(Source::widened);
        }
        let value = self.bare().filter(|value| !value.absolute)?;
        Some(self.pair(value.origin).integer(value.negated, value.inverted))
    }

    pub fn double(&mut self) -> Decoded<WideSource> {
        let value = self.bare().filter(|value| !value.inverted)?;
        Some(self.pair(value.origin).float(value.negated, value.absolute))
    }

    /// Consecutive words, whether their value is negated, and their suffix.
    pub fn vector(&mut self, count: usize) -> Decoded<(Vec<Source>, bool, &'a str)> {
        let value = self.take(Value::parse).filter(|value| !value.absolute && !value.inverted)?;
        let words = (0..count).map(|word| Source::new(self.row(value.origin, word, count))).collect();
        Some((words, value.negated, value.suffix))
    }

    pub fn words(&mut self, count: usize) -> Decoded<Vec<Source>> {
        self.vector(count)
            .filter(|(_, negated, suffix)| !negated && suffix.is_empty())
            .map(|(words, ..)| words)
    }

    /// Consecutive registers from the one in brackets, and what follows the brackets.
    pub fn bracketed(&mut self, count: usize) -> Decoded<(Vec<Source>, &'a str)> {
        let (inside, rest) = self.word()?.split_once('[')?.1.split_once(']')?;
        let first = Register::parse(inside)?;
        Some(((0..count).map(|word| Source::new(self.layout.register(first.plus(word)))).collect(), rest))
    }

    /// An address, whose registers are pairs if it is `wide`, unless they say otherwise.
    pub fn address(&mut self, wide: bool) -> Decoded<Address> {
        let terms = self.take(Terms::parse)?;
        self.sum(terms, wide)
    }

    /// A constant bank, and an address in it.
    pub fn bank_address(&mut self) -> Decoded<(u8, Address)> {
        let (bank, terms) = self.take(operand::constant)?;
        Some((bank, self.sum(terms, false)?))
    }

    fn sum(&mut self, terms: Terms, wide: bool) -> Decoded<Address> {
        let mut address =
            Address::new(terms.offset, wide || terms.registers.iter().any(|term| term.1 == "64"));
        for (register, suffix) in terms.registers {
            let (paired, shift) = match suffix.trim_end_matches('.') {
                "" => (wide, 0),
                "64" => (true, 0),
                "U32" => (false, 0),
                "X4" => (false, 2),
                "X8" => (false, 3),
                "X16" => (false, 4),
                _ => return None,
            };
            let high = if paired { self.layout.register(register.plus(1)) } else { RowNumber::ZERO };
            let pair = Pair { low: self.layout.register(register), high };
            if register.uniform {
                address.uniform = pair
            } else {
                (address.base, address.shift) = (pair, shift)
            }
        }
        Some(address)
    }
}

fn condition(predicate: Predicate) -> Condition {
    Condition::new(predicate.uniform, predicate.number, predicate.inverted)
}
