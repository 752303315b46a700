//! NVIDIA's compiler, assembler and disassembler: finding them and running them.

mod compile;
mod search;

use std::fs::{self, File};
use std::io::{Read, Seek};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use tempfile::TempDir;
use warpclock_base::{Error, Progress, Result};

pub(crate) use compile::{Build, compile};
pub use search::Tool;

/// The longest that a tool's end, or Ctrl-C, goes unnoticed.
const PATIENCE: Duration = Duration::from_millis(2);

/// A private folder, which goes with its owner.
pub(crate) fn scratch() -> Result<TempDir> {
    let made = tempfile::Builder::new().prefix("warpclock-").tempdir();
    made.map_err(|error| Error::file(std::env::temp_dir(), error))
}

pub(crate) fn write(path: PathBuf, bytes: &[u8]) -> Result<PathBuf> {
    fs::write(&path, bytes).map_err(|error| Error::file(&path, error)).map(|()| path)
}

/// Runs a tool, and gives all that it printed. That is the cause of the error if it fails.
fn run(command: &mut Command, progress: &Progress) -> Result<String> {
    let path = PathBuf::from(command.get_program());
    let broken = |error: std::io::Error| Error::file(&path, format!("cannot be run: {error}"));
    let mut log: File = tempfile::tempfile().map_err(broken)?;
    let (out, errors) = (log.try_clone().map_err(broken)?, log.try_clone().map_err(broken)?);
    let mut child = command.stdin(Stdio::null()).stdout(out).stderr(errors).spawn().map_err(broken)?;
    let status = loop {
        let status = child.try_wait().map_err(broken)?;
        if progress.stopped() {
            let _ = child.kill().and_then(|()| child.wait());
            return Err(Error::Interrupted);
        }
        match status {
            Some(status) => break status,
            None => std::thread::sleep(PATIENCE),
        }
    };
    let mut said = Vec::new();
    log.rewind().and_then(|()| log.read_to_end(&mut said)).map_err(broken)?;
    let said = String::from_utf8_lossy(&said).into_owned();
    if status.success() {
        return Ok(said);
    }
    let name = path.file_name().unwrap_or_default().display();
    Err(Error::invalid(format!("{name} failed ({status}):\n{}", said.trim_end())))
}

/// The listing of the kernel whose symbol has this number, or of all code, with its encodings and source lines.
pub(crate) fn disassemble(cubin: &Path, symbol: Option<usize>, progress: &Progress) -> Result<String> {
    let mut command = Command::new(Tool::Disassembler.find()?);
    command.args(symbol.iter().flat_map(|symbol| ["-fun".into(), symbol.to_string()]));
    run(command.args(["-c", "-hex", "-gi"]).arg(cubin), progress)
}

/// Makes a cubin for `target`, such as `sm_90`, as the driver does for a program that has only PTX for it.
pub(crate) fn assemble(ptx: &[u8], target: &str, progress: &Progress) -> Result<Vec<u8>> {
    let folder = scratch()?;
    let (source, cubin) = (write(folder.path().join("code.ptx"), ptx)?, folder.path().join("code.cubin"));
    let mut command = Command::new(Tool::Assembler.find()?);
    run(command.args(["-lineinfo", "-arch", target, "-o"]).args([&cubin, &source]), progress)?;
    fs::read(&cubin).map_err(|error| Error::file(cubin, error))
}
