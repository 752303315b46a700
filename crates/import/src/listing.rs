//! `cuobjdump -sass` listings, which have the control bits that traces lack.
//!
//! A library's listing can run to gigabytes, so one pass finds where each function starts, and only those
//! that are launched are parsed. A compressed listing cannot be entered in the middle, so that pass parses
//! all of it.

use std::path::PathBuf;
use std::sync::OnceLock;

use memchr::memmem;
use rustc_hash::FxHashMap;

use super::input::Input;
use super::text::cursor::Cursor;
use warpclock_base::{Error, Result};
use warpclock_trace::isa::{Control, Opcode};

/// Where the control bits start in the upper word of a 128-bit instruction.
const CONTROL_SHIFT: u32 = 41;
/// Before Volta, a word of three such fields comes before every three instructions.
const FIELD_BITS: u32 = 21;

/// One function, as far as it has been read.
#[derive(Default)]
pub(super) struct Function {
    /// By pc, the mnemonic's fingerprint and the control bits.
    code: FxHashMap<u32, (u32, u32)>,
    /// The pc and fingerprint of an instruction that awaits its upper word.
    unfinished: Option<(u32, u32)>,
    /// The last word that stood alone.
    fields: Option<u64>,
}

fn fingerprint(mnemonic: &[u8]) -> u32 {
    xxhash_rust::xxh3::xxh3_64(mnemonic) as u32
}

impl Function {
    /// The control bits at `pc`, if the instruction there is the one that was traced.
    pub fn control(&self, pc: u32, opcode: Opcode) -> Option<Control> {
        let &(mnemonic, bits) = self.code.get(&pc)?;
        (mnemonic == fingerprint(opcode.mnemonic().as_bytes())).then(|| Control::from_bits(bits))
    }

    fn add_line(&mut self, text: &[u8]) -> std::result::Result<(), &'static str> {
        let Some(comment) = text.trim_ascii_start().strip_prefix(b"/*") else { return Ok(()) };
        if let Some(word) = Cursor(comment).address() {
            match self.unfinished.take() {
                Some((pc, mnemonic)) => _ = self.code.insert(pc, (mnemonic, (word >> CONTROL_SHIFT) as u32)),
                None => self.fields = Some(word),
            }
            return Ok(());
        }
        let (pc, mnemonic) = instruction(comment).ok_or("cannot read this instruction")?;
        if let Some(word) = self.fields {
            self.code.insert(pc, (mnemonic, (word >> (FIELD_BITS * ((pc / 8 + 3) % 4))) as u32));
        } else if self.unfinished.replace((pc, mnemonic)).is_some() {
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
    index: OnceLock<Result<FxHashMap<Vec<u8>, Vec<Entry>>>>,
}

impl Listing {
    pub fn new(files: Vec<PathBuf>) -> Self {
        Self { files, index: OnceLock::new() }
    }

    pub fn is_empty(&self) -> bool {
        self.files.is_empty()
    }

    /// The functions with this name, those compiled for `architecture` or just before it first.
    pub fn functions(&self, name: &str, architecture: u32) -> impl Iterator<Item = Result<&Function>> {
        let index = self.index.get_or_init(|| self.scan()).as_ref();
        let entries = index.ok().and_then(|index| index.get(name.as_bytes()));
        let mut entries = Vec::from_iter(entries.into_iter().flatten());
        entries.sort_by_key(|entry| architecture.wrapping_sub(entry.architecture));
        let functions =
            entries.into_iter().map(|entry| entry.function.get_or_init(|| self.parse(entry)).as_ref());
        index.err().map(Err).into_iter().chain(functions).map(|function| function.map_err(Error::clone))
    }

    fn scan(&self) -> Result<FxHashMap<Vec<u8>, Vec<Entry>>> {
        let (mut index, mut text) = (FxHashMap::<_, Vec<_>>::default(), Vec::new());
        for (file, path) in self.files.iter().enumerate() {
            let (mut input, mut architecture) = (Input::open(path)?, 0);
            let mut parsing = None;
            while input.line(&mut text)? {
                if let Some(name) = function_name(&text) {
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

/// The pc and the mnemonic's fingerprint, from a line such as `0070*/ @!P0 LDG.E R2, [R4.64] ;`.
fn instruction(text: &[u8]) -> Option<(u32, u32)> {
    let end = memmem::find(text, b"*/")?;
    let pc = Cursor(&text[..end]).hex()?.try_into().ok()?;
    let opcode = Cursor(&text[end + 2..]).words().find(|word| word[0].is_ascii_uppercase())?;
    Some((pc, fingerprint(opcode.split(|byte| b".;".contains(byte)).next()?)))
}
