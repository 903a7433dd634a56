//! The one place where a process is started as a run's user.
//!
//! Root starts this program again with an empty environment, and with only the user and some cgroups as arguments.
//! That process becomes the user for good. Only then does it read what it is to do, so nothing that a user wrote is
//! opened, or takes effect, with root's rights.
//!
//! It then either serves the runner as that user's [launcher](crate::runner::launcher), or does one [`Errand`] for
//! the server.

mod account;
mod errand;
mod folder;

use std::{
    ffi::OsString,
    fs::File,
    io::{self, Read, Seek, Write},
    os::unix::process::CommandExt,
    path::PathBuf,
    process::Command,
};

use keirin_model::UnixUser;
use rustix::fs::{MemfdFlags, memfd_create};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

pub use self::folder::UsersFolder;
pub(crate) use self::{account::Account, errand::Errand};
use crate::{cgroup, runner::launcher};

/// The first argument of a process that is to call [`as_user`].
pub const AS_USER: &str = "as-user";

/// What a local engine needs to run tasks as their submitters.
#[derive(Clone)]
pub struct Users {
    /// Where a task reaches the server, to submit as its owner.
    pub socket: PathBuf,
    /// For what users have to reach, and so cannot be in the server's home.
    pub folder: UsersFolder,
}

/// What a process does once it is the user.
#[derive(Serialize, Deserialize)]
pub(crate) enum Duty {
    Launcher,
    /// It joins these cgroups first.
    Errand(Vec<PathBuf>),
}

/// A process that will become `user`. Its arguments can be seen by all, so its work comes through standard input.
pub(crate) fn command(user: &UnixUser, duty: &Duty) -> Command {
    let mut command = Command::new("/proc/self/exe");
    command.arg0("keirin").arg(AS_USER).arg(serde_json::json!([user, duty]).to_string()).env_clear();
    command
}

/// Becomes the user that [`command`] named, and does its duty.
pub fn as_user(argument: OsString) -> io::Result<()> {
    let (user, duty): (UnixUser, Duty) = serde_json::from_slice(argument.as_encoded_bytes())?;
    std::env::set_current_dir("/")?;
    // Within one session, any process may send SIGCONT to any other, whoever their users are.
    rustix::process::setsid()?;
    match duty {
        Duty::Launcher => launcher::serve(Account::assume(&user)),
        Duty::Errand(cgroups) => {
            cgroups.iter().try_for_each(|folder| cgroup::join(folder))?;
            let account = Account::assume(&user)?;
            unpack::<Errand>(io::stdin())?.carry_out(&account)
        }
    }
}

/// A file in memory that holds `work`. Unlike a pipe it takes any amount, so its writer never waits for a user.
pub(crate) fn pack(work: &impl Serialize) -> io::Result<File> {
    let mut file = File::from(memfd_create("work", MemfdFlags::CLOEXEC)?);
    file.write_all(&serde_json::to_vec(work)?)?;
    file.rewind()?;
    Ok(file)
}

pub(crate) fn unpack<T: DeserializeOwned>(mut file: impl Read) -> io::Result<T> {
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes)?;
    Ok(serde_json::from_slice(&bytes)?)
}
