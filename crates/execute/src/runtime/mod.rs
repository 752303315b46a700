//! CUDA's runtime API, served to a host program. Work is done when it is submitted, which is one of the
//! orders that CUDA allows; the trace keeps the real dependences.

mod arguments;
mod capture;
mod code;
mod copies;
mod device;
mod driver;
mod graph;
mod graphs;
mod launches;
mod memory;
mod properties;
mod registered;
mod streams;
mod textures;
mod work;

use std::collections::{BTreeMap, BTreeSet};

use warpclock_base::{Error, Result};

use crate::context::{Context, Kind};
use crate::process::{Call, Gone, Guest, closed_library};
use crate::program::{Hooks, Message};
use crate::status::{Failure, Status, describe};

/// Why a call has no plain success.
enum Stop {
    Failed(Failure),
    /// An error that the user has been told of.
    Quiet(Status),
    /// This part of the runtime does not have the function.
    Unknown,
    Gone,
}

type Reply<T = ()> = std::result::Result<T, Stop>;

impl From<Failure> for Stop {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Failed(error.into())
    }
}

impl From<Gone> for Stop {
    fn from(_: Gone) -> Self {
        Self::Gone
    }
}

/// Objects that a program knows by handles.
struct Table<T> {
    noun: &'static str,
    entries: BTreeMap<u64, T>,
}

impl<T> Table<T> {
    fn new(noun: &'static str) -> Self {
        Self { noun, entries: BTreeMap::new() }
    }

    fn get(&mut self, handle: u64) -> Reply<&mut T> {
        let unknown =
            || Status::InvalidResourceHandle.because(format!("{handle:#x} is no {}", self.noun)).into();
        self.entries.get_mut(&handle).ok_or_else(unknown)
    }

    fn remove(&mut self, handle: u64) -> Reply {
        self.get(handle)?;
        self.entries.remove(&handle);
        Ok(())
    }
}

/// A kernel's fault, which lasts until the device is reset.
#[derive(Clone, Copy)]
struct Broken {
    status: Status,
    /// As on a GPU, the program learns of it when it first waits.
    is_known: bool,
}

pub struct Runtime<'a> {
    context: &'a mut Context,
    guest: &'a mut Guest,
    hooks: Hooks<'a>,
    code: code::Code,
    memory: memory::Holdings,
    streams: streams::Streams,
    graphs: graphs::Graphs,
    arrays: Table<textures::Array>,
    /// Values that the program may set and read back, and that change nothing here.
    settings: BTreeMap<(&'static str, u64), u64>,
    /// Each thread's last error.
    errors: BTreeMap<u64, Status>,
    broken: Option<Broken>,
    /// Where the texts that the program was given lie.
    texts: BTreeMap<String, u64>,
    /// The functions and errors that the user has been told of.
    told: BTreeSet<(String, u32)>,
    process: Option<u64>,
    last_handle: u64,
    /// What each kernel that faulted did.
    pub faults: Vec<String>,
}

impl<'a> Runtime<'a> {
    pub fn new(context: &'a mut Context, guest: &'a mut Guest, hooks: Hooks<'a>) -> Self {
        Self {
            context,
            guest,
            hooks,
            code: code::Code::default(),
            memory: memory::Holdings::default(),
            streams: streams::Streams::default(),
            graphs: graphs::Graphs::default(),
            arrays: Table::new("array"),
            settings: BTreeMap::new(),
            errors: BTreeMap::new(),
            broken: None,
            texts: BTreeMap::new(),
            told: BTreeSet::new(),
            process: None,
            last_handle: 0x1000,
            faults: Vec::new(),
        }
    }

    /// Whether the program has made any call.
    pub fn was_called(&self) -> bool {
        self.process.is_some()
    }

    /// Answers calls until the program has ended, or the user asks to stop.
    pub fn serve(&mut self) -> Result<()> {
        while let Ok(call) = self.guest.call() {
            let stopped = self.context.options.progress.stopped();
            let status = match if stopped { Err(Error::Interrupted.into()) } else { self.answer(&call) } {
                Ok(value) => Ok(value),
                Err(Stop::Quiet(status)) => Err(status),
                Err(Stop::Failed(Failure::Refused(status, reason) | Failure::Faulted(status, reason))) => {
                    if self.told.insert((call.name.clone(), status as u32)) {
                        let [error, _] = describe(status as u32);
                        let note = format!("{} gave {error}: {reason}", call.name.trim_start_matches('_'));
                        (self.hooks.tell)(Message::Note(&note));
                        self.context.recording.note(note);
                    }
                    Err(status)
                }
                Err(Stop::Failed(Failure::Ended(error))) => return Err(self.dismiss(error)),
                Err(Stop::Unknown) => return Err(self.dismiss(unsupported(&call.name))),
                Err(Stop::Gone) => break,
            };
            self.errors.extend(status.err().map(|status| (call.thread, status)));
            if self.guest.answer(status.unwrap_or_else(|status| status as u64)).is_err() {
                break;
            }
        }
        self.inspect_all();
        Ok(())
    }

    fn dismiss(&mut self, error: Error) -> Error {
        // A program that has gone has nowhere to print.
        let _ = self.print_output();
        self.guest.dismiss();
        error
    }

    fn answer(&mut self, call: &Call) -> Reply<u64> {
        self.meet(call.process)?;
        let known = self.broken.filter(|broken| broken.is_known).map(|broken| broken.status);
        let code = |status: Option<Status>| Ok(known.or(status).map_or(0, |status| status as u64));
        match call.name.as_str() {
            "cudaGetLastError" => return code(self.errors.remove(&call.thread)),
            "cudaPeekAtLastError" => return code(self.errors.get(&call.thread).copied()),
            "cudaGetErrorName" => return self.text(describe(call.unsigned(0))[0]),
            "cudaGetErrorString" => return self.text(describe(call.unsigned(0))[1]),
            "cudaCreateChannelDesc" => return self.create_channel_description(call),
            "cudaDeviceReset" | "cudaThreadExit" => return self.reset().map(|()| 0),
            _ => {}
        }
        match self.compiler_call(call) {
            Err(Stop::Unknown) => known.map_or(Ok(()), |status| Err(Stop::Quiet(status)))?,
            reply => return reply,
        }
        let parts = [
            Self::launch_call,
            Self::stream_call,
            Self::event_call,
            Self::copy_call,
            Self::memory_call,
            Self::pool_call,
            Self::registered_call,
            Self::device_call,
            Self::capture_call,
            Self::graph_call,
            Self::node_call,
            Self::texture_call,
            Self::driver_call,
        ];
        let mut replies = parts.into_iter().map(|part| part(self, call));
        replies.find(|reply| !matches!(reply, Err(Stop::Unknown))).unwrap_or(Err(Stop::Unknown)).map(|()| 0)
    }

    /// Gives the first process that calls the shared memory, and refuses any other.
    fn meet(&mut self, process: u64) -> Reply {
        let shared = self.context.allocator.shared().addresses();
        let cause = match self.process.replace(process) {
            Some(first) if first != process => {
                "a second process uses CUDA, and only one can be traced: trace each on its own"
            }
            None if !self.guest.map_shared(shared.start, shared.end - shared.start)? => {
                "the program has no room for managed and pinned memory; is `ulimit -v` set?"
            }
            _ => return Ok(()),
        };
        Err(Error::invalid(cause).into())
    }

    fn new_handle(&mut self) -> u64 {
        self.last_handle += 16;
        self.last_handle
    }

    /// A new handle, which is also stored at `address`.
    fn hand_out(&mut self, address: u64) -> Reply<u64> {
        let handle = self.new_handle();
        self.put(address, handle).map(|()| handle)
    }

    /// The address of a copy that the program can use for as long as it runs.
    fn lasting(&mut self, bytes: &[u8]) -> Reply<u64> {
        let address = self.context.allocate(bytes.len() as u64, Kind::Pinned)?;
        self.context.allocator.bytes(address, bytes.len() as u64)?.copy_from_slice(bytes);
        Ok(address)
    }

    /// The address of a C string that lasts.
    fn text(&mut self, text: &str) -> Reply<u64> {
        if let Some(&address) = self.texts.get(text) {
            return Ok(address);
        }
        let address = self.lasting(&[text.as_bytes(), &[0]].concat())?;
        self.texts.insert(text.into(), address);
        Ok(address)
    }

    /// Notes that a request is accepted, and does not change the simulated time as it might a GPU's.
    fn ignore(&mut self, what: &str) {
        self.context.recording.note(format!("{what} has no effect on the trace"));
    }

    fn print_output(&mut self) -> Reply {
        let (output, errors) = self.context.take_output();
        for (stream, bytes) in [(1, output), (2, errors)].into_iter().filter(|(_, bytes)| !bytes.is_empty()) {
            self.guest.print(stream, &bytes)?;
        }
        Ok(())
    }

    /// What happens whenever the host has waited: kernels' output appears, and so does their fault.
    fn catch_up(&mut self) -> Reply {
        self.print_output()?;
        let Some(broken) = &mut self.broken else { return Ok(()) };
        broken.is_known = true;
        Err(Stop::Quiet(broken.status))
    }

    fn reset(&mut self) -> Reply {
        self.print_output()?;
        self.context.recording.schedule.synchronize();
        self.free_all()?;
        self.broken = None;
        self.errors.clear();
        Ok(self.context.reload()?)
    }
}

fn unsupported(function: &str) -> Error {
    Error::invalid(match closed_library(function) {
        Some(advice) => format!("the program calls {function}: {advice}"),
        None if function.contains("cuda") => format!(
            "the program calls {function}, which is not supported: do without it (docs/programs.md lists what \
             is), or trace the program on a GPU with Accel-Sim's tracer"
        ),
        None => format!(
            "the program calls {function}, and the driver API is not supported: use the runtime API, with nvcc's \
             `-cudart shared`, or trace the program on a GPU with Accel-Sim's tracer"
        ),
    })
}
