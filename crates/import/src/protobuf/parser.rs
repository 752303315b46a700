//! Decoding the executed instructions of a protobuf trace.

use std::hash::BuildHasher;

use prost::Message;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::blocks::split_instruction;
use super::code::Code;
use super::schema::{Addresses, Executed};
use warpclock_trace::build::{Known, Lanes, Needs, Recorder, Sites};

/// How many messages are remembered, and the longest.
const SEEN: usize = 1 << 12;
const SHORT_BYTES: usize = 24;

#[derive(Clone)]
struct Seen {
    message: Box<[u8]>,
    known: Known,
    mask: u32,
}

pub(super) struct Parser<'a> {
    code: &'a Code,
    sites: &'a Sites,
    known: FxHashMap<(u32, u32), Known>,
    /// Short messages that need nothing but their mask, by a hash of their bytes.
    seen: Vec<Option<Seen>>,
    executed: Executed,
    lanes: Lanes,
}

fn first_address(addresses: &Addresses) -> u64 {
    if addresses.mode == 0 { addresses.list.first().map_or(0, |&first| first as u64) } else { addresses.base }
}

/// Of the two operands of `LDGSTS`, the global one has the higher address.
fn fill(lanes: &mut Lanes, executed: &Executed, mask: u32) -> Option<()> {
    let addresses = executed.addresses.iter().max_by_key(|addresses| first_address(addresses))?;
    let (base, mut list) = (first_address(addresses), addresses.list.iter().copied());
    match addresses.mode {
        0 => lanes.list(mask, || list.next().map(|address| address as u64)),
        1 => lanes.fill(mask, base, || Some(addresses.stride.into())),
        2 => lanes.fill(mask, base, || list.next()),
        _ => None,
    }
}

impl<'a> Parser<'a> {
    pub fn new(code: &'a Code, sites: &'a Sites) -> Self {
        let (executed, lanes) = Default::default();
        Self { code, sites, known: FxHashMap::default(), seen: vec![None; SEEN], executed, lanes }
    }

    fn look_up(&mut self) -> Result<Known, String> {
        let key @ (function, pc) = (self.executed.function, self.executed.pc);
        if let Some(&known) = self.known.get(&key) {
            return Ok(known);
        }
        let missing = || format!("the static code has no pc {pc:04x} in function {function}");
        let site = self.code.get(&key).ok_or_else(missing)?;
        let known = self.sites.add(site.clone())?;
        self.known.insert(key, known);
        Ok(known)
    }

    /// Parses the fields of whole instructions.
    pub fn parse(&mut self, mut fields: &[u8], recorder: &mut Recorder) -> Result<(), String> {
        while let Some(message) = split_instruction(&mut fields) {
            let place =
                (message.len() <= SHORT_BYTES).then(|| FxBuildHasher.hash_one(message) as usize % SEEN);
            match place.and_then(|place| self.seen[place].as_ref()) {
                Some(seen) if *seen.message == *message => recorder.plain(&seen.known, seen.mask),
                _ => self.decode(message, place, recorder)?,
            }
        }
        Ok(())
    }

    fn decode(&mut self, bytes: &[u8], place: Option<usize>, recorder: &mut Recorder) -> Result<(), String> {
        self.executed.clear();
        self.executed.merge(bytes).map_err(|error| error.to_string())?;
        let (known, Executed { pc, active_mask, predicate_mask, .. }) = (self.look_up()?, &self.executed);
        let mask = active_mask & predicate_mask;
        let short = || format!("the instruction at pc {pc:04x} lacks the addresses of its active lanes");
        match if mask == 0 { Needs::Nothing } else { known.needs() } {
            Needs::Nothing => {
                recorder.plain(&known, mask);
                place
                    .into_iter()
                    .for_each(|place| self.seen[place] = Some(Seen { message: bytes.into(), known, mask }));
            }
            Needs::Barrier => recorder.traced_barrier(&known, mask, &[]),
            Needs::Addresses => {
                fill(&mut self.lanes, &self.executed, mask).ok_or_else(short)?;
                recorder.access(&known, mask, &self.lanes.addresses);
            }
            // The format has neither register values nor tensor maps.
            Needs::Mbarrier(_) | Needs::Bulk => recorder.undescribed(&known, mask, None),
        }
        Ok(())
    }
}
