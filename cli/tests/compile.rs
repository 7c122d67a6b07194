//! `anywarp compile` and the compiler process.

use anywarp_contract::{CompileError, CpuLevel, Request, Response, Target, protocol};
use object::{Object, ObjectSymbol};
use std::{
    env, fs,
    io::Write,
    os::{fd::OwnedFd, unix::net::UnixStream},
    path::PathBuf,
    process::Command,
};
use tempfile::TempDir;

const ANYWARP: &str = env!("CARGO_BIN_EXE_anywarp");
const HEADER: &str = ".version 8.0\n.target sm_80\n.address_size 64\n";

/// Nine lines, of which `extra` is the seventh.
fn kernel(name: &str, directive: &str, extra: &str) -> String {
    format!(
        ".visible .entry {name}(.param .u64 out) {directive}\n{{\n.reg .b32 %r;\n.reg .b64 %p;\n\
         ld.param.u64 %p, [out];\nmov.u32 %r, %ntid.x;\n{extra}\nst.global.u32 [%p], %r;\n}}\n"
    )
}

struct Folder(TempDir);

struct Outcome {
    code: i32,
    stdout: String,
    stderr: String,
}

impl Folder {
    fn with(kernels: &[String]) -> Self {
        let folder = Self(TempDir::new().unwrap());
        fs::write(folder.path("in.ptx"), HEADER.to_owned() + &kernels.concat()).unwrap();
        folder
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    fn compile(&self, arguments: &str) -> Outcome {
        let mut command = Command::new(ANYWARP);
        command.current_dir(&self.0).arg("compile").args(arguments.split(' '));
        let done = command.output().unwrap();
        let [stdout, stderr] = [done.stdout, done.stderr].map(|b| String::from_utf8(b).unwrap());
        Outcome { code: done.status.code().unwrap(), stdout, stderr }
    }

    #[track_caller]
    fn succeeds(&self, arguments: &str) -> String {
        let outcome = self.compile(arguments);
        assert_eq!((outcome.code, outcome.stderr.as_str()), (0, ""));
        outcome.stdout
    }

    #[track_caller]
    fn fails(&self, arguments: &str, code: i32, message: &str) {
        let outcome = self.compile(arguments);
        assert!(outcome.stderr.contains(message), "{}", outcome.stderr);
        assert_eq!(outcome.code, code);
    }
}

fn has_descriptor(object: &[u8], kernel: &str) -> bool {
    let file = object::File::parse(object).unwrap();
    file.dynamic_symbols().any(|symbol| symbol.name() == Ok(&format!("{kernel}.kd")))
}

fn one_kernel_goes_to_a_file_and_several_to_a_folder() {
    let long = "k".repeat(300);
    let folder = Folder::with(&["a", "b", &long].map(|name| kernel(name, "", "")));
    let listing = folder.succeeds("in.ptx --target gfx1100 --kernel b -o one");
    assert_eq!(listing, format!("b: {} bytes in one\n", folder.read("one").len()));
    assert!(has_descriptor(&folder.read("one"), "b"));

    let listing = folder.succeeds("in.ptx --target gfx1100 -o all");
    assert_eq!(listing.lines().count(), 3);
    assert!(has_descriptor(&folder.read("all/a.hsaco"), "a"));
    assert!(has_descriptor(&folder.read(listing.split_whitespace().last().unwrap()), &long));

    folder.succeeds("in.ptx --target cpu --kernel a -o new/");
    assert!(!folder.read("new/a.bin").is_empty());
}

fn a_failing_kernel_fails_the_command_but_spares_the_others() {
    let folder = Folder::with(&[kernel("bad", "", "frobnicate.u32 %r;"), kernel("good", "", "")]);
    let Outcome { code, stdout, stderr } = folder.compile("in.ptx --target cpu -o out");
    assert_eq!(code, 1);
    assert!(stdout.starts_with("good: ") && folder.path("out/good.bin").exists(), "{stdout}");
    let line = stderr.lines().next().unwrap();
    assert!(["bad: ", "line 10", "frobnicate"].iter().all(|part| line.contains(part)), "{line}");
    assert!(!folder.path("out/bad.bin").exists());
}

fn the_cpu_block_follows_the_kernels_directives() {
    for (directive, block) in [("", "256"), (".maxntid 96", "96"), (".reqntid 8, 4", "8,4,1")] {
        let folder = Folder::with(&[kernel("k", directive, "")]);
        folder.succeeds("in.ptx --target cpu -o default");
        folder.succeeds(&format!("in.ptx --target cpu --block {block} -o given"));
        assert_eq!(folder.read("default"), folder.read("given"));
        if directive.is_empty() {
            folder.succeeds("in.ptx --target cpu --block 512 -o other");
            assert_ne!(folder.read("default"), folder.read("other"));
        } else {
            folder.fails("in.ptx --target cpu --block 512", 1, "k: the kernel");
        }
    }
}

fn bad_requests_are_explained() {
    let folder = Folder::with(&[kernel("k", "", "")]);
    fs::write(folder.path("empty.ptx"), HEADER).unwrap();
    fs::write(folder.path("prose"), "not a program").unwrap();
    folder.fails("in.ptx --target sm_80", 2, "the targets are");
    folder.fails("in.ptx --target gfx1", 1, "gfx1");
    folder.fails("in.ptx --target cpu --block 0", 2, "1 to 1024 threads");
    folder.fails("in.ptx --target cpu --block 65536,65536", 2, "1 to 1024 threads");
    folder.fails("in.ptx --target cpu --kernel other", 1, "other: there is no such kernel");
    folder.fails("in.ptx --target cpu -o no/folder", 1, "cannot write no/folder");
    folder.fails("absent.ptx --target cpu", 1, "absent.ptx: No such file");
    folder.fails("empty.ptx --target cpu", 1, "has no kernels");
    folder.fails("prose --target cpu", 1, "prose: invalid CUDA image");
}

fn what_nvcc_builds_is_read() {
    let toolkit = anywarp_harness::cases::setting("ANYWARP_TEST_CUDA13");
    let folder = Folder::with(&[]);
    let callee = "__device__ int twice(int x) { return 2 * x; }\n";
    let caller = "__device__ int twice(int);\n\
        extern \"C\" __global__ void k(int* p) { *p = twice(*p); }\nint main() {}\n";
    for (name, text) in
        [("callee", callee), ("caller", caller), ("whole", &[callee, caller].concat())]
    {
        fs::write(folder.path(&format!("{name}.cu")), text).unwrap();
    }
    let nvcc = |arguments: &str| {
        let mut command = Command::new(PathBuf::from(&toolkit).join("bin/nvcc"));
        command.current_dir(&folder.0).args(arguments.split(' ')).args(["-o", "built"]);
        assert!(command.status().unwrap().success());
    };
    for arguments in ["whole.cu", "-fatbin whole.cu", "-rdc=true caller.cu callee.cu"] {
        nvcc(arguments);
        let listing = folder.succeeds("built --target cpu");
        assert!(listing.starts_with("k: ") && listing.lines().count() == 1, "{listing}");
    }
    nvcc("-fatbin -gencode arch=compute_86,code=sm_86 whole.cu");
    folder.fails("built --target cpu", 1, "rebuild it with");
}

fn the_compiler_process_outlives_a_bad_request_and_ends_with_its_input() {
    let (mut socket, theirs) = UnixStream::pair().unwrap();
    let mut child = Command::new(ANYWARP)
        .arg(protocol::SUBCOMMAND)
        .stdin(OwnedFd::from(theirs))
        .spawn()
        .unwrap();
    assert_eq!(protocol::read::<String>(&socket).unwrap(), protocol::BUILD_ID);
    let mut ask = |program: Vec<u8>| -> Response {
        let (target, variant) = (Target::Cpu(CpuLevel::Sse2.into()), Default::default());
        let request = Request {
            stack_bytes: anywarp_contract::DEFAULT_STACK_BYTES,
            selectors: Default::default(),
            target,
            program,
            block: [1; 3],
            fit: Default::default(),
            tier: Default::default(),
            variant,
        };
        socket.write_all(&protocol::encode(&request)).unwrap();
        protocol::read(&socket).unwrap()
    };
    let module =
        anywarp_ptx::Module::parse(vec![HEADER.to_owned() + &kernel("k", "", "")]).unwrap();
    let good = module.kernel("k").unwrap().program;
    let mut broken = good.clone();
    broken.functions[0].registers.clear();
    for program in [vec![], broken.to_bytes()] {
        assert!(matches!(ask(program), Err(CompileError::Bug(why)) if !why.is_empty()));
    }
    ask(good.to_bytes()).unwrap();
    drop(socket);
    assert!(child.wait().unwrap().success());
}

fn the_binary_has_a_build_id_for_the_kernel_cache() {
    let binary = fs::read(ANYWARP).unwrap();
    assert!(object::File::parse(&*binary).unwrap().build_id().unwrap().is_some());
}

fn a_kernels_name_is_never_a_path_or_a_command() {
    let folder = Folder::with(&[kernel("$HOME$0", "", "")]);
    folder.succeeds("in.ptx --target cpu -o out/");
    assert!(folder.path("out/$HOME$0.bin").is_file());
    for name in ["../up", "a/../../up", "a`touch up`", "a;touch up", "\"../up\""] {
        let folder = Folder::with(&[kernel(name, "", "")]);
        assert_eq!(folder.compile("in.ptx --target cpu -o out/deep/").code, 1, "{name}");
        let found =
            Command::new("find").arg(folder.0.path()).args(["-type", "f"]).output().unwrap();
        assert_eq!(String::from_utf8_lossy(&found.stdout).lines().count(), 1, "{name}");
    }
}

/// A fatbin with one entry that claims to decompress to `size` bytes.
fn bomb(flags: u64, size: u64) -> Vec<u8> {
    let entry = [1 | 64 << 32, 8, 8, 80 << 32, 0, flags, 0, size, u64::MAX];
    [0x0010_0001_ba55_ed50, 72].into_iter().chain(entry).flat_map(u64::to_le_bytes).collect()
}

fn hostile_files_are_refused_under_a_memory_cap() {
    const LZ4: u64 = 0x2000;
    const ZSTD: u64 = 0x8000;
    let text = |body: String| (HEADER.to_owned() + &kernel("k", "", &body)).into_bytes();
    let jumps = format!(
        "L: list: .branchtargets {}L; {}",
        "L,".repeat(9000),
        "brx.idx %r, list;".repeat(9000)
    );
    let folder = Folder::with(&[]);
    for (bytes, megabytes, reason) in [
        (bomb(ZSTD, 1 << 40), 400, "the limit is 512 MiB"),
        (bomb(LZ4, u64::MAX), 400, "the limit is 512 MiB"),
        (bomb(LZ4, 500 << 20), 400, "there is no memory"),
        (bomb(LZ4, 100 << 20), 400, "damaged"),
        (text("{".repeat(1 << 20) + &"}".repeat(1 << 20)), 400, "limit of 2048 levels"),
        (text(jumps), 1000, "limit of 2000000 instructions"),
    ] {
        fs::write(folder.path("in"), bytes).unwrap();
        let script = format!("ulimit -v {}; exec \"$0\" compile in --target cpu", megabytes << 10);
        let done = Command::new("sh")
            .current_dir(&folder.0)
            .args(["-c", &script, ANYWARP])
            .output()
            .unwrap();
        let said = String::from_utf8_lossy(&done.stderr);
        assert!(done.status.code() == Some(1) && said.contains(reason), "{reason}: {said}");
    }
}

fn the_input_is_never_the_output() {
    let folder = Folder::with(&[kernel("one", "", "")]);
    let text = folder.read("in.ptx");
    std::os::unix::fs::symlink("in.ptx", folder.path("one.bin")).unwrap();
    for output in ["in.ptx", "./one.bin", "."] {
        folder.fails(&format!("in.ptx --target cpu -o {output}"), 1, "is the input");
        assert_eq!(folder.read("in.ptx"), text);
    }
}

anywarp_harness::main!(
    one_kernel_goes_to_a_file_and_several_to_a_folder,
    a_failing_kernel_fails_the_command_but_spares_the_others,
    the_cpu_block_follows_the_kernels_directives,
    bad_requests_are_explained,
    what_nvcc_builds_is_read,
    the_compiler_process_outlives_a_bad_request_and_ends_with_its_input,
    the_binary_has_a_build_id_for_the_kernel_cache,
    a_kernels_name_is_never_a_path_or_a_command,
    hostile_files_are_refused_under_a_memory_cap,
    the_input_is_never_the_output,
);
