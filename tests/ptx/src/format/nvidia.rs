//! The marks that change a run-test for NVIDIA's own driver.

use super::MARKER;

pub const ANYWARP_ONLY: &str = "anywarp-only";
pub const EVERYWHERE: &str = "everywhere";
pub const ON_NVIDIA: &str = "on-nvidia";

/// The file as that driver gets it, or the reason why it gets none of it.
pub fn adapt(text: &str) -> Result<String, String> {
    let (mut adapted, mut left_out, mut has_directives) = (String::new(), None, false);
    for line in text.lines() {
        let Some(directive) = line.strip_prefix(MARKER).map(str::trim) else {
            adapted += &format!("{line}\n");
            continue;
        };
        match directive.split_once(' ').unwrap_or((directive, "")) {
            (ANYWARP_ONLY, reason) => left_out = Some(reason),
            (EVERYWHERE, _) => left_out = None,
            _ if left_out.is_some() => {}
            (ON_NVIDIA, directive) => adapted += &format!("{MARKER} {directive}"),
            _ => (adapted, has_directives) = (adapted + line, true),
        }
        adapted += "\n";
    }
    match left_out {
        Some(reason) if !has_directives => Err(reason.to_owned()),
        _ => Ok(adapted),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn marked_directives_are_left_out_or_added() {
        let text = "a\n//: anywarp-only why\n//: b\n//: everywhere\n//: c\n//: on-nvidia d\n";
        assert_eq!(adapt(text).unwrap(), "a\n\n\n\n//: c\n//: d\n");
    }

    #[test]
    fn the_file_that_spins_on_an_h100_never_reaches_it() {
        assert!(adapt(include_str!("../../cases/sync/spin.ptx")).unwrap_err().contains("starves"));
    }
}
