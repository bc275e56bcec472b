//! Processes held by a pidfd, which unlike a process ID never comes to mean another process.

use std::{
    fs::{self, File},
    io::{self, Read, Write},
    os::{
        fd::{AsRawFd, OwnedFd},
        unix::{fs::MetadataExt, net::UnixStream},
    },
    path::PathBuf,
};

use anyhow::{Context, ensure};
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};

use crate::sys;

pub struct Process {
    pub pidfd: OwnedFd,
    pub pid: i32,
}

pub const NO_PROCESS: &str = "the descriptor is neither a Unix socket nor a pidfd";
const ENDED: &str = "the process has ended";

fn pid_of(pidfd: &OwnedFd) -> anyhow::Result<i32> {
    let info = fs::read_to_string(format!("/proc/self/fdinfo/{}", pidfd.as_raw_fd()))?;
    let pid = info
        .lines()
        .find_map(|line| line.strip_prefix("Pid:")?.trim().parse().ok());
    let pid = pid.context(NO_PROCESS)?;
    ensure!(pid > 0, ENDED);
    Ok(pid)
}

impl Process {
    pub fn open(pid: i32) -> anyhow::Result<Self> {
        let pidfd = Pid::from_raw(pid.max(0)).map(|pid| pidfd_open(pid, PidfdFlags::empty()));
        let absent = || format!("there is no process {pid}");
        let pidfd = pidfd.with_context(absent)?.with_context(absent)?;
        Ok(Self { pidfd, pid })
    }

    pub fn of_pidfd(pidfd: OwnedFd) -> anyhow::Result<Self> {
        let pid = pid_of(&pidfd)?;
        Ok(Self { pidfd, pid })
    }

    /// The process that made the other end of a connected Unix socket.
    pub fn of_peer(socket: &File) -> anyhow::Result<Self> {
        let pid = sys::socket::peer_pid(socket).unwrap_or(0);
        // A listening socket would name its own process as the peer, so it is ruled out.
        let is_connected = UnixStream::from(OwnedFd::from(socket.try_clone()?))
            .peer_addr()
            .is_ok();
        ensure!(
            pid > 0 && is_connected,
            "the descriptor is not a connected Unix socket"
        );
        match sys::socket::peer_pidfd(socket) {
            Err(error) if error.raw_os_error() == Some(libc::ENOPROTOOPT) => {}
            pidfd => return Self::of_pidfd(pidfd.context(ENDED)?),
        }
        // Before Linux 6.5 there is only the number. Whoever has it now must hold the other end.
        let process = Self::open(pid).context(ENDED)?;
        let other_end = peer_inode(socket).context("cannot find the socket's other end")?;
        let other_end = PathBuf::from(format!("socket:[{other_end}]"));
        let holds_it = process.read("fd", |directory| {
            let mut links = fs::read_dir(directory)?.flatten();
            Ok(links.any(|link| fs::read_link(link.path()).is_ok_and(|file| file == other_end)))
        })?;
        ensure!(
            holds_it,
            "the process that connected has let go of the socket"
        );
        Ok(process)
    }

    /// Reads one of the process's files in /proc, and then checks that the process still lives, so
    /// that its ID cannot have passed to another.
    pub fn read<T>(
        &self,
        name: &str,
        read: impl FnOnce(PathBuf) -> io::Result<T>,
    ) -> anyhow::Result<T> {
        let result = read(format!("/proc/{}/{name}", self.pid).into());
        pid_of(&self.pidfd)?;
        result.with_context(|| format!("cannot read the {name} of process {}", self.pid))
    }

    /// The user who may inspect the process: its own, or root if it is not dumpable.
    pub fn owner(&self) -> anyhow::Result<u32> {
        self.read("exe", |link| Ok(link.symlink_metadata()?.uid()))
    }

    /// A copy of one of its descriptors.
    pub fn descriptor(&self, number: i32) -> anyhow::Result<File> {
        let copy = pidfd_getfd(&self.pidfd, number, PidfdGetfdFlags::empty());
        Ok(copy
            .with_context(|| format!("cannot use descriptor {number}"))?
            .into())
    }
}

/// See sock_diag(7).
fn peer_inode(socket: &File) -> io::Result<u32> {
    const SOCK_DIAG_BY_FAMILY: u16 = 20;
    const UDIAG_SHOW_PEER: u32 = 4;
    const UNIX_DIAG_PEER: u16 = 2;
    const ANY: u32 = u32::MAX;
    let halves = |first: u16, second: u16| bytemuck::cast::<_, u32>([first, second]);
    let header = [
        40,
        halves(SOCK_DIAG_BY_FAMILY, libc::NLM_F_REQUEST as u16),
        0,
        0,
    ];
    let family = u32::from_ne_bytes([libc::AF_UNIX as u8, 0, 0, 0]);
    let inode = socket.metadata()?.ino() as u32;
    let request = [
        &header[..],
        &[family, ANY, inode, UDIAG_SHOW_PEER, ANY, ANY],
    ]
    .concat();
    let mut kernel = sys::socket::netlink(libc::NETLINK_SOCK_DIAG)?;
    kernel.write_all(bytemuck::cast_slice(&request))?;
    let mut answer = [0u32; 32];
    let length = kernel.read(bytemuck::cast_slice_mut(&mut answer))?;
    // The header and the socket's description, of four words each, precede the attribute.
    match answer[8..] {
        [attribute, peer, ..] if length >= 40 && attribute == halves(8, UNIX_DIAG_PEER) => Ok(peer),
        _ => Err(io::Error::other(
            "it is closed or in another network namespace, or the unix_diag module is missing",
        )),
    }
}

#[cfg(test)]
mod tests {
    use std::{
        os::unix::net::{UnixDatagram, UnixListener},
        process::Command,
    };

    use super::*;

    #[test]
    fn an_ended_process_is_never_read() {
        let mut child = Command::new("sleep").arg("600").spawn().unwrap();
        let process = Process::open(child.id() as i32).unwrap();
        let owner = process.owner();
        let raced = process.read("stat", |_| child.kill().and_then(|()| child.wait()));
        assert_eq!(owner.unwrap(), rustix::process::geteuid().as_raw());
        assert_eq!(raced.unwrap_err().to_string(), ENDED);
    }

    #[test]
    fn only_a_connected_socket_has_a_peer() {
        let directory = tempfile::tempdir().unwrap();
        let listener = UnixListener::bind(directory.path().join("socket")).unwrap();
        for lonely in [
            OwnedFd::from(listener),
            UnixDatagram::unbound().unwrap().into(),
        ] {
            let error = Process::of_peer(&lonely.into()).err().unwrap();
            assert!(error.to_string().contains("not a connected"), "{error}");
        }
        let (ours, _theirs) = UnixStream::pair().unwrap();
        assert_eq!(
            sys::socket::peer_pid(&ours).unwrap(),
            std::process::id() as i32
        );
    }
}
