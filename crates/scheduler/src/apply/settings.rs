//! Operators' requests: locks, hosts' labels and drains, and secrets.

use std::{collections::BTreeMap, sync::Arc};

use keirin_model::{
    EventKind, Lock, Locks, SealedSecret,
    api::{self, DrainRequest},
    record::Setting,
};

use super::{hosts, settle, state::State};
use crate::{
    agenda::Change,
    books::{
        Books,
        hosts::{Drain, DrainKey, Hosts},
        jobs::Job,
        secrets::SecretKey,
    },
    decide::show,
    ids::HostId,
    refusal::Refusal,
};

/// Stores or deletes a setting, and tells of that.
pub(super) fn keep(state: &mut State, setting: Setting, is_kept: bool, message: String) {
    state.outbox.changes().settings.insert(setting.key(), is_kept.then_some(setting));
    state.tell(EventKind::SettingChanged, None, message);
}

pub(super) fn set_lock(state: &mut State, lock: Lock, is_locked: bool) -> Locks {
    if state.books.brakes.set_lock(lock, is_locked) {
        let message = format!("{lock} are {}", if is_locked { "locked" } else { "unlocked" });
        keep(state, Setting::Locks(state.books.brakes.locks()), true, message);
        state.note(Change::Locks);
        settle::release_rollouts(state);
    }
    state.books.brakes.locks()
}

/// By its name or, where two engines have that name, as `engine/name`.
fn host_named(books: &Books, name: &str) -> Result<HostId, Refusal> {
    let qualified = name
        .split_once('/')
        .and_then(|(engine, host)| books.hosts.find(books.engines.named(&engine.parse().ok()?)?, host));
    let found: Vec<_> =
        books.engines.ids().filter_map(|engine| books.hosts.find(engine, name)).chain(qualified).collect();
    match found[..] {
        [host] => Ok(host),
        [] => Err(Refusal::NoSuchHost(keirin_model::excerpt(name))),
        _ => Err(Refusal::AmbiguousHost(name.to_owned())),
    }
}

/// Sets labels on a host, and takes off those whose value is `None`.
pub(super) fn label_host(
    state: &mut State,
    name: &str,
    changes: BTreeMap<String, Option<String>>,
) -> Result<api::Host, Refusal> {
    let (id, books) = (host_named(&state.books, name)?, &mut state.books);
    if let Some(key) = changes.keys().find(|key| !Hosts::is_free_label(key)) {
        return Err(Refusal::NotALabel(key.clone()));
    }
    let (engine, host) = (books.engines[books.hosts[id].engine()].name.clone(), books.hosts[id].name().clone());
    let mut labels = books.hosts.settings().labels(&engine, &host);
    for (key, value) in changes {
        match value {
            Some(value) => labels.insert(key, value),
            None => labels.remove(&key),
        };
    }
    books.hosts.settings_mut().set_labels(engine.clone(), host.clone(), labels.clone());
    books.hosts.relabel(id);
    let message = format!("the labels of host {host} were changed");
    keep(state, Setting::HostLabels { engine, host, labels }, true, message);
    hosts::changed(state, id);
    Ok(show::host(&state.view(), &state.books.hosts[id]))
}

/// Starts or ends the drain of all of these hosts, or of none, and shows them.
pub(super) fn set_drain(
    state: &mut State,
    request: &DrainRequest,
    is_drained: bool,
) -> Result<Vec<api::Host>, Refusal> {
    let (chosen, keys) = drains_of(&state.books, request, is_drained)?;
    for key in keys {
        // Asking again, as one does to wait for it, keeps the deadline.
        let earlier = state.books.hosts.settings().drains().get(&key).and_then(|drain| drain.deadline());
        let deadline = request.deadline.map(|deadline| state.now + deadline).or(earlier);
        state.books.hosts.settings_mut().set_drain(key.clone(), is_drained.then_some(Drain::new(deadline)));
        let (engine, host) = key;
        let what = host.as_ref().map_or_else(|| format!("engine `{engine}`"), |host| format!("host {host}"));
        let message = format!("{what} is {}", if is_drained { "to be drained" } else { "undrained" });
        keep(state, Setting::Drain { engine, host, deadline }, is_drained, message);
    }
    for &host in chosen.iter().filter(|_| !is_drained) {
        state.books.failures.acquit(host);
        state.books.hosts.set_quarantine(host, None);
    }
    // All are closed before any run is moved, so that none moves to another of them.
    for &host in &chosen {
        hosts::apply_drain(state, host);
    }
    for &host in &chosen {
        hosts::changed(state, host);
    }
    Ok(chosen.into_iter().map(|host| show::host(&state.view(), &state.books.hosts[host])).collect())
}

/// The hosts that a request is about, and the drains that it starts or ends.
fn drains_of(books: &Books, request: &DrainRequest, is_drained: bool) -> Result<(Vec<HostId>, Vec<DrainKey>), Refusal> {
    let drains = books.hosts.settings().drains();
    let mut hosts = request.hosts.iter().map(|name| host_named(books, name)).collect::<Result<Vec<_>, _>>()?;
    let key = |&host: &HostId| {
        (books.engines[books.hosts[host].engine()].name.clone(), Some(books.hosts[host].name().clone()))
    };
    let mut keys: Vec<_> = hosts.iter().map(key).collect();
    if let Some(name) = &request.engine {
        hosts.extend(
            books.hosts.of_engine(books.engines.named(name).ok_or_else(|| Refusal::NoSuchEngine(name.clone()))?),
        );
        keys.push((name.clone(), None));
        keys.extend(drains.keys().filter(|(engine, host)| engine == name && host.is_some() && !is_drained).cloned());
    }
    let stays_drained = |(engine, _): &&DrainKey| {
        !is_drained && request.engine.as_ref() != Some(engine) && drains.contains_key(&(engine.clone(), None))
    };
    if let Some((engine, _)) = keys.iter().find(stays_drained) {
        return Err(Refusal::Conflict(format!(
            "all of engine `{engine}` is drained; run `keirin undrain --engine {engine}`"
        )));
    }
    Ok((hosts, keys))
}

/// Runs that start from now on get the new value.
pub(super) fn set_secret(state: &mut State, sealed: Arc<SealedSecret>) -> Result<(), Refusal> {
    let (pool, name) = (&sealed.secret.pool, &sealed.secret.name);
    state.books.pools.find(pool).ok_or_else(|| Refusal::NoSuchPool(pool.clone()))?;
    keep(state, Setting::Secret(sealed.clone()), true, format!("secret `{name}` of {pool} was set"));
    state.books.secrets.insert(sealed);
    Ok(())
}

/// Deletes a secret, unless a live job uses it.
pub(super) fn delete_secret(state: &mut State, key: &SecretKey) -> Result<(), Refusal> {
    let ((pool, name, _), secrets) = (key, &state.books.secrets);
    let sealed =
        secrets.get(key).ok_or_else(|| Refusal::NoSuchSecret { pool: pool.clone(), name: name.clone() })?.clone();
    let uses_it = |job: &Job| {
        !job.stored().killed
            && job.spec().secrets.iter().any(|secret| secrets.find(job.definition(), &secret.name) == Some(&sealed))
    };
    if let Some(job) = state.books.jobs.ids_where(uses_it).first() {
        return Err(Refusal::Conflict(format!("job {job} uses secret `{name}`; change it or kill it first")));
    }
    state.books.secrets.remove(key);
    keep(state, Setting::Secret(sealed), false, format!("secret `{name}` of {pool} was deleted"));
    Ok(())
}
