//! The HTML report, which needs no other file.

use crate::matrix::{Cell, Matrix};

pub fn html(matrix: &Matrix) -> String {
    let devices = matrix.devices.iter().map(|device| {
        format!(
            "<th scope=col>{}<small>{}</small></th>",
            escape(&device.name),
            escape(&device.kind())
        )
    });
    let rows = matrix.rows().map(|row| {
        let (application, check) = (escape(&row[0].application), escape(&row[0].check));
        let cells = String::from_iter(row.iter().map(cell));
        format!("<tr><th scope=row>{check}<small>{application}</small></th>{cells}</tr>\n")
    });
    let changes = matrix.cells.iter().filter_map(|cell| {
        Some(format!("<li><b>{}</b>: {}</li>", cell.change?.words(), escape(&cell.title())))
    });
    include_str!("report.html")
        .replace("{{origin}}", &escape(&matrix.origin()))
        .replace("{{totals}}", &matrix.totals())
        .replace("{{changes}}", &String::from_iter(changes))
        .replace("{{devices}}", &String::from_iter(devices))
        .replace("{{rows}}", &String::from_iter(rows))
}

fn cell(cell: &Cell) -> String {
    let word = cell.status.word();
    let change = cell.change.map(|it| format!(" <mark>{}</mark>", it.words())).unwrap_or_default();
    let time = cell.seconds.map(|seconds| format!(" ({seconds} s)")).unwrap_or_default();
    let (class, detail) = (word.replace(' ', "-"), escape(&cell.detail));
    format!(
        "<td class={class}><details><summary>{word}{change}</summary>{detail}{time}</details></td>"
    )
}

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;")
}
