//! What the stand-in and warpclock say to each other. Both compile this file.
//!
//! The stand-in sends a [`Call`], then obeys orders until one is [`RETURN`]. An order is [`ORDER_WORDS`]
//! native words: its kind, then its operands.

use core::ffi::CStr;

/// The environment variable that has the number of the program's end of the socket.
pub const SOCKET_VARIABLE: &CStr = c"WARPCLOCK_SOCKET";
/// The most words of arguments that a function has.
pub const ARGUMENT_WORDS: usize = 14;
/// Room for a function's name, with a zero after it.
pub const NAME_BYTES: usize = 64;
/// The length of an order.
pub const ORDER_WORDS: usize = 5;

/// A call of one of the stand-in's functions.
#[repr(C)]
pub struct Call {
    /// The CUDA release that the program was linked with: 12 or 13.
    pub release: u64,
    /// The calling process.
    pub process: u64,
    /// The calling thread.
    pub thread: u64,
    /// The six argument registers, then what lay on the stack.
    pub arguments: [u64; ARGUMENT_WORDS],
    /// The function.
    pub name: [u8; NAME_BYTES],
}

/// `value`: ends the call.
pub const RETURN: u64 = 0;
/// `address, bytes`: send that memory.
pub const READ: u64 = 1;
/// `address, bytes`: fill that memory with the bytes that follow.
pub const WRITE: u64 = 2;
/// `address`: send the length of the string there.
pub const MEASURE: u64 = 3;
/// `address, bytes, descriptor`: map the file there, and send where it went.
pub const MAP: u64 = 4;
/// `descriptor, bytes`: put the bytes that follow into C's `stdout` (1) or `stderr` (2).
pub const PRINT: u64 = 5;
/// `function, a, b, c`: call it, and send a word when it has returned.
pub const INVOKE: u64 = 6;
/// `name`: send the address of the exported function whose name is the string there, or 0.
pub const FIND: u64 = 7;
/// `status`: flush C's streams, and end the process.
pub const EXIT: u64 = 8;
