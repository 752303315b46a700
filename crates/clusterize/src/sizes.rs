//! The numbers of a launch. Those that are only known at run time follow from one problem size, and the
//! generated launcher tests that the real ones are large enough.

use std::collections::{BTreeMap, BTreeSet};

use super::analysis::{Call, Kernel, fact};
use super::cost::{Machine, Shape, Traced};

/// The problem size for which a launch of unknown size is planned.
pub const NOMINAL_SIZE: i64 = 1 << 23;
const ASSUMED_BLOCK: [i64; 3] = [256, 16, 1];
const ASSUMED_REGISTERS: u32 = 32;

/// The least launch for which the clustered kernel is used. The default admits all.
#[derive(Debug, Clone, PartialEq, Default)]
pub struct Guard {
    /// Parameters, and the least value of their product.
    pub parameters: Vec<String>,
    pub product: i64,
    pub blocks: i64,
}

pub struct Sizes {
    grid: [Option<i64>; 3],
    block: [i64; 3],
    inputs: BTreeMap<String, i64>,
    /// The integer parameters that steer the kernel and are unknown.
    open: BTreeSet<String>,
    registers: u32,
    /// The largest grid to assume: a grid-stride loop is seldom given more than a few waves.
    most_blocks: i64,
}

impl Sizes {
    pub fn of(kernel: &Kernel, call: &Call, traced: Option<&Traced>, machine: &Machine) -> Self {
        let steering = kernel.flow.sites.iter().fold(0, |varies, site| varies | site.control);
        let (mut inputs, mut open) = (BTreeMap::new(), BTreeSet::new());
        for (position, name) in kernel.tree.root.all().filter_map(|node| kernel.input(node)) {
            let Some(argument) = call.arguments.get(position) else { continue };
            match name
                .split_once('.')
                .map_or(argument.value, |(_, member)| argument.members.get(member).copied())
            {
                Some(value) => inputs.extend([(name, value)]),
                None => open.extend((steering & fact::parameter(position) != 0).then_some(name)),
            }
        }
        let flat = call.block[1].is_some();
        let assumed = |axis: usize| {
            call.block[axis].unwrap_or(if flat || axis > 0 { ASSUMED_BLOCK[axis] } else { ASSUMED_BLOCK[1] })
        };
        let block = traced
            .map_or([0, 1, 2].map(assumed), |it| it.launch.block.map(i64::from))
            .map(|extent| extent.clamp(1, 1024));
        let resident = i64::from(machine.gpu.sm.count) * i64::from(machine.gpu.sm.max_warps) * 32
            / block.iter().product::<i64>();
        Self {
            grid: traced.map_or(call.grid, |it| it.launch.grid.map(|extent| Some(extent.max(1).into()))),
            block,
            inputs,
            open,
            registers: traced.map_or(ASSUMED_REGISTERS, |it| it.launch.registers),
            most_blocks: if kernel.flow.strides.is_empty() { i64::MAX } else { resident.max(1) },
        }
    }

    pub fn are_known(&self) -> bool {
        self.open.is_empty() && self.grid.iter().all(Option::is_some)
    }

    /// Why no prediction can be trusted: more unknowns than the launch has dimensions.
    pub fn doubt(&self) -> Option<String> {
        let dimensions =
            (0..3).filter(|&axis| self.grid[axis] != Some(1) || self.block[axis] != 1).count().max(1);
        let names: Vec<_> = self.open.iter().map(|name| format!("`{name}`")).collect();
        (names.len() > dimensions).then(|| {
            format!(
                "its work depends on {}, which cannot be established; --trace measures it",
                names.join(" and ")
            )
        })
    }

    fn unknown_axes(&self) -> usize {
        self.grid.iter().filter(|extent| extent.is_none()).count()
    }

    /// The value of each open parameter, as the side of a problem of `size` items.
    fn side(&self, size: i64) -> i64 {
        root(size, self.open.len().max(self.unknown_axes()))
    }

    /// The launch for a problem of `size` items.
    pub fn shape(&self, size: i64) -> Shape {
        let mut inputs = self.inputs.clone();
        inputs.extend(self.open.iter().map(|name| (name.clone(), self.side(size))));
        let known: f64 = self.grid.iter().flatten().chain(&self.block).map(|&extent| extent as f64).product();
        let blocks = ((size as f64 / known) as i64).min(self.most_blocks);
        let grid = self.grid.map(|extent| extent.unwrap_or_else(|| root(blocks, self.unknown_axes())));
        Shape { grid, block: self.block, inputs, registers: self.registers }
    }

    /// Admits the launches for problems of at least `size` items.
    pub fn guard(&self, size: i64) -> Guard {
        let from_grid = self.open.is_empty() && self.grid.contains(&None);
        Guard {
            parameters: self.open.iter().cloned().collect(),
            product: self.side(size).saturating_pow(self.open.len() as u32),
            blocks: if from_grid { self.shape(size).blocks() as i64 } else { 0 },
        }
    }
}

fn root(value: i64, degree: usize) -> i64 {
    ((value as f64).powf(1.0 / degree.max(1) as f64).round() as i64).max(1)
}
