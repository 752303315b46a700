//! What a program asks of the GPU.

/// One step of a traced program.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Command {
    /// A copy from the host.
    Copy {
        /// Where it starts in device memory.
        address: u64,
        /// Its length.
        bytes: u64,
    },
    /// The launch with this index, from 0. Users count from 1.
    Launch(usize),
    /// A copy to the host.
    CopyBack {
        /// Where it starts in device memory.
        address: u64,
        /// Its length.
        bytes: u64,
    },
    /// A copy within device memory.
    CopyWithin {
        /// Where it starts to read.
        from: u64,
        /// Where it starts to write.
        to: u64,
        /// Its length.
        bytes: u64,
    },
    /// Device memory is set to one value.
    Fill {
        /// Where it starts.
        address: u64,
        /// Its length.
        bytes: u64,
    },
    /// Something that takes no time here, such as a collective. The trace's notes name it.
    Unsimulated,
}

impl Command {
    /// The index of its launch, if it is one.
    pub fn launch(&self) -> Option<usize> {
        if let Self::Launch(index) = *self { Some(index) } else { None }
    }

    /// The address and length of the device memory that a copy or a fill writes.
    pub fn written(&self) -> Option<(u64, u64)> {
        match *self {
            Self::Copy { address, bytes }
            | Self::Fill { address, bytes }
            | Self::CopyWithin { to: address, bytes, .. } => Some((address, bytes)),
            Self::Launch(_) | Self::CopyBack { .. } | Self::Unsimulated => None,
        }
    }

    /// The address and length of the device memory that a copy reads.
    pub fn read(&self) -> Option<(u64, u64)> {
        match *self {
            Self::CopyBack { address, bytes } | Self::CopyWithin { from: address, bytes, .. } => {
                Some((address, bytes))
            }
            _ => None,
        }
    }

    /// Copies from the host and launches, in a form that is hashed alike by every release. The files that
    /// are hashed with them have the rest.
    pub(crate) fn bytes(commands: &[Self]) -> Vec<u8> {
        let words = |command: &Self| match *command {
            Self::Copy { address, bytes } => Some([0, address, bytes]),
            Self::Launch(index) => Some([1, index as u64, 0]),
            _ => None,
        };
        commands.iter().filter_map(words).flatten().flat_map(u64::to_le_bytes).collect()
    }
}
