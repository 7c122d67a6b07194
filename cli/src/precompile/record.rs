//! Reads what `anywarp run --record` wrote, also after an editor, `cat` or a crash has been at it.

use anyhow::{Context, Result, ensure};
use anywarp_runtime::module::record::{FORMAT, Launched};
use std::{collections::HashSet, fs, path::Path};

/// How we begin each launch. No string in JSON can hold this.
const OPENING: &str = r#"{"format":"#;

/// Each launch once, in the file's order.
pub fn read(path: &Path) -> Result<Vec<Launched>> {
    let bytes = fs::read(path).with_context(|| path.display().to_string())?;
    // A byte order mark decides.
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    let (mut launches, mut seen) = (Vec::new(), HashSet::new());
    for (number, line) in (1..).zip(text.lines().flat_map(|line| line.split('\r'))) {
        let place = || format!("{}:{number}", path.display());
        for piece in pieces(line) {
            match parse(piece).with_context(place)? {
                Some(launched) => {
                    launches.extend(seen.insert(launched.clone()).then_some(launched))
                }
                None => eprintln!("{}: the line is cut short, and is left out", place()),
            }
        }
    }
    if launches.is_empty() {
        eprintln!("{}: it records no launch", path.display());
    }
    Ok(launches)
}

/// A line has several where something was added to a file that did not end its last line.
fn pieces(line: &str) -> impl Iterator<Item = &str> {
    let ends = line.match_indices(OPENING).map(|(at, _)| at).chain([line.len()]);
    let pieces = ends.scan(0, |start, end| Some(&line[std::mem::replace(start, end)..end]));
    // A crash can leave zeros or half a character, and `cat` a byte order mark.
    let is_padding = |c: char| c.is_whitespace() || "\0\u{fffd}\u{feff}".contains(c);
    pieces.map(move |piece| piece.trim_matches(is_padding)).filter(|piece| !piece.is_empty())
}

/// `None` if it is cut short.
fn parse(text: &str) -> Result<Option<Launched>> {
    let value: serde_json::Value = match serde_json::from_str(text) {
        Err(error) if error.is_eof() && text.starts_with('{') => return Ok(None),
        value => value.context("this is no line of `anywarp run --record`")?,
    };
    let format = value.get("format").context("this is no line of `anywarp run --record`")?;
    ensure!(*format == FORMAT, "its format is {format}, and this anywarp reads only {FORMAT}");
    let launched: Launched = serde_json::from_value(value)?;
    ensure!(!launched.block.contains(&0), "its block is empty");
    Ok(Some(launched))
}
