//! Reads one family of the recording.

use super::image::{Image, Sampler};
use flate2::read::GzDecoder;
use serde::Deserialize;
use std::collections::BTreeMap;
use std::io::{BufRead, BufReader};
use std::sync::Arc;

/// Bit patterns, one for each row. In the file it is the number of an earlier line's.
#[derive(Deserialize)]
#[serde(from = "usize")]
pub struct Column {
    number: usize,
    pub values: Arc<[u64]>,
}

impl From<usize> for Column {
    fn from(number: usize) -> Self {
        Self { number, values: Arc::default() }
    }
}

/// A register is named with its type, as in `a:f32`.
#[derive(Deserialize)]
pub struct Case {
    pub name: String,
    pub body: String,
    pub inputs: BTreeMap<String, Column>,
    pub outputs: Vec<String>,
    #[serde(default)]
    pub results: BTreeMap<String, Column>,
    /// A function's name and its status, in place of results.
    pub error: Option<String>,
    #[serde(default)]
    pub rule: Rule,

    #[serde(default)]
    pub directives: String,
    pub grid: Option<[u32; 3]>,
    pub block: Option<u32>,
    pub cluster: Option<[u32; 3]>,

    pub image: Option<Image>,
    #[serde(default)]
    pub levels: BTreeMap<u32, Column>,
    pub sampler: Option<Sampler>,
    /// Whether the image's first level is a result too.
    #[serde(default)]
    pub reads_back: bool,
}

/// What may differ from the recording.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Rule {
    pub free: Option<Free>,
    pub ftz: bool,
    pub function: Option<String>,
    pub ulp: f64,
    pub absolute: f64,
    pub relative: f64,
    pub distance: Option<f64>,
}

#[derive(Deserialize)]
#[serde(untagged)]
pub enum Free {
    Rows(Vec<usize>),
    All(serde::de::IgnoredAny),
}

impl Case {
    pub fn rows(&self) -> usize {
        self.inputs.values().next().map_or(0, |column| column.values.len())
    }
}

pub fn read(file: &[u8]) -> Vec<Case> {
    #[derive(Deserialize)]
    struct Values<'a> {
        column: usize,
        values: &'a str,
    }
    const INTACT: &str = "the recording is built in";
    let (mut columns, mut cases) = (BTreeMap::new(), Vec::new());
    // The first line is a header.
    for line in BufReader::new(GzDecoder::new(file)).lines().skip(1).map(|it| it.expect(INTACT)) {
        if let Ok(Values { column, values }) = serde_json::from_str(&line) {
            let values = values.split(' ').map(|it| u64::from_str_radix(it, 16).expect(INTACT));
            columns.insert(column, Arc::from_iter(values));
            continue;
        }
        let mut case: Case = serde_json::from_str(&line).expect(INTACT);
        let registers = case.inputs.values_mut().chain(case.results.values_mut());
        for column in registers.chain(case.levels.values_mut()) {
            column.values = columns[&column.number].clone();
        }
        cases.push(case);
    }
    cases
}
