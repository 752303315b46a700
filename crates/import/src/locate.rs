//! Finding the trace in a folder, and the listings beside it.

use std::path::{Path, PathBuf};

use super::list::is_kernel_file;
use warpclock_base::{Error, Result};

/// The files that stand for a whole trace, best first.
const LISTS: [&str; 3] = ["kernelslist.g", super::protobuf::PROGRAM_FILE, "kernelslist"];

/// What a folder holds.
pub(super) enum Found {
    /// One file that stands for the trace.
    File(PathBuf),
    /// Kernels with no list, in the order of their numbers.
    Kernels(Vec<PathBuf>),
}

/// The files in `folder` whose names pass `wanted`, sorted.
fn files(folder: &Path, wanted: impl Fn(&str) -> bool) -> Result<Vec<PathBuf>> {
    let folder = if folder.as_os_str().is_empty() { Path::new(".") } else { folder };
    let entries = folder.read_dir().map_err(|error| Error::file(folder, error))?.flatten();
    // Hidden files include the `._` twins that macOS leaves on other file systems.
    let is_wanted = |name: &str| !name.starts_with('.') && wanted(name);
    let entries = entries.filter(|entry| is_wanted(&entry.file_name().to_string_lossy()));
    let mut paths = Vec::from_iter(entries.map(|entry| entry.path()));
    paths.sort();
    Ok(paths)
}

/// The `*.sass` files beside `file`.
pub(super) fn listings(file: &Path) -> Result<Vec<PathBuf>> {
    files(file.parent().unwrap_or(file), |name| name.to_ascii_lowercase().ends_with(".sass"))
}

fn launch_number(path: &Path) -> Option<u64> {
    let name = path.file_name()?.to_str()?;
    name.split(|letter: char| !letter.is_ascii_digit()).find(|digits| !digits.is_empty())?.parse().ok()
}

fn several(folder: &Path, paths: &[PathBuf]) -> Error {
    let [a, b] = [0, 1].map(|index| paths[index].file_name().unwrap_or_default().to_string_lossy());
    Error::file(
        folder,
        format_args!("the folder has more than one trace, such as {a} and {b}; name the one to use"),
    )
}

pub(super) fn find(folder: &Path) -> Result<Found> {
    if let Some(list) = LISTS.iter().map(|name| folder.join(name)).find(|path| path.is_file()) {
        return Ok(Found::File(list));
    }
    let only = |paths: Vec<PathBuf>| match &paths[..] {
        [] => None,
        [path] => Some(Ok(Found::File(path.clone()))),
        _ => Some(Err(several(folder, &paths))),
    };
    if let Some(found) = only(files(folder, |name| name.starts_with("kernelslist"))?) {
        return found;
    }
    let mut kernels = files(folder, is_kernel_file)?;
    kernels.sort_by_key(|path| launch_number(path));
    if let Some(pair) = kernels.windows(2).find(|pair| launch_number(&pair[0]) == launch_number(&pair[1])) {
        return Err(several(folder, pair));
    }
    if !kernels.is_empty() {
        return Ok(Found::Kernels(kernels));
    }
    // The tracer writes into a folder of this name.
    let inner = folder.join("traces");
    if inner.is_dir() && !inner.is_symlink() {
        return find(&inner);
    }
    only(files(folder, |name| name.ends_with(".wct"))?).unwrap_or_else(|| {
        Err(Error::file(folder, "no trace here: expected a kernelslist.g, kernel-*.traceg files or a .wct"))
    })
}
