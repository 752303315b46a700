//! A kernel's static instructions, from its sites and from a listing if there is one.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::control::{Flow, Widths, derive_control, derive_reuse};
use super::findings::{Findings, Topic};
use super::layout::Layout;
use super::paths::Paths;
use super::sass::Slots;
use super::site::Site;
use crate::isa::{Op, classify};
use crate::{ConstantReads, Instruction};
use warpclock_base::Result;

/// One instruction of a listing.
#[derive(Debug, Clone)]
pub struct Listed {
    /// Its guard, opcode and operands.
    pub text: Box<str>,
    /// Its 21 control bits.
    pub bits: u32,
}

/// The instructions of a listing's function, by pc.
pub type ListedFunction = FxHashMap<u32, Listed>;

/// The site with what the listing adds to it, if that has the same instruction at its pc.
fn completed(site: &Site, function: &ListedFunction) -> Option<Site> {
    let Listed { text, bits } = function.get(&site.pc)?;
    let listed = Site::from_sass(site.pc, text, Some(*bits)).ok()?;
    if listed.opcode().mnemonic() != site.opcode().mnemonic() {
        return None;
    }
    // Older tracers record no immediates.
    let immediates = if listed.operands.is_some() { listed.immediates } else { site.immediates.clone() };
    let Site { control, reuse, guard, operands, .. } = listed;
    Some(Site { control, reuse, guard, operands, immediates, ..site.clone() })
}

/// Completes `code` from the first function that fits. A chain that it lacks is in another function, if
/// the kernel calls any; otherwise the listing is not of this kernel.
pub(super) fn apply_listing<'a>(
    code: &mut [Cow<Site>],
    layout: &Layout,
    functions: impl Iterator<Item = Result<&'a ListedFunction>>,
) -> Result<Option<Topic>> {
    if code.iter().all(|site| site.control.is_some()) {
        return Ok(None);
    }
    let calls =
        code.iter().any(|site| site.opcode.starts_with("CALL.ABS") || site.opcode().mnemonic() == "JCAL");
    let entry = layout.stretches.first().map_or(0, |stretch| stretch.first as usize);
    let mut failure = Topic::ListingLacksKernel;
    for function in functions {
        let function = function?;
        let mut found = Vec::from_iter(code.iter().map(|site| completed(site, function)));
        let matches = |chain: &Range<usize>| found[chain.clone()].iter().all(Option::is_some);
        if layout.chains.iter().all(|chain| matches(chain) || calls && !chain.contains(&entry)) {
            for index in
                Vec::from_iter(layout.chains.iter().filter(|chain| matches(chain)).cloned().flatten())
            {
                code[index] = found[index].take().map_or_else(|| code[index].clone(), Cow::Owned);
            }
            return Ok(None);
        }
        failure = Topic::ListingDiffers;
    }
    Ok(Some(failure))
}

/// What was seen of the code as it ran.
pub(super) struct Seen<'a> {
    pub paths: &'a Paths,
    /// By site.
    pub constants: &'a FxHashMap<u32, ConstantReads>,
}

pub(super) fn instructions(
    code: &[&Site],
    layout: &Layout,
    Seen { paths, constants }: Seen,
    architecture: u32,
    findings: &mut Findings,
) -> Vec<Instruction> {
    let mut executions = vec![0; code.len()];
    for (stretch, path) in layout.stretches.iter().zip(&paths.all) {
        let counts = &mut executions[stretch.first as usize..][..stretch.length as usize];
        counts.iter_mut().for_each(|count| *count += path.executions);
    }
    let successors = Vec::from_iter(paths.all.iter().map(|path| &path.successors[..]));
    let flow = Flow::new(&executions, &layout.stretches, &successors);
    let all_given = code.iter().all(|site| site.control.is_some());
    let derived = if all_given { Vec::new() } else { derive_control(code, &flow, architecture) };
    // A site that two functions have in common shares its idle lanes out between them.
    let mut by_site = FxHashMap::<u32, u64>::default();
    layout
        .sites
        .iter()
        .zip(&executions)
        .for_each(|(&site, count)| *by_site.entry(site).or_default() += count);
    let idle_lanes = |index: usize| {
        let (site, own) = (layout.sites[index], u128::from(executions[index]));
        let all = paths.idle_lanes.get(site as usize).copied().unwrap_or(0);
        (u128::from(all) * own / u128::from(by_site[&site].max(1))) as u64
    };
    let mut opcodes = FxHashMap::default();
    let mut instructions = Vec::with_capacity(code.len());
    for (index, site) in code.iter().enumerate() {
        let (opcode, op, known, widths) = opcodes.entry(&site.opcode).or_insert_with(|| {
            (
                Arc::<str>::from(&*site.opcode),
                site.op(),
                classify(&site.opcode).is_some(),
                Widths::of(site.op(), site.opcode()),
            )
        });
        if !*known {
            *findings.unknown.entry(site.opcode().mnemonic().into()).or_default() += executions[index];
        }
        let counts = matches!(op, Op::CounterWait | Op::WarpgroupWait | Op::Sleep);
        let Slots { destination, sources, reuse } = Slots::of(site);
        instructions.push(Instruction {
            pc: site.pc,
            opcode: opcode.clone(),
            op: op.committing(site.commits),
            control: site.control.unwrap_or_else(|| derived[index]),
            immediate: site.immediates.first().filter(|_| counts).map_or(0, |&value| value as u32),
            counter: site.awaited_counter(),
            reaches_flags: false,
            guard: site.guard.clone(),
            operands: site.operands.clone(),
            destination,
            sources,
            reuse,
            file: site.file.clone(),
            line: site.line,
            constant: constants.get(&layout.sites[index]).copied(),
            executions: executions[index],
            thread_executions: 32 * executions[index] - idle_lanes(index),
            widths: *widths,
        });
    }
    derive_reuse(code, &flow, &mut instructions);
    super::tiles::add_shapes(&mut instructions);
    instructions
}
