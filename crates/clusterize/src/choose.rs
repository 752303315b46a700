//! Chooses the rewrite of one launch: the legal one that the cost model likes best, if it pays.

use super::analysis::{Call, Kernel, Shrinking, fact};
use super::cost::{Correction, Machine, Profile, Scheme, Shape, Traced};
use super::patterns::{self, Candidate, Pattern};
use super::sizes::{Guard, NOMINAL_SIZE, Sizes};
use super::source::Edit;
use super::syntax::library::Intrinsic;
use super::syntax::{Node, Storage};
use super::{CLUSTER_SIZES, Estimate, Options, Verification};

/// A rewrite must be predicted to gain this much: the model's ratios are within a few percent.
pub const WORTHWHILE: f64 = 1.04;
/// Of rewrites that are this close, the one with smaller clusters or fewer changes is taken.
const TIE: f64 = 1.005;

/// All that the generated code depends on. Launches with equal plans share one copy of the kernel.
#[derive(Debug, Clone, PartialEq)]
pub struct Plan {
    pub pattern: Pattern,
    pub axis: usize,
    pub subject: String,
    pub edits: Vec<Edit>,
    /// The device functions that are copied with the kernel.
    pub helpers: Vec<usize>,
    pub scheme: Scheme,
    pub guard: Guard,
}

/// The outcome for one launch.
#[derive(Default)]
pub struct Choice {
    /// The best legal rewrite.
    pub best: Option<(Plan, Estimate)>,
    pub accepted: bool,
    /// What stands against the rewrite, or against others.
    pub remarks: Vec<String>,
    /// What running it showed, or what is wrong with it.
    pub verdict: Option<Result<Verification, String>>,
}

impl Choice {
    /// Keeps an accepted rewrite only if its run bears it out.
    pub fn heed(&mut self, verdict: Result<Verification, String>, is_forced: bool) {
        self.accepted = verdict.as_ref().is_ok_and(|run| is_forced || run.simulated_gain > 1.0);
        self.verdict = Some(verdict);
    }
}

pub struct Chooser<'a> {
    pub machine: Machine<'a>,
    pub options: &'a Options,
}

/// One way in which a launch is reached, ready to be costed.
struct Case<'a> {
    kernel: &'a Kernel<'a>,
    call: &'a Call,
    sizes: Sizes,
    size: i64,
    correction: Option<Correction>,
    sampled: Vec<(Shape, Profile)>,
}

impl Case<'_> {
    fn profile(&mut self, shape: &Shape, machine: &Machine) -> Profile {
        let known =
            self.sampled.iter().find(|(sampled, _)| sampled == shape).map(|(_, profile)| profile.clone());
        let mut profile = known.unwrap_or_else(|| {
            let profile = Profile::sample(self.kernel, self.call, shape, machine.gpu.l2.slices);
            self.sampled.push((shape.clone(), profile.clone()));
            profile
        });
        self.correction.iter().for_each(|correct| correct(&mut profile));
        profile
    }

    /// Takes the problem size that comes closest to the trace, and corrects what difference remains.
    fn calibrate(&mut self, traced: &Traced, machine: &Machine) {
        let sizes: Vec<i64> =
            if self.sizes.are_known() { vec![NOMINAL_SIZE] } else { (8..32).map(|bits| 1 << bits).collect() };
        let profiles: Vec<_> =
            sizes.into_iter().map(|size| (size, self.profile(&self.sizes.shape(size), machine))).collect();
        if let Some((size, profile)) =
            profiles.iter().min_by(|a, b| traced.distance(&a.1).total_cmp(&traced.distance(&b.1)))
        {
            self.size = *size;
            self.correction = Some(traced.correction(profile));
        }
    }

    fn estimate(
        &mut self,
        candidate: &Candidate,
        scheme: &Scheme,
        size: i64,
        machine: &Machine,
    ) -> Option<Estimate> {
        let shape = self.sizes.shape(size);
        let original_us = machine.microseconds(&self.profile(&shape, machine).work(&shape))?;
        let work = scheme.work(candidate, machine, &shape, &mut |shape| self.profile(shape, machine))?;
        Some(Estimate { original_us, clustered_us: machine.microseconds(&work)? })
    }
}

/// A plan, with what it is for each case.
struct Offer {
    plan: Plan,
    candidate: Candidate,
    estimate: Estimate,
}

impl Chooser<'_> {
    /// `calls` are the ways in which one launch is reached; a plan must be legal for all.
    pub fn choose(&self, kernels: &[Kernel], calls: &[&Call], traced: Option<&Traced>) -> Choice {
        let (mut remarks, mut common, mut first) = (Vec::new(), None::<Vec<Offer>>, None);
        for (kernel, &call) in kernels.iter().zip(calls) {
            let sizes = Sizes::of(kernel, call, traced, &self.machine);
            let mut case =
                Case { kernel, call, sizes, size: NOMINAL_SIZE, correction: None, sampled: Vec::new() };
            let mut offers = match self.offers(&mut case, traced, &mut remarks) {
                Ok(offers) => offers,
                Err(cause) => {
                    return Choice { remarks: [vec![cause], remarks].concat(), ..Choice::default() };
                }
            };
            if let Some(earlier) = common.take() {
                offers = earlier.into_iter().filter_map(|offer| offer.with(&offers)).collect();
            }
            common = Some(offers);
            // Unknown sizes decide the guard.
            first = first.filter(|first: &Case| !first.sizes.are_known()).or(Some(case));
        }
        let better = |best: Offer, next: Offer| {
            if next.estimate.gain() > best.estimate.gain() * TIE { next } else { best }
        };
        let (Some(mut best), Some(mut case)) = (common.into_iter().flatten().reduce(better), first) else {
            remarks
                .push("it is launched with different types or tables, and no one rewrite suits all".into());
            return Choice { remarks, ..Choice::default() };
        };
        let doubt = case.sizes.doubt().filter(|_| traced.is_none());
        let accepted = self.options.force || (best.estimate.gain() >= WORTHWHILE && doubt.is_none());
        remarks.extend(doubt);
        let on_data = |&site: &usize| case.kernel.flow.sites[site].control & fact::INPUT != 0;
        if traced.is_none() && best.candidate.sites.iter().flatten().any(on_data) {
            remarks.push("the input decides how often the changed code runs; the prediction guesses, and --trace measures it".into());
        }
        if !case.sizes.are_known() {
            remarks.push(format!(
                "its size is only known at run time; the prediction is for {} items",
                case.size
            ));
        }
        if accepted && !self.options.force && !case.sizes.are_known() {
            let (mut size, scheme) = (case.size, &best.plan.scheme);
            while size > 1024
                && case
                    .estimate(&best.candidate, scheme, size / 2, &self.machine)
                    .is_some_and(|it| it.gain() >= WORTHWHILE)
            {
                size /= 2;
            }
            best.plan.guard = case.sizes.guard(size);
        }
        remarks.dedup();
        Choice { best: Some((best.plan, best.estimate)), accepted, remarks, verdict: None }
    }

    fn offers(
        &self,
        case: &mut Case,
        traced: Option<&Traced>,
        remarks: &mut Vec<String>,
    ) -> Result<Vec<Offer>, String> {
        let (kernel, call) = (case.kernel, case.call);
        kernel.check()?;
        let (candidates, mut refusals) = patterns::find(kernel, call);
        if candidates.is_empty() {
            let nothing =
                "it has no global atomics to combine, and no tile or halo that neighbouring blocks both load";
            return Err(if refusals.is_empty() { nothing.into() } else { refusals.join("; ") });
        }
        kernel.check_aliasing(call)?;
        traced.into_iter().for_each(|traced| case.calibrate(traced, &self.machine));
        let shrinking = kernel.shrinking();
        let may_shrink = shrinking == Shrinking::Exact
            || (shrinking == Shrinking::ReordersSums && self.options.reorder_sums);
        if !may_shrink && shrinking == Shrinking::ReordersSums {
            remarks.push("its grid is kept, since a smaller one would regroup floating-point sums; --reorder-sums allows that".into());
        }
        let shared = kernel
            .tree
            .variables
            .iter()
            .any(|it| matches!(it.storage, Storage::Shared | Storage::DynamicShared));
        let groups = kernel.tree.root.all().filter_map(Node::intrinsic).any(|it| it == Intrinsic::Group);
        let independent = !shared && !groups && !kernel.tree.root.has_exchange();
        let own_bytes = case.profile(&case.sizes.shape(case.size), &self.machine).block.shared_bytes;
        let room = self.machine.gpu.most_shared_bytes().saturating_sub(own_bytes.next_multiple_of(16));
        let sizes = self.options.cluster_size.map_or(CLUSTER_SIZES.to_vec(), |size| vec![size]);
        let mut offers = Vec::new();
        for candidate in candidates {
            let Ok(helpers) = kernel.helpers(&candidate.edits).map_err(|cause| refusals.push(cause)) else {
                continue;
            };
            let sizes = sizes.iter().filter(|&&size| size <= self.machine.gpu.cluster.max_size);
            for scheme in sizes.flat_map(|&size| Scheme::all(&candidate, size, independent, may_shrink, room))
            {
                let Some(estimate) = case.estimate(&candidate, &scheme, case.size, &self.machine) else {
                    continue;
                };
                let Candidate { pattern, axis, subject, edits, .. } = candidate.clone();
                let plan = Plan {
                    pattern,
                    axis,
                    subject,
                    edits,
                    helpers: helpers.clone(),
                    scheme,
                    guard: Guard::default(),
                };
                offers.push(Offer { plan, candidate: candidate.clone(), estimate });
            }
        }
        if offers.is_empty() {
            return Err(refusals
                .pop()
                .unwrap_or_else(|| format!("its clusters would not fit on {}", self.machine.gpu.name)));
        }
        remarks.append(&mut refusals);
        Ok(offers)
    }
}

impl Offer {
    /// This offer with the times of the same plan among `others` added, if it is there.
    fn with(mut self, others: &[Offer]) -> Option<Self> {
        let other = others.iter().find(|other| other.plan == self.plan)?;
        self.estimate.original_us += other.estimate.original_us;
        self.estimate.clustered_us += other.estimate.clustered_us;
        Some(self)
    }
}
