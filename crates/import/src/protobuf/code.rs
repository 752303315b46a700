//! The static code of a protobuf trace, from `enhanced_execution_info.json`.

use std::path::Path;

use rustc_hash::FxHashMap;
use serde::Deserialize;

use crate::input::Input;
use crate::site::{Register, Site};
use warpclock_base::{Error, Result};
use warpclock_trace::isa::{COUNTERS, Control};

/// The instructions, by function and pc.
pub(super) type Code = FxHashMap<(u32, u32), Site>;

#[derive(Deserialize)]
struct Root {
    kernels: Vec<Function>,
}

#[derive(Deserialize)]
struct Function {
    unique_function_id: u32,
    /// Otherwise its control bits are dummies.
    is_captured_from_binary: bool,
    instructions: Vec<Parsed>,
}

/// Each instruction is reduced as soon as it is read, since the file has 700 bytes for each.
#[derive(Deserialize)]
#[serde(from = "Instruction")]
struct Parsed(Site);

#[derive(Deserialize)]
struct Instruction {
    pc_num_dec: u32,
    op_code: String,
    #[serde(default)]
    operands: Vec<Operand>,
    control_bits: Option<ControlBits>,
}

#[derive(Deserialize)]
struct Operand {
    operand_string: String,
}

#[derive(Deserialize)]
struct ControlBits {
    stall_count: u8,
    is_yield: bool,
    is_new_read_barrier: bool,
    is_new_write_barrier: bool,
    id_new_read_barrier: u8,
    id_new_write_barrier: u8,
    wait_barrier_bits: u8,
}

impl ControlBits {
    fn control(&self) -> Control {
        let counter = |used: bool, number: u8| (used && usize::from(number) < COUNTERS).then_some(number);
        Control {
            stall: self.stall_count.min(15),
            yields: self.is_yield,
            write: counter(self.is_new_write_barrier, self.id_new_write_barrier),
            read: counter(self.is_new_read_barrier, self.id_new_read_barrier),
            wait: self.wait_barrier_bits & 63,
        }
    }
}

/// The general and uniform registers in an operand such as `-|R4|.reuse` or `desc[UR4][R2.64+0x10]`.
fn registers(operand: &str) -> impl Iterator<Item = Register> {
    let register = |name: &str| match name {
        "RZ" => Some(Register::General(u8::MAX)),
        "URZ" => Some(Register::Uniform(u8::MAX)),
        _ => Register::parse(name.as_bytes())
            .filter(|found| matches!(found, Register::General(_) | Register::Uniform(_))),
    };
    let operand =
        operand.strip_prefix("desc[").and_then(|rest| rest.split_once(']')).map_or(operand, |(_, rest)| rest);
    operand.split(|letter: char| !letter.is_ascii_alphanumeric()).filter_map(register)
}

impl From<Instruction> for Parsed {
    /// Follows the text format, in which only the first operand can be a destination.
    fn from(instruction: Instruction) -> Self {
        let operands = || instruction.operands.iter().map(|operand| operand.operand_string.as_str());
        let results = usize::from(operands().next().is_some_and(|first| !first.contains('[')));
        let integers = operands().filter_map(|text| i64::from_str_radix(text.strip_prefix("0x")?, 16).ok());
        Self(Site {
            pc: instruction.pc_num_dec,
            line: 0,
            destinations: operands().take(results).flat_map(registers).collect(),
            sources: operands().skip(results).flat_map(registers).collect(),
            immediates: integers.chain([0, 0]).take(2).collect(),
            commits: operands().any(|text| text.starts_with("gsb")),
            control: instruction.control_bits.as_ref().map(ControlBits::control),
            opcode: instruction.op_code,
        })
    }
}

pub(super) fn read(path: &Path) -> Result<Code> {
    let text = std::io::BufReader::new(Input::open(path)?.reader);
    let root: Root =
        serde_json::from_reader(text).map_err(|error| Error::at(path, error.line() as u64, error))?;
    let mut code = Code::default();
    for function in root.kernels {
        for Parsed(mut site) in function.instructions {
            if !Site::is_opcode(site.opcode.as_bytes()) {
                return Err(Error::file(path, format_args!("{:?} is not an opcode", site.opcode)));
            }
            site.control = site.control.filter(|_| function.is_captured_from_binary);
            code.insert((function.unique_function_id, site.pc), site);
        }
    }
    Ok(code)
}
