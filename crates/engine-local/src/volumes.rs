//! A task with volumes has a folder of its own, which holds them.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use keirin_engine::Reporter;
use keirin_model::{UnixUser, engine::Report, record::Volumes};

use crate::{LocalEngine, UsersFolder};

/// Root makes each folder on a user's path, and nobody's task starts meanwhile.
const LONGEST_PATH: usize = 255;

impl LocalEngine {
    pub(crate) fn volume_folder(&self, volumes: &Volumes) -> PathBuf {
        match self.users.as_ref().filter(|_| volumes.owner.is_some()) {
            Some(users) => users.folder.volumes().join(volumes.id()),
            None => self.folder.join("volumes").join(volumes.id()),
        }
    }

    /// Data that has gone missing is not replaced by an empty folder: the run then fails to start, and says so.
    pub(crate) fn make_volumes(&self, volumes: &Volumes, user: Option<&UnixUser>) -> io::Result<()> {
        let fill =
            |folder: &Path| volumes.specs.iter().try_for_each(|volume| fs::create_dir_all(folder.join(&volume.path)));
        match user {
            _ if volumes.are_made => Ok(()),
            Some(_) if volumes.specs.iter().any(|volume| volume.path.len() > LONGEST_PATH) => {
                Err(io::Error::other(format!("a volume's `path` is longer than {LONGEST_PATH} bytes; shorten it")))
            }
            Some(user) => UsersFolder::hand_over(&self.volume_folder(volumes), user, fill),
            None => fill(&self.volume_folder(volumes)),
        }
    }

    pub(crate) fn delete_volumes(&self, volumes: Volumes, reports: Reporter) {
        let (folder, has_users) = (self.volume_folder(&volumes), self.users.is_some());
        tokio::spawn(async move {
            let deleted = match volumes.owner {
                Some(_) if has_users => UsersFolder::delete(&folder).await,
                Some(_) => Err(io::Error::other("they are a user's, and the config has no `multi_user`")),
                None => tokio::fs::remove_dir_all(&folder).await,
            };
            match deleted {
                Err(error) if error.kind() != io::ErrorKind::NotFound => tracing::warn!(
                    "cannot delete {}: {error}; put that right, and delete the volumes again",
                    folder.display()
                ),
                _ => reports.send(vec![Report::VolumesDeleted(volumes.id())]).await,
            }
        });
    }
}
