//! A warp's matrix products, and the instructions that move their fragments.
//!
//! Lane l holds part of row l / 4 of each 8-row tile: the l % 4-th word of its 16 bytes.

use super::Step;
use super::convert::Number;
use super::packed::Integer;
use crate::device::number::{Format, Rounding};
use crate::device::registers::{Destination, Input, Lanes, Output, Registers, Source, lanes};
use crate::device::run::{Intent, Places};
use crate::device::sass::{Decoded, Decoder};

/// The values of an 8 x 8 tile of sums, by row.
pub(super) type Tile = [[f64; 8]; 8];

/// A matrix that is spread over a warp's registers.
pub(super) struct Fragment {
    pub words: Vec<Source>,
    pub number: Number,
    pub negated: bool,
}

impl Fragment {
    pub fn decode(d: &mut Decoder, number: Number, elements: usize) -> Decoded<Self> {
        let count = (elements * number.bits() as usize / 1024).max(1);
        let (words, negated, _) = d.vector(count).filter(|found| ["", "ROW", "COL"].contains(&found.2))?;
        Some(Self { words, number, negated })
    }

    /// Each lane's `index`-th element.
    #[inline(always)]
    fn element(&self, registers: &Registers, index: usize) -> Lanes<f64> {
        let (bit, wide) = (index * self.number.bits() as usize, self.number == Number::Double);
        let low = self.words[bit / 32].read(registers);
        let high = if wide { self.words[bit / 32 + 1].read(registers) } else { [0; 32] };
        let values = self
            .number
            .values(&lanes(|lane| u64::from(high[lane]) << 32 | u64::from(low[lane] >> (bit % 32))));
        if self.negated { lanes(|lane| -values[lane]) } else { values }
    }

    /// Reads a factor with `groups` groups of 8 rows, as `columns[k * groups + group][row]`.
    #[inline(always)]
    pub fn columns(&self, registers: &Registers, groups: usize, columns: &mut [[f64; 8]]) {
        let per_word = (32 / self.number.bits() as usize).max(1);
        for index in 0..columns.len() / 4 {
            let (word, values) = (index / per_word, self.element(registers, index));
            for quarter in 0..4 {
                let k = (word / groups * 4 + quarter) * per_word + index % per_word;
                columns[k * groups + word % groups] = std::array::from_fn(|row| values[4 * row + quarter]);
            }
        }
    }
}

/// The sums of a product, tile by tile: each lane has two neighbours in a row.
pub(super) struct Sums {
    pub results: Vec<Destination>,
    pub start: Fragment,
    pub saturates: bool,
}

impl Sums {
    #[inline(always)]
    pub fn read(&self, registers: &Registers, tile: usize) -> Tile {
        let pair = [self.start.element(registers, 2 * tile), self.start.element(registers, 2 * tile + 1)];
        std::array::from_fn(|row| std::array::from_fn(|column| pair[column % 2][4 * row + column / 2]))
    }

    #[inline(always)]
    pub fn write(&self, registers: &mut Registers, mask: u32, tile: usize, sums: &Tile) {
        let (mut word, bits) = ([0; 32], self.start.number.bits() as usize);
        for side in 0..2 {
            let values = lanes(|lane| sums[lane / 4][lane % 4 * 2 + side]);
            let (results, shift) = (&self.results[(2 * tile + side) * bits / 32..], side * bits % 32);
            match self.start.number {
                Number::Double => {
                    results[1].write(registers, mask, lanes(|lane| (values[lane].to_bits() >> 32) as u32));
                    word = lanes(|lane| values[lane].to_bits() as u32);
                }
                Number::Integer(_) if self.saturates => word = lanes(|lane| values[lane] as i32 as u32),
                Number::Integer(_) => word = lanes(|lane| values[lane] as i64 as u32),
                Number::Float(format) => {
                    let kept = if shift == 0 { 0 } else { !0 };
                    word = lanes(
                        #[inline(always)]
                        |lane| {
                            word[lane] & kept | format.narrow(values[lane], Rounding::Nearest, false) << shift
                        },
                    );
                }
            }
            results[0].write(registers, mask, word);
        }
    }
}

/// Adds the product of `a`'s rows and `b`'s columns, given as one entry for each k.
#[inline(always)]
pub(super) fn accumulate<'a>(
    sums: &mut Tile,
    a: impl Iterator<Item = &'a [f64; 8]>,
    b: impl Iterator<Item = &'a [f64; 8]>,
) {
    for (a, b) in a.zip(b) {
        for row in 0..8 {
            for column in 0..8 {
                sums[row][column] = a[row].mul_add(b[column], sums[row][column]);
            }
        }
    }
}

/// The types of the sums, of A and of B.
pub(super) fn types(d: &mut Decoder) -> Decoded<[Number; 3]> {
    let (sums, default) = match d.mnemonic.as_bytes()[0] {
        b'D' => (Number::Double, Number::Double),
        b'B' => (
            Number::Integer(Integer::S32),
            (d.has("AND") && d.has("POPC")).then_some(Number::Integer(Integer { bits: 1, signed: false }))?,
        ),
        b'I' => (Number::Integer(Integer::S32), Number::Integer(Integer { bits: 8, signed: true })),
        _ => (
            d.choice(&[("F32", Number::F32), ("F16", Number::Float(Format::F16))])?,
            Number::Float(Format::F16),
        ),
    };
    let a = d.modifier(Number::named).unwrap_or(default);
    let b = d.modifier(Number::named).unwrap_or(a);
    (a.bits() == b.bits() && (a.bits() == 64) == (sums == Number::Double)).then_some([sums, a, b])
}

pub(super) fn multiply(d: &mut Decoder) -> Decoded<Step> {
    let (groups, depth) = d.modifier(|name| {
        let shapes = [("168", 2), ("16x8x", 2), ("88", 1), ("8x8x", 1)];
        let (depth, groups) =
            shapes.iter().find_map(|&(start, groups)| Some((name.strip_prefix(start)?, groups)))?;
        Some((
            groups,
            depth
                .parse()
                .ok()
                .filter(|depth: &usize| depth.is_power_of_two() && (4..=256).contains(depth))?,
        ))
    })?;
    let ([sum, a, b], saturates) =
        (types(d).filter(|types| types[1].bits() as usize * depth >= 128)?, d.has("SAT"));
    let results = d.destinations(groups * sum.bits() as usize / 16)?;
    let (a, b) = (Fragment::decode(d, a, 8 * groups * depth)?, Fragment::decode(d, b, 8 * depth)?);
    let sums = Sums { results, start: Fragment::decode(d, sum, 64 * groups)?, saturates };
    Some(compute!(|registers, mask| {
        let mut factors = smallvec::SmallVec::<[_; 96]>::from_elem([0.0; 8], (groups + 1) * depth);
        let (left, right) = factors.split_at_mut(groups * depth);
        a.columns(registers, groups, left);
        b.columns(registers, 1, right);
        let mut tiles = [sums.read(registers, 0), sums.read(registers, groups - 1)];
        for (group, tile) in tiles[..groups].iter_mut().enumerate() {
            accumulate(tile, left[group..].iter().step_by(groups), right.iter());
            sums.write(registers, mask, group, tile);
        }
    }))
}

/// An 8 x 8 matrix of 16-bit elements, transposed.
#[inline(always)]
fn transposed(words: Lanes) -> Lanes {
    let element = |row: usize, column: usize| words[4 * row + column / 2] >> (16 * (column % 2)) & 0xffff;
    lanes(|lane| element(lane % 4 * 2, lane / 4) | element(lane % 4 * 2 + 1, lane / 4) << 16)
}

/// `LDSM` and `STSM`, in which each eight lanes give the rows of one matrix, and `MOVM`.
pub(super) fn transfer(d: &mut Decoder) -> Decoded<Step> {
    let transposes = d.choice(&[("M88", false), ("MT88", true)]).filter(|_| d.has("16"))?;
    let arrange = move |words| if transposes { transposed(words) } else { words };
    if d.mnemonic == "MOVM" {
        let (result, source) = (d.destination()?, d.integer()?);
        return Some(compute!(|registers, mask| {
            let words = arrange(source.read(registers));
            result.write(registers, mask, words);
        }));
    }
    let (count, loads) = (d.choice(&[("2", 2), ("4", 4)]).unwrap_or(1), d.mnemonic == "LDSM");
    let results = if loads { d.destinations(count)? } else { Vec::new() };
    let (address, values) = (d.address(false)?, if loads { Vec::new() } else { d.words(count)? });
    let (rows, intent) =
        (u32::MAX >> (32 - 8 * count), if loads { Intent::Read } else { Intent::Write(None) });
    Some(effect!(|context, mask| {
        let addresses = address.read(context.registers);
        let mut places = Places::NONE;
        context.locate_shared(&mut places, &addresses, rows, 16, intent)?;
        context.record_access(mask, &addresses);
        for (matrix, result) in results.iter().enumerate() {
            let words =
                bytemuck::cast(std::array::from_fn::<[u32; 4], 8, _>(|row| places.get(8 * matrix + row, 0)));
            result.write(context.registers, mask, arrange(words));
        }
        for (matrix, value) in values.iter().enumerate() {
            let words: [[u8; 16]; 8] = bytemuck::cast(arrange(value.read(context.registers)));
            words.iter().enumerate().for_each(|(row, bytes)| places.set(8 * matrix + row, 0, *bytes));
        }
        Ok(())
    }))
}
