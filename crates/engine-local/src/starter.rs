//! Starting a runner: as the server's child, or through systemd in a unit of its own.

use std::{
    ffi::OsStr,
    fs::File,
    io,
    os::{
        fd::{AsFd, OwnedFd},
        unix::{
            ffi::OsStrExt,
            net::{UnixListener, UnixStream},
            process::CommandExt,
        },
    },
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use rustix::process::{Pid, Resource, Rlimit, prlimit};

use crate::{
    descriptors,
    protocol::{LOG, NO_LIMITS_VARIABLE},
};

/// How runners are started.
#[derive(Clone)]
pub enum Starter {
    /// As children of the server.
    Child {
        /// It calls [`run`](crate::runner::run) when it is given `runner` and a folder, and [`enter`](crate::enter)
        /// when it is given [`ENTER`](crate::ENTER).
        program: PathBuf,
        /// The limit that the server had before it raised its own. Tasks inherit the runner's.
        open_files: Rlimit,
    },
    /// By connecting to this socket, behind which systemd starts a process that calls [`become_runner`]. The runner
    /// and its runs are then no part of the server's unit, which can be restarted freely.
    Service(PathBuf),
}

impl Starter {
    pub(crate) fn start(&self, folder: &Path, listener: UnixListener, enforces_limits: bool) -> io::Result<()> {
        match self {
            Self::Child { program, open_files } => {
                let mut command = runner_command(program, folder, listener.into())?;
                command.envs((!enforces_limits).then_some((NO_LIMITS_VARIABLE, "1")));
                // Tokio reaps it when it ends.
                let child = tokio::process::Command::from(command).spawn()?;
                if let Some(pid) = child.id().and_then(|pid| Pid::from_raw(pid as i32)) {
                    // If it has ended already, the connection to it says so.
                    let _ = prlimit(Some(pid), Resource::Nofile, *open_files);
                }
                Ok(())
            }
            Self::Service(socket) => {
                let service = UnixStream::connect(socket).map_err(|error| {
                    io::Error::other(format!(
                        "{}: {error}; try `systemctl start keirin-runner.socket`",
                        socket.display()
                    ))
                })?;
                descriptors::send(service, folder.as_os_str().as_bytes(), &[listener.as_fd()])
            }
        }
    }
}

fn runner_command(program: &Path, folder: &Path, listener: OwnedFd) -> io::Result<Command> {
    let mut command = Command::new(program);
    command.arg("runner").arg(folder).current_dir("/").stdin(listener).stdout(Stdio::null());
    command.stderr(File::options().create(true).append(true).open(folder.join(LOG))?);
    Ok(command)
}

/// Takes a folder and a listener from the server that is connected to standard input. It returns only if it fails.
pub fn become_runner(program: &Path) -> io::Result<std::convert::Infallible> {
    let mut folder = [0; 4096];
    let (length, mut files) = descriptors::receive(io::stdin(), &mut folder)?;
    let listener = files.pop().ok_or_else(|| io::Error::other("the server sent no socket"))?;
    Err(runner_command(program, Path::new(OsStr::from_bytes(&folder[..length])), listener)?.exec())
}
