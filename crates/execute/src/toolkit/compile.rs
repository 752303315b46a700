//! From a `.cu` file to an executable that is linked with the stand-in.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use warpclock_base::{Error, Progress, Result};

use super::{Tool, run};
use crate::process::{StandIn, closed_library};

/// The first architecture whose own instructions, such as `wgmma`, need a target that ends in `a`.
const FIRST_SPECIFIC: u32 = 90;
const TARGET_FLAGS: [&str; 5] = ["-arch", "--gpu-architecture", "-gencode", "--generate-code", "-code"];
const OPTIMISATION_FLAGS: [&str; 2] = ["-O", "--optimize"];

/// What to compile.
pub struct Build<'a> {
    pub source: &'a Path,
    /// The user's further flags and files.
    pub arguments: &'a [OsString],
    pub architecture: u32,
    pub stand_in: &'a StandIn,
}

fn release(nvcc: &Path, progress: &Progress) -> Result<u32> {
    let said = run(Command::new(nvcc).arg("--version"), progress)?;
    let number = said.split_once("release ").and_then(|(_, rest)| rest.split('.').next()?.parse().ok());
    number.ok_or_else(|| Error::file(nvcc, "does not say its release, as nvcc --version does"))
}

/// Compiles into the stand-in's folder. Gives the executable, and the compiler's warnings.
pub fn compile(build: &Build, progress: &Progress) -> Result<(PathBuf, String)> {
    let Build { source, arguments, architecture, stand_in } = *build;
    let nvcc = Tool::Compiler.find()?;
    let release = release(&nvcc, progress)?;
    stand_in.choose(release).map_err(|cause| Error::file(&nvcc, cause))?;
    let given = |flags: &[&str]| {
        arguments
            .iter()
            .any(|word| flags.iter().any(|flag| word.as_encoded_bytes().starts_with(flag.as_bytes())))
    };
    let mut command = Command::new(&nvcc);
    if !given(&OPTIMISATION_FLAGS) {
        command.arg("-O3");
    }
    if !given(&TARGET_FLAGS) {
        if release >= 13 && architecture < 75 {
            let cause = format!(
                "nvcc {release} cannot compile for sm_{architecture}; choose a GPU of sm_75 or later"
            );
            return Err(Error::file(source, cause));
        }
        let suffix = if architecture >= FIRST_SPECIFIC { "a" } else { "" };
        command.arg(format!("-gencode=arch=compute_{architecture}{suffix},code=sm_{architecture}{suffix}"));
    }
    if release >= 13 {
        // The standard benchmark suites still use this name, which release 13 dropped.
        command.arg("-DcudaThreadSynchronize=cudaDeviceSynchronize");
    }
    // Programs print their own name, so it is the source's.
    let folder = stand_in.folder().join("bin");
    std::fs::create_dir(&folder).map_err(|error| Error::file(&folder, error))?;
    let executable = folder.join(source.file_stem().unwrap_or_default());
    command.args(["-lineinfo", "-cudart=shared", "-L"]).arg(stand_in.folder());
    // The compiler from PyPI does not know where its own libraries are.
    command.arg("-L").arg(nvcc.canonicalize().unwrap_or(nvcc).with_file_name("../lib"));
    // The `./` keeps a name that starts with a dash from being a flag.
    command.arg(Path::new(".").join(source)).args(arguments);
    // The compiler's own temporary files go with the folder, even if it is killed.
    command.arg("-o").arg(&executable).env("TMPDIR", stand_in.folder());
    match run(&mut command, progress) {
        Ok(warnings) => Ok((executable, warnings)),
        Err(Error::Invalid(said)) => {
            let unresolved = ["No such file", "undefined reference", "cannot find"];
            let mut missing = said.lines().filter(|line| unresolved.iter().any(|words| line.contains(words)));
            let hint = match missing.find_map(closed_library) {
                Some(advice) => format!("\n{advice}"),
                None if unresolved.iter().any(|words| said.contains(words)) => {
                    "\nGive further files and flags with --nvcc, such as --nvcc=-Iinclude --nvcc=other.cu"
                        .into()
                }
                None => String::new(),
            };
            Err(Error::file(source, said + &hint))
        }
        Err(error) => Err(error),
    }
}
