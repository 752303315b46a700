//! A warp's registers, and the operands that name them.
//!
//! Every value is a row of 32 lanes: a uniform register or a constant is a row whose lanes are equal. So an
//! operation is written once, for any kind of operand and for both datapaths, as a loop that the compiler
//! turns into vector instructions.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

/// One value for each lane of a warp.
pub(super) type Lanes<T = u32> = [T; 32];

#[inline(always)]
pub(super) fn lanes<T: Copy + Default>(mut value: impl FnMut(usize) -> T) -> Lanes<T> {
    let mut all = [T::default(); 32];
    let mut lane = 0;
    while lane < 32 {
        all[lane] = value(lane);
        lane += 1;
    }
    all
}

/// Makes the compiler produce these values as they are, in whole vectors. Where single lanes are read as
/// well, it otherwise works those out apart, and spends more on shuffling the rest than on the operation.
#[inline(always)]
pub(super) fn whole<T>(values: &T) -> &T {
    std::hint::black_box(values)
}

/// The mask of the lanes that pass a test.
#[inline(always)]
pub(super) fn ballot(test: impl Fn(usize) -> bool) -> u32 {
    let bytes = lanes(
        #[inline(always)]
        |lane| -i8::from(test(lane)),
    );
    wide::i8x32::from(bytes).to_bitmask()
}

#[inline(always)]
pub(super) fn has(mask: u32, lane: usize) -> bool {
    mask & (1 << lane) != 0
}

/// The lowest lane of a mask that is not empty.
#[inline(always)]
pub(super) fn first(mask: u32) -> usize {
    mask.trailing_zeros() as usize & 31
}

/// The lanes of a mask, in order.
#[inline(always)]
pub(super) fn active(mut mask: u32) -> impl Iterator<Item = usize> {
    std::iter::from_fn(
        #[inline(always)]
        move || {
            let lane = (mask != 0).then_some(first(mask));
            mask &= mask.wrapping_sub(1);
            lane
        },
    )
}

#[derive(Clone, Copy)]
#[repr(align(64))]
pub(super) struct Row(pub Lanes);

/// A word that is fixed for a launch.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Constant {
    Immediate(u32),
    Bank(u8, u32),
}

/// A row of the register file, or with the top bit one of the launch's constants.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct RowNumber(u32);

impl RowNumber {
    pub const ZERO: Self = Self(0);
    /// Takes what is written to `RZ`.
    pub const SINK: Self = Self(1);
    /// What lanes on different paths bring to a collective operation.
    pub const OFFERS: [Self; 2] = [Self(2), Self(3)];
    /// `Rpc`, which compiled code borrows as a pair of spare registers.
    pub const SPARE: [Self; 2] = [Self(4), Self(5)];
    pub const RESERVED: usize = 6;
    const CONSTANT: u32 = 1 << 31;

    pub fn register(row: usize) -> Self {
        Self(row as u32)
    }

    pub fn constant(row: usize) -> Self {
        Self(row as u32 | Self::CONSTANT)
    }
}

pub(super) struct Registers {
    rows: Box<[Row]>,
    constants: Arc<[Row]>,
    /// A mask each: P0 to P6, PT, UP0 to UP6, and one that takes what is written to PT.
    predicates: [u32; 16],
    /// The lanes that have not exited.
    pub live: u32,
}

const TRUE: u8 = 7;
const DISCARDED: u8 = 15;

impl Registers {
    pub fn new(rows: usize, constants: Arc<[Row]>) -> Self {
        Self { rows: vec![Row([0; 32]); rows].into(), constants, predicates: [0; 16], live: 0 }
    }

    /// Starts every warp alike, so that even a program that reads what it never wrote has one result.
    pub fn reset(&mut self, live: u32) {
        self.live = live;
        self.rows.fill(Row([0; 32]));
        self.predicates = [0; 16];
        self.predicates[usize::from(TRUE)] = !0;
    }

    #[inline(always)]
    pub fn row(&self, RowNumber(number): RowNumber) -> &Lanes {
        let rows = if number & RowNumber::CONSTANT == 0 { &*self.rows } else { &*self.constants };
        &rows[(number & !RowNumber::CONSTANT) as usize].0
    }
}

impl Hash for Registers {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.rows.iter().for_each(|row| row.0.hash(state));
        self.predicates.hash(state);
    }
}

/// An operand that an operation reads.
pub(super) trait Input: Copy + Send + Sync + 'static {
    type Value: Copy;
    fn read(self, registers: &Registers) -> Lanes<Self::Value>;
}

/// An operand that an operation writes, in the lanes of a mask.
pub(super) trait Output: Copy + Send + Sync + 'static {
    type Value: Copy + Default;
    fn write(self, registers: &mut Registers, mask: u32, values: Lanes<Self::Value>);
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Pair<T> {
    pub low: T,
    pub high: T,
}

impl Input for Pair<RowNumber> {
    type Value = u64;

    #[inline(always)]
    fn read(self, registers: &Registers) -> Lanes<u64> {
        let (low, high) = (registers.row(self.low), registers.row(self.high));
        lanes(|lane| u64::from(high[lane]) << 32 | u64::from(low[lane]))
    }
}

/// A word. Every modifier is `(value & keep ^ flip) + plus`, which needs no branch.
#[derive(Debug, Clone, Copy)]
pub(super) struct Source {
    row: RowNumber,
    keep: u32,
    flip: u32,
    plus: u32,
}

impl Source {
    pub const ZERO: Self = Self::new(RowNumber::ZERO);

    pub const fn new(row: RowNumber) -> Self {
        Self { row, keep: !0, flip: 0, plus: 0 }
    }

    pub fn integer(self, negated: bool, inverted: bool) -> Self {
        Self { flip: if negated || inverted { !0 } else { 0 }, plus: negated.into(), ..self }
    }

    pub fn float(self, signs: u32, negated: bool, absolute: bool) -> Self {
        Self { keep: !(signs * u32::from(absolute)), flip: signs * u32::from(negated), ..self }
    }

    /// The bare word, whether it was inverted, and whether one was then added.
    pub fn split(self) -> (Self, bool, bool) {
        (Self::new(self.row), self.flip != 0, self.plus != 0)
    }

    pub fn is_zero(self) -> bool {
        self.row == RowNumber::ZERO
    }

    /// As the adders see it: `-0` is 2³², and so carries.
    pub fn widened(self) -> WideSource {
        let rows = Pair { low: self.row, high: RowNumber::ZERO };
        WideSource { rows, keep: self.keep.into(), flip: self.flip.into(), plus: self.plus.into() }
    }

    /// The value in one lane.
    pub fn at(self, registers: &Registers, lane: usize) -> u32 {
        (registers.row(self.row)[lane] & self.keep ^ self.flip).wrapping_add(self.plus)
    }
}

impl Input for Source {
    type Value = u32;

    #[inline(always)]
    fn read(self, registers: &Registers) -> Lanes {
        let row = registers.row(self.row);
        lanes(|lane| (row[lane] & self.keep ^ self.flip).wrapping_add(self.plus))
    }
}

/// Two words, with modifiers as in [`Source`].
#[derive(Debug, Clone, Copy)]
pub(super) struct WideSource {
    rows: Pair<RowNumber>,
    keep: u64,
    flip: u64,
    plus: u64,
}

impl WideSource {
    pub fn new(low: RowNumber, high: RowNumber) -> Self {
        Self { rows: Pair { low, high }, keep: !0, flip: 0, plus: 0 }
    }

    pub fn integer(self, negated: bool, inverted: bool) -> Self {
        Self { flip: if negated || inverted { !0 } else { 0 }, plus: negated.into(), ..self }
    }

    pub fn float(self, negated: bool, absolute: bool) -> Self {
        Self { keep: !(u64::from(absolute) << 63), flip: u64::from(negated) << 63, ..self }
    }
}

impl Input for WideSource {
    type Value = u64;

    #[inline(always)]
    fn read(self, registers: &Registers) -> Lanes<u64> {
        let values = self.rows.read(registers);
        lanes(|lane| (values[lane] & self.keep ^ self.flip).wrapping_add(self.plus))
    }
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Destination {
    row: RowNumber,
    /// All ones for a uniform register, which has no lanes to leave alone.
    always: u32,
}

pub(super) type WideDestination = Pair<Destination>;

impl Destination {
    pub const NONE: Self = Self { row: RowNumber::SINK, always: !0 };

    pub fn new(row: RowNumber, uniform: bool) -> Self {
        if row == RowNumber::ZERO { Self::NONE } else { Self { row, always: if uniform { !0 } else { 0 } } }
    }

    pub fn source(self) -> Source {
        Source::new(self.row)
    }

    pub fn is_none(self) -> bool {
        self.row == RowNumber::SINK
    }
}

impl Output for Destination {
    type Value = u32;

    #[inline(always)]
    fn write(self, registers: &mut Registers, mask: u32, values: Lanes) {
        let (Row(row), mask) = (&mut registers.rows[self.row.0 as usize], mask | self.always);
        *row = if mask == !0 {
            values
        } else {
            lanes(|lane| row[lane] ^ (row[lane] ^ values[lane]) & u32::from(has(mask, lane)).wrapping_neg())
        };
    }
}

impl Output for WideDestination {
    type Value = u64;

    #[inline(always)]
    fn write(self, registers: &mut Registers, mask: u32, values: Lanes<u64>) {
        self.low.write(registers, mask, lanes(|lane| values[lane] as u32));
        self.high.write(registers, mask, lanes(|lane| (values[lane] >> 32) as u32));
    }
}

/// A predicate to read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Condition {
    number: u8,
    inverted: bool,
}

impl Condition {
    pub const TRUE: Self = Self { number: TRUE, inverted: false };
    pub const FALSE: Self = Self { number: TRUE, inverted: true };

    pub fn new(uniform: bool, number: u8, inverted: bool) -> Self {
        Self { number: if uniform && number != TRUE { number + 8 } else { number }, inverted }
    }

    #[inline(always)]
    pub fn mask(self, registers: &Registers) -> u32 {
        registers.predicates[usize::from(self.number & 15)] ^ u32::from(self.inverted).wrapping_neg()
    }
}

impl Input for Condition {
    type Value = bool;

    #[inline(always)]
    fn read(self, registers: &Registers) -> Lanes<bool> {
        let mask = self.mask(registers);
        lanes(|lane| has(mask, lane))
    }
}

/// A predicate to write.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Flag(u8);

impl Flag {
    pub const NONE: Self = Self(DISCARDED);

    pub fn new(uniform: bool, number: u8) -> Self {
        if number == TRUE { Self::NONE } else { Self(number + 8 * u8::from(uniform)) }
    }

    #[inline(always)]
    pub fn set(self, registers: &mut Registers, mask: u32, values: u32) {
        let mask = if self.0 > TRUE { !0 } else { mask };
        let predicate = &mut registers.predicates[usize::from(self.0 & 15)];
        *predicate = *predicate & !mask | values & mask;
    }
}
