//! Replays what an H100 computed for PTX instructions. `docs/hardware.md` describes the recording.

mod case;
mod image;
mod kernel;
mod number;
mod rules;

use crate::check::{Check, Outcome};
use crate::session::Session;
use case::Case;
use rules::Verdict;

macro_rules! families {
    ($($name:literal)*) => {
        [$(($name, include_bytes!(concat!("../../h100/", $name, ".jsonl.gz")))),*]
    };
}

static FAMILIES: [(&str, &[u8]); 15] = families!(
    "approximate" "atomic" "cluster" "compare" "convert" "floats" "half" "integer" "mma" "sparse"
    "surface" "texture" "video" "warp" "wmma"
);

/// Only those families are unpacked whose names' start `may_hold` a chosen check.
pub fn checks(may_hold: impl Fn(&str) -> bool) -> Vec<Check> {
    let check = |case: Case| {
        Check::new(format!("instructions/{}", case.name), move |it| Ok(replay(it, &case)))
    };
    let families = FAMILIES.iter().filter(|(name, _)| may_hold(&format!("instructions/{name}/")));
    families.flat_map(|(_, file)| case::read(file)).map(check).collect()
}

fn replay(session: &Session, case: &Case) -> Outcome {
    match rules::judge(case, kernel::run(session, case)) {
        Verdict::Holds => Outcome::Passed,
        Verdict::Wrong(detail) => Outcome::Failed(detail),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_whole_recording_is_built_in() {
        let files = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/h100")).unwrap();
        assert_eq!(files.count(), FAMILIES.len());
        for (family, file) in FAMILIES {
            assert!(case::read(file).iter().all(|it| it.name.starts_with(&format!("{family}/"))));
        }
        assert_eq!(checks(|_| true).len(), 3565);
    }
}
