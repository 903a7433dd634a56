//! The lock that gives a home one server.
//!
//! It is taken on two things. The lock on the folder cannot be deleted from under a server. The lock on the file also
//! reaches other machines over NFS, and servers of the first release.

use std::{
    fs::{self, File, TryLockError},
    io::Write,
    path::PathBuf,
    thread,
    time::Duration,
};

use anyhow::Context;
use serde::{Deserialize, Serialize};

use super::Home;

const LOCK: &str = "server.lock";

/// What a server writes in the lock file, and erases when it stops cleanly.
#[derive(Serialize, Deserialize)]
pub(crate) struct Tenant {
    pub(crate) pid: u32,
    pub(crate) config: Option<PathBuf>,
}

/// Held for as long as a server runs. The kernel lets go of it if the server dies.
pub(crate) struct Lock {
    folder: File,
    /// `None` if the disk is too full to make it.
    file: Option<File>,
}

impl Home {
    /// The server that runs, or that died without stopping.
    pub(crate) fn tenant(&self) -> Option<Tenant> {
        serde_json::from_slice(&fs::read(self.0.join(LOCK)).ok()?).ok()
    }

    /// `None` if another server has it.
    pub(crate) fn lock(&self) -> anyhow::Result<Option<Lock>> {
        let lock = Lock {
            folder: File::open(&self.0).context("cannot open KEIRIN_HOME")?,
            file: self.private_file(LOCK).ok(),
        };
        // A server that was killed a moment ago may still be on its way out.
        for _ in 0..25 {
            match (lock.folder.try_lock(), lock.file.as_ref().map_or(Ok(()), File::try_lock)) {
                (Err(TryLockError::WouldBlock), _) | (_, Err(TryLockError::WouldBlock)) => {}
                (_, Err(TryLockError::Error(error))) => return Err(error).context("cannot lock KEIRIN_HOME"),
                // Some file systems lock only files.
                (_, Ok(())) => return Ok(Some(lock)),
            }
            // Two servers that each kept one half would both give up.
            let _ = (lock.folder.unlock(), lock.file.as_ref().map(File::unlock));
            thread::sleep(Duration::from_millis(20));
        }
        Ok(None)
    }

    pub(crate) fn has_server(&self) -> bool {
        let is_locked = |file: File| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock));
        [self.0.clone(), self.0.join(LOCK)].iter().any(|path| File::open(path).is_ok_and(is_locked))
    }
}

impl Lock {
    pub(super) fn folder(&self) -> &File {
        &self.folder
    }

    /// Says in the file who has it, and makes the file again if it has been deleted.
    pub(super) fn move_in(&mut self, home: &Home, tenant: &Tenant) -> anyhow::Result<()> {
        let file = match self.file.take().filter(|file| super::upkeep::is_at(file, &home.0.join(LOCK))) {
            Some(file) => file,
            None => home.private_file(LOCK)?,
        };
        let mut file = &*self.file.insert(file);
        file.try_lock()?;
        if home.tenant().is_none_or(|written| written.pid != tenant.pid || written.config != tenant.config) {
            file.set_len(0)?;
            file.write_all(&serde_json::to_vec(tenant)?)?;
        }
        Ok(())
    }

    pub(super) fn move_out(&self) -> std::io::Result<()> {
        self.file.as_ref().map_or(Ok(()), |file| file.set_len(0))
    }
}
