//! The grammar that the module index and the parser of function bodies share.

mod constant;
mod declaration;
mod header;
mod lexer;
mod types;

pub use constant::Constant;
pub use declaration::{Attributes, Declaration, MAX_VARIABLE_BYTES, Opaque, Storage};
pub use header::Header;
pub use lexer::{Lexer, Mark};
pub use types::{Kind, Type};
