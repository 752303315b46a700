//! The order in which SMs that already have room are dealt a kernel's first blocks.

use warpclock_gpu::layout::Floorplan;

/// The SM of each of the first `blocks`, or of as many as there is room for. Each SM `fits` so many.
///
/// They go in rounds, to the SMs that could take the most. A round that cannot reach them all is still shared
/// evenly among the GPCs.
pub(super) fn first_wave(plan: &Floorplan, fits: &[u32], blocks: u64, spare_turns: usize) -> Vec<usize> {
    let (mut fits, mut sms) = (fits.to_vec(), Vec::new());
    while let (Some(&most @ 1..), left @ 1..) = (fits.iter().max(), blocks - sms.len() as u64) {
        let fuller = fits.iter().filter(|&&fits| fits < most).count() as u64;
        for sm in plan.order_for(left + fuller) {
            if (sms.len() as u64) < blocks && fits[sm] == most {
                fits[sm] -= 1;
                sms.push(sm);
            }
        }
    }
    with_spare_turns(plan, sms, spare_turns)
}

/// SMs outside their GPC's largest group have turns of their own: the first, and one after every `period` turns of
/// GPCs. So the blocks that share an SM are not all a whole round apart.
fn with_spare_turns(plan: &Floorplan, sms: Vec<usize>, period: usize) -> Vec<usize> {
    let mut is_spare = vec![false; plan.order.len()];
    for group in plan.groups.iter().filter(|group| plan.gpcs[plan.gpc_of(group.start)].start != group.start) {
        is_spare[group.clone()].fill(true);
    }
    let (spare, others): (Vec<_>, Vec<_>) = sms.into_iter().partition(|&sm| is_spare[sm]);
    let mut spare = spare.chunks(is_spare.iter().filter(|&&is| is).count().max(1));
    let mut sms = spare.next().unwrap_or_default().to_vec();
    for (turn, gpc) in (1..).zip(others.chunk_by(|&one, &next| plan.gpc_of(one) == plan.gpc_of(next))) {
        if turn % period == 0 {
            sms.extend(spare.next().unwrap_or_default());
        }
        sms.extend(gpc);
    }
    sms.extend(spare.flatten());
    sms
}
