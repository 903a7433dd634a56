//! The keys of a server that all the users of its machine share.

use std::path::PathBuf;

use keirin_model::Problem;
use serde::Deserialize;

use super::{EngineConfig, EngineKind};

/// The server is root's, and runs each job as the Unix user who submitted it.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a map such as {admins: [sudo]}")]
pub struct MultiUser {
    /// Where every user of the machine can reach it.
    pub socket: PathBuf,
    /// The Unix groups whose members are admins, as root is.
    pub admins: Vec<String>,
    /// For users' volumes and secret files, which cannot be in the home since users cannot enter that.
    pub folder: Option<PathBuf>,
}

impl MultiUser {
    /// Where commands look for a shared server.
    pub const DEFAULT_SOCKET: &str = "/run/keirin/keirin.sock";

    pub(super) fn problems(&self, engines: &[EngineConfig]) -> Vec<Problem> {
        let mut problems = Vec::new();
        for (key, path) in [("socket", Some(&self.socket)), ("folder", self.folder.as_ref())] {
            if path.is_some_and(|path| !path.is_absolute() || path.file_name().is_none()) {
                problems.push(Problem::new(&["multi_user", key], "is not an absolute path with a name at its end"));
            }
        }
        for (position, engine) in engines.iter().enumerate() {
            let runs_as_root =
                engine.kind == EngineKind::Mesos && engine.user.as_deref().is_none_or(|user| user == "root");
            if runs_as_root && engine.submitters == Some(true) {
                problems.push(Problem::new(
                    &["engines", &position.to_string(), "submitters"],
                    "would run everyone's tasks as root; give the engine a `user` that is not root",
                ));
            }
        }
        problems
    }
}

impl Default for MultiUser {
    fn default() -> Self {
        Self { socket: Self::DEFAULT_SOCKET.into(), admins: Vec::new(), folder: None }
    }
}
