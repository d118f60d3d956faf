//! Reads the kernel's records from `/dev/kmsg`, in the format of Linux's `Documentation/ABI/testing/dev-kmsg`.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, ErrorKind, Read},
    path::Path,
    time::Duration,
};

use rustix::fs::{Mode, OFlags};
use tokio::net::unix::pipe::Receiver;

/// The device refuses a read into a buffer that is smaller than the next record, which is never longer than this.
const MAX_RECORD_BYTES: usize = 8192;
/// A priority holds the facility in all but its last three bits, and facility 0 is the kernel's.
const FIRST_USER_PRIORITY: u32 = 8;

pub struct Record<'a> {
    /// Counts the records since the boot.
    pub sequence: u64,
    pub since_boot: Duration,
    pub text: &'a str,
}

impl<'a> Record<'a> {
    /// `None` for a line of details, and for a record that a program wrote.
    pub fn parse(line: &'a str) -> Option<Self> {
        let (prefix, text) = line.split_once(';')?;
        let mut fields = prefix.split(',');
        fields.next()?.parse().ok().filter(|priority: &u32| *priority < FIRST_USER_PRIORITY)?;
        let (sequence, micros) = (fields.next()?.parse().ok()?, fields.next()?.parse().ok()?);
        Some(Self { sequence, since_boot: Duration::from_micros(micros), text: text.trim_end() })
    }
}

/// Starts at the oldest record that the kernel still has.
pub(super) struct LogReader {
    file: BufReader<File>,
    /// Signals new records, as a pipe does. A regular file has no such signal.
    readiness: Option<Receiver>,
    line: Vec<u8>,
}

impl LogReader {
    pub(super) fn open(path: &Path) -> io::Result<Self> {
        let file =
            rustix::fs::open(path, OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC, Mode::empty())?;
        let readiness = Receiver::from_owned_fd_unchecked(file.try_clone()?).ok();
        Ok(Self {
            file: BufReader::with_capacity(MAX_RECORD_BYTES, file.into()),
            readiness,
            line: Vec::new(),
        })
    }

    /// Returns once the log signals a record that came after the last return.
    pub(super) async fn await_record(&self) {
        match &self.readiness {
            // Tokio clears the signal when it is told that a read would block.
            Some(readiness) if readiness.readable().await.is_ok() => {
                _ = readiness.try_io(|| Err::<(), _>(ErrorKind::WouldBlock.into()));
            }
            _ => std::future::pending().await,
        }
    }

    /// Visits the records among the next `lines`, and returns whether the log has no more for now.
    pub(super) fn read(&mut self, lines: usize, mut visit: impl FnMut(&Record<'_>)) -> io::Result<bool> {
        for _ in 0..lines {
            let room = MAX_RECORD_BYTES - self.line.len();
            match (&mut self.file).take(room as u64).read_until(b'\n', &mut self.line) {
                // The kernel has overwritten records that were not read yet, and goes on with the next that it has.
                Err(error) if error.kind() == ErrorKind::BrokenPipe => {}
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(true),
                Err(error) => return Err(error),
                Ok(read) if read < room && !self.line.ends_with(b"\n") => return Ok(true),
                Ok(_) => {
                    Record::parse(&String::from_utf8_lossy(&self.line)).iter().for_each(&mut visit);
                    self.line.clear();
                }
            }
        }
        Ok(false)
    }
}
