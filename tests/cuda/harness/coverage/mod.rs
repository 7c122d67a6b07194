//! Keeps `docs/coverage.md` true: it is what the built libraries export, and the suite's programs
//! really call each driver function that it lists.

mod inventory;
mod page;

use crate::{Skipped, run, setting, trial};
use anyhow::{Result, ensure};
use anywarp_harness::suite::{Arguments, Trial, is_quick};
use inventory::{DEVICES, Item, base_name};
use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::{env, fs};

pub fn trials() -> Vec<Trial> {
    vec![trial("coverage::page_is_current", page_is_current)]
}

fn page_is_current() -> Result<()> {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs/coverage.md");
    let current = page::write(&run::dist()?)?;
    if env::var_os("ANYWARP_TEST_REWRITE").is_some() {
        fs::write(&path, &current)?;
    }
    let is_current = fs::read_to_string(path)? == current;
    ensure!(is_current, "docs/coverage.md is stale: run `cargo xtask coverage`");
    Ok(())
}

fn call_logs() -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join("calls")
}

/// The `ANYWARP_CALL_LOG` of every program that runs with this `ANYWARP_DEVICE`.
pub fn call_log(device: &OsStr) -> Result<PathBuf> {
    fs::create_dir_all(call_logs())?;
    Ok(call_logs().join(device))
}

/// A whole run starts the logs afresh. A quick or filtered one adds to them.
pub fn forget_calls(arguments: &Arguments) {
    if arguments.filter.is_none() && !arguments.list && !is_quick() {
        let _ = fs::remove_dir_all(call_logs());
    }
}

/// To be run after the others: in a whole run, or when asked for by its group's name.
pub fn last_trial(arguments: &Arguments) -> Option<Trial> {
    let wanted = match &arguments.filter {
        Some(filter) => filter.starts_with("reached::"),
        None => arguments.skip.is_empty() && !is_quick(),
    };
    wanted.then(|| trial("reached::every_driver_function", every_driver_function))
}

fn every_driver_function() -> Result<()> {
    let functions = inventory::driver(&run::dist()?)?;
    setting("ANYWARP_TEST_GPUSIM")?;
    ensure!(
        env::var_os("ANYWARP_TEST_DEVICE").is_none(),
        Skipped("it needs the runs on all the test devices".into())
    );
    let called = DEVICES.map(|device| {
        let log = fs::read_to_string(call_logs().join(device.to_lowercase())).unwrap_or_default();
        log.lines().map(|symbol| base_name(symbol).to_owned()).collect::<BTreeSet<_>>()
    });
    let names = |faulty: &dyn Fn(&Item, [bool; 3]) -> bool| {
        let reached = |item: &Item| called.each_ref().map(|names| names.contains(&item.name));
        let found = functions.iter().filter(|item| faulty(item, reached(item)));
        found.map(|item| &*item.name).collect::<Vec<_>>().join(" ")
    };

    let unreached = names(&|item, reached| item.is_implemented() && !reached.contains(&true));
    ensure!(unreached.is_empty(), "no test has called these with success: {unreached}");
    let misplaced = names(&|item, reached| item.devices != [true; 3] && item.devices != reached);
    ensure!(misplaced.is_empty(), "these work on other devices than the page says: {misplaced}");
    let count = functions.iter().filter(|item| item.is_implemented()).count();
    let counts = called.map(|names| names.len());
    println!("the suite called {count} driver functions: {counts:?} on {DEVICES:?}");
    Ok(())
}
