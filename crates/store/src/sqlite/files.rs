//! Whether the store's paths still name the files that are open, and saving what those hold once they do not.
//!
//! SQLite goes on writing to a file that was removed, and all of it is gone when the process ends.

use std::{
    error::Error,
    fmt,
    fs::{self, File, Metadata},
    io,
    os::unix::fs::{MetadataExt, OpenOptionsExt},
    path::{Path, PathBuf},
};

use rusqlite::{Connection, config::DbConfig};

use crate::{Result, StoreError};

const RESCUED: &str = ".rescued";

pub(super) struct Files {
    folder: Known,
    database: Known,
    log: Known,
    open_folder: File,
    open_database: File,
    open_log: File,
}

/// A path, and the file that it named when the store was opened. That file is open, so no other can get its number.
struct Known {
    path: PathBuf,
    device_and_inode: (u64, u64),
}

#[derive(Clone, Copy)]
pub(super) struct Lengths {
    pub(super) database: u64,
    log: u64,
}

/// What has become of one of the files.
pub(super) struct Damage {
    path: PathBuf,
    fate: Fate,
}

enum Fate {
    Removed,
    Replaced,
    WrittenOver,
    OutOfReach(io::Error),
}

impl fmt::Display for Damage {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let name = self.path.file_name().unwrap_or_default().display();
        match &self.fate {
            Fate::Removed => write!(formatter, "{name} was removed while the server ran"),
            Fate::Replaced => write!(formatter, "{name} was replaced while the server ran"),
            Fate::WrittenOver => write!(formatter, "another program wrote to {name} while the server ran"),
            Fate::OutOfReach(error) => write!(formatter, "{name} is out of reach ({error})"),
        }
    }
}

impl From<Damage> for StoreError {
    fn from(damage: Damage) -> Self {
        Self(damage.to_string())
    }
}

fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut path = path.as_os_str().to_owned();
    path.push(suffix);
    path.into()
}

fn remove_if_there(path: &Path) -> io::Result<()> {
    fs::remove_file(path).or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) })
}

fn how_to_choose(database: &Path) -> String {
    let (database, copy) = (database.display(), with_suffix(database, RESCUED));
    format!(
        "to go on from {0}, remove {database}-wal and move that copy to {database}; to give it up, move it elsewhere",
        copy.display()
    )
}

/// Such a copy may have jobs that the store at the path lacks, and only the operator knows which of the two is meant.
pub(super) fn require_no_rescued_copy(database: &Path) -> Result<()> {
    let database = database.canonicalize().unwrap_or_else(|_| database.to_owned());
    if with_suffix(&database, RESCUED).exists() {
        let cause = "it was replaced under an earlier server, which saved a copy of its own";
        return Err(StoreError(format!("{cause}; {}", how_to_choose(&database))));
    }
    Ok(())
}

impl Known {
    fn new(path: PathBuf) -> io::Result<Self> {
        let file = fs::metadata(&path)?;
        Ok(Self { path, device_and_inode: (file.dev(), file.ino()) })
    }

    fn damage(&self, fate: Fate) -> Damage {
        Damage { path: self.path.clone(), fate }
    }

    fn look(&self) -> std::result::Result<Metadata, Damage> {
        match fs::metadata(&self.path) {
            Ok(file) if (file.dev(), file.ino()) == self.device_and_inode => Ok(file),
            Ok(_) => Err(self.damage(Fate::Replaced)),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Err(self.damage(Fate::Removed)),
            Err(error) => Err(self.damage(Fate::OutOfReach(error))),
        }
    }
}

impl Files {
    /// It must outlast the connections, since closing any handle to the database drops SQLite's locks on it.
    pub(super) fn open(database: &Path) -> io::Result<Self> {
        let (folder, log) = (database.with_file_name(""), with_suffix(database, "-wal"));
        Ok(Self {
            open_folder: File::open(&folder)?,
            open_database: File::open(database)?,
            open_log: File::open(&log)?,
            folder: Known::new(folder)?,
            database: Known::new(database.to_owned())?,
            log: Known::new(log)?,
        })
    }

    pub(super) fn sync_log(&self) -> io::Result<()> {
        self.open_log.sync_data()
    }

    pub(super) fn sync_database(&self) -> io::Result<()> {
        self.open_database.sync_data()
    }

    /// Fails if either file is not in its place.
    pub(super) fn lengths(&self) -> std::result::Result<Lengths, Damage> {
        Ok(Lengths { database: self.database.look()?.len(), log: self.log.look()?.len() })
    }

    /// A file that `cp` has written over is still the same file, and only its length gives it away.
    pub(super) fn require_unchanged(&self, before: Lengths, is_checkpointing: bool) -> std::result::Result<(), Damage> {
        if self.database.look()?.len() != before.database && !is_checkpointing {
            return Err(self.database.damage(Fate::WrittenOver));
        }
        if self.log.look()?.len() != before.log {
            return Err(self.log.damage(Fate::WrittenOver));
        }
        Ok(())
    }

    /// Copies what the writer sees into a new file, and says what the operator has to do next.
    ///
    /// The copy takes the database's place, unless someone has put something else there.
    pub(super) fn rescue(&self, writer: &Connection, damage: &Damage) -> std::result::Result<String, Box<dyn Error>> {
        // Whoever removed the whole home and made a new one does not want the old store in it.
        if self.folder.look().is_err() {
            return Err("its folder is no longer there".into());
        }
        let is_written_over = matches!(damage.fate, Fate::WrittenOver);
        if is_written_over {
            // On closing, SQLite would fold our log into what is now someone else's file.
            writer.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
        }
        let (database, copy) = (&self.database.path, self.copy(writer)?);
        let is_vacant = matches!(self.database.look(), Ok(_) | Err(Damage { fate: Fate::Removed, .. }));
        let takes_the_place = is_vacant && !is_written_over;
        // A log that is left beside a database which is not its own would be replayed into it.
        if takes_the_place || self.log.look().is_ok() {
            remove_if_there(&self.log.path)?;
            remove_if_there(&with_suffix(database, "-shm"))?;
            self.open_folder.sync_all()?;
        }
        if !takes_the_place {
            let saved = if is_written_over { "what could still be read is saved" } else { "all that it held is saved" };
            return Ok(format!("{saved}; run `keirin server stop`, and then, {}", how_to_choose(database)));
        }
        fs::rename(copy, database)?;
        self.open_folder.sync_all()?;
        Ok("all that it held has been put back; run `keirin server stop`, and start the server again".to_owned())
    }

    /// The copy gets its name only once it is whole.
    fn copy(&self, writer: &Connection) -> std::result::Result<PathBuf, Box<dyn Error>> {
        let [partial, whole] = [".rescuing", RESCUED].map(|suffix| with_suffix(&self.database.path, suffix));
        let file = File::options().write(true).create(true).truncate(true).mode(0o600).open(&partial)?;
        if let Err(error) = writer.execute("VACUUM INTO ?", [partial.to_string_lossy()]) {
            remove_if_there(&partial)?;
            return Err(StoreError::from(error).into());
        }
        file.sync_all()?;
        fs::rename(partial, &whole)?;
        self.open_folder.sync_all()?;
        Ok(whole)
    }
}
