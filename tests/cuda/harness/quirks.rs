//! Which programs get which quirks, shown on small ones that look as the applications do.

use crate::build::{CUDA_13, Recipe};
use crate::loading::preloaded;
use crate::redirection::Mocks;
use crate::{run, trial};
use anyhow::{Result, ensure};
use anywarp_harness::Device;
use anywarp_harness::suite::Trial;
use std::path::Path;
use std::{fs, process::Command};

const FUSION: &str = "GGML_CUDA_DISABLE_FUSION";

type Test = fn(&Mocks) -> Result<()>;

pub fn trials() -> Vec<Trial> {
    let tests: [(_, Test); 7] = [
        ("cycles_sees_a_device_without_a_cubin", cycles_sees_a_device_without_a_cubin),
        ("ggml_by_its_version", ggml_by_its_version),
        ("ggml_in_a_stripped_program", ggml_in_a_stripped_program),
        ("ggml_opened_after_cuda_has_started", ggml_opened_after_cuda_has_started),
        ("python_starts_with_its_variables", python_starts_with_its_variables),
        ("jax_finds_the_drivers_file", jax_finds_the_drivers_file),
        ("xla_gets_the_flags_that_it_knows", xla_gets_the_flags_that_it_knows),
    ];
    let mocks = || run::dist().and_then(|_| Mocks::new());
    let on_cpu =
        tests.map(|(name, test)| trial(format!("quirks::{name}"), move || test(&mocks()?)));
    let devices = Device::each();
    let on_each = devices.map(|device| {
        let prefix = run::prefix(device);
        trial(format!("{prefix}quirks::lightgbms_streams_keep_their_order"), move || {
            lightgbms_streams_keep_their_order(&mocks()?, device)
        })
    });
    on_cpu.into_iter().chain(on_each).collect()
}

/// Links `loader/quirks.cu`, cudart and some C.
fn with_cuda(mocks: &Mocks, output: &str, text: &str, flags: &[&str]) -> Result<String> {
    let recipe = Recipe::new(CUDA_13, "loader/quirks.cu");
    let object = recipe.compile(&["-arch=compute_80", "-Xcompiler=-fPIC"]).objects()?.remove(0);
    let cudart = CUDA_13.libraries()?.join("libcudart.so.13");
    let run_path = format!("-Wl,-rpath,{}", CUDA_13.libraries()?.display());
    let inputs = [&object, &cudart].map(|path| path.to_string_lossy());
    mocks.cc(output, text, &[&[&*inputs[0], &inputs[1], &run_path, "-lstdc++"], flags].concat())
}

fn library(mocks: &Mocks, name: &str, known_by: &str, flags: &[&str]) -> Result<String> {
    let text = format!("const char text[] = \"{known_by}\";");
    with_cuda(mocks, name, &text, &[&["-shared", "-fPIC"], flags].concat())
}

fn prints(command: &mut Command, expected: &str) -> Result<()> {
    let printed = run::succeed_quietly(command)?;
    ensure!(printed.trim_end() == expected, "{command:?} printed `{printed}`, not `{expected}`");
    Ok(())
}

/// The program prints the same under the launcher and the plain preload, and `without` under
/// `--no-quirks`.
fn behaves(program: &str, arguments: &[&str], with: &str, without: &str) -> Result<()> {
    let (dist, program) = (run::dist()?, Path::new(program));
    let mut bare = Command::new(dist.join("bin/anywarp"));
    bare.args(["run", "--no-quirks", "--"]).arg(program);
    let plain = preloaded(&dist, &["libcuda.so.1"], program)?;
    for (mut command, expected) in
        [(run::launched(&dist, program), with), (plain, with), (bare, without)]
    {
        prints(command.args(arguments).env_remove(FUSION).env_remove("XLA_FLAGS"), expected)?;
    }
    Ok(())
}

fn opener(mocks: &Mocks) -> Result<String> {
    Ok(mocks.opener(&[])?.display().to_string())
}

fn ggml_by_its_version(mocks: &Mocks) -> Result<()> {
    let opener = opener(mocks)?;
    let base = |version: &str| {
        let text = format!("const char* ggml_version() {{ return \"{version}\"; }}");
        mocks.cc("libbase.so", &text, &["-shared", "-fPIC"])
    };
    let back_end = library(mocks, "libany.so", FUSION, &["-Wl,--no-as-needed", &base("")?])?;
    for (version, expected) in [
        ("0.9.5", "1"),
        ("0.9.11", "1"),
        ("0.0.6800", "1"),
        ("unknown", "1"),
        ("0.10.0", "unset"),
        ("1.0.0", "unset"),
    ] {
        base(version)?;
        behaves(&opener, &[&back_end, "fusion", "call"], expected, "unset")?;
    }
    base("0.9.5")?;
    let mut command = run::launched(&run::dist()?, opener.as_ref());
    prints(command.args([&back_end, "fusion", "call"]).env(FUSION, "mine"), "mine")?;
    let unrelated = library(mocks, "libggml-cuda.so", "", &[])?;
    behaves(&opener, &[&unrelated, "fusion", "call"], "unset", "unset")
}

fn ggml_in_a_stripped_program(mocks: &Mocks) -> Result<()> {
    let text = format!(
        "const char text[] = \"{FUSION}\"; int fusion(); int main() {{ return fusion(); }}"
    );
    behaves(&with_cuda(mocks, "program", &text, &["-s"])?, &[], "1", "unset")
}

/// The two share one cudart, which starts the driver only once.
fn ggml_opened_after_cuda_has_started(mocks: &Mocks) -> Result<()> {
    let back_end = library(mocks, "libany.so", FUSION, &[])?;
    let text = "#include <dlfcn.h>\nint fusion();\n\
        int main(int count, char** arguments) { if (fusion()) return 1;\n\
        return ((int (*)())dlsym(dlopen(arguments[1], RTLD_NOW), \"fusion\"))(); }";
    let program = with_cuda(mocks, "program", text, &["-ldl"])?;
    behaves(&program, &[&back_end], "unset\n1", "unset\nunset")
}

fn cycles_sees_a_device_without_a_cubin(mocks: &Mocks) -> Result<()> {
    let program = |name: &str, known_by: &str| {
        let text = format!(
            "#include <dlfcn.h>\n#include <stdio.h>\nconst char text[] = \"{known_by}\";\n\
            int main() {{ void* cuda = dlopen(\"libcuda.so.1\", RTLD_NOW); int major, minor;\n\
            ((int (*)(int))dlsym(cuda, \"cuInit\"))(0);\n\
            ((int (*)(int*, int*, int))dlsym(cuda, \"cuDeviceComputeCapability\"))(&major, &minor, 0);\n\
            printf(\"%d.%d\", major, minor); }}"
        );
        mocks.cc(name, &text, &["-ldl"])
    };
    let blender = program("blender", "lib/%s_sm_%d%d.cubin.zst")?;
    behaves(&blender, &[], "8.5", "8.6")?;
    prints(run::launched(&run::dist()?, blender.as_ref()).env("ANYWARP_CC", "9.0"), "9.0")?;
    behaves(&program("bicycles", "")?, &[], "8.6", "8.6")
}

fn python_starts_with_its_variables(mocks: &Mocks) -> Result<()> {
    for folder in ["bin", "conda-meta"] {
        fs::create_dir(mocks.path(folder))?;
    }
    // Like Python, it looks only at the environment that it starts with.
    let text = "#include <stdio.h>\n#include <string.h>\nvoid Py_Initialize() {}\n\
        int main(int count, char** names, char** all) { for (; *all; all++)\n\
        if (strstr(*all, names[1]) == *all) printf(\"%s\", strrchr(*all, '/')); }";
    let python = mocks.cc("bin/python", text, &["-rdynamic"])?;
    let other = mocks.cc("bin/other", text, &[])?;
    let ptxas = "TRITON_PTXAS_BLACKWELL_PATH";
    fs::write(mocks.path("conda-meta/triton-tools-1.0-h0_0.json"), "")?;
    behaves(&python, &[ptxas], "", "")?;
    fs::write(mocks.path("conda-meta/triton-3.6.0-h0_0.json"), "")?;
    for (name, expected) in [
        (ptxas, "/ptxas"),
        ("CUPY_CACHE_DIR", "/anywarp-cupy"),
        ("NUMBA_CACHE_DIR", "/anywarp-numba"),
    ] {
        behaves(&python, &[name], expected, "")?;
        behaves(&other, &[name], "", "")?;
        let mut command = run::launched(&run::dist()?, python.as_ref());
        prints(command.arg(name).env(name, "/mine"), "/mine")?;
    }
    Ok(())
}

/// It asks after it has opened its plugin, and before that calls the driver.
fn jax_finds_the_drivers_file(mocks: &Mocks) -> Result<()> {
    let text = "#define _GNU_SOURCE\n#include <dlfcn.h>\n#include <errno.h>\n#include <stdio.h>\n\
        #include <sys/stat.h>\n\
        int main(int count, char** given) { struct stat64 it; dlopen(given[1], RTLD_NOW);\n\
        int (*old)(int, char*, void*) = dlsym(RTLD_DEFAULT, \"__xstat64\");\n\
        if (stat64((char*)8, &it) != -1 || errno != EFAULT) return 1;\n\
        int failed = stat64(given[2], &it), error = errno;\n\
        if (old(1, given[2], &it) != failed || (failed && error != ENOENT)) return 2;\n\
        puts(failed ? \"missing\" : S_ISCHR(it.st_mode) ? \"device\" : \"other\"); }";
    let (python, file) = (mocks.cc("python", text, &["-w", "-ldl"])?, "/dev/nvidiactl");
    let truth = if Path::new(file).exists() { "device" } else { "missing" };
    let plugin = library(mocks, "libplugin.so", "jaxlib/gpu/solver.cc", &[])?;
    behaves(&python, &[&plugin, file], "device", truth)?;
    behaves(&python, &[&plugin, "/dev/nvidiactl2"], "missing", "missing")?;
    behaves(&python, &[&plugin, "/"], "other", "other")?;
    behaves(&python, &[&library(mocks, "libother.so", "", &[])?, file], truth, truth)
}

fn xla_gets_the_flags_that_it_knows(mocks: &Mocks) -> Result<()> {
    const LEVEL: &str = "--xla_gpu_autotune_level";
    // As scripts do, it may set the variable itself. Its children see only what it has set.
    let knowing = |name: &str, known: &str| {
        let text = format!(
            "#include <stdio.h>\n#include <stdlib.h>\nconst char known[] = \"{known}\";\n\
            int main(int count, char** given) {{ if (given[1]) setenv(\"XLA_FLAGS\", given[1], 1);\n\
            printf(\"%s|\", getenv(\"XLA_FLAGS\") ?: \"unset\"); fflush(stdout);\n\
            return system(\"echo $XLA_FLAGS\"); }}"
        );
        mocks.cc(name, &text, &[])
    };
    let xla = knowing("xla", &LEVEL[2..])?;
    behaves(&xla, &[], &format!("{LEVEL}=0|"), "unset|")?;
    behaves(&xla, &["--a=1"], &format!("{LEVEL}=0 --a=1|--a=1"), "--a=1|--a=1")?;
    let own = format!("--a=1 {LEVEL}=4");
    behaves(&xla, &[&own], &format!("{own}|{own}"), &format!("{own}|{own}"))?;
    let file = mocks.path("flags");
    behaves(&xla, &[&file], &format!("{file}|{file}"), &format!("{file}|{file}"))?;
    fs::write(&file, "--a=1")?;
    behaves(&xla, &[&file], &format!("{LEVEL}=0 --a=1|{file}"), &format!("{file}|{file}"))?;
    behaves(&knowing("other", "xla_gpu_autotune_levels")?, &[], "unset|", "unset|")
}

fn lightgbms_streams_keep_their_order(mocks: &Mocks, device: Device) -> Result<()> {
    let lightgbm = library(mocks, "libany.so", "[LightGBM] [Fatal] %s", &[])?;
    let mut command = run::command_on(device, &mocks.opener(&[])?)?;
    prints(command.args([&lightgbm, "overtakes", "call"]), "in order")
}
