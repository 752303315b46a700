//! Runs one warp without its data.
//!
//! Values that come from memory are unknown. An unknown address counts as uniformly random, an unknown
//! condition as true half the time (an equality, rarely), and a loop that advances evenly is extrapolated.

use rustc_hash::FxHashMap;

use super::model::Phase;
use super::sample::{Profile, Shape};
use crate::analysis::{Call, Kernel};
use crate::source::arithmetic;
use crate::syntax::library::Intrinsic;
use crate::syntax::{Builtin, Kind, Node};

pub const WARP: usize = 32;
/// Iterations that are run before a loop without a pattern is given up.
const MOST_ITERATIONS: usize = 32;
/// Assumed of a loop whose length depends on data.
const UNKNOWN_TRIPS: f64 = 4.0;
/// The chance that an unknown value equals another.
const RARELY: f64 = 1.0 / 32.0;
const STEPS_PER_WARP: usize = 200_000;
const TRANSCENDENTAL_INSTRUCTIONS: f64 = 15.0;

pub type Lanes = [Option<i64>; WARP];
const UNKNOWN: Lanes = [None; WARP];

/// What the sampled warps of a launch have in common.
pub struct Context<'a> {
    pub kernel: &'a Kernel<'a>,
    pub call: &'a Call,
    pub shape: &'a Shape,
    pub slices: f64,
    pub profile: &'a mut Profile,
    /// The phase after each barrier.
    pub phase_after: &'a mut FxHashMap<usize, usize>,
}

pub struct Warp<'a> {
    pub context: Context<'a>,
    builtins: [[Lanes; 3]; 2],
    variables: Vec<Lanes>,
    /// The lanes that run, and those waiting for the loop's next iteration or its end.
    pub mask: u32,
    continued: u32,
    broken: u32,
    /// Executions in a block that the present one stands for.
    pub weight: f64,
    /// It may or may not be running.
    uncertain: bool,
    pub phase: usize,
    /// A load since the last barrier or iteration has paid for a trip, which further ones share.
    pub loading: bool,
    steps: usize,
}

fn zip(left: &Lanes, right: &Lanes, apply: impl Fn(i64, i64) -> Option<i64>) -> Lanes {
    std::array::from_fn(|lane| apply(left[lane]?, right[lane]?))
}

impl Warp<'_> {
    /// Runs one warp of the block that lies `quarter` quarters into the grid, to stand for `weight` warps.
    pub fn sample(context: Context, warp: i64, quarter: i64, weight: f64) {
        let (tree, shape) = (&context.kernel.tree, context.shape);
        let [x, y, _] = shape.block;
        let thread = |of: &dyn Fn(i64) -> i64| std::array::from_fn(|lane| Some(of(warp * 32 + lane as i64)));
        let lanes = (i64::from(shape.threads()) - warp * 32).clamp(1, 32);
        let mut variables = vec![UNKNOWN; tree.variables.len()];
        for (_, id, variable) in tree.parameters() {
            let value = shape.inputs.get(&variable.name).copied();
            variables[id] = [if variable.ty.is_address() { Some(0) } else { value }; WARP];
        }
        let mut warp = Warp {
            context,
            builtins: [
                [thread(&|at| at % x), thread(&|at| at / x % y), thread(&|at| at / x / y)],
                shape.grid.map(|extent| [Some(extent * quarter / 4); WARP]),
            ],
            variables,
            mask: u32::MAX >> (32 - lanes),
            continued: 0,
            broken: 0,
            weight,
            uncertain: false,
            phase: 0,
            loading: false,
            steps: 0,
        };
        warp.run(&tree.root);
    }

    pub fn demand(&mut self) -> &mut Phase {
        &mut self.context.profile.phases[self.phase]
    }

    /// The weight of something that is counted for each warp, not for each block.
    pub fn per_warp(&self) -> f64 {
        self.weight / f64::from(self.context.profile.block.threads.div_ceil(32))
    }

    pub fn issue(&mut self, instructions: f64) {
        self.demand().instructions += instructions * self.weight;
    }

    fn run(&mut self, node: &Node) -> Lanes {
        self.steps += 1;
        if self.mask == 0 || self.steps > STEPS_PER_WARP {
            return UNKNOWN;
        }
        let parts = &node.parts[..];
        match node.kind {
            Kind::Int(value) => return [Some(value); WARP],
            Kind::Builtin(Builtin::BlockDim, axis) => return [Some(self.context.shape.block[axis]); WARP],
            Kind::Builtin(Builtin::GridDim, axis) => return [Some(self.context.shape.grid[axis]); WARP],
            Kind::Builtin(builtin, axis) => return self.builtins[builtin as usize][axis],
            Kind::Variable(_) | Kind::Index | Kind::Member(_) => {
                let address = self.address(node);
                self.access(node, node, &address);
                return match node.variable() {
                    _ if node.ty.is_array() => address,
                    Some(id) => self.variables[id],
                    None => {
                        [self.context
                            .kernel
                            .input(node)
                            .and_then(|(_, name)| self.context.shape.inputs.get(&name).copied());
                            WARP]
                    }
                };
            }
            Kind::Address => return self.address(&parts[0]),
            Kind::Cast if !node.ty.is_float() => return self.run(&parts[0]),
            Kind::Unary(operator) => {
                return self.run(&parts[0]).map(|value| arithmetic::unary(operator, value?));
            }
            Kind::Binary(operator) => {
                let (left, right) = (self.run(&parts[0]), self.run(&parts[1]));
                return self.binary(operator, parts, &left, &right);
            }
            Kind::Assign { operator, postfix } => return self.assign(node, operator, postfix),
            Kind::Declare(id) => self.variables[id] = parts.first().map_or(UNKNOWN, |value| self.run(value)),
            Kind::Select | Kind::If => return self.branch(parts),
            Kind::Loop { tests_first } => self.repeat(parts, tests_first),
            Kind::Intrinsic(intrinsic, _) => return self.intrinsic(node, intrinsic),
            Kind::Inline { result, .. } => {
                let mask = self.mask;
                parts.iter().for_each(|part| _ = self.run(part));
                self.mask = mask;
                return self.variables[result];
            }
            Kind::Return | Kind::Break | Kind::Continue if !self.uncertain => {
                let leaving = std::mem::take(&mut self.mask);
                self.continued |= if node.kind == Kind::Continue { leaving } else { 0 };
                self.broken |= if node.kind == Kind::Break { leaving } else { 0 };
            }
            _ => {
                for part in parts {
                    if node.kind == Kind::Block && self.mask != 0 {
                        *self.context.profile.passes.entry(part.id).or_default() += self.per_warp();
                    }
                    self.run(part);
                }
            }
        }
        UNKNOWN
    }

    fn binary(&mut self, operator: &str, operands: &[Node], left: &Lanes, right: &Lanes) -> Lanes {
        // Pointers are held in bytes, but move and differ in elements.
        let steps = [0, 1].map(|at| {
            let ty = &operands[at].ty;
            (ty.is_address() && matches!(operator, "+" | "-")).then(|| ty.element().bytes().unwrap_or(4))
        });
        let mut value = zip(left, right, |left, right| match steps {
            [None, None] => arithmetic::binary(operator, left, right),
            [Some(step), None] => arithmetic::binary(operator, left, right.checked_mul(step)?),
            [None, Some(step)] => arithmetic::binary(operator, left.checked_mul(step)?, right),
            [Some(step), Some(_)] => left.checked_sub(right)?.checked_div(step),
        });
        for (lane, value) in value.iter_mut().enumerate().filter(|_| operator == "&&") {
            *value = value.or([left[lane], right[lane]].into_iter().flatten().find(|&side| side == 0));
        }
        // Compilers fuse, hoist or fold about half of what the source spells out.
        self.issue(0.5);
        value
    }

    /// In bytes from the start of its memory.
    fn address(&mut self, place: &Node) -> Lanes {
        match place.kind {
            Kind::Index => {
                let (base, index) = (self.run(&place.parts[0]), self.run(&place.parts[1]));
                let bytes = place.ty.bytes().unwrap_or(4);
                zip(&base, &index, |base, index| base.checked_add(index.checked_mul(bytes)?))
            }
            Kind::Member(_) => self.address(&place.parts[0]),
            _ => [Some(0); WARP],
        }
    }

    fn assign(&mut self, node: &Node, operator: Option<&str>, postfix: bool) -> Lanes {
        let (target, mut value) = (&node.parts[0], self.run(&node.parts[1]));
        let address = self.address(target);
        let old = target.variable().map_or(UNKNOWN, |id| self.variables[id]);
        if let Some(operator) = operator {
            self.access(target, target, &address);
            value = self.binary(operator, &node.parts, &old, &value);
        }
        self.access(node, target, &address);
        if let Some(id) = target.variable() {
            for lane in (0..WARP).filter(|lane| self.mask >> lane & 1 == 1) {
                self.variables[id][lane] =
                    value[lane].filter(|_| !self.uncertain || old[lane] == value[lane] || operator.is_some());
            }
        }
        if postfix { old } else { value }
    }

    fn intrinsic(&mut self, node: &Node, intrinsic: Intrinsic) -> Lanes {
        let first = node.parts.iter().map(|part| self.run(part)).reduce(|first, _| first).unwrap_or(UNKNOWN);
        self.issue(if intrinsic == Intrinsic::Transcendental { TRANSCENDENTAL_INSTRUCTIONS } else { 1.0 });
        match intrinsic {
            Intrinsic::Atomic(_) => self.access(node, node, &first),
            Intrinsic::Shuffle(_) => self.demand().wavefronts += self.weight,
            Intrinsic::Rank => return self.builtins[0][0],
            Intrinsic::Barrier => {
                self.demand().barriers += self.per_warp();
                self.phase =
                    *self.context.phase_after.entry(node.id).or_insert(self.context.profile.phases.len());
                self.context.profile.phases.resize(self.context.phase_after.len() + 1, Phase::default());
                self.loading = false;
            }
            _ => {}
        }
        UNKNOWN
    }

    /// The running lanes for which `condition` may hold, and whether that is known.
    fn test(&self, condition: &Lanes, holds: bool) -> (u32, bool) {
        let running = || (0..WARP).filter(|lane| self.mask >> lane & 1 == 1);
        let may = running().filter(|&lane| condition[lane].is_none_or(|value| (value != 0) == holds));
        (may.map(|lane| 1 << lane).sum(), running().all(|lane| condition[lane].is_some()))
    }

    fn branch(&mut self, parts: &[Node]) -> Lanes {
        let condition = self.run(&parts[0]);
        let (weight, uncertain, mut after) = (self.weight, self.uncertain, 0);
        let sides = [true, false].map(|holds| self.test(&condition, holds));
        let chances = match parts[0].kind {
            Kind::Binary("==") => [RARELY, 1.0 - RARELY],
            Kind::Binary("!=") => [1.0 - RARELY, RARELY],
            _ => [0.5; 2],
        };
        let values = [0, 1].map(|side| {
            let (mask, known) = sides[side];
            (self.mask, self.uncertain, self.weight) =
                (mask, uncertain || !known, weight * if known { 1.0 } else { chances[side] });
            let value = self.run(&parts[1 + side]);
            after |= self.mask;
            value
        });
        (self.mask, self.weight, self.uncertain) = (after, weight, uncertain);
        std::array::from_fn(|lane| values[usize::from(condition[lane]? == 0)][lane])
    }

    /// How far a loop's comparison is from failing.
    fn gap(&mut self, condition: &Node) -> Lanes {
        match (&condition.kind, &condition.parts[..]) {
            (Kind::Binary("&&"), [first, _]) => self.gap(first),
            (&Kind::Binary(operator @ ("<" | "<=" | ">" | ">=" | "!=")), [left, right])
                if condition.is_pure() =>
            {
                let weight = std::mem::take(&mut self.weight);
                let (left, right) = (self.run(left), self.run(right));
                self.weight = weight;
                zip(&left, &right, |left, right| {
                    left.checked_sub(right)?
                        .checked_abs()?
                        .checked_add(matches!(operator, "<=" | ">=").into())
                })
            }
            _ => UNKNOWN,
        }
    }

    fn repeat(&mut self, parts: &[Node], tests_first: bool) {
        let [start, condition, step, body] = parts else { return };
        self.run(start);
        let outer = (
            self.weight,
            self.uncertain,
            std::mem::take(&mut self.continued),
            std::mem::take(&mut self.broken),
        );
        let mut gaps = Vec::new();
        for iteration in 0..MOST_ITERATIONS {
            let tested = if tests_first || iteration > 0 { self.run(condition) } else { [Some(1); WARP] };
            let (running, known) = self.test(&tested, true);
            self.broken |= self.mask & !running;
            self.mask = running;
            if running == 0 {
                break;
            }
            gaps.push(self.gap(condition)[running.trailing_zeros() as usize]);
            let remaining = match gaps[..] {
                [.., Some(first), Some(second), Some(third)]
                    if first > second && first - second == second - third =>
                {
                    Some((third as f64 / (second - third) as f64).ceil())
                }
                [.., None] if !known => Some(UNKNOWN_TRIPS),
                _ => None,
            };
            self.weight *= remaining.unwrap_or(1.0);
            self.loading = false;
            self.run(body);
            self.mask |= std::mem::take(&mut self.continued);
            self.run(step);
            if remaining.is_some() {
                break;
            }
        }
        self.mask |= self.broken;
        (self.weight, self.uncertain, self.continued, self.broken) = outer;
    }
}
