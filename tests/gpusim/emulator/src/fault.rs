//! Why a dispatch stops early.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FaultKind {
    /// An opcode, operand or modifier that the emulator does not know.
    Unsupported,
    /// An access outside mapped memory, LDS or scratch.
    Access,
    /// A register beyond what the kernel descriptor asks for.
    Register,
    /// The kernel ran `s_trap`.
    Trap,
    /// A descriptor or packet that hardware would not run.
    Dispatch,
    /// This machine lacks LLVM's disassembler, or AVX2.
    Host,
}

/// Why a dispatch stopped. Displays as one line.
#[derive(Clone, Debug)]
pub struct Fault {
    pub kind: FaultKind,
    pub cause: String,
    /// Of an access to memory that is not mapped, which hardware reports to the driver.
    pub address: Option<u64>,
    /// The address and text of the instruction at fault.
    pub instruction: Option<(u64, String)>,
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.cause)?;
        match &self.instruction {
            Some((address, text)) => write!(f, ", in `{text}` at {address:#x}"),
            None => Ok(()),
        }
    }
}

impl std::error::Error for Fault {}

/// Boxed, so that every instruction's result fits in registers.
pub(crate) type Result<T> = std::result::Result<T, Box<Fault>>;

#[cold]
pub(crate) fn fault<T>(kind: FaultKind, cause: impl Into<String>) -> Result<T> {
    Err(Box::new(Fault { kind, cause: cause.into(), address: None, instruction: None }))
}

pub(crate) fn unknown<T>(what: &str, text: &str) -> Result<T> {
    fault(FaultKind::Unsupported, format!("unknown {what} `{text}`"))
}
