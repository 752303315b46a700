//! The functions that the driver provides to kernels: `vprintf`, `malloc`, `free` and `__assertfail`.

use std::sync::OnceLock;

use parking_lot::Mutex;

use super::fault::{FaultKind, Stop};
use super::heap::Heap;
use super::memory::{Buffer, EXTERNALS, HEAP, Region};
use super::printf;
use super::registers::{Input, Output, WideDestination, WideSource, active};
use super::run::Context;
use super::sass::Decoder;

#[derive(Default)]
pub(super) struct System {
    names: Vec<String>,
    /// Made when a kernel first allocates.
    arena: OnceLock<Buffer>,
    heap: Mutex<Heap>,
    /// Standard output and standard error.
    output: Mutex<(Vec<u8>, Vec<u8>)>,
}

/// Where a call's arguments and result are: in pairs of registers from R4 on.
#[derive(Clone, Copy)]
pub(super) struct Frame {
    arguments: [WideSource; 4],
    result: WideDestination,
}

impl Frame {
    pub fn new(d: &mut Decoder) -> Self {
        Self { arguments: [4, 6, 8, 10].map(|number| d.fixed(number).0), result: d.fixed(4).1 }
    }
}

impl System {
    pub fn address_of(&mut self, name: &str) -> u64 {
        let known = self.names.iter().position(|known| known == name);
        let number = known.unwrap_or_else(|| {
            self.names.push(name.into());
            self.names.len() - 1
        });
        EXTERNALS + number as u64
    }

    pub fn name_at(&self, address: u64) -> Option<&str> {
        self.names.get(usize::try_from(address.checked_sub(EXTERNALS)?).ok()?).map(String::as_str)
    }

    pub fn take_output(&mut self) -> (Vec<u8>, Vec<u8>) {
        std::mem::take(self.output.get_mut())
    }

    pub fn heap(&self) -> Option<Region> {
        self.arena.get().map(|arena| arena.at(HEAP))
    }

    /// Calls a function once for each lane of `mask`.
    pub fn call(&self, name: &str, frame: Frame, context: &mut Context, mask: u32) -> Result<(), Stop> {
        context.in_order()?;
        let [a, b, c, d] = frame.arguments.map(|argument| argument.read(context.registers));
        let (mut results, mut failure) = ([0; 32], None);
        for lane in active(mask) {
            match name {
                "vprintf" => {
                    let (text, arguments) = printf::format(&mut (&mut *context, lane), a[lane], b[lane])?;
                    self.output.lock().0.extend(text);
                    results[lane] = arguments;
                }
                "malloc" => {
                    let arena =
                        self.arena.get_or_init(|| Buffer::new(context.kernel.device.heap_bytes as usize));
                    results[lane] = self
                        .heap
                        .lock()
                        .allocate(a[lane], arena.at(HEAP).bytes)
                        .map_or(0, |offset| HEAP + offset);
                }
                "free" if a[lane] == 0 || self.heap.lock().free(a[lane].wrapping_sub(HEAP)) => {}
                "free" => {
                    let cause =
                        format!("free of {:#x}, which malloc did not return or is free already", a[lane]);
                    return Err(Stop::fault(FaultKind::Trap, lane, cause));
                }
                "__assertfail" => {
                    let mut text = |address| {
                        printf::string(&mut (&mut *context, lane), address, usize::MAX)
                            .map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
                    };
                    let (condition, file, function, line) =
                        (text(a[lane])?, text(b[lane])?, text(d[lane])?, c[lane] as u32);
                    let ([bx, by, bz], [x, y, z]) = (context.block().position, context.thread_index(lane));
                    let report = format!(
                        "{file}:{line}: {function}: block: [{bx},{by},{bz}], thread: [{x},{y},{z}] Assertion `{condition}` failed.\n"
                    );
                    self.output.lock().1.extend(report.bytes());
                    failure.get_or_insert(Stop::fault(
                        FaultKind::Assert,
                        lane,
                        format!("the assertion `{condition}` failed"),
                    ));
                }
                _ => {
                    let cause = format!(
                        "the device function {name} is not supported; change the kernel so that it does not call it"
                    );
                    return Err(Stop::fault(FaultKind::Unsupported, lane, cause));
                }
            }
        }
        frame.result.write(context.registers, mask, results);
        failure.map_or(Ok(()), Err)
    }
}

/// Memory as one lane sees it.
impl printf::Memory for (&mut Context<'_>, usize) {
    type Error = Stop;

    fn read(&mut self, address: u64, bytes: &mut [u8]) -> Result<(), Stop> {
        self.0.read_bytes(super::run::Space::Generic, self.1, address, bytes)
    }
}
