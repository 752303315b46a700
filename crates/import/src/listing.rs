//! `cuobjdump -sass` listings, which have the control bits that traces lack.
//!
//! A library's listing can run to gigabytes, so one pass finds where each function starts, and only those
//! that are launched are parsed. A compressed listing cannot be entered in the middle, so that pass parses
//! them as it goes.

use std::path::PathBuf;
use std::sync::OnceLock;

use memchr::memmem;
use rustc_hash::{FxHashMap, FxHashSet};

use super::input::Input;
use super::text::cursor::Cursor;
use warpclock_base::{Error, Result};
use warpclock_trace::Launch;
use warpclock_trace::build::{Listed, ListedFunction};

/// Where the control bits start in the upper word of a 128-bit instruction.
const CONTROL_SHIFT: u32 = 41;
/// Before Volta, a word of three such fields comes before every three instructions.
const FIELD_BITS: u32 = 21;

/// One function, as far as it has been read.
#[derive(Default)]
struct Function {
    code: ListedFunction,
    /// The pc and text of an instruction that awaits its upper word.
    unfinished: Option<(u32, Box<str>)>,
    /// The last word of three fields.
    fields: Option<u64>,
    /// The last instruction's own word is yet to come, as after the brace that closes a dual-issued pair.
    owes_word: bool,
}

impl Function {
    fn add_line(&mut self, line: &[u8]) -> std::result::Result<(), &'static str> {
        let Some(comment) = line.trim_ascii_start().strip_prefix(b"/*") else { return Ok(()) };
        if let Some(word) = Cursor(comment).address() {
            if std::mem::take(&mut self.owes_word) {
                return Ok(());
            }
            match self.unfinished.take() {
                Some((pc, text)) => {
                    _ = self.code.insert(pc, Listed { text, bits: (word >> CONTROL_SHIFT) as u32 })
                }
                None => self.fields = Some(word),
            }
            return Ok(());
        }
        let (pc, text, has_word) = instruction(comment).ok_or("cannot read this instruction")?;
        self.owes_word = !has_word;
        if let Some(word) = self.fields {
            self.code.insert(pc, Listed { text, bits: (word >> (FIELD_BITS * ((pc / 8 + 3) % 4))) as u32 });
        } else if self.unfinished.replace((pc, text)).is_some() {
            return Err("the encodings are missing; make the listing with `cuobjdump -sass`");
        }
        Ok(())
    }
}

struct Entry {
    architecture: u32,
    file: usize,
    /// Where its first line is.
    offset: u64,
    line: u64,
    function: OnceLock<Result<Function>>,
}

/// Any number of listing files.
pub(super) struct Listing {
    pub files: Vec<PathBuf>,
    /// The names of the kernels that are launched.
    launched: FxHashSet<Vec<u8>>,
    index: OnceLock<Result<FxHashMap<Vec<u8>, Vec<Entry>>>>,
}

impl Listing {
    pub fn new<'a>(files: Vec<PathBuf>, launched: impl Iterator<Item = &'a Launch>) -> Self {
        let launched = launched.map(|launch| launch.name.as_bytes().into()).collect();
        Self { files, launched, index: OnceLock::new() }
    }

    pub fn is_empty(&self) -> bool {
        self.files.is_empty()
    }

    /// The functions with the launch's name, those compiled for its generation or just before it first.
    pub fn functions(&self, launch: &Launch) -> impl Iterator<Item = Result<&ListedFunction>> + use<'_> {
        let Launch { ref name, architecture, .. } = *launch;
        let index = self.index.get_or_init(|| self.scan()).as_ref();
        let entries = index.ok().and_then(|index| index.get(name.as_bytes()));
        let mut entries = Vec::from_iter(entries.into_iter().flatten());
        entries.sort_by_key(|entry| architecture.wrapping_sub(entry.architecture));
        let functions =
            entries.into_iter().map(|entry| entry.function.get_or_init(|| self.parse(entry)).as_ref());
        index
            .err()
            .map(Err)
            .into_iter()
            .chain(functions)
            .map(|function| function.map(|it| &it.code).map_err(Error::clone))
    }

    fn scan(&self) -> Result<FxHashMap<Vec<u8>, Vec<Entry>>> {
        let (mut index, mut text) = (FxHashMap::<_, Vec<_>>::default(), Vec::new());
        for (file, path) in self.files.iter().enumerate() {
            let (mut input, mut architecture) = (Input::open(path)?, 0);
            let mut parsing = None;
            while input.line(&mut text)? {
                if let Some(name) = function_name(&text) {
                    parsing = None;
                    if !self.launched.contains(name) {
                        continue;
                    }
                    let function =
                        if input.compressed { Ok(Function::default()).into() } else { OnceLock::new() };
                    let entries = index.entry(name.into()).or_default();
                    entries.push(Entry {
                        architecture,
                        file,
                        offset: input.offset,
                        line: input.lines,
                        function,
                    });
                    parsing = entries.last_mut().and_then(|entry| entry.function.get_mut());
                } else if let Some(number) = text.trim_ascii_start().strip_prefix(b"code for sm_") {
                    let digits = number.iter().take_while(|byte| byte.is_ascii_digit()).count();
                    architecture = Cursor(&number[..digits]).small().unwrap_or(0);
                } else if let Some(parsed) = &mut parsing
                    && let Ok(function) = parsed
                    && let Err(cause) = function.add_line(&text)
                {
                    // It matters only if the function is launched.
                    **parsed = Err(input.fault(cause));
                }
            }
        }
        Ok(index)
    }

    fn parse(&self, entry: &Entry) -> Result<Function> {
        let mut input = Input::open_at(&self.files[entry.file], entry.offset, entry.line)?;
        let (mut function, mut text) = (Function::default(), Vec::new());
        while input.line(&mut text)? && function_name(&text).is_none() {
            function.add_line(&text).map_err(|cause| input.fault(cause))?;
        }
        Ok(function)
    }
}

fn function_name(line: &[u8]) -> Option<&[u8]> {
    Some(
        line.trim_ascii_start()
            .strip_prefix(b"Function")?
            .trim_ascii_start()
            .strip_prefix(b":")?
            .trim_ascii(),
    )
}

/// The pc and the text in a line such as `0070*/ @!P0 LDG.E R2, [R4.64] ;`, and whether a word follows them.
fn instruction(line: &[u8]) -> Option<(u32, Box<str>, bool)> {
    let end = memmem::find(line, b"*/")?;
    let (pc, rest) = (Cursor(&line[..end]).hex()?.try_into().ok()?, &line[end + 2..]);
    let word = memmem::find(rest, b"/*");
    let text = std::str::from_utf8(rest[..word.unwrap_or(rest.len())].trim_ascii()).ok()?;
    text.contains(|letter: char| letter.is_ascii_uppercase()).then(|| (pc, text.into(), word.is_some()))
}
