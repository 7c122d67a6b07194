//! The compiler's life cycle, with a shell script in its place.

use super::*;
use crate::Status;
use anywarp_contract::{CompiledKernel, Target};
use std::fs;
use std::os::unix::fs::symlink;
use std::time::Duration;

const TIME_CAP: Duration = Duration::from_secs(600);

struct Fixture {
    folder: tempfile::TempDir,
    compiler: Compiler,
}

fn request() -> Request {
    let target = Target::Amd("gfx1100".into());
    Request {
        stack_bytes: anywarp_contract::DEFAULT_STACK_BYTES,
        selectors: Default::default(),
        target,
        program: vec![7],
        block: [1; 3],
        fit: Default::default(),
        tier: Default::default(),
        variant: Default::default(),
    }
}

impl Fixture {
    fn new(time_cap: Duration) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let path = |name| folder.path().join(name);
        fs::write(path("greeting"), protocol::encode(&protocol::BUILD_ID)).unwrap();
        symlink(concat!(env!("CARGO_MANIFEST_DIR"), "/src/compile/mock.sh"), path("anywarp"))
            .unwrap();
        let compiler = Compiler::new(
            path("anywarp"),
            Some(Cache::new(path("cache"), 1 << 20)),
            Caps { time: time_cap, memory_bytes: 1 << 30 },
        );
        Self { folder, compiler }
    }

    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::write(self.folder.path().join(name), bytes).unwrap();
    }

    fn answer(&self, response: &Response) -> Result<(Response, Source)> {
        self.write("response", protocol::encode(response));
        self.write("action", "cat response >&0; exec cat >/dev/null");
        self.compiler.compile(&request())
    }

    fn fail(&self, action: &str) -> crate::Error {
        self.write("action", action);
        self.compiler.compile(&request()).unwrap_err()
    }
}

#[test]
fn code_and_refusals_are_cached_but_bugs_are_not() {
    let code = Ok(CompiledKernel::Amd(Default::default()));
    let refusal = Err(CompileError::Unsupported { what: "`wgmma`".into(), line: 3 });
    let bug = Err(CompileError::Bug("oops".into()));
    for (response, again) in
        [(code, Source::Cached), (refusal, Source::Cached), (bug, Source::Compiled)]
    {
        let fixture = Fixture::new(TIME_CAP);
        assert_eq!(fixture.answer(&response), Ok((response.clone(), Source::Compiled)));
        assert_eq!(fixture.answer(&response), Ok((response.clone(), again)));
    }
}

#[test]
fn a_kernel_on_other_lines_shares_its_code_but_not_its_refusal() {
    let on_line = |line: usize| {
        let text = ".version 8.0 .target sm_80 .address_size 64".to_owned()
            + &"\n".repeat(line)
            + ".entry k() { membar.gl; }";
        let module = anywarp_ptx::Module::parse(vec![text]).unwrap();
        Request { program: module.kernel("k").unwrap().program.to_bytes(), ..request() }
    };
    let code = Ok(CompiledKernel::Amd(Default::default()));
    let refusal = Err(CompileError::Unsupported { what: "this".into(), line: 2 });
    for (response, is_shared) in [(code, true), (refusal, false)] {
        let fixture = Fixture::new(TIME_CAP);
        fixture.write("response", protocol::encode(&response));
        fixture.write("action", "cat response >&0; exec cat >/dev/null");
        assert_eq!(fixture.compiler.compile(&on_line(1)), Ok((response, Source::Compiled)));
        assert_eq!(fixture.compiler.has_cached(&on_line(1)), Ok(true));
        assert_eq!(fixture.compiler.has_cached(&on_line(500)), Ok(is_shared));
    }
}

#[test]
fn a_crash_is_reported_and_the_compiler_restarted() {
    let fixture = Fixture::new(TIME_CAP);
    assert!(fixture.fail("exit 1").to_string().contains("crashed"));
    let code = Ok(CompiledKernel::Amd(Default::default()));
    assert_eq!(fixture.answer(&code), Ok((code, Source::Compiled)));
}

#[test]
fn a_compiler_that_hangs_is_stopped() {
    let error = Fixture::new(Duration::from_secs(1)).fail("exec cat >/dev/null");
    assert!(error.to_string().contains("no answer in 1 s"), "{error}");
}

#[test]
fn a_missing_compiler_or_another_build_is_refused() {
    let fixture = Fixture::new(TIME_CAP);
    fixture.write("greeting", protocol::encode(&"0.0.0+other"));
    let error = fixture.fail("");
    assert!(error.status == Status::JitCompilerNotFound && error.to_string().contains("+other"));
    fs::remove_file(&fixture.compiler.pool.executable).unwrap();
    assert_eq!(fixture.fail("").status, Status::JitCompilerNotFound);
}

#[test]
fn executables_have_different_identities() {
    let own = locate::identity(&std::env::current_exe().unwrap()).unwrap();
    assert_ne!(own, locate::identity("/bin/sh".as_ref()).unwrap());
}

#[test]
fn background_work_leaves_the_large_place_free_and_gives_way() {
    let caps = Caps { time: TIME_CAP, memory_bytes: 1 << 30 };
    let (pool, key) = (Pool::new("absent".into(), caps, 8), |it: u8| blake3::hash(&[it]));
    let background = pool.lease(Priority::Background, key(0), false);
    let first = pool.lease(Priority::Awaited, key(1), false);
    assert!(first.is_large() && !background.is_large() && !background.is_preempted());
    // The cap has room for no third process, however many cores there are.
    std::thread::scope(|scope| {
        let second = scope.spawn(|| pool.lease(Priority::Awaited, key(2), false).is_large());
        while !background.is_preempted() {
            std::thread::yield_now();
        }
        drop(background);
        assert!(!second.join().unwrap());
    });
}

#[test]
fn a_quick_form_that_crashes_is_replaced_by_the_optimised_one() {
    let (fixture, code) = (Fixture::new(TIME_CAP), Ok(CompiledKernel::Amd(Default::default())));
    fixture.write("response", protocol::encode(&code));
    fixture.write("action", "mkdir once && exit 1; cat response >&0; exec cat >/dev/null");
    let built = fixture.compiler.build(&request(), true, Priority::Awaited).unwrap();
    assert_eq!((built.response, built.history), (code, None));
    assert_eq!(fixture.compiler.has_cached(&request()), Ok(true));
}
