//! Does what one command does, through the library. `scripts/benchmark` times it beside the command.
//!
//! `timed FEATURE INPUT FOLDER`, on one thread. Outputs go to the folder.

use std::path::Path;
use std::process::Stdio;

use warpclock::import::{ImportOptions, open};
use warpclock::job::{Execution, GpuChoice, Job, SweepJob};
use warpclock::report::html;
use warpclock::trace::write_wct;
use warpclock::{Error, Options, Progress, Result, execute};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn work(feature: &str, input: &Path, folder: &Path) -> Result<()> {
    let (threads, progress) = (Some(1), &Progress::default());
    let options = Options { threads, detail: feature == "detail", ..Options::default() };
    let mut job = Job { options: options.clone(), ..Job::new(input) };
    match feature {
        "run" | "detail" => job.run(progress)?.into_result().map(drop),
        "html" => {
            let (finished, drawn) = job.run_to_draw(true, progress)?;
            let gpu = finished.result.origin.gpu.as_ref().expect("a job records its GPU");
            std::hint::black_box(html::run::page(&drawn.origin.trace, gpu, &drawn, &drawn.notes));
            finished.into_result().map(drop)
        }
        "import" => {
            let trace = open(input, &ImportOptions { threads, ..ImportOptions::default() })?;
            write_wct(&*trace, folder.join("out.wct"), progress)
        }
        "trace" => {
            let options = execute::Options { threads, ..execute::Options::default() };
            let execution = Execution::new(input, &Default::default(), options);
            let gpu = execution.gpu(&GpuChoice::default())?.gpu;
            execution.to_temporary(&gpu, Stdio::null(), None).map(drop)
        }
        "cache" => job.cache(false, progress)?.into_result().map(drop),
        "predict" => {
            job.gpu.set.push(("sm.count".into(), "66".into()));
            job.predict(Some(Path::new("h100-sxm")), None, progress)?.into_result().map(drop)
        }
        "sweep" => {
            let (traces, vary) = (vec![input.into()], vec!["sm.count=66,132".parse()?]);
            let sweep = SweepJob { traces, vary, options, jobs: Some(1), ..SweepJob::default() };
            sweep.check(progress)?.run(Some(folder.join("store")), progress, |_| {}, |_| Ok(())).map(drop)
        }
        _ => Err(Error::invalid(format!("there is no feature `{feature}`"))),
    }
}

fn main() -> Result<()> {
    match &Vec::from_iter(std::env::args().skip(1))[..] {
        [feature, input, folder] => work(feature, Path::new(input), Path::new(folder)),
        _ => Err(Error::invalid("usage: timed FEATURE INPUT FOLDER")),
    }
}
