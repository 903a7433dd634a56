//! A stand-in for NVIDIA's driver.

use std::{fs, os::unix::fs::PermissionsExt};

use super::{Sandbox, finish};

impl Sandbox {
    /// Starts a server whose `nvidia-smi` lists `GPU-0` and so on, and gives what `hosts` prints. The devices that the
    /// file `full` names are full, and if there is a file `broken`, the driver fails with its text.
    pub(crate) fn start_with_gpus(&self, count: u32, visible: Option<&str>) -> String {
        let script = format!(
            r#"#!/bin/sh
            cd "$(dirname "$0")"
            [ -e broken ] && cat broken && exit 18
            for n in $(seq 0 {}); do
                case $1 in
                    -L) echo "GPU $n: Stand-in (UUID: GPU-$n)" ;;
                    *) grep -qs GPU-$n full && echo "GPU-$n, 80000, 81559" || echo "GPU-$n, 4, 81559" ;;
                esac
            done"#,
            count - 1
        );
        self.write("nvidia-smi", script);
        fs::set_permissions(self.path("nvidia-smi"), fs::Permissions::from_mode(0o755)).unwrap();
        let mut hosts = self.command("hosts");
        hosts.env("PATH", format!("{}:/usr/bin:/bin", self.path("").display())).env_remove("CUDA_VISIBLE_DEVICES");
        hosts.envs(visible.map(|visible| ("CUDA_VISIBLE_DEVICES", visible)));
        finish(hosts.spawn().unwrap()).exits(0).out
    }
}
