//! Stands in front of the C library's functions that hand a buffer straight to Linux.
//!
//! Managed memory that is on an Intel GPU returns when the host touches it, but Linux answers such a
//! buffer with `EFAULT`. So these touch it first. They are in libcuda because every way to start a
//! program preloads that. Each jumps to the function that it hides, so that a thread that is
//! cancelled there has no frame of ours to unwind.

use anywarp_runtime::memory::open_to_system_call;
use std::arch::naked_asm;
use std::ffi::{c_char, c_int, c_void};
use std::ptr::{NonNull, null_mut};
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

/// The six that are passed in registers.
type Arguments = [usize; 6];

/// The buffer at one place in the arguments, unless a size at these others is zero.
fn buffer(arguments: &Arguments, at: usize, sizes: &[usize]) -> Option<u64> {
    sizes.iter().all(|&size| arguments[size] != 0).then_some(arguments[at] as u64)
}

/// # Safety
/// There are that many parts, unless Linux would refuse the count.
unsafe fn parts(parts: *const libc::iovec, count: usize) -> impl Iterator<Item = u64> {
    let count = if parts.is_null() || count > libc::UIO_MAXIOV as usize { 0 } else { count };
    // SAFETY: the caller's promise.
    let parts = (0..count).map(move |index| unsafe { parts.add(index).read() });
    parts.filter(|part| part.iov_len != 0).map(|part| part.iov_base as u64)
}

fn vector(arguments: &Arguments) -> impl Iterator<Item = u64> {
    // SAFETY: these are the arguments of `readv` or its like.
    unsafe { parts(arguments[1] as _, arguments[2] as c_int as usize) }
}

fn message(arguments: &Arguments) -> impl Iterator<Item = u64> {
    // SAFETY: these are the arguments of `sendmsg` or `recvmsg`.
    let message = unsafe { (arguments[1] as *const libc::msghdr).as_ref() };
    // SAFETY: as above.
    message.into_iter().flat_map(|it| unsafe { parts(it.msg_iov, it.msg_iovlen) })
}

/// The definition that ours hides. There is no next one if the C library comes before libcuda.
fn hidden(name: *const c_char, known: &AtomicPtr<c_void>) -> *mut c_void {
    let find = || {
        // SAFETY: the name is a C string.
        let within = |scope| NonNull::new(unsafe { libc::dlsym(scope, name) });
        let found = within(libc::RTLD_NEXT).or_else(|| within(libc::RTLD_DEFAULT));
        found.inspect(|it| known.store(it.as_ptr(), Relaxed))
    };
    NonNull::new(known.load(Relaxed)).or_else(find).map_or(null_mut(), NonNull::as_ptr)
}

/// Calls the function in `rax` on the arguments, and jumps with them to the address that it gives.
#[unsafe(naked)]
unsafe extern "C" fn forward() {
    naked_asm!(
        "push rax; push r9; push r8; push rcx; push rdx; push rsi; push rdi",
        "mov rdi, rsp",
        "call rax",
        "pop rdi; pop rsi; pop rdx; pop rcx; pop r8; pop r9; pop r11",
        "jmp rax",
    )
}

macro_rules! stand_in {
    ($($buffers:expr => $($name:ident)+;)+) => {
        $($(
            mod $name {
                use super::*;

                pub fn next() -> *mut c_void {
                    static KNOWN: AtomicPtr<c_void> = AtomicPtr::new(null_mut());
                    hidden(concat!(stringify!($name), "\0").as_ptr().cast(), &KNOWN)
                }

                extern "C" fn prepare(arguments: &Arguments) -> *mut c_void {
                    open_to_system_call(|| $buffers(arguments));
                    next()
                }

                #[unsafe(naked)]
                #[unsafe(no_mangle)]
                unsafe extern "C" fn $name() {
                    naked_asm!("lea rax, [rip + {}]", "jmp {}", sym prepare, sym forward)
                }
            }
        )+)+

        /// A first call may come from a signal's handler, which must not call `dlsym`.
        #[used]
        #[unsafe(link_section = ".init_array")]
        static CONSTRUCTOR: extern "C" fn() = {
            extern "C" fn construct() {
                $($($name::next();)+)+
            }
            construct
        };
    };
}

// Those with `chk` are what `_FORTIFY_SOURCE` calls. C++'s streams call `read`, `write` and `writev`.
stand_in! {
    |it| buffer(it, 1, &[2]) =>
        read write pread pwrite pread64 pwrite64 recv send recvfrom sendto
        __read_chk __pread_chk __pread64_chk __recv_chk __recvfrom_chk;
    |it| buffer(it, 0, &[1, 2]) => fread fwrite fread_unlocked fwrite_unlocked;
    |it| buffer(it, 0, &[2, 3]) => __fread_chk __fread_unlocked_chk;
    vector =>
        readv writev preadv pwritev preadv64 pwritev64 preadv2 pwritev2 preadv64v2 pwritev64v2;
    message => recvmsg sendmsg;
}
