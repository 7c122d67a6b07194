//! What Intel's GPU compiler makes of anywarp's SPIR-V. Intel's CPU runtime cannot show any of
//! this. Each check has a control, on which it must not hold.

use anywarp_contract::intel::{BUILD_OPTIONS, Image};
use anywarp_contract::{CompiledKernel, Request, Response, Target, Variant, protocol};
use anywarp_harness::cases::{end, setting};
use anywarp_ocloc::{Binary, GPUS, Gpu, Job, Ocloc, Source};
use std::io::Write;
use std::os::{fd::OwnedFd, unix::net::UnixStream};
use std::path::PathBuf;
use std::process::Command;

struct Tools {
    anywarp: PathBuf,
    ocloc: Ocloc,
}

fn tools() -> Tools {
    let anywarp = setting("ANYWARP_TEST_DIST").join("bin/anywarp");
    Tools { anywarp, ocloc: Ocloc::for_tests().unwrap_or_else(|error| end(error)) }
}

/// A kernel for one GPU.
struct Code {
    gpu: Gpu,
    binary: Binary,
    instructions: Vec<String>,
}

impl Code {
    fn count(&self, text: &str) -> usize {
        self.instructions.iter().filter(|line| line.contains(text)).count()
    }

    /// The accesses to global memory and its fences, in order, as ocloc describes them.
    fn traffic(&self) -> Vec<&str> {
        let messages = self.instructions.iter().filter_map(|line| Some(line.rsplit_once("; ")?.1));
        messages.filter(|it| it.contains(".a64") || it.starts_with("fence.ugm")).collect()
    }
}

impl Tools {
    /// A kernel that runs `body` with `a` and `b` loaded from `p`, and then stores `a`.
    fn translate(&self, body: &str, variant: Variant) -> Image {
        let text = format!(
            ".version 8.3\n.target sm_86\n.address_size 64
            .extern .shared .align 4 .b8 dynamic[];
            .extern .func (.param .b32 count) vprintf(.param .b64 format, .param .b64 values);
            .entry kernel(.param .u64 data) {{
                .reg .u64 p; .reg .b32 a, b, t; .reg .f64 x;
                ld.param.u64 p, [data]; cvta.to.global.u64 p, p;
                mov.u32 t, %tid.x; mad.wide.u32 p, t, 64, p;
                ld.global.v2.b32 {{a, b}}, [p];
                {body}
                st.global.b32 [p + 16], a;
            }}"
        );
        let module = anywarp_ptx::Module::parse(vec![text]).unwrap();
        let program = module.kernel("kernel").unwrap().program.to_bytes();
        let request = Request {
            stack_bytes: anywarp_contract::DEFAULT_STACK_BYTES,
            selectors: Default::default(),
            target: Target::Spirv,
            program,
            block: [256, 1, 1],
            fit: Default::default(),
            tier: Default::default(),
            variant,
        };
        let (mut socket, theirs) = UnixStream::pair().unwrap();
        let mut compiler = Command::new(&self.anywarp)
            .arg(protocol::SUBCOMMAND)
            .stdin(OwnedFd::from(theirs))
            .spawn()
            .unwrap();
        protocol::read::<String>(&socket).unwrap();
        socket.write_all(&protocol::encode(&request)).unwrap();
        let response = protocol::read::<Response>(socket).unwrap();
        compiler.wait().unwrap();
        let CompiledKernel::Spirv(image) = response.unwrap() else { panic!("it is not SPIR-V") };
        image
    }

    fn compile(&self, source: Source, options: impl Fn(Gpu) -> String) -> Vec<Code> {
        let jobs = GPUS.map(|gpu| Job { source, gpu, options: options(gpu) });
        let code = |(gpu, binary)| Code {
            gpu,
            instructions: self.ocloc.disassemble(&binary).unwrap(),
            binary,
        };
        GPUS.into_iter().zip(self.ocloc.compile_all(&jobs).unwrap()).map(code).collect()
    }

    /// As anywarp's device has the driver build it.
    fn build(&self, image: &Image) -> Vec<Code> {
        self.compile(Source::Spirv(&image.code), |gpu| gpu.options(image.doubles))
    }

    fn code(&self, body: &str) -> Vec<Code> {
        self.build(&self.translate(body, Variant::Plain))
    }
}

#[track_caller]
fn all(what: &str, codes: &[Code], holds: impl Fn(&Code) -> bool) {
    for code in codes {
        let listing = code.instructions.join("\n");
        assert!(holds(code), "not so on {}: {what}\n{listing}", code.gpu.name);
    }
}

fn a_warp_is_one_simd32_thread() {
    let tools = tools();
    let mut image = tools.translate("shfl.sync.bfly.b32 a, a, 1, 31, -1;", Variant::Plain);
    all("SIMD32", &tools.build(&image), |code| code.binary.simd_width() == 32);

    // The operands of `OpExecutionMode SubgroupSize 32`.
    let mode = [35, 0, 0, 0, 32, 0, 0, 0];
    let at = image.code.windows(8).position(|bytes| bytes == mode).expect("the width is asked for");
    image.code[at + 4] = 16;
    all("the control is SIMD16", &tools.build(&image), |code| code.binary.simd_width() == 16);
}

fn fences_are_real_and_reach_as_far_as_their_scope() {
    let tools = tools();
    let between_stores = |fence: &str| tools.code(&format!("st.global.b32 [p + 32], b; {fence}"));
    let fence = |code: &Code| {
        let traffic = code.traffic();
        let first = traffic.iter().position(|it| it.starts_with("store"))?;
        let last = traffic.iter().rposition(|it| it.starts_with("store"))?;
        traffic[first..last].iter().find_map(|it| it.strip_prefix("fence.ugm.")).map(str::to_owned)
    };
    // It must deal with the first-level cache, and reach past the core that owns it.
    let spans_the_gpu = |code: &Code| {
        fence(code).is_some_and(|it| !it.starts_with("none") && !it.ends_with(".group"))
    };
    for text in ["membar.gl;", "membar.sys;", "fence.acq_rel.gpu;"] {
        all(text, &between_stores(text), spans_the_gpu);
    }
    let narrow = between_stores("membar.cta;");
    all("membar.cta", &narrow, |code| fence(code).is_some() && !spans_the_gpu(code));
    all("the control has no fence", &between_stores(""), |code| fence(code).is_none());
}

/// On pvc an atomic instruction on host memory ends the process, and any address may be the host's.
fn observed_accesses_pass_the_caches_without_atomics() {
    let tools = tools();
    let passes = |code: &Code, kind: &str, caches: &str| {
        code.traffic().iter().filter(|it| it.starts_with(kind) && it.contains(caches)).count()
    };
    let widths =
        [("u8", "a"), ("u16", "a"), ("b32", "a"), ("f64", "x"), ("v4.b32", "{a, b, t, a}")];
    for (qualifier, load, store) in [
        (".volatile", ".uc.uc", ".uc.uc"),
        (".relaxed.sys", ".uc.uc", ".uc.uc"),
        (".relaxed.gpu", ".uc.ca", ".uc.wb"),
    ] {
        // Only a volatile access may be a vector before sm_90.
        let widths = &widths[..if qualifier == ".volatile" { 5 } else { 4 }];
        let copy = |(ty, value): &(&str, &str)| {
            format!(
                "ld{qualifier}.global.{ty} {value}, [p + 32]; st{qualifier}.global.{ty} [p + 48], {value};"
            )
        };
        all(qualifier, &tools.code(&String::from_iter(widths.iter().map(copy))), |code| {
            // dg2 sends each half of a warp by itself.
            let expected = widths.len() * if code.gpu.name == "dg2" { 2 } else { 1 };
            let counts = [passes(code, "load", load), passes(code, "store", store)];
            counts == [expected; 2] && code.count("atomic_") + code.count("fence.ugm") == 0
        });
    }
    let ordered = "ld.acquire.sys.global.b32 a, [p + 32]; st.release.sys.global.b32 [p + 48], a;";
    all("acquire and release", &tools.code(ordered), |code| {
        let after = code.traffic().into_iter().skip_while(|it| !it.contains(".uc.uc"));
        let between = after.take_while(|it| !it.starts_with("store"));
        let fences = Vec::from_iter(between.filter(|it| it.starts_with("fence")));
        let drops_the_cache = |it: &&str| it.contains("invalidate") || it.contains("evict");
        fences.iter().any(drops_the_cache) && code.count("atomic_") == 0
    });
    let polling = ".reg .pred q; again: membar.cta; ld.global.cg.b32 a, [p + 32];
        setp.eq.b32 q, a, 0; @q bra again;";
    all("ld.cg", &tools.code(polling), |code| passes(code, "load", ".uc.ca") > 0);
    let control = tools.code("ld.global.b32 a, [p + 32];");
    all("the control is cached", &control, |code| passes(code, "", ".uc") == 0);
}

/// Its two counters are in the GPU's memory. All else that it touches is the host's.
fn a_report_has_atomics_only_on_its_counters() {
    let tools = tools();
    let print = "{ .param .b64 format, values; .param .b32 count;
        st.param.b64 [format], p; st.param.b64 [values], p; call (count), vprintf, (format, values); }";
    for (body, atomic) in [(print, "atomic_icas.ugm.d64"), ("trap;", "atomic_store.ugm.d32")] {
        all(body, &tools.code(body), |code| {
            let traffic = code.traffic();
            let atomics = Vec::from_iter(traffic.iter().filter(|it| it.starts_with("atomic_")));
            let is_cached_byte =
                |it: &&str| it.starts_with("store.ugm.d8") && !it.contains(".uc.uc");
            !atomics.is_empty()
                && atomics.iter().all(|it| it.starts_with(atomic))
                && !traffic.iter().any(is_cached_byte)
        });
    }
}

fn a_volatile_double_in_shared_memory_takes_no_lock() {
    let tools = tools();
    let body = "ld.volatile.shared.f64 x, [dynamic]; st.volatile.shared.f64 [dynamic + 8], x;";
    all(body, &tools.code(body), |it| it.binary.local_bytes() == 0 && it.count("atomic_") == 0);
    let control = tools.code("red.shared.add.u64 [dynamic], p;");
    all("the control takes one on dg2", &control[..1], |code| code.binary.local_bytes() > 0);
}

fn division_and_square_root_are_exact() {
    let tools = tools();
    for (body, exact_step) in
        [("div.rn.f32 a, a, b;", "math.invm"), ("sqrt.rn.f32 a, a;", "math.rsqtm")]
    {
        // dg2 lacks those instructions, and refines an estimate with a chain of multiply-adds.
        let is_exact = |code: &Code| match code.gpu.name {
            "dg2" => code.count("mad (") >= 8,
            _ => code.count(exact_step) > 0 && code.count("madm") > 0,
        };
        let image = tools.translate(body, Variant::Plain);
        all(body, &tools.build(&image), is_exact);
        let careless = |gpu: Gpu| gpu.options(false).replace(BUILD_OPTIONS, "");
        let control = tools.compile(Source::Spirv(&image.code), careless);
        all("the control is an estimate", &control, |it| it.count("math.") > 0 && !is_exact(it));
    }
}

/// The device passes the size with each launch, so the code must add none of its own.
fn shared_memory_is_local_memory_of_the_declared_size() {
    let tools = tools();
    let exchange = |array: &str| {
        format!(
            "mov.u32 t, {array}; add.u32 a, a, t; add.u32 b, b, t;
            st.shared.b32 [a], b; bar.sync 0; ld.shared.b32 a, [b];"
        )
    };
    let fixed = format!(".shared .align 16 .b8 fixed[12000]; {}", exchange("fixed"));
    let accesses = |code: &Code| code.count("store.slm").min(code.count("load.slm"));
    let is_sized_by_the_launch = |code: &Code| {
        accesses(code) > 0 && code.binary.takes_local_memory() && code.binary.local_bytes() == 0
    };
    for (body, bytes) in [(&fixed, 12000), (&exchange("dynamic"), 0)] {
        let image = tools.translate(body, Variant::Plain);
        assert_eq!(image.fixed_shared_bytes, bytes);
        all("local memory", &tools.build(&image), is_sized_by_the_launch);
    }
    let beside_slab = tools.build(&tools.translate(&fixed, Variant::Slab));
    all("what fits stays in local memory", &beside_slab, is_sized_by_the_launch);

    let declared = "kernel void k(global int* p) {
        local int fixed[3000];
        fixed[p[0]] = 1, barrier(CLK_LOCAL_MEM_FENCE), p[1] = fixed[p[2]];
    }";
    let control = tools.compile(Source::OpenClC(declared), |gpu| gpu.options(false));
    all("the control has its own", &control, |code| {
        code.binary.local_bytes() == 12000 && !is_sized_by_the_launch(code)
    });
}

fn f64_is_emulated_on_a_gpu_without_it() {
    let tools = tools();
    let body = "cvt.f64.f32 x, a; fma.rn.f64 x, x, x, x; st.global.f64 [p + 32], x;";
    let image = tools.translate(body, Variant::Plain);
    all("native where it can be", &tools.build(&image), |it| {
        (it.count(":df") > 0) == it.gpu.has_f64
    });

    let gpu = GPUS.into_iter().find(|gpu| !gpu.has_f64).unwrap();
    let control = Job { source: Source::Spirv(&image.code), gpu, options: gpu.options(false) };
    let error = tools.ocloc.compile(control).err().expect("the control is refused").to_string();
    assert!(error.to_lowercase().contains("double"), "{error}");
}

fn a_float_sum_is_one_instruction() {
    let tools = tools();
    let sum = |scope: &str| tools.code(&format!("red{scope}.global.add.f32 [p + 32], 1.0;"));
    let counts = |code: &Code| [code.count("atomic_fadd") > 0, code.count("atomic_icas") > 0];
    all("on the device", &sum(""), |code| counts(code) == [true, false]);
    all("the control swaps", &sum(".sys"), |code| counts(code) == [false, true]);
    all("f64", &tools.code("red.global.add.f64 [p + 32], 1.0;"), |code| {
        code.gpu.name != "pvc" || counts(code) == [true, false]
    });
}

fn a_warps_sum_of_floats_ends_in_scalars() {
    let tools = tools();
    let ladder = |distances: [u32; 5]| {
        let step = |it| format!("shfl.sync.bfly.b32 b, a, {it}, 31, -1; add.f32 a, a, b;");
        tools.code(&distances.map(step).concat())
    };
    let (halving, control) = (ladder([16, 8, 4, 2, 1]), ladder([16, 8, 4, 1, 2]));
    for (code, other) in halving.iter().zip(&control) {
        let counts = [code, other].map(|it| it.instructions.len());
        assert!(counts[0] < counts[1], "on {} they have {counts:?} instructions", code.gpu.name);
    }
}

fn flushing_needs_no_condition() {
    let tools = tools();
    all("ftz", &tools.code("mul.ftz.f32 a, a, b;"), |code| code.count("cmp (") == 0);
    let control = ".reg .pred q; setp.lt.f32 q, b, 0f00800000; selp.f32 a, 0f00000000, a, q;";
    all("the control compares", &tools.code(control), |code| code.count("cmp (") > 0);
}

fn a_remainder_loop_stays_a_loop() {
    let tools = tools();
    let with_start = |start: &str| {
        tools.code(&format!(
            ".reg .pred q; {start} setp.eq.s32 q, b, 0; @q bra END;
            AGAIN: st.global.b32 [p + 32], b; add.u64 p, p, 4096;
            add.s32 b, b, -1; setp.ne.s32 q, b, 0; @q bra AGAIN; END:"
        ))
    };
    let stores = |code: &Code| code.count("store.ugm");
    let [remainder, long, control] = ["and.b32 b, b, 3;", "", "shr.u32 b, b, 30;"]
        .map(with_start)
        .map(|it| it.iter().map(stores).sum::<usize>());
    assert!(
        remainder == long && control > long,
        "they have {remainder}, {long} and {control} stores"
    );
}

anywarp_harness::main!(
    a_warp_is_one_simd32_thread,
    fences_are_real_and_reach_as_far_as_their_scope,
    observed_accesses_pass_the_caches_without_atomics,
    a_report_has_atomics_only_on_its_counters,
    a_volatile_double_in_shared_memory_takes_no_lock,
    a_float_sum_is_one_instruction,
    a_warps_sum_of_floats_ends_in_scalars,
    flushing_needs_no_condition,
    a_remainder_loop_stays_a_loop,
    division_and_square_root_are_exact,
    shared_memory_is_local_memory_of_the_declared_size,
    f64_is_emulated_on_a_gpu_without_it,
);
