//! Which writes each poll of a flag was waiting for, told from who writes and polls it, and how often.
//!
//! | protocol | how it shows | a poll waits for |
//! |---|---|---|
//! | lock | warps swap the word until they succeed, and later write it | the holder's release |
//! | counter, as in a grid barrier | warps add to the word | every writer's share of the round |
//! | turnstile, as in a serial reduction | warps poll the word and then write it | the warps before it |
//! | message, or a barrier's generation | one warp at a time sets the word | one more write |
//!
//! A guess can be wrong, so the simulator ends a wait that nothing else can.

use rustc_hash::FxHashSet;

use super::flag_log::{Kind, Touch};
use crate::{FlagAction, FlagStep};

/// One warp's accesses to one word.
struct Party<'a> {
    touches: &'a [Touch],
    writes: usize,
    polls: usize,
}

impl Party<'_> {
    /// It polls before it writes.
    fn follows(&self) -> bool {
        self.writes > 0 && self.touches[0].reads()
    }
}

fn parties(touches: &[Touch]) -> impl Iterator<Item = Party<'_>> {
    touches.chunk_by(|a, b| (a.block, a.warp) == (b.block, b.warp)).map(|touches| {
        let polls = touches.iter().filter(|touch| touch.reads()).count();
        Party { touches, writes: touches.len() - polls, polls }
    })
}

/// The steps of a lock; none if the word is not one.
fn lock(touches: &[Touch], step: &mut impl FnMut(&Touch, FlagAction)) -> bool {
    let pairs = parties(touches).flat_map(|party| party.touches.windows(2));
    let held = pairs.filter(|pair| pair[0].kind == Kind::Swap && !pair[1].reads());
    held.fold(false, |_, pair| {
        step(&pair[0], FlagAction::Acquire);
        step(&pair[1], FlagAction::Release);
        true
    })
}

fn counted(touches: &[Touch], step: &mut impl FnMut(&Touch, FlagAction)) {
    let parties = Vec::from_iter(parties(touches));
    let most = parties.iter().map(|party| party.writes).max().unwrap_or(0);
    if parties.len() < 2 || most == 0 || parties.iter().all(|party| party.polls == 0) {
        return;
    }
    // By round: the writes up to its end, and the followers that have yet to write in it.
    let (mut through, mut later) = (vec![0; most + 2], vec![0; most + 2]);
    for party in &parties {
        (1..=party.writes).for_each(|round| through[round] += 1);
        (1..=party.writes).for_each(|round| later[round] += usize::from(party.follows()));
    }
    (1..through.len()).for_each(|round| through[round] += through[round - 1]);
    let count = |test: fn(&Party) -> bool| parties.iter().filter(|party| test(party)).count();
    let has_lone_writes = count(|party| party.writes > 0 && party.writes < party.polls) > 0;
    let is_turnstile = later[1] > 1 && !has_lone_writes && count(|party| party.writes == 0) <= 1;
    let only_stores = touches.iter().all(|touch| touch.kind != Kind::Update);
    let is_message = !is_turnstile && (only_stores || has_lone_writes);
    for party in &parties {
        (1..=party.writes).for_each(|round| later[round] -= usize::from(party.follows()));
        let (mut written, mut polled) = (0, 0);
        for touch in party.touches {
            if !touch.reads() {
                written += 1;
                step(touch, FlagAction::Signal);
                continue;
            }
            polled += 1;
            let round = match party.writes {
                0 => (polled * most).div_ceil(party.polls),
                _ => (written + usize::from(party.follows())).min(most + 1),
            };
            let others = match is_message {
                true => polled.min(through[most] - party.writes),
                false => {
                    through[round] - round.min(party.writes) - if party.follows() { later[round] } else { 0 }
                }
            };
            step(touch, FlagAction::Await((others + written) as u32));
        }
    }
}

/// In a barrier that counts on one word and signals on another, the warp that the count told to signal has
/// in effect waited for the count.
fn add_gates(touches: &mut Vec<Touch>) {
    let gate = |touch: &Touch| touch.gate.filter(|&(word, _)| word != touch.word);
    let pair = |touch: &Touch| Some((touch.word, gate(touch)?.0));
    let gated =
        FxHashSet::from_iter(touches.iter().filter(|touch| touch.kind == Kind::Read).filter_map(pair));
    let signals =
        touches.iter().filter(|touch| !touch.reads() && pair(touch).is_some_and(|it| gated.contains(&it)));
    let wait = |touch: &Touch| {
        gate(touch).map(|(word, ordinal)| Touch { word, ordinal, kind: Kind::Read, ..*touch })
    };
    touches.extend(Vec::from_iter(signals.filter_map(wait)));
}

/// The steps of all warps, in order. Every read among `touches` is a poll.
pub(super) fn infer(mut touches: Vec<Touch>) -> Vec<FlagStep> {
    add_gates(&mut touches);
    touches.sort_unstable_by_key(|touch| (touch.word, touch.block, touch.warp, touch.ordinal, touch.kind));
    let (mut steps, mut flag) = (Vec::new(), 0);
    for word in touches.chunk_by(|a, b| a.word == b.word) {
        let before = steps.len();
        let mut step = |&Touch { block, warp, ordinal, .. }: &Touch, action| {
            steps.push(FlagStep { block, warp, ordinal, flag, action })
        };
        if !lock(word, &mut step) {
            // A store to a counter only resets it.
            let updaters =
                parties(word).filter(|party| party.touches.iter().any(|it| it.kind == Kind::Update));
            let is_counter = updaters.count() > 1;
            counted(
                &Vec::from_iter(word.iter().copied().filter(|it| !is_counter || it.kind != Kind::Store)),
                &mut step,
            );
        }
        flag += u32::from(steps.len() > before);
    }
    steps.sort_by_key(|step| (step.block, step.warp, step.ordinal));
    steps
}
