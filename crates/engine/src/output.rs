//! Runs' output, where an engine keeps it on the server's disk.
//!
//! A stream's first mebibyte is one file. The rest is in a folder beside it, a mebibyte to a file, of
//! which only the latest are kept.

use std::{
    fs::{self, File},
    io::{self, ErrorKind, Read, Seek, SeekFrom, Write},
    path::{Path, PathBuf},
};

use keirin_model::{
    ClusterId, RunId, Size,
    api::{Output, Stream},
};

use crate::attachment::{self, Reader};

const SEGMENT: u64 = 1 << 20;
/// How much of a stream may be unread before its run waits for whoever is attached, unless its limit is less.
const MOST_AHEAD: u64 = 16 << 20;
/// Without room to store a kill, a task that fills the disk could not be stopped.
const STORE_RESERVE: u64 = 64 << 20;

/// A folder for each job, and in it a file for each stream of each run that has printed to it.
#[derive(Clone)]
#[allow(missing_docs)]
pub struct OutputFolder {
    pub path: PathBuf,
    pub cluster: ClusterId,
    /// The most that is kept of one stream.
    pub limit: Size,
}

impl OutputFolder {
    /// The run's files are this, with their stream's name as the extension.
    pub fn stem(&self, run: RunId) -> PathBuf {
        self.path.join(run.task.job.to_string()).join(self.cluster.run_name(run))
    }

    /// Whether it has any of the run's output.
    pub fn has(&self, run: RunId) -> bool {
        [Stream::Stdout, Stream::Stderr]
            .iter()
            .map(|&stream| self.first(run, stream))
            .any(|first| first.exists() || later_segments(&first).next().is_some())
    }

    fn first(&self, run: RunId, stream: Stream) -> PathBuf {
        self.stem(run).with_extension(stream.to_string())
    }

    /// Whoever is attached has read a stream up to `offset`, so the run may go on.
    pub fn mark_read(&self, run: RunId, stream: Stream, offset: u64) -> io::Result<()> {
        // No run waits within its first segment, and most never get past it.
        if offset < SEGMENT { Ok(()) } else { attachment::set_mark(&self.first(run, stream), offset) }
    }

    /// All of an ended run's stream, if that is at most `limit` bytes, and some of the run's output is still kept.
    pub fn read_short(&self, run: RunId, stream: Stream, limit: usize) -> Option<Vec<u8>> {
        let Output { offset, bytes } = read(&self.first(run, stream), 0, limit + 1).ok()?;
        (offset == 0 && bytes.len() <= limit && (!bytes.is_empty() || self.has(run))).then_some(bytes)
    }

    /// As [`Engine::read_output`](crate::Engine::read_output).
    pub async fn read(&self, run: RunId, stream: Stream, offset: u64, limit: usize) -> io::Result<Output> {
        let first = self.first(run, stream);
        tokio::task::spawn_blocking(move || read(&first, offset, limit)).await?
    }
}

fn segment(first: &Path, number: u64) -> PathBuf {
    if number == 0 { first.to_owned() } else { first.with_added_extension("more").join(number.to_string()) }
}

fn later_segments(first: &Path) -> impl Iterator<Item = u64> {
    fs::read_dir(first.with_added_extension("more"))
        .into_iter()
        .flatten()
        .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
}

fn read(first: &Path, mut offset: u64, limit: usize) -> io::Result<Output> {
    let mut bytes = Vec::new();
    loop {
        match File::open(segment(first, offset / SEGMENT)) {
            Ok(mut file) => {
                file.seek(SeekFrom::Start(offset % SEGMENT))?;
                // Given room for all of it, one read does.
                bytes.reserve_exact(file.metadata()?.len().saturating_sub(offset % SEGMENT).min(limit as u64) as usize);
                return file.take(limit as u64).read_to_end(&mut bytes).map(|_| Output { offset, bytes });
            }
            Err(error) if error.kind() == ErrorKind::NotFound => {
                match later_segments(first).filter(|&number| number >= offset.div_ceil(SEGMENT)).min() {
                    Some(next) => offset = next * SEGMENT,
                    None => return Ok(Output { offset, bytes }),
                }
            }
            Err(error) => return Err(error),
        }
    }
}

/// Appends to one stream. One that gets nothing costs no file, and none is kept open, since there may be thousands.
pub struct OutputWriter {
    first: PathBuf,
    limit: Size,
    length: u64,
    /// The oldest segment that is kept, beside the first.
    oldest: u64,
    reader: Option<Reader>,
}

impl OutputWriter {
    /// For a stream that has nothing yet.
    pub fn new(first: PathBuf, limit: Size) -> Self {
        Self { first, limit, length: 0, oldest: 1, reader: None }
    }

    /// For one that may have.
    pub fn resume(first: PathBuf, limit: Size) -> Self {
        let (oldest, last) = (later_segments(&first).min().unwrap_or(1), later_segments(&first).max().unwrap_or(0));
        let length = last * SEGMENT + fs::metadata(segment(&first, last)).map_or(0, |file| file.len());
        Self { length, oldest, ..Self::new(first, limit) }
    }

    /// If someone `is_attached` to the job, nothing is dropped that they have yet to read.
    pub fn paced(self, is_attached: bool) -> Self {
        Self { reader: is_attached.then(|| Reader::of(&self.first)).flatten(), ..self }
    }

    /// How much the stream has had, kept or not.
    pub fn length(&self) -> u64 {
        self.length
    }

    /// Whether the run should wait for whoever is attached.
    pub fn is_too_far_ahead(&mut self) -> bool {
        self.reader_is_short_of(self.length.saturating_sub(self.limit.0.clamp(2 * SEGMENT, MOST_AHEAD)))
    }

    fn reader_is_short_of(&mut self, offset: u64) -> bool {
        self.reader.as_mut().is_some_and(|reader| reader.is_short_of(offset))
    }

    /// After an error, what was not written is lost.
    pub fn append(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            let (number, room) = (self.length / SEGMENT, SEGMENT - self.length % SEGMENT);
            if room == SEGMENT {
                self.make_way_for(number);
            }
            let mut file = self.open(number)?;
            let disk = rustix::fs::fstatvfs(&file)?;
            if disk.f_bavail * disk.f_frsize < STORE_RESERVE.min(disk.f_blocks * disk.f_frsize / 2) {
                return Err(io::Error::other("the disk is nearly full, and what is left is kept for the store"));
            }
            let written = file.write(&bytes[..bytes.len().min(room as usize)])?;
            (self.length, bytes) = (self.length + written as u64, &bytes[written..]);
        }
        Ok(())
    }

    fn make_way_for(&mut self, number: u64) {
        let kept = (self.limit.0 / SEGMENT).max(2) - 1;
        while self.oldest + kept <= number && !self.reader_is_short_of((self.oldest + 1) * SEGMENT) {
            // Someone may have deleted it already.
            let _ = fs::remove_file(segment(&self.first, self.oldest));
            self.oldest += 1;
        }
    }

    fn open(&self, number: u64) -> io::Result<File> {
        let path = segment(&self.first, number);
        let open = || File::options().create(true).append(true).open(&path);
        let create = |_| fs::create_dir_all(path.with_file_name("")).and_then(|()| open());
        // The server deletes a job's folder whenever it finds it empty.
        open().or_else(create).or_else(create)
    }
}
