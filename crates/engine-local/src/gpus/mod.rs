//! The machine's GPUs, shared out among its local engines. They are known by UUID, and each goes to one slot at a time.

mod discovery;
mod ledger;

use std::{
    collections::BTreeMap,
    io,
    path::PathBuf,
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant},
};

use keirin_model::{Name, RunId, engine::Launch};

use self::{
    discovery::{Found, Vendor},
    ledger::Ledger,
};

/// A driver that did not answer is left alone for this long, so that it does not hold up every launch.
const REST_AFTER_FAILURE: Duration = Duration::from_secs(60);

const SILENT_DRIVER: &str =
    "`nvidia-smi` fails, so which GPUs other programs use is as it last said; run it to see why";

/// One local engine's GPUs.
#[derive(Clone)]
pub struct Gpus {
    machine: Arc<Machine>,
    engine: Name,
    /// On a machine that has none, these are just numbers, for trying things out.
    devices: Vec<String>,
    declared: Option<usize>,
}

struct Machine {
    found: Found,
    ledger: Mutex<Ledger>,
    /// When the driver last said which devices are full.
    last_asked: tokio::sync::Mutex<Option<Instant>>,
    is_silent: AtomicBool,
}

impl Gpus {
    /// For each engine, given with the number of GPUs that its config declares. Those that declare none divide what
    /// the others leave. `file` is where they remember which devices runs hold.
    pub async fn share_out(engines: &[(&Name, Option<usize>)], file: PathBuf) -> Vec<Self> {
        let mut found = if engines.is_empty() { Found::default() } else { Found::on_this_machine().await };
        found.warning.iter().for_each(|warning| tracing::warn!("{warning}"));
        if found.warning.is_some() && !found.are_real {
            // A driver is installed, so the numbers that the config declares may well be real devices.
            found.visible = (0..engines.iter().filter_map(|engine| engine.1).sum())
                .map(|number: usize| number.to_string())
                .collect();
            found.are_real = !found.visible.is_empty();
        }
        let names: Vec<_> = engines.iter().map(|&(name, _)| name).collect();
        let ledger = Mutex::new(Ledger::open(file, &names));
        let machine =
            Arc::new(Machine { found, ledger, last_asked: Default::default(), is_silent: AtomicBool::new(false) });

        let mut spare = machine.found.visible.len().saturating_sub(engines.iter().filter_map(|engine| engine.1).sum());
        let mut undeclared = engines.iter().filter(|(_, declared)| declared.is_none()).count();
        let mut left = machine.found.visible.iter().cloned();
        let mut shares = Vec::new();
        for &(name, declared) in engines {
            let count = declared.unwrap_or_else(|| {
                let count = spare.div_ceil(undeclared);
                (spare, undeclared) = (spare - count, undeclared - 1);
                count
            });
            let devices = match machine.found.are_real {
                true => left.by_ref().take(count).collect(),
                false => (0..count).map(|number| number.to_string()).collect(),
            };
            shares.push(Self { machine: machine.clone(), engine: name.clone(), devices, declared });
        }
        shares
    }

    /// How many it has.
    pub fn count(&self) -> usize {
        self.devices.len()
    }

    fn ledger(&self) -> MutexGuard<'_, Ledger> {
        self.machine.ledger.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Whether they have to be shared with other engines and programs.
    pub(crate) fn are_real(&self) -> bool {
        self.machine.found.are_real && !self.devices.is_empty()
    }

    /// Asks the driver which devices other programs fill, unless that was done within `max_age`.
    pub(crate) async fn look(&self, max_age: Duration) {
        let mut last_asked = self.machine.last_asked.lock().await;
        let is_fresh = last_asked.is_some_and(|asked| Instant::now() < asked + max_age);
        if is_fresh || !self.are_real() || !self.machine.found.can_tell_fullness() {
            return;
        }
        let held_before = self.ledger().held();
        let full = self.machine.found.full_devices().await;
        *last_asked = Some(Instant::now() + if full.is_some() { Duration::ZERO } else { REST_AFTER_FAILURE });
        let was_silent = self.machine.is_silent.swap(full.is_none(), Ordering::Relaxed);
        match full {
            Some(full) => self.ledger().set_full(&full, &held_before),
            None if was_silent => {}
            None => tracing::warn!("{SILENT_DRIVER}"),
        }
    }

    /// How many of its slots no device can be found for.
    pub(crate) fn unavailable(&self) -> usize {
        if !self.are_real() {
            return 0;
        }
        let ledger = self.ledger();
        self.count().saturating_sub(ledger.free(&self.devices).len() + ledger.held_by(&self.engine).len())
    }

    /// What `hosts` is to say.
    pub(crate) fn notes(&self) -> Vec<String> {
        let ledger = self.ledger();
        let full: Vec<_> = self.devices.iter().filter(|device| ledger.is_full(device)).cloned().collect();
        let full =
            (!full.is_empty()).then(|| format!("passed over while another program uses it: {}", full.join(", ")));
        let short = self.declared.filter(|&declared| declared > self.count()).map(|declared| {
            let (visible, variable) = (self.machine.found.visible.len(), self.machine.found.vendor.variable());
            format!(
                "it has {} of the {declared} GPUs in its config, since the server sees {visible} for all its engines; \
                 lower `gpu`, or widen the server's {variable}",
                self.count()
            )
        });
        let silent = self.machine.is_silent.load(Ordering::Relaxed).then(|| SILENT_DRIVER.to_owned());
        [self.machine.found.warning.clone(), silent, short, full].into_iter().flatten().collect()
    }

    pub(crate) fn set_live_runs(&self, runs: BTreeMap<RunId, Vec<u32>>) {
        self.ledger().set_live_runs(&self.engine, runs, &self.machine.found.visible);
    }

    /// The devices that a run is to see. They are kept for it until it is released.
    pub(crate) fn hold(&self, launch: &Launch) -> io::Result<Vec<String>> {
        match launch.visible_gpus() {
            slots if slots.is_empty() || !self.machine.found.are_real => Ok(slots.iter().map(u32::to_string).collect()),
            slots => self.ledger().hold(&self.engine, launch.run, slots, &self.devices),
        }
    }

    pub(crate) fn release(&self, run: RunId) {
        self.ledger().release(&self.engine, run);
    }

    /// What tells a process of its devices. One that was given none must not use any.
    pub(crate) fn variable(&self, devices: &[String]) -> Option<(String, String)> {
        let has_any = self.machine.found.are_real || self.count() > 0;
        has_any.then(|| (self.machine.found.vendor.variable().to_owned(), devices.join(",")))
    }

    /// Variables of a submitter's that would choose among a task's own devices once more.
    pub(crate) fn conflicting_variables(&self) -> &'static [&'static str] {
        match self.machine.found.vendor {
            Vendor::Nvidia => &[],
            Vendor::Amd => &["CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES"],
        }
    }

    /// What gives a container these devices.
    pub(crate) fn podman_arguments(&self, devices: &[String]) -> Vec<String> {
        match self.machine.found.vendor {
            Vendor::Nvidia => devices.iter().map(|device| format!("--device=nvidia.com/gpu={device}")).collect(),
            Vendor::Amd if devices.is_empty() => Vec::new(),
            Vendor::Amd => {
                let choice = format!("--env={}={}", Vendor::Amd.variable(), devices.join(","));
                vec!["--device=/dev/kfd".to_owned(), "--device=/dev/dri".to_owned(), choice]
            }
        }
    }
}
