//! Copies and fills, of one, two and three dimensions.

use warpclock_trace::{Command, Stream};

use super::arguments::check_pointer;
use super::work::Work;
use super::{Reply, Runtime, Stop};
use crate::context::Kind;
use crate::process::Call;
use crate::status::Status;

/// `cudaMemcpyKind`: bit 0 is set where the destination is on the device, and bit 1 where the source is.
const DEVICE_TO_DEVICE: u32 = 3;
const INFERRED: u32 = 4;

/// Bytes in a row, rows in a layer, and layers.
pub type Extent = [u64; 3];

/// Rows of memory.
#[derive(Clone, Copy)]
pub struct Rows {
    pub address: u64,
    /// From one row to the next.
    pub pitch: u64,
    /// Rows from one layer to the next.
    pub height: u64,
}

#[derive(Clone)]
pub struct Transfer {
    to: Rows,
    from: Rows,
    extent: Extent,
}

#[derive(Clone)]
pub struct Fill {
    to: Rows,
    extent: Extent,
    /// One element.
    pattern: Vec<u8>,
}

impl Rows {
    pub fn flat(address: u64, pitch: u64) -> Self {
        Self { address, pitch, height: 0 }
    }

    fn offset(self, [x, y, z]: [u64; 3]) -> u64 {
        z.saturating_mul(self.height).saturating_add(y).saturating_mul(self.pitch).saturating_add(x)
    }

    /// The rows from a byte, row and layer on.
    pub fn from(self, position: [u64; 3]) -> Self {
        Self { address: self.address.saturating_add(self.offset(position)), ..self }
    }

    /// From the first byte to the end of the last row.
    fn span(self, [width, height, depth]: Extent) -> u64 {
        self.offset([width, height - 1, depth - 1])
    }

    fn starts(self, [_, height, depth]: Extent) -> impl Iterator<Item = u64> {
        (0..depth).flat_map(move |z| (0..height).map(move |y| self.from([0, y, z]).address))
    }
}

fn total(extent: Extent) -> u64 {
    extent.into_iter().fold(1, u64::saturating_mul)
}

impl Runtime<'_> {
    pub(super) fn copy_call(&mut self, call: &Call) -> Reply {
        let [a, b, c, d, e, f, g, h, i, j, k, l, m, ..] = call.words;
        let name = call.name.trim_end_matches("Async");
        // The work, and the stream of the asynchronous form.
        let (work, stream) = match name {
            "cudaMemcpy" => (self.copy_1d(a, b, c, d as u32)?, e),
            "cudaMemcpyPeer" => (self.copy_1d(a, c, e, DEVICE_TO_DEVICE)?, f),
            "cudaMemcpyToSymbol" => {
                (self.symbol_range(a, d, c).and_then(|to| self.copy_1d(to, b, c, e as u32))?, f)
            }
            "cudaMemcpyFromSymbol" => {
                (self.symbol_range(b, d, c).and_then(|from| self.copy_1d(a, from, c, e as u32))?, f)
            }
            "cudaMemcpy2D" => (self.copy(Rows::flat(a, b), Rows::flat(c, d), [e, f, 1], g as u32)?, h),
            "cudaMemcpy3D" => (self.copy_3d(a)?, b),
            "cudaMemcpyToArray" => {
                (self.array_rows(a, [b, c, 0]).and_then(|to| self.copy_1d(to.address, d, e, f as u32))?, g)
            }
            "cudaMemcpyFromArray" => (
                self.array_rows(b, [c, d, 0]).and_then(|from| self.copy_1d(a, from.address, e, f as u32))?,
                g,
            ),
            "cudaMemcpy2DToArray" => (
                self.array_rows(a, [b, c, 0])
                    .and_then(|to| self.copy(to, Rows::flat(d, e), [f, g, 1], h as u32))?,
                i,
            ),
            "cudaMemcpy2DFromArray" => (
                self.array_rows(c, [d, e, 0])
                    .and_then(|from| self.copy(Rows::flat(a, b), from, [f, g, 1], h as u32))?,
                i,
            ),
            "cudaMemset" => (self.filling(Rows::flat(a, c), [c, 1, 1], &[b as u8])?, d),
            "cudaMemset2D" => (self.filling(Rows::flat(a, b), [d, e, 1], &[c as u8])?, f),
            // Its two structures are passed on the stack.
            "cudaMemset3D" => {
                (self.filling(Rows { address: g, pitch: h, height: j }, [k, l, m], &[a as u8])?, b)
            }
            _ => return Err(Stop::Unknown),
        };
        let is_async = name != call.name;
        let queue = self.queue(call, if is_async { stream } else { 0 })?;
        // The host waits for any copy that involves it, and even an asynchronous one into pageable memory.
        let waits = match &work {
            Work::Transfer(it) if is_async => !self.is_captured(queue)? && self.is_pageable(it.to.address),
            Work::Transfer(it) => !(self.is_on_device(it.to.address) && self.is_on_device(it.from.address)),
            _ => false,
        };
        self.submit(queue, work)?;
        if waits { self.wait_for(queue) } else { Ok(()) }
    }

    fn is_on_device(&self, address: u64) -> bool {
        self.context.allocator.holder(address).is_some_and(|holder| holder.kind != Kind::Pinned)
    }

    fn is_pageable(&self, address: u64) -> bool {
        !self.context.allocator.covers(address) && self.memory.registered.holder(address).is_none()
    }

    /// The address of a part of a variable.
    pub(super) fn symbol_range(&mut self, symbol: u64, offset: u64, bytes: u64) -> Reply<u64> {
        let (address, size) = self.variable(symbol)?;
        let reason = format_args!("the variable has {size} bytes, and {bytes} are asked for from {offset}");
        Status::InvalidValue.unless(offset.saturating_add(bytes) <= size, reason)?;
        Ok(address + offset)
    }

    fn check_rows(&self, rows: Rows, extent: Extent, must_be_on_device: bool) -> Reply {
        check_pointer(rows.address)?;
        Status::InvalidPitchValue.unless(extent[0] <= rows.pitch, "a row is wider than its pitch")?;
        if self.context.allocator.covers(rows.address) || must_be_on_device && self.is_pageable(rows.address)
        {
            self.context.allocator.check(rows.address, rows.span(extent))?;
        }
        Ok(())
    }

    fn copy(&mut self, to: Rows, from: Rows, extent: Extent, kind: u32) -> Reply<Work> {
        Status::InvalidMemcpyDirection
            .unless(kind <= INFERRED, format_args!("{kind} is no cudaMemcpyKind"))?;
        if total(extent) != 0 {
            self.check_rows(to, extent, kind & 1 != 0)?;
            self.check_rows(from, extent, kind & 2 != 0)?;
        }
        Ok(Work::Transfer(Transfer { to, from, extent }))
    }

    pub(super) fn copy_1d(&mut self, to: u64, from: u64, bytes: u64, kind: u32) -> Reply<Work> {
        self.copy(Rows::flat(to, bytes), Rows::flat(from, bytes), [bytes, 1, 1], kind)
    }

    /// A `cudaMemcpy3DParms`. Where an array takes part, widths are in its elements.
    pub(super) fn copy_3d(&mut self, address: u64) -> Reply<Work> {
        let fields = self.fields(address, 156)?;
        let mut extent = fields.words(128);
        let mut element = 1;
        let [from, to] = [0, 64].map(|side| {
            let [array, x, y, z, address, pitch, _, height] = fields.words(side);
            if array == 0 {
                return Ok(Rows { address, pitch, height }.from([x, y, z]));
            }
            element = self.arrays.get(array)?.element_bytes();
            self.array_rows(array, [x.saturating_mul(element), y, z])
        });
        extent[0] = extent[0].saturating_mul(element);
        self.copy(to?, from?, extent, fields.unsigned(152))
    }

    fn filling(&mut self, to: Rows, extent: Extent, pattern: &[u8]) -> Reply<Work> {
        if total(extent) != 0 {
            self.check_rows(to, extent, true)?;
        }
        Ok(Work::Fill(Fill { to, extent, pattern: pattern.into() }))
    }

    /// A `cudaMemsetParams`.
    pub(super) fn fill_node(&mut self, address: u64) -> Reply<Work> {
        let fields = self.fields(address, 40)?;
        let ([address, pitch, _, width, height], [value, element]) = (fields.words(0), fields.unsigneds(16));
        Status::InvalidValue.unless(matches!(element, 1 | 2 | 4), "an element has 1, 2 or 4 bytes")?;
        let width = width.saturating_mul(element.into());
        let rows = Rows::flat(address, if height == 1 { width } else { pitch });
        self.filling(rows, [width, height, 1], &value.to_le_bytes()[..element as usize])
    }

    pub(super) fn fill(&mut self, Fill { to, extent, pattern }: &Fill, stream: Stream) -> Reply {
        if total(*extent) == 0 {
            return Ok(());
        }
        for start in to.starts(*extent) {
            match (self.context.allocator.bytes(start, extent[0])?, &pattern[..]) {
                (row, &[byte]) => row.fill(byte),
                (row, _) => {
                    row.chunks_mut(pattern.len()).for_each(|element| element.copy_from_slice(pattern))
                }
            }
        }
        self.context
            .recording
            .schedule
            .push(Command::Fill { address: to.address, bytes: total(*extent) }, stream);
        Ok(())
    }

    pub(super) fn transfer(&mut self, &Transfer { to, from, extent }: &Transfer, stream: Stream) -> Reply {
        let (width, bytes) = (extent[0], total(extent));
        if bytes == 0 {
            return Ok(());
        }
        let sides = [to, from].map(|rows| self.is_on_device(rows.address));
        for (to, from) in to.starts(extent).zip(from.starts(extent)) {
            if sides == [false, true] {
                self.inspect(from, width);
            }
            self.move_bytes(to, from, width)?;
        }
        // Rows with gaps between them are recorded as if they had none.
        let command = match sides {
            [true, true] => Command::CopyWithin { from: from.address, to: to.address, bytes },
            [true, false] => Command::Copy { address: to.address, bytes },
            [false, true] => Command::CopyBack { address: from.address, bytes },
            [false, false] => return Ok(()),
        };
        self.context.recording.schedule.push(command, stream);
        Ok(())
    }

    fn move_bytes(&mut self, to: u64, from: u64, bytes: u64) -> Reply {
        const PIECE: u64 = 1 << 20;
        let [to, from] = [to, from].map(|address| self.memory.registered.host_address(address));
        let allocator = &mut self.context.allocator;
        match (allocator.covers(to), allocator.covers(from)) {
            (true, true) => allocator.copy(to, from, bytes)?,
            (true, false) => self.guest.read_into(from, allocator.bytes(to, bytes)?)?,
            (false, true) => self.guest.write(to, allocator.bytes(from, bytes)?)?,
            (false, false) => {
                for done in (0..bytes).step_by(PIECE as usize) {
                    let piece = self.guest.read(from.wrapping_add(done), PIECE.min(bytes - done) as usize)?;
                    self.guest.write(to.wrapping_add(done), &piece)?;
                }
            }
        }
        Ok(())
    }
}
