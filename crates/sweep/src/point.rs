//! Working out points, by simulation or by the interval model.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use super::figures::Figures;
use super::inputs;
use super::plan::Sweep;
use super::results::Outcome;
use warpclock_analysis::notes;
use warpclock_analysis::predict::{Calibration, Predictor, recalibration};
use warpclock_base::{Error, Progress, Result};
use warpclock_gpu::Gpu;
use warpclock_sim::results::Host;
use warpclock_sim::{Options, simulate_watched};
use warpclock_trace::Trace;

/// Works out one point after another.
pub(super) struct Worker<'a> {
    sweep: &'a Sweep,
    store: &'a Path,
    /// Serves where the plan names no number.
    threads: Option<usize>,
    progress: &'a Progress,
    opened: Option<(usize, Arc<dyn Trace>)>,
    /// The models of the last point's trace, by that and the key of their calibration.
    calibrated: BTreeMap<(usize, String), Result<Predictor>>,
}

impl<'a> Worker<'a> {
    pub fn new(sweep: &'a Sweep, store: &'a Path, threads: Option<usize>, progress: &'a Progress) -> Self {
        Self { sweep, store, threads, progress, opened: None, calibrated: BTreeMap::new() }
    }

    /// A point's outcome, or `None` if it was stopped.
    pub fn evaluate(&mut self, point: usize) -> Option<Outcome> {
        // A fault of the simulator's own on one design must not cost the other points.
        match catch_unwind(AssertUnwindSafe(|| self.figures(point))) {
            Ok(Err(Error::Interrupted)) => None,
            Ok(figures) => {
                Some(figures.map_err(|error| self.sweep.subject(point).explain(&error, self.store)))
            }
            Err(_) => Some(Err("the simulator failed on an internal error".into())),
        }
    }

    fn figures(&mut self, point: usize) -> Result<Figures> {
        let (gpu, mut options) = self.sweep.design(point)?;
        if options.partitions.is_none() {
            options.threads = options.threads.or(self.threads);
        }
        let (trace, per_kernel) = (self.trace(point)?, self.sweep.plan.per_kernel);
        let (mut figures, host) = if self.sweep.plan.model {
            let predictor = self.predictor(point, &gpu, &options)?;
            let start = Instant::now();
            let figures = Figures::predicted(&predictor.predict(&gpu)?, per_kernel);
            (figures, Host { seconds: start.elapsed().as_secs_f64(), threads: 1, ..Host::default() })
        } else {
            let run = simulate_watched(&*trace, &gpu, &options, self.progress)?;
            if run.interrupted {
                return Err(Error::Interrupted);
            }
            (Figures::simulated(&run, &gpu, per_kernel), run.host)
        };
        // An import of only the chosen launches has numbered them anew.
        let numbers = &self.sweep.subject(point).numbers;
        figures
            .kernels
            .iter_mut()
            .for_each(|kernel| kernel.id = numbers.get(kernel.id - 1).map_or(kernel.id, |&id| id));
        figures.notes.extend(notes::energy(&gpu).into_iter().chain(trace.notes()));
        figures.notes.extend(notes::of_pairing(&*trace, &options.choose(&*trace)?, &gpu));
        Ok(Figures { host: self.sweep.plan.timings.then_some(host), ..figures })
    }

    /// A point's trace, which stays open for the model's next point.
    fn trace(&mut self, point: usize) -> Result<Arc<dyn Trace>> {
        let index = self.sweep.subject_index(point);
        let trace = match self.opened.take().filter(|(last, _)| *last == index && self.sweep.plan.model) {
            Some((_, trace)) => trace,
            None => self.sweep.subject(point).open(self.store)?.into(),
        };
        Ok(self.opened.insert((index, trace)).1.clone())
    }

    /// The model of a point's trace, calibrated again if it leaves out keys in which `gpu` differs.
    fn predictor(&mut self, point: usize, gpu: &Gpu, options: &Options) -> Result<&Predictor> {
        let Self { sweep, store, progress, .. } = *self;
        let (index, subject) = (sweep.subject_index(point), sweep.subject(point));
        let first = sweep.plan.from.as_ref().unwrap_or(&subject.gpu);
        let halfway = recalibration(first, gpu);
        let key = inputs::hash(&(sweep.calibration_key(subject), &halfway));
        let find = || {
            let file = store.join(format!("calibration-{key}.json"));
            let calibration = Calibration::load(&file).or_else(|_| {
                let trace = subject.open(store)?;
                let made = match &halfway {
                    Some(halfway) => Calibration::for_design(&*trace, halfway, gpu, options, progress)?,
                    None => Calibration::new(&*trace, first, options, progress)?,
                };
                made.save(&file).map(|()| made)
            });
            calibration?.predictor(gpu)
        };
        self.calibrated.retain(|(last, _), _| *last == index);
        self.calibrated.entry((index, key.clone())).or_insert_with(find).as_ref().map_err(Error::clone)
    }
}
