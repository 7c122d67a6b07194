//! A Python process that times `torch.fft` when it is asked to.

use super::Size;
use anyhow::{Context, Result};
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/fft.py");

pub struct PyTorch(Child);

impl PyTorch {
    /// `python` is a command that starts it.
    pub fn start(python: &mut Command, device: &str) -> Result<Self> {
        python.args(["-B", "-P", SCRIPT, device]).stdin(Stdio::piped()).stdout(Stdio::piped());
        Ok(Self(python.spawn()?))
    }

    pub fn seconds(&mut self, size: Size) -> Result<f64> {
        let (input, output) =
            self.0.stdin.as_mut().zip(self.0.stdout.as_mut()).expect("both are pipes");
        let name = if size.is_real { "rfft" } else { "fft" };
        writeln!(input, "{name} {} {} {}", size.bits, size.length, size.batch)?;
        let answer = BufReader::new(output).lines().next().context("PyTorch has ended")??;
        Ok(answer.parse()?)
    }
}

impl Drop for PyTorch {
    fn drop(&mut self) {
        // This closes its input, which ends it.
        let _ = self.0.wait();
    }
}
