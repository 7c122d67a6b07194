//! Datagrams between processes, each with its sender's user and perhaps a descriptor.

use super::ticket::Message;
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};

pub struct Letter<T> {
    /// `None` if it has the wrong length.
    pub message: Option<T>,
    pub file: Option<OwnedFd>,
    pub is_from_this_user: bool,
    pub sender: Address,
}

/// In Linux's abstract namespace.
pub struct Address(libc::sockaddr_un, libc::socklen_t);

fn text_of(name: u64) -> String {
    format!("anywarp-ipc-{name:016x}")
}

fn abstract_address(name: u64) -> io::Result<SocketAddr> {
    SocketAddr::from_abstract_name(text_of(name))
}

pub fn random<const N: usize>() -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    // SAFETY: the call fills the array. glibc has had a function for it only since 2.25.
    checked(unsafe { libc::syscall(libc::SYS_getrandom, bytes.as_mut_ptr(), N, 0) } as isize)?;
    Ok(bytes)
}

fn checked(result: isize) -> io::Result<usize> {
    usize::try_from(result).map_err(|_| io::Error::last_os_error())
}

/// A socket with a name that nothing has had.
pub fn open() -> io::Result<(UnixDatagram, u64)> {
    // Small numbers mean other things in an event's memory.
    let name = u64::from_le_bytes(random()?) | 1 << 63;
    let (socket, on) = (UnixDatagram::bind_addr(&abstract_address(name)?)?, 1i32);
    let (file, value) = (socket.as_raw_fd(), (&raw const on).cast());
    // SAFETY: the call reads the number.
    checked(unsafe { libc::setsockopt(file, libc::SOL_SOCKET, libc::SO_PASSCRED, value, 4) } as _)?;
    Ok((socket, name))
}

pub fn connect(socket: &UnixDatagram, name: u64) -> io::Result<()> {
    socket.connect_addr(&abstract_address(name)?)
}

/// Whether the process with this socket has ended. It need not be running to count as there.
pub fn is_gone(name: u64) -> bool {
    let outcome = UnixDatagram::unbound().and_then(|socket| connect(&socket, name));
    outcome.is_err_and(|error| error.kind() == io::ErrorKind::ConnectionRefused)
}

/// # Safety
/// The header is used only while the arguments live.
unsafe fn header(
    data: &mut libc::iovec,
    control: &mut [u64],
    address: &mut Address,
) -> libc::msghdr {
    // SAFETY: the structure is plain data.
    let mut header: libc::msghdr = unsafe { std::mem::zeroed() };
    (header.msg_name, header.msg_namelen) = ((&raw mut address.0).cast(), address.1);
    (header.msg_iov, header.msg_iovlen) = (data, 1);
    (header.msg_control, header.msg_controllen) =
        (control.as_mut_ptr().cast(), size_of_val(control));
    header
}

fn data_of<T: Message>(message: &mut T) -> libc::iovec {
    libc::iovec { iov_base: message.bytes().as_mut_ptr().cast(), iov_len: size_of::<T>() }
}

/// It never waits, so no client holds up another.
pub fn reply(
    socket: BorrowedFd,
    mut to: Address,
    mut message: impl Message,
    file: Option<OwnedFd>,
) -> io::Result<()> {
    let (mut data, mut control) = (data_of(&mut message), [0; 3]);
    // SAFETY: `control` has the room for one descriptor, and all that the header names is alive.
    unsafe {
        let header = header(&mut data, &mut control[..if file.is_some() { 3 } else { 0 }], &mut to);
        if let Some(file) = &file {
            let part = libc::CMSG_FIRSTHDR(&header);
            ((*part).cmsg_level, (*part).cmsg_type) = (libc::SOL_SOCKET, libc::SCM_RIGHTS);
            (*part).cmsg_len = libc::CMSG_LEN(4) as _;
            libc::CMSG_DATA(part).cast::<i32>().write(file.as_raw_fd());
        }
        checked(libc::sendmsg(socket.as_raw_fd(), &header, libc::MSG_DONTWAIT | libc::MSG_NOSIGNAL))
            .map(drop)
    }
}

pub fn receive<T: Message>(socket: BorrowedFd) -> io::Result<Letter<T>> {
    let (mut message, mut control, mut file, mut is_from_this_user) =
        (T::default(), [0; 8], None, false);
    // SAFETY: all that the header names is alive, and the descriptors that come have no other owner.
    unsafe {
        let mut sender = Address(std::mem::zeroed(), size_of::<libc::sockaddr_un>() as _);
        let mut data = data_of(&mut message);
        let mut header = header(&mut data, &mut control, &mut sender);
        let flags = libc::MSG_CMSG_CLOEXEC | libc::MSG_TRUNC;
        let length = checked(libc::recvmsg(socket.as_raw_fd(), &mut header, flags))?;
        let mut part = libc::CMSG_FIRSTHDR(&header);
        while !part.is_null() {
            let (data, bytes) =
                (libc::CMSG_DATA(part), (*part).cmsg_len - libc::CMSG_LEN(0) as usize);
            if (*part).cmsg_type == libc::SCM_CREDENTIALS {
                is_from_this_user = (*data.cast::<libc::ucred>()).uid == libc::getuid();
            } else if (*part).cmsg_type == libc::SCM_RIGHTS {
                for &number in std::slice::from_raw_parts(data.cast::<i32>(), bytes / 4) {
                    file = Some(OwnedFd::from_raw_fd(number));
                }
            }
            part = libc::CMSG_NXTHDR(&header, part);
        }
        sender.1 = header.msg_namelen;
        Ok(Letter {
            message: (length == size_of::<T>()).then_some(message),
            file,
            is_from_this_user,
            sender,
        })
    }
}
