//! Keeping a home that several machines can see, or that has been copied, to one place.
//!
//! A server on a second machine cannot see the first one's processes. It would call their runs lost, and start the
//! tasks again beside them.

use std::{
    fs, io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use super::Home;

const FILE: &str = "machine.json";

/// The numbers that `statfs` gives for NFS, SMB (three of them), Lustre, GPFS, Ceph, BeeGFS, AFS (two) and 9P.
const NETWORK_FILE_SYSTEMS: [u32; 11] = [
    0x6969,
    0x517b,
    0xff53_4d42,
    0xfe53_4d42,
    0x0bd0_0bd0,
    0x4750_4653,
    0x00c3_6400,
    0x1983_0326,
    0x5346_414f,
    0x6b41_4653,
    0x0102_1997,
];

#[derive(PartialEq, Serialize, Deserialize)]
struct Machine {
    name: String,
    /// Machines that were cloned from one image may share it.
    id: String,
    boot: String,
    /// Where the home was.
    #[serde(default)]
    home: PathBuf,
}

pub(super) fn name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

/// Of a folder that may not have been made yet.
pub(super) fn is_on_network(folder: &Path) -> bool {
    let kind = folder.ancestors().find_map(|folder| rustix::fs::statfs(folder).ok()).map(|found| found.f_type as u32);
    kind.is_some_and(|kind| NETWORK_FILE_SYSTEMS.contains(&kind))
}

impl Machine {
    fn this(home: &Home) -> Self {
        let id = fs::read_to_string("/etc/machine-id").unwrap_or_default().trim().to_owned();
        Self {
            name: name(),
            id,
            boot: procfs::sys::kernel::random::boot_id().unwrap_or_default(),
            home: home.0.clone(),
        }
    }

    /// A machine may be renamed or restarted. One that differs in both ways is taken to be another.
    fn is_not(&self, other: &Self) -> bool {
        self.boot != other.boot && (self.name != other.name || self.id != other.id)
    }
}

impl Home {
    fn last_machine(&self) -> Option<Machine> {
        serde_json::from_slice(&fs::read(self.0.join(FILE)).ok()?).ok()
    }

    pub(super) fn note_machine(&self) -> io::Result<()> {
        match Machine::this(self) {
            this if self.last_machine().as_ref() == Some(&this) => Ok(()),
            this => fs::write(self.0.join(FILE), serde_json::to_vec(&this)?),
        }
    }

    /// A home with no server and no live runs can be moved anywhere.
    pub(super) fn refuse_if_used_elsewhere(&self) -> anyhow::Result<()> {
        let Some(other) = self.last_machine() else { return Ok(()) };
        let has_live_runs = |home: &Path| keirin_engine_local::runner::has_live_runs(&home.join("engines"));
        if !other.is_not(&Machine::this(self)) {
            let inode = |folder: &Path| folder.metadata().ok().map(|found| (found.dev(), found.ino()));
            anyhow::ensure!(
                inode(&other.home).is_none_or(|original| Some(original) == inode(&self.0))
                    || !has_live_runs(&self.0)
                    || !has_live_runs(&other.home),
                "{} is a copy of {}, whose tasks still run; use that home, or delete it. `keirin server --take-over` kills them and runs them again here",
                self.0.display(),
                other.home.display()
            );
            return Ok(());
        }
        // Not every network file system passes locks on.
        let may_have_server = self.has_server() || self.tenant().is_some() && is_on_network(&self.0);
        anyhow::ensure!(
            !may_have_server && !has_live_runs(&self.0),
            "{} is in use on another machine, `{}`; use Keirin there, or set KEIRIN_HOME to a folder on this machine's \
             own disk. If nothing of it runs there any more, run `keirin server --take-over` once",
            self.0.display(),
            keirin_model::excerpt(&other.name)
        );
        Ok(())
    }
}
