//! `wgmma`. Each of a warpgroup's four warps works out its own 16 rows when it issues the instruction.

use super::convert::Number;
use super::matrix::{Fragment, Sums, accumulate, types};
use super::{Step, nothing, rare};
use crate::device::address::Addresses;
use crate::device::fault::Stop;
use crate::device::registers::{Condition, Source, lanes};
use crate::device::run::{Context, Intent, Places};
use crate::device::sass::{Decoded, Decoder};
use crate::device::tensor_map::swizzled;

/// A factor has this many bytes along k.
const DEPTH_BYTES: usize = 32;

/// A factor in shared memory.
#[derive(Clone, Copy)]
struct Shared {
    descriptor: [Source; 2],
    number: Number,
    /// Whether neighbours in memory are neighbours along m or n, rather than along k.
    transposed: bool,
    negated: bool,
}

impl Shared {
    /// Reads eight rows from `first` on, as one entry for each k.
    #[inline(always)]
    fn columns(self, context: &mut Context, first: u32, columns: &mut [[f64; 8]]) -> Result<(), Stop> {
        let [low, high] = self.descriptor.map(|word| word.at(context.registers, 0));
        let (start, leading, stride) = ((low & 0x3fff) << 4, (low >> 16 & 0x3fff) << 4, (high & 0x3fff) << 4);
        let (swizzle, first_row) = ((4 - (high >> 30)) % 4, high >> 17 & 7);
        let (pitch, size) = (16 << swizzle, self.number.bits() / 8);
        // The rows are 16 pieces of 16 bytes: two for each row, or if transposed one for each k.
        let offset = |piece: u32| match (self.transposed, swizzle) {
            (false, 0) => first / 8 * stride + piece % 8 * pitch + piece / 8 * leading,
            (false, _) => first / 8 * stride + piece % 8 * pitch + piece / 8 * 16,
            (true, 0) => first / 8 * stride + piece % 8 * pitch + piece / 8 * leading,
            (true, _) => {
                (2 * first / pitch) * leading + 2 * first % pitch + piece % 8 * pitch + piece / 8 * stride
            }
        };
        let addresses = lanes(|piece| swizzled(start + offset(piece as u32), swizzle, first_row));
        let mut places = Places::NONE;
        context.locate_shared(&mut places, &Addresses::short(addresses), 0xffff, 16, Intent::Read)?;
        let pieces: [[u32; 4]; 16] = std::array::from_fn(|piece| places.get(piece, 0));
        for (four, columns) in columns.as_chunks_mut::<4>().0.iter_mut().enumerate() {
            let bits = |lane: usize| {
                let (k, row) = (4 * four + lane / 8, lane % 8);
                let byte = k * size as usize;
                let (piece, byte) =
                    if self.transposed { (k, 2 * row) } else { (byte / 16 * 8 + row, byte % 16) };
                u64::from(pieces[piece % 16][byte / 4] >> (8 * (byte % 4)))
            };
            let values = self.number.values(&lanes(bits));
            *columns = bytemuck::cast(if self.negated { lanes(|lane| -values[lane]) } else { values });
        }
        Ok(())
    }
}

pub(super) fn multiply(d: &mut Decoder) -> Decoded<Step> {
    let (width, depth) = d.modifier(|name| {
        let (width, depth) = name.strip_prefix("64x")?.split_once('x')?;
        width
            .parse::<usize>()
            .ok()
            .filter(|width| width % 8 == 0 && (8..=256).contains(width))
            .zip(depth.parse::<usize>().ok())
    })?;
    let ([sum, a, b], saturates) = (
        types(d)
            .filter(|types| types[1].bits() >= 8 && DEPTH_BYTES * 8 / types[1].bits() as usize == depth)?,
        d.has("SAT"),
    );
    let results = d.destinations(width * sum.bits() as usize / 64)?;
    let held = if d.peek().starts_with("gdesc") { None } else { Some(Fragment::decode(d, a, 16 * depth)?) };
    let (descriptors, flags) = d.bracketed(4)?;
    let factor = |at: usize, number, name: &str| Shared {
        descriptor: [descriptors[at], descriptors[at + 1]],
        number,
        transposed: flags.contains(&format!(".tnsp{name}")),
        negated: flags.contains(&format!(".neg{name}")),
    };
    let (a, b) = (factor(0, a, "A"), factor(2, b, "B"));
    let sums = Sums { results, start: Fragment::decode(d, sum, 16 * width)?, saturates };
    let adds = d.condition().unwrap_or(Condition::TRUE);
    if d.peek() == "gsb0" {
        d.word();
    }
    // An empty group is closed by a product that goes nowhere.
    let tiles = if sums.results[0].is_none() { 0 } else { width / 8 };
    Some(effect!(|context, mask| {
        let (mut left, mut right, mut own) = ([[0.0; 8]; 64], [[0.0; 8]; 32], [[0.0; 8]; 32]);
        for group in (0..2).filter(|_| held.is_none() && tiles > 0) {
            a.columns(context, context.private.number % 4 * 16 + 8 * group as u32, &mut own[..depth])?;
            (0..depth).for_each(|k| left[2 * k + group] = own[k]);
        }
        if let Some(held) = &held {
            held.columns(context.registers, 2, &mut left[..2 * depth]);
        }
        for column in 0..tiles {
            b.columns(context, 8 * column as u32, &mut right[..depth])?;
            for group in 0..2 {
                let tile = 2 * column + group;
                let mut values = if adds.mask(context.registers) != 0 {
                    sums.read(context.registers, tile)
                } else {
                    [[0.0; 8]; 8]
                };
                accumulate(&mut values, left[group..].iter().step_by(2), right[..depth].iter());
                sums.write(context.registers, mask, tile, &values);
            }
        }
        let warp = context.private.number;
        context.block_mut().barriers.issue_product(warp);
        Ok(())
    }))
}

/// A wait for products lasts until the other three warps have done theirs, and so have read the factors.
pub(super) fn synchronise(d: &mut Decoder) -> Decoded<Step> {
    if !d.has("DEPBAR") {
        return nothing(d);
    }
    d.ignore_rest();
    rare(|context, _| {
        if context.block().barriers.products_done(context.private.number) { Ok(()) } else { Err(Stop::Wait) }
    })
}
