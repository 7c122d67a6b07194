//! Errors that LLVM reports through its context. Left to itself, it ends the process on one.

use super::Builder;
use inkwell::llvm_sys::LLVMDiagnosticSeverity::LLVMDSError;
use inkwell::llvm_sys::prelude::LLVMDiagnosticInfoRef;
use std::cell::OnceCell;
use std::ffi::{CStr, c_void};

extern "C" fn keep_first_error(diagnostic: LLVMDiagnosticInfoRef, first: *mut c_void) {
    if llvm!(LLVMGetDiagInfoSeverity(diagnostic)) == LLVMDSError {
        let text = llvm!(LLVMGetDiagInfoDescription(diagnostic));
        // SAFETY: `first` is the cell of `catch_error`, which is running, and `text` is a C string.
        unsafe {
            let first = &*first.cast::<OnceCell<String>>();
            first.get_or_init(|| CStr::from_ptr(text).to_string_lossy().into_owned());
        }
        llvm!(LLVMDisposeMessage(text));
    }
}

impl Builder<'_> {
    /// Also returns the first error that LLVM reports during `work`.
    pub(super) fn catch_error<T>(&self, work: impl FnOnce() -> T) -> (T, Option<String>) {
        let first = OnceCell::<String>::new();
        let cell = (&raw const first).cast_mut().cast();
        llvm!(LLVMContextSetDiagnosticHandler(self.context, Some(keep_first_error), cell));
        let result = work();
        llvm!(LLVMContextSetDiagnosticHandler(self.context, None, std::ptr::null_mut()));
        (result, first.into_inner())
    }
}
