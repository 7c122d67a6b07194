//! llama.cpp with all layers on anywarp's device, against the same binary with `-dev none`.

use crate::{
    Options,
    launch::{self, Run, run, word_after},
};
use anyhow::{Context, Result, ensure};
use std::{
    collections::BTreeSet,
    env,
    path::{Path, PathBuf},
    process::Command,
};

/// Free text would not do: two correct runs part ways within a few tokens.
#[derive(Clone, Copy)]
pub struct Count {
    pub prompt: &'static str,
    /// How its continuation starts.
    next_numbers: &'static str,
    pub tokens: u32,
}

pub const LONG_COUNT: Count =
    Count { prompt: "1, 2, 3, 4, 5, 6, 7, 8,", next_numbers: " 9, 10, 11, 12,", tokens: 24 };
/// For the emulator, which takes seconds over each token.
pub const SHORT_COUNT: Count = Count { prompt: "1, 2, 3,", next_numbers: " 4, 5, 6", tokens: 8 };

const TEXT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/text.txt");
const PERPLEXITY_TOLERANCE: f64 = 0.01;

/// One build with one model.
#[derive(Clone, Copy)]
pub struct Llama<'a> {
    pub options: &'a Options,
    pub build: &'static str,
    /// This and the model are names for `Options::installed`.
    pub package: &'static str,
    pub model: &'static str,
    pub flags: &'static [&'static str],
}

impl Count {
    fn arguments(self) -> [String; 9] {
        let tokens = self.tokens.to_string();
        ["-p", self.prompt, "-n", &tokens, "--temp", "0", "-c", "512", "-no-cnv"].map(Into::into)
    }
}

impl<'a> Llama<'a> {
    pub fn new(
        options: &'a Options,
        build: &'static str,
        package: &'static str,
        model: &'static str,
    ) -> Self {
        Self { options, build, package, model, flags: &[] }
    }

    pub fn name(self) -> String {
        format!("{}/{}", self.build, self.model)
    }

    pub fn counts(self, count: Count) -> Result<String> {
        self.counted(count, &self.run_ours("llama-completion", &count.arguments())?)
    }

    /// The same under the manual's plain `LD_PRELOAD`.
    pub fn counts_preloaded(self, count: Count) -> Result<String> {
        const TOOL: &str = "llama-completion";
        let mut command = self.options.preloaded(&self.program(TOOL)?)?;
        command.arg("-m").arg(self.options.installed(self.model)?).args(count.arguments());
        self.counted(count, &self.run_checked("preloaded", &mut command)?)
    }

    /// The same, leaving the kernels that it launches in an empty cache.
    pub fn counts_into(self, count: Count, cache: &Path) -> Result<String> {
        const TOOL: &str = "llama-completion";
        let mut command = self.command(TOOL)?;
        command.env("ANYWARP_CACHE_DIR", cache).args(count.arguments());
        self.counted(count, &self.run_checked(TOOL, &mut command)?)
    }

    /// Compares a prompt and its continuation with the reference's.
    pub fn counted(self, count: Count, ours: &Run) -> Result<String> {
        let reference = self.run_reference("llama-completion", &count.arguments())?;
        let (expected, found) = (reference.output.trim(), ours.output.trim());
        let counts = expected.starts_with(&[count.prompt, count.next_numbers].concat());
        ensure!(counts, "the reference does not count: {expected:?}");
        ensure!(found == expected, "it wrote {found:?}, and the reference {expected:?}");
        Ok(format!("{found:?} as the reference; {}", fusion(&ours.log)))
    }

    pub fn perplexity(self) -> Result<String> {
        let arguments = ["-f", TEXT, "-c", "128", "-b", "128"].map(Into::into);
        let estimate = |run: Run| -> Result<f64> {
            let both = run.output + &run.log;
            Ok(word_after(&both, "Final estimate: PPL = ").context("no perplexity")?.parse()?)
        };
        let expected = estimate(self.run_reference("llama-perplexity", &arguments)?)?;
        let ours = self.run_ours("llama-perplexity", &arguments)?;
        let (fusion, found) = (fusion(&ours.log), estimate(ours)?);
        let error = (found / expected - 1.0).abs();
        let summary = format!("{found} against {expected}, {:.2}% apart; {fusion}", 100.0 * error);
        ensure!(error <= PERPLEXITY_TOLERANCE, "{summary}");
        Ok(summary)
    }

    /// The kernels that counting launches.
    pub fn kernels(self) -> Result<BTreeSet<String>> {
        kernels_in(&self.run_ours("llama-completion", &SHORT_COUNT.arguments())?.log)
    }

    /// Starts `tool` under anywarp.
    pub fn command(self, tool: &str) -> Result<Command> {
        let mut command = self.options.under_anywarp(&self.program(tool)?)?;
        command.arg("-m").arg(self.options.installed(self.model)?).args(self.flags);
        Ok(command)
    }

    fn program(self, tool: &str) -> Result<PathBuf> {
        Ok(self.options.installed(self.package)?.join("bin").join(tool))
    }

    pub fn log_path(self, tool: &str, device: &str) -> PathBuf {
        self.options.output.join(format!("{}-{tool}-{device}.log", self.name().replace('/', "-")))
    }

    fn run_ours(self, tool: &str, arguments: &[String]) -> Result<Run> {
        self.run_checked(tool, self.command(tool)?.args(arguments))
    }

    fn run_checked(self, tool: &str, command: &mut Command) -> Result<Run> {
        let ours = run(command, &self.log_path(tool, self.options.device.name))?;
        kernels_in(&ours.log)?;
        Ok(ours)
    }

    fn run_reference(self, tool: &str, arguments: &[String]) -> Result<Run> {
        let mut command = Command::new(self.program(tool)?);
        command.env("LD_LIBRARY_PATH", self.options.installed("stub-driver")?);
        command.arg("-m").arg(self.options.installed(self.model)?);
        // Its threads spin, which takes very long on a busy machine.
        command.args(self.flags).args(arguments).args(["-dev", "none", "-t", "1"]);
        run(&mut command, &self.log_path(tool, "reference"))
    }
}

fn fusion(log: &str) -> &'static str {
    const NAME: &str = "GGML_CUDA_DISABLE_FUSION";
    let is_off = log.contains(&format!("quirk for ggml: {NAME}")) || env::var_os(NAME).is_some();
    if is_off { "fusion off" } else { "fusion on" }
}

/// The kernels that a run launched. Without a device llama.cpp falls back to its CPU code, and
/// would agree with itself, so that is an error.
pub fn kernels_in(log: &str) -> Result<BTreeSet<String>> {
    let layers = word_after(log, "load_tensors: offloaded ").unwrap_or("none");
    let all_offloaded = layers.split_once('/').is_some_and(|(some, all)| some == all);
    ensure!(all_offloaded, "layers on the device: {layers}");
    let kernels = launch::kernels_in(log);
    ensure!(!kernels.is_empty(), "no kernel ran");
    Ok(kernels)
}
