//! `anywarp precompile`. That programs then find their kernels is tested in `tests/cuda`.

use anywarp_runtime::module::record;
use std::{fs, process::Command};
use tempfile::TempDir;

const PTX: &str = ".version 8.0\n.target sm_80\n.address_size 64\n\
    .visible .entry one() { ret; }\n\
    .visible .entry two() .maxntid 64 { trap; }\n";

/// As the first release wrote it. Users keep such files.
const RECORD: &str = r#"{"format":1,"kernel":"one","file":"/gone/in.ptx","capability":86,"block":[32,2,1],"parameters":{"8":3},"variant":"plain"}
{"format":1,"kernel":"one","file":"/gone/in.ptx","capability":86,"block":[64,1,1],"parameters":{},"variant":"pieces"}
{"format":1,"kernel":"made","file":null,"capability":86,"block":[1,1,1],"parameters":{},"variant":"slab"}
"#;

fn folder() -> TempDir {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("in.ptx"), PTX).unwrap();
    folder
}

/// The exit status, and all that was printed.
fn precompile(folder: &TempDir, arguments: &str) -> (i32, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_anywarp"));
    command.current_dir(folder).arg("precompile").args(arguments.split(' '));
    let done =
        command.env("ANYWARP_DEVICE", "cpu").env("ANYWARP_CACHE_DIR", "cache").output().unwrap();
    (done.status.code().unwrap(), String::from_utf8([done.stdout, done.stderr].concat()).unwrap())
}

#[track_caller]
fn succeeds(folder: &TempDir, arguments: &str, expected: &str) {
    assert_eq!(precompile(folder, arguments), (0, expected.to_owned()));
}

#[track_caller]
fn fails(folder: &TempDir, arguments: &str, message: &str) {
    let (code, printed) = precompile(folder, arguments);
    assert!(code == 1 && printed.contains(message), "{code}: {printed}");
}

#[test]
fn each_kernel_is_compiled_once_for_each_target_and_shape() {
    let folder = folder();
    succeeds(&folder, "in.ptx", "2 compiled, 0 already in the cache\n");
    succeeds(
        &folder,
        "in.ptx --target cpu --target gfx1100",
        "2 compiled, 2 already in the cache\n",
    );
    succeeds(&folder, "in.ptx --block 64 -j 1", "1 compiled, 1 already in the cache\n");
}

#[test]
fn a_record_of_format_1_is_read() {
    let folder = folder();
    fs::write(folder.path().join("used"), RECORD.repeat(2)).unwrap();
    let summary = "2 compiled, 0 already in the cache\n1 left out, whose PTX is made at run time\n";
    succeeds(&folder, "in.ptx --used used --target gfx942", summary);
    fails(&folder, "--used used", "/gone/in.ptx: No such file");
    fs::write(folder.path().join("used"), "").unwrap();
    succeeds(
        &folder,
        "--used used",
        "0 compiled, 0 already in the cache\nused: it records no launch\n",
    );
}

#[test]
fn a_record_is_read_and_added_to_however_it_was_saved_or_cut() {
    let (folder, used) = (folder(), "in.ptx --used used --target cpu");
    let [first, second, third] = *Vec::from_iter(RECORD.lines()) else { panic!() };
    let path = folder.path().join("used");
    fs::write(&path, RECORD).unwrap();
    assert_eq!(precompile(&folder, used).0, 0);
    let clean = precompile(&folder, used).1;
    let encodings: [fn(&str) -> Vec<u8>; 4] = [
        |text| text.into(),
        |text| format!("\u{feff}{text}").into(),
        |text| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        |text| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_be_bytes).collect(),
    ];
    for encode in encodings {
        for gap in ["\n", "\r\n", "\r", " \n\n\t", "", "\n\u{feff}", "\n\0\0"] {
            fs::write(&path, encode(&[first, second].join(gap))).unwrap();
            record::append(&path, third).unwrap();
            succeeds(&folder, used, &clean);
        }
        let whole = encode(&format!("{first}\r\n{third}\r\n{second}"));
        let note = "used:3: the line is cut short, and is left out\n";
        for lost in [1, 2, 3, 17, 60, 61] {
            fs::write(&path, &whole[..whole.len() - lost]).unwrap();
            let (code, printed) = precompile(&folder, used);
            assert!(code == 0 && printed.contains(" 1 already"), "{lost}: {printed}");
            assert!(printed.ends_with(note), "{lost}: {printed}");
            record::append(&path, second).unwrap();
            let (code, printed) = precompile(&folder, used);
            assert!(code == 0 && printed.starts_with(&clean), "{lost}: {printed}");
        }
    }
}

#[test]
fn no_other_file_is_taken_for_a_record() {
    let folder = folder();
    let mut command = Command::new(env!("CARGO_BIN_EXE_anywarp"));
    command.current_dir(&folder).args(["run", "--device=cpu", "--record", "in.ptx", "true"]);
    let said = String::from_utf8(command.output().unwrap().stderr).unwrap();
    assert!(said.contains("in.ptx: it exists, and is no record"), "{said}");
    assert_eq!(fs::read_to_string(folder.path().join("in.ptx")).unwrap(), PTX);
}

#[test]
fn a_bad_record_is_an_error_with_its_line() {
    let folder = folder();
    for (from, to, message) in [
        (r#""format":1"#, r#""format":2"#, "used:1: its format is 2"),
        (r#"{"format"#, "?", "used:1: this is no line of"),
        ("[64,1,1]", "[64,0,1]", "used:2: its block is empty"),
        ("[64,1,1]", "[64,64,1]", "one: the kernel allows 1024 threads"),
        (r#""one""#, r#""three""#, "three: there is no such kernel in"),
    ] {
        fs::write(folder.path().join("used"), RECORD.replace(from, to)).unwrap();
        fails(&folder, "in.ptx --used used", message);
    }
}

#[test]
fn a_kernel_that_fails_spares_the_others() {
    let folder = folder();
    let (code, printed) = precompile(&folder, "in.ptx --block 128");
    assert_eq!(code, 1);
    for line in
        ["1 compiled, 0 already", "two: the kernel allows 64 threads", "1 of 2 kernels failed"]
    {
        assert!(printed.contains(line), "{printed}");
    }
}

#[test]
fn nothing_to_do_and_nowhere_to_write_are_errors() {
    let folder = folder();
    fails(&folder, "/bin/sh", "no kernel was found");
    fails(&folder, "absent", "absent: No such file");
    fs::write(folder.path().join("cache"), "").unwrap();
    fails(&folder, "in.ptx", "the cache cannot be written");
}
