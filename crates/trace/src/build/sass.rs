//! An instruction as the disassembler prints it.

use super::site::{Register, Site};
use crate::isa::{COUNTERS, Control};

/// Where the four reuse flags lie among the control bits.
const REUSE_SHIFT: u32 = 17;
const ZERO: u8 = u8::MAX;

/// The general and uniform registers in an operand such as `-|R4|.reuse` or `desc[UR4][R2.64+0x10]`.
fn registers(operand: &str) -> impl Iterator<Item = Register> {
    let register = |name: &str| match name {
        "RZ" => Some(Register::General(ZERO)),
        "URZ" => Some(Register::Uniform(ZERO)),
        _ => Register::parse(name.as_bytes())
            .filter(|found| matches!(found, Register::General(_) | Register::Uniform(_))),
    };
    let operand =
        operand.strip_prefix("desc[").and_then(|rest| rest.split_once(']')).map_or(operand, |(_, rest)| rest);
    operand.split(|letter: char| !letter.is_ascii_alphanumeric()).filter_map(register)
}

fn general(register: Register) -> Option<u8> {
    match register {
        Register::General(number) if number != ZERO => Some(number),
        _ => None,
    }
}

fn is_predicate(operand: &str) -> bool {
    matches!(operand.trim_start_matches(['!', 'U']).as_bytes(), [b'P', b'T' | b'0'..=b'9'])
}

fn split(operands: &str) -> impl Iterator<Item = &str> + Clone {
    operands.split(',').map(str::trim).filter(|operand| !operand.is_empty())
}

impl Site {
    /// The instruction that `text` spells, such as `@!P0 LDG.E R2, desc[UR4][R4.64]`. `bits` are bits 105 to
    /// 125 of its encoding; without them, control bits are derived.
    pub fn from_sass(pc: u32, text: &str, bits: Option<u32>) -> Result<Self, String> {
        fn first_word(text: &str) -> (&str, &str) {
            text.split_once(char::is_whitespace).map_or((text, ""), |(word, rest)| (word, rest.trim_start()))
        }
        let whole = text.trim_matches(|letter: char| letter.is_whitespace() || "{};".contains(letter));
        let (guard, rest) = if whole.starts_with('@') { first_word(whole) } else { ("", whole) };
        let (opcode, operands) = first_word(rest);
        if !Self::is_opcode(opcode.as_bytes()) {
            return Err(format!("{opcode:?} is not an opcode"));
        }
        // As in Accel-Sim's traces, only the first operand can be a destination.
        let each = split(operands);
        let results = usize::from(each.clone().next().is_some_and(|first| !first.contains('[')));
        let integers = each.clone().filter_map(|text| i64::from_str_radix(text.strip_prefix("0x")?, 16).ok());
        Ok(Self {
            pc,
            opcode: opcode.into(),
            destinations: each.clone().take(results).flat_map(registers).collect(),
            sources: each.clone().skip(results).flat_map(registers).collect(),
            immediates: integers.chain([0, 0]).take(2).collect(),
            commits: each.clone().any(|text| text.starts_with("gsb")),
            control: bits.map(Control::from_bits),
            reuse: bits.map_or(0, |bits| (bits >> REUSE_SHIFT & 15) as u8),
            guard: (!guard.is_empty()).then(|| guard.into()),
            operands: (!operands.is_empty()).then(|| operands.into()),
            ..Self::default()
        })
    }

    /// The counter that a `DEPBAR` names. Where that is not known, it is the one that counts copies.
    pub(super) fn awaited_counter(&self) -> u8 {
        let named = self.operands.as_deref().and_then(|operands| split(operands).next()?.strip_prefix("SB"));
        named
            .and_then(|digit| digit.parse().ok())
            .filter(|&number| usize::from(number) < COUNTERS)
            .unwrap_or(0)
    }
}

/// An instruction's general registers, by the operand slots that they go through.
#[derive(Default)]
pub(super) struct Slots {
    pub destination: Option<u8>,
    pub sources: [Option<u8>; 4],
    pub reuse: u8,
}

impl Slots {
    pub fn of(site: &Site) -> Self {
        let mut slots = Self::default();
        let Some(operands) = site.operands.as_deref() else { return Self::from_registers(site) };
        let mut operands = split(operands).filter(|operand| !is_predicate(operand));
        let register = |operand| registers(operand).find_map(general);
        if site.results() > 0 {
            slots.destination = operands.next().and_then(register);
        }
        for (slot, operand) in operands.take(4).enumerate() {
            slots.sources[slot] = register(operand);
            slots.reuse |= u8::from(operand.contains(".reuse")) << slot;
        }
        slots
    }

    /// A trace leaves out immediates and constants, so a register may be in a later slot than it seems.
    fn from_registers(site: &Site) -> Self {
        let mut named = site.destinations.iter().chain(&site.sources).copied();
        let destination = if site.results() > 0 { named.next().and_then(general) } else { None };
        let (mut sources, mut count) = ([None; 4], 0);
        for (source, register) in sources.iter_mut().zip(named) {
            (*source, count) = (general(register), count + 1);
        }
        if let Some(flagged) = site.reuse.checked_ilog2().filter(|&slot| count > 0 && slot >= count) {
            sources.swap(count as usize - 1, flagged as usize);
        }
        let used = (0..4).fold(0, |used, slot| used | u8::from(sources[slot].is_some()) << slot);
        Self { destination, sources, reuse: site.reuse & used }
    }
}
