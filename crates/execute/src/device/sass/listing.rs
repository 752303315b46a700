//! Finds one kernel in the output of `nvdisasm -c -hex -gi`.

use rustc_hash::FxHashMap;

use super::{INSTRUCTION_BYTES, operand};

/// One instruction as it is printed, with its labels replaced by addresses.
#[derive(Debug, Default)]
pub(in crate::device) struct Line {
    pub text: String,
    pub encoding: [u64; 2],
    /// The number of its file in [`Listing::files`], and its line there.
    pub source: Option<(usize, u32)>,
}

impl Line {
    /// Its guard, opcode and operands.
    pub fn parts(&self) -> (Option<&str>, &str, &str) {
        fn word(text: &str) -> (&str, &str) {
            text.trim().split_once(' ').unwrap_or((text.trim(), ""))
        }
        let (guard, rest) = self.text.strip_prefix('@').map_or((None, &*self.text), |text| {
            let (guard, rest) = word(text);
            (Some(guard), rest)
        });
        let (opcode, operands) = word(rest);
        (guard, opcode, operands.trim())
    }

    /// The 21 control bits, reuse flags included.
    pub fn control(&self) -> u32 {
        (self.encoding[1] >> 41) as u32 & 0x1f_ffff
    }
}

/// Gives the address of a variable or function that relocatable code names.
pub type Symbols<'a> = &'a mut dyn FnMut(&str) -> u64;

#[derive(Debug, Default)]
pub(super) struct Listing {
    pub architecture: u32,
    pub lines: Vec<Line>,
    pub files: Vec<String>,
    /// The pc of each function that was linked in, by its address.
    pub entries: FxHashMap<u64, u64>,
}

/// Reads sections of code, one after another.
#[derive(Default)]
struct Reader<'a> {
    listing: Listing,
    labels: FxHashMap<&'a str, u64>,
    files: FxHashMap<&'a str, usize>,
}

impl Listing {
    pub fn parse(text: &str, name: &str, symbols: Symbols) -> Result<Self, String> {
        let mut reader = Reader::default();
        reader.listing.architecture = architecture(text)?;
        let start = text
            .find(&format!(".text.{name}:"))
            .ok_or_else(|| format!("the listing has no kernel {name}"))?;
        reader.section(name, &text[start..])?;
        // Relocatable code keeps its functions in sections of their own, and may call any through a pointer.
        if reader.listing.lines.iter().any(|line| line.text.contains("32@lo(")) {
            for section in text.split(".section").filter(|section| !section.contains("STO_CUDA_ENTRY")) {
                if let Some((name, code)) =
                    section.split_once("\n.text.").and_then(|(_, rest)| rest.split_once(':'))
                {
                    let pc = reader.pc();
                    reader.listing.entries.insert(symbols(name), pc);
                    reader.section(name, code)?;
                }
            }
        }
        let Reader { mut listing, labels, .. } = reader;
        for line in &mut listing.lines {
            if let Some(text) = resolved(&line.text, &labels, symbols) {
                line.text = text;
            }
        }
        Ok(listing)
    }
}

impl<'a> Reader<'a> {
    fn pc(&self) -> u64 {
        self.listing.lines.len() as u64 * u64::from(INSTRUCTION_BYTES)
    }

    fn section(&mut self, name: &'a str, text: &'a str) -> Result<(), String> {
        let (start, mut source, mut users_own) = (self.pc(), None, false);
        self.labels.insert(name, start);
        for line in text.lines().map(str::trim).take_while(|line| !line.starts_with(".section")) {
            let (bad, pc) = (|| format!("cannot read this line of {name}'s listing: {line}"), self.pc());
            let Listing { lines, files, .. } = &mut self.listing;
            if let Some(place) = line.strip_prefix("//## File \"") {
                // Inlined code has a line for each caller. The innermost outside a library is the user's.
                let (path, number) = source_line(place).ok_or_else(bad)?;
                if !users_own {
                    let file = *self.files.entry(path).or_insert_with(|| {
                        files.push(path.into());
                        files.len() - 1
                    });
                    (source, users_own) = (Some((file, number)), !is_toolkit_header(path));
                }
            } else if line.starts_with("/* 0x") {
                lines.last_mut().ok_or_else(bad)?.encoding[1] = encoding(line).ok_or_else(bad)?;
            } else if let Some(rest) = line.strip_prefix("/*") {
                let (address, rest) = rest.split_once("*/").ok_or_else(bad)?;
                let (text, rest) = rest.rsplit_once(';').ok_or_else(bad)?;
                let low = encoding(rest)
                    .filter(|_| u64::from_str_radix(address, 16) == Ok(pc - start))
                    .ok_or_else(bad)?;
                let text = text.split("(*").next().unwrap_or(text).trim().into();
                lines.push(Line { text, encoding: [low, 0], source });
                users_own = false;
            } else if let Some(label) = line.strip_suffix(':') {
                self.labels.insert(label, pc);
            }
        }
        Ok(())
    }
}

/// nvcc names its own headers by way of its folder.
fn is_toolkit_header(path: &str) -> bool {
    path.contains("/bin/../") || path.contains("/bin//../") || path.contains("/include/cccl/")
}

/// An instruction with a number in place of its label, or of a half of a symbol's address.
fn resolved(text: &str, labels: &FxHashMap<&str, u64>, symbols: Symbols) -> Option<String> {
    let forms = [("`(", 0, u64::MAX), ("32@lo(", 0, u32::MAX.into()), ("32@hi(", 32, u64::MAX)];
    let ((before, rest), shift, kept) =
        forms.iter().find_map(|&(mark, shift, kept)| Some((text.split_once(mark)?, shift, kept)))?;
    let (sum, after) = rest.rsplit_once(')')?;
    let (name, addend) = sum.trim_matches(['(', ')']).split_once(" + ").unwrap_or((sum, "0x0"));
    let value = match (addend.strip_suffix("@srel"), labels.get(name)) {
        (Some(label), _) => *labels.get(label)?,
        (None, Some(&pc)) if kept == u64::MAX && shift == 0 => pc,
        _ => symbols(name).wrapping_add(operand::integer(addend)?),
    };
    Some(format!("{before}{:#x}{after}", value >> shift & kept))
}

fn architecture(text: &str) -> Result<u32, String> {
    let number = |line: &str| {
        let (_, rest) = line.split_once("sm_").or_else(|| line.split_once("EF_CUDA_SM"))?;
        rest.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
    };
    let names_it = |line: &&str| line.starts_with(".target") || line.starts_with(".headerflags");
    let found = text.lines().map(str::trim).filter(names_it).find_map(number);
    found.ok_or_else(|| "the listing names no architecture".into())
}

fn source_line(place: &str) -> Option<(&str, u32)> {
    let (path, rest) = place.split_once("\", line ")?;
    Some((path, rest.split(' ').next()?.parse().ok()?))
}

fn encoding(comment: &str) -> Option<u64> {
    u64::from_str_radix(comment.trim().strip_prefix("/* 0x")?.strip_suffix(" */")?, 16).ok()
}
