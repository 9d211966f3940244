//! Who is at the other end of a Unix socket.

use std::os::fd::{AsFd, AsRawFd};

/// Whether the peer runs as the same user as this process.
pub fn is_peer_own_user(socket: impl AsFd) -> bool {
    peer_uid(socket) == Some(crate::own_uid())
}

#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
fn peer_uid(socket: impl AsFd) -> Option<u32> {
    // rustix refuses the process id 0, which a peer in another PID namespace has.
    let mut peer = libc::ucred { pid: 0, uid: 0, gid: 0 };
    let mut length = size_of::<libc::ucred>() as libc::socklen_t;
    let (fd, buffer) = (socket.as_fd().as_raw_fd(), (&raw mut peer).cast());
    // SAFETY: the descriptor is open, and `length` is the size of the buffer.
    let status =
        unsafe { libc::getsockopt(fd, libc::SOL_SOCKET, libc::SO_PEERCRED, buffer, &mut length) };
    (status == 0).then_some(peer.uid)
}

/// tokio's `peer_cred` also asks macOS for the peer's process, which fails once the peer has
/// closed the socket. A hook may do that as soon as its request is sent.
#[cfg(not(target_os = "linux"))]
#[allow(unsafe_code)]
fn peer_uid(socket: impl AsFd) -> Option<u32> {
    let (mut uid, mut gid) = (0, 0);
    // SAFETY: the descriptor is open, and both pointers are to variables of the right type.
    let status = unsafe { libc::getpeereid(socket.as_fd().as_raw_fd(), &mut uid, &mut gid) };
    (status == 0).then_some(uid)
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_peer_that_has_closed_its_socket_is_still_known() {
        let (ours, theirs) = std::os::unix::net::UnixStream::pair().unwrap();
        drop(theirs);
        assert!(super::is_peer_own_user(&ours));
    }
}
