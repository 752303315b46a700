//! Finds one kernel in the output of `nvdisasm -c -hex -gi`.

use rustc_hash::FxHashMap;

use super::INSTRUCTION_BYTES;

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

#[derive(Debug, Default)]
pub(super) struct Listing {
    pub architecture: u32,
    pub lines: Vec<Line>,
    pub files: Vec<String>,
}

impl Listing {
    pub fn parse(text: &str, name: &str) -> Result<Self, String> {
        let mut listing = Self { architecture: architecture(text)?, ..Self::default() };
        let heading = format!(".text.{name}:");
        let start = text.find(&heading).ok_or_else(|| format!("the listing has no kernel {name}"))?;
        let mut labels = FxHashMap::from_iter([(name, 0)]);
        let mut files = FxHashMap::default();
        let (mut source, mut users_own) = (None, false);
        for line in text[start..].lines().map(str::trim).take_while(|line| !line.starts_with(".section")) {
            let bad = || format!("cannot read this line of {name}'s listing: {line}");
            let pc = listing.lines.len() as u64 * u64::from(INSTRUCTION_BYTES);
            if let Some(place) = line.strip_prefix("//## File \"") {
                // Inlined code has a line for each caller. The innermost outside a library is the user's.
                let (path, number) = source_line(place).ok_or_else(bad)?;
                if !users_own {
                    let file = *files.entry(path).or_insert_with(|| {
                        listing.files.push(path.into());
                        listing.files.len() - 1
                    });
                    (source, users_own) = (Some((file, number)), !path.contains("/include/"));
                }
            } else if line.starts_with("/* 0x") {
                listing.lines.last_mut().ok_or_else(bad)?.encoding[1] = encoding(line).ok_or_else(bad)?;
            } else if let Some(rest) = line.strip_prefix("/*") {
                let (address, rest) = rest.split_once("*/").ok_or_else(bad)?;
                let (text, rest) = rest.rsplit_once(';').ok_or_else(bad)?;
                let low =
                    encoding(rest).filter(|_| u64::from_str_radix(address, 16) == Ok(pc)).ok_or_else(bad)?;
                let text = text.split("(*").next().unwrap_or(text).trim().into();
                listing.lines.push(Line { text, encoding: [low, 0], source });
                users_own = false;
            } else if let Some(label) = line.strip_suffix(':') {
                labels.insert(label, pc);
            }
        }
        for line in &mut listing.lines {
            if let Some((before, label)) = line.text.split_once("`(")
                && let Some(target) = label.strip_suffix(')').and_then(|label| labels.get(label))
            {
                line.text = format!("{before}{target:#x}");
            }
        }
        Ok(listing)
    }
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
