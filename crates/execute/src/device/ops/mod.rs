//! What each opcode does, written once for all generations.
//!
//! An opcode's decoder takes its modifiers and operands, and returns a closure over them. So nothing is
//! parsed or looked up while a kernel runs.

/// A step that only touches registers.
macro_rules! compute {
    (|$registers:ident, $mask:ident| $body:expr) => {
        $crate::device::ops::Step::Compute($crate::device::ops::vectorised(
            #[inline(always)]
            move |$registers: &mut $crate::device::registers::Registers, $mask: u32| $body,
        ))
    };
}

/// A step that reaches beyond them, and so may fail or wait.
macro_rules! effect {
    (|$context:ident, $mask:ident| $body:expr) => {
        $crate::device::ops::Step::Effect($crate::device::ops::vectorised_effect(
            #[inline(always)]
            move |$context: &mut $crate::device::run::Context, $mask: u32| $body,
        ))
    };
}

mod atomic;
mod bits;
mod bulk;
mod compare;
mod control;
mod convert;
mod exchange;
mod float;
mod half;
mod integer;
mod load;
mod matrix;
mod mbarrier;
mod packed;
mod sampling;
mod special;
mod warpgroup;

pub(super) use atomic::Atomic;
pub(super) use control::{Barrier, Branch, Control, Reduction, Target, WarpSync};

use super::fault::Stop;
use super::registers::{Destination, Input, Output, Registers, Source, lanes};
use super::run::Context;
use super::sass::{Decoded, Decoder};

type Compute = Box<dyn Fn(&mut Registers, u32) + Send + Sync>;
type Effect = Box<dyn Fn(&mut Context, u32) -> Result<(), Stop> + Send + Sync>;

/// What an instruction does for the lanes of a mask, which is never empty.
pub(super) enum Step {
    Compute(Compute),
    /// Lanes read each other's values. With what each must offer first, if they are on different paths.
    Exchange(Compute, Box<Compute>),
    /// It records itself in the trace, since only it knows its addresses.
    Effect(Effect),
    Control(Control),
}

// A closure takes the target features of the function that makes it, so the choice is made once, here.
#[multiversion::multiversion(targets(
    "x86_64+avx512f+avx512bw+avx512dq+avx512vl+avx512cd+bmi1+bmi2+lzcnt+popcnt",
    "x86_64+avx2+fma+bmi1+bmi2+lzcnt+popcnt"
))]
#[allow(clippy::redundant_closure)]
fn vectorised<F: Fn(&mut Registers, u32) + Send + Sync + 'static>(step: F) -> Compute {
    Box::new(move |registers, mask| step(registers, mask))
}

#[multiversion::multiversion(targets(
    "x86_64+avx512f+avx512bw+avx512dq+avx512vl+avx512cd+bmi1+bmi2+lzcnt+popcnt",
    "x86_64+avx2+fma+bmi1+bmi2+lzcnt+popcnt"
))]
#[allow(clippy::redundant_closure)]
fn vectorised_effect<F: Fn(&mut Context, u32) -> Result<(), Stop> + Send + Sync + 'static>(
    step: F,
) -> Effect {
    Box::new(move |context, mask| step(context, mask))
}

/// The same as `effect!`, for what is too rare to be worth compiling for each instruction set.
fn rare(step: impl Fn(&mut Context, u32) -> Result<(), Stop> + Send + Sync + 'static) -> Decoded<Step> {
    Some(Step::Effect(Box::new(step)))
}

/// Applies a function to three operands, lane by lane.
fn ternary<D: Output, A: Input, B: Input, C: Input>(
    (d, a, b, c): (D, A, B, C),
    function: impl Fn(A::Value, B::Value, C::Value) -> D::Value + Send + Sync + 'static,
) -> Decoded<Step> {
    Some(compute!(|registers, mask| {
        let (a, b, c) = (a.read(registers), b.read(registers), c.read(registers));
        let values = lanes(
            #[inline(always)]
            |lane| function(a[lane], b[lane], c[lane]),
        );
        d.write(registers, mask, values);
    }))
}

/// Stands for an operand that an operation does not have.
impl Input for () {
    type Value = ();

    #[inline(always)]
    fn read(self, _: &Registers) -> [(); 32] {
        [(); 32]
    }
}

fn binary<D: Output, A: Input, B: Input>(
    (d, a, b): (D, A, B),
    function: impl Fn(A::Value, B::Value) -> D::Value + Send + Sync + 'static,
) -> Decoded<Step> {
    ternary(
        (d, a, b, ()),
        #[inline(always)]
        move |a, b, ()| function(a, b),
    )
}

fn unary<D: Output, A: Input>(
    (d, a): (D, A),
    function: impl Fn(A::Value) -> D::Value + Send + Sync + 'static,
) -> Decoded<Step> {
    ternary(
        (d, a, (), ()),
        #[inline(always)]
        move |a, (), ()| function(a),
    )
}

/// Copies words.
fn copy(to: Vec<Destination>, from: Vec<Source>) -> Decoded<Step> {
    match (&to[..], &from[..]) {
        (&[d], &[a]) => unary((d, a), |a| a),
        _ => Some(compute!(|registers, mask| for (d, a) in to.iter().zip(&from) {
            let values = a.read(registers);
            d.write(registers, mask, values);
        })),
    }
}

pub(super) fn decode(d: &mut Decoder) -> Decoded<Step> {
    match d.mnemonic {
        "LDG" | "LDS" | "LDL" | "LD" => load::load(d),
        "STG" | "STS" | "STL" | "ST" => load::store(d),
        "LDC" | "LDCU" | "ULDC" => load::constant(d),
        "LDGSTS" => load::copy_to_shared(d),
        "QSPC" => load::query_space(d),
        "ATOM" | "ATOMG" | "ATOMS" | "RED" | "REDG" => atomic::decode(d),
        "SYNCS" | "ARRIVES" | "STAS" | "REDAS" => mbarrier::decode(d),
        "UBLKCP" | "UBLKRED" | "UBLKPF" => bulk::linear(d),
        "UTMALDG" | "UTMASTG" | "UTMAREDG" | "UTMAPF" => bulk::tensor(d),
        "TEX" | "TLD" => sampling::texture(d),
        "SULD" | "SUST" => sampling::surface(d),
        "HMMA" | "IMMA" | "DMMA" | "QMMA" | "BMMA" => matrix::multiply(d),
        "LDSM" | "STSM" | "MOVM" => matrix::transfer(d),
        "HGMMA" | "IGMMA" | "QGMMA" => warpgroup::multiply(d),
        "WARPGROUP" => warpgroup::synchronise(d),
        "SHFL" | "VOTE" | "VOTEU" | "MATCH" | "REDUX" | "CREDUX" | "ELECT" | "R2UR" => exchange::decode(d),
        "S2R" | "S2UR" | "CS2R" | "CS2UR" => special::register(d),
        "B2R" | "RPCMOV" | "USETMAXREG" | "NANOSLEEP" | "BPT" | "UCGABAR_ARV" | "UCGABAR_WAIT" => {
            special::decode(d)
        }
        "BRA" | "BRX" | "BRXU" | "JMP" | "CALL" | "RET" | "EXIT" | "LEPC" | "ULEPC" | "BSSY" | "BSYNC"
        | "BREAK" | "BMOV" | "WARPSYNC" | "ENDCOLLECTIVE" | "YIELD" | "BAR" => control::decode(d),
        // Accesses and asynchronous copies finish in program order, and launches one after another, so
        // there is nothing to order, wait for, flush or fetch ahead.
        "NOP" | "MEMBAR" | "FENCE" | "ERRBAR" | "CGAERRBAR" | "CCTL" | "CCTLL" | "CCTLT" | "UCCTL"
        | "DEPBAR" | "LDGDEPBAR" | "UTMACCTL" | "UTMACMDFLUSH" | "ACQBULK" | "ACQSHMINIT" | "PREEXIT"
        | "PMTRIG" => nothing(d),
        // The uniform datapath's opcodes are those of the other, after a U.
        name => arithmetic(name.strip_prefix('U').unwrap_or(name), d),
    }
}

fn nothing(d: &mut Decoder) -> Decoded<Step> {
    d.ignore_rest();
    Some(Step::Compute(Box::new(|_, _| {})))
}

fn arithmetic(name: &str, d: &mut Decoder) -> Decoded<Step> {
    match name {
        "IADD3" | "IADD" | "IADD32I" => integer::add(d),
        "IMAD" | "IMUL" => integer::multiply(d),
        "LEA" => integer::shift_add(d),
        "IABS" => unary((d.destination()?, d.integer()?), |a| (a as i32).unsigned_abs()),
        "IMNMX" => integer::extreme(d),
        "VIADD" | "VIMNMX" | "VIMNMX3" | "VIADDMNMX" | "VABSDIFF" | "VABSDIFF4" | "IDP" | "I2I" | "I2IP" => {
            packed::decode(name, d)
        }
        "MOV" | "MOV32I" | "SEL" | "LOP3" | "PLOP3" | "SHF" | "PRMT" | "BMSK" | "SGXT" | "BREV" | "POPC"
        | "FLO" | "P2R" | "R2P" | "P2UR" | "R2UP" => bits::decode(name, d),
        "ISETP" | "FSETP" | "DSETP" | "FSET" => compare::decode(name, d),
        "FADD" | "FMUL" | "FFMA" | "FADD2" | "FMUL2" | "FFMA2" => float::single(name, d),
        "DADD" | "DMUL" | "DFMA" => float::double(name, d),
        "FSEL" | "FMNMX" | "FMNMX3" | "FCHK" | "MUFU" => float::other(name, d),
        "HADD2" | "HMUL2" | "HFMA2" | "HMNMX2" | "VHMNMX" | "HSET2" | "HSETP2" => half::decode(name, d),
        "FHADD" | "FHFMA" => half::mixed(name, d),
        "F2F" | "F2I" | "I2F" | "I2FP" | "FRND" => convert::scalar(name, d),
        "F2FP" | "F2IP" => convert::pair(name, d),
        _ => None,
    }
}
