//! Reads a run-test: a PTX file with directives in `//:` comments.

mod expression;
pub mod nvidia;
mod script;
mod table;

pub use expression::Expression;

use crate::case::Case;
use crate::table::{Table, Way};
use anyhow::{Context, Result, ensure};
use script::Script;

const MARKER: &str = "//:";

pub struct RunTest {
    /// Everything in the file, its tables included.
    pub case: Case,
    pub tables: Vec<Table>,
    /// Whether tables also run with constants as their operands.
    pub immediates: bool,
}

impl RunTest {
    pub fn parse(text: &str) -> Result<Self> {
        let mut script = Script::new(text);
        let mut tables: Vec<Table> = Vec::new();
        let (mut offset, mut directive, mut immediates) = (0, String::new(), true);
        for (line, number) in text.split_inclusive('\n').zip(1..) {
            let before = &text[..offset];
            offset += line.len();
            let Some(part) = line.strip_prefix(MARKER) else { continue };
            directive += part.trim();
            if directive.ends_with(';') {
                continue;
            }
            let directive = std::mem::take(&mut directive);
            let (word, rest) = directive.split_once(' ').unwrap_or((&directive, ""));
            match (word, tables.last_mut()) {
                (nvidia::ANYWARP_ONLY | nvidia::EVERYWHERE | nvidia::ON_NVIDIA, _) => Ok(()),
                ("no-immediates", _) => {
                    immediates = false;
                    Ok(())
                }
                ("table", _) => table::start(before, rest).map(|table| tables.push(table)),
                ("domain", Some(table)) => Expression::parse(rest).map(|e| table.domain = Some(e)),
                (_, Some(table)) if word != "prints" && directive.contains("=>") => {
                    table::add_row(table, &directive)
                }
                _ => script.apply(word, rest, number),
            }
            .with_context(|| format!("line {number}"))?;
        }
        ensure!(directive.is_empty(), "the last directive is unfinished");
        let mut case = script.finish()?;
        for table in &tables {
            ensure!(!table.rows.is_empty(), "table `{}` has no rows", table.name);
            for way in
                [Way::Lanes, Way::Uniform].into_iter().chain(immediates.then_some(Way::Constant))
            {
                table.add_to(&mut case, &table.rows, way);
            }
        }
        ensure!(!case.checks.is_empty(), "the file runs nothing");
        Ok(Self { case, tables, immediates })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runner::interpreter;

    /// The complaint about a file with one function and one kernel, and these directives.
    fn complaint(directives: &str) -> String {
        let text = format!(
            ".version 8.0\n.target sm_86\n.address_size 64
            .entry seven(.param .u64 out) {{ .reg .u64 p; ld.param.u64 p, [out]; st.u32 [p], 7; }}
            .func twice() {{ .reg .u32 a, d; add.u32 d, a, a; }}\n{directives}"
        );
        let run = |test: RunTest| test.case.verify(&interpreter::run(&test.case.job)?);
        RunTest::parse(&text).and_then(run).err().map_or(String::new(), |e| format!("{e:#}"))
    }

    #[test]
    fn a_wrong_row_is_named() {
        assert_eq!(complaint("//: table a => d\n//: 2 => 4"), "");
        assert!(complaint("//: table a => d\n//: 2 => 5").contains("a = 2: got 4, expected 5"));
    }

    #[test]
    fn each_kind_of_expectation_can_fail() {
        let after_run = |check| {
            complaint(&format!("//: buffer out u32[2] = 1\n//: run seven<<<1, 1>>>(out)\n{check}"))
        };
        assert_eq!(after_run("//: expect out = 1 + 2 * 3; i"), "");
        assert!(after_run("//: expect out = 7").contains("element 1: got 1, expected 7"));
        assert!(after_run("//: prints hello").contains("hello"));
        assert!(after_run("//: fails trap").contains("expected Trap"));
        assert!(after_run("").contains("expects nothing"));
        assert!(after_run("//: expcet out = 7").contains("unknown directive"));
    }
}
