//! Where the toolkit's programs are.

use std::env;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::OnceLock;

use warpclock_base::{Error, Result};

/// What pip installs.
const PACKAGES: &str = include_str!("../../toolkit.txt");
/// Where Python packages keep the programs, under a folder of packages.
const IN_PACKAGES: [&str; 2] = ["nvidia/cu13/bin", "triton/backends/nvidia/bin"];

/// A program of NVIDIA's toolkit.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Tool {
    /// `nvcc`, for `.cu` files.
    Compiler,
    /// `ptxas`, for programs that have only PTX for the GPU.
    Assembler,
    /// `nvdisasm`, for every kernel.
    Disassembler,
}

impl Tool {
    /// Its file's name.
    pub fn name(self) -> &'static str {
        match self {
            Self::Compiler => "nvcc",
            Self::Assembler => "ptxas",
            Self::Disassembler => "nvdisasm",
        }
    }

    /// Its path. The error has the command that installs it.
    pub fn find(self) -> Result<PathBuf> {
        let named = variable("NVCC").filter(|_| env::var_os("NVCC").is_some_and(|name| name != "nvcc"));
        if let (Self::Compiler, Some(path)) = (self, &named) {
            let missing = || Error::file(path, "NVCC names this file, which is not there");
            return path.is_file().then(|| path.clone()).ok_or_else(missing);
        }
        let beside = named.and_then(|path| Some(path.parent()?.to_owned()));
        let on_path =
            env::var_os("PATH").map(|path| Vec::from_iter(env::split_paths(&path))).unwrap_or_default();
        let homes = ["CUDA_HOME", "CUDA_PATH"].into_iter().filter_map(variable).map(|home| home.join("bin"));
        // Python is asked only if the search gets that far.
        let from_python = std::iter::once(()).flat_map(|()| python_packages().iter().cloned());
        let packages = own_packages().into_iter().chain(from_python);
        let in_packages = packages.flat_map(|folder| IN_PACKAGES.map(|inner| folder.join(inner)));
        let folders = beside.into_iter().chain(on_path).chain(homes).chain(in_packages);
        let mut files = folders.chain(["/usr/local/cuda/bin".into()]).map(|folder| folder.join(self.name()));
        files.find(|file| file.is_absolute() && file.is_file()).ok_or_else(|| self.missing())
    }

    fn missing(self) -> Error {
        let quoted = |word: &str| format!(" '{}'", word.replace('\'', r"'\''"));
        let target = own_packages().map(|folder| format!(" --target{}", quoted(&folder.to_string_lossy())));
        Error::invalid(format!(
            "NVIDIA's {} is not on the PATH, in CUDA_HOME or among pip's packages. This installs it, and \
             needs no GPU:\n  python3 -m pip install --upgrade{}{}",
            self.name(),
            target.unwrap_or_default(),
            PACKAGES.lines().map(quoted).collect::<String>()
        ))
    }
}

fn variable(name: &str) -> Option<PathBuf> {
    std::path::absolute(env::var_os(name)?).ok()
}

/// A folder of packages that needs neither a virtual environment nor root.
fn own_packages() -> Option<PathBuf> {
    let data = variable("XDG_DATA_HOME").or_else(|| Some(env::home_dir()?.join(".local/share")))?;
    Some(data.join("warpclock/cuda"))
}

fn python_packages() -> &'static [PathBuf] {
    static FOLDERS: OnceLock<Vec<PathBuf>> = OnceLock::new();
    FOLDERS.get_or_init(|| {
        if let Some(embedding) = warpclock_base::program::EMBEDDING.get() {
            return embedding.packages.clone();
        }
        let mut python = Command::new("python3");
        let asked =
            python.args(["-c", r"import sys; print('\n'.join(sys.path))"]).stdin(Stdio::null()).output();
        let said = asked.map(|output| output.stdout).unwrap_or_default();
        String::from_utf8_lossy(&said).lines().map(PathBuf::from).collect()
    })
}
