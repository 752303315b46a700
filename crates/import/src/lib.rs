//! Readers of outside trace formats, all feeding one builder.

mod input;
mod kept;
mod list;
mod listing;
mod locate;
mod outside;
mod parcel;
mod passage;
mod pipeline;
mod protobuf;
mod text;
mod twins;

use std::io::Read;
use std::path::{Path, PathBuf};

use list::List;
use locate::Found;
use outside::{KernelFiles, Outside};

use warpclock_base::{Error, Progress, Result};
use warpclock_trace::{Trace, WctFile, is_wct};

/// How to read a trace that is not yet a `.wct`.
#[derive(Debug, Clone, Default)]
pub struct ImportOptions {
    /// A `cuobjdump -sass` listing; by default, the `*.sass` files beside the trace.
    pub sass: Option<PathBuf>,
    /// Host threads; `None` uses all.
    pub threads: Option<usize>,
    /// Stops an import that is under way.
    pub progress: Progress,
}

/// Opens a trace folder, a kernel list, one kernel's file or a `.wct`.
pub fn open(path: impl AsRef<Path>, options: &ImportOptions) -> Result<Box<dyn Trace>> {
    let path = path.as_ref();
    if path.is_dir() {
        return match locate::find(path)? {
            Found::File(file) => open(file, options),
            Found::Kernels(first, list) => open_kernels(&first, list, options),
        };
    }
    let (file, _) = input::open_file(path)?;
    let mut start = [0; 16];
    let length = (&file).read(&mut start).map_err(|error| Error::file(path, error))?;
    if is_wct(&start[..length]) {
        if let Some(listing) = &options.sass {
            let cause = format_args!(
                "a .wct keeps the control bits of its import, so the listing {} cannot be applied; \
                 leave out --sass, or import the original trace again with it",
                listing.display()
            );
            return Err(Error::file(path, cause));
        }
        return Ok(Box::new(WctFile::open(path, file)?));
    }
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    if name.ends_with(".pb") {
        let (list, format) = protobuf::Protobuf::open(path)?;
        return Outside::open(path, &list, format, options);
    }
    if name.ends_with(".wct") {
        return Err(Error::file(path, "not a .wct: it is empty, or its first bytes are wrong"));
    }
    if list::is_kernel_file(&name) || input::Input::open(path)?.starts_with_header() {
        return open_kernels(path, List::of_files([path.into()]), options);
    }
    open_kernels(path, locate::named_list(path)?, options)
}

fn open_kernels(path: &Path, mut list: List, options: &ImportOptions) -> Result<Box<dyn Trace>> {
    let files = std::mem::take(&mut list.kernels).into_iter().map(|kernel| kernel.file).collect();
    Outside::open(path, &list, KernelFiles(files), options)
}
