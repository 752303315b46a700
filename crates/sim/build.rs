//! Hashes the model's source, so that stored figures can tell which model made them.

use std::path::Path;
use std::{fs, io};

use xxhash_rust::xxh3::Xxh3;

fn main() -> io::Result<()> {
    let mut hasher = Xxh3::new();
    add(Path::new("src"), &mut hasher)?;
    println!("cargo::rerun-if-changed=src");
    println!("cargo::rustc-env=WARPCLOCK_MODEL={:016x}", hasher.digest());
    Ok(())
}

fn add(folder: &Path, hasher: &mut Xxh3) -> io::Result<()> {
    let mut paths = fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    paths.sort();
    for path in paths {
        if path.is_dir() {
            add(&path, hasher)?;
        } else if path.extension().is_some_and(|ending| ending == "rs") && !path.ends_with("tests.rs") {
            hasher.update(&fs::read(path)?);
        }
    }
    Ok(())
}
