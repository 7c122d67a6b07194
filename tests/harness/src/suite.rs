//! Makes tests of closures, and picks those that the older GPUs and a quick run get.

use crate::{Device, Platform, Skipped};
use anyhow::Result;
use libtest_mimic::Completion;
use std::env;
use std::hash::{DefaultHasher, Hash, Hasher};

pub use libtest_mimic::{Arguments, Trial, run};

/// A test that ends with the error [`Skipped`] is counted as ignored.
pub fn trial(name: impl Into<String>, test: impl FnOnce() -> Result<()> + Send + 'static) -> Trial {
    Trial::ignorable_test(name, || match test() {
        Ok(()) => Ok(Completion::Completed),
        Err(error) => match error.downcast_ref::<Skipped>() {
            Some(skipped) => Ok(Completion::ignored_with(skipped)),
            None => Err(format!("{error:#}").into()),
        },
    })
}

pub fn is_quick() -> bool {
    env::var_os("ANYWARP_TEST_QUICK").is_some()
}

/// The older simulated GPUs get one test in this many.
const SHARE: u64 = 6;
const SHARE_SEED: u64 = 1;

/// Goes by the test's whole name, so each GPU has a share of its own, which new tests do not upset.
fn is_in_share(test: &str) -> bool {
    let group = test.split("::").next();
    let mut hasher = DefaultHasher::new();
    (SHARE_SEED, test).hash(&mut hasher);
    !Device::all().any(|it| it.gets_a_share() && group == Some(it.name))
        || hasher.finish().is_multiple_of(SHARE)
}

/// What a quick run takes of the tests that are not on the CPU's best instruction set.
pub struct Sample {
    /// Tests' names without the device. One that ends in `::` or `/` is a whole group.
    pub names: &'static [&'static str],
    /// The groups that run on a simulated device although their names start with none.
    pub simulated_groups: &'static [&'static str],
}

impl Sample {
    /// Leaves out what is not in the older GPUs' share, unless the filter asks for simulated AMD GPUs
    /// by name, and what is not in the sample, if this is a quick run.
    pub fn select(&self, mut trials: Vec<Trial>, arguments: &Arguments) -> Vec<Trial> {
        if !arguments.filter.as_ref().is_some_and(|filter| filter.starts_with("gfx")) {
            let left_out = trials.extract_if(.., |trial| !is_in_share(trial.name())).count();
            if left_out > 0 && arguments.filter.is_none() && !arguments.list {
                println!("{left_out} tests on the older GPUs are left to `cargo xtask test gfx`");
            }
        }
        if is_quick() {
            let all = trials.len();
            trials.retain(|trial| self.takes(trial.name()));
            if !arguments.list {
                println!("--quick leaves out {} tests on other devices", all - trials.len());
            }
        }
        trials
    }

    /// A test that each of the sample's names still stands for one of `trials`.
    pub fn is_current(&'static self, trials: &[Trial]) -> Trial {
        let is_used = |name: &str| {
            trials.iter().any(|it| self.sampled(it.name()).is_some_and(|it| stands_for(name, it)))
        };
        let stale = Vec::from_iter(self.names.iter().filter(|name| !is_used(name)));
        trial("sample::is_current", move || {
            let is_usual = Device::gpus().any(Device::is_simulated);
            anyhow::ensure!(is_usual, Skipped("this run has no simulated devices".into()));
            anyhow::ensure!(stale.is_empty(), "the quick sample names no test with {stale:?}");
            Ok(())
        })
    }

    fn takes(&self, test: &str) -> bool {
        self.sampled(test).is_none_or(|test| self.names.iter().any(|name| stands_for(name, test)))
    }

    /// The test's name without its device, unless every quick run includes it.
    fn sampled<'a>(&self, test: &'a str) -> Option<&'a str> {
        let (group, rest) = test.split_once("::").unwrap_or((test, ""));
        if self.simulated_groups.contains(&group) {
            return Some(test);
        }
        let device = Device::all().find(|device| device.name == group)?;
        let is_usable =
            |it: &Device| matches!(it.platform, Platform::CpuIsa(_)) && it.suits_this_cpu();
        let best = Device::all().filter(is_usable).last();
        (device != Device::SYSTEM && Some(device) != best).then_some(rest)
    }
}

fn stands_for(name: &str, test: &str) -> bool {
    if name.ends_with([':', '/']) { test.starts_with(name) } else { test == name }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_older_gpu_gets_a_share_unless_the_filter_names_it() {
        let count = |gpu: &str, filter: Option<&str>| {
            let trials =
                (0..600).map(|number| trial(format!("{gpu}::memory::{number}"), || Ok(())));
            let filter = filter.map(String::from);
            let arguments = Arguments { filter, list: true, ..Arguments::default() };
            let sample = Sample { names: &["memory::"], simulated_groups: &[] };
            sample.select(trials.collect(), &arguments).len()
        };
        for filter in [None, Some("memory::")] {
            assert!((70..130).contains(&count("gfx906", filter)));
            assert_eq!(count("gfx942", filter), 600);
        }
        assert_eq!([count("gfx906", Some("gfx906::")), count("gfx906", Some("gfx"))], [600; 2]);
    }

    #[test]
    fn the_sample_limits_only_the_other_devices() {
        let names = &["streams::", "memory::copies", "mock::sgemm"];
        let sample = Sample { names, simulated_groups: &["mock"] };
        for test in ["memory::sets", "gfx942::streams::order", "amd::memory::copies", "mock::sgemm"]
        {
            assert!(sample.takes(test), "{test}");
        }
        for test in
            ["gfx942::memory::copies_of_rows", "intel-cpu::streams_13::order", "mock::dgemm"]
        {
            assert!(!sample.takes(test), "{test}");
        }
        let on_each_set = ["sse2", "avx2", "avx512"].map(|it| format!("cpu-{it}::memory::sets"));
        assert_eq!(on_each_set.iter().filter(|test| sample.takes(test)).count(), 1);
    }
}
