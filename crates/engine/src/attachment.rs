//! Holding a run back to the pace of the `keirin run` that reads its output.
//!
//! The server and the writer of the output may be two processes that restart at different times, so they speak through
//! files. A job's lease says until when someone is attached to it, and a stream's mark says how far they have read.
//! Once the lease runs out, nothing waits any more.

use std::{
    collections::{HashMap, VecDeque},
    fs, io,
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use keirin_model::JobId;
use rustix::time::{ClockId, clock_gettime};

/// The time that a submitter has to attach, counted from the start of its job's first run.
const FIRST_LEASE: Duration = Duration::from_secs(10);
/// How long it is remembered that a job has had that time.
const FIRST_LEASE_MEMORY: Duration = Duration::from_secs(3600);

/// A stream that is no longer has no mark: it is read in one go with others, and nothing waits for it.
pub const SHORT_OUTPUT: u64 = 4 << 10;

/// The leases of the jobs whose output is in one folder.
pub struct Attachments<'a>(pub &'a Path);

impl Attachments<'_> {
    /// Longer than a command waits for a server that has gone.
    pub const LONGEST_LEASE: Duration = Duration::from_secs(120);

    fn lease(&self, job: impl AsRef<Path>) -> PathBuf {
        self.0.join("attached").join(job)
    }

    /// Has the job count as attached for so long from now, and no longer.
    pub fn renew(&self, job: JobId, length: Duration) -> io::Result<()> {
        // It is there already, or else the home has gone and must not be made again.
        let _ = fs::create_dir(self.lease(""));
        write_number(&self.lease(job.to_string()), (uptime() + length).as_millis() as u64)
    }

    /// Whether someone has yet to read the job's output.
    pub fn has(&self, job: JobId) -> bool {
        is_current(&self.lease(job.to_string()))
    }

    /// Deletes the leases that have run out.
    pub fn clear_lapsed(&self) {
        let leases = fs::read_dir(self.lease("")).into_iter().flatten().flatten().map(|entry| entry.path());
        leases.filter(|lease| !is_current(lease)).for_each(|lease| _ = fs::remove_file(lease));
    }
}

/// For each attached job, the streams that have ended and have yet to be read. They count against its live runs, or many
/// short tasks could fill the disk ahead of a slow reader.
#[derive(Clone, Default)]
pub struct Backlogs(Arc<Mutex<HashMap<PathBuf, Backlog>>>);

struct Backlog {
    first_lease_ends: Duration,
    /// With their lengths, in the order of their ends, which is the order in which they are read.
    streams: VecDeque<(Reader, u64)>,
    bytes: u64,
}

impl Backlog {
    fn exceeds(&mut self, most: u64) -> bool {
        let is_done = |(reader, length): &mut (Reader, u64)| {
            !reader.is_short_of(*length) || !reader.mark.with_extension("").exists()
        };
        // If one of the next few has been read, the reader has passed over the first, which would else block for ever.
        while self.bytes > most && self.streams.iter_mut().take(8).any(is_done) {
            self.bytes -= self.streams.pop_front().map_or(0, |(_, length)| length);
        }
        self.bytes > most
    }
}

impl Backlogs {
    fn lock(&self) -> MutexGuard<'_, HashMap<PathBuf, Backlog>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// `first` is a stream's first file, in its job's folder.
    pub(crate) fn reader_of(&self, first: &Path) -> Option<Reader> {
        let job = first.parent()?;
        let (lease, now, mut jobs) = (Attachments(job.parent()?).lease(job.file_name()?), uptime(), self.lock());
        if !jobs.contains_key(&lease) {
            jobs.retain(|lease, backlog| now < backlog.first_lease_ends + FIRST_LEASE_MEMORY || is_current(lease));
        }
        let fresh = Backlog { first_lease_ends: now + FIRST_LEASE, streams: VecDeque::new(), bytes: 0 };
        let first_lease_ends = jobs.entry(lease.clone()).or_insert(fresh).first_lease_ends;
        Some(Reader { lease, mark: mark_of(first), first_lease_ends, has_read: 0 })
    }

    pub(crate) fn add(&self, reader: Reader, length: u64) {
        if let Some(backlog) = self.lock().get_mut(&reader.lease) {
            backlog.bytes += length;
            backlog.streams.push_back((reader, length));
        }
    }

    /// Of the job that `reader` is attached to.
    pub(crate) fn exceeds(&self, reader: &Reader, most: u64) -> bool {
        self.lock().get_mut(&reader.lease).is_some_and(|backlog| backlog.exceeds(most))
    }
}

/// What the writer of one stream knows of its reader.
pub(crate) struct Reader {
    lease: PathBuf,
    mark: PathBuf,
    first_lease_ends: Duration,
    /// The mark when it was last looked at.
    has_read: u64,
}

impl Reader {
    /// Whether it is still there, and has yet to read something before `offset`.
    pub(crate) fn is_short_of(&mut self, offset: u64) -> bool {
        if self.has_read < offset {
            self.has_read = self.has_read.max(read_number(&self.mark).unwrap_or(0));
        }
        self.has_read < offset && (uptime() < self.first_lease_ends || is_current(&self.lease))
    }
}

fn mark_of(first: &Path) -> PathBuf {
    first.with_added_extension("read")
}

pub(crate) fn mark(first: &Path) -> Option<u64> {
    read_number(&mark_of(first))
}

pub(crate) fn set_mark(first: &Path, offset: u64) -> io::Result<()> {
    write_number(&mark_of(first), offset)
}

/// Every process of the machine has this clock, and setting the time does not move it.
fn uptime() -> Duration {
    clock_gettime(ClockId::Monotonic).try_into().unwrap_or_default()
}

/// One that ends too far ahead is from before the machine restarted.
fn is_current(lease: &Path) -> bool {
    let left = read_number(lease).and_then(|end| Duration::from_millis(end).checked_sub(uptime()));
    left.is_some_and(|left| left <= Attachments::LONGEST_LEASE)
}

/// In place and at one width, so that a reader never finds the file empty.
fn write_number(path: &Path, number: u64) -> io::Result<()> {
    fs::File::options()
        .create(true)
        .write(true)
        .truncate(false)
        .open(path)?
        .write_all_at(format!("{number:020}").as_bytes(), 0)
}

fn read_number(path: &Path) -> Option<u64> {
    fs::read_to_string(path).ok()?.parse().ok()
}
