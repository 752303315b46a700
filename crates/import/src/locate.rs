//! Finding the trace in a folder, and the listings beside it.
//!
//! The tracer writes a list for each CUDA context, `kernelslist_ctx_0x…`, and grouping adds one that ends
//! in `.g`. The first context's may also, or only, be named `kernelslist` and `kernelslist.g`.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::list::{List, is_kernel_file};
use super::protobuf::PROGRAM_FILE;
use warpclock_base::{Error, Result};

const LIST: &str = "kernelslist";
const GROUPED_LIST: &str = "kernelslist.g";

/// What a folder holds.
pub(super) enum Found {
    /// One file that stands for the trace.
    File(PathBuf),
    /// Its lists or, with none, its kernels; and the first of those files.
    Kernels(PathBuf, List),
}

/// A file's name without its folder.
pub(super) fn name(path: &Path) -> Cow<'_, str> {
    path.file_name().unwrap_or_default().to_string_lossy()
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

/// The context in the name of a list or a kernel; empty if it has none.
fn context(name: &str) -> &str {
    name.split_once("ctx_").and_then(|(_, rest)| rest.split('.').next()).unwrap_or_default()
}

/// What a kernel's raw, grouped and compressed files have in common.
fn stem(name: &str) -> &str {
    let name = name.rsplit('/').next().unwrap_or(name);
    name.split_once(".trace").map_or(name, |(stem, _)| stem)
}

/// Where a kernel's file comes among others: by context, then by number.
fn place(path: &Path) -> (String, Option<u64>) {
    let name = name(path);
    let digits = name.split(|letter: char| !letter.is_ascii_digit()).find(|digits| !digits.is_empty());
    (context(&name).into(), digits.and_then(|digits| digits.parse().ok()))
}

fn several(folder: &Path, paths: &[PathBuf]) -> Error {
    let [a, b] = [0, 1].map(|index| name(&paths[index]));
    Error::file(
        folder,
        format_args!("the folder has more than one trace, such as {a} and {b}; name the one to use"),
    )
}

/// The lists that the tracer wrote in `folder`: grouped ones first, and of each kind the first context's.
fn tracer_lists(folder: &Path) -> Result<Vec<PathBuf>> {
    let is_list = |name: &str| {
        let rest = name.strip_suffix(".g").unwrap_or(name).strip_prefix(LIST);
        let handle = rest.and_then(|rest| rest.strip_prefix("_ctx_0x"));
        rest == Some("") || handle.is_some_and(|digits| digits.bytes().all(|digit| digit.is_ascii_hexdigit()))
    };
    let mut lists = files(folder, is_list)?;
    lists.retain(|path| path.is_file());
    lists.sort_by_key(|path| !name(path).ends_with(".g"));
    Ok(lists)
}

/// Those of `lists` that are not another form of an earlier one, or of `first`.
fn other_contexts(first: &List, lists: &[PathBuf]) -> Result<Vec<List>> {
    let marks = |list: &List| {
        let names = list
            .kernels
            .iter()
            .map(|kernel| Cow::from(&kernel.name))
            .chain(list.paths.iter().map(|it| name(it)));
        let contexts = names.map(|name| context(&name).to_owned()).filter(|context| !context.is_empty());
        let mut marks = BTreeSet::from_iter(contexts);
        // Without contexts, all lists are of one program.
        marks.extend((marks.is_empty() && !list.kernels.is_empty()).then(String::new));
        marks.extend(list.kernels.iter().map(|kernel| stem(&kernel.name).to_owned()));
        marks
    };
    let (mut seen, mut others) = (marks(first), Vec::new());
    for path in lists.iter().filter(|path| !first.paths.contains(path)) {
        let list = List::read(path)?;
        let own = marks(&list);
        if !list.kernels.is_empty() && seen.is_disjoint(&own) {
            seen.extend(own);
            others.push(list);
        }
    }
    Ok(others)
}

fn join(contexts: Vec<List>) -> List {
    let (mut whole, count) = (List::default(), contexts.len());
    contexts.into_iter().for_each(|list| whole.append(list));
    if count > 1 {
        whole.notes.push(format!(
            "the program has {count} CUDA contexts, and the trace does not say how they interleaved; \
             they run one after another"
        ));
    }
    whole
}

/// Reads a list that the user named, and notes any other context's beside it.
pub(super) fn named_list(path: &Path) -> Result<List> {
    let mut list = List::read(path)?.with_kernels(path)?;
    let beside = tracer_lists(path.parent().unwrap_or(path)).and_then(|lists| other_contexts(&list, &lists));
    let others = Vec::from_iter(beside.iter().flatten().map(|other| name(&other.paths[0])));
    if !others.is_empty() {
        list.notes.push(format!(
            "the kernels of other CUDA contexts are not simulated ({}); name the folder to run them too",
            others.join(", ")
        ));
    }
    Ok(list)
}

fn from_lists(folder: &Path, lists: &[PathBuf]) -> Result<Found> {
    let mut list = join(other_contexts(&List::default(), lists)?).with_kernels(&lists[0])?;
    let listed = BTreeSet::from_iter(list.kernels.iter().map(|kernel| stem(&kernel.name)));
    let mut unlisted = files(folder, |name| is_kernel_file(name) && !listed.contains(stem(name)))?;
    unlisted.dedup_by_key(|path| stem(&name(path)).to_owned());
    if let Some(first) = unlisted.iter().min_by_key(|path| place(path)) {
        let more =
            if unlisted.len() > 1 { format!(" ({} kernels in all)", unlisted.len()) } else { String::new() };
        list.notes.push(format!(
            "{}: it is not in {}, and is not simulated{more}",
            name(first),
            name(&list.paths[0])
        ));
    }
    Ok(Found::Kernels(list.paths[0].clone(), list))
}

pub(super) fn find(folder: &Path) -> Result<Found> {
    if folder.join(PROGRAM_FILE).is_file() && !folder.join(GROUPED_LIST).is_file() {
        return Ok(Found::File(folder.join(PROGRAM_FILE)));
    }
    let lists = tracer_lists(folder)?;
    if !lists.is_empty() {
        return from_lists(folder, &lists);
    }
    let only = |paths: Vec<PathBuf>| match &paths[..] {
        [] => None,
        [path] => Some(Ok(Found::File(path.clone()))),
        _ => Some(Err(several(folder, &paths))),
    };
    if let Some(found) = only(files(folder, |name| name.starts_with(LIST))?) {
        return found;
    }
    let mut kernels = files(folder, is_kernel_file)?;
    kernels.sort_by_cached_key(|path| place(path));
    if let Some(pair) = kernels.windows(2).find(|pair| place(&pair[0]) == place(&pair[1])) {
        return Err(several(folder, pair));
    }
    if let Some(first) = kernels.first() {
        let contexts = kernels.chunk_by(|a, b| place(a).0 == place(b).0);
        return Ok(Found::Kernels(
            first.clone(),
            join(contexts.map(|files| List::of_files(files.to_vec())).collect()),
        ));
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
