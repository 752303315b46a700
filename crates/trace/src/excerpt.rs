//! A smaller kernel, or one at other addresses, made from a real one.

use super::blocks::{BlockChunk, Blocks, Span, Stored};
use super::chunk::{Chunk, Chunks};
use super::stream::{Line, Region, StreamWriter, WarpStream};
use super::{BlockReader, Continuation, Kernel, Operand, Shape};
use warpclock_base::Result;

impl Kernel {
    /// Its first `blocks` blocks, rounded up to whole clusters, with every global address `lines` cache lines
    /// further on. They wait for no flags, since the blocks that set those may be gone.
    pub fn excerpt(&self, blocks: u64, lines: u64) -> Result<Self> {
        let blocks = blocks.min(self.launch.blocks).next_multiple_of(self.launch.cluster_size().into());
        let (mut reader, mut chunk, mut chunks) = <(BlockReader, BlockChunk, Chunks)>::default();
        let (mut spans, mut executions) = (Vec::new(), vec![0; self.code.len()]);
        for block in 0..blocks {
            let position = self.open_block(&mut reader, block)?;
            let moved = |warp| self.moved_warp(&reader, warp, lines, &mut executions);
            let warps = (0..self.launch.warps_per_block()).map(moved).collect::<Result<Vec<_>>>()?;
            let slot = chunk.push(position, warps.iter().map(|bytes| Stored::Inline(bytes)));
            spans.push(Span { end: block + 1, length: 1, chunk: chunks.sizes.len() as u32, slot });
            if chunk.is_full() || block + 1 == blocks {
                chunks.append(Chunk::Unsealed(chunk.take()))?;
            }
        }
        let (mut launch, mut code) = (self.launch.clone(), self.code.clone());
        for (instruction, count) in code.iter_mut().zip(executions) {
            let lanes = instruction.thread_executions as f64 / instruction.executions.max(1) as f64;
            (instruction.executions, instruction.reaches_flags) = (count, false);
            instruction.thread_executions = (count as f64 * lanes) as u64;
        }
        launch.blocks = blocks;
        launch.warp_instructions = code.iter().map(|instruction| instruction.executions).sum();
        launch.thread_instructions = code.iter().map(|instruction| instruction.thread_executions).sum();
        let (path, stretches) = (self.path.clone(), self.stretches.clone());
        Ok(Self { launch, path, code, stretches, flags: [].into(), blocks: Blocks::new(chunks, spans) })
    }

    /// A warp's whole stream, `lines` further on. Its instructions are added to `executions`.
    fn moved_warp(
        &self,
        reader: &BlockReader,
        warp: u32,
        lines: u64,
        executions: &mut [u64],
    ) -> Result<Vec<u8>> {
        let (mut stream, mut rest) = <(WarpStream, Continuation)>::default();
        let (mut writer, mut operands) = (StreamWriter::default(), Vec::new());
        self.open_warp(reader, warp, &mut stream, &mut rest)?;
        while let Some((number, stretch)) = self.next_stretch(&mut stream, &mut rest)? {
            writer.stretch(number);
            for index in stretch {
                executions[index] += 1;
                Shape::of(self.code[index].op).read(&mut stream, &mut operands);
            }
            for operand in operands.drain(..) {
                match operand {
                    Operand::Line(Region::Global, line) => {
                        writer.line(Region::Global, Line { number: line.number.wrapping_add(lines), ..line })
                    }
                    other => writer.operand(&other),
                }
            }
        }
        Ok(writer.bytes)
    }
}
