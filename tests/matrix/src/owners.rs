//! The columns that come from owners' reports of `anywarp selftest --json`.

use crate::checks::SELFTEST;
use crate::matrix::{Cell, Device, Matrix, Status};
use crate::plan::NOT_SELECTED;
use anyhow::{Context, Result, ensure};
use anywarp_selftest::report::{FORMAT, Part, Report};
use std::{fs, path::Path};

const NOT_REPORTED: &str = "An owner's report has only the self-test";

/// It replaces an earlier report of the same device.
pub fn take_in(matrix: &mut Matrix, path: &Path) -> Result<()> {
    let report = read(path).with_context(|| format!("cannot take in {}", path.display()))?;
    let Report { version, date, device, findings, .. } = &report;
    let device = Device {
        name: format!("{}, {}", device.name, device.target),
        simulated: device.simulated,
        reported: Some(format!("anywarp {version} on {date}")),
    };
    let cell = |part: &Part| {
        let failures = part.failures.first().map(|it| format!("{}: {}", it.check, it.detail));
        let timings =
            findings.timings.iter().filter(|_| part.name == "speed").map(ToString::to_string);
        let detail = Vec::from_iter([part.to_string()].into_iter().chain(failures).chain(timings));
        Cell {
            status: if part.failed == 0 { Status::Pass } else { Status::Fail },
            seconds: Some(part.seconds),
            ..Cell::not_run(&format!("{SELFTEST}/{}", part.name), &device, &detail.join("; "))
        }
    };
    let cells = findings.parts.iter().map(cell).collect();
    set_column(matrix, device, cells);
    Ok(())
}

fn read(path: &Path) -> Result<Report> {
    // A shell or an editor may have put a byte order mark in front.
    let report: Report = serde_json::from_str(&encoding_rs::UTF_8.decode(&fs::read(path)?).0)?;
    ensure!(report.format == FORMAT, "it has format {}", report.format);
    let has_each_part =
        report.findings.parts.iter().map(|it| &*it.name).eq(anywarp_selftest::PARTS);
    ensure!(report.is_whole && has_each_part, "it is of only some checks");
    Ok(report)
}

/// A new run cannot repeat them.
pub fn carry_over(published: &Matrix, matrix: &mut Matrix) {
    for device in published.devices.iter().filter(|device| device.reported.is_some()) {
        let is_reported =
            |cell: &&Cell| cell.device == device.name && cell.status != Status::NotRun;
        set_column(
            matrix,
            device.clone(),
            published.cells.iter().filter(is_reported).cloned().collect(),
        );
    }
}

fn set_column(matrix: &mut Matrix, device: Device, cells: Vec<Cell>) {
    let mut checks = Vec::from_iter(matrix.rows().map(|row| row[0].check.clone()));
    let new = cells.iter().map(|cell| cell.check.clone()).filter(|check| !checks.contains(check));
    checks.extend(Vec::from_iter(new));
    matrix.devices.retain(|it| it.name != device.name);
    matrix.cells.retain(|it| it.device != device.name);
    matrix.devices.push(device);
    matrix.cells.extend(cells);
    let cell = |check: &str, device: &Device| {
        let reason = if device.reported.is_some() { NOT_REPORTED } else { NOT_SELECTED };
        let blank = Cell::not_run(check, device, reason);
        matrix.counterpart(&blank).cloned().unwrap_or(blank)
    };
    let rows =
        checks.iter().flat_map(|check| matrix.devices.iter().map(|device| cell(check, device)));
    matrix.cells = rows.collect();
}
