//! What a user is told about ROCm and the GPUs, on simulated machines.

use anywarp_harness::cases::{setting, skip};
use anywarp_harness::{Device, rocm};
use std::fs;
use std::io::Write;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use tempfile::TempDir;

#[derive(Clone)]
struct Machine {
    simulator: PathBuf,
    anywarp: PathBuf,
    gpus: &'static str,
    settings: Vec<String>,
}

fn machine(gpus: &'static str) -> Machine {
    let (simulator, dist) = (setting("ANYWARP_TEST_GPUSIM"), setting("ANYWARP_TEST_DIST"));
    Machine { simulator, anywarp: dist.join("bin/anywarp"), gpus, settings: Vec::new() }
}

impl Machine {
    fn with(&self, name: &str, value: impl AsRef<Path>) -> Self {
        let mut machine = self.clone();
        machine.settings.push(format!("{name}={}", value.as_ref().display()));
        machine
    }

    /// Whether anywarp succeeds, and the lines of its standard output and standard error.
    fn run(&self, arguments: &[&str]) -> (bool, Vec<String>, Vec<String>) {
        let mut command = Command::new(&self.simulator);
        for name in ["ANYWARP_DEVICE", "ANYWARP_LOG", "CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES"]
        {
            command.env_remove(name);
        }
        command.env(rocm::SETTING, rocm::ROCM_6);
        command.args([self.gpus, "env"]).args(&self.settings).arg(&self.anywarp).args(arguments);
        let output = command.output().unwrap();
        let lines = |bytes| String::from_utf8_lossy(bytes).lines().map(str::to_owned).collect();
        (output.status.success(), lines(&output.stdout), lines(&output.stderr))
    }

    /// The kind and code of each device, and what is said about others.
    fn devices(&self) -> (Vec<String>, Vec<String>) {
        let (succeeded, listed, said) = self.run(&["devices"]);
        assert!(succeeded, "{said:?}");
        let kind = |line: &String| {
            let kind = line.rsplit_once('(').unwrap().1.split_once(')').unwrap().0;
            if kind.starts_with("cpu") { "cpu" } else { kind }.to_owned()
        };
        (listed.iter().map(kind).collect(), said)
    }

    /// `--device amd` stops the program from starting, with one line that has all the words.
    #[track_caller]
    fn refuses_amd(&self, words: &[&str]) {
        let (succeeded, printed, said) = self.run(&["run", "--device", "amd", "--", "echo"]);
        assert!(!succeeded && printed.is_empty(), "the program ran");
        one_line(&said, words);
    }

    /// Besides, `auto` takes the CPU and says why, once: the launcher leaves that to the program.
    #[track_caller]
    fn has_unusable_gpu(&self, words: &[&str]) {
        self.refuses_amd(words);
        let program = self.anywarp.to_str().unwrap();
        let (succeeded, listed, said) = self.run(&["run", "--", program, "devices"]);
        assert!(succeeded, "{said:?}");
        one_line(&listed, &["(cpu, "]);
        one_line(&said, &[&["on the CPU"], words].concat());
    }

    /// Has Intel's CPU runtime, which a mock of the driver shows as these GPUs.
    fn with_intel(&self, gpus: &str, folder: &TempDir) -> Self {
        let driver = folder.path().join("libigdrcl.so");
        if !driver.exists() {
            symlink(setting("ANYWARP_TEST_OPENCL_MOCK"), &driver).unwrap();
        }
        let script = Device::INTEL_CPU.command("env").unwrap();
        let mut machine = self.clone();
        let words = [script.get_program()].into_iter().chain(script.get_args());
        machine.settings.extend(words.map(|word| word.to_str().unwrap().to_owned()));
        machine.with("OCL_ICD_FILENAMES", driver).with("MOCK_OPENCL_GPUS", gpus)
    }
}

#[track_caller]
fn one_line(lines: &[String], words: &[&str]) {
    assert!(lines.len() == 1 && words.iter().all(|word| lines[0].contains(word)), "{lines:?}");
}

/// A ROCm folder whose HIP runtime is this C source.
fn rocm_with(library: &str, source: &str) -> TempDir {
    let root = tempfile::tempdir().unwrap();
    fs::create_dir(root.path().join("lib")).unwrap();
    let mut command = Command::new("cc");
    command.args(["-shared", "-x", "c", "-", "-o"]).arg(root.path().join("lib").join(library));
    let mut compiler = command.stdin(Stdio::piped()).spawn().unwrap();
    compiler.stdin.take().unwrap().write_all(source.as_bytes()).unwrap();
    assert!(compiler.wait().unwrap().success());
    root
}

fn machine_has_rocm() -> bool {
    let known = Command::new("/sbin/ldconfig").arg("-p").output();
    Path::new("/opt/rocm").exists()
        || known.is_ok_and(|known| String::from_utf8_lossy(&known.stdout).contains("libamdhip64"))
}

fn auto_takes_the_gpus_and_cpu_leaves_them() {
    let machine = machine("gfx1100,gfx942");
    assert_eq!(machine.devices(), (vec!["amd, gfx1100".into(), "amd, gfx942".into()], vec![]));
    assert_eq!(machine.with("ANYWARP_DEVICE", "cpu").devices(), (vec!["cpu".into()], vec![]));
}

fn cuda_visible_devices_is_applied_once() {
    let machine = machine("gfx1100,gfx1201,gfx942");
    let visible = |list| machine.with("CUDA_VISIBLE_DEVICES", list);
    assert_eq!(visible("1").devices().0, ["amd, gfx1201"]);
    assert_eq!(visible("2,0").devices().0, ["amd, gfx942", "amd, gfx1100"]);
    assert_eq!(visible("1").with("HIP_VISIBLE_DEVICES", "0,2").devices().0, ["amd, gfx942"]);
    one_line(&visible("").run(&["devices"]).2, &["hides every device"]);
}

fn no_rocm() {
    let machine = machine("gfx1100").with("ROCM_PATH", "").with("LD_LIBRARY_PATH", "");
    if machine_has_rocm() {
        skip("this machine has ROCm");
    }
    machine.has_unusable_gpu(&["libamdhip64", "install ROCm 6.3", "ROCM_PATH"]);
    let broken = tempfile::tempdir().unwrap();
    fs::create_dir(broken.path().join("lib")).unwrap();
    fs::write(broken.path().join("lib/libamdhip64.so.6"), "not a library").unwrap();
    machine.with("ROCM_PATH", broken.path()).has_unusable_gpu(&["cannot load", "repair"]);
}

fn a_rocm_that_is_too_old_or_too_new() {
    let machine = machine("gfx1100");
    for (library, version, words) in [
        ("libamdhip64.so.5", 50731921, ["HIP 5.7, which is too old", "install ROCm 6.3"]),
        ("libamdhip64.so.6", 60241134, ["HIP 6.2, which is too old", "install ROCm 6.3"]),
        ("libamdhip64.so", 80000001, ["HIP 8.0, which is too new", "a ROCm with HIP 7"]),
        ("libamdhip64.so.5", 0, ["undefined symbol", "install ROCm 6.3"]),
    ] {
        let source = format!("int hipRuntimeGetVersion(int *it) {{ *it = {version}; return 0; }}");
        let rocm = rocm_with(library, &source);
        machine.with("ROCM_PATH", rocm.path()).has_unusable_gpu(&words);
    }
}

fn no_permission() {
    machine("no-permission").has_unusable_gpu(&["no permission", "/dev/kfd", "usermod"]);
}

fn no_gpu() {
    // A sound card, a network card and another maker's GPU.
    let bare = machine("no-driver").with("ANYWARP_GPUSIM_PCI", "1002:0403,8086:0200,10de:0300");
    bare.refuses_amd(&["no AMD GPU", "/dev/kfd", "amdgpu"]);
    assert_eq!(bare.devices(), (vec!["cpu".to_owned()], vec![]));
}

fn a_gpu_that_is_hidden_or_has_no_driver() {
    let hidden = machine("gfx1100").with("HIP_VISIBLE_DEVICES", "-1");
    hidden.has_unusable_gpu(&["no AMD GPU", "HIP_VISIBLE_DEVICES"]);
    let with_card = |card| machine("no-driver").with("ANYWARP_GPUSIM_PCI", card);
    for card in ["1002:0300", "1002:1200", "1002:render"] {
        with_card(card).has_unusable_gpu(&["/dev/kfd", "load the amdgpu"]);
    }
    for card in ["8086:0380", "8086:render"] {
        let (devices, said) = with_card(card).with("OCL_ICD_VENDORS", "/nowhere").devices();
        assert_eq!(devices, ["cpu"]);
        one_line(&said, &["on the CPU", "Intel's OpenCL driver", "ANYWARP_DEVICE=cpu"]);
        assert!(with_card(card).with("ANYWARP_DEVICE", "cpu").devices().1.is_empty());
    }
}

fn a_rocm_that_has_only_a_core_folder() {
    let root = tempfile::tempdir().unwrap();
    let installed = setting("ANYWARP_TEST_GPUSIM").with_file_name("rocm-6.3");
    symlink(installed, root.path().join("core-10.1")).unwrap();
    let machine = machine("gfx1201").with("ROCM_PATH", root.path());
    assert_eq!(machine.devices(), (vec!["amd, gfx1201".into()], vec![]));
}

fn an_integrated_gpu_is_left_out_beside_a_card() {
    let both = machine("gfx1036,gfx1100");
    assert_eq!(both.devices(), (vec!["amd, gfx1100".into()], vec![]));
    let only_integrated = both.with("HIP_VISIBLE_DEVICES", "0");
    assert_eq!(only_integrated.devices().0, ["amd, gfx1036"]);
    let ask = "import ctypes as c; cu, it = c.CDLL('libcuda.so.1'), c.c_int(-1); cu.cuInit(0); \
               cu.cuDeviceGetAttribute(c.byref(it), 18, 0); print(it.value)";
    for (machine, is_integrated) in [(both, "0"), (only_integrated, "1")] {
        assert_eq!(machine.run(&["run", "--", "python3", "-c", ask]).1, [is_integrated]);
    }
}

fn a_card_of_either_maker_comes_before_an_integrated_gpu() {
    let folder = tempfile::tempdir().unwrap();
    let taken = |amd, intel| machine(amd).with_intel(intel, &folder).devices().0;
    assert_eq!(taken("gfx1036", "dg2"), ["intel, spirv"]);
    assert_eq!(taken("gfx1036", "integrated"), ["amd, gfx1036"]);
    assert_eq!(taken("gfx1100", "dg2"), ["amd, gfx1100"]);
    let asked = machine("gfx1036").with_intel("dg2", &folder).with("ANYWARP_DEVICE", "amd");
    assert_eq!(asked.devices().0, ["amd, gfx1036"]);

    let driverless = machine("gfx1036").with("ANYWARP_GPUSIM_PCI", "8086:0300");
    let said = driverless.with("OCL_ICD_VENDORS", "/nowhere").devices().1;
    one_line(&said, &["on AMD's GPUs", "Intel's OpenCL driver"]);
}

fn an_unknown_gpu() {
    machine("gfx900").has_unusable_gpu(&["is a gfx900", "gfx1100"]);
    let (devices, said) = machine("gfx900,gfx1201").devices();
    assert_eq!(devices, ["amd, gfx1201"]);
    one_line(&said, &["left out", "is a gfx900"]);
}

fn a_gpu_that_rocm_does_not_know() {
    machine("gfx1399").has_unusable_gpu(&["does not support", "gfx1399", "rocminfo"]);
}

anywarp_harness::main!(
    auto_takes_the_gpus_and_cpu_leaves_them,
    cuda_visible_devices_is_applied_once,
    no_rocm,
    a_rocm_that_is_too_old_or_too_new,
    no_permission,
    no_gpu,
    a_gpu_that_is_hidden_or_has_no_driver,
    a_rocm_that_has_only_a_core_folder,
    an_integrated_gpu_is_left_out_beside_a_card,
    a_card_of_either_maker_comes_before_an_integrated_gpu,
    an_unknown_gpu,
    a_gpu_that_rocm_does_not_know,
);
