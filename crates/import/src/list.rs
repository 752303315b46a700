//! Kernel lists: `kernelslist` and `kernelslist.g`.

use std::path::{Path, PathBuf};

use super::input::Input;
use super::text::cursor::{Cursor, quoted};
use warpclock_base::{Error, Result};
use warpclock_trace::{Command, limits};

/// What users add to a file's name by compressing it after the list was written.
const SUFFIXES: [&str; 3] = ["", ".xz", ".zst"];

/// The copy that a line such as `MemcpyHtoD,0x7f00,4096` stands for, if it is one.
pub(super) fn copy(line: &[u8]) -> Option<std::result::Result<Command, String>> {
    let (name, rest) = line.split_at_checked("MemcpyHtoD".len())?;
    name.eq_ignore_ascii_case(b"MemcpyHtoD").then(|| {
        let mut fields = rest.split(|&byte| byte == b',').skip(1).map(Cursor);
        let address = fields.next().and_then(|mut field| field.address().or_else(|| field.hex()));
        match (address, fields.next().and_then(|mut field| field.decimal())) {
            (Some(address), Some(bytes)) if address.checked_add(bytes).is_some() => {
                Ok(Command::Copy { address, bytes })
            }
            _ => Err(format!("expected `MemcpyHtoD,0x<address>,<bytes>`, but found {}", quoted(line))),
        }
    })
}

/// Whether a file's name is that of one kernel's trace.
pub(super) fn is_kernel_file(name: &str) -> bool {
    let mut stems = SUFFIXES.iter().filter_map(|suffix| name.strip_suffix(suffix));
    stems.any(|stem| [".trace", ".traceg", ".tracez"].iter().any(|kind| stem.ends_with(kind)))
}

/// Reads a list: its commands, and the file of each launch. As in Accel-Sim, other lines are skipped.
pub(super) fn read(path: &Path) -> Result<(Vec<Command>, Vec<PathBuf>)> {
    let (mut input, mut text) = (Input::open(path)?, Vec::new());
    let (mut commands, mut files) = (Vec::new(), Vec::new());
    while input.line(&mut text)? {
        let line = String::from_utf8_lossy(text.trim_ascii());
        if let Some(command) = copy(line.as_bytes()) {
            commands.push(command.map_err(|cause| input.fault(cause))?);
        } else if !line.starts_with('#')
            && (line.to_lowercase().starts_with("kernel") || line.contains(".trace"))
        {
            let mut names = SUFFIXES.iter().map(|suffix| path.with_file_name(format!("{line}{suffix}")));
            let missing =
                || input.fault(format!("cannot find the kernel's file {}", quoted(line.as_bytes())));
            commands.push(Command::Launch(files.len()));
            files.push(names.find(|name| name.is_file()).ok_or_else(missing)?);
        }
        if commands.len() > limits::COMMANDS {
            return Err(input.fault(format!("the list is over the limit of {} commands", limits::COMMANDS)));
        }
    }
    if files.is_empty() {
        return Err(Error::file(
            path,
            "not a trace: it is no .wct, has no kernel's header, and lists no kernels",
        ));
    }
    Ok((commands, files))
}
