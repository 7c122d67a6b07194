//! `ANYWARP_RECORD`: the kernels that a run launched, for `anywarp precompile`. Users keep these
//! files, so a line holds only facts about the program, and none about this build.

use crate::log;
use anywarp_contract::Variant;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::sync::LazyLock;

pub const FORMAT: u32 = 1;

/// One line of JSON.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Launched {
    pub format: u32,
    pub kernel: String,
    /// The program or library that holds its PTX. Code made at run time has none.
    pub file: Option<String>,
    /// What chose among a fatbin's PTX: 86 for 8.6.
    pub capability: u32,
    pub block: [u32; 3],
    /// The values of its selectors, by their offsets among the parameters.
    pub parameters: BTreeMap<usize, u8>,
    pub variant: Variant,
    /// The program's limit for a thread's stack, if that mattered.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stack: Option<u32>,
}

static FILE: LazyLock<log::File> = LazyLock::new(|| log::File::named_by("ANYWARP_RECORD"));

pub(super) fn is_on() -> bool {
    FILE.is_wanted()
}

impl Launched {
    pub(super) fn append(&self) {
        FILE.append(&serde_json::to_string(self).expect("it is plain data"));
    }
}
