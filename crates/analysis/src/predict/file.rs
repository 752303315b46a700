//! A calibration as a file: JSON, whose first key is the format's version and whose last is a checksum.
//! Version 1 has no checksum.

use std::path::Path;

use serde::Deserialize;

use super::Calibration;
use warpclock_base::checksum::{self, Seal};
use warpclock_base::{Error, Result, files};

/// The version of the calibration format that this release writes, and the newest that it reads.
pub const FORMAT_VERSION: u32 = 2;

/// A kernel takes a few kilobytes.
const MAX_FILE_BYTES: u64 = 1 << 30;

#[derive(Deserialize)]
struct Head {
    warpclock_calibration: u32,
}

impl Calibration {
    /// Reads a calibration that [`Calibration::save`] wrote, in this release or an earlier one.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let text = files::read_text(path, MAX_FILE_BYTES)?;
        let fault = match serde_json::from_str::<Self>(&text) {
            Ok(calibration) if calibration.warpclock_calibration <= FORMAT_VERSION => {
                match calibration.check(&text) {
                    Ok(()) => return Ok(calibration),
                    Err(cause) => cause,
                }
            }
            other => other.err().map(|error| error.to_string()).unwrap_or_default(),
        };
        let cause = match serde_json::from_str::<Head>(&text).map(|head| head.warpclock_calibration) {
            Ok(version) if version > FORMAT_VERSION => format!(
                "it has format version {version}, and this release reads up to {FORMAT_VERSION}; \
                 update warpclock, or calibrate again"
            ),
            _ => format!(
                "not a calibration, or a damaged one: {fault}; to renew one, delete it and give --from"
            ),
        };
        Err(Error::file(path, cause))
    }

    /// Checks it against the `text` that it was read from.
    fn check(&self, text: &str) -> std::result::Result<(), String> {
        match (checksum::check(text), self.warpclock_calibration) {
            (Seal::Sound, _) | (Seal::Absent, 1) => {
                self.kernels.iter().try_for_each(|one| one.launch().check())
            }
            _ => Err("its checksum does not match".into()),
        }
    }

    /// Writes a file, which appears whole or not at all.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        files::write_whole(path.as_ref(), |out| {
            writeln!(out, "{}", checksum::seal(&serde_json::to_string(self)?))
        })
    }
}
