//! How many blocks of a launch fit on an SM, and how much L1 they leave.

use serde::{Deserialize, Serialize};

use super::Gpu;
use warpclock_trace::Launch;

const SUB_CORES: u64 = crate::layout::SUB_CORES as u64;

/// The resource that runs out first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Limit {
    /// `sm.max_warps`.
    #[default]
    Warps,
    /// `sm.max_blocks`.
    Blocks,
    /// `sm.registers`.
    Registers,
    /// The largest carve-out.
    SharedMemory,
}

/// A launch's fit on one SM.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Occupancy {
    /// Resident blocks; at least 1.
    pub blocks: u32,
    /// Why not more.
    pub limit: Limit,
    /// The part of `l1.size_kib` that is shared memory.
    pub carveout_kib: u32,
    /// The rest, which is cache.
    pub cache_kib: u32,
    /// The registers that a block is given.
    pub block_registers: u64,
    /// The shared memory that a block is given, the reserved part included.
    pub block_shared_bytes: u64,
}

impl Gpu {
    /// The most shared memory that a block can have, in bytes.
    pub fn most_shared_bytes(&self) -> u64 {
        let carveouts = self.l1.carveouts_kib.iter().filter(|&&kib| kib < self.l1.size_kib);
        (u64::from(carveouts.copied().max().unwrap_or(0)) * 1024)
            .saturating_sub(self.l1.reserved_bytes.into())
    }

    /// The launch's fit on one SM, or why a block does not fit.
    pub fn occupancy(&self, launch: &Launch) -> Result<Occupancy, String> {
        let warps = u64::from(launch.warps_per_block().max(1));
        let warp_registers =
            (u64::from(launch.registers.max(1)) * 32).next_multiple_of(self.sm.register_unit.into());
        let shared = (u64::from(launch.shared_bytes) + u64::from(self.l1.reserved_bytes))
            .next_multiple_of(self.l1.shared_unit_bytes.into());
        let carveouts = || self.l1.carveouts_kib.iter().copied().filter(|&kib| kib < self.l1.size_kib);
        let largest = carveouts().max().unwrap_or(0);
        let (blocks, limit) = [
            (u64::from(self.sm.max_warps) / warps, Limit::Warps),
            (u64::from(self.sm.max_blocks), Limit::Blocks),
            (u64::from(self.sm.registers) / SUB_CORES / warp_registers * SUB_CORES / warps, Limit::Registers),
            ((u64::from(largest) * 1024).checked_div(shared).unwrap_or(u64::MAX), Limit::SharedMemory),
        ]
        .into_iter()
        .reduce(|least, next| if next.0 < least.0 { next } else { least })
        .unwrap_or_default();
        if blocks == 0 {
            let need = match limit {
                Limit::Warps | Limit::Blocks => {
                    format!("{warps} warps, and sm.max_warps is {}", self.sm.max_warps)
                }
                Limit::Registers => {
                    format!("{} registers, and sm.registers is {}", warps * warp_registers, self.sm.registers)
                }
                Limit::SharedMemory => format!(
                    "{shared} bytes of shared memory, and the largest of l1.carveouts_kib below l1.size_kib is {largest}"
                ),
            };
            return Err(format!("kernel {} fits no SM of {}: a block needs {need}", launch.name, self.name));
        }
        // As Nsight Compute shows it, the driver leaves room for about twice the resident blocks while
        // that takes no more than half of the L1, and for four times their reserved bytes.
        let reserved = u64::from(self.l1.reserved_bytes) * (4 * blocks).min(self.sm.max_blocks.into());
        let rooms = (2 * blocks - u64::from(blocks <= 2)).min(self.sm.max_blocks.into());
        let doubled = (rooms * shared).min(u64::from(self.l1.size_kib) * 512);
        let wanted = (blocks * shared).max(reserved).max(if launch.shared_bytes > 0 { doubled } else { 0 });
        let carveout_kib = carveouts().find(|&kib| u64::from(kib) * 1024 >= wanted).unwrap_or(largest);
        Ok(Occupancy {
            blocks: blocks as u32,
            limit,
            carveout_kib,
            cache_kib: self.l1.size_kib - carveout_kib,
            block_registers: warps * warp_registers,
            block_shared_bytes: shared,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn blocks(preset: &str, setting: &[(&str, &str)], registers: u32, shared_bytes: u32) -> u32 {
        let mut gpu = Gpu::preset(preset).unwrap();
        gpu.set_all(setting.iter().copied()).unwrap();
        gpu.occupancy(&Launch { block: [32, 1, 1], registers, shared_bytes, ..Launch::default() })
            .unwrap()
            .blocks
    }

    #[test]
    fn shared_memory_and_registers_are_given_in_the_generations_units() {
        assert_eq!([blocks("rtx2060", &[], 32, 9344), blocks("v100", &[], 32, 8832)], [6, 10]);
        assert_eq!(blocks("rtx2060", &[("l1.shared_unit_bytes", "128")], 32, 9344), 7);
        assert_eq!(blocks("h100-sxm", &[], 129, 0), 12);
        assert_eq!(blocks("h100-sxm", &[("sm.register_unit", "8192")], 129, 0), 8);
    }
}
