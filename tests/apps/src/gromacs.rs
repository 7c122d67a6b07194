//! GROMACS simulates urea in water twice from one start: as it chooses by default, and on its CPU.

use crate::Options;
use crate::launch::{Run, kernels_in, run};
use anyhow::{Context, Result, ensure};
use std::{fs, path::Path};

const INPUTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/gromacs");
const UREA_MOLECULES: usize = 8;

/// In the order of its file of energies.
const TERMS: [&str; 7] =
    ["Bond", "Angle", "LJ-(SR)", "Coulomb-(SR)", "Coul.-recip.", "Potential", "Kinetic-En."];

/// Relative. Both runs sum in single precision, in different orders.
const TOLERANCE: f64 = 1e-4;

/// What its log says when the device has the work.
const OFFLOADED: [&str; 3] = [
    "PP tasks will do non-perturbed short-ranged interactions on the GPU",
    "PP task will update and constrain coordinates on the GPU",
    "PME tasks will do all aspects on the GPU",
];

struct Gromacs<'a> {
    options: &'a Options,
    program: &'a Path,
    folder: &'a Path,
}

pub fn matches_its_cpu(options: &Options) -> Result<String> {
    let scratch = tempfile::tempdir_in(&options.output)?;
    let program = options.installed("gromacs")?.join("bin/gmx");
    let it = Gromacs { options, program: &program, folder: scratch.path() };
    it.make_system()?;
    it.on_cpu("mdrun -s run.tpr -deffnm cpu")?;
    let kernels = kernels_in(&it.gmx("mdrun -s run.tpr -deffnm device", &[])?.log).len();
    let log = fs::read_to_string(it.folder.join("device.log"))?;
    for line in OFFLOADED {
        ensure!(log.contains(line), "its log does not say `{line}`");
    }
    let (expected, found) = (it.energies("cpu")?, it.energies("device")?);
    ensure!(found.len() == expected.len() && !found.is_empty(), "the runs differ in length");
    let mut worst = 0.0f64;
    for (index, (expected, found)) in expected.into_iter().zip(found).enumerate() {
        let (frame, term) = (index / TERMS.len(), TERMS[index % TERMS.len()]);
        let error = ((found - expected) / expected).abs();
        ensure!(error <= TOLERANCE, "{term} of frame {frame} is {found}, not {expected}");
        worst = worst.max(error);
    }
    Ok(format!("with PME on the device, its energies are within {worst:.1e}; kernels: {kernels}"))
}

impl Gromacs<'_> {
    fn gmx(&self, words: &str, variables: &[(&str, &str)]) -> Result<Run> {
        let mut command = self.options.under_anywarp(self.program)?;
        command.args(words.split(' ')).envs(variables.iter().copied()).current_dir(self.folder);
        let place = if variables.is_empty() { self.options.device.name } else { "reference" };
        run(&mut command, &self.options.output.join(format!("gromacs-{place}.log")))
    }

    /// Under anywarp too, as it does not start without a cuFFT.
    fn on_cpu(&self, words: &str) -> Result<()> {
        let done = self.gmx(words, &[("GMX_DISABLE_GPU_DETECTION", "1")])?;
        ensure!(kernels_in(&done.log).is_empty(), "`gmx {words}` launched kernels");
        Ok(())
    }

    fn make_system(&self) -> Result<()> {
        for entry in fs::read_dir(INPUTS)? {
            let entry = entry?;
            fs::copy(entry.path(), self.folder.join(entry.file_name()))?;
        }
        let topology = self.folder.join("topol.top");
        fs::write(&topology, fs::read_to_string(&topology)? + &format!("URE {UREA_MOLECULES}\n"))?;
        let insert = "insert-molecules -ci urea.gro -box 2.5 2.5 2.5 -seed 1 -o dry.gro -nmol";
        let steps = [
            &format!("{insert} {UREA_MOLECULES}"),
            "solvate -cp dry.gro -cs spc216.gro -p topol.top -o wet.gro",
            "grompp -f relax.mdp -c wet.gro -o relax.tpr",
            "mdrun -deffnm relax",
            "grompp -f run.mdp -c relax.gro -o run.tpr",
        ];
        steps.into_iter().try_for_each(|words| self.on_cpu(words))
    }

    /// Frame after frame, each with the values of `TERMS`.
    fn energies(&self, name: &str) -> Result<Vec<f64>> {
        let selection = self.folder.join("terms");
        fs::write(&selection, TERMS.join("\n") + "\n\n")?;
        let mut command = self.options.under_anywarp(self.program)?;
        command.args(["energy", "-xvg", "none", "-f", name, "-o", name]).current_dir(self.folder);
        let done = command.stdin(fs::File::open(selection)?).output()?;
        ensure!(done.status.success(), "{}", String::from_utf8_lossy(&done.stderr));
        let mut values = Vec::new();
        for line in fs::read_to_string(self.folder.join(format!("{name}.xvg")))?.lines() {
            // The time comes first.
            let frame = Vec::from_iter(line.split_whitespace().skip(1));
            ensure!(frame.len() == TERMS.len(), "a frame of energies is `{line}`");
            for value in frame {
                values.push(value.parse().with_context(|| format!("`{value}` is no energy"))?);
            }
        }
        Ok(values)
    }
}
