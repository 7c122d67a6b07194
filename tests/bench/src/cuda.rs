//! Runs a problem through CUDA or HIP.

use crate::{
    problem::{Problem, Variant},
    worker::Runtime,
};
use anyhow::Result;
use anywarp_driver::{Driver, Function, Launch, Module};
use std::{ffi::CString, fs, path::Path, ptr};

pub struct Cuda {
    driver: Driver,
    module: Module,
    output: u64,
    output_words: usize,
    /// The machine is little-endian, so a 32-bit scalar can be read from its `u64`.
    arguments: Vec<u64>,
}

/// The file is what a compiler made for that driver.
pub fn load(driver: &Driver, code: &Path) -> Result<Module> {
    // SAFETY: the whole file is read, and it is kept in case HIP reads it later.
    Ok(unsafe { driver.load_image(fs::read(code)?.leak()) }?)
}

impl Cuda {
    pub fn new(driver: Driver, code: &Path, problem: &Problem) -> Result<Self> {
        let module = load(&driver, code)?;
        let inputs = problem.inputs.iter().map(|words| driver.allocate_with(words));
        let mut arguments = inputs.collect::<Result<Vec<_>, _>>()?;
        let output = driver.allocate_with(&problem.output)?;
        arguments.push(output);
        arguments.extend(problem.scalars.iter().map(|&scalar| u64::from(scalar)));
        Ok(Self { driver, module, output, output_words: problem.output.len(), arguments })
    }
}

impl Runtime for Cuda {
    type Kernel = Function;

    const IS_PEER: bool = false;

    fn variants(problem: &Problem) -> Vec<Variant> {
        problem.cuda.clone()
    }

    fn build(&self, variant: &Variant) -> Result<Function> {
        Ok(self.driver.function(self.module, &CString::new(&*variant.code)?)?)
    }

    fn run(&self, &function: &Function, variant: &Variant) -> Result<()> {
        let Variant { threads, block: [x, y], .. } = *variant;
        let launch = Launch::new(function, [threads[0] / x, threads[1] / y, 1], [x, y, 1]);
        let arguments = &Vec::from_iter(self.arguments.iter().map(|it| ptr::from_ref(it).cast()));
        // SAFETY: a problem gives its kernels the buffers and scalars that they take.
        unsafe { self.driver.launch(&Launch { arguments, ..launch }) }?;
        Ok(self.driver.synchronize()?)
    }

    fn write_output(&mut self, words: &[u32]) -> Result<()> {
        Ok(self.driver.upload(self.output, words)?)
    }

    fn read_output(&self) -> Result<Vec<u32>> {
        Ok(self.driver.download(self.output, self.output_words)?)
    }
}
