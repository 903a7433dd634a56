//! Which device each of the scheduler's GPU numbers stands for.
//!
//! The scheduler hands out slots, numbered from 0 on each host. A slot is bound to one device for as long as any run
//! holds it, and no device is bound to two slots that are held. The bindings are kept in a file, so that this stays
//! true when the next server sees other devices, or the same ones in another order.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs, io,
    path::PathBuf,
};

use keirin_model::{Name, RunId};

pub(super) struct Ledger {
    file: PathBuf,
    /// For each engine, the device that each slot has or last had.
    bindings: BTreeMap<Name, BTreeMap<u32, String>>,
    is_saved: bool,
    /// For each engine that has been told of its live runs, the slots that they hold.
    holders: BTreeMap<Name, BTreeMap<RunId, Vec<u32>>>,
    /// Those that another program fills.
    full: BTreeSet<String>,
}

impl Ledger {
    pub(super) fn open(file: PathBuf, engines: &[&Name]) -> Self {
        let mut bindings: BTreeMap<Name, _> =
            fs::read(&file).ok().and_then(|text| serde_json::from_slice(&text).ok()).unwrap_or_default();
        bindings.retain(|engine, _| engines.contains(&engine));
        Self { file, bindings, is_saved: true, holders: BTreeMap::new(), full: BTreeSet::new() }
    }

    /// Until an engine knows its live runs, any of its slots may be held.
    pub(super) fn held_by(&self, engine: &Name) -> BTreeMap<u32, &str> {
        let runs = self.holders.get(engine);
        let is_held = |slot: &u32| runs.is_none_or(|runs| runs.values().any(|slots| slots.contains(slot)));
        let bound = self.bindings.get(engine).into_iter().flatten();
        bound.filter(|(slot, _)| is_held(slot)).map(|(&slot, device)| (slot, device.as_str())).collect()
    }

    /// By any engine's runs.
    pub(super) fn held(&self) -> BTreeSet<String> {
        self.bindings.keys().flat_map(|engine| self.held_by(engine).into_values()).map(str::to_owned).collect()
    }

    pub(super) fn is_full(&self, device: &str) -> bool {
        self.full.contains(device)
    }

    /// Those of `devices` that a slot can be bound to now.
    pub(super) fn free<'a>(&self, devices: &'a [String]) -> Vec<&'a String> {
        let held = self.held();
        // If the driver could not list them, some are known by number and some by UUID, and any two may be one.
        let is_number = |device: &String| device.parse::<u32>().is_ok();
        let may_be_held =
            |device: &String| held.iter().any(|other| other == device || is_number(other) != is_number(device));
        // A list that has both kinds is the driver's own, which gives some devices no UUID.
        let is_listed = devices.iter().any(is_number) && !devices.iter().all(is_number);
        let is_held = |device: &String| if is_listed { held.contains(device) } else { may_be_held(device) };
        devices.iter().filter(|device| !is_held(device) && !self.is_full(device)).collect()
    }

    /// `held_before` is what our runs held when the driver was asked. What fills those is our own.
    pub(super) fn set_full(&mut self, full: &BTreeSet<String>, held_before: &BTreeSet<String>) {
        let held = self.held();
        self.full =
            full.iter().filter(|device| !held.contains(*device) && !held_before.contains(*device)).cloned().collect();
    }

    /// The first release kept no bindings: its slots were positions among the `visible` devices.
    pub(super) fn set_live_runs(&mut self, engine: &Name, runs: BTreeMap<RunId, Vec<u32>>, visible: &[String]) {
        let bindings = self.bindings.entry(engine.clone()).or_default();
        for &slot in runs.values().flatten() {
            if let Some(device) = visible.get(slot as usize).filter(|_| !bindings.contains_key(&slot)) {
                bindings.insert(slot, device.clone());
                self.is_saved = false;
            }
        }
        self.holders.insert(engine.clone(), runs);
    }

    /// Has `run` hold these slots, binding those that nobody holds to free ones of `devices`.
    pub(super) fn hold(
        &mut self,
        engine: &Name,
        run: RunId,
        slots: &[u32],
        devices: &[String],
    ) -> io::Result<Vec<String>> {
        let mut chosen: BTreeMap<_, _> =
            self.held_by(engine).into_iter().map(|(slot, device)| (slot, device.to_owned())).collect();
        let mut free = self.free(devices);
        for &slot in slots.iter().filter(|slot| !chosen.contains_key(slot)).collect::<Vec<_>>() {
            // Normally slot 2 is the third device, as people expect.
            let usual = free.iter().position(|&device| Some(device) == devices.get(slot as usize));
            let place =
                usual.or(free.len().checked_sub(1)).ok_or_else(|| io::Error::other("no GPU is free after all"))?;
            chosen.insert(slot, free.remove(place).clone());
        }
        let bindings = self.bindings.entry(engine.clone()).or_default();
        for slot in slots {
            self.is_saved &= bindings.insert(*slot, chosen[slot].clone()).as_ref() == Some(&chosen[slot]);
        }
        self.save()?;
        self.holders.entry(engine.clone()).or_default().insert(run, slots.to_vec());
        Ok(slots.iter().map(|slot| chosen[slot].clone()).collect())
    }

    pub(super) fn release(&mut self, engine: &Name, run: RunId) {
        self.holders.get_mut(engine).and_then(|runs| runs.remove(&run));
    }

    /// It needs no sync, since no run outlasts a power cut.
    fn save(&mut self) -> io::Result<()> {
        if !self.is_saved {
            let fresh = self.file.with_added_extension("new");
            fs::write(&fresh, serde_json::to_vec(&self.bindings)?)?;
            fs::rename(fresh, &self.file)?;
            self.is_saved = true;
        }
        Ok(())
    }
}
