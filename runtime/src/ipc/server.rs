//! This process's socket, and the thread that answers on it.

use super::socket::{self, Letter};
use super::ticket::{Reply, Ticket, Topic, Verdict};
use super::{board, memory, pool};
use crate::{Error, Result, Status, log};
use anywarp_device::{Descriptor, cpu};
use parking_lot::Mutex;
use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::sync::OnceLock;

static SERVER: OnceLock<Server> = OnceLock::new();

pub struct Server {
    pub name: u64,
    key: [u8; 32],
    socket: Descriptor,
}

/// `None` if the object has gone.
pub type Offer = Option<(Reply, Option<OwnedFd>)>;

pub fn failure(action: &str, cause: io::Error) -> Error {
    Error::new(Status::OperatingSystem, format!("cannot {action}: {cause}"))
}

pub fn is_own(name: u64) -> bool {
    SERVER.get().is_some_and(|it| it.name == name)
}

/// A forked child that kept the socket would make its parent seem to be alive.
extern "C" fn leave_to_parent() {
    if let Some(Ok(socket)) = SERVER.get().map(|it| it.socket.get()) {
        // SAFETY: the child has no thread that uses it, and a `Descriptor` notices that it is closed.
        unsafe { libc::close(socket.as_raw_fd()) };
    }
}

impl Server {
    /// Starts it if need be.
    pub fn get() -> Result<&'static Self> {
        static STARTING: Mutex<()> = Mutex::new(());
        let start = || {
            let _turn = STARTING.lock();
            if SERVER.get().is_none() {
                let (socket, name) = socket::open()?;
                let server =
                    Self { name, key: socket::random()?, socket: Descriptor::new(socket)? };
                cpu::spawn("anywarp-ipc", || SERVER.wait().serve())?;
                SERVER.get_or_init(|| server);
                // SAFETY: the handler takes no lock, and the library is never unloaded.
                unsafe { libc::pthread_atfork(None, None, Some(leave_to_parent)) };
            }
            SERVER.wait().socket.get().map(|_| SERVER.wait())
        };
        start().map_err(|cause| failure("listen to other processes", cause))
    }

    pub fn ticket(&self, topic: Topic, id: usize, address: u64) -> Ticket {
        Ticket::new(&self.key, self.name, topic, id as u64, address)
    }

    fn serve(&self) {
        while let Ok(socket) = self.socket.get() {
            let Ok(letter) = socket::receive(socket.as_fd()) else { continue };
            let (reply, file) = self.answer(&letter).unwrap_or_else(|verdict| {
                (Reply { verdict: verdict as u64, ..Reply::default() }, None)
            });
            // The client may have ended, and the program may have closed the socket meanwhile.
            _ = self
                .socket
                .get()
                .and_then(|it| socket::reply(it.as_fd(), letter.sender, reply, file));
        }
    }

    fn answer(
        &self,
        letter: &Letter<Ticket>,
    ) -> std::result::Result<(Reply, Option<OwnedFd>), Verdict> {
        if !letter.is_from_this_user {
            return Err(Verdict::Stranger);
        }
        let ticket = letter.message.ok_or(Verdict::Forged)?;
        let offer = match ticket.verified_topic(&self.key).ok_or(Verdict::Forged)? {
            Topic::Memory | Topic::Pointer => memory::offer(&ticket),
            Topic::Event => board::offer(&ticket),
            Topic::Pool => pool::offer(&ticket),
        };
        let offer = offer.map_err(|error| {
            log::error(format_args!("another process cannot open a handle: {error}"));
            Verdict::Failed
        });
        let (reply, file) = offer?.ok_or(Verdict::Stale)?;
        Ok((Reply { verdict: Verdict::Granted as u64, ..reply }, file))
    }
}
