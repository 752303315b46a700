//! An analytical model that gives cycles and a CPI stack for a design without simulating it.
//!
//! A [`Calibration`] is made once, from one simulation and a pass over the trace. It then answers for
//! any GPU in microseconds. `docs/predict.md` has the method and its errors.
//!
//! ```no_run
//! use warpclock_analysis::predict::Calibration;
//! use warpclock_gpu::Gpu;
//!
//! let trace = warpclock_import::open("app.wct", &Default::default())?;
//! let mut gpu = Gpu::load("h100-sxm")?;
//! let calibration = Calibration::new(&*trace, &gpu, &Default::default(), &Default::default())?;
//! let predictor = calibration.predictor(&gpu)?;
//! for count in ["66", "132", "264"] {
//!     gpu.set("sm.count", count)?;
//!     println!("{count} SMs take {} cycles", predictor.predict(&gpu)?.cycles);
//! }
//! # Ok::<(), warpclock_base::Error>(())
//! ```

mod calibration;
mod file;
mod imported;
mod keys;
mod model;
mod observed;
mod pass;
mod path;
mod predictor;
mod profile;
mod result;

pub use calibration::Calibration;
pub use file::FORMAT_VERSION;
pub use keys::{caveat, is_modelled, recalibrated, recalibration};
pub use predictor::Predictor;
pub use result::{KernelPrediction, Prediction};
