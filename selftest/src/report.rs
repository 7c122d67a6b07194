//! What `--json` writes. It holds no path, no name of a user or a host, no serial number and no log.

use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fmt;

pub const FORMAT: u32 = 1;

/// A part lists only so many of its failures.
pub(crate) const LISTED_FAILURES: usize = 50;

#[derive(Serialize, Deserialize)]
pub struct Report {
    pub format: u32,
    pub version: String,
    pub date: String,
    pub device: Device,
    /// Whether every check was chosen.
    pub is_whole: bool,
    #[serde(flatten)]
    pub findings: Findings,
}

#[derive(Serialize, Deserialize)]
pub struct Device {
    pub name: String,
    /// `cpu`, `amd` or `intel`.
    pub kind: String,
    /// Such as `gfx1100`.
    pub target: String,
    pub multiprocessors: u32,
    pub memory_mib: u64,
    pub simulated: bool,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Findings {
    pub parts: Vec<Part>,
    /// By the library.
    pub providers: BTreeMap<String, String>,
    pub timings: Vec<Timing>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Part {
    pub name: String,
    pub passed: u32,
    pub failed: u32,
    /// How many were skipped for each reason.
    pub skipped: BTreeMap<String, u32>,
    pub failures: Vec<Failure>,
    pub seconds: u64,
}

#[derive(Serialize, Deserialize)]
pub struct Failure {
    pub check: String,
    pub detail: String,
}

#[derive(Serialize, Deserialize)]
pub struct Timing {
    pub what: String,
    pub value: f64,
    pub unit: String,
    pub limit: Option<Limit>,
}

/// In the timing's unit.
#[derive(Serialize, Deserialize)]
pub struct Limit {
    pub what: String,
    pub value: f64,
}

impl Findings {
    pub fn have_passed(&self) -> bool {
        self.parts.iter().all(|part| part.failed == 0)
    }
}

impl fmt::Display for Part {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let skipped: u64 = self.skipped.values().map(|&it| u64::from(it)).sum();
        write!(f, "{} passed, {} failed, {skipped} skipped", self.passed, self.failed)
    }
}

impl fmt::Display for Timing {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { what, value, unit, limit } = self;
        let digits = |value: f64| if value < 10.0 { 2 } else { 0 };
        write!(f, "{what}: {value:.*} {unit}", digits(*value))?;
        let Some(Limit { what, value: most }) = limit else { return Ok(()) };
        write!(f, ", {:.0}% of {what} ({most:.*})", 100.0 * value / most, digits(*most))
    }
}
