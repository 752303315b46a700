//! Rewrites CUDA source to use thread block clusters, where that is legal and predicted to pay.
//!
//! The source is preprocessed and parsed, each launch's kernel is analysed for what it does, the legal
//! rewrites are costed on the GPU's description, and the best is written as a copy beside the original.

mod analysis;
mod choose;
mod cost;
mod emit;
mod patterns;
mod report;
mod sizes;
mod source;
mod syntax;
mod verify;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use analysis::{Call, Kernel};
use choose::{Choice, Chooser};
use cost::Machine;
pub use report::{Estimate, KernelReport, Report, Rewrite, Transformation};
use source::{File, Source, Span};
use syntax::{Program, Side};
use verify::Verifier;
pub use verify::{Launches, Runner, Verification};

use warpclock_base::{Error, Result};
use warpclock_gpu::Gpu;
use warpclock_trace::Trace;

/// The cluster sizes that every GPU with clusters can launch.
pub const CLUSTER_SIZES: [u32; 3] = [2, 4, 8];
/// The analyses recurse over the code, to a depth that the parser's limits bound.
const STACK_BYTES: usize = 256 << 20;
/// A launch that is reached in more ways than this is declined.
const MOST_CALLS: usize = 64;

/// How to rewrite. The default changes only what is predicted to pay.
#[derive(Debug, Clone, Default)]
pub struct Options {
    /// Make the best legal change whether or not it pays.
    pub force: bool,
    /// Consider only clusters of this size, one of [`CLUSTER_SIZES`].
    pub cluster_size: Option<u32>,
    /// Allow floating-point sums that a thread makes in order to be grouped differently.
    pub reorder_sums: bool,
    /// Macros, as for the compiler's `-D`.
    pub defines: Vec<String>,
    /// Folders with headers, as for the compiler's `-I`.
    pub include_folders: Vec<PathBuf>,
}

/// A rewritten file.
#[derive(Debug, Clone)]
pub struct Clusterized {
    /// The source as it was read.
    pub input: Vec<u8>,
    /// The new source; the same bytes if nothing was changed.
    pub output: Vec<u8>,
    /// The input and the headers that were read.
    pub files: Vec<PathBuf>,
    /// What was done, and why.
    pub report: Report,
}

impl Clusterized {
    /// The change as a unified diff, for `patch`; empty if there is none.
    pub fn diff(&self) -> Vec<u8> {
        let (old, new) = (source::characters(&self.input), source::characters(&self.output));
        let name = source::characters(self.files[0].as_os_str().as_encoded_bytes());
        source::bytes(
            &similar::TextDiff::from_lines(&old, &new).unified_diff().header(&name, &name).to_string(),
        )
    }
}

/// Rewrites the CUDA file at `path` for `gpu`. With a `trace` of the program, the cost model uses what its
/// kernels really did. Source that does not parse is no error: it comes back unchanged, with the place.
pub fn clusterize(
    path: impl AsRef<Path>,
    gpu: &Gpu,
    trace: Option<&dyn Trace>,
    options: &Options,
) -> Result<Clusterized> {
    clusterize_verified(path, gpu, trace, options, None)
}

/// Like [`clusterize`]. With a `runner`, each rewrite is run, and kept only if it leaves in device memory
/// what the original does and, unless it is forced, takes less simulated time.
pub fn clusterize_verified(
    path: impl AsRef<Path>,
    gpu: &Gpu,
    trace: Option<&dyn Trace>,
    options: &Options,
    runner: Option<&mut dyn Runner>,
) -> Result<Clusterized> {
    let path = path.as_ref();
    if let Some(size) = options.cluster_size.filter(|size| !CLUSTER_SIZES.contains(size)) {
        return Err(Error::invalid(format!("the cluster size must be 2, 4 or 8, not {size}")));
    }
    let file = File::read(path)?;
    let job = || {
        let source = Source::new(file, &options.defines, &options.include_folders);
        let mut report = Report { gpu: gpu.name.clone(), syntax_error: None, kernels: Vec::new() };
        let input = source::bytes(&source.files[0].text);
        let output = match Program::parse(&source) {
            Ok(tree) => {
                let chooser = Chooser { machine: Machine::new(gpu), options };
                let (program, verifier) =
                    (Program::new(&source, &tree), runner.map(|runner| Verifier::new(runner, path)));
                source::bytes(&rewrite(&program, &chooser, trace, verifier, &mut report.kernels)?)
            }
            Err(place) => {
                report.syntax_error = Some(place);
                input.clone()
            }
        };
        Ok(Clusterized {
            input,
            output,
            files: source.files.iter().map(|file| file.path.clone()).collect(),
            report,
        })
    };
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new()
            .stack_size(STACK_BYTES)
            .spawn_scoped(scope, job)
            .map_err(Error::invalid)?;
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

fn rewrite(
    program: &Program,
    chooser: &Chooser,
    trace: Option<&dyn Trace>,
    mut verifier: Option<Verifier>,
    reports: &mut Vec<KernelReport>,
) -> Result<String> {
    let (source, gpu) = (program.source, chooser.machine.gpu);
    let kernels = |name: &str| -> Vec<usize> {
        program
            .named(name)
            .iter()
            .copied()
            .filter(|&index| program.functions[index].side == Side::Kernel)
            .collect()
    };
    let traced = trace
        .map(|trace| cost::read_trace(trace, &|name| !kernels(name).is_empty(), gpu.l2.slices))
        .transpose()?;
    let calls = analysis::calls(&program.host(), gpu.sm.count);
    // A macro may use the text of one launch several times.
    let mut launches = BTreeMap::<(Option<Span>, Span), Vec<&Call>>::new();
    for call in &calls {
        let written = source.written(call.text.name);
        launches
            .entry((written, if written.is_some() { Span::default() } else { call.text.name }))
            .or_default()
            .push(call);
    }
    let (mut output, mut found) = (emit::Output::new(program), Vec::new());
    let decline = |cause: String| Choice { remarks: vec![cause], ..Choice::default() };
    for calls in launches.values() {
        let (text, name) = (&calls[0].text, source.text(calls[0].text.name));
        let trace = traced.iter().flatten().find(|traced| traced.name == name);
        let mut choice = match kernels(name)[..] {
            _ if gpu.cluster.max_size < 2 => decline(format!("{} has no clusters", gpu.name)),
            _ if calls.len() > MOST_CALLS => decline("the launch is reached in too many ways".into()),
            [] => decline("its definition is not in this file".into()),
            _ if calls.iter().any(|call| !call.text.resolved) => {
                decline("its name may mean something else at the launch".into())
            }
            [index] if program.named(name).len() == 1 => {
                let instances: Vec<_> = calls.iter().map(|call| Kernel::new(program, index, call)).collect();
                let mut choice = chooser.choose(&instances, calls, trace);
                let editable = output.check(&program.functions[index], text, calls[0].arguments.len());
                match (choice.best.clone(), editable) {
                    (Some(_), Err(cause)) => choice = decline(cause),
                    (Some((plan, _)), Ok(())) if choice.accepted => {
                        let apply = |output: &mut emit::Output| {
                            output.rewrite(index, text, !calls[0].arguments.is_empty(), plan.clone())
                        };
                        if let Some(verifier) = &mut verifier {
                            let mut alone = emit::Output::new(program);
                            apply(&mut alone);
                            let floats = Vec::from_iter(instances.iter().flat_map(Kernel::float_sizes));
                            choice.heed(
                                verifier.verify(&source::bytes(&alone.finish()), &floats)?,
                                chooser.options.force,
                            );
                        }
                        if choice.accepted {
                            apply(&mut output);
                        }
                    }
                    _ => {}
                }
                choice
            }
            _ => decline("several functions have its name".into()),
        };
        if traced.is_some() && trace.is_none() && choice.best.is_some() {
            choice.remarks.push("the trace has no launch of it without clusters".into());
        }
        found.push((text.name, KernelReport::new(name, source.place(text.name), &choice, trace.is_some())));
    }
    for kernel in program.functions.iter().filter(|it| it.side == Side::Kernel && source.is_in_input(it.span))
    {
        if !calls.iter().any(|call| source.text(call.text.name) == kernel.name) {
            let choice = decline("the host code in this file does not launch it with <<< >>>".into());
            found.push((
                kernel.span,
                KernelReport::new(&kernel.name, source.place(kernel.span), &choice, false),
            ));
        }
    }
    found.sort_by_key(|(span, _)| *span);
    reports.extend(found.into_iter().map(|(_, report)| report));
    Ok(output.finish())
}
