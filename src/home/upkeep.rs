//! Keeping a server within reach when someone deletes files from its home, or moves it.

use std::{
    fs::{self, File},
    io,
    os::{fd::OwnedFd, unix::fs::MetadataExt},
    path::Path,
    time::Duration,
};

use anyhow::Context;
use keirin_engine_local::SocketPath;
use keirin_server::HomeNews;
use rustix::fs::inotify::{self, CreateFlags, WatchFlags};
use tokio::{io::unix::AsyncFd, net::UnixListener, sync::mpsc};

use super::{Home, Tenant, lock::Lock};

/// Whoever is deleting the whole home gets this long to finish. New files would make that fail.
const REPAIR_DELAY: Duration = Duration::from_secs(1);

/// What a server has in its home while it runs.
pub(crate) struct Upkeep {
    home: Home,
    lock: Lock,
    tenant: Tenant,
    socket: SocketPath,
    /// Of the socket's file, which tells it from one that has taken its place.
    socket_inode: u64,
    files_are_written: bool,
}

pub(super) fn is_at(file: &File, path: &Path) -> bool {
    let identity = |found: fs::Metadata| (found.dev(), found.ino());
    file.metadata().is_ok_and(|open| path.metadata().is_ok_and(|named| identity(open) == identity(named)))
}

impl Upkeep {
    /// With the socket to listen on. It must be called inside the runtime.
    pub(crate) fn move_in(home: Home, lock: Lock, tenant: Tenant) -> anyhow::Result<(Self, UnixListener)> {
        let mut upkeep = Self { socket: home.socket()?, home, lock, tenant, socket_inode: 0, files_are_written: true };
        let listener = upkeep.listen().context("cannot listen on keirin.sock")?;
        upkeep.write_files();
        Ok((upkeep, listener))
    }

    fn listen(&mut self) -> io::Result<UnixListener> {
        let listener = UnixListener::from_std(self.socket.bind()?)?;
        self.socket_inode = self.socket.path().metadata()?.ino();
        Ok(listener)
    }

    /// A server on a full disk serves reads without them.
    fn write_files(&mut self) {
        let written = self.home.note_machine().map_err(Into::into).and(self.lock.move_in(&self.home, &self.tenant));
        let were_written = std::mem::replace(&mut self.files_are_written, written.is_ok());
        if let Some(error) = written.err().filter(|_| were_written) {
            tracing::warn!("cannot say in {} which server has it: {error:#}", self.home.0.display());
        }
    }

    /// Returns once the home is no longer where it was, so that the server should stop.
    pub(crate) async fn keep(&mut self, news: mpsc::Sender<HomeNews>) {
        let changes =
            self.watch().inspect_err(|error| tracing::warn!("cannot watch the home for deleted files: {error}"));
        let Ok(changes) = changes else { return std::future::pending().await };
        loop {
            // Otherwise the disk was full, and they are tried again.
            if self.files_are_written {
                let Ok(mut ready) = changes.readable().await else { return std::future::pending().await };
                while ready
                    .try_io(|changes| Ok(rustix::io::read(changes, &mut [0; 4096])?))
                    .is_ok_and(|read| read.is_ok())
                {}
            }
            tokio::time::sleep(REPAIR_DELAY).await;
            if !is_at(self.lock.folder(), &self.home.0) {
                return tracing::warn!("{} has been moved or deleted; tasks go on", self.home.0.display());
            }
            let _ = news.send(HomeNews::FilesWent).await;
            self.write_files();
            if self.socket.path().metadata().ok().is_none_or(|file| file.ino() != self.socket_inode) {
                match self.listen() {
                    Ok(listener) => drop(news.send(HomeNews::Socket(listener)).await),
                    Err(error) => tracing::warn!("keirin.sock is gone, and cannot be made again: {error}"),
                }
            }
        }
    }

    fn watch(&self) -> io::Result<AsyncFd<OwnedFd>> {
        let changes = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?;
        inotify::add_watch(&changes, &self.home.0, WatchFlags::DELETE | WatchFlags::MOVE | WatchFlags::MOVE_SELF)?;
        for above in self.home.0.ancestors().skip(1) {
            // We may not be allowed to read it.
            let _ = inotify::add_watch(&changes, above, WatchFlags::MOVE_SELF);
        }
        #[expect(deprecated, reason = "its successor is unsafe only for types that, unlike this, may close their file")]
        AsyncFd::new(changes)
    }

    pub(crate) fn close_socket(&self) {
        // It may have gone with its whole folder.
        let _ = fs::remove_file(self.socket.path());
    }

    pub(crate) fn move_out(self) -> io::Result<()> {
        self.lock.move_out()
    }
}
