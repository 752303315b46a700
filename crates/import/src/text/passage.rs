//! Lines with no operands that have come before in just this way, and are recorded again all at once.

use warpclock_trace::build::{Phrase, Recorder};

/// Fewer lines than this are as quick one by one.
const SHORTEST: usize = 3;
/// The most lines in a passage, and the most text in all of a parser's passages.
pub(super) const LONGEST: usize = 64;
const MOST_BYTES: usize = 4 << 20;
/// A line whose passage has failed this much more often than not starts no more.
const PATIENCE: u8 = 24;

#[derive(Debug, Clone)]
pub(super) struct Passage {
    text: Box<[u8]>,
    phrase: Phrase,
    /// The form of its last line.
    last: usize,
}

/// The passage that starts at one form.
#[derive(Debug, Clone, Default)]
pub(super) struct Start {
    passage: Option<Box<Passage>>,
    failures: u8,
}

impl Start {
    /// Records its passage and takes it off `text`, if that starts with it. Returns its last form.
    #[inline(always)]
    pub fn repeat(&mut self, text: &mut &[u8], recorder: &mut Recorder) -> Option<usize> {
        let passage = self.passage.as_deref()?;
        let Some(rest) = text.strip_prefix(&*passage.text) else {
            self.fail();
            return None;
        };
        *text = rest;
        recorder.repeat(&passage.phrase);
        recorder.lines += passage.phrase.len() as u64;
        self.failures = self.failures.saturating_sub(1);
        Some(passage.last)
    }

    /// Masks that vary from warp to warp make a passage fail. It is learnt anew, and in the end given up.
    #[cold]
    fn fail(&mut self) {
        self.failures = self.failures.saturating_add(2);
        if self.failures >= PATIENCE / 3 {
            self.passage = None;
        }
    }

    /// Learns the `lines` that `recorder` was given last. `used` counts the text of all that were learnt.
    #[inline(always)]
    pub fn learn(&mut self, text: &[u8], lines: usize, last: usize, recorder: &Recorder, used: &mut usize) {
        if lines >= SHORTEST && self.passage.is_none() && self.failures < PATIENCE && *used < MOST_BYTES {
            *used += text.len();
            self.passage =
                recorder.phrase(lines).map(|phrase| Box::new(Passage { text: text.into(), phrase, last }));
        }
    }
}
