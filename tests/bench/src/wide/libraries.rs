//! cuBLAS's products beside the fastest of three libraries, and cuDNN's layers beside PyTorch's.

use super::{Bench, Row, stacks::PROGRAMS};
use anyhow::Result;
use std::{ffi::OsStr, process::Command};

pub fn products(bench: &Bench) -> Result<Vec<Row>> {
    let peers = [
        ("oneDNN", bench.installed("onednn")?.join("lib/libdnnl.so.3")),
        ("oneMKL", bench.installed("pytorch")?.join("lib/libmkl_rt.so")),
        ("OpenBLAS", bench.installed("openblas")?),
    ];
    let mut rows: Vec<Row> = Vec::new();
    // Each has a process of its own, since their threads would compete.
    for (name, path) in peers {
        for row in script(bench, "gemm", &[name.as_ref(), path.as_ref()])? {
            match rows.iter_mut().find(|it| (&it.what, &it.size) == (&row.what, &row.size)) {
                Some(fastest) if row.peer_seconds < fastest.peer_seconds => *fastest = row,
                Some(_) => {}
                None => rows.push(row),
            }
        }
    }
    Ok(rows)
}

pub fn layers(bench: &Bench) -> Result<Vec<Row>> {
    script(bench, "layers", &[])
}

/// Runs `NAME_rows.py` on both sides, with PyTorch's Python.
fn script(bench: &Bench, name: &str, arguments: &[&OsStr]) -> Result<Vec<Row>> {
    let python = bench.installed("pytorch")?.join("bin/python");
    let (mut ours, mut peer) = (bench.under_anywarp(&python), Command::new(&python));
    for (command, device) in [(&mut ours, "cuda"), (&mut peer, "cpu")] {
        command.arg("-B").arg(format!("{PROGRAMS}/{name}_rows.py")).arg(device).args(arguments);
    }
    bench.race(&mut ours, &mut peer)
}
