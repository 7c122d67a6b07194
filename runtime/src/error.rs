//! A failure: the status that the program gets, and the line that its user gets.

use anywarp_device::Fault;
use anywarp_ptx::{ErrorKind, image, link};
use std::fmt;

/// The `CUresult` values that anywarp returns.
#[repr(u32)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    InvalidValue = 1,
    OutOfMemory = 2,
    NotInitialized = 3,
    Deinitialized = 4,
    NoDevice = 100,
    InvalidDevice = 101,
    InvalidImage = 200,
    InvalidContext = 201,
    MapFailed = 205,
    NoBinaryForGpu = 209,
    UnsupportedLimit = 215,
    PeerAccessUnsupported = 217,
    InvalidPtx = 218,
    JitCompilerNotFound = 221,
    UnsupportedExecAffinity = 224,
    FileNotFound = 301,
    OperatingSystem = 304,
    InvalidHandle = 400,
    IllegalState = 401,
    LossyQuery = 402,
    NotFound = 500,
    NotReady = 600,
    IllegalAddress = 700,
    LaunchOutOfResources = 701,
    LaunchTimeout = 702,
    PeerAccessAlreadyEnabled = 704,
    PeerAccessNotEnabled = 705,
    ContextIsDestroyed = 709,
    Assert = 710,
    HostMemoryAlreadyRegistered = 712,
    HostMemoryNotRegistered = 713,
    MisalignedAddress = 716,
    LaunchFailed = 719,
    CooperativeLaunchTooLarge = 720,
    NotPermitted = 800,
    NotSupported = 801,
    CaptureUnsupported = 900,
    CaptureInvalidated = 901,
    CaptureMerge = 902,
    CaptureUnmatched = 903,
    CaptureUnjoined = 904,
    CaptureIsolation = 905,
    CaptureImplicit = 906,
    CapturedEvent = 907,
    CaptureWrongThread = 908,
    Timeout = 909,
    GraphExecUpdateFailure = 910,
    InvalidClusterSize = 912,
    InvalidResourceType = 914,
    InvalidResourceConfiguration = 915,
    Unknown = 999,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    pub status: Status,
    /// `None` for an answer that correct programs expect, and for a cause already reported.
    pub message: Option<String>,
}

pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    #[cold]
    pub fn new(status: Status, message: impl Into<String>) -> Self {
        Self { status, message: Some(message.into()) }
    }

    /// For a failure that is kept and returned again: only the first copy has the message.
    pub(crate) fn report(&mut self) -> Self {
        Self { status: self.status, message: self.message.take() }
    }
}

/// Returns an [`Error`] with a [`Status`] variant and a formatted message.
#[macro_export]
macro_rules! fail {
    ($status:ident, $($message:tt)+) => {
        return Err($crate::Error::new($crate::Status::$status, format!($($message)+)))
    };
}

/// An error that is not logged.
impl From<Status> for Error {
    fn from(status: Status) -> Self {
        Self { status, message: None }
    }
}

impl From<Fault> for Status {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Assert => Self::Assert,
            Fault::IllegalAddress(_) | Fault::BadHandle | Fault::OutsideSurface => {
                Self::IllegalAddress
            }
            Fault::MisalignedAddress => Self::MisalignedAddress,
            Fault::OutOfMemory => Self::LaunchOutOfResources,
            Fault::Starvation => Self::LaunchTimeout,
            _ => Self::LaunchFailed,
        }
    }
}

impl From<anywarp_device::Error> for Error {
    fn from(error: anywarp_device::Error) -> Self {
        let status = match error {
            anywarp_device::Error::OutOfMemory(_) => Status::OutOfMemory,
            anywarp_device::Error::Unsupported(_) => Status::NotSupported,
            anywarp_device::Error::Failed(_) => Status::Unknown,
            anywarp_device::Error::Lost(fault) => fault.into(),
            // Programs expect this of a destructor's calls.
            anywarp_device::Error::Exiting => return Status::Deinitialized.into(),
        };
        Self::new(status, error.to_string())
    }
}

impl From<anywarp_ptx::Error> for Error {
    fn from(error: anywarp_ptx::Error) -> Self {
        let status = match error.kind {
            ErrorKind::Invalid => Status::InvalidPtx,
            ErrorKind::Unsupported => Status::NotSupported,
            ErrorKind::NotFound => Status::NotFound,
        };
        Self::new(status, error.to_string())
    }
}

impl From<image::Error> for Error {
    fn from(error: image::Error) -> Self {
        let status = match error {
            image::Error::NoPtx { .. } => Status::NoBinaryForGpu,
            image::Error::Invalid(_) => Status::InvalidImage,
        };
        Self::new(status, error.to_string())
    }
}

impl From<link::Error> for Error {
    fn from(error: link::Error) -> Self {
        match error {
            link::Error::Image(error) => error.into(),
            link::Error::Ptx(error) => error.into(),
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.message {
            Some(message) => f.write_str(message),
            None => write!(f, "{:?}", self.status),
        }
    }
}

impl std::error::Error for Error {}
