//! The runner's folder, which may be moved with its home, or deleted, while runs go on.

use std::{
    fs::{self, DirBuilder, File},
    io,
    os::{
        fd::AsRawFd,
        unix::{
            fs::{DirBuilderExt, MetadataExt},
            net::UnixListener,
        },
    },
    path::{Path, PathBuf},
};

use crate::{SocketPath, protocol::SOCKET};

pub(super) struct Folder {
    /// What it was called when the runner started.
    name: PathBuf,
    /// From the home, which is two levels up.
    below_home: PathBuf,
    home: File,
    /// What the server that is connected calls the home.
    home_name: PathBuf,
}

impl Folder {
    pub(super) fn open(name: &Path) -> io::Result<Self> {
        let home_name = name.ancestors().nth(2).unwrap_or(Path::new("/"));
        let below_home = name.strip_prefix(home_name).map_err(io::Error::other)?.to_owned();
        Ok(Self { name: name.to_owned(), below_home, home: File::open(home_name)?, home_name: home_name.to_owned() })
    }

    pub(super) fn name(&self) -> &Path {
        &self.name
    }

    fn home(&self) -> PathBuf {
        Path::new("/proc/self/fd").join(self.home.as_raw_fd().to_string())
    }

    /// A path that leads to it wherever the home is moved.
    pub(super) fn path(&self) -> PathBuf {
        self.home().join(&self.below_home)
    }

    /// The same for a path that the server has named.
    pub(super) fn anchor(&self, path: &Path) -> PathBuf {
        path.strip_prefix(&self.home_name).map_or_else(|_| path.to_owned(), |below| self.home().join(below))
    }

    /// A new server may have found the home somewhere else.
    pub(super) fn note_moves(&mut self) {
        if let Ok(name) = fs::read_link(self.home()) {
            self.home_name = name;
        }
    }

    pub(super) fn home_is_deleted(&self) -> bool {
        self.home.metadata().is_ok_and(|home| home.nlink() == 0)
    }

    /// Makes the folder and its socket again.
    pub(super) fn listen_afresh(&self) -> io::Result<UnixListener> {
        DirBuilder::new().recursive(true).mode(0o700).create(self.path())?;
        SocketPath::new(&self.path(), SOCKET)?.bind()
    }
}
