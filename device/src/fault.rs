//! Why a launch fails.

use anywarp_contract::fault;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    #[error("it executed `trap`")]
    Trap,
    #[error("it accessed an illegal address{}", .0.map(|it| format!(", {it:#x}")).unwrap_or_default())]
    IllegalAddress(Option<u64>),
    #[error("it accessed a misaligned address")]
    MisalignedAddress,
    #[error("a thread's stack overflowed (cudaLimitStackSize sets its size)")]
    StackOverflow,
    #[error("it called through a pointer that is not to a function of its own module and type")]
    ForeignFunction,
    #[error("it used a texture or a surface that is destroyed, unbound or of another kind")]
    BadHandle,
    #[error("it accessed a place outside a surface, in the boundary mode that traps")]
    OutsideSurface,
    #[error("work that it launched could not run")]
    Child,
    #[error("an assertion failed")]
    Assert,
    #[error("its threads wait at barriers that can never complete")]
    Deadlock,
    #[error(
        "its blocks keep polling memory while later blocks cannot start, as the device holds no \
         more at once (ANYWARP_STALL_SECONDS sets how long they may)"
    )]
    Starvation,
    #[error("there is no memory for its threads' registers and local variables")]
    OutOfMemory,
    #[error("the work that it waited for will never be done, as its process has ended or failed")]
    Abandoned,
    #[error("the device reported an error")]
    Device,
}

impl Fault {
    /// What compiled code means by these bits of [`fault`].
    pub(crate) fn from_bits(bits: u32) -> Self {
        let causes = [
            (fault::ASSERTION, Self::Assert),
            (fault::STACK_OVERFLOW, Self::StackOverflow),
            (fault::FOREIGN_FUNCTION, Self::ForeignFunction),
            (fault::BAD_HANDLE, Self::BadHandle),
            (fault::OUTSIDE_SURFACE, Self::OutsideSurface),
            (fault::STARVATION, Self::Starvation),
        ];
        causes.into_iter().find(|(bit, _)| bits & bit != 0).map_or(Self::Trap, |(_, fault)| fault)
    }
}
