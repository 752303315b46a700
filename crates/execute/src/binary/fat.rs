//! Fat binaries: one source file's code, for several architectures.

use std::io::Read;

use super::{MAX_BYTES, number};

const MAGIC: u64 = 0xba55_ed50;
const LZ4: u64 = 0x2000;
const ZSTD: u64 = 0x8000;
/// The flag of targets such as `sm_90a`, which run on that one architecture.
const SPECIFIC: u64 = 0x10_0000;
/// LZ4 cannot shrink its input more than this many times.
const LZ4_RATIO: u64 = 256;

/// What an image holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Form {
    /// Text for `ptxas`.
    Ptx,
    /// Machine code.
    Cubin,
}

/// The code for one architecture.
#[derive(Debug, Clone)]
pub struct Image<'a> {
    /// PTX or a cubin.
    pub form: Form,
    /// The SM number that it was made for.
    pub architecture: u32,
    flags: u64,
    stored: &'a [u8],
    expanded_bytes: u64,
}

/// The images of a fat binary.
#[derive(Debug, Clone)]
pub struct FatBinary<'a> {
    /// Those that are PTX or cubins.
    pub images: Vec<Image<'a>>,
}

impl<'a> FatBinary<'a> {
    /// The length of the header, which is enough for [`FatBinary::length`].
    pub const HEADER_BYTES: usize = 16;

    /// The length of the whole fat binary that starts with `header`.
    pub fn length(header: &[u8]) -> Result<usize, String> {
        match (number::<4>(header, 0), number::<2>(header, 6), number::<8>(header, 8)) {
            (Some(MAGIC), Some(16), Some(bytes @ ..=MAX_BYTES)) => Ok(Self::HEADER_BYTES + bytes as usize),
            (Some(MAGIC), Some(16), Some(_)) => Err("a fat binary is larger than the limit of 2 GiB".into()),
            _ => Err("a fat binary's header is damaged, or of a release that is not known".into()),
        }
    }

    /// Reads the fat binary at the start of `bytes`.
    pub fn parse(bytes: &'a [u8]) -> Result<Self, String> {
        let cut = || "a fat binary is cut short".to_owned();
        let mut rest = bytes.get(Self::HEADER_BYTES..Self::length(bytes)?).ok_or_else(cut)?;
        let mut images = Vec::new();
        while !rest.is_empty() {
            let image;
            (image, rest) = Image::split(rest).ok_or_else(cut)?;
            images.extend(image);
        }
        Ok(Self { images })
    }

    /// What the driver would load on a GPU: the newest cubin that runs there, or else the newest such PTX.
    pub fn choose(&self, architecture: u32) -> Option<&Image<'a>> {
        let usable = self.images.iter().filter(|image| image.runs_on(architecture));
        usable.max_by_key(|image| (image.form, image.architecture, image.is_specific()))
    }
}

impl<'a> Image<'a> {
    /// The first entry, unless it is of another kind, and those after it.
    fn split(bytes: &'a [u8]) -> Option<(Option<Self>, &'a [u8])> {
        let (header, rest) = bytes.split_at_checked(number::<4>(bytes, 4)? as usize)?;
        let (padded, rest) = rest.split_at_checked(usize::try_from(number::<8>(header, 8)?).ok()?)?;
        let form = match number::<2>(header, 0)? {
            1 => Form::Ptx,
            2 => Form::Cubin,
            _ => return Some((None, rest)),
        };
        let (flags, expanded_bytes) = (number::<8>(header, 40)?, number::<8>(header, 56)?);
        let stored = if flags & (LZ4 | ZSTD) == 0 {
            padded
        } else {
            padded.get(..number::<4>(header, 16)? as usize)?
        };
        let architecture = number::<4>(header, 28)? as u32;
        Some((Some(Self { form, architecture, flags, stored, expanded_bytes }), rest))
    }

    /// Whether it is for a target such as `sm_90a`.
    pub fn is_specific(&self) -> bool {
        self.flags & SPECIFIC != 0
    }

    /// Its name for the compiler: `sm_90a`, `compute_80`.
    pub fn target(&self) -> String {
        let prefix = if self.form == Form::Ptx { "compute" } else { "sm" };
        format!("{prefix}_{}{}", self.architecture, if self.is_specific() { "a" } else { "" })
    }

    fn runs_on(&self, architecture: u32) -> bool {
        match self.form {
            _ if self.is_specific() => self.architecture == architecture,
            Form::Cubin => self.architecture / 10 == architecture / 10 && self.architecture <= architecture,
            Form::Ptx => self.architecture <= architecture,
        }
    }

    /// The cubin or the text.
    pub fn content(&self) -> Result<Vec<u8>, String> {
        let damaged = |cause: String| format!("the code for {} is damaged: {cause}", self.target());
        let most = self.expanded_bytes.min(MAX_BYTES);
        let mut content = Vec::new();
        if self.flags & ZSTD != 0 {
            zstd::Decoder::with_buffer(self.stored)
                .and_then(|decoder| decoder.take(most).read_to_end(&mut content))
                .map_err(|error| damaged(error.to_string()))?;
        } else if self.flags & LZ4 != 0 {
            let most = most.min(self.stored.len() as u64 * LZ4_RATIO);
            content = lz4_flex::block::decompress(self.stored, most as usize)
                .map_err(|error| damaged(error.to_string()))?;
        } else {
            content.extend(self.stored);
        }
        if self.form == Form::Ptx {
            content.truncate(content.iter().position(|&byte| byte == 0).unwrap_or(content.len()));
        }
        Ok(content)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fat(entries: &[(u16, u32, u64, &[u8])]) -> Vec<u8> {
        let mut body = Vec::new();
        for &(kind, architecture, flags, content) in entries {
            let stored = match flags & (LZ4 | ZSTD) {
                ZSTD => zstd::encode_all(content, 1).unwrap(),
                LZ4 => lz4_flex::block::compress(content),
                _ => content.to_vec(),
            };
            let (length, padded) = (stored.len() as u64, stored.len().next_multiple_of(8));
            let first = u64::from(kind) | 64 << 32;
            let sm = u64::from(architecture) << 32;
            let header = [first, padded as u64, length, sm, 0, flags, 0, content.len() as u64];
            body.extend(header.iter().flat_map(|word| word.to_le_bytes()));
            body.extend(stored.iter().chain(&[0; 8]).take(padded));
        }
        [&(MAGIC | 1 << 32 | 16 << 48).to_le_bytes(), &(body.len() as u64).to_le_bytes(), &body[..]].concat()
    }

    #[test]
    fn a_gpu_gets_what_the_driver_would_give_it() {
        let bytes = fat(&[(2, 80, 0, b""), (1, 80, 0, b""), (2, 90, SPECIFIC, b""), (8, 75, 0, b"")]);
        let fat = FatBinary::parse(&bytes).unwrap();
        let chosen = [75, 80, 89, 90, 120].map(|sm| fat.choose(sm).map(Image::target).unwrap_or_default());
        assert_eq!(chosen, ["", "sm_80", "sm_80", "sm_90a", "compute_80"]);
    }

    #[test]
    fn every_compression_gives_the_text() {
        for flags in [0, LZ4, ZSTD] {
            let bytes = fat(&[(1, 90, flags, b".version 9.0\0")]);
            assert_eq!(FatBinary::parse(&bytes).unwrap().images[0].content().unwrap(), b".version 9.0");
        }
    }

    #[test]
    fn a_cut_file_is_refused() {
        let bytes = fat(&[(2, 90, ZSTD, b"code")]);
        (0..bytes.len()).for_each(|length| assert!(FatBinary::parse(&bytes[..length]).is_err()));
    }
}
