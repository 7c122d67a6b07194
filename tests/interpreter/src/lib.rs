//! The reference interpreter: what a program means, written straight from the PTX ISA.
//!
//! It is the judge of the compiler, so it shares no arithmetic with it and prefers plainness to
//! speed. Blocks run one after another, in increasing order. Where PTX leaves behaviour undefined,
//! it reports a [`Fault`] or gives a conspicuous value.

#![forbid(unsafe_code)]

mod barrier;
mod block;
mod control;
mod convert;
mod error;
mod float;
mod integer;
mod matrix;
mod memory;
mod printf;
mod softfloat;
mod thread;
mod warp;

pub use error::{Error, Fault, Place};

use anywarp_augment::heap;
use anywarp_ptx::ir::{Program, Space};
use anywarp_ptx::{Global, LinkedKernel, Module};
use block::{Block, Grid};
use memory::Heap;
use smallvec::SmallVec;

/// The operands or results of one instruction.
type Values = SmallVec<[u64; 8]>;

const MAX_BLOCK_THREADS: u32 = 1024;

/// The value of [`Global::Functions`].
const FIRST_FUNCTION: u64 = 0x1000;

#[derive(Clone, Debug)]
pub struct Launch {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub dynamic_shared_bytes: u32,
    /// The parameter block, laid out as [`Program::params`] says.
    pub params: Vec<u8>,
    /// The most instructions that all threads together may execute.
    pub step_limit: u64,
}

/// A loaded module, and the memory that its kernels work on.
#[derive(Default)]
pub struct Interpreter {
    heap: Heap,
    const_base: u64,
    /// The generic address of each module variable.
    variables: Vec<u64>,
    /// What `malloc` hands out, from the first kernel that needs it.
    malloc_heap: Option<u64>,
    printed: Vec<u8>,
    launches: u64,
    steps: u64,
}

impl Interpreter {
    /// Allocates and initialises the module's variables.
    pub fn new(module: &Module) -> Self {
        let mut heap = Heap::default();
        let const_base = heap.allocate(vec![0; module.const_bytes() as usize]);
        let addresses: Vec<u64> = (module.variables().iter())
            .map(|variable| match variable.space {
                Space::Const => const_base + u64::from(variable.const_offset),
                _ => heap.allocate(vec![0; variable.size as usize]),
            })
            .collect();
        let mut this = Self { heap, const_base, variables: addresses, ..Self::default() };
        for (index, variable) in module.variables().iter().enumerate() {
            let value = variable.initial_value(module, |target| match target {
                Global::Variable(index) => this.variables[index],
                _ => FIRST_FUNCTION,
            });
            let target = this.heap.bytes(this.variables[index], value.len());
            target.expect("an initialiser fits its variable").copy_from_slice(&value);
        }
        this
    }

    /// Adds a piece of global memory, and returns its address.
    pub fn allocate(&mut self, contents: Vec<u8>) -> u64 {
        self.heap.allocate(contents)
    }

    /// Global memory, if the range lies in one allocation.
    pub fn memory(&mut self, address: u64, length: usize) -> Option<&mut [u8]> {
        self.heap.bytes(address, length)
    }

    /// All that `printf` has written.
    pub fn printed(&self) -> &[u8] {
        &self.printed
    }

    fn address_of(&mut self, global: Global) -> u64 {
        match global {
            Global::Variable(index) => self.variables[index],
            // No launch here is cooperative.
            Global::GridWorkspace => 0,
            // Nor are there textures or surfaces.
            Global::Descriptors | Global::Reference(_) => 0,
            // One launch runs at a time.
            Global::Locks => self.heap.allocate(vec![0; anywarp_ptx::LOCK_BYTES]),
            Global::Functions => FIRST_FUNCTION,
            // Nor does any kernel launch another.
            Global::Mailbox | Global::CurrentGraph => 0,
            Global::Heap => *self.malloc_heap.get_or_insert_with(|| {
                let layout = heap::Layout::new(heap::DEFAULT_BYTES);
                let mut contents = layout.header().to_vec();
                contents.resize(layout.bookkeeping_bytes(), 0);
                contents.resize(layout.total_bytes(), memory::UNINITIALISED);
                self.heap.allocate(contents)
            }),
        }
    }

    /// Runs a kernel of the module to its end, or to its first fault.
    pub fn launch(&mut self, kernel: &LinkedKernel, launch: &Launch) -> Result<(), Error> {
        let program = &mut kernel.program.clone();
        anywarp_augment::clusters::lower_implicit(program);
        launch
            .check(program)
            .map_err(|reason| Error { fault: Fault::InvalidLaunch(reason), place: None })?;
        self.launches += 1;
        let globals = kernel.globals.iter().map(|&global| self.address_of(global)).collect();
        let last_step = self.steps.saturating_add(launch.step_limit);
        let grid = Grid { program, launch, globals, last_step };
        (0..volume(launch.grid)).try_for_each(|index| {
            Block::new(self, &grid, control::coordinates(index, launch.grid)).run()
        })
    }
}

impl Launch {
    fn check(&self, program: &Program) -> Result<(), &'static str> {
        let most_threads = program.max_threads.unwrap_or(u32::MAX).min(MAX_BLOCK_THREADS);
        if volume(self.grid) == 0 || volume(self.block) == 0 {
            Err("a dimension is zero")
        } else if volume(self.block) > most_threads.into() {
            Err("the block has too many threads")
        } else if program.required_block.is_some_and(|shape| shape != self.block) {
            Err("the kernel requires another block shape")
        } else if self.params.len() != program.param_bytes() as usize {
            Err("the parameters have the wrong size")
        } else {
            Ok(())
        }
    }
}

fn volume(shape: [u32; 3]) -> u64 {
    shape.into_iter().map(u64::from).fold(1, u64::saturating_mul)
}
