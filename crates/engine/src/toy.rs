//! A toy system for the engine's tests, whose state depends on all that it is shown and on the order.

use super::{Cycle, NEVER, Outbox, Partition, Window};

/// Sends mail and sleeps by a hash of its history, until its fuel runs out.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Toy {
    hash: u64,
    receivers: usize,
    fuel: u32,
    /// It panics when its fuel runs out.
    pub faulty: bool,
}

/// A front and a back stage of the given sizes, whose partitions each act `fuel` times.
pub fn stages(sizes: [usize; 2], fuel: u32, seed: u64) -> [Vec<Toy>; 2] {
    [0, 1].map(|stage| {
        let toy = |number| Toy {
            hash: mix(seed, (2 * number + stage) as u64),
            receivers: sizes[1 - stage],
            fuel,
            faulty: false,
        };
        (0..sizes[stage]).map(toy).collect()
    })
}

fn mix(hash: u64, value: u64) -> u64 {
    (hash.rotate_left(23) ^ value ^ 1).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(32)
}

impl Toy {
    fn draw(&mut self, bound: u64) -> u64 {
        self.hash = mix(self.hash, bound);
        self.hash % bound
    }
}

impl Partition for Toy {
    type In = u64;
    type Out = u64;
    type Local = ();

    fn advance(&mut self, window: Window, inbox: &[u64], outbox: &mut Outbox<u64>, (): &mut ()) -> Cycle {
        self.hash = inbox.iter().fold(mix(self.hash, window.start), |hash, &message| mix(hash, message));
        if self.fuel == 0 {
            return NEVER;
        }
        self.fuel -= 1;
        assert!(!self.faulty || self.fuel > 0, "a faulty toy");
        for _ in 0..self.draw(6) {
            outbox.send(self.draw(self.receivers as u64) as usize, self.hash);
        }
        window.end + [0, 0, 3, 200][self.draw(4) as usize]
    }
}

/// The ordering contract written out plainly: runs `stages` from time 0, and returns the windows it took.
pub fn by_the_contract(stages: &mut [Vec<Toy>; 2], length: Cycle) -> u64 {
    let mut next = [vec![NEVER; stages[0].len()], vec![0; stages[1].len()]];
    let mut inboxes = next.each_ref().map(|stage| vec![Vec::new(); stage.len()]);
    let (mut start, mut windows) = (0, 0);
    while start < NEVER {
        let window = Window { start, end: start + length };
        for stage in 0..2 {
            let mut outbox = Outbox::new(inboxes[1 - stage].len());
            for ((toy, next), inbox) in
                stages[stage].iter_mut().zip(&mut next[stage]).zip(&mut inboxes[stage])
            {
                if *next < window.end || !inbox.is_empty() {
                    *next = toy.advance(window, &std::mem::take(inbox), &mut outbox, &mut ());
                }
            }
            (0..).zip(&mut inboxes[1 - stage]).for_each(|(to, inbox)| inbox.extend(outbox.sent_to(to)));
        }
        let mail = inboxes[0].iter().any(|inbox| !inbox.is_empty());
        start = if mail { window.end } else { next.iter().flatten().copied().fold(NEVER, Cycle::min) };
        windows += 1;
    }
    windows
}
