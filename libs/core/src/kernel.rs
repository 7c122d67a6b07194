//! Launches of the kernels in `kernels/`.

use crate::{Result, Stream, lock};
use anywarp_abi::cuda::*;
use anywarp_driver::call;
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::ffi::{CString, c_void};
use std::ptr::null_mut;
use std::sync::Mutex;

/// The most blocks of one launch, along any of its three axes.
const MOST_BLOCKS: usize = 65535;

/// What follows `anywarp` in a kernel's name, with an underscore before each part that is not empty.
pub type Name = [&'static str; 3];

/// A file of PTX, loaded at its first use. Its kernels belong to no context.
pub struct Module {
    ptx: &'static str,
    loaded: Mutex<Loaded>,
}

struct Loaded {
    library: Option<usize>,
    kernels: FxHashMap<Name, usize>,
}

/// A parameter, or several in a row, as 64-bit words.
pub trait Argument {
    fn pack(&self, words: &mut Vec<u64>);
}

impl Module {
    pub const fn new(ptx: &'static str) -> Self {
        let loaded = Loaded { library: None, kernels: FxHashMap::with_hasher(FxBuildHasher) };
        Self { ptx, loaded: Mutex::new(loaded) }
    }

    fn kernel(&self, stream: &Stream, name: Name) -> Result<CUfunction> {
        let (link, mut loaded) = (stream.link, lock(&self.loaded));
        if let Some(&kernel) = loaded.kernels.get(&name) {
            return Ok(kernel as CUfunction);
        }
        let library = loaded.library.map_or_else(|| link.services.load(self.ptx), Ok)?;
        loaded.library = Some(library);
        let parts = Vec::from_iter(name.into_iter().filter(|part| !part.is_empty()));
        let symbol = CString::new(format!("anywarp_{}", parts.join("_"))).expect("it has no NUL");
        let mut kernel = null_mut();
        // SAFETY: the call writes one handle.
        unsafe {
            call!(link.public, cuLibraryGetKernel(&mut kernel, library as _, symbol.as_ptr()))
        }?;
        loaded.kernels.insert(name, kernel as usize);
        Ok(kernel.cast())
    }

    /// Any count of `blocks` will do, as the kernel's first parameter is a `Grid`.
    ///
    /// # Safety
    /// `arguments` are the rest of its parameters, and the memory that they name stays valid until
    /// it has run.
    pub unsafe fn launch(
        &self,
        stream: &Stream,
        name: Name,
        blocks: [usize; 3],
        [x, y]: [u32; 2],
        arguments: impl Argument,
    ) -> Result<()> {
        let (kernel, mut words) = (self.kernel(stream, name)?, Vec::with_capacity(96));
        words.extend([0; 3]);
        arguments.pack(&mut words);
        let mut bytes = size_of_val(&words[..]);
        let mut launch = |[(i, down), (j, across), (k, deep)]: [(u64, u32); 3]| {
            words[..3].copy_from_slice(&[i, j, k]);
            let mut extra: [*mut c_void; 5] = [
                CU_LAUNCH_PARAM_BUFFER_POINTER_AS_INT as _,
                words.as_mut_ptr().cast(),
                CU_LAUNCH_PARAM_BUFFER_SIZE_AS_INT as _,
                (&raw mut bytes).cast(),
                CU_LAUNCH_PARAM_END_AS_INT as _,
            ];
            let (handle, extra) = (stream.handle, extra.as_mut_ptr());
            // SAFETY: the caller's promise.
            unsafe {
                call!(
                    stream.link.public,
                    cuLaunchKernel(
                        kernel,
                        down,
                        across,
                        deep,
                        x,
                        y,
                        1,
                        0,
                        handle,
                        null_mut(),
                        extra
                    )
                )
            }
        };
        for k in spans(blocks[2]) {
            for j in spans(blocks[1]) {
                spans(blocks[0]).try_for_each(|i| launch([i, j, k]))?;
            }
        }
        Ok(())
    }
}

/// Cuts a count of blocks into launches: where each starts, and its blocks.
fn spans(blocks: usize) -> impl Iterator<Item = (u64, u32)> {
    let span = move |first: usize| (first as u64, (blocks - first).min(MOST_BLOCKS) as u32);
    (0..blocks).step_by(MOST_BLOCKS).map(span)
}

macro_rules! words {
    ($($type:ty)*) => {$(
        impl Argument for $type {
            fn pack(&self, words: &mut Vec<u64>) {
                words.push(*self as u64);
            }
        }
    )*};
}

words!(u64 i64 usize bool);

impl<A: Argument, const N: usize> Argument for [A; N] {
    fn pack(&self, words: &mut Vec<u64>) {
        self.iter().for_each(|argument| argument.pack(words));
    }
}

macro_rules! tuple {
    ($($type:ident $index:tt),*) => {
        impl<$($type: Argument),*> Argument for ($($type,)*) {
            fn pack(&self, words: &mut Vec<u64>) {
                $(self.$index.pack(words);)*
            }
        }
    };
}

tuple!(A 0, B 1);
tuple!(A 0, B 1, C 2);
tuple!(A 0, B 1, C 2, D 3);
