//! Modules and libraries.

use super::jit::with_options;
use crate::entry::{In, Out};
use anywarp_abi::cuda::*;
use anywarp_runtime::module::{Global, Image, Library, Module};
use anywarp_runtime::{Context, Handle, Result, driver, fail};
use std::cell::Cell;
use std::ffi::c_char;

fn offer_global(global: Global, address: Out<CUdeviceptr>, bytes: Out<usize>) -> Result<()> {
    if !address.is_wanted() && !bytes.is_wanted() {
        fail!(InvalidValue, "the pointers for both results are null");
    }
    address.offer(global.address);
    bytes.offer(global.bytes);
    Ok(())
}

entry_points! {
    fn cuModuleGetLoadingMode(mode: Out<CUmoduleLoadingMode>) {
        driver::get().and_then(|_| mode.set(CU_MODULE_LAZY_LOADING))
    }

    fn cuModuleLoad(module: Out<Handle>, path: In<c_char>) {
        // SAFETY: a file needs no vouching for.
        module.fill(|| unsafe { Module::load(Image::File(path.path()?), false) })
    }

    fn cuModuleLoadData | cuModuleLoadFatBinary(module: Out<Handle>, image: *const u8) {
        // SAFETY: the program vouches for its image.
        module.fill(|| unsafe { Module::load(Image::Borrowed(image), false) })
    }

    fn cuModuleLoadDataEx(
        module: Out<Handle>, image: *const u8, count: u32, names: In<CUjit_option>,
        values: In<Cell<usize>>,
    ) {
        // SAFETY: the program vouches for its image.
        let load = |has_log| unsafe { Module::load(Image::Borrowed(image), has_log) };
        module.fill(|| with_options((names, values, count), load))
    }

    fn cuModuleUnload(module: Handle) {
        Module::get(module)?.unload()
    }

    fn cuModuleGetFunction(function: Out<Handle>, module: Handle, name: In<c_char>) {
        let module = Module::get(module)?;
        function.set(module.function(&module.library.kernel(&name.text()?)?).handle)
    }

    fn cuModuleGetFunctionCount(count: Out<u32>, module: Handle) {
        count.set(Module::get(module)?.library.kernels()?.len() as u32)
    }

    fn cuModuleEnumerateFunctions(functions: Out<Handle>, room: u32, module: Handle) {
        let module = Module::get(module)?;
        let kernels = module.library.kernels()?;
        functions.set_all(room as usize, kernels.iter().map(|it| module.function(it).handle))
    }

    fn cuModuleGetGlobal_v2(
        address: Out<CUdeviceptr>, bytes: Out<usize>, module: Handle, name: In<c_char>,
    ) {
        offer_global(Module::get(module)?.global(&name.text()?)?, address, bytes)
    }

    fn cuLibraryLoadData(
        library: Out<Handle>, image: *const u8, names: In<CUjit_option>, values: In<Cell<usize>>,
        count: u32, library_names: In<CUlibraryOption>, _library_values: In<usize>,
        library_count: u32,
    ) {
        let options = library_names.array(library_count)?;
        let preserved = options.contains(&CU_LIBRARY_BINARY_IS_PRESERVED);
        let image = if preserved { Image::Preserved(image) } else { Image::Borrowed(image) };
        // SAFETY: the program vouches for its image.
        library.fill(|| with_options((names, values, count), |_| unsafe { Library::load(image) }))
    }

    fn cuLibraryLoadFromFile(
        library: Out<Handle>, path: In<c_char>, names: In<CUjit_option>, values: In<Cell<usize>>,
        count: u32,
    ) {
        // SAFETY: a file needs no vouching for.
        let load = |_| unsafe { Library::load(Image::File(path.path()?)) };
        library.fill(|| with_options((names, values, count), load))
    }

    fn cuLibraryUnload(library: Handle) {
        Library::unload(library)
    }

    fn cuLibraryGetModule(module: Out<Handle>, library: Handle) {
        module.set(Library::get(library)?.module(&Context::current()?)?.handle)
    }

    fn cuLibraryGetKernel(kernel: Out<Handle>, library: Handle, name: In<c_char>) {
        kernel.set(Library::get(library)?.kernel(&name.text()?)?.handle)
    }

    fn cuLibraryGetKernelCount(count: Out<u32>, library: Handle) {
        count.set(Library::get(library)?.kernels()?.len() as u32)
    }

    fn cuLibraryEnumerateKernels(kernels: Out<Handle>, room: u32, library: Handle) {
        kernels.set_all(room as usize, Library::get(library)?.kernels()?.iter().map(|it| it.handle))
    }

    fn cuLibraryGetGlobal(
        address: Out<CUdeviceptr>, bytes: Out<usize>, library: Handle, name: In<c_char>,
    ) {
        let module = Library::get(library)?.module(&Context::current()?)?;
        offer_global(module.global(&name.text()?)?, address, bytes)
    }

    fn cuLibraryGetManaged(
        address: Out<CUdeviceptr>, bytes: Out<usize>, library: Handle, name: In<c_char>,
    ) {
        offer_global(Library::get(library)?.managed_variable(&name.text()?)?, address, bytes)
    }
}
