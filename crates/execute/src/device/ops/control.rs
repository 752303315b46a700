//! The instructions that move lanes apart and together. The warp itself carries them out.

use super::{Step, copy, nothing};
use crate::device::registers::{Condition, Destination, Source, WideSource};
use crate::device::sass::{Decoded, Decoder, INSTRUCTION_BYTES};
use crate::device::system::Frame;

pub(in crate::device) enum Control {
    Branch(Branch),
    /// To an address in registers.
    Jump(Box<Target>),
    Exit(Condition),
    /// `BSSY`: adds the lanes to a convergence barrier.
    Enlist(usize, Condition),
    /// `BSYNC`: waits for the lanes of a convergence barrier. If it is firm, even for those that yield.
    Reconverge {
        barrier: usize,
        firm: bool,
    },
    /// `BREAK`: takes the lanes out of one.
    Leave(usize, Condition),
    Save {
        barrier: usize,
        to: Destination,
        clears: bool,
    },
    Restore(usize, Source),
    WarpSync(WarpSync),
    Yield,
    Barrier(Barrier),
    Unsupported,
}

pub(in crate::device) struct Branch {
    pub target: u32,
    pub condition: Condition,
    /// All lanes go if any would.
    pub together: bool,
    /// It is taken only if these lanes are all here, or else only if they are not.
    pub converged: Option<(Source, bool)>,
}

pub(in crate::device) struct Target {
    pub register: WideSource,
    pub offset: u32,
    pub condition: Condition,
    /// If it may call one of the system's functions.
    pub frame: Option<Frame>,
}

pub(in crate::device) struct WarpSync {
    pub members: Source,
    /// Lanes that name different members go on separately.
    pub exclusive: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(in crate::device) enum Reduction {
    Count,
    All,
    Any,
}

pub(in crate::device) struct Barrier {
    pub id: Source,
    /// 0 is the whole block.
    pub threads: Source,
    /// Both are in one register, with the count above the lowest four bits.
    pub packed: bool,
    pub waits: bool,
    pub reduction: Option<(Reduction, Condition)>,
}

pub(super) fn decode(d: &mut Decoder) -> Decoded<Step> {
    d.ignore(&["NOINC", "NODEC", "U"]);
    let firm = d.has("RECONVERGENT") || d.has("RELIABLE");
    let condition = d.condition().unwrap_or(Condition::TRUE);
    let name = d.mnemonic;
    Some(Step::Control(match name {
        "EXIT" => {
            d.ignore(&["KEEPREFCOUNT", "PREEMPTED", "NO_ATEXIT"]);
            Control::Exit(condition)
        }
        "BSSY" => Control::Enlist(d.barrier().filter(|_| d.number().is_some())?, condition),
        "BSYNC" if condition == Condition::TRUE => Control::Reconverge { barrier: d.barrier()?, firm },
        "BREAK" => Control::Leave(d.barrier()?, condition),
        "BMOV" if d.has("32") => match d.barrier() {
            Some(barrier) => Control::Restore(barrier, d.integer()?),
            None => Control::Save { to: d.destination()?, barrier: d.barrier()?, clears: d.has("CLEAR") },
        },
        "WARPSYNC" if condition == Condition::TRUE => {
            let (members, collective) =
                (if d.has("ALL") { d.constant(!0) } else { d.integer()? }, d.has("COLLECTIVE"));
            if collective {
                d.collective = d.number().map(|_| members);
            }
            Control::WarpSync(WarpSync { members, exclusive: d.has("EXCLUSIVE") || collective })
        }
        "ENDCOLLECTIVE" => {
            d.collective = None;
            return nothing(d);
        }
        "YIELD" => Control::Yield,
        "BAR" => Control::Barrier(barrier(d)?),
        "LEPC" | "ULEPC" => {
            let (to, pc) = (d.destinations(2)?, d.number().map_or(d.pc, |target| target as u32));
            return copy(to, vec![d.constant(pc), Source::ZERO]);
        }
        "BRA" | "JMP" | "BRX" | "BRXU" | "CALL" | "RET" => transfer(d, condition)?,
        _ => return None,
    }))
}

fn transfer(d: &mut Decoder, condition: Condition) -> Decoded<Control> {
    d.ignore(&["REL"]);
    let (absolute, together, wanted) =
        (d.has("ABS"), d.has("ANY"), d.choice(&[("CONV", true), ("DIV", false)]));
    let by_register = !d.peek().starts_with("0x");
    if let Some(wanted) = wanted {
        let converged = Some((if by_register { d.integer()? } else { d.constant(!0) }, wanted));
        return Some(Control::Branch(Branch { target: d.number()? as u32, condition, together, converged }));
    }
    // The system's functions lie beyond any code.
    if !by_register && d.peek().len() <= "0xffffffff".len() {
        return Some(Control::Branch(Branch {
            target: d.number()? as u32,
            condition,
            together,
            converged: None,
        }));
    }
    let register = d.long(absolute)?;
    let base = if d.mnemonic.starts_with("BRX") { d.pc + INSTRUCTION_BYTES } else { 0 };
    let offset = base.wrapping_add(d.number().unwrap_or(0) as u32);
    let frame = (absolute && d.mnemonic == "CALL").then(|| Frame::new(d));
    Some(Control::Jump(Box::new(Target { register, offset, condition, frame })))
}

fn barrier(d: &mut Decoder) -> Decoded<Barrier> {
    d.ignore(&["DEFER_BLOCKING"]);
    let reduction = d.choice(&[("POPC", Reduction::Count), ("AND", Reduction::All), ("OR", Reduction::Any)]);
    let waits = d.choice(&[("SYNC", true), ("RED", true), ("ARV", false)])?;
    let (name, id) = (d.peek(), d.integer()?);
    let packed = name.starts_with('R') && name == d.peek();
    let threads = if d.remaining() > usize::from(reduction.is_some()) { d.integer()? } else { Source::ZERO };
    let reduction = match reduction {
        Some(reduction) => Some((reduction, d.condition()?)),
        None => None,
    };
    Some(Barrier { id, threads, packed, waits, reduction })
}
