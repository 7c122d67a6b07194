//! Why PTX was refused.

use crate::ir::Position;
use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// Not PTX.
    Invalid,
    /// PTX that anywarp cannot run.
    Unsupported,
    /// The module has no kernel of that name.
    NotFound,
}

/// Displays as one line: kernel, position, instruction and cause, as far as they are known.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    pub kind: ErrorKind,
    /// Boxed to keep the parser's results small.
    detail: Box<Detail>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
struct Detail {
    kernel: Option<String>,
    position: Option<Position>,
    statement: String,
    cause: String,
    is_undefined: bool,
}

pub(crate) type Result<T> = std::result::Result<T, Error>;

impl Error {
    #[cold]
    pub(crate) fn new(kind: ErrorKind, cause: String) -> Self {
        Self { kind, detail: Box::new(Detail { cause, ..Detail::default() }) }
    }

    /// For a name that is declared, and that another unit could have defined.
    #[cold]
    pub(crate) fn undefined(name: &str) -> Self {
        let mut error =
            Self::new(ErrorKind::Invalid, format!("`{name}` is not defined in any unit"));
        error.detail.is_undefined = true;
        error
    }

    pub(crate) fn is_undefined(&self) -> bool {
        self.detail.is_undefined
    }

    pub fn position(&self) -> Option<Position> {
        self.detail.position
    }

    pub fn cause(&self) -> &str {
        &self.detail.cause
    }

    pub(crate) fn in_kernel(mut self, name: &str) -> Self {
        self.detail.kernel = Some(name.to_owned());
        self
    }

    /// Places the error at the statement with which `text` starts, unless it already has a place.
    #[cold]
    pub(crate) fn at(mut self, position: Position, text: &str) -> Self {
        if self.detail.position.is_none() {
            self.detail.position = Some(position);
            self.detail.statement = quote(text);
        }
        self
    }
}

/// The first statement of `text` on one line, cut short if it is long.
fn quote(text: &str) -> String {
    const LIMIT: usize = 160;
    let window: String = text.chars().take(4 * LIMIT).collect();
    let mut end = window.find(';').unwrap_or(window.len());
    // Declarations of functions and most other directives have no semicolon.
    if window.starts_with('.') || end == window.len() {
        end = end.min(window.find('\n').unwrap_or(end));
    }
    let line = window[..end].split_whitespace().collect::<Vec<_>>().join(" ");
    match line.char_indices().nth(LIMIT) {
        Some((cut, _)) => format!("{} ...", &line[..cut]),
        None => line,
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Detail { kernel, position, statement, cause, .. } = &*self.detail;
        let mut line = String::from(match self.kind {
            ErrorKind::Invalid => "invalid PTX",
            ErrorKind::Unsupported => "unsupported PTX",
            ErrorKind::NotFound => "not found",
        });
        if let Some(kernel) = kernel {
            line += &format!(" in kernel {kernel}");
        }
        if let Some(position) = position {
            line += &format!(" at line {}:{}", position.line, position.column);
        }
        if !statement.is_empty() {
            line += &format!(", `{statement}`");
        }
        line += &format!(": {cause}");
        f.write_str(&line.replace(char::is_control, "?"))
    }
}

impl std::error::Error for Error {}

macro_rules! invalid {
    ($($format:tt)*) => {
        $crate::Error::new($crate::ErrorKind::Invalid, format!($($format)*))
    };
}

macro_rules! unsupported {
    ($($format:tt)*) => {
        $crate::Error::new($crate::ErrorKind::Unsupported, format!($($format)*))
    };
}

/// Returns an `Invalid` error unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($format:tt)*) => {
        if !$condition {
            return Err($crate::error::invalid!($($format)*));
        }
    };
}

pub(crate) use {ensure, invalid, unsupported};
