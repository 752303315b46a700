//! One piece of a kernel's execution, recorded with no knowledge of the pieces before it.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::builder::Header;
use super::coalesce::{Coalescer, Windows, coalesce_bulk};
use super::findings::Topic;
use super::gathered::Gathered;
use super::lanes::{Lanes, active};
use super::mark::{Mark, Membership};
use super::paths::Spacing;
use super::patterns::{Patterns, Steps};
use super::phrases::{Phrase, PhraseId, Phrases};
use super::record::{Item, Items, Record};
use super::role::Role;
use super::rule::Rule;
use super::site::Known;
use super::sync::{named_barrier, shared_address};
use crate::isa::{Space, Transfer};
use crate::stream::{BulkOperand, LINE_BYTES};
use crate::{ConstantReads, Operand};

/// What a bulk copy moves.
#[derive(Debug, Clone, Copy)]
pub struct Bulk<'a> {
    /// For a load, the shared address of the mbarrier on which it completes, with the rank from bit 24.
    pub mbarrier: u32,
    /// A bit for each rank that receives the data, if it is multicast.
    pub multicast: Option<u16>,
    /// Bytes moved to or from shared memory, those out of bounds included.
    pub bytes: u32,
    /// The size of each piece: 1 to 128.
    pub piece_bytes: u64,
    /// The global address of each piece that is within bounds.
    pub pieces: &'a [u64],
}

/// What comes between the records.
#[derive(Debug, Clone, Copy)]
pub(super) enum Between {
    /// With its line.
    Mark(u64, Mark),
    /// A phrase, from one instruction to before another.
    Phrase(PhraseId, usize, usize),
}

/// Executed instructions on their way to a [`KernelBuilder`](super::KernelBuilder).
///
/// A mask has the lanes that are active and pass the guard. An instruction that is recorded with a method
/// that does not suit its class, or with no lanes, touches nothing.
#[derive(Debug)]
pub struct Recorder {
    pub(super) records: Vec<Record>,
    pub(super) items: Items,
    /// Each with the number of records before it.
    pub(super) between: Vec<(usize, Between)>,
    pub(super) phrases: Phrases,
    /// The first line that raises each topic.
    pub(super) doubts: Vec<(Topic, u64)>,
    /// By site.
    pub(super) constants: FxHashMap<u32, ConstantReads>,
    /// For a reader of text, the lines read since it was cleared.
    pub lines: u64,
    /// Why what follows could not be read.
    pub fault: Option<String>,
    windows: Windows,
    spacing: Spacing,
    cluster: [u32; 3],
    lanes: Lanes,
    gathered: Box<Gathered>,
    /// Those of the instruction at hand.
    operands: Vec<Operand>,
    /// An access with longer steps is too irregular to come again.
    patterns: Patterns<11, 400>,
    bulk_patterns: Patterns<7, { 1 << 17 }>,
}

impl Recorder {
    /// An empty one, for the launch with this header.
    pub fn new(header: &Header) -> Self {
        let (records, items, operands, between, phrases, doubts, constants, lanes, gathered, patterns) =
            Default::default();
        let (windows, cluster) = (header.windows(), header.launch.cluster);
        let (lines, fault) = (0, None);
        Self {
            records,
            items,
            operands,
            between,
            phrases,
            spacing: Spacing::of(header.launch.architecture),
            doubts,
            constants,
            lines,
            fault,
            windows,
            cluster,
            lanes,
            gathered,
            patterns,
            bulk_patterns: Patterns::default(),
        }
    }

    /// Empties it, and keeps its buffers.
    pub fn clear(&mut self) {
        self.records.clear();
        self.items.clear();
        self.between.clear();
        self.phrases.picks.clear();
        self.phrases.masks.clear();
        self.doubts.clear();
        self.constants.clear();
        (self.lines, self.fault) = (0, None);
    }

    /// Changes the number of each line that it has noted, and of the next, for a reader that takes lines out of their order.
    pub fn renumber(&mut self, number: impl Fn(u64) -> u64) {
        let marks = self.between.iter_mut().filter_map(|(_, between)| match between {
            Between::Mark(line, _) => Some(line),
            Between::Phrase(..) => None,
        });
        let doubts = self.doubts.iter_mut().map(|(_, line)| line);
        marks.chain(doubts).chain([&mut self.lines]).for_each(|line| *line = number(*line));
    }

    /// About the memory that its contents take.
    pub fn bytes(&self) -> usize {
        size_of_val(&self.records[..])
            + size_of_val(&self.items.all[..])
            + self.items.encoded.len()
            + size_of_val(&self.between[..])
    }

    /// Adds what a trace says between its instructions.
    #[inline]
    pub fn mark(&mut self, mark: Mark) {
        self.between.push((self.records.len(), Between::Mark(self.lines, mark)));
    }

    /// Says whose instructions follow. Warps and blocks may interleave in any way.
    #[inline]
    pub fn switch(&mut self, block: [u32; 3], warp: u32) {
        let cluster = (self.cluster != [1; 3]).then(|| {
            let position @ [x, y, z] = [0, 1, 2].map(|axis| block[axis] % self.cluster[axis].max(1));
            Membership { position, rank: x + self.cluster[0] * (y + self.cluster[1] * z) }
        });
        self.mark(Mark::Switch { block, warp, cluster });
    }

    /// Says that a block has ended, so that it can be stored. [`Recorder::switch`] must come next.
    pub fn end_block(&mut self, block: [u32; 3]) {
        self.mark(Mark::Retire(block));
    }

    /// Raises a doubt about the current line.
    #[cold]
    pub fn doubt(&mut self, topic: Topic) {
        if self.doubts.iter().all(|(raised, _)| *raised != topic) {
            self.doubts.push((topic, self.lines));
        }
    }

    /// Adds an instruction whose items start at `first`.
    #[inline(always)]
    fn push(&mut self, known: &Known, mask: u32, first: usize) {
        self.records.push(Record { site: known.site, mask, items: (self.items.all.len() - first) as u32 });
    }

    fn push_with(&mut self, known: &Known, mask: u32, operands: impl FnOnce(&mut Vec<Operand>)) {
        let first = self.items.all.len();
        self.operands.clear();
        operands(&mut self.operands);
        self.items.extend(&self.operands);
        self.push(known, mask, first);
    }

    /// Adds an instruction that [needs](Known::needs) nothing.
    #[inline(always)]
    pub fn plain(&mut self, known: &Known, mask: u32) {
        match known.rule {
            Rule::None => self.records.push(Record { site: known.site, mask, items: 0 }),
            Rule::Flag => self.push_with(known, mask, |out| out.push(Operand::Executed(mask != 0))),
            _ => self.push_with(known, mask, |out| out.extend(known.shape.idle())),
        }
    }

    /// Adds the instruction that was recorded last to a phrase, to come again just as it is. False if it cannot.
    pub fn extend_phrase(&mut self, phrase: &mut Phrase) -> bool {
        self.records.last().is_some_and(|&record| self.phrases.add_fixed(phrase, record, &self.items))
    }

    /// Adds an access to a phrase, to come again from any first address. False if it cannot.
    pub fn extend_phrase_by_access(&mut self, phrase: &mut Phrase, known: &Known, lanes: &Lanes) -> bool {
        let (Rule::Access(coalescer), 1..) = (known.rule, lanes.mask) else { return false };
        self.phrases.add_access(
            phrase,
            Record { site: known.site, mask: lanes.mask, items: 1 },
            coalescer,
            lanes,
        )
    }

    /// Keeps a phrase that this recorder has extended, for as long as it lives.
    pub fn keep_phrase(&mut self, phrase: Phrase) -> PhraseId {
        self.phrases.keep(phrase, self.spacing)
    }

    /// Adds a part of a phrase. `masks` gives the mask of each instruction that is loose, and `bases` the first address
    /// of each access that moves; if one fails, only the instructions before that one are added. Returns where they end.
    #[inline(always)]
    pub fn repeat(
        &mut self,
        phrase: PhraseId,
        part: Range<usize>,
        masks: impl FnMut() -> Option<u32>,
        bases: impl FnMut() -> Option<u64>,
    ) -> usize {
        let (start, end) = (part.start, self.phrases.pick(phrase, part, masks, bases));
        if end > start {
            self.between.push((self.records.len(), Between::Phrase(phrase, start, end)));
        }
        end
    }

    /// Adds a load, store or atomic. Of the two addresses of `LDGSTS`, it takes the global one.
    #[inline]
    pub fn access(&mut self, known: &Known, mask: u32, addresses: &[u64; 32]) {
        let (first, base) = (mask.trailing_zeros() as u64, addresses[mask.trailing_zeros() as usize & 31]);
        let stride = addresses[(first + 1) as usize & 31].wrapping_sub(base);
        let fill = |lanes: &mut Lanes| {
            *lanes = Lanes { mask, addresses: *addresses };
            Ok::<_, std::convert::Infallible>(true)
        };
        // Checking lanes that are not active only makes a stride rarer.
        let start = base.wrapping_sub(first.wrapping_mul(stride));
        let strays = (0..)
            .zip(addresses)
            .fold(0, |all, (lane, at)| all | (at ^ start.wrapping_add(stride.wrapping_mul(lane))));
        if strays == 0 {
            let Ok(()) = self.access_by_steps(known, mask, base, Steps::short(0, stride), fill);
        } else {
            let mut steps = addresses.map(|address| address.wrapping_sub(base).to_le_bytes());
            active(!mask).for_each(|lane| steps[lane] = [0; 8]);
            let Ok(()) = self.access_by_steps(known, mask, base, Steps::long(0, steps.as_flattened()), fill);
        }
    }

    /// Adds an access whose addresses are worked out only if its pattern is new.
    ///
    /// `base` is its first lane's address. `fill` gives all the addresses, and says whether `steps` decided
    /// them. Spelling 0 is the recorder's own.
    #[inline(always)]
    pub fn access_by_steps<E>(
        &mut self,
        known: &Known,
        mask: u32,
        base: u64,
        steps: Steps,
        fill: impl FnOnce(&mut Lanes) -> Result<bool, E>,
    ) -> Result<(), E> {
        let (Rule::Access(coalescer), 1..) = (&known.rule, mask) else {
            self.plain(known, mask);
            return Ok(());
        };
        let (first, role) = (self.items.all.len(), known.site.role);
        // The first of a copy's two records has its shared offset.
        if base == 0 && coalescer.space == Space::Global && role != Role::Copy {
            self.doubt(Topic::NullAddress);
        }
        let key = u64::from(mask) << 32
            | u64::from(coalescer.kind) << 16
            | u64::from(steps.spelling) << 8
            | (base % LINE_BYTES);
        // The words of what may be a flag are needed each time.
        let place = if role > Role::PlainStore { None } else { self.patterns.place(key, steps) };
        if !place
            .is_some_and(|at| self.patterns.at(at).recall(key, steps, base / LINE_BYTES, &mut self.items))
        {
            let repeats = fill(&mut self.lanes)?;
            self.coalesce(coalescer, role, base, place.filter(|_| repeats).map(|place| (place, key, steps)));
        }
        self.items.note_word(role, first, base);
        self.push(known, mask, first);
        Ok(())
    }

    /// Adds the items of the access that `lanes` has.
    fn coalesce(
        &mut self,
        coalescer: &Coalescer,
        role: Role,
        base: u64,
        pattern: Option<(usize, u64, Steps)>,
    ) {
        let Self { lanes, gathered, windows, items, patterns, .. } = self;
        let moves = pack(coalescer, lanes, windows, gathered, items);
        let addresses = || active(lanes.mask).map(|lane| lanes.addresses[lane]);
        if role > Role::PlainStore {
            // Atomics on many words at once are a kernel's work, and no flags.
            if matches!(role, Role::Store | Role::Poll) || addresses().all(|address| address == base) {
                let is_global =
                    |&address: &u64| coalescer.space == Space::Global || windows.is_global(address);
                let mut last = None;
                let words = addresses().filter(|&address| last.replace(address) != Some(address));
                items.all.extend(words.filter(is_global).map(Item::Word));
            }
        } else if let Some((place, key, steps)) =
            pattern.filter(|_| moves && addresses().all(|address| address >> 63 == 0))
        {
            // Steps that wrap around the address space would not do so from another base.
            patterns.at(place).remember(key, steps, base / LINE_BYTES, items);
        }
    }

    /// Adds a load from constant memory, with each lane's offset in the bank.
    pub fn constant(&mut self, known: &Known, mask: u32, bank: u8, offsets: &[u32; 32]) {
        let mut left = mask;
        while left != 0 {
            let offset = offsets[left.trailing_zeros() as usize];
            left &=
                (0..32).fold(0, |others, lane| others | if offsets[lane] == offset { 0 } else { 1 << lane });
            ConstantReads { bank, lowest: offset, highest: offset, addresses: 1 }
                .add_to(&mut self.constants, known.site.number);
        }
        self.plain(known, mask);
    }

    /// Adds a `BAR` at the barrier `id`, for `threads` threads, or for the whole block if that is 0.
    pub fn barrier(&mut self, known: &Known, mask: u32, id: u32, threads: u32) {
        let (Rule::Barrier(_), 1..) = (known.rule, mask) else { return self.plain(known, mask) };
        self.push_with(known, mask, |out| {
            out.push(Operand::Barrier(Some(named_barrier(id.into(), threads.into()))))
        });
    }

    /// Adds a `BAR` as a tracer gives it: with the value of each register that it lists, if any are known.
    pub fn traced_barrier(&mut self, known: &Known, mask: u32, values: &[u64]) {
        let (Rule::Barrier(rule), 1..) = (known.rule, mask) else { return self.plain(known, mask) };
        self.push_with(known, mask, |out| out.push(Operand::Barrier(rule.operand(values))));
    }

    /// Adds an operation on mbarriers, with each lane's address and the value of its second source.
    pub fn mbarrier(&mut self, known: &Known, mask: u32, addresses: &[u64; 32], values: &[u64; 32]) {
        let (Rule::Mbarrier(rule, _), 1..) = (known.rule, mask) else { return self.plain(known, mask) };
        self.push_with(known, mask, |out| rule.operands(&Lanes { mask, addresses: *addresses }, values, out));
    }

    /// Adds an operation on mbarriers of which the trace has at most the addresses, or such a bulk copy.
    pub fn undescribed(&mut self, known: &Known, mask: u32, addresses: Option<&[u64; 32]>) {
        match (known.rule, addresses) {
            (Rule::Mbarrier(rule, _), Some(addresses)) if !rule.needs_values() => {
                self.mbarrier(known, mask, addresses, &[0; 32])
            }
            _ => {
                self.doubt(Topic::NoValues);
                self.plain(known, mask);
            }
        }
    }

    /// Adds a bulk copy.
    pub fn bulk(&mut self, known: &Known, mask: u32, bulk: Bulk) {
        let Ok(()) =
            self.bulk_by_steps(known, mask, bulk, None, || Ok::<_, std::convert::Infallible>(bulk.pieces));
    }

    /// Adds a bulk copy whose `pieces` are worked out only if its pattern, a first address and steps, is new.
    pub fn bulk_by_steps<'a, E>(
        &mut self,
        known: &Known,
        mask: u32,
        bulk: Bulk,
        pattern: Option<(u64, Steps)>,
        pieces: impl FnOnce() -> Result<&'a [u64], E>,
    ) -> Result<(), E> {
        let (Rule::Bulk(transfer), 1..) = (known.rule, mask) else {
            self.plain(known, mask);
            return Ok(());
        };
        let Self { items, bulk_patterns: patterns, .. } = self;
        let (writes, bytes) =
            (matches!(transfer, Transfer::Store | Transfer::Reduce), bulk.piece_bytes.clamp(1, LINE_BYTES));
        let pattern = pattern.and_then(|(base, steps)| {
            let key =
                bytes << 32 | u64::from(writes) << 16 | u64::from(steps.spelling) << 8 | (base % LINE_BYTES);
            Some((patterns.place(key, steps)?, key, steps, base / LINE_BYTES))
        });
        let first = items.all.len();
        items.extend(&[Operand::Count(0)]);
        let is_known =
            pattern.is_some_and(|(at, key, steps, line)| patterns.at(at).recall(key, steps, line, items));
        let lines = match items.all.last() {
            Some(Item::Packed(packed)) if is_known => packed.lines(),
            _ => {
                let pieces = pieces().inspect_err(|_| items.all.truncate(first))?;
                let lines = coalesce_bulk(pieces, bytes, writes);
                let moves = items.pack_bulk(&lines) && pieces.iter().all(|address| address >> 63 == 0);
                if let Some((at, key, steps, line)) = pattern.filter(|_| moves) {
                    patterns.at(at).remember(key, steps, line, items);
                }
                lines.len() as u32
            }
        };
        let (rank, mbarrier) = shared_address(bulk.mbarrier);
        let ranks = bulk.multicast.unwrap_or(1 << rank);
        items.all[first] =
            Item::Operand(Operand::Bulk(BulkOperand { mbarrier, ranks, bytes: bulk.bytes, lines }));
        self.push(known, mask, first);
        Ok(())
    }
}

/// [`Coalescer::coalesce`], compiled for the host.
#[multiversion::multiversion(targets("x86_64+avx2+bmi1+bmi2+lzcnt+popcnt"))]
fn pack(
    coalescer: &Coalescer,
    lanes: &Lanes,
    windows: &Windows,
    gathered: &mut Gathered,
    items: &mut Items,
) -> bool {
    coalescer.coalesce(lanes, windows, gathered, items)
}
