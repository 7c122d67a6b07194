//! How `anywarp run --trace` shows a C function's argument.

use std::any::type_name;
use std::mem::transmute_copy;

/// Large numbers are nearly always addresses or handles, so they are shown in hexadecimal.
///
/// # Safety
/// If `T` has four or eight bytes, none is padding.
pub unsafe fn show<T>(value: &T) -> String {
    // SAFETY: each arm reads as many bytes as the value has.
    unsafe {
        match (size_of::<T>(), type_name::<T>()) {
            (_, "f32") => transmute_copy::<T, f32>(value).to_string(),
            (_, "u32") => transmute_copy::<T, u32>(value).to_string(),
            (_, "i64") => transmute_copy::<T, i64>(value).to_string(),
            (4, _) => transmute_copy::<T, i32>(value).to_string(),
            (8, _) => match transmute_copy::<T, u64>(value) {
                small @ ..0x1_0000_0000 => small.to_string(),
                large => format!("{large:#x}"),
            },
            _ => "..".into(),
        }
    }
}
