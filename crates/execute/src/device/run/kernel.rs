//! What all the blocks of a launch share, and never change.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::device::fault::{Fault, FaultKind};
use crate::device::memory::Buffer;
use crate::device::registers::{Constant, Lanes, Row, lanes};
use crate::device::{Device, Launch, bank};

pub(in crate::device) struct Kernel<'a> {
    pub device: &'a Device,
    pub launch: &'a Launch<'a>,
    pub shared_bytes: u32,
    /// The x, y and z of each warp's threads.
    pub thread_indices: Vec<[Lanes; 3]>,
    pub(super) stack_bytes: u32,
    pub(super) cluster: [u32; 3],
    pub(super) constants: Arc<[Row]>,
    /// Bank 0 again, for loads through pointers.
    pub(super) parameters: Buffer,
    pub(super) workspace: Buffer,
    bank: Vec<u8>,
    stop: &'a AtomicBool,
}

/// The position of the `number`-th point of a space in which x runs fastest.
pub(super) fn position(number: u64, size: [u32; 3]) -> [u32; 3] {
    let [x, y, _] = size.map(u64::from);
    [number % x, number / x % y, number / x / y].map(|coordinate| coordinate as u32)
}

pub(super) fn volume(size: [u32; 3]) -> u64 {
    size.into_iter().fold(1u64, |product, length| product.saturating_mul(length.into()))
}

impl<'a> Kernel<'a> {
    pub(super) fn new(device: &'a Device, launch: &'a Launch, stop: &'a AtomicBool) -> Result<Self, Fault> {
        let cluster = launch.cluster.unwrap_or([1; 3]);
        let divides = (0..3).all(|axis| launch.grid[axis].is_multiple_of(cluster[axis]));
        if !(1..=1024).contains(&volume(launch.block)) || !(1..=16).contains(&volume(cluster)) || !divides {
            let message = format!(
                "no GPU can launch {:?} blocks of {:?} threads in clusters of {cluster:?}",
                launch.grid, launch.block
            );
            return Err(Fault { kind: FaultKind::IllegalInstruction, message });
        }
        let indices = |warp: u64| {
            let threads = lanes(|lane| position(32 * warp + lane as u64, launch.block));
            [0, 1, 2].map(|axis| lanes(|lane| threads[lane][axis]))
        };
        let bank = bank::fill(device, launch);
        let mut kernel = Self {
            device,
            launch,
            shared_bytes: bank::shared_layout(launch).0,
            thread_indices: (0..volume(launch.block).div_ceil(32)).map(indices).collect(),
            stack_bytes: launch
                .stack_bytes
                .saturating_add(device.stack_bytes)
                .min(bank::STACK_TOP)
                .next_multiple_of(32),
            cluster,
            constants: Arc::default(),
            parameters: Buffer::holding(&bank),
            workspace: Buffer::new(if launch.cooperative { 256 } else { 0 }),
            bank,
            stop,
        };
        let row = |constant: &Constant| match *constant {
            Constant::Immediate(value) => Row([value; 32]),
            Constant::Bank(bank, offset) => Row([kernel.constant(bank, offset); 32]),
        };
        kernel.constants = launch.function.constants.iter().map(row).collect();
        Ok(kernel)
    }

    /// The word at any byte of a constant bank, with zeros for what lies outside.
    #[inline]
    pub fn constant(&self, bank: u8, offset: u32) -> u32 {
        let bank = if bank == 0 {
            &self.bank
        } else {
            self.launch.banks.get(usize::from(bank)).copied().unwrap_or_default()
        };
        let rest = bank.get(offset as usize..).unwrap_or_default();
        rest.first_chunk().map_or_else(
            || rest.iter().rfold(0, |word, &byte| word << 8 | u32::from(byte)),
            |word| u32::from_le_bytes(*word),
        )
    }

    pub(super) fn clusters(&self) -> u64 {
        volume(self.launch.grid) / volume(self.cluster)
    }

    /// A fault whose message starts with the kernel's name.
    pub(super) fn fault(&self, kind: FaultKind, rest: impl std::fmt::Display) -> Fault {
        let name = &self.launch.function.name;
        let readable = cpp_demangle::Symbol::new(name).ok().and_then(|symbol| symbol.demangle().ok());
        Fault { kind, message: format!("kernel {}{rest}", readable.as_ref().unwrap_or(name)) }
    }

    pub(super) fn check_interrupt(&self) -> Result<(), Fault> {
        if self.stop.load(Ordering::Relaxed) {
            Err(self.fault(FaultKind::Interrupted, " was interrupted"))
        } else {
            Ok(())
        }
    }
}
