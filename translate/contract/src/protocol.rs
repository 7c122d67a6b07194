//! What the runtime and the compiler process say to each other.
//!
//! The compiler is `anywarp compiler-process`, with a socket as its standard input. On that socket
//! it sends its [`BUILD_ID`] as a `String`, then answers each `Request` with a `Response`, and it
//! exits once the socket is shut, even in the middle of a kernel.

use serde::{Serialize, de::DeserializeOwned};
use std::io::{self, Read};

/// The subcommand that turns `anywarp` into the compiler process.
pub const SUBCOMMAND: &str = "compiler-process";

/// As [`SUBCOMMAND`], for the process in which Intel's driver compiles. It answers each
/// [`crate::intel::Build`] with a [`crate::intel::Built`].
pub const OPENCL_SUBCOMMAND: &str = "opencl-process";

/// Equal in two builds only if they agree on the IR, the messages and the launch ABI.
pub const BUILD_ID: &str = concat!(env!("CARGO_PKG_VERSION"), "+", env!("ANYWARP_CONTRACT_HASH"));

/// A message as it travels: its length as a little-endian `u64`, then its bytes.
pub fn encode(message: &impl Serialize) -> Vec<u8> {
    let mut bytes = postcard::to_extend(message, vec![0; 8]).expect("plain data always serialises");
    let length = bytes.len() as u64 - 8;
    bytes[..8].copy_from_slice(&length.to_le_bytes());
    bytes
}

/// Reads one message. The end of the input is `ErrorKind::UnexpectedEof`.
pub fn read<T: DeserializeOwned>(mut input: impl Read) -> io::Result<T> {
    let mut length = [0; 8];
    input.read_exact(&mut length)?;
    let length = u64::from_le_bytes(length);
    let mut bytes = Vec::new();
    if input.take(length).read_to_end(&mut bytes)? as u64 != length {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    postcard::from_bytes(&bytes).map_err(|error| io::Error::new(io::ErrorKind::InvalidData, error))
}
