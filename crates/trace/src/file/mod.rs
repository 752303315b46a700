//! The `.wct` file: a head, each launch's chunks and records, the index, and the index's offset.
//!
//! Nothing that is read from one is trusted.

mod code;
mod index;
mod launches;
mod output;
mod read;
mod record;
mod surveys;
mod write;

pub use read::WctFile;
pub use write::{WctWriter, write_wct};
pub(crate) use write::{digest_in_memory, outline};

mod wct {
    include!(concat!(env!("OUT_DIR"), "/wct.rs"));
}

/// The version of the `.wct` format that this release writes, and the newest that it reads.
pub const FORMAT_VERSION: u32 = 2;

/// As in PNG, the odd bytes show up a transfer that treated the file as text.
const MAGIC: [u8; 8] = *b"\x89WCT\r\n\x1a\n";
const HEAD_BYTES: u64 = 12;
const TAIL_BYTES: u64 = 16;
/// The index is cut into chunks of this size.
const INDEX_PIECE_BYTES: usize = 16 << 20;

/// Whether a file that starts with these bytes is a `.wct`.
pub fn is_wct(start: &[u8]) -> bool {
    start.starts_with(&MAGIC[..4])
}

/// The length of a table's columns.
fn equal(lengths: &[usize]) -> Result<usize, &'static str> {
    if lengths.iter().all(|&length| length == lengths[0]) {
        Ok(lengths[0])
    } else {
        Err("a table is cut short")
    }
}
