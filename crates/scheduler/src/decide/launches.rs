//! What an engine is told to start.

use std::collections::BTreeMap;

use keirin_model::{
    JobId,
    engine::{Expected, Launch, Member, MemberGpus, Rank},
    record::RunRecord,
};

use super::view::View;
use crate::{books::jobs::Job, terms::master_port};

/// Without its rank, if it is one of a gang.
pub(crate) fn launch_of(view: &View, job: &Job, run: &RunRecord) -> Launch {
    let volumes = view.volumes.of_task(job.spec(), run.id.task.index).cloned().map(Box::new);
    let definition = job.version(run.version).clone();
    Launch { volumes, secrets: view.secrets.values_for(&definition), ..Launch::new(run, definition) }
}

/// Each run's place in its gang, by its task's index.
pub(crate) fn ranks(view: &View, job: &Job) -> BTreeMap<u32, Rank> {
    let runs = || job.runs_among(0..job.spec().gang_size()).map(|(index, serial)| (index, &view.runs[serial]));
    let master = runs().next().and_then(|(_, run)| run.record().ports.iter().find(|port| port.name == master_port()));
    let Some(master) = master else { return BTreeMap::new() };
    let members = runs().map(|(index, run)| {
        let has_image =
            job.spec().image.is_some() || job.spec().override_of(index).is_some_and(|(_, keys)| keys.image.is_some());
        let gpus = match (run.resources().gpu, &*run.record().gpus) {
            (0, _) => MemberGpus::None,
            (1000, &[device]) if !has_image => MemberGpus::Shown(device),
            _ => MemberGpus::Private,
        };
        Member { host: run.host(), address: view.hosts[run.host()].address(), gpus }
    });
    runs().map(|(index, _)| index).zip(Rank::of_all(&members.collect::<Vec<_>>(), master.first)).collect()
}

/// What an engine that has connected is told of one of its runs. `gangs` keeps ranks from one call to the next.
pub(crate) fn expected(view: &View, run: &RunRecord, gangs: &mut BTreeMap<JobId, BTreeMap<u32, Rank>>) -> Expected {
    if run.stop.is_some() {
        return Expected::new(run, None);
    }
    let (job, index) = (&view.jobs[run.id.task.job], run.id.task.index);
    let launch = |rank| Box::new(Launch { rank, ..launch_of(view, job, run) });
    // A launch that may not have arrived is made again.
    let in_doubt = if run.started.is_some() {
        None
    } else if index < job.spec().gang_size() {
        // Once one of a gang has ended, the ranks that the others were given cannot be told.
        let rank = gangs.entry(job.id()).or_insert_with(|| ranks(view, job)).get(&index);
        rank.filter(|rank| rank.peers.count == job.spec().gang_size() as usize).map(|rank| launch(Some(rank.clone())))
    } else {
        Some(launch(None))
    };
    let has_health_check = job.version(run.version).spec.health.is_some();
    Expected { checked: has_health_check.then(|| launch(None)), ..Expected::new(run, in_doubt) }
}
