//! Lays out a kernel's static code so that every stretch is contiguous, and gives it control bits.
//!
//! A trace's pcs are offsets within functions that it does not name. So instructions are linked into
//! chains, each following on from the last, and chains whose pcs overlap go to different functions.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::paths::Paths;
use crate::listing::Listing;
use crate::notes::{Findings, Topic};
use crate::schedule::{Flow, derive_control};
use crate::site::Site;
use warpclock_base::Result;
use warpclock_trace::isa::{Control, Op, classify};
use warpclock_trace::{Instruction, Launch, Stretch, limits};

pub(super) struct Layout<'a> {
    code: Vec<&'a Site>,
    chains: Vec<Range<usize>>,
    pub stretches: Vec<Stretch>,
}

/// For each site, the one that follows on from it and the one that it follows.
struct Links {
    next: Vec<Option<u32>>,
    previous: Vec<Option<u32>>,
}

impl Links {
    /// Links the sites in order, unless that contradicts an earlier link.
    fn join(&mut self, sites: &[u32]) -> bool {
        let pairs = || sites.windows(2).map(|pair| (pair[0], pair[1]));
        let agrees = pairs().all(|(a, b)| {
            self.next[a as usize].is_none_or(|next| next == b)
                && self.previous[b as usize].is_none_or(|p| p == a)
        });
        for (a, b) in pairs().filter(|_| agrees) {
            (self.next[a as usize], self.previous[b as usize]) = (Some(b), Some(a));
        }
        agrees
    }
}

/// Sites that follow on from one another.
struct Chain {
    sites: Vec<u32>,
    /// The one stretch that it is a copy for, where two functions have a line in common.
    owner: Option<usize>,
}

/// The chains, in the order in which they are first entered.
fn chains(paths: &Paths, sites: &[Arc<Site>]) -> Vec<Chain> {
    let mut links = Links { next: vec![None; sites.len()], previous: vec![None; sites.len()] };
    let linked = Vec::from_iter(paths.all.iter().map(|path| links.join(&path.sites)));
    for path in &paths.all {
        let last = path.sites[path.sites.len() - 1];
        for first in path.successors.iter().map(|&next| paths.all[next as usize].sites[0]) {
            if paths.follows(sites[last as usize].pc, sites[first as usize].pc) {
                links.join(&[last, first]);
            }
        }
    }
    let (mut placed, mut chains) = (vec![false; sites.len()], Vec::new());
    for (number, path) in paths.all.iter().enumerate() {
        if !linked[number] {
            chains.push(Chain { sites: path.sites.to_vec(), owner: Some(number) });
        } else if !placed[path.sites[0] as usize] {
            let head =
                std::iter::successors(Some(path.sites[0]), |&site| links.previous[site as usize]).last();
            let sites = Vec::from_iter(std::iter::successors(head, |&site| links.next[site as usize]));
            sites.iter().for_each(|&site| placed[site as usize] = true);
            chains.push(Chain { sites, owner: None });
        }
    }
    chains
}

impl<'a> Layout<'a> {
    pub fn new(paths: &Paths, sites: &'a [Arc<Site>]) -> std::result::Result<Self, String> {
        // For each function, its chains by their first pc, each with its last pc.
        let mut functions: Vec<BTreeMap<u32, (u32, Chain)>> = Vec::new();
        for chain in chains(paths, sites) {
            let [first, last] = [0, chain.sites.len() - 1].map(|index| sites[chain.sites[index] as usize].pc);
            let has_room = |function: &BTreeMap<u32, (u32, Chain)>| {
                function.range(..=last).next_back().is_none_or(|(_, (end, _))| *end < first)
            };
            let function = functions.iter().take(limits::INSTRUCTIONS_PER_PC).position(has_room);
            match function {
                Some(function) => _ = functions[function].insert(first, (last, chain)),
                None => functions.push(BTreeMap::from([(first, (last, chain))])),
            }
        }
        let mut layout = Self { code: Vec::new(), chains: Vec::new(), stretches: Vec::new() };
        let (mut index_of, mut copies) = (vec![0; sites.len()], FxHashMap::default());
        for (_, chain) in functions.into_iter().flat_map(BTreeMap::into_values) {
            let start = layout.code.len();
            match chain.owner {
                Some(stretch) => _ = copies.insert(stretch, start),
                None => {
                    (start..).zip(&chain.sites).for_each(|(index, &site)| index_of[site as usize] = index)
                }
            }
            layout.code.extend(chain.sites.iter().map(|&site| &*sites[site as usize]));
            layout.chains.push(start..layout.code.len());
        }
        if layout.code.len() > limits::STATIC_INSTRUCTIONS {
            return Err(format!(
                "the kernel is over the limit of {} static instructions",
                limits::STATIC_INSTRUCTIONS
            ));
        }
        layout.stretches.extend(paths.all.iter().enumerate().map(|(number, path)| Stretch {
            first: copies.get(&number).copied().unwrap_or(index_of[path.sites[0] as usize]) as u32,
            length: path.sites.len() as u32,
        }));
        Ok(layout)
    }

    /// The control bits that the trace or the listing gives. A chain that the listing lacks is in another
    /// function, if the kernel calls any; otherwise the listing is not of this kernel.
    fn given_control(
        &self,
        launch: &Launch,
        listing: &Listing,
    ) -> Result<std::result::Result<Vec<Option<Control>>, Topic>> {
        let mut controls = Vec::from_iter(self.code.iter().map(|site| site.control));
        if listing.is_empty() || controls.iter().all(Option::is_some) {
            return Ok(Ok(controls));
        }
        let is_call =
            |site: &&Site| site.opcode.starts_with("CALL.ABS") || site.opcode().mnemonic() == "JCAL";
        let calls = self.code.iter().any(is_call);
        let entry = self.stretches.first().map_or(0, |stretch| stretch.first as usize);
        let mut failure = Topic::ListingLacksKernel;
        for function in listing.functions(&launch.name, launch.architecture) {
            let function = function?;
            let found = Vec::from_iter(self.code.iter().map(|site| function.control(site.pc, site.opcode())));
            let matches = |chain: &&Range<usize>| found[(*chain).clone()].iter().all(Option::is_some);
            if self.chains.iter().all(|chain| matches(&chain) || calls && !chain.contains(&entry)) {
                for chain in self.chains.iter().filter(matches) {
                    controls[chain.clone()].copy_from_slice(&found[chain.clone()]);
                }
                return Ok(Ok(controls));
            }
            failure = Topic::ListingDiffers;
        }
        Ok(Err(failure))
    }

    pub fn instructions(
        &self,
        paths: &Paths,
        launch: &Launch,
        listing: &Listing,
        file: &str,
        findings: &mut Findings,
    ) -> Result<Vec<Instruction>> {
        let given = self.given_control(launch, listing)?.unwrap_or_else(|topic| {
            findings.raise(topic, || file.into());
            vec![None; self.code.len()]
        });
        let mut executions = vec![0; self.code.len()];
        for (stretch, path) in self.stretches.iter().zip(&paths.all) {
            let counts = &mut executions[stretch.first as usize..][..stretch.length as usize];
            counts.iter_mut().for_each(|count| *count += path.executions);
        }
        let derived = if given.iter().all(Option::is_some) {
            Vec::new()
        } else {
            let successors = Vec::from_iter(paths.all.iter().map(|path| &path.successors[..]));
            derive_control(
                &self.code,
                &Flow::new(&executions, &self.stretches, &successors),
                launch.architecture,
            )
        };
        let mut opcodes = FxHashMap::default();
        let instruction = |(index, site): (usize, &&Site)| {
            let (opcode, op, known) = opcodes.entry(site.opcode.clone()).or_insert_with(|| {
                (Arc::<str>::from(&*site.opcode), site.op(), classify(&site.opcode).is_some())
            });
            if !*known {
                *findings.unknown.entry(site.opcode().mnemonic().into()).or_default() += executions[index];
            }
            let counts = matches!(op, Op::CounterWait | Op::WarpgroupWait | Op::Sleep);
            Instruction {
                pc: site.pc,
                opcode: opcode.clone(),
                op: op.committing(site.commits),
                control: given[index].unwrap_or_else(|| derived[index]),
                immediate: site.immediates.first().filter(|_| counts).map_or(0, |&value| value as u32),
                line: site.line,
                executions: executions[index],
            }
        };
        Ok(self.code.iter().enumerate().map(instruction).collect())
    }
}
