//! The `-key = value` lines that open a kernel's file.

use super::cursor::{Cursor, key_value, quoted, triple};
use crate::input::Input;
use warpclock_base::{Error, Result};
use warpclock_trace::Launch;
use warpclock_trace::build::Header;

/// Tracers that do not name the generation are from Volta's time.
const OLDEST_ARCHITECTURE: u32 = 70;

/// Reads the header. `line` is left with the first line that is neither that nor a comment.
pub(crate) fn read(input: &mut Input, line: &mut Vec<u8>) -> Result<Header> {
    let launch = Launch { cluster: [1; 3], grid: [1; 3], block: [1; 3], ..Launch::default() };
    let mut header = Header { launch, shared_base: 0, local_base: 0 };
    let (mut has_grid, mut has_block, mut is_whole) = (false, false, false);
    while input.line(line)? {
        match line.trim_ascii() {
            [] => {}
            comment @ [b'#', ..] if !comment.starts_with(b"#BEGIN_TB") => is_whole = true,
            [b'-', setting @ ..] => {
                let Some((key, value)) = key_value(setting) else { continue };
                let key = key.to_ascii_lowercase();
                // Tracers write this after all that matters, and then a comment.
                is_whole |= key == b"accelsim tracer version" && line.ends_with(b"\n");
                has_grid |= key == b"grid dim";
                has_block |= key == b"block dim";
                set(&mut header, &key, value).map_err(|cause| input.fault(cause))?;
            }
            _ => {
                is_whole = true;
                break;
            }
        }
    }
    if !(has_grid && has_block) {
        let key = if has_grid { "block dim" } else { "grid dim" };
        return Err(
            input.fault(format!("not a kernel's trace: there is no `-{key} = (x,y,z)` before this line"))
        );
    }
    if !is_whole {
        return Err(Error::at(
            &input.path,
            input.lines - 1,
            "the file is cut short: it ends within its header",
        ));
    }
    if header.launch.architecture == 0 {
        header.launch.architecture = OLDEST_ARCHITECTURE;
    }
    if header.launch.name.is_empty() {
        header.launch.name = "unnamed".into();
    }
    Ok(header)
}

fn set(header: &mut Header, key: &[u8], value: &[u8]) -> std::result::Result<(), String> {
    let wrong = |what| format!("`{}` must be {what}, not {}", key.escape_ascii(), quoted(value));
    let number = || Cursor(value).small().ok_or_else(|| wrong("a number"));
    let shape = || triple(value).ok_or_else(|| wrong("(x,y,z)"));
    // Some tracers leave a placeholder here, and most kernels do without.
    let base = || Cursor(value).address().or(Cursor(value).hex()).unwrap_or(0);
    let launch = &mut header.launch;
    match key {
        b"kernel name" => launch.name = String::from_utf8_lossy(value).into(),
        b"kernel id" => launch.id = Cursor(value).decimal().unwrap_or(0),
        // Older tracers print a handle's lower half, with a sign.
        b"cuda stream id" => launch.stream = Cursor(value).signed().map_or_else(base, |handle| handle as u64),
        b"grid dim" => launch.grid = shape()?,
        b"block dim" => launch.block = shape()?,
        b"shmem" => launch.shared_bytes = number()?,
        b"nregs" => launch.registers = number()?,
        b"binary version" => launch.architecture = number()?,
        b"shmem base_addr" => header.shared_base = base(),
        b"local mem base_addr" => header.local_base = base(),
        _ => {}
    }
    launch.check()
}
