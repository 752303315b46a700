//! Decoding the executed instructions of a protobuf trace.

use std::hash::BuildHasher;

use prost::Message;
use prost::encoding::decode_varint;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::blocks::split_instruction;
use super::code::Code;
use super::schema::{Addresses, Executed};
use warpclock_trace::build::{Known, Lanes, Needs, Recorder, Sites, Steps};

/// How many heads are remembered, and the longest.
const SEEN: usize = 1 << 13;
const HEAD_BYTES: usize = 24;
/// The keys of an instruction's addresses, and of their mode and their base.
const ADDRESSES: u8 = 5 << 3 | 2;
const MODE: u8 = 3 << 3;
const BASE: u8 = 4 << 3;

/// What the *head* of a message said: all of it, or for an access the fields before its addresses.
#[derive(Clone)]
struct Seen {
    head: Box<[u8]>,
    known: Known,
    mask: u32,
    /// The place of the head that followed it last time.
    next: u16,
}

/// Takes the varint fields whose keys are below `limit` off the front of `bytes`, and shows each to `visit`.
#[inline(always)]
fn skip_numbers(bytes: &mut &[u8], limit: u8, mut visit: impl FnMut(u8, u64)) -> Option<()> {
    while let [key, rest @ ..] = *bytes
        && *key < limit
        && key % 8 == 0
    {
        *bytes = rest;
        visit(*key, decode_varint(bytes).ok()?);
    }
    Some(())
}

/// The first address and the steps, if `tail` is one operand that has them, in the order that protobuf writes.
#[inline(always)]
fn base_and_steps(tail: &[u8]) -> Option<(u64, Steps<'_>)> {
    let (mut rest, mut mode) = (tail.strip_prefix(&[ADDRESSES])?, 0);
    let length = decode_varint(&mut rest).ok()?;
    (length == rest.len() as u64).then_some(())?;
    skip_numbers(&mut rest, BASE, |key, value| mode = if key == MODE { value } else { mode })?;
    rest = rest.strip_prefix(&[BASE]).filter(|_| mode == 1 || mode == 2)?;
    Some((decode_varint(&mut rest).ok()?, Steps::long(mode as u8, rest)))
}

pub(super) struct Parser<'a> {
    code: &'a Code,
    sites: &'a Sites,
    known: FxHashMap<(u32, u32), Known>,
    /// By a hash of their bytes, and the place of the last.
    seen: Vec<Option<Seen>>,
    last: usize,
    executed: Executed,
    lanes: Lanes,
}

fn first_address(addresses: &Addresses) -> u64 {
    if addresses.mode == 0 { addresses.list.first().map_or(0, |&first| first as u64) } else { addresses.base }
}

fn read(executed: &mut Executed, message: &[u8]) -> Result<(), String> {
    executed.clear();
    executed.merge(message).map_err(|error| error.to_string())
}

/// Of the two operands of `LDGSTS`, the global one has the higher address.
fn fill(lanes: &mut Lanes, executed: &Executed, mask: u32) -> Result<(), String> {
    let filled =
        executed.addresses.iter().max_by_key(|addresses| first_address(addresses)).and_then(|addresses| {
            let (base, mut list) = (first_address(addresses), addresses.list.iter().copied());
            match addresses.mode {
                0 => lanes.list(mask, || list.next().map(|address| address as u64)),
                1 => lanes.fill(mask, base, || Some(addresses.stride.into())),
                2 => lanes.fill(mask, base, || list.next()),
                _ => None,
            }
        });
    filled.ok_or_else(|| {
        format!("the instruction at pc {:04x} lacks the addresses of its active lanes", executed.pc)
    })
}

impl<'a> Parser<'a> {
    pub fn new(code: &'a Code, sites: &'a Sites) -> Self {
        let (executed, lanes) = Default::default();
        Self { code, sites, known: FxHashMap::default(), seen: vec![None; SEEN], last: 0, executed, lanes }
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
            let guess = self.seen[self.last].as_ref().map_or(0, |seen| usize::from(seen.next));
            if self.repeat(guess, message, recorder)? {
                self.last = guess;
                continue;
            }
            let mut tail = message;
            let head = skip_numbers(&mut tail, ADDRESSES, |_, _| {})
                .map(|()| &message[..message.len() - tail.len()]);
            let head = head.filter(|head| head.len() <= HEAD_BYTES);
            let place = FxBuildHasher.hash_one(head) as usize % SEEN;
            if !self.repeat(place, message, recorder)? {
                let (known, mask) = self.decode(message, recorder)?;
                if let Some(head) = head.filter(|_| tail.is_empty() || base_and_steps(tail).is_some()) {
                    self.seen[place] = Some(Seen { head: head.into(), known, mask, next: 0 });
                }
            }
            if let Some(last) = &mut self.seen[std::mem::replace(&mut self.last, place)] {
                last.next = place as u16;
            }
        }
        Ok(())
    }

    /// Records a message without decoding all of it, if it has the head at `place`.
    #[inline(always)]
    fn repeat(&mut self, place: usize, message: &[u8], recorder: &mut Recorder) -> Result<bool, String> {
        let Some(Seen { head, known, mask, .. }) = &self.seen[place] else { return Ok(false) };
        let Some(tail) = message.strip_prefix(&**head) else { return Ok(false) };
        match if *mask == 0 { Needs::Nothing } else { known.needs() } {
            Needs::Nothing if tail.is_empty() => recorder.plain(known, *mask),
            Needs::Barrier if tail.is_empty() => recorder.traced_barrier(known, *mask, &[]),
            Needs::Addresses => {
                let Some((base, steps)) = base_and_steps(tail) else { return Ok(false) };
                let executed = &mut self.executed;
                recorder.access_by_steps(known, *mask, base, steps, |lanes| {
                    read(executed, message)?;
                    fill(lanes, executed, *mask).map(
                        |()| matches!(&executed.addresses[..], [one] if one.mode != 0 && one.base == base),
                    )
                })?;
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// Records any message, and returns its site and its mask.
    fn decode(&mut self, message: &[u8], recorder: &mut Recorder) -> Result<(Known, u32), String> {
        read(&mut self.executed, message)?;
        let (known, mask) = (self.look_up()?, self.executed.active_mask & self.executed.predicate_mask);
        match if mask == 0 { Needs::Nothing } else { known.needs() } {
            Needs::Nothing => recorder.plain(&known, mask),
            Needs::Barrier => recorder.traced_barrier(&known, mask, &[]),
            Needs::Addresses => {
                fill(&mut self.lanes, &self.executed, mask)?;
                recorder.access(&known, mask, &self.lanes.addresses);
            }
            // The format has neither register values nor tensor maps.
            Needs::Mbarrier(_) | Needs::Bulk => recorder.undescribed(&known, mask, None),
        }
        Ok((known, mask))
    }
}
