//! The library that a CUDA program loads in place of `libcudart.so`. It knows nothing of CUDA: it sends
//! every call to warpclock, and then reads, writes and calls as it is told. `build.rs` compiles it, for
//! Linux on x86-64.
//!
//! Safety: the addresses in orders are those that the program passed to CUDA, and are as good as it made
//! them. A bad one ends the program with `SIGSEGV`, as it would in NVIDIA's library.

#![no_std]

mod wire;

use core::ffi::{c_char, c_int, c_long, c_void};
use core::sync::atomic::{AtomicI32, Ordering::Relaxed};

use wire::{ARGUMENT_WORDS, Call, NAME_BYTES, ORDER_WORDS};

// Each export is `lea r11, [its name]; jmp warpclock_enter`. That lays the argument registers out in
// memory, and so serves every signature made of integers and pointers.
core::arch::global_asm!(
    ".text",
    "warpclock_enter:",
    "push r9; push r8; push rcx; push rdx; push rsi; push rdi",
    "mov rdi, r11; mov rsi, rsp; lea rdx, [rsp + 56]",
    "push rax",
    "call {forward}",
    "add rsp, 56",
    "ret",
    include_str!(concat!(env!("OUT_DIR"), "/exports.s")),
    forward = sym forward,
);

const RELEASE: u64 = if cfg!(release_12) { 12 } else { 13 };
const REGISTERS: usize = 6;
const SYS_GETTID: c_long = 186;
const EINTR: c_int = 4;
const EFAULT: c_int = 14;
const SIGSEGV: c_int = 11;
const MSG_NOSIGNAL: c_int = 0x4000;
const PROT_READ_WRITE: c_int = 3;
/// `MAP_SHARED | MAP_NORESERVE | MAP_FIXED_NOREPLACE`
const MAP_FLAGS: c_int = 0x1 | 0x4000 | 0x10_0000;

unsafe extern "C" {
    static stdout: *mut c_void;
    static stderr: *mut c_void;
    fn __errno_location() -> *mut c_int;
    fn _exit(status: c_int) -> !;
    fn atoi(text: *const c_char) -> c_int;
    fn dlsym(library: *mut c_void, name: *const c_char) -> usize;
    fn fflush(stream: *mut c_void) -> c_int;
    fn fwrite(bytes: *const u8, size: usize, count: usize, stream: *mut c_void) -> usize;
    fn getenv(name: *const c_char) -> *const c_char;
    fn getpid() -> c_int;
    fn mmap(at: usize, bytes: usize, protection: c_int, flags: c_int, file: c_int, offset: i64) -> usize;
    fn pthread_mutex_lock(mutex: *mut [u64; 5]) -> c_int;
    fn pthread_mutex_unlock(mutex: *mut [u64; 5]) -> c_int;
    fn raise(signal: c_int) -> c_int;
    fn recv(socket: c_int, bytes: usize, count: usize, flags: c_int) -> isize;
    fn send(socket: c_int, bytes: usize, count: usize, flags: c_int) -> isize;
    fn strlen(text: *const c_char) -> usize;
    fn syscall(number: c_long, ...) -> c_long;
}

/// A `pthread_mutex_t` that checks for errors, so that a call from inside a callback does not hang. The
/// threads of the program take turns.
static mut TURN: [u64; 5] = [0, 0, 2, 0, 0];
static SOCKET: AtomicI32 = AtomicI32::new(-1);
/// The process that made the first call.
static OWNER: AtomicI32 = AtomicI32::new(0);

fn end(message: &str) -> ! {
    unsafe {
        fwrite(message.as_ptr(), 1, message.len(), stderr);
        fflush(core::ptr::null_mut());
        _exit(2)
    }
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    end("error: warpclock's CUDA runtime failed\n")
}

/// Sends or receives all of some memory.
unsafe fn transfer(sending: bool, mut address: usize, mut bytes: usize) {
    while bytes > 0 {
        let (step, flags): (unsafe extern "C" fn(_, _, _, _) -> _, _) =
            if sending { (send, MSG_NOSIGNAL) } else { (recv, 0) };
        match unsafe { (step(SOCKET.load(Relaxed), address, bytes, flags), *__errno_location()) } {
            (done @ 1.., _) => (address, bytes) = (address + done as usize, bytes - done as usize),
            (-1, EINTR) => {}
            (-1, EFAULT) => unsafe {
                raise(SIGSEGV);
                _exit(128 + SIGSEGV)
            },
            _ => end("error: this process has no connection to `warpclock trace`, so it has no GPU\n"),
        }
    }
}

unsafe fn reply(word: usize) {
    unsafe { transfer(true, &raw const word as usize, size_of::<usize>()) }
}

unsafe fn print(stream: *mut c_void, mut bytes: usize) {
    let mut buffer = [0; 4096];
    while bytes > 0 {
        let count = bytes.min(buffer.len());
        unsafe {
            transfer(false, buffer.as_mut_ptr() as usize, count);
            fwrite(buffer.as_ptr(), 1, count, stream);
        }
        bytes -= count;
    }
}

/// Obeys orders until the call has its value.
unsafe fn obey() -> usize {
    loop {
        let mut order = [0; ORDER_WORDS];
        unsafe {
            transfer(false, order.as_mut_ptr() as usize, size_of_val(&order));
            let [kind, a, b, c, d] = order;
            match kind as u64 {
                wire::RETURN => return a,
                wire::READ => transfer(true, a, b),
                wire::WRITE => transfer(false, a, b),
                wire::MEASURE => reply(strlen(a as *const c_char)),
                wire::MAP => reply(mmap(a, b, PROT_READ_WRITE, MAP_FLAGS, c as c_int, 0)),
                wire::PRINT => print(if a == 1 { stdout } else { stderr }, b),
                wire::INVOKE => {
                    core::mem::transmute::<usize, unsafe extern "C" fn(usize, usize, usize)>(a)(b, c, d);
                    reply(0);
                }
                wire::FIND => reply(dlsym(core::ptr::null_mut(), a as *const c_char)),
                wire::EXIT => {
                    fflush(core::ptr::null_mut());
                    _exit(a as c_int)
                }
                _ => end("error: warpclock's CUDA runtime got an order that it does not know\n"),
            }
        }
    }
}

unsafe extern "C" fn forward(name: *const c_char, registers: *const u64, stack: *const u64) -> usize {
    const CUDA_ERROR_NOT_PERMITTED: usize = 800;
    unsafe {
        let errno = *__errno_location();
        let mut call = Call {
            release: RELEASE,
            process: getpid() as u64,
            thread: syscall(SYS_GETTID) as u64,
            arguments: [0; ARGUMENT_WORDS],
            name: [0; NAME_BYTES],
        };
        // Words past the last argument are the callers' frames, which are there to be read.
        registers.copy_to_nonoverlapping(call.arguments.as_mut_ptr(), REGISTERS);
        stack.copy_to_nonoverlapping(call.arguments.as_mut_ptr().add(REGISTERS), ARGUMENT_WORDS - REGISTERS);
        name.cast::<u8>().copy_to_nonoverlapping(call.name.as_mut_ptr(), strlen(name).min(NAME_BYTES));
        // A forked copy of the program runs its exit handlers too, although it has made no use of the GPU.
        let is_forked = OWNER.compare_exchange(0, getpid(), Relaxed, Relaxed).is_err_and(|it| it != getpid());
        if is_forked && call.name.starts_with(b"__cudaUnregister") {
            return 0;
        }
        if pthread_mutex_lock(&raw mut TURN) != 0 {
            return CUDA_ERROR_NOT_PERMITTED;
        }
        if SOCKET.load(Relaxed) < 0 {
            let number = getenv(wire::SOCKET_VARIABLE.as_ptr());
            SOCKET.store(if number.is_null() { -1 } else { atoi(number) }, Relaxed);
        }
        transfer(true, &raw const call as usize, size_of::<Call>());
        let value = obey();
        pthread_mutex_unlock(&raw mut TURN);
        *__errno_location() = errno;
        value
    }
}
