//! What a trace shows of a kernel, to replace what the source leaves to assumption.

use rustc_hash::FxHashMap;

use super::model::Phase;
use super::sample::Profile;
use warpclock_base::Result;
use warpclock_base::names;
use warpclock_trace::Command;
use warpclock_trace::isa::{Access, Op};
use warpclock_trace::stream::Region;
use warpclock_trace::{BlockReader, Kernel, Launch, Operand, Trace, Walker};

/// Blocks that are read of each launch, evenly spaced.
const SAMPLED_BLOCKS: u64 = 16;

/// Brings an estimate in line with a trace.
pub type Correction = Box<dyn Fn(&mut Profile)>;

/// A kernel's longest launch in a trace.
#[derive(Debug, Clone)]
pub struct Traced {
    pub name: String,
    pub launch: Launch,
    /// All that an average block does.
    pub demand: Phase,
}

/// The longest launch without clusters of each kernel that is `wanted`.
pub fn read_trace(trace: &dyn Trace, wanted: &dyn Fn(&str) -> bool, slices: u32) -> Result<Vec<Traced>> {
    let mut found: Vec<Traced> = Vec::new();
    for &command in trace.commands() {
        let Command::Launch(index) = command else { continue };
        let kernel = trace.kernel(index)?;
        let function = names::function_name(&names::demangle(&kernel.launch.name));
        let name = function.split('<').next().and_then(|name| name.rsplit("::").next()).unwrap_or_default();
        let longer = |known: &Traced| {
            known.name == name && known.launch.warp_instructions >= kernel.launch.warp_instructions
        };
        if wanted(name)
            && kernel.launch.cluster_size() == 1
            && kernel.launch.blocks > 0
            && !found.iter().any(longer)
        {
            found.retain(|known| known.name != name);
            found.push(Traced {
                name: name.into(),
                demand: demand(&kernel, slices.into())?,
                launch: kernel.launch,
            });
        }
    }
    Ok(found)
}

fn demand(kernel: &Kernel, slices: f64) -> Result<Phase> {
    let (mut reader, mut walker, mut sum) = (BlockReader::default(), Walker::default(), Phase::default());
    let mut atomics = FxHashMap::<u64, f64>::default();
    let blocks = kernel.launch.blocks.min(SAMPLED_BLOCKS);
    for block in 0..blocks {
        kernel.open_block(&mut reader, (2 * block + 1) * kernel.launch.blocks / (2 * blocks))?;
        for warp in 0..kernel.launch.warps_per_block() {
            walker.open(kernel, &reader, warp)?;
            while let Some((index, operands)) = walker.step(kernel)? {
                sum.instructions += 1.0;
                let Op::Memory(memory) = kernel.code[index].op else { continue };
                for operand in operands {
                    let &Operand::Line(Region::Global, line) = operand else { continue };
                    let sectors = f64::from(line.sectors.count_ones());
                    match memory.access {
                        Access::Load | Access::Copy => sum.read_sectors += sectors,
                        Access::Store => sum.written_sectors += sectors,
                        Access::Atomic | Access::Reduce => {
                            sum.atomic_sectors += sectors;
                            *atomics.entry(line.number).or_default() += sectors;
                        }
                    }
                }
            }
        }
    }
    // Atomics on one line queue at one slice, so the busiest line may set their pace.
    sum.atomic_load = atomics.into_values().fold(sum.atomic_sectors / slices, f64::max);
    Ok(sum.scaled(1.0 / blocks as f64, 1.0))
}

impl Traced {
    /// The factors that bring the estimate `from` for the traced shape to what was traced.
    pub fn correction(&self, from: &Profile) -> Correction {
        let ratio = |of: fn(&Phase) -> f64| {
            let estimate: f64 = from.phases.iter().map(of).sum();
            if estimate > 0.0 { of(&self.demand) / estimate } else { 1.0 }
        };
        let (instructions, reads, writes) =
            (ratio(|it| it.instructions), ratio(|it| it.read_sectors), ratio(|it| it.written_sectors));
        let (atomics, load) = (ratio(|it| it.atomic_sectors), ratio(|it| it.atomic_load));
        let shared_bytes = self.launch.shared_bytes.into();
        Box::new(move |profile| {
            profile.block.shared_bytes = shared_bytes;
            for phase in &mut profile.phases {
                phase.instructions *= instructions;
                phase.read_sectors *= reads;
                phase.written_sectors *= writes;
                phase.atomic_sectors *= atomics;
                phase.atomic_load *= load;
            }
            for used in profile.uses.values_mut() {
                used.sectors *= if used.atomic_load > 0.0 { atomics } else { reads };
                used.atomic_load *= load;
            }
        })
    }

    /// How far an estimate's memory traffic is from the traced, as a logarithm.
    pub fn distance(&self, from: &Profile) -> f64 {
        let traffic = |phase: &Phase| phase.read_sectors + phase.written_sectors;
        ((1.0 + from.phases.iter().map(traffic).sum::<f64>()) / (1.0 + traffic(&self.demand))).ln().abs()
    }
}
