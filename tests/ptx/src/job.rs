//! What a runner is asked to do, and what it reports. It never sees the expected values.

use serde::{Deserialize, Serialize};

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Job {
    pub ptx: String,
    /// All are allocated before the first step.
    pub buffers: Vec<Buffer>,
    pub steps: Vec<Step>,
}

impl Job {
    pub fn target(&self) -> Option<u32> {
        target_of(&self.ptx)
    }
}

/// The `120a` in the text's `.target sm_120a`.
pub fn architecture_of(ptx: &str) -> Option<&str> {
    ptx.lines().find_map(|line| line.strip_prefix(".target sm_")?.split(',').next())
}

/// Its number.
pub fn target_of(ptx: &str) -> Option<u32> {
    architecture_of(ptx)?.trim_end_matches('a').parse().ok()
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Buffer {
    Filled(Vec<u8>),
    /// This many bytes that the host never touches, so that a large size costs nothing.
    Scratch(usize),
}

impl Buffer {
    pub fn size(&self) -> usize {
        match self {
            Self::Filled(contents) => contents.len(),
            Self::Scratch(size) => *size,
        }
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Step {
    Launch(Launch),
    Read(usize),
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Launch {
    pub kernel: String,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub dynamic_shared_bytes: u32,
    pub arguments: Vec<Argument>,
}

impl Launch {
    /// The value of each argument, given the address of each buffer.
    pub fn argument_bytes(&self, addresses: &[u64]) -> Vec<Vec<u8>> {
        let bytes = |argument: &Argument| match argument {
            Argument::Buffer(index) => addresses[*index].to_le_bytes().to_vec(),
            Argument::Bytes(bytes) => bytes.clone(),
        };
        self.arguments.iter().map(bytes).collect()
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Argument {
    Buffer(usize),
    Bytes(Vec<u8>),
}

pub struct Outcome {
    /// One for each step.
    pub results: Vec<StepResult>,
    pub printed: String,
    /// What the driver wrote to standard error.
    pub log: String,
}

/// A read gives the buffer's contents, and a launch nothing.
pub type StepResult = Result<Vec<u8>, Failure>;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Failure {
    pub kind: FailureKind,
    pub message: String,
}

impl Failure {
    pub fn other(message: impl ToString) -> Self {
        Self { kind: FailureKind::Other, message: message.to_string() }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum FailureKind {
    Trap,
    Assert,
    /// The launch was refused.
    Launch,
    Other,
}
