//! Asks an exporter for what a ticket names.

use super::server::{self, failure};
use super::socket::{self, Letter};
use super::ticket::{Message, Reply, Ticket, Topic, Verdict};
use crate::{Result, fail};
use anywarp_device::Exported;
use std::io::{self, ErrorKind::*};
use std::os::fd::{AsFd, OwnedFd};
use std::time::{Duration, Instant};

/// How often a wait looks whether the other process is still there.
pub const CHECKS: Duration = Duration::from_millis(100);

/// How long an exporter may be stopped.
const PATIENCE: Duration = Duration::from_secs(30);

fn exchange(mut ticket: Ticket) -> io::Result<Letter<Reply>> {
    let ((socket, _), start) = (socket::open()?, Instant::now());
    socket::connect(&socket, ticket.exporter)?;
    socket.set_write_timeout(Some(CHECKS))?;
    socket.set_read_timeout(Some(CHECKS))?;
    let mut is_sent = false;
    while start.elapsed() < PATIENCE {
        let sending = if is_sent { Ok(()) } else { socket.send(ticket.bytes()).map(drop) };
        is_sent = sending.is_ok();
        match sending.and_then(|()| socket::receive(socket.as_fd())) {
            Err(error) if matches!(error.kind(), WouldBlock | Interrupted) => {
                if socket::is_gone(ticket.exporter) {
                    return Err(ConnectionRefused.into());
                }
            }
            outcome => return outcome,
        }
    }
    Err(TimedOut.into())
}

pub fn ask(ticket: &Ticket, topic: Topic) -> Result<(Reply, Option<OwnedFd>)> {
    ticket.expect(topic)?;
    let process = ticket.process;
    if matches!(topic, Topic::Memory | Topic::Event) && server::is_own(ticket.exporter) {
        fail!(InvalidContext, "a process cannot open its own handle");
    }
    let letter = match exchange(*ticket) {
        Ok(letter) => letter,
        Err(error) if matches!(error.kind(), ConnectionRefused | ConnectionReset) => fail!(
            InvalidHandle,
            "the handle's process, {process}, has ended or is in another network namespace"
        ),
        Err(error) if error.kind() == TimedOut => {
            fail!(Timeout, "the handle's process, {process}, has not answered for {PATIENCE:?}")
        }
        Err(cause) => return Err(failure("reach the handle's process", cause)),
    };
    let reply = letter.message.unwrap_or_default();
    let is = |verdict: Verdict| reply.verdict == verdict as u64;
    if !letter.is_from_this_user || is(Verdict::Stranger) {
        fail!(NotPermitted, "the handle's process, {process}, is another user's");
    } else if is(Verdict::Stale) {
        fail!(InvalidHandle, "the handle is stale: process {process} has freed what it names");
    } else if is(Verdict::Failed) {
        fail!(MapFailed, "process {process} could not export what the handle names");
    } else if !is(Verdict::Granted) {
        fail!(InvalidValue, "the handle has been altered: its process did not make it");
    }
    Ok((reply, letter.file))
}

/// For what lies in a file.
pub fn fetch(ticket: &Ticket, topic: Topic) -> Result<(Reply, Exported)> {
    let (reply, Some(file)) = ask(ticket, topic)? else {
        fail!(OperatingSystem, "the process has no file descriptor left to open the handle with");
    };
    Ok((reply, Exported { file, offset: reply.offset }))
}
