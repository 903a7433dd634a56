//! A server with `multi_user`, and real Unix users who share it. It needs root.

use std::{
    fs,
    os::unix::fs::PermissionsExt,
    path::PathBuf,
    process::{self, Command},
    sync::{
        Mutex, PoisonError,
        atomic::{AtomicU32, Ordering},
    },
};

use serde_json::Value;

use super::{KEIRIN, Ran, Sandbox, finish, until};

/// The tools that change accounts fail if another has the files locked.
static CHANGING_ACCOUNTS: Mutex<()> = Mutex::new(());
static LABS_MADE: AtomicU32 = AtomicU32::new(0);

pub(crate) fn change_accounts(line: &str) -> Ran {
    let _alone = CHANGING_ACCOUNTS.lock().unwrap_or_else(PoisonError::into_inner);
    let words = shlex::split(line).unwrap();
    Command::new(&words[0]).args(&words[1..]).output().unwrap().into()
}

/// Its commands are root's. Dropping it deletes its users and groups.
pub(crate) struct Lab {
    // The sandbox is dropped first, so that no process is left when the users go.
    pub(crate) root: Sandbox,
    pub(crate) ada: User,
    pub(crate) bob: User,
    /// An admin by their group.
    pub(crate) chief: User,
    /// Ada is in it, and Bob is not.
    pub(crate) team: Group,
    pub(crate) admins: Group,
}

pub(crate) struct Group(pub(crate) String);

pub(crate) struct User {
    pub(crate) name: String,
    pub(crate) uid: u32,
    pub(crate) home: PathBuf,
    /// Holds the program and the socket.
    lab: PathBuf,
}

impl Lab {
    pub(crate) fn new() -> Self {
        Self::with_config("engines: [{name: box, type: local, resources: {cpu: 8, memory: 8GiB}}]")
    }

    /// `config` has the keys besides `multi_user`.
    pub(crate) fn with_config(config: &str) -> Self {
        let root = Sandbox::bare();
        fs::set_permissions(root.path("."), fs::Permissions::from_mode(0o755)).unwrap();
        // The build may be in a folder that others cannot enter.
        fs::create_dir(root.path("bin")).unwrap();
        let program = root.path("bin/keirin");
        fs::hard_link(KEIRIN, &program).or_else(|_| fs::copy(KEIRIN, &program).map(drop)).unwrap();

        let suffix = format!("{}-{}", process::id(), LABS_MADE.fetch_add(1, Ordering::Relaxed));
        let [team, admins] = ["team", "admins"].map(|name| Group::add(format!("{name}-{suffix}")));
        let user = |name: &str, group| User::add(&root, format!("{name}-{suffix}"), group);
        let (ada, bob, chief) = (user("ada", Some(&team)), user("bob", None), user("chief", Some(&admins)));
        let socket = root.path("run/keirin.sock");
        root.configure(&format!("multi_user: {{socket: {}, admins: [{}]}}\n{config}", socket.display(), admins.0));
        root.ok("hosts");
        Self { root, ada, bob, chief, team, admins }
    }
}

impl Group {
    fn add(name: String) -> Self {
        change_accounts(&format!("groupadd {name}")).exits(0);
        Self(name)
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        change_accounts(&format!("groupdel {}", self.0));
    }
}

impl User {
    fn add(sandbox: &Sandbox, name: String, group: Option<&Group>) -> Self {
        let home = sandbox.path(&name);
        let groups = group.map(|group| format!("--groups {}", group.0)).unwrap_or_default();
        change_accounts(&format!("useradd --user-group --create-home --home-dir {} {groups} {name}", home.display()))
            .exits(0);
        fs::set_permissions(&home, fs::Permissions::from_mode(0o700)).unwrap();
        let uid = uzers::get_user_by_name(&name).unwrap().uid();
        Self { name, uid, home, lab: sandbox.path("") }
    }

    /// A shell script of theirs, in their home, with `keirin` on its path and set to use the lab's server.
    pub(crate) fn command(&self, script: &str) -> Command {
        let mut command = Command::new("setpriv");
        command.args(["--reuid", &self.name, "--regid", &self.name, "--init-groups", "sh", "-c", script]);
        command.current_dir(&self.home).env_clear().env("HOME", &self.home);
        command.env("PATH", format!("{}:/usr/bin:/bin", self.lab.join("bin").display()));
        command.env("KEIRIN_ADDR", self.lab.join("run/keirin.sock"));
        command.stdin(process::Stdio::null()).stdout(process::Stdio::piped()).stderr(process::Stdio::piped());
        command
    }

    pub(crate) fn sh(&self, script: &str) -> Ran {
        finish(self.command(script).spawn().unwrap())
    }

    /// Standard output, without its last newline.
    #[track_caller]
    pub(crate) fn ok(&self, script: &str) -> String {
        self.sh(script).exits(0).out.trim_end().to_owned()
    }

    #[track_caller]
    pub(crate) fn json(&self, line: &str) -> Value {
        self.ok(&format!("keirin --json {line}")).parse().unwrap()
    }

    /// A file in their home that is theirs.
    pub(crate) fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.home.join(name), content).unwrap();
        std::os::unix::fs::chown(self.home.join(name), Some(self.uid), None).unwrap();
    }

    /// The first line of a file in their home, once a task has written it.
    #[track_caller]
    pub(crate) fn await_line(&self, name: &str) -> String {
        let read = || fs::read_to_string(self.home.join(name)).unwrap_or_default();
        until(&format!("a line in {name}"), || read().contains('\n'));
        read().lines().next().unwrap().to_owned()
    }

    #[track_caller]
    pub(crate) fn await_pid(&self, name: &str) -> i32 {
        self.await_line(name).parse().unwrap()
    }
}

impl Drop for User {
    fn drop(&mut self) {
        for made_by_podman in ["podman-run", "containers-user"].map(|name| format!("/tmp/{name}-{}", self.uid)) {
            let _ = fs::remove_dir_all(made_by_podman);
        }
        // A launcher may not have exited yet.
        change_accounts(&format!("userdel --force {}", self.name));
    }
}
