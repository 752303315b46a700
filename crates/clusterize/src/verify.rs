//! Checks a rewrite by running it: its buffers against the original's, and its simulated time.

use std::fs::{self, File};
use std::io::{self, BufReader, BufWriter, Read, Seek, Write};
use std::path::Path;

use serde::Serialize;
use warpclock_base::{Error, Result};

/// By bytes in a float: how far two may differ, as a share of the larger and of their buffer's largest.
/// The second allows for sums whose terms cancel.
const TOLERANCES: [(usize, f64, f64); 2] = [(4, 1e-3, 1e-6), (8, 1e-9, 1e-12)];
/// Buffers are compared in pieces of this size.
const PIECE_BYTES: usize = 1 << 20;

/// Each launch's kernel, and its simulated microseconds.
pub type Launches = Vec<(String, f64)>;

/// Executes and simulates programs.
pub trait Runner: Send {
    /// Runs a `.cu` file. `inspect` is given device memory, with its address, whenever the program copies
    /// it back or frees it, and at the end. It is an error if the program fails.
    fn run(&mut self, source: &Path, inspect: &mut dyn FnMut(u64, &[u8])) -> Result<Launches>;
}

/// What running a rewrite showed, where its results were the original's.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct Verification {
    /// The simulated time of the launches that were rewritten, as they were.
    pub original_us: f64,
    /// The same with the rewrite.
    pub clustered_us: f64,
    /// How many times faster that is.
    pub simulated_gain: f64,
    /// How much device memory was compared.
    pub compared_bytes: u64,
}

/// The original program's run, which each rewrite is held against.
pub(crate) struct Verifier<'a> {
    runner: &'a mut dyn Runner,
    input: &'a Path,
    /// Its launches, and its buffers one after another, each after its address and its length.
    original: Option<(Launches, File)>,
}

fn label(address: u64, bytes: &[u8]) -> Vec<u8> {
    [address.to_le_bytes(), (bytes.len() as u64).to_le_bytes()].concat()
}

fn no_room(error: io::Error) -> Error {
    Error::file(std::env::temp_dir(), error)
}

impl<'a> Verifier<'a> {
    pub fn new(runner: &'a mut dyn Runner, input: &'a Path) -> Self {
        Self { runner, input, original: None }
    }

    fn run_original(&mut self) -> Result<(Launches, File)> {
        let (mut buffers, mut written) = (BufWriter::new(tempfile::tempfile().map_err(no_room)?), Ok(()));
        let launches = self.runner.run(self.input, &mut |address, bytes| {
            if written.is_ok() {
                written = buffers.write_all(&label(address, bytes)).and_then(|()| buffers.write_all(bytes));
            }
        })?;
        let file = written.and_then(|()| buffers.into_inner().map_err(io::Error::from));
        Ok((launches, file.map_err(no_room)?))
    }

    /// Runs `source`, whose rewritten kernel works on floats of these sizes. The inner error says what is
    /// wrong with the rewrite.
    pub fn verify(
        &mut self,
        source: &[u8],
        floats: &[usize],
    ) -> Result<std::result::Result<Verification, String>> {
        let original = self.original.take().map_or_else(|| self.run_original(), Ok)?;
        let (original, buffers) = self.original.insert(original);
        buffers.rewind().map_err(no_room)?;
        let folder = tempfile::tempdir().map_err(no_room)?;
        let path = folder.path().join(self.input.file_name().unwrap_or_default());
        fs::write(&path, source).map_err(no_room)?;

        let (mut expected, mut difference, mut compared_bytes) = (BufReader::new(buffers), None, 0);
        let launches = self.runner.run(&path, &mut |address, bytes| {
            compared_bytes += bytes.len() as u64;
            difference = difference.take().or_else(|| compare(&mut expected, address, bytes, floats).err());
        });
        let launches = match (launches, difference) {
            (Err(Error::Interrupted), _) => return Err(Error::Interrupted),
            (_, Some(difference)) => return Ok(Err(difference)),
            (Err(error), _) => return Ok(Err(format!("the rewrite fails: {error}"))),
            (Ok(launches), _) => launches,
        };
        if launches.len() != original.len() || expected.bytes().next().is_some() {
            return Ok(Err(OTHER_COURSE.into()));
        }
        let changed = original.iter().zip(&launches).filter(|(old, new)| old.0 != new.0);
        let (original_us, clustered_us) =
            changed.fold((0.0, 0.0), |sums, (old, new)| (sums.0 + old.1, sums.1 + new.1));
        if clustered_us == 0.0 {
            return Ok(
                Err("the program's run never launched the rewrite, so it could not be checked".into()),
            );
        }
        Ok(Ok(Verification {
            original_us,
            clustered_us,
            simulated_gain: original_us / clustered_us,
            compared_bytes,
        }))
    }
}

const OTHER_COURSE: &str = "the rewritten program does not make the same launches and copies as the original";

/// Holds a buffer against the original's next.
fn compare(
    original: &mut impl Read,
    address: u64,
    bytes: &[u8],
    floats: &[usize],
) -> std::result::Result<(), String> {
    let mut next = |length: usize| {
        let mut piece = vec![0; length];
        original.read_exact(&mut piece).map(|()| piece).map_err(|_| OTHER_COURSE)
    };
    if next(16)? != label(address, bytes) {
        return Err(OTHER_COURSE.into());
    }
    for (index, piece) in bytes.chunks(PIECE_BYTES).enumerate() {
        let expected = next(piece.len())?;
        let Some(at) = piece.iter().zip(&expected).position(|(found, expected)| found != expected) else {
            continue;
        };
        if !floats.iter().any(|&width| agree_as_floats(piece, &expected, width)) {
            let at = index * PIECE_BYTES + at;
            return Err(format!(
                "its results differ from the original's, from byte {at} of the {} at {address:#x}",
                bytes.len()
            ));
        }
    }
    Ok(())
}

/// Whether all that differs are floats of `width` bytes that are close. Small integers read as subnormal
/// floats and negative ones as NaNs, and neither is ever close to anything.
fn agree_as_floats(found: &[u8], expected: &[u8], width: usize) -> bool {
    let value = |bytes: &[u8]| match (
        bytes.try_into().map(f32::from_le_bytes),
        bytes.try_into().map(f64::from_le_bytes),
    ) {
        (Ok(single), _) if single.is_normal() || single == 0.0 => f64::from(single),
        (_, Ok(double)) if double.is_normal() || double == 0.0 => double,
        _ => f64::NAN,
    };
    let Some(&(_, own, shared)) = TOLERANCES.iter().find(|tolerance| tolerance.0 == width) else {
        return false;
    };
    let largest = expected.chunks(width).map(|bytes| value(bytes).abs()).fold(0.0, f64::max);
    found.chunks(width).zip(expected.chunks(width)).filter(|(found, expected)| found != expected).all(
        |(found, expected)| {
            let (found, expected) = (value(found), value(expected));
            (found - expected).abs() <= own * found.abs().max(expected.abs()) + shared * largest
        },
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    fn agree(found: [u32; 2], expected: [u32; 2], floats: &[usize]) -> bool {
        let [found, expected] = [found, expected].map(|words| words.map(u32::to_le_bytes).concat());
        compare(&mut &[label(8, &expected), expected].concat()[..], 8, &found, floats).is_ok()
    }

    #[test]
    fn only_floats_may_differ_and_only_a_little() {
        let floats = |values: [f32; 2]| values.map(f32::to_bits);
        assert!(agree([1, 2], [1, 2], &[]));
        assert!(agree(floats([100.01, 1e-5]), floats([100.0, 0.0]), &[4]));
        assert!(!agree(floats([100.01, 0.0]), floats([100.0, 0.0]), &[]));
        assert!(!agree(floats([101.0, 0.0]), floats([100.0, 0.0]), &[4]));
        assert!(!agree(floats([f32::NAN, 0.0]), floats([100.0, 0.0]), &[4]));
        assert!(!agree([1_000_001, 0], [1_000_000, 0], &[4, 8]));
    }
}
