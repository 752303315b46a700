//! The stand-in's files, and the libraries that it cannot stand in for.

use std::os::unix::fs::symlink;
use std::path::Path;

use tempfile::TempDir;
use warpclock_base::{Error, Result};

use crate::toolkit::{scratch, write};

const LIBRARIES: [(u32, &[u8]); 2] = [
    (12, include_bytes!(concat!(env!("OUT_DIR"), "/libcudart.so.12"))),
    (13, include_bytes!(concat!(env!("OUT_DIR"), "/libcudart.so.13"))),
];
/// How the files, headers and functions of NVIDIA's libraries start, and the libraries' names.
const CLOSED: [(&str, &str); 8] = [
    ("cublas", "cuBLAS"),
    ("cudnn", "cuDNN"),
    ("cufft", "cuFFT"),
    ("curand", "cuRAND"),
    ("cusolver", "cuSOLVER"),
    ("cusparse", "cuSPARSE"),
    ("cutensor", "cuTENSOR"),
    ("nccl", "NCCL"),
];

/// What to do about a program that has CUDA's runtime inside it.
pub const STATIC_RUNTIME: &str = "CUDA's runtime is linked statically, so its calls cannot be followed: link with `nvcc -cudart shared`, or give the .cu file";

/// What to do, if `text` names a closed library.
pub fn closed_library(text: &str) -> Option<String> {
    let (_, name) = CLOSED.iter().find(|(prefix, _)| text.contains(prefix))?;
    Some(format!(
        "{name} is a closed library, whose kernels cannot be run here: use an open kernel in its place, such as \
         CUTLASS's or CUB's, or trace the program on a GPU with Accel-Sim's tracer"
    ))
}

/// A folder with the stand-in, under each name that a linker or a loader looks for.
pub struct StandIn {
    folder: TempDir,
}

impl StandIn {
    /// The newest release that there is a stand-in for.
    pub const NEWEST: u32 = LIBRARIES[1].0;

    pub fn unpack() -> Result<Self> {
        if LIBRARIES[0].1.is_empty() {
            return Err(Error::invalid("CUDA programs can be run only on Linux on x86-64"));
        }
        let folder = scratch()?;
        for (release, bytes) in LIBRARIES {
            write(folder.path().join(Self::name(release)), bytes)?;
        }
        Ok(Self { folder })
    }

    /// A name that no other folder has, so that the loader finds this file wherever it looks first.
    pub fn name(release: u32) -> String {
        format!("libwarpclock-cudart.so.{release}")
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// Makes a release's library the one that linkers find, and the driver too.
    pub fn choose(&self, release: u32) -> std::result::Result<(), String> {
        let path = self.folder().join(Self::name(release));
        if !path.exists() {
            return Err(format!(
                "it is of CUDA {release}, and only 12 and 13 are supported; NVCC can name another compiler"
            ));
        }
        for name in ["libcudart.so", "libcuda.so", "libcuda.so.1"].map(|name| self.folder().join(name)) {
            if !name.exists() {
                symlink(&path, name).map_err(|error| error.to_string())?;
            }
        }
        Ok(())
    }
}
