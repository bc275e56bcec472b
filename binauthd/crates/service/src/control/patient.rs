//! A connection that waits for binauthd as long as it takes, and says so.

use std::{
    io::{self, ErrorKind, Read, Write},
    net::Shutdown,
    os::unix::net::UnixStream,
    path::Path,
    sync::Once,
    time::Duration,
};

const SILENCE: Duration = Duration::from_secs(2);

pub(super) struct PatientStream {
    socket: &'static Path,
    stream: UnixStream,
}

impl PatientStream {
    pub(super) fn connect(socket: &'static Path) -> io::Result<Self> {
        let stream = UnixStream::connect(socket)?;
        stream.set_read_timeout(Some(SILENCE))?;
        stream.set_write_timeout(Some(SILENCE))?;
        Ok(Self { socket, stream })
    }

    fn retry<T>(
        &mut self,
        mut attempt: impl FnMut(&mut UnixStream) -> io::Result<T>,
    ) -> io::Result<T> {
        static NOTICE: Once = Once::new();
        loop {
            match attempt(&mut self.stream) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                result => return result,
            }
            if !NOTICE.is_completed() && self.is_daemon_frozen() {
                NOTICE.call_once(|| {
                    let _ = writeln!(
                        io::stderr(),
                        "binauth: waiting for binauthd, which does not answer. The kernel keeps its last policy \
                         meanwhile. `systemctl restart binauthd` ends the wait."
                    );
                });
            }
        }
    }

    /// A daemon that is only busy still turns down an empty request at once.
    fn is_daemon_frozen(&self) -> bool {
        let answer = Self::connect(self.socket).and_then(|mut probe| {
            probe.stream.shutdown(Shutdown::Write)?;
            probe.stream.read_to_end(&mut Vec::new())
        });
        answer.is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
    }
}

impl Read for PatientStream {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.retry(|stream| stream.read(buffer))
    }
}

impl Write for PatientStream {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.retry(|stream| stream.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.stream.flush()
    }
}
