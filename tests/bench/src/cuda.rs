//! Runs a problem through CUDA or HIP.

use crate::{
    driver::{Api, Driver, Handle, call},
    problem::{Problem, Variant},
    worker::Runtime,
};
use anyhow::Result;
use std::{
    fs,
    path::Path,
    ptr::{self, null_mut},
};

pub struct Cuda {
    driver: Driver,
    module: Handle,
    output: u64,
    output_words: usize,
    /// The machine is little-endian, so a 32-bit scalar can be read from its `u64`.
    arguments: Vec<u64>,
}

impl Cuda {
    pub fn new(api: &'static Api, library: &Path, code: &Path, problem: &Problem) -> Result<Self> {
        let driver = Driver::open(api, library)?;
        let module = driver.module(fs::read(code)?.leak())?;
        let mut arguments = Vec::new();
        let mut address = 0;
        for words in problem.inputs.iter().chain([&problem.output]) {
            call!(driver, allocate(&mut address => *mut u64, 4 * words.len() => usize));
            upload(driver, address, words)?;
            arguments.push(address);
        }
        arguments.extend(problem.scalars.iter().map(|&scalar| u64::from(scalar)));
        Ok(Self { driver, module, output: address, output_words: problem.output.len(), arguments })
    }
}

fn upload(driver: Driver, address: u64, words: &[u32]) -> Result<()> {
    let (source, bytes) = (words.as_ptr(), size_of_val(words));
    call!(driver, upload(address => u64, source => *const u32, bytes => usize));
    Ok(())
}

impl Runtime for Cuda {
    type Kernel = Handle;

    const IS_PEER: bool = false;

    fn variants(problem: &Problem) -> Vec<Variant> {
        problem.cuda.clone()
    }

    fn build(&self, variant: &Variant) -> Result<Handle> {
        self.driver.function(self.module, &variant.code)
    }

    fn run(&self, &function: &Handle, variant: &Variant) -> Result<()> {
        let Variant { threads, block, .. } = variant;
        let arguments: Vec<*const u64> = self.arguments.iter().map(ptr::from_ref).collect();
        call!(self.driver, launch(
            function => Handle,
            threads[0] / block[0] => u32, threads[1] / block[1] => u32, 1 => u32,
            block[0] => u32, block[1] => u32, 1 => u32,
            0 => u32, null_mut() => Handle,
            arguments.as_ptr() => *const *const u64, null_mut() => Handle
        ));
        call!(self.driver, synchronise());
        Ok(())
    }

    fn write_output(&mut self, words: &[u32]) -> Result<()> {
        upload(self.driver, self.output, words)
    }

    fn read_output(&self) -> Result<Vec<u32>> {
        let mut words = vec![0; self.output_words];
        call!(self.driver, download(
            words.as_mut_ptr() => *mut u32, self.output => u64, 4 * self.output_words => usize
        ));
        Ok(words)
    }
}
