//! Lays out a kernel's static code so that every stretch is contiguous.
//!
//! A trace's pcs are offsets within functions that it does not name. So instructions are linked into
//! chains, each following on from the last, and chains whose pcs overlap go to different functions.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::paths::Paths;
use super::site::Site;
use crate::{Stretch, limits};

pub(super) struct Layout {
    /// The site of each instruction.
    pub sites: Vec<u32>,
    pub chains: Vec<Range<usize>>,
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
            if paths.spacing.follows(sites[last as usize].pc, sites[first as usize].pc) {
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

impl Layout {
    pub fn new(paths: &Paths, sites: &[Arc<Site>]) -> Result<Self, String> {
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
        let mut layout = Self { sites: Vec::new(), chains: Vec::new(), stretches: Vec::new() };
        let (mut index_of, mut copies) = (vec![0; sites.len()], FxHashMap::default());
        for (_, chain) in functions.into_iter().flat_map(BTreeMap::into_values) {
            let start = layout.sites.len();
            match chain.owner {
                Some(stretch) => _ = copies.insert(stretch, start),
                None => {
                    (start..).zip(&chain.sites).for_each(|(index, &site)| index_of[site as usize] = index)
                }
            }
            layout.sites.extend(&chain.sites);
            layout.chains.push(start..layout.sites.len());
        }
        if layout.sites.len() > limits::STATIC_INSTRUCTIONS {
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
}
