//! Takes a kernel's `printf` call apart, so that the host can format it later.

pub(crate) mod output;

use std::ffi::{CStr, CString, c_char};

#[derive(Clone, Debug, PartialEq)]
pub enum Piece {
    Text(Vec<u8>),
    /// A single conversion for C's `printf`, with no `*`, and a value of the type that it takes.
    Conversion(CString, Value),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Int(i32),
    Long(i64),
    Double(f64),
    Text(CString),
}

impl Piece {
    /// Roughly the memory that it takes.
    pub(crate) fn footprint(&self) -> usize {
        2 * size_of::<Self>()
            + match self {
                Self::Text(text) => text.len(),
                Self::Conversion(_, Value::Text(text)) => text.count_bytes(),
                Self::Conversion(..) => 0,
            }
    }
}

/// A kernel's variadic arguments: each lies at the next multiple of its size.
struct Arguments {
    start: *const u8,
    offset: usize,
    count: i32,
    /// Instead they follow each other without padding, and strings stand in place of their address.
    packed: bool,
}

impl Arguments {
    /// # Safety
    /// The next argument exists and is a `T`, or there is no argument block at all.
    unsafe fn next<T: Default>(&mut self) -> T {
        let offset = self.offset.next_multiple_of(if self.packed { 1 } else { size_of::<T>() });
        self.offset = offset + size_of::<T>();
        self.count += 1;
        if self.start.is_null() {
            return T::default();
        }
        // SAFETY: the caller vouches for the argument.
        unsafe { self.start.add(offset).cast::<T>().read_unaligned() }
    }
}

/// Returns the call's pieces, with strings copied, and the number of arguments that it used.
///
/// # Safety
/// `arguments` holds what `format` asks for, and its strings are null or readable by the host.
pub unsafe fn capture(format: &[u8], arguments: *const u8) -> (Vec<Piece>, i32) {
    // SAFETY: the caller vouches for the arguments.
    unsafe { split(format, Arguments { start: arguments, offset: 0, count: 0, packed: false }) }
}

/// The pieces of a call that a GPU has packed, as `anywarp_contract::gpu::RecordKind::Print` says.
pub fn unpack(format: &[u8], packed: &[u8]) -> Vec<Piece> {
    let mut padded = packed.to_vec();
    padded.resize(packed.len() + 4 * format.len() + 1, 0);
    // SAFETY: no format consumes more zeros than four for each of its bytes.
    unsafe {
        split(format, Arguments { start: padded.as_ptr(), offset: 0, count: 0, packed: true })
    }
    .0
}

/// # Safety
/// As for [`capture`].
unsafe fn split(format: &[u8], mut arguments: Arguments) -> (Vec<Piece>, i32) {
    let mut pieces = Vec::new();
    let mut rest = format;
    while !rest.is_empty() {
        let length = if rest[0] == b'%' {
            let modifiers = rest[1..].iter().take_while(|c| b"-+ #0123456789.*hlLjzt".contains(c));
            (modifiers.count() + 2).min(rest.len())
        } else {
            rest.iter().take_while(|&&c| c != b'%').count()
        };
        let (text, tail) = rest.split_at(length);
        rest = tail;
        pieces.push(match text {
            b"%%" => Piece::Text(b"%".to_vec()),
            [b'%', modifiers @ .., kind] if b"diouxXcpsfFeEgGaA".contains(kind) => {
                // SAFETY: the caller vouches for the arguments.
                unsafe { conversion(modifiers, *kind, &mut arguments) }
            }
            _ => Piece::Text(text.to_vec()),
        });
    }
    (pieces, arguments.count)
}

/// # Safety
/// As for [`capture`].
unsafe fn conversion(modifiers: &[u8], kind: u8, arguments: &mut Arguments) -> Piece {
    let mut specification = vec![b'%'];
    for &modifier in modifiers {
        if modifier == b'*' {
            // SAFETY: a star takes an int.
            let number: i32 = unsafe { arguments.next() };
            if number < 0 && specification.ends_with(b".") {
                // C treats a negative precision as none.
                specification.pop();
            } else {
                specification.extend(number.to_string().bytes());
            }
        } else if !modifier.is_ascii_alphabetic() {
            specification.push(modifier);
        }
    }
    // SAFETY: each arm reads the type that its conversion takes.
    let value = unsafe {
        match kind {
            b's' if arguments.packed => {
                let text = CStr::from_ptr(arguments.start.add(arguments.offset).cast());
                arguments.offset += text.count_bytes() + 1;
                Value::Text(text.into())
            }
            b's' => Value::Text(match arguments.next::<usize>() {
                0 => c"(null)".into(),
                address => CStr::from_ptr(address as *const c_char).into(),
            }),
            b'p' => Value::Long(arguments.next()),
            b'c' => Value::Int(arguments.next()),
            _ if !b"diouxX".contains(&kind) => Value::Double(arguments.next()),
            _ if modifiers.iter().any(|c| b"lLjzt".contains(c)) => {
                specification.extend(b"ll");
                Value::Long(arguments.next())
            }
            _ => {
                specification.extend(modifiers.iter().filter(|&&c| c == b'h').take(2));
                Value::Int(arguments.next())
            }
        }
    };
    specification.push(kind);
    Piece::Conversion(CString::new(specification).expect("no modifier is a NUL"), value)
}
