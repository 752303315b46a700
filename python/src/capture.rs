//! A GPU that runs cubins on Python's buffers.

use std::path::PathBuf;
use std::sync::Mutex;

use pyo3::prelude::*;

use crate::outcome::Outcome;
use crate::waiting::{Error, raise, wait_for};
use warpclock::Progress;
use warpclock::execute::{KernelId, Shape};
use warpclock::job::{self, Parameter};

/// A parameter's bytes, or an address with the start and the end of its buffer.
#[derive(FromPyObject)]
enum Given {
    Pointer((usize, usize, usize)),
    Value(Vec<u8>),
}

#[pyclass(module = "warpclock._native")]
pub struct Capture {
    /// Until it is finished. It is boxed since it needs more alignment than Python gives an object.
    open: Mutex<Option<Box<job::Capture>>>,
    kernels: Vec<KernelId>,
    progress: Progress,
    #[pyo3(get)]
    architecture: u32,
    #[pyo3(get)]
    shared_bytes: u64,
    #[pyo3(get)]
    sm_count: u32,
}

impl Capture {
    fn open(&mut self) -> &mut Option<Box<job::Capture>> {
        self.open.get_mut().unwrap_or_else(|poisoned| poisoned.into_inner())
    }
}

fn ended() -> PyErr {
    Error::new_err("the simulation has ended")
}

#[pymethods]
impl Capture {
    #[new]
    fn new(job: &str, output: Option<PathBuf>) -> PyResult<Self> {
        let progress = Progress::default();
        let capture = job::Capture::new(crate::request(job)?, output, &progress).map_err(raise)?;
        let gpu = capture.gpu();
        let (architecture, shared_bytes, sm_count) =
            (gpu.architecture, gpu.most_shared_bytes(), gpu.sm.count);
        Ok(Self {
            open: Mutex::new(Some(Box::new(capture))),
            kernels: Vec::new(),
            progress,
            architecture,
            shared_bytes,
            sm_count,
        })
    }

    fn load(&mut self, cubin: Vec<u8>, name: &str) -> PyResult<usize> {
        let kernel = self.open().as_mut().ok_or_else(ended)?.load(cubin, name).map_err(raise)?;
        self.kernels.push(kernel);
        Ok(self.kernels.len() - 1)
    }

    /// `sizes` are the threads of a block, the blocks of a cluster, and the bytes of dynamic shared memory.
    /// `flags` say whether the launch is cooperative, and programmatic.
    fn launch(
        &mut self,
        py: Python,
        kernel: usize,
        grid: [u32; 3],
        sizes: [u32; 3],
        flags: [bool; 2],
        parameters: Vec<Given>,
    ) -> PyResult<String> {
        let ([threads, blocks, dynamic_shared_bytes], [cooperative, programmatic]) = (sizes, flags);
        let cluster = (blocks > 1).then_some([blocks, 1, 1]);
        let shape = Shape {
            cluster,
            dynamic_shared_bytes,
            cooperative,
            programmatic,
            ..Shape::new(grid, [threads, 1, 1])
        };
        let parameters = Vec::from_iter(parameters.into_iter().map(|given| match given {
            Given::Pointer((address, start, end)) => Parameter::Pointer { address, buffer: start..end },
            Given::Value(bytes) => Parameter::Value(bytes),
        }));
        let (kernel, progress) = (self.kernels[kernel], self.progress.clone());
        let capture = self.open().as_mut().ok_or_else(ended)?;
        // SAFETY: the package takes each buffer's addresses from an array that it holds during the call.
        let printed = wait_for(py, &progress, |_| unsafe { capture.launch(kernel, &shape, &parameters) })?;
        Ok(String::from_utf8_lossy(&printed).into())
    }

    /// Simulates the launches.
    fn finish(&mut self, py: Python) -> PyResult<Outcome> {
        let capture = self.open().take().ok_or_else(ended)?;
        wait_for(py, &self.progress, |progress| capture.finish(|job| job.run(progress)).map(Outcome::from))
    }
}
