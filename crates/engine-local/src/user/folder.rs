//! Where root keeps what belongs to users: their volumes, their secrets and their containers' files.
//!
//! Users can pass through its folders, and can neither list nor change them. Root fills a user's own folder before it
//! hands that over, and never writes in it again, since by then it may hold links to anywhere.

use std::{
    fs::{self, DirBuilder, Permissions},
    io,
    os::unix::fs::{DirBuilderExt, PermissionsExt, lchown},
    path::{Path, PathBuf},
    process::Stdio,
};

use keirin_model::UnixUser;

const PASSABLE: u32 = 0o711;

/// All local engines share it.
#[derive(Clone)]
pub struct UsersFolder(PathBuf);

impl UsersFolder {
    /// Makes what is missing in `path`, which must be a folder that only root can change.
    pub fn open(path: PathBuf) -> io::Result<Self> {
        let folder = Self(path);
        for part in [folder.runs(), folder.secrets(), folder.volumes()] {
            Self::make_passable(&part)?;
        }
        Ok(folder)
    }

    pub(crate) fn runs(&self) -> PathBuf {
        self.0.join("runs")
    }

    pub(crate) fn secrets(&self) -> PathBuf {
        self.0.join("secrets")
    }

    pub(crate) fn volumes(&self) -> PathBuf {
        self.0.join("volumes")
    }

    /// Whatever the server's umask is.
    pub(crate) fn make_passable(path: &Path) -> io::Result<()> {
        DirBuilder::new().recursive(true).mode(PASSABLE).create(path)?;
        fs::set_permissions(path, Permissions::from_mode(PASSABLE))
    }

    /// Makes a folder that only `user` can enter, with what `fill` puts in it. One that is there already is left alone.
    pub(crate) fn hand_over(
        path: &Path,
        user: &UnixUser,
        fill: impl FnOnce(&Path) -> io::Result<()>,
    ) -> io::Result<()> {
        if path.try_exists()? {
            return Ok(());
        }
        // The user cannot reach it until it is moved out of this one, which stays root's.
        let workshop = path.with_added_extension("new");
        let fresh = workshop.join("folder");
        DirBuilder::new().recursive(true).mode(0o700).create(&fresh)?;
        let made = fill(&fresh).and_then(|()| give(&fresh, user)).and_then(|()| fs::rename(&fresh, path));
        let _ = fs::remove_dir_all(workshop);
        made
    }

    /// Deletes a folder that was handed over. `rm` follows no link, and copes with a tree of any depth.
    pub(crate) async fn delete(path: &Path) -> io::Result<()> {
        let mut remove = tokio::process::Command::new("rm");
        remove.args(["-rf", "--one-file-system", "--"]).arg(path).stdin(Stdio::null()).stderr(Stdio::null());
        match remove.status().await? {
            status if status.success() => Ok(()),
            status => Err(io::Error::other(format!("`rm -rf` ended with {status}"))),
        }
    }
}

fn give(path: &Path, user: &UnixUser) -> io::Result<()> {
    if path.symlink_metadata()?.is_dir() {
        for entry in fs::read_dir(path)? {
            give(&entry?.path(), user)?;
        }
    }
    lchown(path, Some(user.uid), Some(user.gid))
}
