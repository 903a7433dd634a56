//! Secrets as files, for runs that are in no container.
//!
//! Tasks share their folder, so the file that they ask for is a link to one in the home. It lasts until the last run
//! that asked for it has ended, and never takes the place of a file of the user's.

use std::{
    fs,
    io::{self, Write},
    os::unix::fs::{DirBuilderExt, OpenOptionsExt, fchown, symlink},
    path::{Path, PathBuf},
    sync::{Mutex, PoisonError},
};

use keirin_model::UnixUser;
use serde::{Deserialize, Serialize};

use crate::user::{Account, UsersFolder};

/// Several engines may share a link.
static CHANGING: Mutex<()> = Mutex::new(());

/// The file that a job asks for. Its path is the job's choice, so only the job's own user makes or removes it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Link {
    path: PathBuf,
    /// The file with the value, in a folder of its own that also lists the runs which use it.
    target: PathBuf,
}

impl Link {
    /// `shared` holds all the values, and `secret` tells this one from the others.
    pub(crate) fn new(shared: &Path, path: PathBuf, secret: &str) -> Self {
        let digest = ring::digest::digest(&ring::digest::SHA256, format!("{secret} {}", path.display()).as_bytes());
        let id: String = digest.as_ref()[..12].iter().map(|byte| format!("{byte:02x}")).collect();
        Self { path, target: shared.join(id).join("value") }
    }

    pub(crate) fn of(&self, account: &Account) -> Self {
        Self { path: account.resolve(&self.path), target: self.target.clone() }
    }

    fn is_there(&self) -> bool {
        fs::read_link(&self.path).is_ok_and(|target| target == self.target)
    }

    pub(crate) fn make(&self) -> io::Result<()> {
        let made = fs::create_dir_all(self.path.with_file_name("")).and_then(|()| symlink(&self.target, &self.path));
        match made {
            Err(error) if !self.is_there() => Err(io::Error::other(format!(
                "cannot put a secret at {}: {error}; choose another `file`",
                self.path.display()
            ))),
            _ => Ok(()),
        }
    }

    /// Unless a new run has come to use it. One may do so between the look and the removal, and then gets it back.
    pub(crate) fn remove(&self) {
        if self.is_there() && !self.target.exists() && fs::remove_file(&self.path).is_ok() && self.target.exists() {
            let _ = self.make();
        }
    }
}

/// Only its owner can read it, and nobody sees it half written. By default that is this process's user.
pub(crate) fn write_private(path: &Path, value: &str, owner: Option<&UnixUser>) -> io::Result<()> {
    let fresh = path.with_added_extension("new");
    let mut file = fs::File::options().write(true).create(true).truncate(true).mode(0o600).open(&fresh)?;
    file.write_all(value.as_bytes())?;
    if let Some(owner) = owner {
        fchown(&file, Some(owner.uid), Some(owner.gid))?;
    }
    fs::rename(fresh, path)
}

/// Puts the value where the link is to lead. `run` is the run's own folder.
pub(crate) fn provide(run: &Path, link: &Link, value: &str, user: Option<&UnixUser>) -> io::Result<()> {
    let _changing = CHANGING.lock().unwrap_or_else(PoisonError::into_inner);
    let (place, name) = (link.target.with_file_name(""), run.file_name().unwrap_or_default());
    fs::DirBuilder::new().recursive(true).mode(0o700).create(place.join("runs"))?;
    if user.is_some() {
        UsersFolder::make_passable(&place)?;
    }
    fs::create_dir_all(run)?;
    fs::write(place.join("runs").join(name), "")?;
    let id = place.file_name().unwrap_or_default().display();
    fs::write(run.join(format!("secret-{id}")), link.path.as_os_str().as_encoded_bytes())?;
    write_private(&link.target, value, user)
}

/// For a run that has ended. Gives the links that no run uses any more. What cannot be removed is gone already.
pub(crate) fn withdraw(shared: &Path, run: &Path) -> Vec<Link> {
    let _changing = CHANGING.lock().unwrap_or_else(PoisonError::into_inner);
    let mut unused = Vec::new();
    for entry in fs::read_dir(run).into_iter().flatten().flatten() {
        let Some(place) = entry.file_name().to_str().and_then(|name| Some(shared.join(name.strip_prefix("secret-")?)))
        else {
            continue;
        };
        let _ = fs::remove_file(place.join("runs").join(run.file_name().unwrap_or_default()));
        if fs::remove_dir(place.join("runs")).is_ok() {
            let _ = fs::remove_dir_all(&place);
            let path = fs::read_to_string(entry.path());
            unused.extend(path.map(|path| Link { path: path.into(), target: place.join("value") }));
        }
    }
    unused
}
