//! The static code of a protobuf trace, from `enhanced_execution_info.json`.

use std::path::Path;

use rustc_hash::FxHashMap;
use serde::Deserialize;

use crate::input::Input;
use warpclock_base::{Error, Result};
use warpclock_trace::build::Site;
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
struct Parsed(std::result::Result<Site, String>);

#[derive(Deserialize)]
struct Instruction {
    pc_num_dec: u32,
    op_code: String,
    #[serde(default)]
    operands: Vec<Operand>,
    control_bits: Option<ControlBits>,
    #[serde(default)]
    is_predicated: bool,
    #[serde(default)]
    is_uniform_predicate: bool,
    #[serde(default)]
    is_predicate_negate: bool,
    #[serde(default)]
    predicate_register: i64,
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

impl Instruction {
    fn guard(&self) -> String {
        let not = if self.is_predicate_negate { "!" } else { "" };
        let uniform = if self.is_uniform_predicate { "U" } else { "" };
        match self.predicate_register {
            _ if !self.is_predicated => String::new(),
            number @ 0..7 => format!("@{not}{uniform}P{number}"),
            _ => format!("@{not}{uniform}PT"),
        }
    }
}

impl From<Instruction> for Parsed {
    fn from(instruction: Instruction) -> Self {
        let guard = instruction.guard();
        let Instruction { pc_num_dec, op_code, operands, control_bits, .. } = instruction;
        let operands = Vec::from_iter(operands.into_iter().map(|operand| operand.operand_string)).join(", ");
        let control = control_bits.as_ref().map(ControlBits::control);
        Self(
            Site::from_sass(pc_num_dec, &format!("{guard} {op_code} {operands}"), None)
                .map(|site| Site { control, ..site }),
        )
    }
}

pub(super) fn read(path: &Path) -> Result<Code> {
    let text = std::io::BufReader::new(Input::open(path)?.reader);
    let root: Root =
        serde_json::from_reader(text).map_err(|error| Error::at(path, error.line() as u64, error))?;
    let mut code = Code::default();
    for function in root.kernels {
        for Parsed(site) in function.instructions {
            let mut site = site.map_err(|cause| Error::file(path, cause))?;
            site.control = site.control.filter(|_| function.is_captured_from_binary);
            code.insert((function.unique_function_id, site.pc), site);
        }
    }
    Ok(code)
}
