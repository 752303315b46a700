//! What is free on one SM, as the dispatcher knows it.

use warpclock_gpu::{Gpu, Occupancy};

/// Counts the kernels that the dispatcher has been given.
pub(super) type Serial = u32;

/// What each block of a kernel takes.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Demand {
    pub warps: u32,
    pub occupancy: Occupancy,
    /// All blocks must be resident at once, so none may be put where it would keep another out.
    pub cooperative: bool,
}

#[derive(Debug, Clone, Default)]
pub(super) struct Room {
    /// Free block slots and warp slots, as bits.
    slots: u64,
    warps: u128,
    registers: u64,
    /// The shared memory in use, and how much there is until the SM is empty.
    shared_bytes: u64,
    carveout_kib: u32,
    blocks: u32,
    /// The kernel that placed a block here last, and how many of its blocks are here.
    latest: (Serial, u32),
}

fn run_of(warps: u32, first: u32) -> u128 {
    u128::MAX >> (128 - warps) << first
}

impl Room {
    pub fn new(gpu: &Gpu) -> Self {
        Self {
            slots: u64::MAX >> (64 - gpu.sm.max_blocks),
            warps: run_of(gpu.sm.max_warps, 0),
            registers: gpu.sm.registers.into(),
            ..Self::default()
        }
    }

    fn own_blocks(&self, kernel: Serial) -> u32 {
        if self.latest.0 == kernel { self.latest.1 } else { 0 }
    }

    /// How many more blocks of the kernel that is being placed fit.
    pub fn fits(&self, kernel: Serial, demand: &Demand) -> u32 {
        let (own, occupancy) = (self.own_blocks(kernel), &demand.occupancy);
        let carveout_kib = if own == self.blocks { occupancy.carveout_kib } else { self.carveout_kib };
        let shared = (u64::from(carveout_kib) * 1024).saturating_sub(self.shared_bytes);
        let limits = [
            (occupancy.blocks - own).into(),
            self.slots.count_ones().into(),
            self.registers / occupancy.block_registers,
            shared.checked_div(occupancy.block_shared_bytes).unwrap_or(u64::MAX),
        ];
        let most = limits.into_iter().fold(u64::MAX, u64::min) as usize;
        if demand.cooperative {
            self.aligned_places(demand.warps).take(most).count() as u32
        } else {
            self.places(demand.warps).take(most).count() as u32
        }
    }

    /// Where blocks would start if they were packed from the lowest free warp slot.
    fn places(&self, warps: u32) -> impl Iterator<Item = u32> {
        let mut free = self.warps;
        std::iter::from_fn(move || {
            while free != 0 {
                let first = free.trailing_zeros();
                let length = (free >> first).trailing_ones().min(warps);
                free &= !run_of(length, first);
                if length == warps {
                    return Some(first);
                }
            }
            None
        })
    }

    /// The free ones of the places that its blocks have when the kernel is alone.
    fn aligned_places(&self, warps: u32) -> impl Iterator<Item = u32> {
        let firsts = (0..128 / warps).map(move |place| place * warps);
        firsts.filter(move |&first| run_of(warps, first) & !self.warps == 0)
    }

    /// Takes what a block that fits needs, and returns its slot and its first warp slot.
    pub fn take(&mut self, kernel: Serial, demand: &Demand) -> (u8, u8) {
        let (slot, own) = (self.slots.trailing_zeros(), self.own_blocks(kernel));
        let mut places = self.aligned_places(demand.warps).chain(self.places(demand.warps));
        let first = places.next().expect("the block fits");
        drop(places);
        if own == self.blocks {
            self.carveout_kib = demand.occupancy.carveout_kib;
        }
        self.slots &= self.slots - 1;
        self.warps &= !run_of(demand.warps, first);
        self.registers -= demand.occupancy.block_registers;
        self.shared_bytes += demand.occupancy.block_shared_bytes;
        (self.blocks, self.latest) = (self.blocks + 1, (kernel, own + 1));
        (slot as u8, first as u8)
    }

    /// Gives back what a block took.
    pub fn free(&mut self, kernel: Serial, demand: &Demand, slot: u8, first_warp: u8) {
        self.slots |= 1 << slot;
        self.warps |= run_of(demand.warps, first_warp.into());
        self.registers += demand.occupancy.block_registers;
        self.shared_bytes -= demand.occupancy.block_shared_bytes;
        self.blocks -= 1;
        if self.latest.0 == kernel {
            self.latest.1 -= 1;
        }
    }
}
