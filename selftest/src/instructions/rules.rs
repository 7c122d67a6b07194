//! Judges a case's outcome by its recording, and by the rule that says what may differ.

use super::case::{Case, Free, Rule};
use super::kernel::Results;
use super::number::{Float, register};
use regex_lite::Regex;
use std::sync::LazyLock;

/// The ISA leaves these results open, but programs can see them, so anywarp gives the H100's.
static MATCHED: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^integer/(div|rem)\.|^floats/mul\.\w+ then |^wmma/.* layout$").unwrap()
});

/// The ISA names the NaN that these give.
const CANONICAL_NAN: [&str; 3] = [".NaN.", ".relu.", ".approx.ftz.f64"];

#[derive(Debug, PartialEq)]
pub enum Verdict {
    Holds,
    Wrong(String),
}

/// The true value of an approximate instruction.
fn truth(function: &str, operands: &[f64]) -> f64 {
    match (function, operands) {
        ("sin", [a]) => a.sin(),
        ("cos", [a]) => a.cos(),
        ("tanh", [a]) => a.tanh(),
        ("lg2", [a]) => a.log2(),
        ("sqrt", [a]) => a.sqrt(),
        ("ex2", [a]) => a.exp2(),
        ("rcp", [a]) => 1.0 / a,
        ("rsqrt", [a]) => 1.0 / a.sqrt(),
        // The ISA defines this.
        ("div.approx", [_, b]) if b.abs() > 126f64.exp2() => 0.0,
        ("div" | "div.approx", [a, b]) => a / b,
        _ => unreachable!("the recording has no {function}"),
    }
}

fn is_near_truth(rule: &Rule, function: &str, float: Float, got: f64, operands: &[f64]) -> bool {
    let is_flushed = |value: f64| rule.ftz && value.abs() < float.smallest_normal();
    let is_special = |&value: &f64| !value.is_finite() || value == 0.0 || is_flushed(value);
    if (got != 0.0 && is_flushed(got)) || operands.iter().any(is_special) {
        return false;
    }
    let truth = truth(function, operands);
    let step = float.step(truth);
    let bound = (rule.ulp * step).max(rule.absolute).max(rule.relative * truth.abs());
    truth.is_finite() && (got - truth).abs() <= bound + step / 2.0
}

/// Whether a value that differs from the recorded one is still right.
fn holds(case: &Case, output: &str, row: usize, [got, recorded]: [u64; 2]) -> bool {
    let (rule, (_, kind)) = (&case.rule, register(output));
    let is_free = match &rule.free {
        Some(Free::Rows(rows)) => rows.contains(&row),
        free => free.is_some(),
    };
    let element_holds = |(part, (ours, theirs))| {
        let Some(float) = kind.float().filter(|_| ours != theirs) else { return ours == theirs };
        let (ours, theirs) = (float.decode(ours), float.decode(theirs));
        if ours.is_nan() && theirs.is_nan() {
            return !CANONICAL_NAN.iter().any(|it| case.name.contains(it));
        }
        if rule.ftz && theirs == 0.0 && ours.abs() == float.smallest_normal() {
            return true;
        }
        let Some(function) = &rule.function else {
            return rule.distance.is_some_and(|distance| (ours - theirs).abs() <= distance);
        };
        let operands =
            case.inputs.values().filter_map(|it| kind.elements(it.values[row]).nth(part));
        is_near_truth(
            rule,
            function,
            float,
            ours,
            &Vec::from_iter(operands.map(|it| float.decode(it))),
        )
    };
    (is_free && !MATCHED.is_match(&case.name))
        || kind.elements(got).zip(kind.elements(recorded)).enumerate().all(element_holds)
}

pub fn judge(case: &Case, outcome: anywarp_driver::Result<Results>) -> Verdict {
    let recorded = case.error.as_deref().unwrap_or("results");
    let results = match outcome {
        Ok(results) if case.error.is_none() => results,
        Ok(_) => return Verdict::Wrong(format!("it ran, and the H100 gave {recorded}")),
        Err(error) if recorded.ends_with(&format!(" {}", error.code)) => return Verdict::Holds,
        Err(error) => return Verdict::Wrong(format!("{error}, and the H100 gave {recorded}")),
    };
    let mut wrong = case.results.iter().flat_map(|(output, column)| {
        let found = &results[output];
        let pairs =
            column.values.iter().enumerate().map(move |(row, &it)| (output, row, [found[row], it]));
        pairs.filter(|&(output, row, pair)| pair[0] != pair[1] && !holds(case, output, row, pair))
    });
    let Some((output, row, [got, recorded])) = wrong.next() else { return Verdict::Holds };
    let operands = case.inputs.iter().take(5).filter_map(|(input, column)| {
        Some(format!("{}={:#x}", register(input).0, column.values.get(row)?))
    });
    Verdict::Wrong(format!(
        "{} values differ; in row {row} ({}) {output} is {got:#x}, and the H100 gave {recorded:#x}",
        1 + wrong.count(),
        Vec::from_iter(operands).join(" ")
    ))
}

#[cfg(test)]
mod tests {
    use super::super::{FAMILIES, case};
    use super::*;

    /// With each recorded value changed so.
    fn verdict(case: &Case, change: impl Fn(u64) -> u64) -> Verdict {
        let results = case.results.iter().map(|(output, column)| {
            (output.clone(), column.values.iter().map(|&value| change(value)).collect())
        });
        judge(case, Ok(results.collect()))
    }

    #[test]
    fn a_rule_excuses_only_what_it_names() {
        let cases = Vec::from_iter(FAMILIES.iter().flat_map(|(_, file)| case::read(file)));
        for case in cases.iter().filter(|it| it.error.is_none()) {
            assert_eq!(verdict(case, |value| value), Verdict::Holds, "{}", case.name);
            let is_open =
                matches!(case.rule.free, Some(Free::All(_))) && !MATCHED.is_match(&case.name);
            assert!(is_open || verdict(case, |value| !value) != Verdict::Holds, "{}", case.name);
        }
        let case = |name| cases.iter().find(|it| it.name == name).expect(name);
        let moved = |steps| {
            move |bits| if f32::from_bits(bits as u32).is_normal() { bits ^ steps } else { bits }
        };
        assert_ne!(verdict(case("floats/add.rn.f32"), moved(1)), Verdict::Holds);
        assert_ne!(verdict(case("approximate/rcp.approx.f32"), moved(4)), Verdict::Holds);
    }
}
