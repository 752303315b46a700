//! A piece of a binary trace: marks, and between them stretches of bytes that are yet to be parsed.

use warpclock_trace::build::{Mark, Recorder};

enum Item {
    Mark(Mark),
    /// Bytes, up to this offset.
    Data(usize),
}

#[derive(Default)]
pub(super) struct Parcel {
    bytes: Vec<u8>,
    items: Vec<Item>,
}

impl Parcel {
    pub fn clear(&mut self) {
        self.bytes.clear();
        self.items.clear();
    }

    pub fn is_empty(&self) -> bool {
        self.items.is_empty()
    }

    /// About the memory that it takes.
    pub fn size(&self) -> usize {
        self.bytes.len() + size_of_val(&self.items[..])
    }

    pub fn mark(&mut self, mark: Mark) {
        self.items.push(Item::Mark(mark));
    }

    /// Adds `length` bytes, for the caller to fill.
    pub fn data(&mut self, length: usize) -> &mut [u8] {
        let start = self.bytes.len();
        self.bytes.resize(start + length, 0);
        self.items.push(Item::Data(self.bytes.len()));
        &mut self.bytes[start..]
    }

    /// Passes the marks on to `recorder`, and has `parse` add what lies between them.
    pub fn unpack(
        &self,
        recorder: &mut Recorder,
        mut parse: impl FnMut(&[u8], &mut Recorder) -> Result<(), String>,
    ) -> Result<(), String> {
        let mut start = 0;
        for item in &self.items {
            match *item {
                Item::Mark(mark) => recorder.mark(mark),
                Item::Data(end) => parse(&self.bytes[std::mem::replace(&mut start, end)..end], recorder)?,
            }
        }
        Ok(())
    }
}
