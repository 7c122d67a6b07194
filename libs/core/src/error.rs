//! A failure, which each shim turns into its own library's status and one line.

use anywarp_abi::cuda::*;
use anywarp_abi::private::Failure;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    InvalidValue,
    InvalidSize,
    NotSupported,
    OutOfMemory,
    /// A copy to or from the host failed.
    MapFailed,
    /// There is no driver, no device, or not the library that the user named.
    NotInitialized,
    /// The work could not be queued.
    Failed,
}

#[derive(Clone, Debug)]
pub struct Error {
    pub kind: Kind,
    /// `None` for a cause that has been reported already.
    pub cause: Option<String>,
}

pub type Result<T> = std::result::Result<T, Error>;

/// Returns an [`Error`] with a [`Kind`] and a formatted cause.
#[macro_export]
macro_rules! fail {
    ($kind:ident, $($cause:tt)+) => {
        return Err($crate::Error { kind: $crate::Kind::$kind, cause: Some(format!($($cause)+)) }.into())
    };
}

impl Error {
    pub fn as_kind(self, kind: Kind) -> Self {
        Self { kind, ..self }
    }
}

impl From<Failure> for Error {
    fn from(Failure { code, cause }: Failure) -> Self {
        let kind = match code {
            CUDA_ERROR_INVALID_VALUE => Kind::InvalidValue,
            CUDA_ERROR_NOT_SUPPORTED => Kind::NotSupported,
            CUDA_ERROR_OUT_OF_MEMORY => Kind::OutOfMemory,
            _ => Kind::Failed,
        };
        Self { kind, cause }
    }
}

/// For a call made within [`crate::Stream::with`].
impl From<anywarp_driver::Error> for Error {
    fn from(error: anywarp_driver::Error) -> Self {
        let cause = crate::driver::find().and_then(|driver| driver.services.take_cause());
        Failure { code: error.code, cause }.into()
    }
}
