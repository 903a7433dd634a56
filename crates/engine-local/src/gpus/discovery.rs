//! Which GPUs this machine has, and which of them are full.

use std::{
    collections::{BTreeMap, BTreeSet},
    env, fs,
    io::ErrorKind,
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use keirin_model::engine::GPU_VARIABLES;

/// With a broken driver, `nvidia-smi` can hang for good.
const PATIENCE: Duration = Duration::from_secs(10);
/// A device is full once this part of its memory is taken. A desktop takes less.
const FULL_FROM: f64 = 0.25;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Vendor {
    #[default]
    Nvidia,
    Amd,
}

impl Vendor {
    pub(super) fn variable(self) -> &'static str {
        GPU_VARIABLES[self as usize]
    }
}

#[derive(Clone, Debug, PartialEq)]
struct Device {
    /// Its UUID, or its number if the driver gives none.
    id: String,
    /// What else a list of visible devices may call it: its number, and the UUID of the GPU that it is part of.
    aliases: Vec<String>,
    /// For AMD's: where the driver says how full it is.
    folder: Option<PathBuf>,
}

/// What was found when the server started.
#[derive(Debug, Default)]
pub(super) struct Found {
    pub(super) vendor: Vendor,
    /// The ids of those that the server may use.
    pub(super) visible: Vec<String>,
    /// Whether the machine is known to have any, so that a config cannot make them up.
    pub(super) are_real: bool,
    pub(super) warning: Option<String>,
    listed: Vec<Device>,
}

impl Found {
    pub(super) async fn on_this_machine() -> Self {
        let (nvidia, warning) = match nvidia_smi(&["-L"]).await {
            Ok(listing) => (nvidia_devices(&listing.unwrap_or_default()), None),
            Err(cause) => {
                (Vec::new(), Some(format!("NVIDIA GPUs cannot be listed: {cause}; mend that, and restart the server")))
            }
        };
        let amd = amd_devices(Path::new("/sys/class"));
        let is_amd = nvidia.is_empty() && (!amd.is_empty() || env::var_os(Vendor::Amd.variable()).is_some());
        let (vendor, listed) = if is_amd { (Vendor::Amd, amd) } else { (Vendor::Nvidia, nvidia) };
        let visible = visible(&listed, env::var(vendor.variable()).ok().as_deref());
        Self { vendor, are_real: !listed.is_empty() || !visible.is_empty(), visible, warning, listed }
    }

    pub(super) fn can_tell_fullness(&self) -> bool {
        !self.listed.is_empty()
    }

    /// `None` if the driver does not answer.
    pub(super) async fn full_devices(&self) -> Option<BTreeSet<String>> {
        if self.vendor == Vendor::Amd {
            return Some(full_amd_devices(&self.listed));
        }
        let table = nvidia_smi(&["--query-gpu=uuid,memory.used,memory.total", "--format=csv,noheader,nounits"]);
        let full = |row: &str| {
            let [id, used, total] = row.split(',').collect::<Vec<_>>().try_into().ok()?;
            is_full(used, total).then(|| id.trim().to_owned())
        };
        Some(table.await.ok()??.lines().filter_map(full).collect())
    }
}

fn is_full(used: &str, total: &str) -> bool {
    let number = |text: &str| text.trim().parse::<f64>().ok();
    number(used).zip(number(total)).is_some_and(|(used, total)| used / total >= FULL_FROM)
}

/// `None` if it is not installed.
async fn nvidia_smi(arguments: &[&str]) -> Result<Option<String>, String> {
    let mut command = tokio::process::Command::new("nvidia-smi");
    let output = command.args(arguments).stdin(Stdio::null()).kill_on_drop(true).output();
    match tokio::time::timeout(PATIENCE, output).await.map_err(|_| "`nvidia-smi` does not answer")? {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(error) => Err(format!("`nvidia-smi` does not start: {error}")),
        Ok(output) if output.status.success() => Ok(Some(String::from_utf8_lossy(&output.stdout).into_owned())),
        Ok(output) => {
            let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
            Err(format!(
                "`nvidia-smi -L` ended with {}: {}",
                output.status,
                said.trim().lines().next().unwrap_or_default()
            ))
        }
    }
}

/// Reads lines such as `GPU 0: A100 (UUID: GPU-…)`, each followed by its `MIG 1g.5gb Device 0: (UUID: MIG-…)`.
fn nvidia_devices(listing: &str) -> Vec<Device> {
    let uuid_in = |line: &str| Some(line.split_once("(UUID: ")?.1.split(')').next()?.to_owned());
    let mut gpus: Vec<(Device, Vec<Device>)> = Vec::new();
    for line in listing.lines().map(str::trim) {
        if line.starts_with("GPU ") {
            let number = gpus.len().to_string();
            let id = uuid_in(line).unwrap_or_else(|| number.clone());
            gpus.push((Device { aliases: vec![number, id.clone()], id, folder: None }, Vec::new()));
        } else if let Some(((gpu, instances), id)) =
            gpus.last_mut().zip(uuid_in(line)).filter(|_| line.starts_with("MIG "))
        {
            instances.push(Device { id, ..gpu.clone() });
        }
    }
    // A GPU that has been cut into instances can be used only through them.
    gpus.into_iter().flat_map(|(gpu, instances)| if instances.is_empty() { vec![gpu] } else { instances }).collect()
}

/// AMD's compute driver lists each processor as a node, and those with SIMD units are GPUs.
fn amd_devices(classes: &Path) -> Vec<Device> {
    let nodes =
        (0..).map(|node| classes.join(format!("kfd/kfd/topology/nodes/{node}"))).take_while(|node| node.exists());
    let mut devices = Vec::new();
    for node in nodes {
        // In a container, those of the GPUs that it was not given cannot be read.
        let properties = fs::read_to_string(node.join("properties")).unwrap_or_default();
        let properties: BTreeMap<_, _> = properties.lines().filter_map(|line| line.split_once(' ')).collect();
        let number = |name| properties.get(name).and_then(|value| value.parse::<u64>().ok()).filter(|&value| value > 0);
        if number("simd_count").is_some() {
            let position = devices.len().to_string();
            devices.push(Device {
                id: number("unique_id").map_or_else(|| position.clone(), |id| format!("GPU-{id:016x}")),
                aliases: vec![position],
                folder: number("drm_render_minor").map(|minor| classes.join(format!("drm/renderD{minor}/device"))),
            });
        }
    }
    devices
}

fn full_amd_devices(devices: &[Device]) -> BTreeSet<String> {
    let full = |device: &Device| {
        let read = |file| fs::read_to_string(device.folder.as_ref()?.join(file)).ok();
        is_full(&read("mem_info_vram_used")?, &read("mem_info_vram_total")?).then(|| device.id.clone())
    };
    devices.iter().filter_map(full).collect()
}

/// As the drivers read it: numbers or the starts of UUIDs, up to the first that names no device.
fn visible(listed: &[Device], variable: Option<&str>) -> Vec<String> {
    let Some(variable) = variable else { return listed.iter().map(|device| device.id.clone()).collect() };
    let mut ids = Vec::new();
    for word in variable.split(',').map(str::trim).take_while(|word| !word.is_empty() && !word.starts_with('-')) {
        let is_named = |device: &&Device| {
            let mut names = device.aliases.iter().chain([&device.id]);
            names.any(|name| name == word || word.contains('-') && name.starts_with(word))
        };
        let named: Vec<_> = match listed {
            // With no driver's list to check it against, the variable is believed.
            [] => vec![word.to_owned()],
            _ => listed.iter().filter(is_named).map(|device| device.id.clone()).collect(),
        };
        if named.is_empty() {
            break;
        }
        for id in named {
            if !ids.contains(&id) {
                ids.push(id);
            }
        }
    }
    ids
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gpu_in_mig_mode_counts_as_its_instances_and_any_spelling_finds_them() {
        let listed = nvidia_devices(
            "GPU 0: A100 (UUID: GPU-aa11)\n  MIG 3g.20gb Device 0: (UUID: MIG-x)\n  MIG 3g.20gb Device 1: (UUID: MIG-y)\n\
             GPU 1: A100 (UUID: GPU-bb22)\n",
        );
        assert_eq!(visible(&listed, None), ["MIG-x", "MIG-y", "GPU-bb22"]);
        assert_eq!(visible(&listed, Some("1, GPU-aa")), ["GPU-bb22", "MIG-x", "MIG-y"]);
        assert_eq!(visible(&listed, Some("MIG-y,1,GPU-bb22,7,0")), ["MIG-y", "GPU-bb22"]);
        assert_eq!(visible(&listed, Some("-1")), [""; 0]);
    }

    #[test]
    fn amds_gpus_are_read_from_its_drivers_files() {
        let classes = tempfile::tempdir().unwrap();
        for (file, text) in [
            ("kfd/kfd/topology/nodes/0/properties", "cpu_cores_count 8\nsimd_count 0\n"),
            ("kfd/kfd/topology/nodes/1/properties", "simd_count 416\ndrm_render_minor 128\nunique_id 255\n"),
            ("kfd/kfd/topology/nodes/2/properties", "simd_count 4\ndrm_render_minor 129\nunique_id 0\n"),
            ("drm/renderD128/device/mem_info_vram_used", "900\n"),
            ("drm/renderD128/device/mem_info_vram_total", "1000\n"),
        ] {
            let path = classes.path().join(file);
            fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(&path, text)).unwrap();
        }
        let listed = amd_devices(classes.path());
        assert_eq!(visible(&listed, None), ["GPU-00000000000000ff", "1"]);
        assert_eq!(Vec::from_iter(full_amd_devices(&listed)), ["GPU-00000000000000ff"]);
    }
}
