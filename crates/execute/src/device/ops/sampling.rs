//! Reads of textures, and reads and writes of surfaces.

use super::load::Width;
use super::{Step, rare};
use crate::device::Texture;
use crate::device::fault::{FaultKind, Stop};
use crate::device::registers::{Output, Source, active, lanes};
use crate::device::run::{Context, Space};
use crate::device::sass::{Decoded, Decoder};
use crate::device::texture::Tap;

/// How many dimensions, and whether there are layers.
fn shape(name: &str) -> Option<(usize, bool)> {
    let plain = name.trim_start_matches("ARRAY_").trim_end_matches("_ARRAY");
    Some((["1D", "2D", "3D"].iter().position(|known| *known == plain)? + 1, plain != name))
}

/// The handle in a uniform register, or at a word of a constant bank.
fn handle(d: &mut Decoder) -> Decoded<Source> {
    match d.number() {
        Some(bank) => d.number().map(|word| d.bank_word(bank as u8, (word as u32).wrapping_mul(4))),
        None => d.integer().filter(|_| d.number().is_none_or(|offset| offset == 0)),
    }
}

fn object(context: &Context, handle: Source, lane: usize) -> Result<Texture, Stop> {
    let handle = handle.at(context.registers, lane);
    let missing = || {
        Stop::fault(
            FaultKind::IllegalAddress,
            lane,
            format!("{handle:#x} is not a texture or surface object"),
        )
    };
    context.kernel.device.textures.get(handle).copied().ok_or_else(missing)
}

pub(super) fn texture(d: &mut Decoder) -> Decoded<Step> {
    d.ignore(&["LZ", "NODEP", "T", "P"]);
    let (fetches, scattered, by_register, has_level) =
        (d.mnemonic == "TLD", d.has("SCR"), d.has("B"), d.has("LL"));
    let (later, mut results) = (d.destinations(2)?, d.destinations(2)?);
    results.extend(later);
    // The layer and coordinates, then the handle and level, are shared between two runs of registers.
    let mut runs = vec![d.words(4)?];
    if d.peek().starts_with('R') {
        runs.push(d.words(4)?);
    }
    let bound = if by_register { None } else { Some(handle(d)?) };
    let (dimensions, layered) = shape(d.word()?)?;
    let (channels, places) = (d.number().unwrap_or(15), dimensions + usize::from(layered));
    let count = places + usize::from(by_register) + usize::from(has_level);
    let arguments = [
        &runs[0][..if scattered { count.div_ceil(2) } else { places }],
        runs.get(1).map_or(&[], Vec::as_slice),
    ]
    .concat();
    let (handle, arguments) = (bound.or(arguments.get(places).copied())?, arguments.get(..places)?.to_vec());
    rare(move |context, mask| {
        let mut texels = [[0; 4]; 32];
        for lane in active(mask) {
            let texture = object(context, handle, lane)?;
            let only = |index: Option<u32>| [(index, 1.0), (None, 0.0)];
            let taps = [0, 1, 2].map(|axis| {
                let argument = |number: usize| arguments[number].at(context.registers, lane);
                match axis {
                    2 if layered => only(Some(argument(0).min(texture.size[2].max(1) - 1))),
                    _ if axis >= dimensions => only(Some(0)),
                    _ if fetches => only(
                        Some(argument(axis + usize::from(layered)))
                            .filter(|&index| index < texture.size[axis].max(1)),
                    ),
                    _ => texture.taps(axis, f32::from_bits(argument(axis + usize::from(layered)))),
                }
            });
            texels[lane] = blend(context, lane, &texture, taps)?;
        }
        for (result, channel) in results.iter().zip((0..4).filter(|channel| channels >> channel & 1 != 0)) {
            result.write(context.registers, mask, lanes(|lane| texels[lane][channel]));
        }
        Ok(())
    })
}

fn blend(
    context: &mut Context,
    lane: usize,
    texture: &Texture,
    taps: [[Tap; 2]; 3],
) -> Result<[u32; 4], Stop> {
    let mut sum = [0f32; 4];
    for corner in 0..8 {
        let [(x, across), (y, down), (z, deep)] = [0, 1, 2].map(|axis| taps[axis][corner >> axis & 1]);
        let weight = across * down * deep;
        let texel = match (x, y, z) {
            _ if weight == 0.0 => continue,
            (Some(x), Some(y), Some(z)) => {
                let bytes = &mut [0; 16][..texture.texel_bytes()];
                context.read_bytes(
                    Space::Global,
                    lane,
                    texture.address_of(u64::from(x) * bytes.len() as u64, y, z),
                    bytes,
                )?;
                texture.channels(bytes)
            }
            _ => texture.border.map(f32::to_bits),
        };
        if weight == 1.0 {
            return Ok(texel);
        }
        sum = [0, 1, 2, 3].map(|channel| weight.mul_add(f32::from_bits(texel[channel]), sum[channel]));
    }
    Ok(sum.map(f32::to_bits))
}

pub(super) fn surface(d: &mut Decoder) -> Decoded<Step> {
    d.ignore(&["STRONG", "SM", "GPU", "SYS", "CTA"]);
    let ((dimensions, layered), width) =
        (d.modifier(shape).filter(|_| d.has("D") && d.has("BA"))?, Width::decode(d));
    let (traps, ignores, loads) = (d.has("TRAP"), d.has("IGN"), d.mnemonic == "SULD");
    let results = if loads { d.destinations(width.words())? } else { Vec::new() };
    let (position, _) = d.bracketed(3)?;
    let (values, handle) = (if loads { Vec::new() } else { d.words(width.words())? }, handle(d)?);
    rare(move |context, mask| {
        let mut loaded = [[0u32; 8]; 32];
        for lane in active(mask) {
            let surface = object(context, handle, lane)?;
            let word = |number: usize| i64::from(position[number].at(context.registers, lane) as i32);
            let wanted = [
                word(0),
                if dimensions > 1 { word(1) } else { 0 },
                if layered {
                    word(dimensions)
                } else if dimensions > 2 {
                    word(2)
                } else {
                    0
                },
            ];
            let [columns, rows, layers] = surface.size.map(|size| i64::from(size.max(1)));
            let last =
                [columns * surface.texel_bytes() as i64 - i64::from(width.bytes), rows - 1, layers - 1];
            let [x, y, z] = [0, 1, 2].map(|axis| wanted[axis].min(last[axis]).max(0));
            if [x, y, z] != wanted && traps {
                return Err(Stop::fault(
                    FaultKind::IllegalAddress,
                    lane,
                    format!("{wanted:?} is outside the surface"),
                ));
            }
            let (address, words) = (surface.address_of(x as u64, y as u32, z as u32), &mut loaded[lane]);
            words.iter_mut().zip(&values).for_each(|(word, value)| *word = value.at(context.registers, lane));
            let bytes = &mut bytemuck::cast_slice_mut(words)[..width.bytes as usize];
            match loads {
                _ if [x, y, z] != wanted && ignores => {}
                true => context.read_bytes(Space::Global, lane, address, bytes)?,
                false => context.write_bytes(Space::Global, lane, address, bytes, None)?,
            }
        }
        for (word, result) in results.iter().enumerate() {
            result.write(context.registers, mask, lanes(|lane| width.extend(loaded[lane][word])));
        }
        Ok(())
    })
}
