//! The host's memory that a thread's next partitions will touch. It changes no result.
//!
//! A GPU's state is larger than a host core's cache, so each window finds most of it gone. A host stalls on a long
//! burst of hints, and drops some. So they are given a few at a time, during the work of the partition before.

use warpclock_base::hints::prefetch;

const LINE_BYTES: usize = 64;
/// Memory is named in pairs of the host's lines.
const PAIR_BYTES: usize = 2 * LINE_BYTES;
/// The pairs that can wait, and those that are asked for at a time.
const ROOM: usize = 512;
const DOSE: usize = 4;

#[derive(Debug)]
pub(crate) struct Upcoming {
    /// How many pairs have been named, and how many of those asked for.
    named: usize,
    asked: usize,
    /// The doses for which the present partition has had occasion.
    occasions: usize,
    addresses: [usize; ROOM + DOSE],
}

impl Default for Upcoming {
    fn default() -> Self {
        Self { named: 0, asked: 0, occasions: 0, addresses: [0; ROOM + DOSE] }
    }
}

impl Upcoming {
    /// Names the line in which a value starts, and the next.
    #[inline(always)]
    pub fn start<T>(&mut self, value: *const T) {
        self.addresses[self.named % ROOM] = value.addr();
        self.named += 1;
    }

    /// Names so many values from there on.
    #[inline(always)]
    pub fn values<T>(&mut self, first: *const T, count: usize) {
        let pairs = (count * size_of::<T>()).div_ceil(PAIR_BYTES).min(ROOM);
        let mut dose: [usize; DOSE] =
            std::array::from_fn(|pair| first.addr().wrapping_add(pair * PAIR_BYTES));
        let (mut place, end) = (self.named, self.named + pairs);
        while place < end {
            self.addresses[place % ROOM..][..DOSE].copy_from_slice(&dose);
            dose = dose.map(|address| address.wrapping_add(DOSE * PAIR_BYTES));
            place += DOSE;
        }
        self.named = end;
    }

    #[inline(always)]
    pub fn slice<T>(&mut self, values: &[T]) {
        self.values(values.as_ptr(), values.len());
    }

    #[inline(always)]
    pub fn value<T>(&mut self, value: &T) {
        self.values(value, 1);
    }

    /// Starts a partition's window. Asks at once for those that the last partition would have had no occasion for.
    #[inline(always)]
    pub fn begin(&mut self) {
        let later = DOSE * std::mem::take(&mut self.occasions);
        if self.named != 0 {
            self.named = self.named.min(ROOM);
            let padding = std::ptr::from_ref(self).addr();
            self.addresses[self.named..][..DOSE].fill(padding);
            self.ask_up_to(self.named.saturating_sub(later));
        }
    }

    #[inline(always)]
    fn ask(&mut self) {
        for &address in &self.addresses[self.asked % ROOM..][..DOSE] {
            let pair = std::ptr::without_provenance::<u8>(address);
            prefetch(pair);
            prefetch(pair.wrapping_add(LINE_BYTES));
        }
        self.asked += DOSE;
    }

    #[inline(always)]
    fn ask_up_to(&mut self, pairs: usize) {
        while self.asked < pairs {
            self.ask();
        }
    }

    /// Asks for the next few.
    #[inline(always)]
    pub fn occasion(&mut self) {
        self.occasions += 1;
        if self.asked < self.named {
            self.ask();
        }
    }

    /// Ends the window, and asks for the rest.
    #[inline(always)]
    pub fn end(&mut self) {
        self.ask_up_to(self.named);
        (self.named, self.asked) = (0, 0);
    }
}
