//! As much of C++'s types as the analyses need.

/// A type without pointers or extents.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub enum Base {
    Int {
        bytes: u8,
        signed: bool,
    },
    Float {
        bytes: u8,
    },
    /// A vector type, or a structure without member functions.
    Record {
        bytes: u16,
    },
    /// A thread block or a tile of one, from cooperative groups.
    Group,
    Void,
    #[default]
    Unknown,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Level {
    Pointer,
    Array(Option<i64>),
}

#[derive(Debug, Clone, PartialEq, Eq, Default)]
pub struct Type {
    pub base: Base,
    /// Innermost first.
    pub levels: Vec<Level>,
}

impl From<Base> for Type {
    fn from(base: Base) -> Self {
        Self { base, levels: Vec::new() }
    }
}

impl Type {
    pub const INT: Self = Self::integer(4, true);
    pub const BOOL: Self = Self::integer(1, false);
    pub const SIZE: Self = Self::integer(8, false);

    pub const fn integer(bytes: u8, signed: bool) -> Self {
        Self { base: Base::Int { bytes, signed }, levels: Vec::new() }
    }

    /// The type that the language or CUDA's headers give this name.
    pub fn named(name: &str) -> Option<Self> {
        let words: Vec<_> = name.split_whitespace().collect();
        let has = |word| words.contains(&word);
        let int = |bytes, signed| Some(Self::integer(bytes, signed));
        if has("double") || has("float") {
            return Some(Base::Float { bytes: if has("float") { 4 } else { 8 } }.into());
        }
        for (word, bytes) in
            [("char", 1), ("short", 2), ("long", 8), ("int", 4), ("unsigned", 4), ("signed", 4)]
        {
            if has(word) {
                return int(bytes, !has("unsigned"));
            }
        }
        if let Some((sign, bits)) = name.strip_suffix("_t").and_then(|name| name.split_once("int"))
            && let (Ok(bits @ (8 | 16 | 32 | 64)), "" | "u") = (bits.parse::<u8>(), sign)
        {
            return int(bits / 8, sign.is_empty());
        }
        match name {
            "void" => Some(Base::Void.into()),
            "bool" | "uchar" => int(1, false),
            "ushort" => int(2, false),
            "uint" => int(4, false),
            "size_t" | "ulong" | "ulonglong" | "uintptr_t" => int(8, false),
            "ptrdiff_t" | "ssize_t" | "longlong" | "intptr_t" => int(8, true),
            "half" | "__half" | "__nv_bfloat16" => Some(Base::Record { bytes: 2 }.into()),
            "dim3" => Some(Base::Record { bytes: 12 }.into()),
            "thread_block" | "thread_block_tile" => Some(Base::Group.into()),
            _ => {
                let lane = name
                    .strip_suffix(['1', '2', '3', '4'])
                    .filter(|lane| !lane.ends_with(char::is_numeric))?;
                let lanes: i64 = name[lane.len()..].parse().ok()?;
                Some(Base::Record { bytes: (Self::named(lane)?.bytes()? * lanes) as u16 }.into())
            }
        }
    }

    /// The type of the integer literal `text`, which has this value.
    pub fn of_literal(text: &str, value: i64) -> Self {
        let (long, unsigned) = (text.contains(['l', 'L']), text.contains(['u', 'U']));
        match value {
            0..=0x7fff_ffff if !long => Self::integer(4, !unsigned),
            0..=0xffff_ffff if !long && (unsigned || text.starts_with('0')) => Self::integer(4, false),
            _ => Self::integer(8, !unsigned && value >= 0),
        }
    }

    /// What a constant becomes in this type, which is no narrower than an `int`.
    pub fn wrap(&self, value: i64) -> i64 {
        match self.base {
            Base::Int { bytes: 4, signed: true } => (value as i32).into(),
            Base::Int { bytes: 4, signed: false } => (value as u32).into(),
            _ => value,
        }
    }

    pub fn with(mut self, level: Level) -> Self {
        self.levels.push(level);
        self
    }

    /// What indexing it gives.
    pub fn element(&self) -> Self {
        let mut element = self.clone();
        element.levels.pop().map_or_else(Self::default, |_| element)
    }

    pub fn is_array(&self) -> bool {
        matches!(self.levels.last(), Some(Level::Array(_)))
    }

    /// As a parameter or an `auto` variable has it.
    pub fn decayed(&self) -> Self {
        if self.is_array() { self.element().with(Level::Pointer) } else { self.clone() }
    }

    pub fn is_address(&self) -> bool {
        !self.levels.is_empty()
    }

    pub fn is_integer(&self) -> bool {
        !self.is_address() && matches!(self.base, Base::Int { .. })
    }

    pub fn is_float(&self) -> bool {
        !self.is_address() && matches!(self.base, Base::Float { .. })
    }

    pub fn is_number(&self) -> bool {
        self.is_integer() || self.is_float()
    }

    pub fn bytes(&self) -> Option<i64> {
        match (self.levels.last(), self.base) {
            (Some(Level::Pointer), _) => Some(8),
            (Some(Level::Array(extent)), _) => self.element().bytes()?.checked_mul((*extent)?),
            (None, Base::Int { bytes, .. } | Base::Float { bytes }) => Some(bytes.into()),
            (None, Base::Record { bytes }) => Some(bytes.into()),
            (None, _) => None,
        }
    }

    /// The type of arithmetic on two values.
    pub fn common(&self, other: &Self) -> Self {
        let rank = |ty: &Self| match ty.base {
            _ if ty.is_address() => (4, 0),
            Base::Int { bytes, signed } => (0, 2 * bytes + u8::from(!signed)),
            Base::Float { bytes } => (1, bytes),
            _ => (2, 0),
        };
        [self, other, &Self::INT].into_iter().max_by_key(|ty| rank(ty)).map(Self::decayed).unwrap_or_default()
    }

    /// Its name, if CUDA has atomics for it.
    pub fn atomic_name(&self) -> Option<&'static str> {
        match self.base {
            _ if self.is_address() => None,
            Base::Int { bytes: 4, signed } => Some(if signed { "int" } else { "unsigned" }),
            Base::Int { bytes: 8, signed } => Some(if signed { "long long" } else { "unsigned long long" }),
            Base::Float { bytes } => Some(if bytes == 4 { "float" } else { "double" }),
            _ => None,
        }
    }
}
