//! Finding the traces under a path, and the export that belongs to each.

use std::path::{Path, PathBuf};

use warpclock_base::{Error, Result};

/// The name of an export in its trace's folder.
const EXPORT_NAME: &str = "ncu.csv";

/// A trace and its measurement.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Case {
    /// What reports call it.
    pub name: String,
    /// The trace.
    pub trace: PathBuf,
    /// Its export, if one was found.
    pub export: Option<PathBuf>,
}

/// Lists the traces at `path`, which is one trace or a folder of trace folders and `.wct` files.
///
/// `against` is the export of a single trace, or a folder in which to look for exports, or the name of each
/// trace's export in place of `ncu.csv`. A trace `X` or `X.wct` is given the first of `X/ncu.csv`,
/// `X.ncu.csv`, `X-ncu.csv` and `X.csv` that exists; the only `.wct` of a folder also that folder's `ncu.csv`.
pub fn find_cases(path: &Path, against: Option<&Path>) -> Result<Vec<Case>> {
    path.metadata().map_err(|error| Error::file(path, error))?;
    let traces = if path.is_dir() && !is_trace_folder(path) { traces_in(path) } else { vec![path.into()] };
    if let ([trace], Some(export)) = (&traces[..], against.filter(|file| file.exists() && !file.is_dir())) {
        return Ok(vec![Case { name: name_of(trace), trace: trace.clone(), export: Some(export.into()) }]);
    }
    let cases: Vec<_> = traces.into_iter().map(|trace| case(trace, against)).collect();
    match against {
        _ if cases.iter().any(|case| case.export.is_some()) => Ok(cases),
        Some(file) if !file.exists() => Err(Error::file(file, "no such export")),
        _ => Err(Error::file(path, "found no trace with an export; name one with --against, or see --help")),
    }
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path())
}

fn is_wct(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("wct"))
}

fn is_trace_folder(path: &Path) -> bool {
    let has_parts = |folder: &Path| entries(folder).any(|entry| warpclock_base::files::is_trace_part(&entry));
    has_parts(path) || has_parts(&path.join("traces"))
}

fn traces_in(folder: &Path) -> Vec<PathBuf> {
    let mut traces: Vec<_> = entries(folder)
        .filter(|entry| is_wct(entry) || is_trace_folder(entry) || holds_one_wct(entry))
        .collect();
    // A trace that is there in both forms is read in the faster one.
    traces.sort_by_cached_key(|trace| (name_of(trace), !is_wct(trace)));
    traces.dedup_by_key(|trace| name_of(trace));
    traces
}

fn holds_one_wct(folder: &Path) -> bool {
    entries(&folder.join(".")).filter(|entry| is_wct(entry)).take(2).count() == 1
}

fn is_inside_its_folder(trace: &Path) -> bool {
    trace.is_file() && !is_wct(trace)
}

fn name_of(trace: &Path) -> String {
    let trace = std::path::absolute(trace).unwrap_or_else(|_| trace.into());
    let name = match trace.parent() {
        Some(folder) if is_inside_its_folder(&trace) => folder.file_name(),
        _ if is_wct(&trace) => trace.file_stem(),
        _ => trace.file_name(),
    };
    name.unwrap_or(trace.as_os_str()).to_string_lossy().into()
}

fn case(trace: PathBuf, against: Option<&Path>) -> Case {
    let name = name_of(&trace);
    let beside = trace.parent().unwrap_or(Path::new(""));
    let (folder, file) = match against {
        Some(folder) if folder.is_dir() => (folder, EXPORT_NAME.into()),
        Some(file) => (beside, file.to_string_lossy()),
        None => (beside, EXPORT_NAME.into()),
    };
    let own_folder = if is_inside_its_folder(&trace) { beside } else { &trace };
    let mut candidates = vec![format!("{name}/{file}"), format!("{name}.{file}"), format!("{name}-{file}")];
    candidates.extend((file == EXPORT_NAME).then(|| format!("{name}.csv")));
    candidates.extend((is_wct(&trace) && holds_one_wct(beside)).then(|| file.to_string()));
    let inside = (folder == beside && Path::new(&*file).is_relative()).then(|| own_folder.join(&*file));
    let export =
        inside.into_iter().chain(candidates.iter().map(|file| folder.join(file))).find(|path| path.is_file());
    Case { name, trace, export }
}
