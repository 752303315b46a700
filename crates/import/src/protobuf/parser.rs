//! Decoding the executed instructions of a protobuf trace.

use prost::Message;
use rustc_hash::FxHashMap;

use super::code::Code;
use super::schema::{Addresses, Executed};
use crate::batch::{Batch, Record};
use crate::coalesce::Windows;
use crate::lanes::Lanes;
use crate::rule::Rule;
use crate::site::{SiteRef, Sites};
use warpclock_trace::Shape;

pub(super) struct Parser<'a> {
    code: &'a Code,
    sites: &'a Sites,
    windows: Windows,
    known: FxHashMap<(u32, u32), (SiteRef, Shape, Rule)>,
    executed: Executed,
    lanes: Lanes,
}

fn first_address(addresses: &Addresses) -> u64 {
    if addresses.mode == 0 { addresses.list.first().map_or(0, |&first| first as u64) } else { addresses.base }
}

/// Of the two operands of `LDGSTS`, the global one has the higher address.
fn fill(lanes: &mut Lanes, executed: &Executed, mask: u32) -> Option<u64> {
    let addresses = executed.addresses.iter().max_by_key(|addresses| first_address(addresses))?;
    let (base, mut list) = (first_address(addresses), addresses.list.iter().copied());
    match addresses.mode {
        0 => lanes.list(mask, || list.next().map(|address| address as u64)),
        1 => lanes.fill(mask, base, || Some(addresses.stride.into())),
        2 => lanes.fill(mask, base, || list.next()),
        _ => None,
    }
    .map(|()| base)
}

impl<'a> Parser<'a> {
    pub fn new(code: &'a Code, sites: &'a Sites, windows: Windows) -> Self {
        let (executed, lanes) = Default::default();
        Self { code, sites, windows, known: FxHashMap::default(), executed, lanes }
    }

    fn look_up(&mut self) -> Result<(SiteRef, Shape, Rule), String> {
        let key @ (function, pc) = (self.executed.function, self.executed.pc);
        if let Some(&known) = self.known.get(&key) {
            return Ok(known);
        }
        let missing = || format!("the static code has no pc {pc:04x} in function {function}");
        let site = self.code.get(&key).ok_or_else(missing)?;
        let known = (self.sites.intern(site.clone())?, Shape::of(site.op()), Rule::new(site));
        self.known.insert(key, known);
        Ok(known)
    }

    /// Parses one instruction.
    pub fn parse(&mut self, bytes: &[u8], batch: &mut Batch) -> Result<(), String> {
        self.executed.clear();
        self.executed.merge(bytes).map_err(|error| error.to_string())?;
        let (site, shape, rule) = self.look_up()?;
        let (mask, before) = (self.executed.active_mask & self.executed.predicate_mask, batch.operands.len());
        let short =
            || format!("the instruction at pc {:04x} lacks the addresses of its active lanes", site.pc);
        match rule {
            _ if mask == 0 => batch.operands.extend(shape.idle()),
            Rule::Fixed(operand) => batch.operands.extend(operand),
            Rule::Barrier(rule) => batch.operands.push(rule.operand(None)),
            Rule::Access(coalescer) => {
                let base = fill(&mut self.lanes, &self.executed, mask).ok_or_else(short)?;
                batch.check_address(coalescer.space, base);
                coalescer.coalesce(&self.lanes, &self.windows, &mut batch.operands);
            }
            // The format has neither register values nor tensor maps.
            Rule::Mbarrier(..) | Rule::Bulk(_) => batch.lacks_values(shape),
        }
        batch.records.push(Record { site, mask, operands: (batch.operands.len() - before) as u32 });
        Ok(())
    }
}
