//! The rows of all parts, as a Markdown table and as JSON.

use super::{Row, environment};
use crate::report::{geometric_mean, machine};
use serde_json::{Value, json};

type Parts = [(&'static str, Vec<Row>)];

impl Row {
    fn ratio(&self) -> f64 {
        self.peer_seconds / self.seconds
    }
}

fn mean(rows: &[Row]) -> f64 {
    geometric_mean(rows.iter().map(Row::ratio))
}

fn held_out_mean(rows: &[Row]) -> Option<f64> {
    let ratios = Vec::from_iter(rows.iter().filter(|it| it.held_out).map(Row::ratio));
    (!ratios.is_empty()).then(|| geometric_mean(ratios))
}

fn worst(rows: &[Row]) -> &Row {
    rows.iter().min_by(|a, b| a.ratio().total_cmp(&b.ratio())).expect("a part has rows")
}

fn time(seconds: f64) -> String {
    let (value, unit) = match seconds {
        1.0.. => (seconds, "s"),
        1e-3.. => (seconds * 1e3, "ms"),
        _ => (seconds * 1e6, "µs"),
    };
    let decimals = usize::from(value < 100.0) + usize::from(value < 10.0);
    format!("{value:.decimals$} {unit}")
}

pub fn print(parts: &Parts) {
    let cap = match environment::isa() {
        _ if environment::is_avx2() => ", both sides held to AVX2".into(),
        Some(isa) => format!(", anywarp alone held to {isa}"),
        None => String::new(),
    };
    println!("{}{cap}. A ratio is the peer's time over anywarp's; * is held out.\n", machine());
    println!("| Part | What | Size | anywarp | Peer | Its time | Ratio |");
    println!("|---|---|---|---:|---|---:|---:|");
    for (part, rows) in parts {
        for row in rows {
            let Row { what, size, peer, .. } = row;
            let (ours, theirs, ratio) = (time(row.seconds), time(row.peer_seconds), row.ratio());
            let mark = if row.held_out { " *" } else { "" };
            println!(
                "| {part} | {what}{mark} | {size} | {ours} | {peer} | {theirs} | {ratio:.2} |"
            );
        }
        println!("| **{part}** | Geometric mean | | | | | **{:.2}** |", mean(rows));
        if let Some(mean) = held_out_mean(rows) {
            println!("| **{part}** | Mean of those held out | | | | | **{mean:.2}** |");
        }
        let row @ Row { what, size, .. } = worst(rows);
        println!("| **{part}** | Worst: {what} | {size} | | | | **{:.2}** |", row.ratio());
    }
}

pub fn to_json(parts: &Parts) -> Value {
    let row = |row: &Row| {
        json!({
            "what": row.what, "size": row.size, "held_out": row.held_out, "seconds": row.seconds,
            "peer": row.peer, "peer_seconds": row.peer_seconds, "ratio": row.ratio(),
        })
    };
    let part = |(name, rows): &(&str, Vec<Row>)| {
        json!({
            "name": name, "mean": mean(rows), "held_out_mean": held_out_mean(rows),
            "worst": row(worst(rows)), "rows": Value::from_iter(rows.iter().map(row)),
        })
    };
    let parts = Value::from_iter(parts.iter().map(part));
    json!({ "machine": machine(), "isa": environment::isa(), "parts": parts })
}
