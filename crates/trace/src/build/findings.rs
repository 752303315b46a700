//! What the user should know about a trace that could still be read.

use std::collections::BTreeMap;

/// Something doubtful. Each is reported once for a whole trace.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Topic {
    /// Code for an SM number that is not known.
    UnknownGeneration,
    /// Launches on more than one GPU.
    SeveralDevices,
    /// A launch with no blocks at all.
    NoBlocks,
    /// Fewer blocks than the grid has.
    MissingBlocks,
    /// Threads that never exit.
    UnfinishedBlocks,
    /// A listing without this kernel.
    ListingLacksKernel,
    /// A listing whose kernel of this name has other code.
    ListingDiffers,
    /// A global access at address 0.
    NullAddress,
    /// More addresses than lanes.
    SurplusAddresses,
    /// Mbarriers or bulk copies without their operands.
    NoValues,
    /// A replay region with nothing to wait for.
    ReplayWithoutWait,
    /// More accesses to flags than are followed.
    TooManyFlags,
}

impl Topic {
    fn text(self) -> &'static str {
        match self {
            Self::UnknownGeneration => "its code is read as that of the nearest known generation",
            Self::SeveralDevices => {
                "the program uses several GPUs, and only the first one's kernels are read"
            }
            Self::NoBlocks => "the trace has no blocks of this launch, so nothing of it is simulated",
            Self::MissingBlocks => "the others are not simulated",
            Self::UnfinishedBlocks => "the trace looks cut short: some threads never exit",
            Self::ListingLacksKernel => "the listing lacks this kernel, so its control bits are derived",
            Self::ListingDiffers => {
                "the listing is of another build of this kernel, so its control bits are derived"
            }
            Self::NullAddress => "the trace looks damaged: global memory is accessed at address 0",
            Self::SurplusAddresses => "the trace looks damaged: there are more addresses than active lanes",
            Self::NoValues => {
                "the trace does not say what its mbarriers or bulk copies do, so cycles may be too few; \
                 use Accel-Sim 2.0's tracer with ALLOW_REG_VAL_TRACING=1"
            }
            Self::TooManyFlags => "it polls flags in global memory too often to follow, so no poll waits",
            Self::ReplayWithoutWait => "a replay region has no wait in it, so its warp may run ahead",
        }
    }
}

/// The doubts about one kernel.
#[derive(Debug, Default)]
pub struct Findings {
    /// Where each topic first arose.
    places: BTreeMap<Topic, String>,
    /// Executions of each unknown mnemonic.
    pub(super) unknown: BTreeMap<String, u64>,
}

impl Findings {
    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.places.is_empty() && self.unknown.is_empty()
    }

    /// Notes a doubt, and where it arose if it is the first on its topic.
    pub fn raise(&mut self, topic: Topic, place: impl FnOnce() -> String) {
        self.places.entry(topic).or_insert_with(place);
    }
}

/// One note for each topic that any of the kernels raised.
pub fn summarise<'a>(kernels: impl Iterator<Item = &'a Findings>) -> Vec<String> {
    let (mut topics, mut unknown) = (BTreeMap::new(), BTreeMap::new());
    for findings in kernels {
        for (&topic, place) in &findings.places {
            topics.entry(topic).or_insert((place, 0)).1 += 1;
        }
        for (mnemonic, count) in &findings.unknown {
            *unknown.entry(mnemonic).or_insert(0) += count;
        }
    }
    let mut notes = Vec::from_iter(topics.into_iter().map(|(topic, (place, kernels))| match kernels {
        1 => format!("{place}: {}", topic.text()),
        _ => format!("{place}: {} ({kernels} kernels in all)", topic.text()),
    }));
    if !unknown.is_empty() {
        let counts = Vec::from_iter(unknown.iter().map(|(mnemonic, count)| format!("{mnemonic} ({count})")));
        notes.push(format!("unknown opcodes run as integer arithmetic: {}", counts.join(", ")));
    }
    notes
}
