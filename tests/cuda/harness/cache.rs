//! The disk cache. With the compiler disabled, a program runs only if nothing needs compiling.

use crate::build::CUDA_12;
use crate::loading::{copy_folder, preloaded};
use crate::{Skipped, portability, programs, run, trial};
use anyhow::{Context, Result, ensure};
use anywarp_harness::suite::Trial;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::{fs, thread};
use tempfile::TempDir;

pub fn trials() -> Vec<Trial> {
    vec![
        trial("cache::second_run_compiles_nothing", second_run_compiles_nothing),
        trial("cache::refusal_is_cached", refusal_is_cached),
        trial("cache::compiler_is_found_from_any_folder", compiler_is_found_from_any_folder),
        trial("cache::damaged_entries_are_compiled_again", damaged_entries_are_compiled_again),
        trial("cache::unusable_folder_is_no_error", unusable_folder_is_no_error),
        trial(
            "cache::another_builds_entries_are_compiled_again",
            another_builds_entries_are_compiled_again,
        ),
        trial("cache::eight_processes_share_it", eight_processes_share_it),
        trial("cache::full_or_read_only_disk_is_no_error", full_or_read_only_disk_is_no_error),
        trial(
            "cache::folder_that_others_can_write_is_not_used",
            folder_that_others_can_write_is_not_used,
        ),
        trial("cache::command_shows_and_clears_it", command_shows_and_clears_it),
    ]
}

/// A copy of anywarp with a cache of its own.
pub struct Installation(pub TempDir);

impl Installation {
    pub fn new() -> Result<Self> {
        let (dist, folder) = (run::dist()?, run::scratch_folder()?);
        copy_folder(&dist, &folder.path().join("dist"))?;
        Ok(Self(folder))
    }

    pub fn command(&self, program: &Path) -> Result<Command> {
        let libraries = ["libcuda.so.1", "libcublas.so.12"];
        let mut command = preloaded(&self.0.path().join("dist"), &libraries, program)?;
        command.env("ANYWARP_CACHE_DIR", self.0.path().join("cache"));
        Ok(command)
    }

    pub fn run_portable(&self) -> Result<()> {
        portability::check(&mut self.command(&portability::recipe(CUDA_12).build()?)?)
    }

    /// It stays readable, since its build is part of the cache's keys.
    pub fn disable_compiler(&self) -> Result<()> {
        let compiler = self.0.path().join("dist/bin/anywarp");
        Ok(fs::set_permissions(compiler, fs::Permissions::from_mode(0o644))?)
    }

    pub fn empty_cache(&self) -> Result<()> {
        Ok(fs::remove_dir_all(self.0.path().join("cache"))?)
    }
}

fn second_run_compiles_nothing() -> Result<()> {
    let anywarp = Installation::new()?;
    anywarp.run_portable()?;
    anywarp.disable_compiler()?;
    anywarp.run_portable()?;
    anywarp.empty_cache()?;
    ensure!(anywarp.run_portable().is_err(), "it ran with neither a cache nor a compiler");
    Ok(())
}

fn compiler_is_found_from_any_folder() -> Result<()> {
    let parent = run::scratch_folder()?;
    let folder = parent.path().join("it's \"größer\" als `日本` & -x");
    copy_folder(&run::dist()?, &folder)?;
    let mut command = run::launched(&folder, &portability::recipe(CUDA_12).build()?);
    portability::check(command.env("ANYWARP_CACHE_DIR", folder.join("the cache")))?;
    ensure!(entries(&folder.join("the cache")) > 0, "nothing was cached");
    Ok(())
}

fn refusal_is_cached() -> Result<()> {
    let anywarp = Installation::new()?;
    let program = programs::driver_api(CUDA_12, "bad_input.cpp").build()?;
    let attempt =
        || run::output(anywarp.command(&program)?.arg("kernel_that_the_compiler_refuses"));
    ensure!(attempt()?.code == Some(0), "the compiler did not refuse the kernel");
    anywarp.disable_compiler()?;
    ensure!(attempt()?.code == Some(0), "the refusal was not cached");
    anywarp.empty_cache()?;
    ensure!(attempt()?.stdout.contains("status 221"), "the refusal is not the compiler's");
    Ok(())
}

fn damaged_entries_are_compiled_again() -> Result<()> {
    let anywarp = Installation::new()?;
    anywarp.run_portable()?;
    ensure!(damage(&anywarp.0.path().join("cache"))? >= 2, "the two kernels were not cached");
    anywarp.run_portable()?;
    anywarp.disable_compiler()?;
    anywarp.run_portable()
}

/// Flips a byte in each file, and counts them.
fn damage(path: &Path) -> Result<usize> {
    if path.is_dir() {
        return fs::read_dir(path)?.map(|entry| damage(&entry?.path())).sum();
    }
    let mut bytes = fs::read(path)?;
    let middle = bytes.len() / 2;
    let Some(byte) = bytes.get_mut(middle) else { return Ok(0) };
    *byte = !*byte;
    fs::write(path, bytes)?;
    Ok(1)
}

fn portable() -> Result<Command> {
    Ok(run::launched(&run::dist()?, &portability::recipe(CUDA_12).build()?))
}

fn entries(cache: &Path) -> usize {
    fs::read_dir(cache.join("kernels")).map_or(0, Iterator::count)
}

fn unusable_folder_is_no_error() -> Result<()> {
    portability::check(portable()?.env("ANYWARP_CACHE_DIR", "/dev/null/cache"))?;
    for home in ["", "/proc/no/such/home"] {
        let unset = [("ANYWARP_CACHE_DIR", ""), ("XDG_CACHE_HOME", "")];
        portability::check(portable()?.envs(unset).env("HOME", home))?;
    }
    Ok(())
}

fn another_builds_entries_are_compiled_again() -> Result<()> {
    let anywarp = Installation::new()?;
    let (cache, compiler) =
        (anywarp.0.path().join("cache"), anywarp.0.path().join("dist/bin/anywarp"));
    anywarp.run_portable()?;
    let (before, mut bytes) = (entries(&cache), fs::read(&compiler)?);
    // The build id follows its note's type and owner.
    let note = bytes.windows(8).position(|it| it == b"\x03\0\0\0GNU\0").context("no build id")?;
    bytes[note + 8] ^= 1;
    fs::remove_file(&compiler)?;
    // Another test's child could inherit a file that this process had open for writing.
    let mut writer =
        Command::new("install").arg("/dev/stdin").arg(&compiler).stdin(Stdio::piped()).spawn()?;
    writer.stdin.take().context("it is piped")?.write_all(&bytes)?;
    ensure!(writer.wait()?.success());
    anywarp.run_portable()?;
    ensure!(before > 0 && entries(&cache) == 2 * before, "entries of another build were used");
    Ok(())
}

/// With a limit of about one entry, they also evict what the others are reading.
fn eight_processes_share_it() -> Result<()> {
    for limit in ["4G", "12K"] {
        let anywarp = Installation::new()?;
        let program = portability::recipe(CUDA_12).build()?;
        let run =
            || portability::check(anywarp.command(&program)?.env("ANYWARP_CACHE_SIZE", limit));
        thread::scope(|scope| {
            [(); 8]
                .map(|()| scope.spawn(run))
                .into_iter()
                .try_for_each(|it| it.join().expect("it does not panic"))
        })?;
        if limit == "4G" {
            anywarp.disable_compiler()?;
            run()?;
        }
    }
    Ok(())
}

fn full_or_read_only_disk_is_no_error() -> Result<()> {
    let (cache, program) = (run::scratch_folder()?, portable()?);
    let under = |wrapper: &[&str], script: &str| {
        let mut command = Command::new(wrapper[0]);
        command.args(&wrapper[1..]).args(["-c", &format!("{script} && exec \"$@\""), "sh"]);
        command.env("ANYWARP_CACHE_DIR", cache.path());
        command
    };
    let check = |mut command: Command| {
        portability::check(command.arg(program.get_program()).args(program.get_args()))
    };
    // The program's own output fits, and a larger file would kill it.
    check(under(&["bash"], "ulimit -f 4; export ANYWARP_CALL_LOG="))?;
    let (private, mount) = (
        ["unshare", "--map-root-user", "--mount", "sh"],
        "mount -t tmpfs disk \"$ANYWARP_CACHE_DIR\" -o mode=700",
    );
    let can_mount = under(&private, mount).arg("true").output().is_ok_and(|it| it.status.success());
    ensure!(can_mount, Skipped("this user cannot mount a file system of its own".into()));
    check(under(
        &private,
        &format!("{mount},size=4k && head -c 4096 /dev/zero >\"$ANYWARP_CACHE_DIR/ballast\""),
    ))?;
    check(under(&private, &format!("{mount},ro")))
}

fn folder_that_others_can_write_is_not_used() -> Result<()> {
    let anywarp = Installation::new()?;
    anywarp.run_portable()?;
    fs::set_permissions(anywarp.0.path().join("cache"), fs::Permissions::from_mode(0o777))?;
    let mut command = anywarp.command(&portability::recipe(CUDA_12).build()?)?;
    let log = run::succeed(command.arg("pipeline").env("ANYWARP_LOG", "info"))?.stderr;
    ensure!(
        log.matches("the kernel cache is not used").count() == 1 && log.contains("chmod"),
        "{log}"
    );
    ensure!(log.contains(" compiled ") && !log.contains(" cached "), "{log}");
    Ok(())
}

fn command_shows_and_clears_it() -> Result<()> {
    let (cache, anywarp) = (run::scratch_folder()?, run::dist()?.join("bin/anywarp"));
    let settings =
        [("ANYWARP_CACHE_DIR", cache.path().as_os_str()), ("ANYWARP_CACHE_SIZE", "5M".as_ref())];
    let ask = |words: &[&str]| {
        run::succeed_quietly(Command::new(&anywarp).arg("cache").args(words).envs(settings))
    };
    portability::check(portable()?.envs(settings))?;
    let own = ["notes", "pytorch/experiments/train.py", "cupy/kernel.cubin", "kernels/add.cu"];
    let (count, own) = (entries(cache.path()), own.map(|name| cache.path().join(name)));
    for path in &own {
        fs::create_dir_all(path.parent().context("it is in a folder")?)?;
        fs::write(path, "the user's")?;
    }

    let (text, json) = (ask(&[])?, ask(&["--json"])?);
    ensure!(
        count > 0 && text.contains(&format!("{count} entries")) && text.contains("of 5.00 MiB"),
        "{text}"
    );
    ensure!(
        json.contains(&format!("\"entries\": {count},"))
            && json.contains("\"framework_bytes\": 0,"),
        "{json}"
    );
    ensure!(ask(&["clear"])?.contains("0 entries") && entries(cache.path()) == 1);
    ensure!(own.iter().all(|path| path.exists()), "clearing took a file of the user's");
    Ok(())
}
