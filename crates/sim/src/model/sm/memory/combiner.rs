//! Stores to parts of sectors, which wait a moment on their way out of the L1 for others to join them.

use warpclock_engine::Cycle;
use warpclock_trace::stream::Line;

/// The lines that can be open at once.
const LINES: usize = 16;
/// A store to more lines than this goes straight on.
const WIDEST: u8 = 8;

#[derive(Debug, Default)]
pub(super) struct Combiner {
    /// Each one's line and sectors, and when a store last joined it.
    keys: [u64; LINES],
    times: [Cycle; LINES],
    /// How many have been opened since it was last closed.
    opened: usize,
}

impl Combiner {
    /// Whether one line of a store of so many `lines` joins a store to the same sectors, which was made or
    /// last joined within `window`.
    #[inline(always)]
    pub fn joins(&mut self, line: Line, lines: u8, time: Cycle, window: Cycle) -> bool {
        if line.partial == 0 || lines > WIDEST {
            return false;
        }
        let key = line.number << 4 | u64::from(line.sectors);
        let joined = (0..self.opened.min(LINES))
            .find(|&place| self.keys[place] == key && time.abs_diff(self.times[place]) < window);
        let place = joined.unwrap_or(self.opened) % LINES;
        (self.keys[place], self.times[place]) = (key, time);
        self.opened += usize::from(joined.is_none());
        joined.is_some()
    }

    /// A read is leaving, and pushes out the stores before it.
    #[inline(always)]
    pub fn close(&mut self) {
        self.opened = 0;
    }
}
