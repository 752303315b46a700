//! Special registers, sleeping, traps and the cluster's barrier.

use super::{Step, copy, nothing, rare};
use crate::device::fault::{FaultKind, Stop};
use crate::device::memory::{LOCAL_WINDOW, SHARED_WINDOW};
use crate::device::registers::{Destination, Lanes, Output, RowNumber, Source, first, lanes};
use crate::device::run::Context;
use crate::device::sass::{Decoded, Decoder};

/// The longest sleep, in nanoseconds.
const LONGEST_SLEEP: u32 = 1_000_000;

pub(super) fn register(d: &mut Decoder) -> Decoded<Step> {
    let wide = d.mnemonic.starts_with('C') && !d.has("32");
    let (result, name) = (d.result(wide)?, d.word()?);
    let axis = ["X", "Y", "Z"].iter().position(|axis| name.ends_with(axis)).unwrap_or(0);
    let read: fn(&Context, usize) -> Lanes = match name.strip_prefix("SR_").unwrap_or(name) {
        // Code multiplies the cluster's size by the distance between copies of bank 0, of which there is one.
        "SRZ" | "CgaSize" => return copy(vec![result.low, result.high], vec![Source::ZERO; 2]),
        name @ ("CLOCKLO" | "CLOCKHI" | "GLOBALTIMERLO" | "GLOBALTIMERHI") => {
            let shift = if name.ends_with("HI") { 32 } else { 0 };
            return rare(move |context, mask| {
                context.log.read_timer = true;
                result.write(context.registers, mask, [context.private.clock >> shift; 32]);
                Ok(())
            });
        }
        "TID.X" | "TID.Y" | "TID.Z" => {
            |context, axis| context.kernel.thread_indices[context.private.number as usize][axis]
        }
        "CTAID.X" | "CTAID.Y" | "CTAID.Z" => |context, axis| [context.block().position[axis]; 32],
        "LANEID" => |_, _| lanes(|lane| lane as u32),
        "EQMASK" => |_, _| lanes(|lane| 1 << lane),
        "LTMASK" => |_, _| lanes(|lane| !(!0 << lane)),
        "LEMASK" => |_, _| lanes(|lane| !(!1 << lane)),
        "GTMASK" => |_, _| lanes(|lane| !1 << lane),
        "GEMASK" => |_, _| lanes(|lane| !0 << lane),
        "CgaCtaId" => |context, _| [context.rank as u32; 32],
        "SWINHI" => |_, _| [(SHARED_WINDOW >> 32) as u32; 32],
        "LWINHI" => |_, _| [(LOCAL_WINDOW >> 32) as u32; 32],
        "SMEMSZ" => |context, _| [context.kernel.shared_bytes; 32],
        // Debug code compares its stack pointer with this. Each access is checked instead.
        "LMEMHIOFF" => |_, _| [0; 32],
        "VIRTID" => |context, _| lanes(|lane| context.private.number << 8 | lane as u32),
        "VIRTCFG" => |_, _| [64 << 8 | 32; 32],
        "VIRTUALSMID" => {
            |context, _| [(context.block().number % u64::from(context.kernel.device.sm_count)) as u32; 32]
        }
        _ => return None,
    };
    (!wide).then_some(effect!(|context, mask| {
        let values = read(context, axis);
        result.low.write(context.registers, mask, values);
        Ok(())
    }))
}

pub(super) fn decode(d: &mut Decoder) -> Decoded<Step> {
    let name = d.mnemonic;
    match name {
        "B2R" => {
            let (result, flag) = (d.destination().filter(|_| d.has("RESULT"))?, d.optional_flag());
            rare(move |context, mask| {
                let value = context.block().barriers.result(context.private.number);
                result.write(context.registers, mask, [value; 32]);
                flag.set(context.registers, mask, if value != 0 { !0 } else { 0 });
                Ok(())
            })
        }
        "RPCMOV" if d.has("32") => {
            let spare = |d: &mut Decoder| {
                let half = ["Rpc.LO", "Rpc.HI"].iter().position(|name| *name == d.peek())?;
                d.word().map(|_| RowNumber::SPARE[half])
            };
            let to = spare(d).map(|row| Destination::new(row, false)).or_else(|| d.destination())?;
            copy(vec![to], vec![spare(d).map(Source::new).or_else(|| d.integer())?])
        }
        // Every warp has all the registers that its code names, so a request for more is granted.
        "USETMAXREG" => {
            let flag = d.optional_flag();
            d.ignore_rest();
            Some(Step::Compute(Box::new(move |registers, mask| flag.set(registers, mask, !0))))
        }
        "NANOSLEEP" => {
            d.ignore(&["WARP", "SYNCS", "RAND"]);
            let time = d.integer()?;
            rare(move |context, mask| {
                context.sleep(time.at(context.registers, first(mask)).min(LONGEST_SLEEP));
                Ok(())
            })
        }
        "BPT" if d.has("TRAP") => {
            d.ignore_rest();
            rare(|_, mask| Err(Stop::fault(FaultKind::Trap, first(mask), "the thread trapped")))
        }
        "BPT" if d.has("DRAIN") => nothing(d),
        "UCGABAR_ARV" => rare(|context, _| {
            context.commons.arrive(context.rank, context.private.number);
            Ok(())
        }),
        "UCGABAR_WAIT" => {
            rare(
                |context, _| {
                    if context.block().has_arrived(context.private.number) { Err(Stop::Wait) } else { Ok(()) }
                },
            )
        }
        _ => None,
    }
}
