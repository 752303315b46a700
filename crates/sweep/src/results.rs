//! What a sweep reports, and its stored form.

use std::collections::BTreeSet;
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Number, Value};

use super::axis::{self, Axis, combination, combinations, left_out};
use super::compare::Mean;
use super::figures::Figures;
use super::inputs::Subject;
use super::plan::Sweep;
use warpclock_analysis::notes;
use warpclock_analysis::predict::{caveat, recalibrated};
use warpclock_base::{Error, Result, files};
use warpclock_sim::origin::Origin;

const FORMAT: &str = "warpclock-sweep";
const VERSION: u32 = 1;
/// Several times the JSON of the largest sweep.
const MAX_FILE_BYTES: u64 = 1 << 30;

/// A point's figures, or why it has none.
pub(super) type Outcome = std::result::Result<Figures, String>;

/// A whole sweep. Without timings it is a pure function of the plan, the traces and the GPU.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct SweepResult {
    /// Always `warpclock-sweep`.
    pub format: String,
    /// The version of that format.
    pub version: u32,
    /// The release that made the figures.
    pub warpclock: String,
    /// Whether they are the interval model's, and not simulated.
    pub predicted: bool,
    /// What it was made from: the first trace with the GPU that was varied, then any others.
    #[serde(default)]
    pub origin: Origin,
    /// Everything that qualifies any of its points.
    #[serde(default)]
    pub notes: Vec<String>,
    /// What was varied.
    pub axes: Vec<Axis>,
    /// The settings over which speed-ups are reckoned.
    #[serde(default)]
    pub baseline: Map<String, Value>,
    /// Each combination over all traces.
    #[serde(default)]
    pub means: Vec<Mean>,
    /// By trace and then by combination, the last axis changing fastest.
    pub points: Vec<Point>,
}

/// One trace under one combination.
#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize)]
pub struct Point {
    /// The trace, as it was named.
    pub trace: String,
    /// The GPU that was varied.
    pub gpu: String,
    /// Each varied key's value.
    pub settings: Map<String, Value>,
    /// The time of the trace's baseline, over this point's.
    pub speedup: Option<f64>,
    /// Absent if the point failed.
    #[serde(flatten)]
    pub figures: Option<Figures>,
    /// Why it failed.
    pub error: Option<String>,
}

impl SweepResult {
    pub(super) fn new(sweep: &Sweep, outcomes: impl Iterator<Item = Outcome>) -> Result<Self> {
        let typed = |text: &str| text.parse::<Number>().map_or_else(|_| text.into(), Value::Number);
        let point = |(index, outcome): (usize, Outcome)| Point {
            trace: sweep.subject(index).name.clone(),
            gpu: sweep.subject(index).gpu.name.clone(),
            settings: sweep.settings(index).map(|(axis, value)| (axis.key.clone(), typed(value))).collect(),
            speedup: None,
            error: outcome.as_ref().err().cloned(),
            figures: outcome.ok(),
        };
        let mut points: Vec<_> = outcomes.enumerate().map(point).collect();
        let mut all = Vec::from_iter(recalibrated(&left_out(&sweep.plan.axes)).filter(|_| sweep.plan.model));
        let mut noted = Vec::<(String, BTreeSet<&str>)>::new();
        for (index, figures) in
            points.iter_mut().enumerate().filter_map(|(index, point)| Some((index, point.figures.as_mut()?)))
        {
            for note in std::mem::take(&mut figures.notes) {
                let at = noted.iter().position(|known| known.0 == note).unwrap_or(noted.len());
                noted.extend((at == noted.len()).then(|| (note, BTreeSet::new())));
                noted[at].1.insert(&sweep.subject(index).name);
            }
        }
        all.extend(noted.into_iter().map(|(note, traces)| match traces.len() == sweep.plan.traces.len() {
            true => note,
            false => format!("{}: {note}", Vec::from_iter(traces).join(", ")),
        }));
        let failed = points.iter().filter(|point| point.error.is_some()).count();
        all.extend((failed > 0).then(|| format!("{failed} of the {} points failed", points.len())));
        let origin = |subject: &Subject| Origin::new(&subject.name, &subject.gpu, &sweep.plan.options);
        let mut result = Self {
            format: FORMAT.into(),
            version: VERSION,
            warpclock: warpclock_sim::origin::VERSION.into(),
            predicted: sweep.plan.model,
            origin: Origin::of_several(sweep.subjects.iter().map(origin)),
            notes: all,
            axes: sweep.plan.axes.clone(),
            baseline: Map::new(),
            means: Vec::new(),
            points,
        };
        result.compare_with(&sweep.plan.baseline)?;
        let flat = result.flat_curves();
        result.notes.extend(flat);
        Ok(result)
    }

    /// Reads the JSON of a sweep by this release or an earlier one.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        #[derive(Deserialize)]
        struct Header {
            format: Option<String>,
            version: Option<u32>,
        }
        let path = path.as_ref();
        let text = files::read_text(path, MAX_FILE_BYTES)?;
        let damaged = |error: serde_json::Error| Error::at(path, error.line() as u64, error);
        match serde_json::from_str(&text).map_err(damaged)? {
            Header { format: Some(format), version: Some(version) }
                if format == FORMAT && version > VERSION =>
            {
                let cause =
                    format!("its format is version {version}, and this release reads up to {VERSION}");
                return Err(Error::file(path, cause + "; update warpclock"));
            }
            Header { format: Some(format), .. } if format == FORMAT => {}
            _ => return Err(Error::file(path, "this is not the JSON of a sweep")),
        }
        let mut result: Self = serde_json::from_str(&text).map_err(damaged)?;
        let whole = !result.points.is_empty() && result.points.len().is_multiple_of(result.combinations());
        if !whole || result.points.iter().any(|point| point.figures.is_some() == point.error.is_some()) {
            return Err(Error::file(path, "some of its points are missing or incomplete"));
        }
        if result.origin.version.is_empty() {
            result.origin.version.clone_from(&result.warpclock);
            result.origin.trace.clone_from(&result.points[0].trace);
            let caveat = result.caveat();
            result.notes.extend(caveat);
            result.compare_with(&[])?;
        }
        if !result.origin.has_this_model() {
            let note =
                "these figures were made by an older or another model; run the sweep again to renew them";
            notes::add(&mut result.notes, [note.into()]);
        }
        Ok(result)
    }

    /// How many points each trace has.
    pub fn combinations(&self) -> usize {
        combinations(&self.axes)
    }

    /// The place of a point's trace and GPU in [`Origin::all`].
    pub fn origin_index(&self, point: usize) -> usize {
        axis::subject_index(&self.axes, point)
    }

    /// The value of each axis at the point with this index, as typed.
    pub fn values(&self, point: usize) -> impl Iterator<Item = &str> {
        combination(&self.axes, point).map(|(_, value)| value)
    }

    /// A line for the user, if the figures are from a release whose model ignored some varied keys.
    pub fn caveat(&self) -> Option<String> {
        caveat(&left_out(&self.axes)).filter(|_| self.predicted && self.origin.model.is_empty())
    }

    /// How many points failed.
    pub fn failures(&self) -> usize {
        self.points.iter().filter(|point| point.error.is_some()).count()
    }

    /// Whether its points have the host's time.
    pub fn is_timed(&self) -> bool {
        self.points.iter().filter_map(|point| point.figures.as_ref()).any(|figures| figures.host.is_some())
    }
}
