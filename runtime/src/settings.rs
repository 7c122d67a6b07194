//! The environment variables. An empty one counts as not set, except `CUDA_VISIBLE_DEVICES`.

pub(crate) use anywarp_device::setting as variable;

use crate::{Result, fail};
use anywarp_contract::{Target, Tier};
use anywarp_ptx::image::DEFAULT_CAPABILITY;
use std::num::NonZeroU32;
use std::path::PathBuf;
use std::sync::LazyLock;
use std::time::Duration;

pub(crate) const DEFAULT_CACHE_BYTES: u64 = 4 << 30;

/// 86 for "8.6".
pub fn parse_capability(text: &str) -> Option<u32> {
    let (major, minor) = text.split_once('.')?;
    let (major, minor) = (major.parse::<u8>().ok()?, minor.parse::<u8>().ok()?);
    ((1..100).contains(&major) && minor < 10).then(|| u32::from(major) * 10 + u32::from(minor))
}

/// The compute capability that devices report to a program whose PTX asks for nothing more.
pub fn capability() -> Result<u32> {
    capability_for(|| None)
}

/// The same for a program whose PTX needs at least this one.
pub fn capability_for(needed: impl FnOnce() -> Option<u32>) -> Result<u32> {
    capability_or(|| needed().unwrap_or(0).max(DEFAULT_CAPABILITY))
}

/// What the user has asked for, or else `chosen`.
pub(crate) fn capability_or(chosen: impl FnOnce() -> u32) -> Result<u32> {
    let Some(text) = variable("ANYWARP_CC") else { return Ok(chosen()) };
    match parse_capability(&text) {
        Some(capability) => Ok(capability),
        None => fail!(InvalidValue, "ANYWARP_CC is `{text}`, not a compute capability like 8.6"),
    }
}

pub fn is_set(name: &str) -> bool {
    variable(name).is_some_and(|value| value != "0")
}

/// Whether kernels' accesses are checked.
pub(crate) fn is_checking() -> bool {
    static ON: LazyLock<bool> = LazyLock::new(|| is_set("ANYWARP_CHECK"));
    *ON
}

/// A number of bytes, with an optional K, M, G or T for a power of 1,024.
fn parse_size(text: &str) -> Option<u64> {
    let (digits, unit) =
        text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let unit = unit.trim_start().to_ascii_uppercase();
    let is_unit =
        |letter: &&str| ["", "B", "IB"].iter().any(|tail| unit == [letter, *tail].concat());
    let power = ["", "K", "M", "G", "T"].iter().position(is_unit)?;
    digits.parse::<u64>().ok()?.checked_mul(1 << (10 * power))
}

fn size(name: &str, default: u64) -> Result<u64> {
    let Some(text) = variable(name) else { return Ok(default) };
    parse_size(&text)
        .map_or_else(|| fail!(InvalidValue, "{name} is `{text}`, not a size like 500M or 4G"), Ok)
}

pub fn cache_bytes() -> Result<u64> {
    size("ANYWARP_CACHE_SIZE", DEFAULT_CACHE_BYTES)
}

/// What one kernel's compilation may take.
#[derive(Clone, Copy)]
pub struct Caps {
    pub time: Duration,
    pub memory_bytes: u64,
}

pub(crate) fn compiler_caps() -> Result<Caps> {
    let text = variable("ANYWARP_COMPILE_SECONDS").unwrap_or("600".into());
    let Ok(seconds) = text.parse::<NonZeroU32>() else {
        fail!(InvalidValue, "ANYWARP_COMPILE_SECONDS is `{text}`, not a number above 0");
    };
    let time = Duration::from_secs(seconds.get().into());
    Ok(Caps { time, memory_bytes: size("ANYWARP_COMPILE_MEMORY", 8 << 30)? })
}

/// How long blocks may poll memory in vain while others cannot start. `None` is for ever.
pub(crate) fn stall_limit() -> Result<Option<Duration>> {
    let text = variable("ANYWARP_STALL_SECONDS").unwrap_or("30".into());
    match text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()) {
        Some(limit) => Ok(Some(limit).filter(|limit| !limit.is_zero())),
        None => fail!(InvalidValue, "ANYWARP_STALL_SECONDS is `{text}`, not a number of seconds"),
    }
}

/// The only form of the CPU's kernels to use. With `None` they start quick and are optimised later.
pub fn tier() -> Result<Option<Tier>> {
    match variable("ANYWARP_TIER").as_deref() {
        None => Ok(None),
        Some("quick") => Ok(Some(Tier::Quick)),
        Some("optimised" | "unrolled" | "sized") => Ok(Some(Tier::Optimised)),
        Some(text) => {
            fail!(
                InvalidValue,
                "ANYWARP_TIER is `{text}`, not `quick`, `optimised`, `unrolled` or `sized`"
            )
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Timing {
    Never,
    WhenHot,
    AtOnce,
}

/// When the CPU's kernels get their unrolled forms.
pub(crate) fn unrolling() -> Timing {
    match variable("ANYWARP_TIER").as_deref() {
        None => Timing::WhenHot,
        Some("unrolled" | "sized") => Timing::AtOnce,
        Some(_) => Timing::Never,
    }
}

/// When they get their sizes built in.
pub(crate) fn sizing() -> Timing {
    match variable("ANYWARP_TIER").as_deref() {
        Some("unrolled") => Timing::Never,
        _ => unrolling(),
    }
}

/// The form to compile where there is to be only one.
pub fn single_tier(target: &Target) -> Result<Tier> {
    Ok(tier()?.filter(|_| matches!(target, Target::Cpu(_))).unwrap_or_default())
}

/// Fails if one of the limits is misspelt.
pub fn check_limits() -> Result<()> {
    cache_bytes().and(compiler_caps()).and(stall_limit()).and(tier()).map(drop)
}

/// Where compiled kernels are kept; `None` for a user without a home.
pub fn cache_folder() -> Option<PathBuf> {
    let path = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let folder = path("ANYWARP_CACHE_DIR")
        .or_else(|| Some(path("XDG_CACHE_HOME")?.join("anywarp")))
        .or_else(|| Some(path("HOME")?.join(".cache/anywarp")))?;
    std::path::absolute(folder).ok()
}

/// The devices that a `CUDA_VISIBLE_DEVICES` list of indices and UUID prefixes picks, in its order.
/// It ends at the first entry that names no new device.
pub(crate) fn visible_devices(list: &str, uuids: &[[u8; 16]]) -> Vec<usize> {
    let find = |entry: &str| match entry.strip_prefix("GPU-") {
        Some(prefix) => uuids.iter().position(|uuid| {
            format!("{:032x}", u128::from_be_bytes(*uuid)).starts_with(&prefix.replace('-', ""))
        }),
        None => entry.parse().ok().filter(|&index| index < uuids.len()),
    };
    let mut visible = Vec::new();
    for entry in list.split(',') {
        match find(entry.trim()) {
            Some(index) if !visible.contains(&index) => visible.push(index),
            _ => break,
        }
    }
    visible
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn capabilities() {
        assert_eq!(["8.6", "12.0"].map(parse_capability), [Some(86), Some(120)]);
        assert_eq!(["86", "8.", "8.10", "0.5", "sm_86"].map(parse_capability), [None; 5]);
    }

    #[test]
    fn sizes() {
        let good = ["0", "1500", "2k", "500M", "4 GiB", "1TB"].map(parse_size);
        assert_eq!(good, [0, 1500, 2048, 500 << 20, 4 << 30, 1 << 40].map(Some));
        assert_eq!(["G", "-1", "1.5G", "4X", "99999999999T"].map(parse_size), [None; 5]);
    }

    #[test]
    fn visible_device_lists() {
        let uuids = [[0x11; 16], [0xab; 16], [0x33; 16]];
        let cases: [(_, &[usize]); 6] = [
            ("", &[]),
            ("-1", &[]),
            ("2, 0", &[2, 0]),
            ("0,7,1", &[0]),
            ("1,1,0", &[1]),
            ("GPU-abababab-ab,0", &[1, 0]),
        ];
        for (list, expected) in cases {
            assert_eq!(visible_devices(list, &uuids), expected, "{list}");
        }
    }
}
