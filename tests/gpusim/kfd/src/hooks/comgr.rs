//! Keeps what HIP's compiler, comgr, makes, as later versions of it do by themselves.
//!
//! HIP compiles its copy and fill kernels in every process, which takes longer than most tests.

use super::original;
use crate::store;
use libc::{c_char, c_void};
use std::{
    arch::naked_asm,
    env,
    ffi::CStr,
    fs,
    mem::transmute,
    ptr::null_mut,
    sync::{
        LazyLock,
        atomic::{AtomicPtr, Ordering::Relaxed},
    },
};

/// Any of comgr's objects.
type Handle = u64;
type Dlsym = unsafe extern "C" fn(*mut c_void, *const c_char) -> *mut c_void;

const INPUT_KINDS: [u32; 5] = [1, 2, 3, 6, 7];
/// Bitcode, relocatable and executable.
const OUTPUT_KINDS: [u32; 3] = [6, 7, 8];

static COMGR: AtomicPtr<c_void> = AtomicPtr::new(null_mut());

/// Calls a function of comgr, and gives `None` if it fails.
macro_rules! comgr {
    ($name:ident($($argument:expr => $type:ty),*)) => {
        (original!(COMGR.load(Relaxed), $name: unsafe extern "C" fn($($type),*) -> u32)(
            $($argument),*
        ) == 0)
            .then_some(())
    };
}

/// HIP looks comgr's functions up at run time. This jumps rather than calls, since the real `dlsym`
/// goes by its return address.
#[unsafe(no_mangle)]
#[unsafe(naked)]
unsafe extern "C" fn dlsym(library: *mut c_void, name: *const c_char) -> *mut c_void {
    naked_asm!(
        "push rdi", "push rsi", "push rax",
        "call {choose}",
        "pop rsi", "pop rsi", "pop rdi",
        "jmp rax",
        choose = sym choose_lookup,
    )
}

unsafe extern "C" fn choose_lookup(library: *mut c_void, name: *const c_char) -> usize {
    // The next may be anywarp's, which has no version, so glibc's is asked for it.
    // SAFETY: the names are C strings, and every glibc for x86-64 has this version of `dlsym`.
    static NEXT: LazyLock<usize> = LazyLock::new(|| unsafe {
        let glibcs = libc::dlvsym(libc::RTLD_NEXT, c"dlsym".as_ptr(), c"GLIBC_2.2.5".as_ptr());
        transmute::<*mut c_void, Dlsym>(glibcs)(libc::RTLD_NEXT, c"dlsym".as_ptr()) as usize
    });
    extern "C" fn give_hook() -> *const () {
        do_action as *const ()
    }
    // SAFETY: `dlsym` takes a C string.
    let name = unsafe { CStr::from_ptr(name) };
    if let Some(lookup) = super::priorities::lookup(library, name) {
        return lookup;
    }
    let is_hooked = !library.is_null() && name == c"amd_comgr_do_action";
    // Only the first lookup, since the second is our own.
    if is_hooked && COMGR.compare_exchange(null_mut(), library, Relaxed, Relaxed).is_ok() {
        return give_hook as *const () as usize;
    }
    *NEXT
}

unsafe extern "C" fn do_action(action: u32, info: Handle, input: Handle, output: Handle) -> u32 {
    // SAFETY: the caller passes live objects of comgr.
    unsafe {
        let path = request(info, input).map(|request| store::path("comgr", (action, request)));
        let kept = path.as_ref().and_then(|path| fs::read(path).ok());
        if kept.is_some_and(|kept| restore(&kept, output).is_some()) {
            return 0;
        }
        let real = original!(COMGR.load(Relaxed), amd_comgr_do_action: unsafe extern "C" fn(u32, Handle, Handle, Handle) -> u32);
        let status = real(action, info, input, output);
        if status == 0
            && let Some((path, product)) = path.zip(product(output))
        {
            store::write(&path, &product);
        }
        status
    }
}

/// Reads what comgr gives in two calls: first the size, then the bytes.
fn bytes(get: impl Fn(*mut usize, *mut u8) -> Option<()>) -> Option<Vec<u8>> {
    let mut size = 0;
    get(&mut size, null_mut())?;
    let mut bytes = vec![0; size];
    get(&mut size, bytes.as_mut_ptr()).map(|()| bytes)
}

/// The kind, the name with its NUL, and the contents of each of these kinds of data in a set.
unsafe fn contents(set: Handle, kinds: &[u32]) -> Option<Vec<Vec<u8>>> {
    let mut all = Vec::new();
    // SAFETY: the set is live, and each pointer is to a local of the right type and size.
    unsafe {
        for &kind in kinds {
            let (mut count, mut data) = (0, 0);
            comgr!(amd_comgr_action_data_count(set => Handle, kind => u32, &mut count => *mut usize))?;
            for index in 0..count {
                comgr!(amd_comgr_action_data_get_data(
                    set => Handle, kind => u32, index => usize, &mut data => *mut Handle
                ))?;
                let name = bytes(
                    |size, to| comgr!(amd_comgr_get_data_name(data => Handle, size => *mut usize, to => *mut u8)),
                );
                let body = bytes(
                    |size, to| comgr!(amd_comgr_get_data(data => Handle, size => *mut usize, to => *mut u8)),
                );
                comgr!(amd_comgr_release_data(data => Handle))?;
                all.push([vec![kind as u8], name?, body?].concat());
            }
        }
    }
    Some(all)
}

/// All that an action's result depends on: the inputs, the release, the target and the options.
unsafe fn request(info: Handle, input: Handle) -> Option<Vec<Vec<u8>>> {
    // SAFETY: the objects are live, and each pointer is to a local of the right type and size.
    unsafe {
        let (mut parts, mut options) = (contents(input, &INPUT_KINDS)?, 0);
        // It is no compilation. Unbundling has no target, and comgr crashes if asked for one.
        if parts.is_empty() {
            return None;
        }
        parts.extend(env::var_os("ROCM_PATH").map(|it| it.into_encoded_bytes()));
        parts.push(bytes(|size, to| {
            comgr!(amd_comgr_action_info_get_isa_name(info => Handle, size => *mut usize, to => *mut u8))
        })?);
        comgr!(amd_comgr_action_info_get_option_list_count(info => Handle, &mut options => *mut usize))?;
        for index in 0..options {
            parts.push(bytes(|size, to| {
                comgr!(amd_comgr_action_info_get_option_list_item(
                    info => Handle, index => usize, size => *mut usize, to => *mut u8
                ))
            })?);
        }
        Some(parts)
    }
}

/// What an action made, if that is one piece of code.
unsafe fn product(output: Handle) -> Option<Vec<u8>> {
    // SAFETY: the set is live.
    let [product] = unsafe { contents(output, &OUTPUT_KINDS) }?.try_into().ok()?;
    Some(product)
}

unsafe fn restore(product: &[u8], output: Handle) -> Option<()> {
    let (&kind, rest) = product.split_first()?;
    let name = CStr::from_bytes_until_nul(rest).ok()?;
    let (body, mut data) = (&rest[name.count_bytes() + 1..], 0);
    // SAFETY: the set is live, and comgr copies the name and the bytes.
    unsafe {
        comgr!(amd_comgr_create_data(kind.into() => u32, &mut data => *mut Handle))?;
        comgr!(amd_comgr_set_data(data => Handle, body.len() => usize, body.as_ptr() => *const u8))?;
        comgr!(amd_comgr_set_data_name(data => Handle, name.as_ptr() => *const c_char))?;
        comgr!(amd_comgr_data_set_add(output => Handle, data => Handle))?;
        comgr!(amd_comgr_release_data(data => Handle))
    }
}
