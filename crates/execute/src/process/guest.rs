//! The running program, as the runtime sees it: calls come in, and its memory can be read and written.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::mem::offset_of;
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use warpclock_base::Progress;

use super::{StandIn, wire};
use crate::binary::number;

/// The longest that the program's end, or Ctrl-C, goes unnoticed.
const PATIENCE: Duration = Duration::from_millis(20);
/// How long a program that is told to end may take to flush its output.
const GRACE: Duration = Duration::from_secs(2);
/// Reads that are ordered at once. Their orders must fit in the socket's buffer.
const READS_AT_ONCE: usize = 256;
/// The longest name of a kernel or a variable.
const MAX_TEXT_BYTES: u64 = 1 << 24;

/// The program has ended, or the user has asked to stop.
#[derive(Debug, Clone, Copy)]
pub struct Gone;

/// A call of a CUDA function.
pub struct Call {
    /// The function, without the ending that its per-thread twin has.
    pub name: String,
    /// Whether stream 0 is the calling thread's own.
    pub per_thread_stream: bool,
    pub release: u32,
    pub process: u64,
    pub thread: u64,
    /// Its arguments, as the x86-64 calling convention spreads them over words. A `dim3` takes two.
    pub words: [u64; wire::ARGUMENT_WORDS],
}

/// How to start the program.
pub struct Start<'a> {
    pub executable: &'a Path,
    /// What it sees as its own name.
    pub name: &'a OsStr,
    pub arguments: &'a [OsString],
    pub stand_in: &'a StandIn,
    pub release: u32,
    pub stdout: Stdio,
    /// The memory that it shares with the device.
    pub shared: &'a File,
}

pub struct Guest {
    child: Child,
    socket: UnixStream,
    shared: RawFd,
    progress: Progress,
}

/// `first`, then what the variable already has.
fn prepend(variable: &str, first: impl Into<OsString>) -> OsString {
    let mut value = first.into();
    if let Some(rest) = std::env::var_os(variable).filter(|rest| !rest.is_empty()) {
        value.extend([OsStr::new(":"), &rest]);
    }
    value
}

/// Readies a process that is about to become the program. Only system calls are made.
fn prepare(inherited: [RawFd; 2]) -> io::Result<()> {
    // SAFETY: none of these calls touches memory.
    unsafe {
        if inherited.iter().any(|&descriptor| libc::fcntl(descriptor, libc::F_SETFD, 0) < 0) {
            return Err(io::Error::last_os_error());
        }
        // Where these are not allowed, the program merely has other host addresses on each run, and
        // outlives a warpclock that is killed until its next call.
        #[cfg(target_os = "linux")]
        {
            libc::personality(libc::ADDR_NO_RANDOMIZE as _);
            libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
        }
    }
    Ok(())
}

impl Guest {
    pub fn start(start: Start, progress: &Progress) -> io::Result<Self> {
        let (socket, theirs) = UnixStream::pair()?;
        socket.set_read_timeout(Some(PATIENCE))?;
        let inherited = [theirs.as_raw_fd(), start.shared.as_raw_fd()];
        let mut command = Command::new(std::path::absolute(start.executable)?);
        command
            .arg0(start.name)
            .args(start.arguments)
            .stdout(start.stdout)
            .env("LD_PRELOAD", prepend("LD_PRELOAD", StandIn::name(start.release)))
            .env("LD_LIBRARY_PATH", prepend("LD_LIBRARY_PATH", start.stand_in.folder()))
            .env(&*wire::SOCKET_VARIABLE.to_string_lossy(), format!("{:08}", inherited[0]));
        // SAFETY: `prepare` neither allocates nor locks, so it may run between fork and exec.
        unsafe { command.pre_exec(move || prepare(inherited)) };
        Ok(Self { child: command.spawn()?, socket, shared: inherited[1], progress: progress.clone() })
    }

    fn receive(&mut self, mut bytes: &mut [u8]) -> Result<(), Gone> {
        while !bytes.is_empty() {
            match self.socket.read(bytes) {
                Ok(count @ 1..) => bytes = &mut bytes[count..],
                Err(error)
                    if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted)
                        && !self.progress.stopped()
                        && matches!(self.child.try_wait(), Ok(None)) => {}
                _ => return Err(Gone),
            }
        }
        Ok(())
    }

    fn send(&mut self, bytes: &[u8]) -> Result<(), Gone> {
        self.socket.write_all(bytes).map_err(|_| Gone)
    }

    fn order(&mut self, order: [u64; wire::ORDER_WORDS]) -> Result<(), Gone> {
        self.send(bytemuck::bytes_of(&order))
    }

    fn ask(&mut self, order: [u64; wire::ORDER_WORDS]) -> Result<u64, Gone> {
        let mut word = [0; 8];
        self.order(order)?;
        self.receive(&mut word).map(|()| u64::from_le_bytes(word))
    }

    /// Waits for the next call.
    pub fn call(&mut self) -> Result<Call, Gone> {
        let mut bytes = [0; size_of::<wire::Call>()];
        self.receive(&mut bytes)?;
        let word = |offset| number::<8>(&bytes, offset).unwrap_or(0);
        let name = String::from_utf8_lossy(&bytes[offset_of!(wire::Call, name)..]);
        let name = name.trim_end_matches('\0');
        let twin_of = name.strip_suffix("_ptsz").or(name.strip_suffix("_ptds"));
        Ok(Call {
            name: twin_of.unwrap_or(name).into(),
            per_thread_stream: twin_of.is_some(),
            release: word(offset_of!(wire::Call, release)) as u32,
            process: word(offset_of!(wire::Call, process)),
            thread: word(offset_of!(wire::Call, thread)),
            words: std::array::from_fn(|index| word(offset_of!(wire::Call, arguments) + 8 * index)),
        })
    }

    /// Ends the call.
    pub fn answer(&mut self, value: u64) -> Result<(), Gone> {
        self.order([wire::RETURN, value, 0, 0, 0])
    }

    pub fn read_into(&mut self, address: u64, bytes: &mut [u8]) -> Result<(), Gone> {
        self.order([wire::READ, address, bytes.len() as u64, 0, 0])?;
        self.receive(bytes)
    }

    pub fn read(&mut self, address: u64, length: usize) -> Result<Vec<u8>, Gone> {
        let mut bytes = vec![0; length];
        self.read_into(address, &mut bytes).map(|()| bytes)
    }

    /// Fills parts of `bytes`, each from an address, with few round trips.
    pub fn gather(&mut self, parts: &[(u64, std::ops::Range<usize>)], bytes: &mut [u8]) -> Result<(), Gone> {
        for parts in parts.chunks(READS_AT_ONCE) {
            let orders = parts.iter().map(|(address, part)| [wire::READ, *address, part.len() as u64, 0, 0]);
            self.send(bytemuck::cast_slice(&Vec::from_iter(orders)))?;
            parts.iter().try_for_each(|(_, part)| self.receive(&mut bytes[part.clone()]))?;
        }
        Ok(())
    }

    pub fn read_text(&mut self, address: u64) -> Result<String, Gone> {
        let length = self.ask([wire::MEASURE, address, 0, 0, 0])?.min(MAX_TEXT_BYTES);
        Ok(String::from_utf8_lossy(&self.read(address, length as usize)?).into())
    }

    pub fn write(&mut self, address: u64, bytes: &[u8]) -> Result<(), Gone> {
        self.order([wire::WRITE, address, bytes.len() as u64, 0, 0])?;
        self.send(bytes)
    }

    /// Maps the shared memory at `address`, and says whether that worked.
    pub fn map_shared(&mut self, address: u64, bytes: u64) -> Result<bool, Gone> {
        Ok(self.ask([wire::MAP, address, bytes, self.shared as u64, 0])? == address)
    }

    /// Adds to the program's standard output (1) or error (2), after what it has printed itself.
    pub fn print(&mut self, stream: u64, bytes: &[u8]) -> Result<(), Gone> {
        self.order([wire::PRINT, stream, bytes.len() as u64, 0, 0])?;
        self.send(bytes)
    }

    /// Calls one of the program's functions.
    pub fn invoke(&mut self, function: u64, [a, b, c]: [u64; 3]) -> Result<(), Gone> {
        self.ask([wire::INVOKE, function, a, b, c]).map(drop)
    }

    /// The address of the function whose name is at `name`, or 0.
    pub fn find(&mut self, name: u64) -> Result<u64, Gone> {
        self.ask([wire::FIND, name, 0, 0, 0])
    }

    /// Ends a program that is in a call, and keeps what it has printed.
    pub fn dismiss(&mut self) {
        let began = Instant::now();
        if self.order([wire::EXIT, 2, 0, 0, 0]).is_ok() {
            while matches!(self.child.try_wait(), Ok(None)) && began.elapsed() < GRACE {
                std::thread::sleep(PATIENCE / 10);
            }
        }
    }

    /// Waits for the program's end. `None` if the user asks to stop first.
    pub fn wait(&mut self) -> io::Result<Option<ExitStatus>> {
        loop {
            match self.child.try_wait()? {
                _ if self.progress.stopped() => return Ok(None),
                None => std::thread::sleep(PATIENCE / 10),
                status => return Ok(status),
            }
        }
    }
}

impl Drop for Guest {
    fn drop(&mut self) {
        // Killing a child that has been waited for does nothing.
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}
