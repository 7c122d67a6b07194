//! Prints kernels' records through C's streams, so that they interleave with the program's output.

use super::{Piece, Value};
use crate::{FailedAssertion, Record};
use std::ffi::CStr;

unsafe extern "C" {
    static stdout: *mut libc::FILE;
    static stderr: *mut libc::FILE;
}

pub fn write(records: Vec<Record>) {
    if records.is_empty() {
        return;
    }
    // SAFETY: C's standard streams are always there, and each text is valid for its length.
    unsafe {
        for record in records {
            let (text, stream) = match record {
                Record::Print(pieces) => (format(&pieces), stdout),
                Record::Assert(assertion) => (describe(&assertion).into_bytes(), stderr),
            };
            libc::fwrite(text.as_ptr().cast(), 1, text.len(), stream);
        }
        libc::fflush(stdout);
    }
}

fn describe(assertion: &FailedAssertion) -> String {
    let FailedAssertion { block: [bx, by, bz], thread: [x, y, z], message, file, line, function } =
        assertion;
    format!(
        "{file}:{line}: {function}: block: [{bx},{by},{bz}], thread: [{x},{y},{z}] \
         Assertion `{message}` failed.\n"
    )
}

fn format(pieces: &[Piece]) -> Vec<u8> {
    let mut text = Vec::new();
    for piece in pieces {
        match piece {
            Piece::Text(bytes) => text.extend(bytes),
            Piece::Conversion(specification, value) => {
                let (start, length) = (text.len(), convert(&mut [], specification, value));
                text.resize(start + length + 1, 0);
                convert(&mut text[start..], specification, value);
                text.pop();
            }
        }
    }
    text
}

/// Returns the length of the whole result, however much of it fits.
fn convert(buffer: &mut [u8], specification: &CStr, value: &Value) -> usize {
    let (to, room, format) = (buffer.as_mut_ptr().cast(), buffer.len(), specification.as_ptr());
    // SAFETY: a piece's specification has one conversion, and it takes the value's type.
    let length = unsafe {
        match value {
            Value::Int(number) => libc::snprintf(to, room, format, *number),
            Value::Long(number) => libc::snprintf(to, room, format, *number),
            Value::Double(number) => libc::snprintf(to, room, format, *number),
            Value::Text(text) => libc::snprintf(to, room, format, text.as_ptr()),
        }
    };
    length.max(0) as usize
}

#[cfg(test)]
mod tests {
    use super::*;

    fn print(format_text: &str, arguments: &[&[u8]]) -> (String, i32) {
        let mut block = Vec::new();
        for argument in arguments {
            block.resize(block.len().next_multiple_of(argument.len()), 0xee);
            block.extend(*argument);
        }
        // SAFETY: each test passes what its format asks for.
        let (pieces, count) =
            unsafe { crate::printf::capture(format_text.as_bytes(), block.as_ptr()) };
        (String::from_utf8(format(&pieces)).unwrap(), count)
    }

    #[test]
    fn arguments_are_aligned_to_their_size() {
        let text = c"warp".as_ptr() as u64;
        let arguments: [&[u8]; 6] = [
            &(-7i32).to_le_bytes(),
            &2.5f64.to_le_bytes(),
            &65i32.to_le_bytes(),
            &text.to_le_bytes(),
            &0x1ffi32.to_le_bytes(),
            &u64::MAX.to_le_bytes(),
        ];
        let expected = "-0007|+2.50|A|  war|ff|18446744073709551615|100%\n";
        assert_eq!(print("%05d|%+.2f|%c|%5.3s|%hhx|%zu|100%%\n", &arguments), (expected.into(), 6));
    }

    #[test]
    fn stars_take_arguments() {
        let (width, precision) = ((-6i32).to_le_bytes(), (-1i32).to_le_bytes());
        let arguments: [&[u8]; 3] = [&width, &precision, &0.5f64.to_le_bytes()];
        assert_eq!(print("[%*.*g]", &arguments), ("[0.5   ]".into(), 3));
    }

    #[test]
    fn odd_formats_do_no_harm() {
        assert_eq!(print("%n %1$d %y %", &[]), ("%n %1$d %y %".into(), 0));
        assert_eq!(print("%s", &[&[0; 8]]), ("(null)".into(), 1));
        assert_eq!(print("%Lf", &[&1f64.to_le_bytes()]), ("1.000000".into(), 1));
    }
}
