//! Any command's result, in the forms that the program writes.

use std::io::{self, Write};

use pyo3::prelude::*;
use serde::Serialize;

use warpclock::analysis::explain::Explanation;
use warpclock::analysis::predict::Prediction;
use warpclock::analysis::reuse::CacheResult;
use warpclock::job::Finished;
use warpclock::report::csv::Rows;
use warpclock::report::info::TraceInfo;
use warpclock::report::{cache, explain, predict, run, sweep};
use warpclock::results::RunResult;
use warpclock::sweep::SweepResult;

pub trait Reported: Send + Sync + 'static {
    fn json(&self) -> String;
    fn rows(&self) -> Rows<'_>;
    fn write_text(&self, out: &mut dyn Write) -> io::Result<()>;
}

fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("a result holds only what JSON can")
}

macro_rules! reported {
    ($($result:ty: $rows:expr, $text:expr;)*) => {$(
        impl Reported for $result {
            fn json(&self) -> String {
                to_json(self)
            }
            fn rows(&self) -> Rows<'_> {
                $rows(self)
            }
            fn write_text(&self, out: &mut dyn Write) -> io::Result<()> {
                $text(out, self)
            }
        }
    )*};
}

reported! {
    RunResult: run::rows, run::write_text;
    Explanation: explain::rows, explain::write_text;
    CacheResult: cache::rows, cache::write_text;
    Prediction: predict::rows, predict::write_text;
    SweepResult: sweep::rows, sweep::write_text;
    TraceInfo: TraceInfo::rows, |out, info| TraceInfo::write_text(info, out);
}

#[pyclass(frozen, module = "warpclock._native")]
pub struct Outcome {
    result: Box<dyn Reported>,
    /// What cut it short.
    #[pyo3(get)]
    failure: Option<String>,
}

impl Outcome {
    pub fn whole(result: impl Reported) -> Self {
        Self { result: Box::new(result), failure: None }
    }
}

impl<T: Reported> From<Finished<T>> for Outcome {
    fn from(finished: Finished<T>) -> Self {
        Self { result: Box::new(finished.result), failure: finished.failure.map(|error| error.to_string()) }
    }
}

#[pymethods]
impl Outcome {
    fn json(&self) -> String {
        self.result.json()
    }

    /// The CSV's header and rows, as JSON.
    fn table(&self) -> String {
        let Rows { header, rows } = self.result.rows();
        to_json(&(header, Vec::from_iter(rows)))
    }

    fn text(&self) -> PyResult<String> {
        let mut text = Vec::new();
        self.result.write_text(&mut text)?;
        Ok(String::from_utf8_lossy(&text).into())
    }
}
