//! Describes each call for `anywarp run --trace`.

use crate::entry::In;
use anywarp_abi::cuda::{CUresult, ERROR_NAMES};
use std::any::type_name;
use std::cell::RefCell;
use std::ffi::c_char;
use std::time::Instant;

/// Lists of handles can be long.
const MAX_RESULTS: usize = 4;

thread_local! {
    /// What the present call has written through its pointers.
    static RESULTS: RefCell<Vec<String>> = const { RefCell::new(Vec::new()) };
}

/// # Safety
/// The value is an argument of an entry point.
pub unsafe fn argument<T>(name: &str, value: &T) -> String {
    if type_name::<T>() == type_name::<In<c_char>>() {
        // SAFETY: it is that type, which entry points use only for C strings.
        if let Ok(text) = unsafe { &*std::ptr::from_ref(value).cast::<In<c_char>>() }.text() {
            return format!("{name}={text:?}");
        }
    }
    // SAFETY: the driver API passes only numbers, pointers and structures of those by value.
    format!("{name}={}", unsafe { anywarp_abi::trace::show(value) })
}

#[cold]
pub fn note_result<T>(value: &T) {
    if ["i32", "u32", "u64", "usize", "f32"].contains(&type_name::<T>()) {
        // SAFETY: numbers have no padding.
        let text = unsafe { anywarp_abi::trace::show(value) };
        // An exit handler may call after the thread's variables are gone.
        let _ = RESULTS.try_with(|results| {
            let mut results = results.borrow_mut();
            let room = results.len() < MAX_RESULTS;
            results.extend(room.then_some(text));
        });
    }
}

pub struct Call {
    arguments: String,
    start: Instant,
}

impl Call {
    #[cold]
    pub fn begin(arguments: &[String]) -> Self {
        let _ = RESULTS.try_with(RefCell::take);
        Self { arguments: arguments.join(", "), start: Instant::now() }
    }

    #[cold]
    pub fn end(self, function: &str, status: CUresult) {
        let known = ERROR_NAMES.iter().find(|(code, _)| *code == status);
        let mut result =
            known.map_or_else(|| status.to_string(), |(_, name)| name.to_string_lossy().into());
        let given = RESULTS.try_with(RefCell::take).unwrap_or_default();
        if !given.is_empty() {
            result += &format!(" -> {}", given.join(", "));
        }
        anywarp_runtime::trace::call(function, &self.arguments, &result, self.start.elapsed());
    }
}
