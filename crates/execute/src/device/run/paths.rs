//! The groups into which a warp's lanes have diverged, and what brings them together again.

/// What a path is waiting for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Wait {
    Nothing,
    /// The other lanes of a convergence barrier.
    Convergence {
        barrier: u8,
        firm: bool,
    },
    /// These lanes, at any `WARPSYNC`.
    Members(u32),
    /// The whole warp, before it arrives at a barrier of the block.
    Warp,
}

/// Lanes that execute together.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Path {
    /// The number of its next instruction.
    pub next: usize,
    pub lanes: u32,
    pub wait: Wait,
}

impl Path {
    pub fn new(next: usize, lanes: u32) -> Self {
        Self { next, lanes, wait: Wait::Nothing }
    }
}

/// The paths that are not running. Of those that wait for nothing, the last runs next.
#[derive(Debug, Default, Hash)]
pub(super) struct Paths {
    pub parked: Vec<Path>,
    /// The lanes that each convergence barrier waits for.
    pub barriers: [u32; 16],
}

impl Paths {
    pub fn start(&mut self, lanes: u32) {
        self.parked.clear();
        self.parked.push(Path::new(0, lanes));
        self.barriers = [0; 16];
    }

    pub fn park(&mut self, path: Path) {
        if path.lanes != 0 {
            self.parked.push(path);
        }
    }

    /// Takes the path to run next.
    pub fn take(&mut self, live: u32) -> Option<Path> {
        let ready = |paths: &Self| paths.parked.iter().rposition(|path| path.wait == Wait::Nothing);
        let place = ready(self).or_else(|| {
            // The last lanes that the others were waiting for have exited, or wait at a convergence
            // barrier that cannot complete before they have joined them.
            if self.lanes(|path| path.wait == Wait::Warp) == live {
                return self.parked.len().checked_sub(1);
            }
            self.release_members(live, |_| {});
            ready(self).or_else(|| {
                self.abandon(!0, true);
                ready(self)
            })
        })?;
        Some(Path { wait: Wait::Nothing, ..self.parked.remove(place) })
    }

    pub fn lanes(&self, chosen: impl Fn(&Path) -> bool) -> u32 {
        self.parked.iter().filter(|path| chosen(path)).fold(0, |lanes, path| lanes | path.lanes)
    }

    /// Makes paths ready, joined where they are at the same instruction, and the next to run.
    pub fn release(&mut self, chosen: impl Fn(&Path) -> bool, skip: usize) {
        let mut end = self.parked.len();
        for place in (0..end).rev() {
            if chosen(&self.parked[place]) {
                let path = self.parked.remove(place);
                end -= 1;
                match self.parked[end..].iter_mut().find(|other| other.next == path.next + skip) {
                    Some(other) => other.lanes |= path.lanes,
                    None => self.parked.push(Path::new(path.next + skip, path.lanes)),
                }
            }
        }
    }

    /// Completes a convergence barrier, if all its lanes that are still live wait at it.
    pub fn settle(&mut self, number: usize, live: u32) {
        let members = self.barriers[number] & live;
        let waits = |path: &Path| {
            matches!(path.wait, Wait::Convergence { barrier, .. } if usize::from(barrier) == number)
                && path.lanes & members != 0
        };
        if members & !self.lanes(waits) == 0 {
            self.barriers[number] = 0;
            self.release(waits, 0);
        }
    }

    /// Completes each `WARPSYNC` whose live members all wait at one, and shows those paths to `meet`.
    pub fn release_members(&mut self, live: u32, mut meet: impl FnMut(&Path)) {
        let waiting = self.lanes(|path| matches!(path.wait, Wait::Members(_)));
        let complete =
            |path: &Path| matches!(path.wait, Wait::Members(members) if members & live & !waiting == 0);
        while let Some(wait) = self.parked.iter().find(|path| complete(path)).map(|path| path.wait) {
            self.parked.iter().filter(|path| path.wait == wait).for_each(&mut meet);
            self.release(|path| path.wait == wait, 0);
        }
    }

    /// Lets the paths go that wait for any of `lanes` at a convergence barrier.
    pub fn abandon(&mut self, lanes: u32, even_firm: bool) {
        for number in 0..16 {
            let concerned = self.barriers[number] & lanes != 0 || lanes == !0;
            let waits = |path: &Path| {
                concerned
                    && matches!(path.wait, Wait::Convergence { barrier, firm } if usize::from(barrier) == number && (even_firm || !firm))
            };
            self.barriers[number] &= !self.lanes(waits);
            self.release(waits, 0);
        }
    }

    /// Parks a path that polls behind all others. If none is ready, they stop waiting for it, as they do
    /// on the hardware: it may be waiting for something that they do later.
    pub fn give_way(&mut self, path: Path) {
        let alone = self.lanes(|path| path.wait == Wait::Nothing) == 0;
        self.parked.insert(0, path);
        if alone {
            self.abandon(path.lanes, false);
        }
    }
}
