//! Memory, pools and events that several processes use.
//!
//! A handle is a [`Ticket`], which names an object and the socket of the process that has it. To
//! open one, a process sends it there, and gets back the descriptor of a file to map. The socket
//! and its thread exist from the first export on. Neither it nor the files have a name in any file
//! system, so they go with the process however that ends.

mod board;
mod client;
mod memory;
mod pool;
mod record;
mod server;
mod socket;
mod ticket;

pub(crate) use board::SharedEvent;
pub use memory::{close_memory, is_exportable, memory_ticket, open_memory};
pub use pool::{export_pointer, export_pool, import_pointer, import_pool};
pub(crate) use record::Record;
pub use ticket::Ticket;
