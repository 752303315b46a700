//! Kernel lists: `kernelslist` and `kernelslist.g`, and those of each CUDA context.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::input::Input;
use super::text::cursor::{Cursor, quoted};
use warpclock_base::{Error, Result};
use warpclock_trace::{Command, limits};

/// What users add to a file's name by compressing it after the list was written.
const SUFFIXES: [&str; 3] = ["", ".xz", ".zst"];
/// A note names this many kinds of line that are not simulated, each by this much of its start.
const MOST_KINDS: usize = 32;
const KIND_LETTERS: usize = 60;

/// One launch of a list.
pub(super) struct Listed {
    /// As the list has it.
    pub name: String,
    /// A file that is missing is a fault only once its launch is reached.
    pub file: Result<PathBuf>,
}

/// The commands of a program.
#[derive(Default)]
pub(super) struct List {
    pub commands: Vec<Command>,
    pub kernels: Vec<Listed>,
    /// The files that it was read from.
    pub paths: Vec<PathBuf>,
    /// The position of each later context's first command.
    pub contexts: Vec<usize>,
    pub notes: Vec<String>,
    /// How many lines of each kind are not simulated.
    skipped: BTreeMap<String, u64>,
}

/// The address and the length in a line such as `MemcpyHtoD,0x7f00,4096`.
fn extent(line: &[u8]) -> Option<(u64, u64)> {
    let mut fields = line.split(|&byte| byte == b',').skip(1).map(Cursor);
    let address = fields.next().and_then(|mut field| field.address().or_else(|| field.hex()))?;
    let bytes = fields.next()?.decimal()?;
    address.checked_add(bytes).map(|_| (address, bytes))
}

/// Whether a file's name is that of one kernel's trace.
pub(super) fn is_kernel_file(name: &str) -> bool {
    let mut stems = SUFFIXES.iter().filter_map(|suffix| name.strip_suffix(suffix));
    stems.any(|stem| [".trace", ".traceg", ".tracez"].iter().any(|kind| stem.ends_with(kind)))
}

impl List {
    /// Reads a list's file, which may name no kernel.
    pub fn read(path: &Path) -> Result<Self> {
        let (mut input, mut text) = (Input::open(path)?, Vec::new());
        let mut list = Self { paths: vec![path.into()], ..Self::default() };
        while input.line(&mut text)? {
            let line = String::from_utf8_lossy(text.trim_ascii());
            if !line.starts_with('#')
                && (line.to_lowercase().starts_with("kernel") || line.contains(".trace"))
            {
                let mut names = SUFFIXES.iter().map(|suffix| path.with_file_name(format!("{line}{suffix}")));
                let missing =
                    || input.fault(format!("cannot find the kernel's file {}", quoted(line.as_bytes())));
                list.launch(line.to_string(), names.find(|name| name.is_file()).ok_or_else(missing));
            } else {
                list.other(&line).map_err(|cause| input.fault(cause))?;
            }
            if list.commands.len() > limits::COMMANDS {
                return Err(
                    input.fault(format!("the list is over the limit of {} commands", limits::COMMANDS))
                );
            }
        }
        Ok(list)
    }

    /// One launch for each file.
    pub fn of_files(files: impl IntoIterator<Item = PathBuf>) -> Self {
        let mut list = Self::default();
        files.into_iter().for_each(|file| list.launch(super::locate::name(&file).into(), Ok(file)));
        list
    }

    pub fn launch(&mut self, name: String, file: Result<PathBuf>) {
        self.commands.push(Command::Launch(self.kernels.len()));
        self.kernels.push(Listed { name, file });
    }

    /// Takes a line that launches nothing.
    pub fn other(&mut self, line: &str) -> std::result::Result<(), String> {
        let is_name = |letter: char| letter.is_ascii_alphanumeric() || letter == '_';
        let name = line.split(|letter| !is_name(letter)).next().unwrap_or_default();
        let kind = name.to_ascii_lowercase();
        match extent(line.as_bytes()) {
            _ if line.is_empty() || line.starts_with('#') => {}
            Some((address, bytes)) if kind.starts_with("memcpyhtod") => {
                self.commands.push(Command::Copy { address, bytes })
            }
            Some((address, bytes)) if kind.starts_with("memcpydtoh") => {
                self.commands.push(Command::CopyBack { address, bytes })
            }
            None if kind.starts_with("memcpyhtod") => {
                return Err(format!(
                    "expected `MemcpyHtoD,0x<address>,<bytes>`, but found {}",
                    quoted(line.as_bytes())
                ));
            }
            _ => {
                self.commands.extend(kind.starts_with("nccl").then_some(Command::Unsimulated));
                self.skip(
                    if name.is_empty() {
                        quoted(line.as_bytes())
                    } else {
                        name.chars().take(KIND_LETTERS).collect()
                    },
                    1,
                );
            }
        }
        Ok(())
    }

    fn skip(&mut self, kind: String, lines: u64) {
        let is_named = self.skipped.len() < MOST_KINDS || self.skipped.contains_key(&kind);
        *self.skipped.entry(if is_named { kind } else { "others".into() }).or_default() += lines;
    }

    /// Adds the commands of another context after its own.
    pub fn append(&mut self, other: Self) {
        self.contexts.extend((!self.commands.is_empty()).then_some(self.commands.len()));
        let renumbered = |command: Command| {
            command.launch().map_or(command, |at| Command::Launch(self.kernels.len() + at))
        };
        self.commands.extend(other.commands.into_iter().map(renumbered));
        self.kernels.extend(other.kernels);
        self.paths.extend(other.paths);
        other.skipped.into_iter().for_each(|(kind, lines)| self.skip(kind, lines));
    }

    /// All that the user should know of it.
    pub fn all_notes(&self) -> Vec<String> {
        let skipped = Vec::from_iter(self.skipped.iter().map(|(kind, lines)| format!("{kind} ({lines})")));
        let skipped = (!skipped.is_empty()).then(|| {
            format!("these commands of the list are not simulated, and take no time: {}", skipped.join(", "))
        });
        self.notes.iter().cloned().chain(skipped).collect()
    }

    /// Fails if it launches nothing.
    pub fn with_kernels(self, path: &Path) -> Result<Self> {
        let cause = "not a trace: it is no .wct, has no kernel's header, and lists no kernels";
        if self.kernels.is_empty() { Err(Error::file(path, cause)) } else { Ok(self) }
    }
}
