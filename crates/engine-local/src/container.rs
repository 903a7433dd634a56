//! Runs that have an `image`. To the runner, each is a `podman run` like any other process.

use std::{
    env, fs, io,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::Stdio,
};

use keirin_model::{
    Cores, RunId, SecretUse,
    engine::{Ending, Launch, Outcome, TASK_FOLDER},
};

use rustix::process::{Resource, getrlimit};

use crate::{LocalEngine, RUN_VARIABLE, RUNNER_VARIABLE, protocol::Template, secret_files::write_private};

/// What podman exits with when it, and not the container, has failed.
const PODMAN_FAILED: i32 = 125;

/// In the folder of a run that has a container.
pub(crate) const MARK: &str = "container";

pub(crate) fn has_podman() -> bool {
    which::which("podman").is_ok()
}

fn podman() -> Vec<String> {
    // Its usual runtime, crun, refuses a machine that has both versions of cgroups.
    let needs_runc = Path::new("/sys/fs/cgroup/unified").exists() && which::which("runc").is_ok();
    ["podman"].into_iter().chain(needs_runc.then_some("--runtime=runc")).map(str::to_owned).collect()
}

impl LocalEngine {
    /// podman gets the server's environment. Nothing of the job's reaches it but as an argument.
    fn podman_template(&self, run: RunId, arguments: Vec<String>) -> Template {
        let env =
            env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok())).collect();
        Template { argv: [podman(), arguments].concat(), folder: self.run_folder(run), env, ..Template::default() }
    }

    pub(crate) fn container(&self, launch: &Launch, image: &str, gpus: &[String]) -> io::Result<Template> {
        let own = self.run_folder(launch.run);
        fs::create_dir_all(&own)?;
        fs::write(own.join(MARK), "")?;
        let (spec, resources) = (launch.spec(), launch.resources);
        let (folder, argv) = launch.container_command();
        // Without an init, a task would be process 1, and deaf to TERM.
        let fixed = "run --rm --quiet --init --cidfile=id --network=host --log-driver=none --http-proxy=false --security-opt=no-new-privileges";
        let mut arguments: Vec<_> = fixed.split(' ').map(str::to_owned).collect();
        arguments.extend([
            format!("--name={}", self.cluster.run_name(launch.run)),
            format!("--cpus={}", Cores(resources.cpu.max(10))),
        ]);
        arguments.extend(
            ["memory", "memory-swap"]
                .iter()
                .filter(|_| resources.memory > 0)
                .map(|flag| format!("--{flag}={}", resources.memory)),
        );
        // podman's own defaults can be above what this user may have, and it caps its own processes at the kernel's limit.
        let most_processes = procfs::sys::kernel::pid_max().map_err(io::Error::other)? as u64;
        for (name, resource, most) in
            [("nofile", Resource::Nofile, 1 << 20), ("nproc", Resource::Nproc, most_processes)]
        {
            let limit = getrlimit(resource).maximum.map_or(most, |limit| limit.min(most));
            arguments.push(format!("--ulimit={name}={limit}:{limit}"));
        }
        arguments.extend(self.gpus.podman_arguments(gpus));
        arguments.extend([RUN_VARIABLE, RUNNER_VARIABLE].map(|name| format!("--env={name}")));
        arguments.extend(
            spec.env.clone().into_iter().chain(launch.variables()).map(|(name, value)| format!("--env={name}={value}")),
        );
        arguments.extend(spec.mounts.iter().map(|mount| {
            format!("--volume={}:{}:{}", mount.host, mount.path, if mount.read_only { "ro" } else { "rw" })
        }));
        arguments.extend(
            launch
                .volumes
                .iter()
                .map(|volumes| format!("--volume={}:{TASK_FOLDER}", self.volume_folder(volumes).display())),
        );
        arguments.extend(secrets(launch, &own)?);
        arguments.extend(folder.map(|folder| format!("--workdir={folder}")));
        arguments.extend((!argv.is_empty()).then(|| format!("--entrypoint={}", serde_json::json!(argv))));
        arguments.extend(["--", image].map(str::to_owned));
        Ok(self.podman_template(launch.run, arguments))
    }

    pub(crate) fn in_container(&self, run: RunId, argv: Vec<String>) -> Template {
        self.podman_template(run, [vec!["exec".to_owned(), self.cluster.run_name(run)], argv].concat())
    }
}

/// Arguments can be seen by every user of the machine, so secrets go by files.
fn secrets(launch: &Launch, folder: &Path) -> io::Result<Vec<String>> {
    let argument = |(position, (how, value)): (usize, (&SecretUse, &str))| {
        let path = folder.join(position.to_string());
        match (&how.file, how.env.as_deref().unwrap_or_default()) {
            (Some(file), _) => {
                // The container's user may be any. The folder keeps others out.
                write_private(&path, value)
                    .and_then(|()| fs::set_permissions(&path, fs::Permissions::from_mode(0o444)))?;
                Ok(format!("--volume={}:{}:ro", path.display(), Launch::secret_mount(position, file)))
            }
            (None, name) if value.contains(['\n', '\r']) => {
                Err(io::Error::other(format!("podman cannot give ${name} a secret of several lines; use `file`")))
            }
            (None, name) => {
                write_private(&path, &format!("{name}={value}")).map(|()| format!("--env-file={}", path.display()))
            }
        }
    };
    launch.secrets().enumerate().map(argument).collect()
}

/// Makes sure that nothing is left of a run's container, and adds to its end what podman does not say.
pub(crate) async fn clear_up(folder: PathBuf, name: String, mut ending: Ending) -> Ending {
    let argv = podman();
    let mut remove = tokio::process::Command::new(&argv[0]);
    remove.args(&argv[1..]).args(["rm", "--force", "--ignore", "--time=0", &name]).current_dir(&folder);
    if let Err(error) = remove.stdin(Stdio::null()).output().await {
        tracing::warn!("cannot remove container {name}: {error}");
    }
    // What was measured is podman, and not the container.
    ending.usage = None;
    match ending.outcome {
        // podman's monitor leaves this file, and nothing else tells.
        Outcome::Exited(137) if folder.join("oom").exists() => ending.outcome = Outcome::OutOfMemory,
        Outcome::Exited(PODMAN_FAILED) if !folder.join("id").exists() => {
            ending.outcome = Outcome::StartFailed(PODMAN_FAILED);
            ending.message = Some(
                "podman could not pull its image or make its container; `keirin logs --stderr` says why".to_owned(),
            );
        }
        _ => {}
    }
    ending
}
