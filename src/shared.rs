//! What a server with `multi_user` sets up outside its home, and what it checks first.

use std::{
    fs::{self, DirBuilder, Permissions},
    io,
    os::unix::{
        fs::{DirBuilderExt, FileTypeExt, MetadataExt, PermissionsExt},
        net::{UnixListener, UnixStream},
    },
    path::{Path, PathBuf},
};

use anyhow::{Context, ensure};
use keirin_engine_local::{SocketPath, Users, UsersFolder};
use keirin_files::MultiUser;
use rustix::{fs::Mode, process::umask};

use crate::{exit::BadInput, home::Home};

const WRITABLE_BY_OTHERS: u32 = 0o022;
const STICKY: u32 = 0o1000;

/// Whoever could change the home or the config could make this server run anything as root.
pub(crate) fn prepare(config: &MultiUser, config_file: &Path, home: &Home) -> anyhow::Result<Users> {
    if !rustix::process::geteuid().is_root() {
        let fix = "run it as root, or take the key out of the config";
        return Err(BadInput(format!("a server with `multi_user` has to switch between users; {fix}")).into());
    }
    // Nor may others change any file that this server makes.
    let loosest = Mode::from_raw_mode(WRITABLE_BY_OTHERS);
    umask(umask(loosest) | loosest);
    must_be_roots(&home.0)?;
    must_be_roots(config_file)?;
    for private in ["logs", "engines"].map(|name| home.0.join(name)) {
        make_folder(&private, 0o700)?;
        fs::set_permissions(&private, Permissions::from_mode(0o700))?;
    }

    let folder = config.folder.clone().unwrap_or_else(|| beside(home));
    make_folder(&folder, 0o711)?;
    must_be_roots(&folder)?;
    let is_closed = |above: &&Path| above.metadata().is_ok_and(|above| above.mode() & 0o001 == 0);
    if let Some(closed) = folder.ancestors().find(is_closed) {
        tracing::warn!(
            "users cannot enter {}, so their volumes, secret files and containers will fail; set `multi_user.folder`",
            closed.display()
        );
    }
    let folder = UsersFolder::open(folder.canonicalize()?).context("cannot set up `multi_user.folder`")?;
    Ok(Users { socket: config.socket.clone(), folder })
}

fn beside(home: &Home) -> PathBuf {
    let mut path = home.0.clone().into_os_string();
    path.push("-users");
    path.into()
}

/// Only what is missing gets this mode, whatever the umask.
fn make_folder(path: &Path, mode: u32) -> anyhow::Result<()> {
    let missing: Vec<_> = path.ancestors().take_while(|folder| !folder.exists()).collect();
    for folder in missing.into_iter().rev() {
        let made = DirBuilder::new().mode(mode).create(folder);
        made.and_then(|()| fs::set_permissions(folder, Permissions::from_mode(mode)))
            .with_context(|| format!("cannot make {}", folder.display()))?;
    }
    Ok(())
}

fn must_be_roots(path: &Path) -> anyhow::Result<()> {
    let unreadable = || format!("cannot look at {}", path.display());
    let (named, found) = (path.symlink_metadata().with_context(unreadable)?, path.metadata().with_context(unreadable)?);
    ensure!(
        named.uid() == 0 && found.uid() == 0 && found.mode() & WRITABLE_BY_OTHERS == 0,
        "with `multi_user`, only root may be able to change {0}; run `chown root {0}` and `chmod go-w {0}`",
        path.display()
    );
    warn_if_replaceable(&path.canonicalize().with_context(unreadable)?);
    Ok(())
}

fn warn_if_replaceable(path: &Path) {
    let is_open = |folder: &&Path| {
        let is_open = |found: fs::Metadata| {
            found.uid() != 0 || found.mode() & WRITABLE_BY_OTHERS != 0 && found.mode() & STICKY == 0
        };
        folder.metadata().is_ok_and(is_open)
    };
    if let Some(open) = path.ancestors().skip(1).find(is_open) {
        tracing::warn!(
            "others than root can change {}, and so replace {}; that is not safe with `multi_user`",
            open.display(),
            path.display()
        );
    }
}

/// The file stays when the server stops. Commands then wait for it, and do not each start a server of their own.
pub(crate) fn listen(path: &Path) -> anyhow::Result<UnixListener> {
    let folder = path.with_file_name("");
    make_folder(&folder, 0o755)?;
    warn_if_replaceable(path);
    let bind = || {
        let socket = SocketPath::new(&folder, path.file_name().unwrap_or_default())?;
        if socket.path().symlink_metadata().is_ok_and(|found| !found.file_type().is_socket()) {
            return Err(io::Error::other("a file that is no socket is there"));
        }
        if UnixStream::connect(socket.path()).is_ok() {
            return Err(io::Error::other("another server listens there"));
        }
        let listener = socket.bind()?;
        fs::set_permissions(socket.path(), Permissions::from_mode(0o666))?;
        Ok(listener)
    };
    bind().with_context(|| format!("cannot listen on {}, the `socket` of `multi_user`", path.display()))
}
