//! The sequences of sites with which stretches begin, as a tree. An open stretch is then one number.

use rustc_hash::FxHashMap;

/// How many jumps are remembered.
const MOST_JUMPS: usize = 1 << 15;

/// A sequence of sites. The default has none.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Default)]
pub(super) struct Prefix(u32);

impl Prefix {
    #[inline(always)]
    pub fn is_empty(self) -> bool {
        self.0 == 0
    }
}

#[derive(Debug, Default)]
struct Node {
    /// Its last site, and what comes before that.
    site: u32,
    parent: Prefix,
    /// The first site that followed it, and the prefix that this made.
    next: Option<(u32, Prefix)>,
    /// Its number as a whole stretch.
    number: Option<u32>,
}

pub(super) struct Prefixes {
    nodes: Vec<Node>,
    /// The other ways on from a prefix: by one site, and by many that a name stands for.
    steps: FxHashMap<(Prefix, u32), Prefix>,
    jumps: FxHashMap<(Prefix, u64), Prefix>,
}

impl Default for Prefixes {
    fn default() -> Self {
        Self { nodes: vec![Node::default()], steps: FxHashMap::default(), jumps: FxHashMap::default() }
    }
}

impl Prefixes {
    /// `prefix` and one more site.
    #[inline(always)]
    pub fn step(&mut self, prefix: Prefix, site: u32) -> Prefix {
        match self.nodes[prefix.0 as usize].next {
            Some((first, longer)) if first == site => longer,
            _ => self.branch(prefix, site),
        }
    }

    #[inline(never)]
    fn branch(&mut self, parent: Prefix, site: u32) -> Prefix {
        let new = Prefix(self.nodes.len() as u32);
        let longer = match &mut self.nodes[parent.0 as usize].next {
            none @ None => none.insert((site, new)).1,
            Some(_) => *self.steps.entry((parent, site)).or_insert(new),
        };
        self.nodes.extend((longer == new).then_some(Node { site, parent, ..Node::default() }));
        longer
    }

    /// `prefix` and more `sites`. No other sites may have the same `name`.
    #[inline(always)]
    pub fn jump<S: Iterator<Item = u32>>(
        &mut self,
        prefix: Prefix,
        name: u64,
        sites: impl FnOnce() -> S,
    ) -> Prefix {
        self.jumps.get(&(prefix, name)).copied().unwrap_or_else(|| self.walk(prefix, name, sites()))
    }

    #[cold]
    fn walk(&mut self, prefix: Prefix, name: u64, sites: impl Iterator<Item = u32>) -> Prefix {
        if self.jumps.len() >= MOST_JUMPS {
            self.jumps.clear();
        }
        let longer = sites.fold(prefix, |prefix, site| self.step(prefix, site));
        self.jumps.insert((prefix, name), longer);
        longer
    }

    /// The number of the stretch that has just these sites. The first time, `new` is given them and numbers it.
    #[inline(always)]
    pub fn number(&mut self, prefix: Prefix, new: impl FnOnce(Vec<u32>) -> u32) -> u32 {
        self.nodes[prefix.0 as usize].number.unwrap_or_else(|| {
            let number = new(self.sites(prefix));
            *self.nodes[prefix.0 as usize].number.insert(number)
        })
    }

    #[cold]
    fn sites(&self, mut prefix: Prefix) -> Vec<u32> {
        let mut sites = Vec::new();
        while !prefix.is_empty() {
            let Node { site, parent, .. } = self.nodes[prefix.0 as usize];
            sites.push(site);
            prefix = parent;
        }
        sites.reverse();
        sites
    }
}
