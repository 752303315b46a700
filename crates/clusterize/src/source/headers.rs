//! Finding the headers that are worth reading.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::lex::Token;

/// A file that only the CUDA toolkit's folder of headers has.
const TOOLKIT_FILE: &str = "crt/host_defines.h";
/// NVIDIA's template libraries, which may lie anywhere.
const LIBRARIES: [&str; 4] = ["thrust/", "cub/", "cuda/", "nv/"];

/// Where headers are looked for, and which need no second reading.
///
/// CUDA's own are passed over. The analyses know what they declare by name, and their definitions of
/// `__global__` and the like would hide what a program says.
pub struct Headers<'a> {
    folders: Vec<&'a Path>,
    /// Headers that are empty from now on: always, or while a macro is defined.
    guards: FxHashMap<PathBuf, Option<Rc<str>>>,
}

impl<'a> Headers<'a> {
    pub fn new(folders: &'a [PathBuf]) -> Self {
        let folders = folders.iter().map(PathBuf::as_path).filter(|it| !it.join(TOOLKIT_FILE).is_file());
        Self { folders: folders.collect(), guards: FxHashMap::default() }
    }

    /// The file that `name`, with its quotes or brackets, stands for in the file `from`, unless it is not
    /// found or would add nothing.
    pub fn find(&self, from: &Path, name: &str, is_defined: impl Fn(&str) -> bool) -> Option<PathBuf> {
        let bare = name.trim_matches(['"', '<', '>']);
        let beside = from.parent().filter(|_| name.starts_with('"'));
        let is_nvidias = name.starts_with('<') && LIBRARIES.iter().any(|library| bare.starts_with(library));
        let folders = beside.into_iter().chain(self.folders.iter().copied()).filter(|_| !is_nvidias);
        let path = folders.map(|folder| folder.join(bare)).find(|path| path.is_file())?;
        let guard = self.guards.get(&path.canonicalize().ok()?);
        guard.is_none_or(|guard| guard.as_ref().is_some_and(|name| !is_defined(name))).then_some(path)
    }

    /// Notes a `#pragma once`.
    pub fn read_once(&mut self, path: &Path) {
        self.guards.extend(path.canonicalize().map(|path| (path, None)));
    }

    /// Notes the guard of a file with these lines, if all of them lie in one `#ifndef`.
    pub fn note_guard(&mut self, path: &Path, lines: &[Vec<Token>]) {
        if let (Some(name), Ok(path)) = (guard(lines), path.canonicalize()) {
            self.guards.entry(path).or_insert(Some(name));
        }
    }
}

fn guard(lines: &[Vec<Token>]) -> Option<Rc<str>> {
    fn directive(line: &[Token]) -> &str {
        line.get(1).filter(|_| line[0].is("#")).map_or("", |word| &word.text)
    }
    let [first, inside @ .., last] = lines else { return None };
    let name = first.get(2).filter(|_| directive(first) == "ifndef" && directive(last) == "endif")?;
    let open = inside.iter().try_fold(0_usize, |open, line| match directive(line) {
        "if" | "ifdef" | "ifndef" => Some(open + 1),
        "endif" => open.checked_sub(1),
        "else" | "elif" if open == 0 => None,
        _ => Some(open),
    });
    (open == Some(0)).then(|| name.text.clone())
}
