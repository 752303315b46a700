//! Something for each of the kernels that are on the GPU together.

use super::message::KernelSlot;

/// That of the kernel which was selected last is kept at hand, as the next is mostly the same.
#[derive(Debug, Default)]
pub(crate) struct ByKernel<T> {
    pub selected: T,
    slot: KernelSlot,
    /// By slot. The selected one's place holds a default.
    others: Vec<T>,
}

impl<T: Default> ByKernel<T> {
    #[inline(always)]
    pub fn select(&mut self, slot: KernelSlot) -> &mut T {
        if slot != self.slot {
            self.turn_to(slot);
        }
        &mut self.selected
    }

    #[cold]
    fn turn_to(&mut self, slot: KernelSlot) {
        self.others.resize_with(self.others.len().max(usize::from(slot.max(self.slot)) + 1), T::default);
        std::mem::swap(&mut self.selected, &mut self.others[usize::from(self.slot)]);
        std::mem::swap(&mut self.selected, &mut self.others[usize::from(slot)]);
        self.slot = slot;
    }

    /// Leaves a default in its place.
    pub fn take(&mut self, slot: KernelSlot) -> T {
        std::mem::take(self.select(slot))
    }

    /// There may be none for a kernel that has never been selected.
    pub fn get(&self, slot: KernelSlot) -> Option<&T> {
        if slot == self.slot { Some(&self.selected) } else { self.others.get(usize::from(slot)) }
    }

    /// Every kernel's, and some defaults.
    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.others.iter_mut().chain([&mut self.selected])
    }
}
