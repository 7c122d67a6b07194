//! A launch whose kernel asks the host for more work, which runs before the queue's next command.

use crate::{Command, Result};

/// Runs in the place of its launch, and reports its own failures. On the CPU the queue's thread runs
/// it. On a GPU the submitter does, which a [`crate::Deferring`] queue leaves to a thread.
pub trait Family: Send + Sync {
    /// # Safety
    /// As for [`crate::Queue::submit`].
    unsafe fn run(&self, queue: &dyn Steps);
}

/// A queue as a [`Family`] has it, ahead of the later commands.
pub trait Steps {
    /// # Safety
    /// As for [`crate::Queue::submit`].
    unsafe fn submit(&self, command: Command) -> Result<()>;

    /// Waits for everything submitted so far.
    fn finish(&self) -> Result<()>;
}

impl Command {
    pub(crate) fn family(&self) -> Option<&dyn Family> {
        match self {
            Self::Launch(launch) => launch.family.as_deref(),
            _ => None,
        }
    }
}
