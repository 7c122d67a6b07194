//! Turns a kernel's illegal access into an error, and leaves every other fault to the program.
//!
//! The program may install a handler of its own at any time, and may call the one that it replaced.
//! So each handler that ours displaces gets a level, with its own function: a chain of calls then
//! only ever goes down.

use super::Fault;
use libc::{SIGBUS, SIGSEGV, c_int, c_void, siginfo_t};
use std::cell::Cell;
use std::ptr::{null, null_mut};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

const SIGNALS: [c_int; 2] = [SIGSEGV, SIGBUS];

type Handler = extern "C" fn(c_int, *mut siginfo_t, *mut c_void);

const HANDLERS: [Handler; 8] = [
    handle::<0>,
    handle::<1>,
    handle::<2>,
    handle::<3>,
    handle::<4>,
    handle::<5>,
    handle::<6>,
    handle::<7>,
];

/// By signal and level.
static DISPLACED: [[OnceLock<libc::sigaction>; HANDLERS.len()]; SIGNALS.len()] =
    [const { [const { OnceLock::new() }; HANDLERS.len()] }; SIGNALS.len()];

/// What `catch` needs to return from a fault.
#[repr(C)]
struct Landing {
    /// 0 while this thread runs no kernel.
    stack: Cell<i64>,
    code: Cell<i64>,
    address: Cell<Option<u64>>,
}

/// Holds the thread's [`Landing`]. A library's `thread_local!` may allocate at its first use, which
/// a signal handler must not.
static LANDING: OnceLock<libc::pthread_key_t> = OnceLock::new();

/// Puts our handlers in front, unless they are already.
pub fn install() {
    for (signal, levels) in SIGNALS.into_iter().zip(&DISPLACED) {
        // SAFETY: the structure is plain data, and the call only fills it.
        let present = unsafe {
            let mut present: libc::sigaction = std::mem::zeroed();
            libc::sigaction(signal, null(), &mut present);
            present
        };
        if HANDLERS.iter().any(|&ours| ours as usize == present.sa_sigaction) {
            continue;
        }
        let serves = |level: &OnceLock<libc::sigaction>| {
            let displaced = level.get_or_init(|| present);
            (displaced.sa_sigaction, displaced.sa_flags) == (present.sa_sigaction, present.sa_flags)
        };
        let Some(level) = levels.iter().position(serves) else { continue };
        // The program's handler still runs with the mask and on the stack that it asked for.
        let sa_flags = present.sa_flags & !libc::SA_RESETHAND | libc::SA_SIGINFO;
        let ours = libc::sigaction { sa_sigaction: HANDLERS[level] as usize, sa_flags, ..present };
        // SAFETY: the handler is sound at any moment, and this library is never unloaded.
        unsafe { libc::sigaction(signal, &ours, null_mut()) };
    }
}

/// Leaves this thread only its own faults, and a profiler's ticks. The program's signals belong to
/// the program's threads, one of which may be waiting for them.
pub fn block_the_programs() {
    // SAFETY: the set is plain data, and only this thread's mask changes.
    unsafe {
        let mut set = std::mem::zeroed();
        libc::sigfillset(&mut set);
        for own in [
            SIGSEGV,
            SIGBUS,
            libc::SIGILL,
            libc::SIGFPE,
            libc::SIGTRAP,
            libc::SIGSYS,
            libc::SIGPROF,
        ] {
            libc::sigdelset(&mut set, own);
        }
        libc::pthread_sigmask(libc::SIG_SETMASK, &set, null_mut());
    }
}

/// Odd during a [`holding_writers`], and 0 before the first.
static HOLDS: AtomicU64 = AtomicU64::new(0);

/// Runs `body`, which closes pages to writes and opens them again. A thread that writes to them
/// meanwhile waits.
pub fn holding_writers<T>(body: impl FnOnce() -> T) -> T {
    static TURN: parking_lot::Mutex<()> = parking_lot::Mutex::new(());
    let _turn = TURN.lock();
    install();
    HOLDS.fetch_add(1, SeqCst);
    let outcome = body();
    HOLDS.fetch_add(1, SeqCst);
    outcome
}

/// Waits out a hold, and says whether a write to this address would succeed now.
fn was_only_held(address: usize) -> bool {
    let seen = HOLDS.load(SeqCst);
    // SAFETY: these calls are safe in a handler. Adding 0 to a word leaves it as it is, and Linux
    // reports a word that cannot be written.
    seen != 0
        && unsafe {
            let (error, word) = (*libc::__errno_location(), address & !3);
            while seen % 2 == 1 && HOLDS.load(SeqCst) == seen {
                libc::nanosleep(&libc::timespec { tv_sec: 0, tv_nsec: 50_000 }, null_mut());
            }
            let (call, add) =
                (libc::FUTEX_WAKE_OP | libc::FUTEX_PRIVATE_FLAG, libc::FUTEX_OP_ADD << 28);
            let is_open =
                libc::syscall(libc::SYS_futex, &raw const error, call, 0, 0usize, word, add) >= 0;
            *libc::__errno_location() = error;
            is_open
        }
}

/// Runs `body`, and abandons it if it faults.
///
/// # Safety
/// Wherever `body` may fault it holds no lock, and owns nothing whose destructor has to run.
pub unsafe fn catch(mut body: &mut dyn FnMut()) -> Result<(), Fault> {
    extern "C" fn enter(body: *mut c_void) {
        // SAFETY: this is the pointer that `catch` passed.
        unsafe { (*body.cast::<&mut dyn FnMut()>())() }
    }
    let key = *LANDING.get_or_init(|| {
        let mut key = libc::pthread_key_t::MAX;
        // SAFETY: it only writes the key. If there is none left, the calls with it fail harmlessly.
        unsafe { libc::pthread_key_create(&mut key, None) };
        key
    });
    let landing = Landing { stack: 0.into(), code: 0.into(), address: None.into() };
    // SAFETY: the landing outlives its entry, and the caller vouches for `body`.
    let faulted = unsafe {
        libc::pthread_setspecific(key, (&raw const landing).cast());
        let faulted = call(&landing, enter, (&raw mut body).cast());
        libc::pthread_setspecific(key, null());
        faulted
    };
    if !faulted {
        return Ok(());
    }
    // The kernel may have been in the flush mode.
    anywarp_interop::float_mode::reset();
    Err(Fault::IllegalAddress(landing.address.get()))
}

/// Calls `function` and returns false. The handler resumes at label 2, which returns true.
#[unsafe(naked)]
unsafe extern "C" fn call(
    landing: &Landing,
    function: extern "C" fn(*mut c_void),
    argument: *mut c_void,
) -> bool {
    std::arch::naked_asm!(
        "push rbx; push rbp; push r12; push r13; push r14; push r15; push rdi",
        "lea rax, [rip + 2f]; mov [rdi + 8], rax; mov [rdi], rsp",
        "mov rdi, rdx; call rsi; xor eax, eax; jmp 3f",
        "2: mov eax, 1",
        "3: pop rdi; mov qword ptr [rdi], 0",
        "pop r15; pop r14; pop r13; pop r12; pop rbp; pop rbx; ret",
    )
}

extern "C" fn handle<const LEVEL: usize>(
    signal: c_int,
    info: *mut siginfo_t,
    context: *mut c_void,
) {
    // SAFETY: the kernel passes valid pointers, and a program that calls on passes them or null. A
    // landing is listed only while its frame lives.
    unsafe {
        let is_fault = !info.is_null() && (*info).si_code > 0;
        const ACCESS_DENIED: c_int = 2;
        const BY_A_WRITE: i64 = 2;
        let cause = |it: &libc::ucontext_t| it.uc_mcontext.gregs[libc::REG_ERR as usize];
        if is_fault
            && (signal, (*info).si_code) == (SIGSEGV, ACCESS_DENIED)
            && context
                .cast::<libc::ucontext_t>()
                .as_ref()
                .is_some_and(|it| cause(it) & BY_A_WRITE != 0)
            && was_only_held((*info).si_addr() as usize)
        {
            return;
        }
        let landing = LANDING
            .get()
            .and_then(|&key| libc::pthread_getspecific(key).cast::<Landing>().as_ref());
        if let Some(landing) =
            landing.filter(|it| is_fault && !context.is_null() && it.stack.get() != 0)
        {
            // The processor does not say which address it was, if no page could ever be there.
            landing
                .address
                .set(((*info).si_code != libc::SI_KERNEL).then(|| (*info).si_addr() as u64));
            let registers = &mut (*context.cast::<libc::ucontext_t>()).uc_mcontext.gregs;
            registers[libc::REG_RSP as usize] = landing.stack.get();
            registers[libc::REG_RIP as usize] = landing.code.get();
            return;
        }
        let Some(theirs) = DISPLACED[usize::from(signal == SIGBUS)][LEVEL].get() else { return };
        match theirs.sa_sigaction {
            libc::SIG_IGN if !is_fault => {}
            // On return the instruction faults again, so a debugger and a core dump show the place.
            libc::SIG_DFL | libc::SIG_IGN => {
                libc::signal(signal, libc::SIG_DFL);
                if !is_fault {
                    libc::raise(signal);
                }
            }
            function => {
                if theirs.sa_flags & libc::SA_RESETHAND != 0 {
                    libc::signal(signal, libc::SIG_DFL);
                }
                // A handler of one parameter ignores the other two.
                std::mem::transmute::<usize, Handler>(function)(signal, info, context);
            }
        }
    }
}
