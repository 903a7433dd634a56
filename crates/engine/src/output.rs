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
    api::{OUTPUT_LOST, Output, Stream},
};

use crate::attachment::{self, Backlogs, Reader, SHORT_OUTPUT};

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
        if offset <= SHORT_OUTPUT { Ok(()) } else { attachment::set_mark(&self.first(run, stream), offset) }
    }

    /// All of an ended run's stream, if that is short and nothing of it is missing.
    pub fn read_short(&self, run: RunId, stream: Stream) -> Option<Vec<u8>> {
        let first = self.first(run, stream);
        let Output { offset, bytes } = read(&first, 0, SHORT_OUTPUT as usize + 1).ok()?;
        let is_whole = offset == 0 && !loss_note(&first).exists() && (!bytes.is_empty() || self.has(run));
        (is_whole && bytes.len() as u64 <= SHORT_OUTPUT).then_some(bytes)
    }

    /// As [`Engine::read_output`](crate::Engine::read_output).
    pub async fn read(&self, run: RunId, stream: Stream, offset: u64, limit: usize) -> io::Result<Output> {
        let first = self.first(run, stream);
        tokio::task::spawn_blocking(move || match read(&first, offset, limit)? {
            end if end.bytes.is_empty() && loss_note(&first).exists() => {
                Err(io::Error::other(format!("{OUTPUT_LOST}, since the disk was full or its files were deleted")))
            }
            output => Ok(output),
        })
        .await?
    }
}

/// Whether whoever is attached has read all of the ended run that has this file.
pub fn has_been_read(file: &Path) -> bool {
    let stem = file.with_file_name(file.file_prefix().unwrap_or_default());
    let streams = [Stream::Stdout, Stream::Stderr].map(|stream| stem.with_extension(stream.to_string()));
    let read_and_length = streams.map(|first| (attachment::mark(&first), length_of(&first)));
    // Short streams are read along with a long one. Of a run with only short ones, nothing is known.
    read_and_length.iter().any(|(read, _)| read.is_some())
        && read_and_length.iter().all(|&(read, length)| length <= read.unwrap_or(SHORT_OUTPUT))
}

fn length_of(first: &Path) -> u64 {
    let last = later_segments(first).max().unwrap_or(0);
    last * SEGMENT + fs::metadata(segment(first, last)).map_or(0, |file| file.len())
}

/// An empty file by this name says that the stream has a hole.
fn loss_note(first: &Path) -> PathBuf {
    first.with_added_extension("lost")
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
    reader: Option<(Reader, Backlogs)>,
}

impl OutputWriter {
    /// For a stream that has nothing yet.
    pub fn new(first: PathBuf, limit: Size) -> Self {
        Self { first, limit, length: 0, oldest: 1, reader: None }
    }

    /// For one that may have.
    pub fn resume(first: PathBuf, limit: Size) -> Self {
        let (oldest, length) = (later_segments(&first).min().unwrap_or(1), length_of(&first));
        Self { first, limit, length, oldest, reader: None }
    }

    /// For a job that someone is attached to. Nothing is dropped that they have yet to read.
    pub fn paced(mut self, backlogs: &Backlogs) -> Self {
        self.reader = backlogs.reader_of(&self.first).map(|reader| (reader, backlogs.clone()));
        self
    }

    /// How much the stream has had, kept or not.
    pub fn length(&self) -> u64 {
        self.length
    }

    /// Whether the run should wait for whoever is attached.
    pub fn is_too_far_ahead(&mut self) -> bool {
        let most = self.limit.0.clamp(2 * SEGMENT, MOST_AHEAD);
        self.reader_is_short_of(self.length.saturating_sub(most))
            || self.reader.as_ref().is_some_and(|(reader, backlogs)| backlogs.exceeds(reader, most))
    }

    fn reader_is_short_of(&mut self, offset: u64) -> bool {
        self.reader.as_mut().is_some_and(|(reader, _)| reader.is_short_of(offset))
    }

    /// After an error, what was not written is lost, and readers are told so at the stream's end.
    pub fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.write(bytes).inspect_err(|_| _ = File::create(loss_note(&self.first)))
    }

    fn write(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            let (number, within) = (self.length / SEGMENT, self.length % SEGMENT);
            if within == 0 {
                self.drop_all_but((self.limit.0 / SEGMENT).max(2) - 1);
            }
            let mut file = self.open(number)?;
            if file.metadata()?.len() < within {
                // Someone has deleted it. What follows keeps its place.
                File::create(loss_note(&self.first)).and_then(|_| file.set_len(within))?;
            }
            if is_nearly_full(&file)? {
                if self.reader.is_some() {
                    // What has been delivered matters less than what is to come.
                    self.drop_all_but(1);
                }
                if is_nearly_full(&file)? {
                    return Err(io::Error::other("the disk is nearly full, and what is left is kept for the store"));
                }
            }
            let written = file.write(&bytes[..bytes.len().min((SEGMENT - within) as usize)])?;
            (self.length, bytes) = (self.length + written as u64, &bytes[written..]);
        }
        Ok(())
    }

    /// Keeps so many of the latest segments, the first one, and all that has yet to be read.
    fn drop_all_but(&mut self, kept: u64) {
        while self.oldest + kept <= self.length / SEGMENT && !self.reader_is_short_of((self.oldest + 1) * SEGMENT) {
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

impl Drop for OutputWriter {
    fn drop(&mut self) {
        if let Some((reader, backlogs)) = self.reader.take().filter(|_| self.length > SHORT_OUTPUT) {
            backlogs.add(reader, self.length);
        }
    }
}

fn is_nearly_full(file: &File) -> io::Result<bool> {
    let disk = rustix::fs::fstatvfs(file)?;
    Ok(disk.f_bavail * disk.f_frsize < STORE_RESERVE.min(disk.f_blocks * disk.f_frsize / 2))
}
