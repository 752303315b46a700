//! Launches whose files say the same, which is told without importing them.

use std::hash::BuildHasher;
use std::io::{self, BufRead, Read};
use std::path::Path;

use parking_lot::Mutex;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::input::Input;
use super::text::header;
use warpclock_base::Progress;
use warpclock_trace::build::Header;

/// So much is compared at a time. Files that differ mostly do so within the first.
const STEP_BYTES: u64 = 64 << 10;

/// A kernel's text, a step at a time.
struct Text {
    /// Without the launch's number and stream.
    header: Header,
    input: Input,
    step: Vec<u8>,
}

impl Text {
    fn open(path: &Path) -> Option<Self> {
        let (mut input, mut step) = (Input::open(path).ok()?, Vec::new());
        let mut header = header::read(&mut input, &mut step).ok()?;
        (header.launch.id, header.launch.stream) = (0, 0);
        let mut text = Self { header, input, step };
        text.read().ok().map(|()| text)
    }

    fn read(&mut self) -> io::Result<()> {
        let reader: &mut dyn BufRead = &mut self.input.reader;
        reader.take(STEP_BYTES).read_to_end(&mut self.step).map(drop)
    }

    /// False if that cannot be found out.
    fn matches(mut self, mut other: Self, progress: &Progress) -> bool {
        while self.header == other.header && self.step == other.step && !progress.stopped() {
            if self.step.is_empty() {
                return true;
            }
            self.step.clear();
            other.step.clear();
            if self.read().and(other.read()).is_err() {
                break;
            }
        }
        false
    }
}

/// The first launch that was asked about, for each size of file and hash of its first step.
#[derive(Default)]
pub(super) struct Twins(Mutex<FxHashMap<(u64, u64), usize>>);

impl Twins {
    /// A launch that was asked about before and has the same text, or else this one. `path` gives a launch's file.
    pub fn original<'a>(
        &self,
        index: usize,
        path: impl Fn(usize) -> Option<&'a Path>,
        progress: &Progress,
    ) -> Option<usize> {
        let own = Text::open(path(index)?)?;
        let first =
            *self.0.lock().entry((own.input.size, FxBuildHasher.hash_one(&own.step))).or_insert(index);
        Some(if first != index && own.matches(Text::open(path(first)?)?, progress) { first } else { index })
    }
}
