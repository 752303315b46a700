//! What a host program's file says before it runs.

use std::fs::File;
use std::path::Path;

use object::LittleEndian as Le;
use object::elf::{DT_NEEDED, FileHeader64};
use object::read::ReadCache;
use object::read::elf::{Dyn, FileHeader, SectionHeader};
use warpclock_base::{Error, Result};

use super::FatBinary;

/// A host program. A script has neither libraries nor code.
#[derive(Debug, Clone, Default)]
pub struct Executable {
    /// The shared libraries that it names.
    pub libraries: Vec<String>,
    /// The newest SM number that it has device code for.
    pub architecture: Option<u32>,
}

impl Executable {
    pub fn read(path: &Path) -> Result<Self> {
        if !std::fs::metadata(path).map_err(|error| Error::file(path, error))?.is_file() {
            return Err(Error::file(path, "not a .cu file or an executable"));
        }
        let file = File::open(path).map_err(|error| Error::file(path, error))?;
        Ok(Self::parse(&ReadCache::new(file)).unwrap_or_default())
    }

    fn parse(file: &ReadCache<File>) -> Option<Self> {
        let sections = FileHeader64::<Le>::parse(file).ok()?.sections(Le, file).ok()?;
        let mut executable = Self::default();
        if let Some((entries, strings)) = sections.dynamic(Le, file).ok()? {
            let strings = sections.strings(Le, file, strings).ok()?;
            let needed = entries.iter().filter(|entry| entry.d_tag(Le) == DT_NEEDED);
            let names = needed.filter_map(|entry| entry.string(Le, strings).ok());
            executable.libraries = names.map(|name| String::from_utf8_lossy(name).into()).collect();
        }
        if let Some((_, section)) = sections.section_by_name(Le, b".nv_fatbin") {
            let mut rest = section.data(Le, file).ok()?;
            while let (Ok(fat), Ok(length)) = (FatBinary::parse(rest), FatBinary::length(rest)) {
                let newest = fat.images.iter().map(|image| image.architecture).max();
                executable.architecture = executable.architecture.max(newest);
                rest = rest.get(length.next_multiple_of(8)..).unwrap_or_default();
            }
        }
        Some(executable)
    }

    /// The release of the shared runtime that it names.
    pub fn release(&self) -> Option<u32> {
        let version = self.libraries.iter().find_map(|name| name.strip_prefix("libcudart.so."))?;
        version.split('.').next()?.parse().ok()
    }
}
