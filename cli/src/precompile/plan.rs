//! Finds the kernels to compile.

use crate::dependencies::{self, is_dynamic};
use crate::input::{Input, KernelRef};
use anyhow::{Context, Result, ensure};
use anywarp_ptx::image;
use anywarp_runtime::module::record::Launched;
use anywarp_runtime::{is_nvidias, settings};
use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

/// Each file of `kernels/`.
const OWN_PTX: &[&str] = &include!(concat!(env!("OUT_DIR"), "/own_ptx.rs"));

#[derive(Default)]
pub struct Plan {
    /// Each file, with the launches of its kernels if only those are wanted.
    inputs: Vec<(Input, Option<Vec<Launched>>)>,
    /// How many launches were of code that neither a file nor the record holds.
    pub fileless: usize,
    pub problems: Vec<String>,
}

pub struct Job<'a> {
    pub input: &'a Input,
    pub kernel: KernelRef<'a>,
    pub launched: Option<&'a Launched>,
}

impl Plan {
    pub fn of_files(given: &[PathBuf]) -> Result<Self> {
        let given = canonical(given)?;
        // NVIDIA's libraries are replaced or refused, or else hold far more than a program uses.
        let linked = linked_libraries(&given).into_iter().filter(|it| !is_nvidias(it));
        let files =
            BTreeSet::from_iter(given.iter().cloned().chain(linked.filter(|it| has_ptx(it))));
        let needed = || files.iter().filter_map(|file| lowest_capability(file)).max();
        let capability = settings::capability_for(needed)?;
        let mut plan = Self::default();
        // A program need have no kernels of its own, if its libraries do.
        let any_has_ptx = files.iter().any(|file| has_ptx(file));
        for file in files.iter().filter(|file| !any_has_ptx || has_ptx(file) || !is_dynamic(file)) {
            let input = Input::read_for(file, Some(capability), &|_| true);
            let input =
                input.with_context(|| format!("no kernel was found in {}", file.display()))?;
            let unreadable = input.unreadable().iter();
            plan.problems.extend(unreadable.map(|error| format!("{}: {error}", file.display())));
            plan.inputs.push((input, None));
        }
        ensure!(!plan.jobs().is_empty(), "no kernel was found");
        Ok(plan)
    }

    /// A recorded file that is `given`, or linked by one that is, may have moved since.
    pub fn of_record(launches: Vec<Launched>, given: &[PathBuf]) -> Result<Self> {
        let mut known = canonical(given)?;
        known.extend(linked_libraries(&known));
        let mut plan = Self::default();
        let mut by_file = BTreeMap::<(PathBuf, u32), Vec<Launched>>::new();
        let (own, launches): (Vec<_>, _) = launches.into_iter().partition(|it| it.own);
        let (made, launches): (_, Vec<_>) =
            Vec::into_iter(launches).partition(|it| it.module.is_some());
        plan.add_own(own)?;
        plan.add_made(made);
        for launched in launches {
            let Some(recorded) = launched.file.as_deref().map(Path::new) else {
                plan.fileless += 1;
                continue;
            };
            let moved = known.iter().find(|file| file.file_name() == recorded.file_name());
            let file = moved.map_or(recorded, PathBuf::as_path).to_owned();
            by_file.entry((file, launched.capability)).or_default().push(launched);
        }
        for ((file, capability), launches) in by_file {
            let names = BTreeSet::from_iter(launches.iter().map(|it| it.kernel.as_str()));
            match Input::read_for(&file, Some(capability), &|name| names.contains(name)) {
                Ok(input) => plan.add(input, launches, file.display()),
                Err(error) => plan.problems.push(format!("{}: {error:#}", file.display())),
            }
        }
        Ok(plan)
    }

    /// A kernel that this build no longer has will not be launched either.
    fn add_own(&mut self, mut launches: Vec<Launched>) -> Result<()> {
        for text in OWN_PTX {
            let is_in_text = |it: &mut Launched| text.contains(&format!(".entry {}(", it.kernel));
            let found = Vec::from_iter(launches.extract_if(.., is_in_text));
            if !found.is_empty() {
                self.inputs.push((Input::of_units(vec![text.to_string()])?, Some(found)));
            }
        }
        Ok(())
    }

    /// For PTX that the record holds.
    fn add_made(&mut self, launches: Vec<Launched>) {
        let mut by_module = BTreeMap::<_, (Vec<String>, Vec<Launched>)>::new();
        for mut launched in launches {
            let (units, launches) = by_module.entry(launched.module.clone()).or_default();
            if !launched.ptx.is_empty() {
                *units = std::mem::take(&mut launched.ptx);
            }
            if !launches.contains(&launched) {
                launches.push(launched);
            }
        }
        for (units, launches) in by_module.into_values() {
            match (!units.is_empty()).then(|| Input::of_units(units)) {
                None => self.fileless += launches.len(),
                Some(Err(error)) => {
                    self.problems.push(format!("{}: {error:#}", launches[0].kernel))
                }
                Some(Ok(input)) => self.add(input, launches, "its recorded PTX"),
            }
        }
    }

    fn add(&mut self, input: Input, launches: Vec<Launched>, place: impl Display) {
        let names = BTreeSet::from_iter(launches.iter().map(|it| it.kernel.as_str()));
        let absent = names.iter().filter(|&&it| input.select(&[it.into()]).is_empty());
        self.problems
            .extend(absent.map(|name| format!("{name}: there is no such kernel in {place}")));
        self.inputs.push((input, Some(launches)));
    }

    pub fn jobs(&self) -> Vec<Job<'_>> {
        let mut jobs = Vec::new();
        for (input, launches) in &self.inputs {
            let mut add = |names: &[String], launched| {
                jobs.extend(input.select(names).into_iter().map(|kernel| Job {
                    input,
                    kernel,
                    launched,
                }));
            };
            match launches {
                Some(launches) => {
                    launches.iter().for_each(|it| add(std::slice::from_ref(&it.kernel), Some(it)));
                }
                None => add(&[], None),
            }
        }
        jobs
    }
}

fn canonical(paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let resolve =
        |path: &PathBuf| fs::canonicalize(path).with_context(|| path.display().to_string());
    paths.iter().map(resolve).collect()
}

fn lowest_capability(path: &Path) -> Option<u32> {
    image::lowest_capability(File::open(path).ok()?).ok()?
}

fn has_ptx(path: &Path) -> bool {
    lowest_capability(path).is_some()
}

fn linked_libraries(files: &[PathBuf]) -> Vec<PathBuf> {
    files.iter().flat_map(|file| dependencies::of(file)).filter_map(|(_, path)| path).collect()
}
