//! What the functions and constants of CUDA and C do. A kernel that uses any other is declined.

use super::{Base, Type};

/// How an atomic combines its operand with memory.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Combine {
    Add,
    /// Gathers like `Add`.
    Sub,
    Min,
    Max,
    And,
    Or,
    Xor,
    /// The order matters, or the scope is not the device.
    Ordered,
}

impl Combine {
    /// The operation that joins two partial results of this one.
    pub fn joined(self) -> Self {
        if self == Self::Sub { Self::Add } else { self }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Intrinsic {
    /// Its value follows from its arguments.
    Pure,
    /// The same, but it takes tens of instructions.
    Transcendental,
    Atomic(Combine),
    /// Every thread of the block, or of a tile, meets here.
    Barrier,
    /// Gives a lane another lane's value: the argument at this position.
    Shuffle(usize),
    /// Another exchange between threads.
    Collective,
    /// The thread's position in its block or tile.
    Rank,
    /// Names the block or a tile of it.
    Group,
    Fence,
    /// Prints or checks.
    Output,
}

/// Their result has the type of their arguments.
const GENERIC: &str = "abs labs llabs min max umin umax brev mul24 umul24 mulhi umulhi umul64hi sad usad";
const INT: &str =
    "isnan isinf isfinite signbit popc popcll clz clzll ffs ffsll float_as_int float2int double2int";
const UNSIGNED: &str = "byte_perm funnelshift_l funnelshift_r float_as_uint float2uint";
const LONG: &str = "lrint lround llrint double_as_longlong";
const REAL: &str = "fabs fmin fmax floor ceil round rint trunc nearbyint fma copysign saturate fdivide fadd fsub \
    fmul fdiv int_as_float uint_as_float int2float uint2float half2float float2half bfloat162float float2bfloat16";
const DOUBLE: &str = "dadd dmul longlong_as_double";
const TRANSCENDENTAL: &str = "sqrt rsqrt cbrt exp exp2 exp10 expm1 log log2 log10 log1p pow sin cos tan asin acos \
    atan atan2 sinh cosh tanh sinpi cospi erf erfc hypot fmod ldexp lgamma frcp fsqrt";

/// Whether `name` is in `list`, in any precision or rounding mode.
fn is_among(name: &str, list: &str) -> bool {
    let stem = name.trim_start_matches("__");
    let stem = ["_rn", "_rz", "_ru", "_rd"].iter().find_map(|mode| stem.strip_suffix(mode)).unwrap_or(stem);
    list.split(' ').any(|word| word == stem || Some(word) == stem.strip_suffix('f'))
}

/// The type that `name` returns, where `common` is that of arithmetic on its arguments.
pub fn result(name: &str, common: Type) -> Type {
    let among = |list| is_among(name, list);
    match () {
        _ if among(INT) => Type::INT,
        _ if among(UNSIGNED) => Type::integer(4, false),
        _ if among(LONG) => Type::integer(8, true),
        _ if among(DOUBLE) => Base::Float { bytes: 8 }.into(),
        _ if among(REAL) || among(TRANSCENDENTAL) => common.common(&Base::Float { bytes: 4 }.into()),
        _ => common,
    }
}

/// What the free function `name` does.
pub fn function(name: &str) -> Option<Intrinsic> {
    let among = |list| is_among(name, list);
    Some(match name {
        "atomicAdd" => Intrinsic::Atomic(Combine::Add),
        "atomicSub" => Intrinsic::Atomic(Combine::Sub),
        "atomicMin" => Intrinsic::Atomic(Combine::Min),
        "atomicMax" => Intrinsic::Atomic(Combine::Max),
        "atomicAnd" => Intrinsic::Atomic(Combine::And),
        "atomicOr" => Intrinsic::Atomic(Combine::Or),
        "atomicXor" => Intrinsic::Atomic(Combine::Xor),
        "atomicInc" | "atomicDec" | "atomicExch" | "atomicCAS" | "atomicAdd_block" | "atomicAdd_system" => {
            Intrinsic::Atomic(Combine::Ordered)
        }
        "__syncthreads" => Intrinsic::Barrier,
        "__shfl_sync" | "__shfl_down_sync" | "__shfl_up_sync" | "__shfl_xor_sync" => Intrinsic::Shuffle(1),
        "__syncwarp" | "__ballot_sync" | "__any_sync" | "__all_sync" | "__match_any_sync"
        | "__activemask" | "__reduce_add_sync" | "__reduce_min_sync" | "__reduce_max_sync" => {
            Intrinsic::Collective
        }
        "this_thread_block" | "tiled_partition" => Intrinsic::Group,
        "__threadfence" | "__threadfence_system" => Intrinsic::Fence,
        "printf" | "assert" => Intrinsic::Output,
        _ if among(TRANSCENDENTAL) => Intrinsic::Transcendental,
        _ if [GENERIC, INT, UNSIGNED, LONG, REAL, DOUBLE].into_iter().any(among)
            || name.strip_prefix("make_").and_then(Type::named).is_some() =>
        {
            Intrinsic::Pure
        }
        _ => return None,
    })
}

/// What `name` does as a member of a group, or with a group as its first argument.
pub fn group_function(name: &str) -> Option<Intrinsic> {
    match name {
        "sync" => Some(Intrinsic::Barrier),
        "shfl" | "shfl_down" | "shfl_up" | "shfl_xor" => Some(Intrinsic::Shuffle(1)),
        "any" | "all" | "ballot" => Some(Intrinsic::Collective),
        "thread_rank" | "meta_group_rank" => Some(Intrinsic::Rank),
        "size" | "num_threads" | "meta_group_size" => Some(Intrinsic::Pure),
        _ => None,
    }
}

/// The value of a standard constant. Those that are not integers count as some positive number.
pub fn constant(name: &str) -> Option<super::Kind> {
    use super::Kind::{Float, Int};
    Some(match name {
        "warpSize" => Int(32),
        "INT_MAX" | "INT32_MAX" => Int(i32::MAX.into()),
        "INT_MIN" | "INT32_MIN" => Int(i32::MIN.into()),
        "UINT_MAX" | "UINT32_MAX" => Int(u32::MAX.into()),
        "FLT_MAX" | "FLT_MIN" | "FLT_EPSILON" | "DBL_MAX" | "DBL_MIN" | "INFINITY" | "M_PI" => Float(1.0),
        _ => return None,
    })
}

/// Whether a word shows that the code around it depends on the launch, or on other threads.
pub fn is_parallel(word: &str) -> bool {
    matches!(word, "threadIdx" | "blockIdx" | "blockDim" | "gridDim" | "asm" | "__asm__" | "__shared__")
        || function(word).is_some_and(|does| !matches!(does, Intrinsic::Pure | Intrinsic::Transcendental))
}

/// Whether a word shows that a kernel uses clusters already.
pub fn is_cluster(word: &str) -> bool {
    word == "this_cluster" || word.starts_with("__cluster")
}
