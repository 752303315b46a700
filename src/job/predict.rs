//! `warpclock predict`

use std::path::Path;

use super::{Finished, Job, Opened};
use crate::analysis::notes;
use crate::analysis::predict::{Calibration, Prediction};
use crate::gpu::Gpu;
use crate::origin::Origin;
use crate::{Error, Progress, Result, files};
use warpclock_sim::check_fit;

impl Job {
    /// `warpclock predict`. `from` is the GPU to simulate once. The calibration is read from `stored` if
    /// it is there, and otherwise written to it.
    pub fn predict(
        &self,
        from: Option<&Path>,
        stored: Option<&Path>,
        progress: &Progress,
    ) -> Result<Finished<Prediction>> {
        let opened = self.open(progress)?;
        check_fit(&*opened.trace, &opened.gpu.gpu, &self.options)?;
        let from = from.map(Gpu::load).transpose()?;
        // An empty file is a name that was reserved, as by mktemp.
        let (calibration, own, failure) = match stored {
            Some(path) if path.metadata().is_ok_and(|found| found.len() > 0) => {
                let calibration = opened.stored_calibration(path, from.as_ref())?;
                let renewal = calibration.renewal(path);
                (calibration, renewal, None)
            }
            _ => {
                stored.into_iter().try_for_each(files::check_writable)?;
                let absent = || Error::invalid("there is no such calibration yet; give --from to make it");
                let made =
                    Calibration::new(&*opened.trace, &from.ok_or_else(absent)?, &self.options, progress)?;
                let failure = stored.and_then(|path| made.save(path).err());
                (made, None, failure)
            }
        };
        let gpu = &opened.gpu.gpu;
        let predictor = calibration.predictor(gpu)?;
        let (simulated, mut result) = (predictor.simulated_gpu(), predictor.predict(gpu)?);
        if !result.ignored.is_empty()
            && let Some(halfway) = predictor.recalibration(gpu)
        {
            let again = Calibration::for_design(&*opened.trace, &halfway, gpu, &self.options, progress)?;
            result = result.renewed_by(again.predict(gpu)?);
        }
        let own = own
            .into_iter()
            .chain(result.caveat())
            .chain(std::mem::take(&mut result.notes))
            .chain(notes::energy(gpu));
        let own = own.chain(calibration.notes(&*opened.trace, progress)?);
        result.notes = opened.notes(own.collect(), None);
        notes::add(&mut result.notes, notes::of_pairing(&*opened.trace, &opened.chosen, simulated));
        result.origin = opened.origin();
        let model = calibration.model().into();
        result
            .origin
            .others
            .push(Origin { model, ..Origin::new(&result.origin.trace, simulated, &self.options) });
        Ok(Finished { result, whole: true, failure })
    }
}

impl Opened<'_> {
    fn stored_calibration(&self, path: &Path, from: Option<&Gpu>) -> Result<Calibration> {
        let stored = Calibration::load(path)?;
        match stored.mismatch(&*self.trace, from, &self.job.options)? {
            Some(why) => Err(Error::file(path, format!("{why}; name another file, or delete this one"))),
            None => Ok(stored),
        }
    }
}
