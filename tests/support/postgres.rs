//! A real PostgreSQL server, from `testbed/postgres`.

use std::{path::Path, process::Command};

use tempfile::TempDir;

/// Dropping it ends the server.
pub(crate) struct Postgres {
    folder: TempDir,
    pub(crate) url: String,
}

impl Postgres {
    pub(crate) fn up() -> Self {
        let mut server = Self { folder: TempDir::new().unwrap(), url: String::new() };
        server.url = server.run("up", &[]);
        server
    }

    pub(crate) fn standby(&self) -> Self {
        let mut server = Self { folder: TempDir::new().unwrap(), url: String::new() };
        server.url = server.run("follow", &[&self.url]);
        server
    }

    /// The path of one of its files, such as `ca.pem`.
    pub(crate) fn file(&self, name: &str) -> String {
        self.folder.path().join(name).display().to_string()
    }

    pub(crate) fn password(&self) -> &str {
        self.url.split([':', '@']).nth(2).unwrap()
    }

    /// Its host and port.
    pub(crate) fn place(&self) -> &str {
        self.url.split(['@', '/']).nth(3).unwrap()
    }

    pub(crate) fn url_with_tls(&self) -> String {
        format!("{}?sslrootcert={}", self.url, self.file("ca.pem"))
    }

    pub(crate) fn run(&self, verb: &str, arguments: &[&str]) -> String {
        let output = self.script(verb).args(arguments).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap().trim().to_owned()
    }

    fn script(&self, verb: &str) -> Command {
        let mut places =
            Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().map(|folder| folder.join("testbed/postgres"));
        let mut script = Command::new(places.find(|script| script.exists()).unwrap());
        script.arg(verb).arg(self.folder.path());
        script
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        let _ = self.script("down").output();
    }
}
