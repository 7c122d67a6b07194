//! The results, as a Markdown table and as JSON.

use crate::{
    race::{Contender, Timing},
    workloads::Workload,
};
use serde_json::{Map, Value, json};
use std::{fs, thread};

/// Those whose times are divided by anywarp's.
const RIVALS: [Contender; 3] = [Contender::Pocl, Contender::Intel, Contender::AnywarpOneCore];

pub struct Row {
    pub workload: &'static Workload,
    /// A contender that failed has none.
    pub timings: Vec<Timing>,
}

impl Row {
    pub fn milliseconds(&self, contender: Contender) -> Option<f64> {
        Some(1e3 * self.timings.iter().find(|timing| timing.contender == contender)?.seconds)
    }

    pub fn speed_up(&self, rival: Contender) -> Option<f64> {
        Some(self.milliseconds(rival)? / self.milliseconds(Contender::Anywarp)?)
    }

    /// Against whichever of PoCL and Intel's runtime a user would take for this kernel.
    pub fn lead(&self) -> Option<f64> {
        Some(self.speed_up(Contender::Pocl)?.min(self.speed_up(Contender::Intel)?))
    }
}

pub fn mean_lead(rows: &[Row]) -> Option<f64> {
    let leads: Vec<f64> = rows.iter().map(Row::lead).collect::<Option<_>>()?;
    (!leads.is_empty()).then(|| geometric_mean(leads))
}

/// Nothing if a time is missing: leaving a kernel out would flatter someone. Against one core,
/// only the compute-bound kernels count.
pub fn mean_speed_up(rows: &[Row], rival: Contender) -> Option<f64> {
    let counts = |row: &&Row| rival != Contender::AnywarpOneCore || row.workload.compute_bound;
    let speed_ups: Vec<f64> =
        rows.iter().filter(counts).map(|row| row.speed_up(rival)).collect::<Option<_>>()?;
    (!speed_ups.is_empty()).then(|| geometric_mean(speed_ups))
}

pub fn geometric_mean(ratios: impl IntoIterator<Item = f64>) -> f64 {
    let logs = Vec::from_iter(ratios.into_iter().map(f64::ln));
    (logs.iter().sum::<f64>() / logs.len() as f64).exp()
}

pub fn machine() -> String {
    format!("{}, {} cores", processor(), cores())
}

fn processor() -> String {
    let info = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let name = info.lines().find_map(|line| line.strip_prefix("model name")?.split_once(':'));
    name.map_or("unknown", |(_, name)| name.trim()).to_owned()
}

fn cores() -> usize {
    thread::available_parallelism().map_or(1, usize::from)
}

pub fn print_table(rows: &[Row]) {
    let cell = |value: Option<f64>, unit| value.map_or("-".into(), |v| format!("{v:.2}{unit}"));
    let line = |name: &str, cells: &[String]| {
        let cells: String = cells.iter().map(|cell| format!(" {cell:>10} |")).collect();
        println!("| {name:<17} |{cells}");
    };
    println!("\n{}. Best times in ms; * is compute-bound.\n", machine());
    let headings =
        ["anywarp", "PoCL", "Intel", "one core", "vs PoCL", "vs Intel", "vs one *", "vs better"];
    line("Kernel", &headings.map(String::from));
    line(&"-".repeat(17), &headings.map(|_| "---------:".to_owned()));
    for row in rows {
        let mut cells = vec![cell(row.milliseconds(Contender::Anywarp), "")];
        cells.extend(RIVALS.map(|rival| cell(row.milliseconds(rival), "")));
        cells.extend(RIVALS.map(|rival| cell(row.speed_up(rival), "x")));
        cells.push(cell(row.lead(), "x"));
        let mark = if row.workload.compute_bound { " *" } else { "" };
        line(&format!("{}{mark}", row.workload.name), &cells);
    }
    let mut cells = vec![String::new(); 1 + RIVALS.len()];
    cells.extend(RIVALS.map(|rival| cell(mean_speed_up(rows, rival), "x")));
    cells.push(cell(mean_lead(rows), "x"));
    line("geometric mean", &cells);
}

pub fn to_json(rows: &[Row]) -> Value {
    let means = RIVALS.map(|rival| (rival.name(), json!(mean_speed_up(rows, rival))));
    let mut results = times_to_json(rows);
    results["mean_speed_up_over"] = Map::from_iter(means).into();
    results["mean_speed_up_over"]["better_peer"] = json!(mean_lead(rows));
    results
}

pub fn times_to_json(rows: &[Row]) -> Value {
    let kernel = |row: &Row| {
        let result = |timing: &Timing| {
            let result = json!({ "seconds": timing.seconds, "variant": timing.variant });
            (timing.contender.name(), result)
        };
        json!({
            "name": row.workload.name,
            "compute_bound": row.workload.compute_bound,
            "results": Map::from_iter(row.timings.iter().map(result)),
        })
    };
    json!({
        "processor": processor(),
        "cores": cores(),
        "kernels": Vec::from_iter(rows.iter().map(kernel)),
    })
}
