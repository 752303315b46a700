//! Reading a warp one instruction at a time.

use std::ops::Range;

use super::stream::WarpStream;
use super::{BlockReader, Continuation, Kernel, Operand, Shape};
use warpclock_base::Result;

/// Walks one warp's stream and decodes it. Its buffers are reused from warp to warp.
#[derive(Debug, Clone, Default)]
pub struct Walker {
    stream: WarpStream,
    rest: Continuation,
    stretch: Range<usize>,
    operands: Vec<Operand>,
}

impl Walker {
    /// Moves to the start of one warp of the block that is current in `reader`.
    pub fn open(&mut self, kernel: &Kernel, reader: &BlockReader, warp: u32) -> Result<()> {
        self.stretch = 0..0;
        kernel.open_warp(reader, warp, &mut self.stream, &mut self.rest)
    }

    /// The next instruction, as an index into [`Kernel::code`] and its operands; `None` at the end.
    #[inline]
    pub fn step(&mut self, kernel: &Kernel) -> Result<Option<(usize, &[Operand])>> {
        if self.stretch.is_empty() {
            let Some((_, stretch)) = kernel.next_stretch(&mut self.stream, &mut self.rest)? else {
                return Ok(None);
            };
            self.stretch = stretch;
        }
        let index = self.stretch.start;
        self.stretch.start += 1;
        self.operands.clear();
        Shape::of(kernel.code[index].op).read(&mut self.stream, &mut self.operands);
        Ok(Some((index, &self.operands)))
    }

    /// Shows `visit` the operands of all the rest of the warp. `shapes` has that of each of [`Kernel::code`].
    #[inline]
    pub fn finish(
        &mut self,
        kernel: &Kernel,
        shapes: &[Shape],
        mut visit: impl FnMut(Operand),
    ) -> Result<()> {
        loop {
            for shape in
                shapes[std::mem::take(&mut self.stretch)].iter().filter(|&&shape| shape != Shape::None)
            {
                shape.visit(&mut self.stream, &mut visit);
            }
            let Some((_, stretch)) = kernel.next_stretch(&mut self.stream, &mut self.rest)? else {
                return Ok(());
            };
            self.stretch = stretch;
        }
    }
}

impl Kernel {
    /// The number and the instructions of the stream's next stretch, whose operands follow; `None` at the end.
    #[inline]
    pub(crate) fn next_stretch(
        &self,
        stream: &mut WarpStream,
        rest: &mut Continuation,
    ) -> Result<Option<(u32, Range<usize>)>> {
        if stream.at_end() && !self.refill(stream, rest)? {
            return Ok(None);
        }
        let number = stream.stretch();
        let stretch =
            self.stretches.get(number as usize).ok_or_else(|| self.damaged("a stretch is missing"))?;
        Ok(Some((number, stretch.first as usize..(stretch.first + stretch.length) as usize)))
    }

    /// Calls `visit` with the block, warp, instruction index and operands of everything that the kernel
    /// executes: block after block, and warp after warp.
    pub fn walk(&self, mut visit: impl FnMut(u64, u32, usize, &[Operand])) -> Result<()> {
        let (mut reader, mut walker) = (BlockReader::default(), Walker::default());
        for block in 0..self.launch.blocks {
            self.open_block(&mut reader, block)?;
            for warp in 0..self.launch.warps_per_block() {
                walker.open(self, &reader, warp)?;
                while let Some((index, operands)) = walker.step(self)? {
                    visit(block, warp, index, operands);
                }
            }
        }
        Ok(())
    }
}
