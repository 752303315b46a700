//! CUDA's error codes, and the two ways in which a request can fail.

use std::fmt::Display;

use warpclock_base::Error;

macro_rules! statuses {
    ($($name:ident = $code:literal $text:literal,)*) => {
        /// The errors that the runtime gives, with CUDA's own numbers and words.
        #[derive(Debug, Clone, Copy, PartialEq, Eq)]
        #[non_exhaustive]
        pub enum Status {$(
            #[doc = $text]
            $name = $code,
        )*}

        /// What `cudaGetErrorName` and `cudaGetErrorString` say.
        pub(crate) fn describe(code: u32) -> [&'static str; 2] {
            match code {
                0 => ["cudaSuccess", "no error"],
                $($code => [concat!("cudaError", stringify!($name)), $text],)*
                _ => ["unrecognized error code"; 2],
            }
        }
    };
}

statuses! {
    InvalidValue = 1 "invalid argument",
    MemoryAllocation = 2 "out of memory",
    InitializationError = 3 "initialization error",
    InvalidConfiguration = 9 "invalid configuration argument",
    InvalidPitchValue = 12 "invalid pitch argument",
    InvalidSymbol = 13 "invalid device symbol",
    InvalidDevicePointer = 17 "invalid device pointer",
    InvalidChannelDescriptor = 20 "invalid channel descriptor",
    InvalidMemcpyDirection = 21 "invalid copy direction for memcpy",
    MissingConfiguration = 52 "__global__ function call is not configured",
    InvalidDeviceFunction = 98 "invalid device function",
    NoDevice = 100 "no CUDA-capable device is detected",
    InvalidDevice = 101 "invalid device ordinal",
    UnsupportedLimit = 215 "limit is not supported on this architecture",
    InvalidResourceHandle = 400 "invalid resource handle",
    IllegalState = 401 "the operation cannot be performed in the present state",
    NotReady = 600 "device not ready",
    IllegalAddress = 700 "an illegal memory access was encountered",
    LaunchOutOfResources = 701 "too many resources requested for launch",
    Assert = 710 "device-side assert triggered",
    HostMemoryAlreadyRegistered = 712 "part or all of the requested memory range is already mapped",
    HostMemoryNotRegistered = 713 "pointer does not correspond to a registered memory region",
    IllegalInstruction = 715 "an illegal instruction was encountered",
    MisalignedAddress = 716 "misaligned address",
    LaunchFailure = 719 "unspecified launch failure",
    CooperativeLaunchTooLarge = 720 "too many blocks in cooperative launch",
    NotPermitted = 800 "operation not permitted",
    NotSupported = 801 "operation not supported",
    StreamCaptureUnsupported = 900 "operation not permitted when stream is capturing",
    StreamCaptureInvalidated = 901 "operation failed due to a previous error during capture",
    StreamCaptureMerge = 902 "operation would result in a merge of separate capture sequences",
    StreamCaptureUnmatched = 903 "capture was not ended in the same stream as it began",
    StreamCaptureUnjoined = 904 "capturing stream has unjoined work",
    StreamCaptureIsolation = 905 "dependency created on uncaptured work in another stream",
    StreamCaptureImplicit = 906 "operation would make the legacy stream depend on a capturing blocking stream",
    CapturedEvent = 907 "operation not permitted on an event last recorded in a capturing stream",
    GraphExecUpdateFailure = 910 "the graph update was not performed because it included changes which violated constraints specific to instantiated graph update",
    InvalidClusterSize = 912 "a kernel launch error has occurred due to cluster misconfiguration",
    Unknown = 999 "unknown error",
}

/// Why a request was not carried out.
#[derive(Debug, Clone)]
pub enum Failure {
    /// A GPU would refuse it too, and go on. The text has the reason.
    Refused(Status, String),
    /// A kernel did what would stop it on a GPU too. The text names the kernel, thread and source line.
    Faulted(Status, String),
    /// Nothing more can be run.
    Ended(Error),
}

impl Status {
    pub(crate) fn because(self, reason: impl Display) -> Failure {
        Failure::Refused(self, reason.to_string())
    }

    /// Refuses unless `holds`.
    pub(crate) fn unless(self, holds: bool, reason: impl Display) -> Result<(), Failure> {
        if holds { Ok(()) } else { Err(self.because(reason)) }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Ended(error)
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Refused(_, text) | Failure::Faulted(_, text) => Self::Invalid(text),
            Failure::Ended(error) => error,
        }
    }
}
