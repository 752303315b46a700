//! What a sweep is to do, checked, with each point numbered and identified.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::axis::{self, Axis, combination, combinations};
use super::compare;
use super::inputs::{self, Programs, Subject};
use warpclock_base::nearest::hint;
use warpclock_base::{Error, Result};
use warpclock_gpu::{Gpu, mechanism};
use warpclock_import::ImportOptions;
use warpclock_sim::Options;

/// The most points in a sweep: combinations times traces.
pub const MAX_POINTS: usize = 100_000;

/// What to vary, over which traces.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Plan {
    /// The traces, in any format.
    pub traces: Vec<PathBuf>,
    /// Every combination of their values is tried on every trace.
    pub axes: Vec<Axis>,
    /// How to simulate, where no axis says otherwise.
    pub options: Options,
    /// Report the host's time for each point, as is done anyway if `slack` or `threads` is varied.
    pub timings: bool,
    /// Simulate each trace once, and predict its points with the interval model.
    pub model: bool,
    /// The GPU of that simulation; by default, the one that is varied.
    pub from: Option<Gpu>,
    /// Keys to change in each GPU that the axis `gpu` names, with their values as typed.
    pub set: Vec<(String, String)>,
    /// The values of varied keys over which speed-ups are reckoned; by default, the first of each.
    pub baseline: Vec<(String, String)>,
    /// Report each launch of each point too.
    pub per_kernel: bool,
}

/// A checked [`Plan`]. Points are numbered by trace and then by combination.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Sweep {
    pub(super) plan: Plan,
    pub(super) subjects: Vec<Subject>,
    /// A hash of this program, because another build may model the GPU differently.
    pub(super) build: String,
    /// The points whose settings make no GPU, and why.
    #[serde(skip)]
    pub(super) refused: Vec<(usize, String)>,
}

impl Sweep {
    /// Checks `plan` and hashes its traces. `gpu` gives the GPU to vary, from a trace's SM number,
    /// unless the axis `gpu` names them.
    pub fn new(plan: Plan, import: &ImportOptions, gpu: impl Fn(u32) -> Result<Gpu>) -> Result<Self> {
        Self::with_programs(plan, import, gpu, &|_, _| Ok(None))
    }

    /// Like [`Sweep::new`], where some of the traces may be CUDA programs.
    pub fn with_programs(
        mut plan: Plan,
        import: &ImportOptions,
        gpu: impl Fn(u32) -> Result<Gpu>,
        programs: Programs,
    ) -> Result<Self> {
        plan.timings |= plan.axes.iter().any(Axis::is_host);
        check_shape(&plan)?;
        let build = inputs::build()?;
        compare::find(&plan.axes, &plan.baseline)?;
        let named = plan.axes.iter().filter(|axis| axis.key == Axis::GPU).flat_map(|axis| &axis.values);
        let load = |name| {
            let mut gpu = Gpu::load(name)?;
            gpu.set_all(plan.set.iter().map(|(key, value)| (key, value))).map(|()| Some(gpu))
        };
        let mut bases: Vec<_> = named.map(load).collect::<Result<_>>()?;
        bases.resize(bases.len().max(1), None);
        let subject = |path: &PathBuf, base: &Option<Gpu>| {
            let gpu = |architecture| base.clone().map_or_else(|| gpu(architecture), Ok);
            Subject::new(path, import, &plan.options, &build, gpu, programs)
        };
        let subjects = plan.traces.iter().flat_map(|path| bases.iter().map(move |base| subject(path, base)));
        let subjects: Vec<_> = subjects.collect::<Result<_>>()?;
        check_keys(&plan.axes, &subjects[0].gpu)?;
        let mut sweep = Self { plan, subjects, build, refused: Vec::new() };
        let refusal = |point| Some((point, sweep.design(point).err()?.to_string()));
        sweep.refused = (0..sweep.points()).filter_map(refusal).collect();
        if sweep.refused.len() == sweep.points() {
            return Err(Error::invalid(&sweep.refused[0].1));
        }
        Ok(sweep)
    }

    /// How many points it has.
    pub fn points(&self) -> usize {
        self.plan.traces.len() * combinations(&self.plan.axes)
    }

    /// A short name that is the same whenever the same sweep is asked for.
    pub fn id(&self) -> String {
        let subjects: Vec<_> = self.subjects.iter().map(|subject| &subject.identity).collect();
        inputs::hash(&(self.shared_identity(), subjects, &self.plan.axes))[..10].into()
    }

    /// Each point's name in a store: a hash of all that its figures depend on.
    pub(super) fn keys(&self) -> Vec<String> {
        let shared = self.shared_identity();
        let key = |point| {
            let mut settings: Vec<_> = self.settings(point).map(|(axis, value)| (&axis.key, value)).collect();
            settings.sort();
            inputs::hash(&(&shared, &self.subject(point).identity, settings))
        };
        (0..self.points()).map(key).collect()
    }

    /// The name in a store of the model's calibration for `subject`.
    pub(super) fn calibration_key(&self, subject: &Subject) -> String {
        inputs::hash(&(self.shared_identity(), &subject.identity))
    }

    fn shared_identity(&self) -> String {
        let Plan { options, timings, model, from, per_kernel, .. } = &self.plan;
        let placement = timings.then_some((options.threads, &options.partitions));
        inputs::hash(&(
            &self.build,
            Options { threads: None, partitions: None, ..options.clone() },
            placement,
            model.then_some(from),
            per_kernel,
        ))
    }

    pub(super) fn subject_index(&self, point: usize) -> usize {
        axis::subject_index(&self.plan.axes, point)
    }

    pub(super) fn subject(&self, point: usize) -> &Subject {
        &self.subjects[self.subject_index(point)]
    }

    pub(super) fn settings(&self, point: usize) -> impl Iterator<Item = (&Axis, &str)> {
        combination(&self.plan.axes, point)
    }

    /// A point as a user would name it.
    pub(super) fn describe(&self, point: usize) -> String {
        let settings = self.settings(point).map(|(axis, value)| format!(" {}={value}", axis.key));
        self.subject(point).name.clone() + &settings.collect::<String>()
    }

    /// The GPU and the options of a point.
    pub(super) fn design(&self, point: usize) -> Result<(Gpu, Options)> {
        let (mut gpu, mut options) = (self.subject(point).gpu.clone(), self.plan.options.clone());
        if self.subject(point).is_selected(&options) {
            options.kernels.clear();
        }
        let (host, hardware): (Vec<_>, Vec<_>) = self.settings(point).partition(|(axis, _)| axis.is_host());
        gpu.set_all(
            hardware
                .into_iter()
                .filter(|(axis, _)| axis.key != Axis::GPU)
                .map(|(axis, value)| (&axis.key, value)),
        )?;
        for (Axis { key, .. }, value) in host {
            let wrong = |wanted: &str| Error::invalid(format!("`{key}` must be {wanted}, not {value}"));
            if key == Axis::SLACK {
                options.slack = value.parse().map_err(|_| wrong("a whole number of cycles"))?;
            } else {
                let threads =
                    value.parse().ok().filter(|threads| (1..=Options::MAX_THREADS).contains(threads));
                options.threads =
                    Some(threads.ok_or_else(|| wrong(&format!("from 1 to {}", Options::MAX_THREADS)))?);
            }
        }
        Ok((gpu, options))
    }
}

fn check_shape(Plan { traces, axes, model, .. }: &Plan) -> Result<()> {
    if traces.is_empty() {
        return Err(Error::invalid("a sweep needs a trace"));
    }
    for (index, axis) in axes.iter().enumerate() {
        axis.check()?;
        if *model && axis.is_host() {
            return Err(Error::invalid(format!(
                "`{}` belongs to the simulator, and the model cannot vary it",
                axis.key
            )));
        }
        if axes[..index].iter().any(|other| other.key == axis.key) {
            return Err(Error::invalid(format!("`{}` is varied twice; give its values together", axis.key)));
        }
    }
    if combinations(axes).saturating_mul(traces.len()) > MAX_POINTS {
        let sizes: String =
            axes.iter().map(|axis| format!(" x {} {}", axis.values.len(), axis.key)).collect();
        let traces = warpclock_base::numbers::counted(traces.len() as u64, "trace");
        return Err(Error::invalid(format!("{traces}{sizes} is more than the limit of {MAX_POINTS} points")));
    }
    Ok(())
}

fn check_keys(axes: &[Axis], gpu: &Gpu) -> Result<()> {
    let keys = gpu.settings().into_iter().map(|setting| setting.0);
    let keys = keys.chain(mechanism::parameter_keys());
    let keys: Vec<_> = keys.chain([Axis::GPU, Axis::SLACK, Axis::THREADS].map(String::from)).collect();
    match axes.iter().find(|axis| !keys.contains(&axis.key)) {
        Some(Axis { key, .. }) => {
            Err(Error::invalid(format!("there is no key `{key}` to vary{}", hint(key, &keys))))
        }
        None => Ok(()),
    }
}
