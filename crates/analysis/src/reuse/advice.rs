//! Advice that follows from the numbers. Each piece names an instruction and the gain to expect.

use super::context::{Context, Tally};
use super::curve::{View, location};
use super::histogram::{bin_of, edge};
use super::pass::{Machine, Pass};
use super::program::Effect;
use super::result::{Advice, Finding, Resized};
use warpclock_base::Result;
use warpclock_base::numbers::percent;
use warpclock_trace::isa::{Caching, Op};
use warpclock_trace::stream::{LINE_BYTES, Region};

/// Advice is given if it saves this share of a level's sectors.
pub(super) const WORTHWHILE: f64 = 0.03;
/// An access is uncoalesced if it touches this many times the sectors that a full warp's data fills.
const UNCOALESCED: f64 = 1.5;

/// Loads and stores that touch more sectors than they use. Unrolled copies of one access count together.
pub(super) fn uncoalesced(context: &Context, tallies: &[Tally]) -> Vec<Advice> {
    let mut groups: Vec<(_, Vec<(usize, u64)>)> = Vec::new();
    for (index, (site, tally)) in context.program.sites.iter().zip(tallies).enumerate() {
        let instruction = &context.kernel.code[site.instruction as usize];
        let Op::Memory(op) = instruction.op else { continue };
        // Thirty-two lanes fill as many sectors as one has bytes, and one more if they are not aligned.
        let needed = tally.requests * u64::from(op.bytes);
        let wasteful =
            tally.sectors > needed + tally.requests && tally.sectors as f64 >= UNCOALESCED * needed as f64;
        if wasteful && site.region == Region::Global && site.effect != Effect::Atomic {
            let key = (&instruction.opcode, instruction.line, op.bytes);
            let at = groups.iter().position(|group| group.0 == key).unwrap_or_else(|| {
                groups.push((key, Vec::new()));
                groups.len() - 1
            });
            groups[at].1.push((index, tally.sectors - needed));
        }
    }
    let all = tallies.iter().map(|tally| tally.sectors).sum::<u64>();
    let advise = |((_, _, bytes), sites): ((_, _, u8), Vec<(usize, u64)>)| {
        let saved = sites.iter().map(|site| site.1).sum::<u64>();
        let worst = sites.iter().rev().max_by_key(|site| site.1)?.0;
        let instruction = location(context, worst);
        let others = match sites.len() - 1 {
            0 => String::new(),
            others => format!("; it is the worst of {} such instructions", others + 1),
        };
        let text = format!(
            "{instruction} touches {:.1} sectors a request where {bytes} would hold its data{others}. Give \
             neighbouring threads neighbouring addresses, or stage the data in shared memory: the L1 would \
             look up {} fewer sectors.",
            tallies[worst].sectors as f64 / tallies[worst].requests as f64,
            percent(saved as f64, all as f64),
        );
        let advice = Advice {
            kind: Finding::Uncoalesced,
            level: 1,
            instruction,
            saved_sectors: saved,
            setting: None,
            text,
        };
        (saved as f64 >= WORTHWHILE * all as f64).then_some(advice)
    };
    groups.into_iter().filter_map(advise).collect()
}

impl View<'_> {
    /// `cure` is followed by its gain.
    fn advise(
        &self,
        kind: Finding,
        site: usize,
        saved: f64,
        cure: impl FnOnce(String) -> String,
    ) -> Option<Advice> {
        let (sectors, hits) = (self.sum.sectors as f64, (self.sum.sectors - self.sum.missed) as f64);
        let saved = saved.min(self.sum.missed as f64);
        (saved > WORTHWHILE * sectors).then(|| {
            let instruction = location(self.context, site);
            let (cure, level) = (cure(instruction.to_string()), self.number);
            let (before, after) = (percent(hits, sectors), percent(hits + saved, sectors));
            let text = format!("{cure}: the L{level} hit rate would go from {before} to {after}.");
            Advice { kind, level, instruction, saved_sectors: saved.round() as u64, setting: None, text }
        })
    }

    /// Reuse that a cache of up to twice the size would catch.
    pub fn working_set(&self, machine: &mut Machine, pass: &Pass) -> Result<Option<Advice>> {
        let distances = &self.sum.distances;
        let bins = Self::trimmed(distances, bin_of(self.lines())..bin_of(2 * self.lines()) + 1);
        let saved = self.sum.missed as f64 - distances.never - distances.within(bins.end..usize::MAX);
        let saved = saved.min(distances.within(bins.clone()));
        let site = self.foremost(|_, estimate| estimate.distances.within(bins.clone()));
        let needed = edge(bins.end) as f64 * self.line_kib;
        let missed = self.sum.missed as f64;
        let is_worthwhile = saved > WORTHWHILE * self.sum.sectors as f64;
        let found = if is_worthwhile { self.holding(machine, pass, needed, missed - saved)? } else { None };
        let Some(Resized { setting, point, .. }) = found else { return Ok(None) };
        let saved = missed - point.misses as f64;
        let advice = self.advise(Finding::WorkingSet, site, saved, |instruction| {
            let size = |kib: f64| match kib {
                kib if kib < 2048.0 => format!("{kib:.0} KiB"),
                kib => format!("{:.1} MiB", kib / 1024.0),
            };
            let (needed, present) = (size(needed), size(f64::from(self.lines()) * self.line_kib));
            format!(
                "{instruction} reuses a working set of {needed}, just over the {present} of cache. Tile the \
                 data to fit, or use `--set {setting}`"
            )
        });
        Ok(advice.map(|advice| Advice { setting: Some(setting), ..advice }))
    }

    /// Lines that evict each other while other sets have room.
    pub fn conflict(&self) -> Option<Advice> {
        // A streaming load asks to be evicted first, which is no conflict.
        let conflicts = |site: usize, estimate: &super::estimate::Estimate| {
            let streams = self.context.program.sites[site].effect == Effect::Load(Caching::Streaming);
            if streams { 0.0 } else { estimate.misses.associativity as f64 }
        };
        // Sets also keep some lines that one stack would lose, and a cure gives those up.
        let distances = &self.sum.distances;
        let net =
            self.sum.missed as f64 - distances.never - distances.within(bin_of(self.lines())..usize::MAX);
        let saved = net.min(self.sites.iter().map(|&(site, estimate)| conflicts(site, estimate)).sum());
        let site = self.foremost(conflicts);
        self.advise(Finding::Conflict, site, saved, |instruction| {
            let stride = self.findings.samples[site].stride.lines().filter(|_| self.number == 1);
            let cause = stride.map_or("lines".into(), |lines| {
                format!("lines {} bytes apart", lines.saturating_mul(LINE_BYTES))
            });
            format!(
                "{instruction} reads {cause} that crowd into some sets while others have room. Pad the rows, \
                 or shrink the working set a little"
            )
        })
    }

    /// Advises `blocks` resident blocks, given the misses that each site would then be spared.
    pub fn occupancy(&self, blocks: u32, spared: &[f64]) -> Option<Advice> {
        let saved = self.sites.iter().map(|&(site, _)| spared[site]).sum();
        self.advise(Finding::Occupancy, self.foremost(|site, _| spared[site]), saved, |instruction| {
            let warps = blocks * self.context.kernel.launch.warps_per_block();
            format!(
                "Resident warps evict each other's lines, most of all those of {instruction}. Keep {warps} \
                 warps on an SM, if those hide the latency"
            )
        })
    }
}
