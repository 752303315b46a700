//! The TMA unit's copies: of runs of bytes, and of boxes in tensors. Each is done when it is issued.

use warpclock_trace::build::Bulk;

use super::atomic::Atomic;
use super::mbarrier::Arrival;
use super::{Step, rare};
use crate::device::TensorMap;
use crate::device::fault::{FaultKind, Stop};
use crate::device::memory::WINDOW_BITS;
use crate::device::registers::{Source, active, first};
use crate::device::run::{Context, Space};
use crate::device::sass::{Decoded, Decoder};
use crate::device::tensor_map::swizzled;

const PIECE: usize = 16;

#[derive(Clone, Copy, PartialEq)]
enum Direction {
    Load,
    Store,
    /// To the shared memory of another block.
    Across,
    Prefetch,
}

/// One copy, as pieces of 16 bytes.
struct Transfer {
    direction: Direction,
    atomic: Option<Atomic>,
    shared: u32,
    swizzle: u32,
    mbarrier: u32,
    multicast: Option<u16>,
    /// Each piece's address on the other side, and which of its bytes are in bounds.
    pieces: Vec<(u64, std::ops::Range<usize>)>,
    /// What the others read as.
    fill: [u8; PIECE],
}

impl Transfer {
    fn run(self, context: &mut Context, mask: u32) -> Result<(), Stop> {
        let (lane, bytes) = (first(mask), (self.pieces.len() * PIECE) as u32);
        let other = if self.direction == Direction::Across { Space::Shared } else { Space::Global };
        // A multicast goes to the same offsets in each of its ranks.
        let ranks = self
            .multicast
            .map_or(vec![None], |ranks| active(ranks.into()).map(|rank| Some(rank as u32)).collect());
        let at = |address: u32, rank: Option<u32>| {
            rank.map_or(address, |rank| (rank << WINDOW_BITS) + address % (1 << WINDOW_BITS))
        };
        for (offset, (address, inside)) in (0..).step_by(PIECE).zip(&self.pieces) {
            let (shared, mut data) = (swizzled(self.shared.wrapping_add(offset), self.swizzle, 0), self.fill);
            let start = address.wrapping_add(inside.start as u64);
            match self.direction {
                Direction::Prefetch => break,
                Direction::Store => {
                    context.read_bytes(Space::Shared, lane, shared.into(), &mut data)?;
                    context.write_bytes(other, lane, start, &data[inside.clone()], self.atomic)?;
                }
                Direction::Load | Direction::Across => {
                    context.read_bytes(other, lane, start, &mut data[inside.clone()])?;
                    for &rank in &ranks {
                        context.write_bytes(
                            Space::Cluster,
                            lane,
                            at(shared, rank).into(),
                            &data,
                            self.atomic,
                        )?;
                    }
                }
            }
        }
        let signals = matches!(self.direction, Direction::Load | Direction::Across);
        for &rank in ranks.iter().filter(|_| signals) {
            Arrival::completing(bytes).apply(context, lane, at(self.mbarrier, rank))?;
        }
        context.record(|trace, site| {
            let global =
                self.pieces.iter().filter(|(_, inside)| !inside.is_empty() && other == Space::Global);
            let (pieces, mbarrier) =
                (&Vec::from_iter(global.map(|piece| piece.0)), if signals { self.mbarrier } else { 0 });
            trace.bulk(
                site,
                mask,
                Bulk { mbarrier, multicast: self.multicast, bytes, piece_bytes: PIECE as _, pieces },
            );
        });
        Ok(())
    }
}

/// The words of a uniform operand.
fn words<const N: usize>(context: &Context, sources: &[Source]) -> [u32; N] {
    std::array::from_fn(|word| sources.get(word).map_or(0, |source| source.at(context.registers, 0)))
}

fn long([low, high]: [u32; 2]) -> u64 {
    u64::from(high) << 32 | u64::from(low)
}

/// Drops the descriptor that steers the L2.
fn drop_hint(d: &mut Decoder) {
    if d.peek().starts_with("desc[") {
        d.word();
    }
}

fn require(holds: bool, mask: u32, rule: &str) -> Result<(), Stop> {
    holds.then_some(()).ok_or_else(|| Stop::fault(FaultKind::MisalignedAddress, first(mask), rule))
}

pub(super) fn linear(d: &mut Decoder) -> Decoded<Step> {
    let mut side = || d.choice(&[("S", true), ("G", false)]);
    let direction = match (side(), side()) {
        (Some(true), Some(false)) => Direction::Load,
        (Some(false), Some(true)) => Direction::Store,
        (Some(true), Some(true)) => Direction::Across,
        _ => d.has("L2").then_some(Direction::Prefetch)?,
    };
    let (multicast, atomic) =
        (d.has("MULTICAST"), if d.mnemonic == "UBLKRED" { Some(Atomic::decode(d)?.0) } else { None });
    let to = if direction == Direction::Prefetch { Vec::new() } else { d.bracketed(2)?.0 };
    let (from, size) = (d.bracketed(2)?.0, d.integer()?);
    let (near, far) = if direction == Direction::Store { (from, to) } else { (to, from) };
    drop_hint(d);
    rare(move |context, mask| {
        let ([shared, mbarrier], [size]) = (words(context, &near), words(context, &[size]));
        let start = long(words(context, &far[..if direction == Direction::Across { 1 } else { 2 }]));
        require(
            (start | u64::from(shared)).is_multiple_of(16),
            mask,
            "a bulk copy's addresses are not multiples of 16",
        )?;
        let pieces = (0..u64::from(size & 0xffff))
            .map(|piece| (start.wrapping_add(piece * PIECE as u64), 0..PIECE))
            .collect();
        let multicast = multicast.then_some((size >> 16) as u16);
        Transfer { direction, atomic, shared, swizzle: 0, mbarrier, multicast, pieces, fill: [0; PIECE] }
            .run(context, mask)
    })
}

pub(super) fn tensor(d: &mut Decoder) -> Decoded<Step> {
    d.ignore(&["L2"]);
    let rank = d.choice(&[("1D", 1), ("2D", 2), ("3D", 3), ("4D", 4), ("5D", 5)])?;
    // The coordinates follow the shared address and the barrier, where those are needed.
    let (direction, before) = match d.mnemonic {
        "UTMALDG" => (Direction::Load, 2),
        "UTMAPF" => (Direction::Prefetch, 0),
        _ => (Direction::Store, 1),
    };
    let atomic = if d.mnemonic == "UTMAREDG" { Some(Atomic::decode(d)?.0) } else { None };
    let (operands, map) = (d.bracketed(before + rank)?.0, d.bracketed(2)?.0);
    let ranks = if d.has("MULTICAST") { Some(d.integer()?) } else { None };
    drop_hint(d);
    rare(move |context, mask| {
        let (mut bytes, lane) = ([0; 128], first(mask));
        context.read_bytes(Space::Generic, lane, long(words(context, &map)), &mut bytes)?;
        let refuse = |cause| Stop::fault(FaultKind::IllegalInstruction, lane, cause);
        let map = TensorMap::decode(bytes).map_err(refuse)?;
        let pieces = pieces(&map, rank, words(context, &operands[before..])).map_err(refuse)?;
        let [shared, mbarrier] = words(context, &operands[..before]);
        require(shared.is_multiple_of(128), mask, "a tensor copy's shared address is not a multiple of 128")?;
        let element = map.element_bytes() as usize;
        let nan = std::array::from_fn(|byte| if byte % element == element - 1 { 0x7f } else { 0xff });
        let transfer = Transfer {
            direction,
            atomic: atomic.map(|atomic| atomic.on(map.type_name())),
            shared,
            swizzle: map.swizzle,
            mbarrier,
            multicast: ranks.map(|ranks| (ranks.at(context.registers, 0) >> 16) as u16),
            pieces,
            fill: if map.oob_fill == 1 { nan } else { [0; PIECE] },
        };
        transfer.run(context, mask)
    })
}

/// The pieces of the box whose first corner is at `corner`, row by row.
fn pieces(
    map: &TensorMap,
    rank: usize,
    corner: [u32; 5],
) -> Result<Vec<(u64, std::ops::Range<usize>)>, String> {
    let element = i64::from(map.element_bytes());
    let counts = Vec::from_iter(
        (1..rank).map(|axis| u64::from(map.box_dims[axis].div_ceil(map.element_strides[axis]))),
    );
    let (rows, row_bytes) = (counts.iter().product::<u64>(), i64::from(map.box_dims[0]) * element);
    if map.rank as usize != rank || (rows * row_bytes as u64) >> WINDOW_BITS != 0 {
        return Err(format!(
            "the tensor map does not describe a box of {rank} dimensions that fits in shared memory"
        ));
    }
    let mut pieces = Vec::with_capacity(rows as usize * row_bytes as usize / PIECE);
    for mut row in 0..rows {
        let (mut start, mut length) = (map.address, map.dims[0] as i64 * element);
        for (axis, count) in (1..).zip(&counts) {
            let index =
                i64::from(corner[axis] as i32) + (row % count) as i64 * i64::from(map.element_strides[axis]);
            length *= i64::from((index as u64) < map.dims[axis]);
            start = start.wrapping_add((index as u64).wrapping_mul(map.strides[axis - 1]));
            row /= count;
        }
        pieces.extend((0..row_bytes).step_by(PIECE).map(|byte| {
            let byte = byte + i64::from(corner[0] as i32) * element;
            let within = |edge: i64| (edge - byte).clamp(0, PIECE as i64) as usize;
            (start.wrapping_add_signed(byte), within(0)..within(length))
        }));
    }
    Ok(pieces)
}
