//! Traces for a caller that is itself a program: of a CUDA program, or of kernels that it launches one by one.

use std::fs::File;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use tempfile::TempDir;

use super::{Execution, Job, SOURCE_ARCHITECTURE};
use crate::execute::{self, Argument, Context, KernelId, Kind, Shape};
use crate::gpu::Gpu;
use crate::report::info::TraceInfo;
use crate::{Error, Progress, Result, files};

/// A compiler may rely on a pointer being a multiple of this.
const ALIGNMENT: usize = 16;

impl Job {
    /// `warpclock trace`, for a program that must run to a good end; otherwise `output` is left as it was.
    /// The job's trace is the program, and its `kernels` are the launches to record.
    pub fn trace_to(&self, output: &Path, stdout: Stdio, progress: &Progress) -> Result<TraceInfo> {
        check_output(output)?;
        let (kernels, threads) = (self.options.kernels.clone(), self.options.threads);
        let execution = Execution::new(
            &self.trace,
            &self.program,
            execute::Options { kernels, threads, progress: progress.clone() },
        );
        let traced = execution.to_temporary(&execution.gpu(&self.gpu)?.gpu, stdout, None)?;
        keep(&traced.path(), output)?;
        Self { gpu: self.gpu.clone(), ..Self::new(output) }.info(progress)?.into_result()
    }
}

fn check_output(output: &Path) -> Result<()> {
    if output.extension().is_none_or(|ending| ending != "wct") {
        return Err(Error::file(output, "a trace's name must end in .wct"));
    }
    files::check_writable(output)
}

fn keep(trace: &Path, output: &Path) -> Result<()> {
    files::write_whole(output, |out| std::io::copy(&mut File::open(trace)?, out).map(drop))
}

/// One of a kernel's parameters.
#[derive(Debug, Clone)]
pub enum Parameter {
    /// Its own bytes.
    Value(Vec<u8>),
    /// A pointer into a buffer on the host.
    Pointer {
        /// Where it points.
        address: usize,
        /// The buffer's addresses. Buffers may overlap.
        buffer: Range<usize>,
    },
}

/// A described GPU that runs cubins on buffers of this process, and records their trace.
pub struct Capture {
    job: Job,
    gpu: Gpu,
    context: Context,
    /// Where the trace is written, and where it is then kept.
    scratch: TempDir,
    output: Option<PathBuf>,
}

impl Capture {
    /// An idle GPU, as `job` describes it. The trace is kept at `output`, if that is named.
    pub fn new(job: Job, output: Option<PathBuf>, progress: &Progress) -> Result<Self> {
        output.iter().try_for_each(|path| check_output(path))?;
        let gpu = job.gpu.resolve(SOURCE_ARCHITECTURE)?.gpu;
        let scratch = tempfile::tempdir().map_err(|error| Error::file(std::env::temp_dir(), error))?;
        let job = Job { trace: scratch.path().join("launches.wct"), ..job };
        let options = execute::Options {
            kernels: Vec::new(),
            threads: job.options.threads,
            progress: progress.clone(),
        };
        Ok(Self { context: Context::new(&gpu, Some(&job.trace), options)?, job, gpu, scratch, output })
    }

    /// The GPU, for which the cubins must be compiled.
    pub fn gpu(&self) -> &Gpu {
        &self.gpu
    }

    /// Loads a cubin, and gives its kernel of this name.
    pub fn load(&mut self, cubin: Vec<u8>, name: &str) -> Result<KernelId> {
        self.context.load_kernel(cubin, name)
    }

    /// Runs a kernel. Its buffers are copied to the device, and those that it changed are written back.
    /// Gives what it printed.
    ///
    /// # Safety
    /// Each buffer must be readable, writable if the kernel writes it, and used by no other thread meanwhile.
    pub unsafe fn launch(
        &mut self,
        kernel: KernelId,
        shape: &Shape,
        parameters: &[Parameter],
    ) -> Result<Vec<u8>> {
        let mut regions = Vec::new();
        for host in merged(parameters) {
            let lead = (host.start % ALIGNMENT) as u64;
            let start = self.context.allocate(lead + host.len() as u64, Kind::Device)?;
            // SAFETY: the caller vouches for each buffer, and a region is a union of buffers that overlap.
            self.context.write(start + lead, unsafe {
                std::slice::from_raw_parts(host.start as *const u8, host.len())
            })?;
            regions.push((host, start + lead));
        }
        let bytes = |parameter: &Parameter| match parameter {
            Parameter::Value(bytes) => bytes.clone(),
            Parameter::Pointer { address, .. } => {
                let region = regions.iter().find(|region| region.0.contains(address));
                region.map_or(0, |(host, device)| device + (address - host.start) as u64).to_le_bytes().into()
            }
        };
        let values = Vec::from_iter(parameters.iter().map(bytes));
        let launched = self.context.launch_with(
            kernel,
            shape,
            &mut Vec::from_iter(values.iter().map(|value| Argument::Value(value))),
        );
        for (host, device) in regions {
            if launched.is_ok() {
                let mut after = vec![0; host.len()];
                self.context.read(device, &mut after)?;
                // SAFETY: as above. A buffer that the kernel left alone is not written, so it may be read-only.
                unsafe {
                    if std::slice::from_raw_parts(host.start as *const u8, host.len()) != after {
                        (host.start as *mut u8).copy_from_nonoverlapping(after.as_ptr(), host.len());
                    }
                }
            }
            self.context.free(device - (host.start % ALIGNMENT) as u64)?;
        }
        Ok(launched.map(|()| self.context.take_output().0)?)
    }

    /// Ends the trace, and gives `use_trace` the job that reads it.
    pub fn finish<T>(self, use_trace: impl FnOnce(&Job) -> Result<T>) -> Result<T> {
        let Self { mut job, gpu, context, scratch, output } = self;
        if context.finish()?.0.recorded == 0 {
            return Err(Error::invalid("no kernel was launched"));
        }
        if let Some(output) = output {
            keep(&job.trace, &output)?;
            job.trace = output;
        }
        if job.gpu.config.is_empty() {
            job.gpu.gpu.get_or_insert(gpu.name.into());
        }
        use_trace(&job).inspect(|_| drop(scratch))
    }
}

/// The parameters' buffers in their order, with those that overlap as one, so that they overlap on the device too.
fn merged(parameters: &[Parameter]) -> Vec<Range<usize>> {
    let mut regions = Vec::<Range<usize>>::new();
    for parameter in parameters {
        let Parameter::Pointer { buffer, .. } = parameter else { continue };
        let overlapping =
            regions.extract_if(.., |other| other.start < buffer.end && buffer.start < other.end);
        let whole =
            overlapping.fold(buffer.clone(), |sum, other| sum.start.min(other.start)..sum.end.max(other.end));
        regions.extend(Some(whole).filter(|whole| !whole.is_empty()));
    }
    regions
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn buffers_that_overlap_become_one_region() {
        let buffers = [10..20, 40..50, 60..70, 15..45, 70..70, 70..80];
        let parameters = buffers.map(|buffer| Parameter::Pointer { address: buffer.start, buffer });
        assert_eq!(merged(&parameters), [60..70, 10..50, 70..80]);
    }
}
