//! Turns a pass into a kernel's result, replaying a few SMs where a "what if" needs it.

use super::advice::{self, WORTHWHILE};
use super::context::{Context, Tally, add_tallies};
use super::curve::{View, location};
use super::estimate::{self, Estimate, scaled};
use super::histogram::Histogram;
use super::l1::Setup;
use super::pass::{Machine, Pass};
use super::result::{Advice, InstructionCache, KernelCache, L1Cache, L2Cache};
use warpclock_base::Result;
use warpclock_trace::stream::Region;

/// Below this share of the loads, evictions are not worth a second replay.
pub(super) const NEGLIGIBLE: f64 = 0.005;

pub(super) fn summarise(
    context: &Context,
    machine: &mut Machine,
    pass: &Pass,
    id: usize,
) -> Result<KernelCache> {
    let mut in_l1 = estimate::l1(context, pass);
    let sectors = in_l1.iter().map(|estimate| estimate.sectors).sum::<u64>() as f64;
    let evicted = in_l1.iter().map(Estimate::evicted).sum::<u64>() as f64;
    if evicted > NEGLIGIBLE * sectors && pass.l1.iter().any(|tally| tally.held > 0) {
        let spared = spared(context, machine, pass, |setup| Setup { limited: false, ..setup })?;
        // A change of order also adds misses, and only the net effect is the queue's.
        let net = spared.iter().sum::<f64>().max(0.0).round() as u64;
        let gross = spared.iter().map(|spared| spared.max(0.0)).sum();
        for (estimate, spared) in in_l1.iter_mut().zip(spared) {
            estimate.blame_queue(scaled(net, spared.max(0.0), gross));
        }
    }
    let (in_l2, asked) = estimate::l2(context, pass);
    let l1 = View::new(context, 1, &in_l1, &pass.findings);
    let l2 = View::new(context, 2, &in_l2, &pass.l2.findings);

    let mut advice = advice::uncoalesced(context, &pass.l1);
    advice.extend(
        [l1.working_set(machine, pass)?, l1.conflict(), l2.working_set(machine, pass)?, l2.conflict()]
            .into_iter()
            .flatten(),
    );
    if evicted > WORTHWHILE * sectors {
        advice.extend(fewer_blocks(machine, pass, &l1)?);
    }
    advice.sort_by_key(|advice| std::cmp::Reverse(advice.saved_sectors));

    let instruction = |(site, tally): (usize, &Tally)| InstructionCache {
        location: location(context, site),
        local: context.program.sites[site].region == Region::Local,
        requests: tally.requests,
        sectors: tally.sectors,
        sectors_per_request: tally.sectors as f64 / tally.requests as f64,
        l1: (in_l1[site].sectors > 0).then(|| in_l1[site].reads(l1.line_kib)),
        l2: (in_l2[site].sectors > 0).then(|| in_l2[site].reads(l2.line_kib)),
    };
    let sent = pass.l1.iter().map(Tally::fetched).sum::<u64>();
    let arrived = pass.l2.tallies.iter().map(|tally| tally.sectors).sum::<u64>() as f64;
    let probed =
        pass.probed.iter().flat_map(|(setup, _)| setup.probe).map(|scope| 1.0 / f64::from(scope.thinning));
    let mut dram = Histogram::default();
    dram.add(&pass.l2.dram, sent as f64 / arrived.max(1.0));
    Ok(KernelCache {
        id,
        name: context.kernel.launch.name.clone(),
        blocks_per_sm: context.occupancy.blocks,
        l1: L1Cache {
            load_sectors: l1.sum.sectors,
            load_hits: l1.sum.sectors - l1.sum.missed,
            queued_sectors: l1.sites.iter().map(|&(site, _)| pass.l1[site].held).sum(),
            carveout_kib: context.occupancy.carveout_kib,
            level: l1.level(machine, pass, probed.sum::<f64>() / context.deal.seats.len() as f64)?,
        },
        l2: L2Cache {
            read_sectors: l2.sum.sectors,
            read_hits: l2.sum.sectors - l2.sum.missed,
            merged_sectors: asked - l2.sum.sectors,
            dram_sectors: scaled(sent, pass.l2.dram_sectors as f64, arrived),
            level: l2.level(machine, pass, f64::from(pass.banks) / f64::from(context.map.shape.pairs()))?,
            dram_curve: l2.curve(&dram),
        },
        advice,
        instructions: pass
            .l1
            .iter()
            .enumerate()
            .filter(|(_, tally)| tally.requests > 0)
            .map(instruction)
            .collect(),
    })
}

/// The L1 misses that a change to every SM would spare each site, judged by the probed SMs.
pub(super) fn spared(
    context: &Context,
    machine: &mut Machine,
    pass: &Pass,
    change: impl Fn(Setup) -> Setup,
) -> Result<Vec<f64>> {
    let probed = &pass.probed[..pass.probed.len().min(machine.sampling.replays())];
    let mut before = vec![Tally::default(); context.sites()];
    probed.iter().for_each(|(_, tallies)| add_tallies(&mut before, tallies));
    let after = machine.what_if(context, probed.iter().map(|&(setup, _)| change(setup)).collect())?;
    let spared = |site: usize| {
        let scale = pass.l1[site].sectors as f64 / before[site].sectors.max(1) as f64;
        (before[site].missed as f64 - after[site].missed as f64) * scale
    };
    Ok((0..context.sites()).map(spared).collect())
}

/// Halves the resident blocks for as long as that is worth it.
fn fewer_blocks(machine: &mut Machine, pass: &Pass, l1: &View) -> Result<Option<Advice>> {
    let context = l1.context;
    let dealt = context.kernel.launch.blocks.div_ceil(context.deal.seats.len() as u64);
    let mut blocks = u64::from(context.occupancy.blocks).min(dealt) as u32;
    let mut best: Option<Advice> = None;
    let worthwhile = (WORTHWHILE * l1.sum.sectors as f64) as u64;
    for _ in 0..2 {
        blocks /= 2;
        let needed = best.as_ref().map_or(0, |best| best.saved_sectors) + worthwhile;
        if blocks == 0 || needed > l1.sum.evicted() + l1.sum.misses.miss_queue {
            break;
        }
        let spared = spared(context, machine, pass, |setup| Setup { blocks, ..setup })?;
        best = l1.occupancy(blocks, &spared).filter(|advice| advice.saved_sectors > needed).or(best);
    }
    Ok(best)
}
