//! Reading users' small text files, and writing files that appear whole or not at all.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;
use xxhash_rust::xxh3::Xxh3;

use crate::{Error, Progress, Result};

/// A UTF-8 file's text without its byte-order mark. A file of more than `max_bytes` is refused.
pub fn read_text(path: &Path, max_bytes: u64) -> Result<String> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(max_bytes + 1).read_to_end(&mut bytes))
        .map_err(|error| Error::file(path, error))?;
    if bytes.len() as u64 > max_bytes {
        return Err(Error::file(path, format!("larger than the limit of {} MiB", max_bytes >> 20)));
    }
    let text = String::from_utf8(bytes).map_err(|_| Error::file(path, "not UTF-8 text; save it as UTF-8"))?;
    Ok(text.strip_prefix('\u{feff}').map(str::to_owned).unwrap_or(text))
}

/// The XXH3 of a file's content. `progress` can stop the reading.
pub fn hash(path: &Path, progress: &Progress) -> Result<u128> {
    let unreadable = |error: io::Error| Error::file(path, error);
    let mut file = BufReader::with_capacity(1 << 16, File::open(path).map_err(unreadable)?);
    let mut hasher = Xxh3::new();
    while !progress.stopped() {
        let bytes = file.fill_buf().map_err(unreadable)?;
        let length = bytes.len();
        if length == 0 {
            return Ok(hasher.digest128());
        }
        hasher.update(bytes);
        file.consume(length);
    }
    Err(Error::Interrupted)
}

/// Writes a file under a temporary name and renames it, so that a failure harms nothing. A device or a
/// pipe is written directly, and a symbolic link is followed.
pub fn write_whole(path: &Path, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let fill = |file: &File| {
        let mut out = BufWriter::new(file);
        write(&mut out).and_then(|()| out.flush())
    };
    let written = if is_stream(path) {
        File::create(path).and_then(|file| fill(&file))
    } else {
        let target = resolve(path);
        temporary_beside(&target).and_then(|temporary| {
            fill(temporary.as_file())?;
            temporary.persist(&target).map(drop).map_err(|failure| failure.error)
        })
    };
    written.map_err(|error| cannot_write(path, &error))
}

/// Checks that [`write_whole`] could write `path`, and leaves nothing behind.
pub fn check_writable(path: &Path) -> Result<()> {
    if is_stream(path) {
        return Ok(());
    }
    temporary_beside(&resolve(path)).map(drop).map_err(|error| cannot_write(path, &error))
}

/// The one name of a file that may not exist yet: absolute, with links followed.
pub fn resolve(path: &Path) -> PathBuf {
    let in_folder = || Some(folder_of(path).canonicalize().ok()?.join(path.file_name()?));
    path.canonicalize().ok().or_else(in_folder).unwrap_or_else(|| path.into())
}

/// Whether `path` exists, and one of `others` is the same file under any name.
pub fn is_among(path: &Path, others: impl IntoIterator<Item = impl AsRef<Path>>) -> bool {
    // A trace can have a million files, and a size is much quicker to find than a full name.
    let size = |path: &Path| fs::metadata(path).ok().map(|found| found.len());
    let (own_size, target) = (size(path), resolve(path));
    let is_same = |other: &Path| size(other) == own_size && resolve(other) == target;
    own_size.is_some() && others.into_iter().any(|other| is_same(other.as_ref()))
}

/// Whether `path` is a device or a pipe.
pub fn is_stream(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|found| !found.is_file() && !found.is_dir())
}

/// Whether a tracer would have written this file. A trace folder's files are inputs without being named.
pub fn is_trace_part(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let name = name.trim_end_matches(".xz").trim_end_matches(".zst");
    let endings = [".trace", ".traceg", ".tracez", ".sass", ".pb", "enhanced_execution_info.json"];
    name.starts_with("kernelslist") || endings.iter().any(|ending| name.ends_with(ending))
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// A file with the permissions that `target` has, or would have if it were new.
pub fn temporary_beside(target: &Path) -> io::Result<NamedTempFile> {
    let existing = fs::metadata(target).ok();
    match &existing {
        Some(found) if found.is_dir() => return Err(io::Error::other("it is a folder")),
        Some(found) if found.permissions().readonly() => return Err(io::Error::other("it is read-only")),
        _ => {}
    }
    let create = |path: &Path| File::create_new(path);
    let temporary = tempfile::Builder::new().prefix(".warpclock-").make_in(folder_of(target), create)?;
    if let Some(found) = existing {
        temporary.as_file().set_permissions(found.permissions())?;
    }
    Ok(temporary)
}

fn cannot_write(path: &Path, error: &io::Error) -> Error {
    Error::file(path, format!("cannot be written: {error}"))
}
