//! What a submit would do, found by making its plans on a draft.

use std::{collections::BTreeMap, sync::Arc};

use keirin_model::{
    JobId, JobKind, JobSpec, Resources,
    api::{self, Preview},
    record::JobDefinition,
};

use super::{
    admission::{self, Outlook, cap_on},
    backfill::{self, Prospects},
    daemons::is_for_host,
    draft::Trial,
    eligible, explain, forecast, now, order,
    preempt::{Eviction, Planner},
    submission::{self, Submit},
    view::View,
};
use crate::{
    agenda::{Line, Waste},
    books::{
        holds::{Hold, HoldKind, Holds},
        hosts::{HostsDraft, HostsView},
        jobs::Job,
        pools::Pools,
    },
    ids::{HostId, LineId},
    refusal::Refusal,
    terms::{Demand, Domains, NewJob, Seat, Unit},
};

/// The scheduler stands still for a dry run, so it seats no more tasks than this, and fewer by eviction.
const MOST_SEATS: u64 = 5000;
const MOST_SEATS_BY_EVICTION: u64 = 500;

/// Where the job would run, and whom it would evict, if nothing else happened. `id` is the one that it would get.
pub(crate) fn preview(view: &View, new: NewJob, id: JobId) -> Result<Preview, Refusal> {
    let (mut preview, spec) = (Preview::default(), new.submission.job.clone());
    let Submit::New(mut job) = submission::decide(view, new, id)? else {
        preview.update = update(view, &spec);
        return Ok(preview);
    };
    let mut pools = view.pools.clone();
    job.set_leaf(pools.leaf_for(job.pool(), &job.stored().owner));
    let lines = lines_of(view, &job);
    let is_in_order = !job.is_service();
    let total = if is_in_order { job.tasks().counts().pending } else { lines.iter().map(|line| line.units).sum() };
    let mut run = DryRun::new(view, *job, &lines, pools);

    let mut stuck = Vec::new();
    for mut line in lines {
        // A batch job's tasks start in order of index, so none passes one that waits.
        if !is_in_order || stuck.is_empty() {
            run.start_at_once(&mut line, &mut preview);
        }
        stuck.extend((line.units > 0).then_some(line));
    }
    if !preview.partial && (run.seated < total || spec.schedule.is_some()) {
        preview.why = Some(explain::explain_unstarted(&run.view(), &run.trial.job, stuck.first(), run.seated));
    }
    let most = run.seated + MOST_SEATS_BY_EVICTION;
    for mut line in stuck {
        run.start_by_eviction(&mut line, most, &mut preview);
        if is_in_order && line.units > 0 {
            break;
        }
    }
    let mut victims: Vec<_> = run.trial.evicted.iter().map(|serial| view.runs[serial].record()).collect();
    victims.sort_by_key(|run| run.id.task);
    preview.evictions = victims
        .into_iter()
        .map(|run| api::Eviction::new(run, view.jobs[run.id.task.job].spec().pool.clone()))
        .collect();
    preview.waiting = total - run.seated;
    Ok(preview)
}

/// The lines that the job would be in, now or once its earlier tasks have started. None of them is in the queue.
fn lines_of(view: &View, job: &Job) -> Vec<Line> {
    let (engines, mut units) = (view.engines.infos(), Vec::<(Arc<Unit>, u64)>::new());
    if job.spec().kind == JobKind::Daemon {
        let hosts = view.hosts.iter().filter(|host| host.is_up() && is_for_host(view, job, host));
        units.extend(hosts.map(|host| (Arc::new(job.unit_of(0).tied_to(host.id(), false, engines)), 1)));
    } else if !job.spec().volumes.is_empty() {
        let home = |index| view.host_of(view.volumes.of_task(job.spec(), index)?);
        let tied = |index| Some(Arc::new(job.unit_of(index).tied_to(home(index)?.id(), true, engines)));
        units.extend(
            (0..job.tasks().extent()).map(|index| (tied(index).unwrap_or_else(|| job.unit_of(index).clone()), 1)),
        );
    } else if !job.is_held_back() {
        units.extend(job.gang_unit(engines).map(|gang| (Arc::new(gang), 1)));
        let mut vacancies = job.vacancies().saturating_sub(job.spec().gang_size().into());
        for (unit, count) in job.pending_parts(job.spec().gang_size()..u32::MAX) {
            units.push((unit.clone(), count.min(vacancies)));
            vacancies -= count.min(vacancies);
        }
    }
    let line = |(unit, count): (Arc<Unit>, u64)| {
        let mut line = Line::new(LineId(u32::MAX), job.pool(), unit, job.spec().timeout, job.rank(), view.now);
        (line.units, line.eligible) = (count, eligible::cohorts_for(view, &line.unit));
        line
    };
    units.into_iter().filter(|&(_, count)| count > 0).map(line).collect()
}

/// What stands in for the books while a job is tried out.
struct DryRun<'a> {
    real: &'a View<'a>,
    trial: Trial,
    hosts: HostsDraft,
    pools: Pools,
    holds: Holds,
    /// `None` if the real one is up to date.
    waste: Option<Waste>,
    /// How many of the job's tasks have been given seats.
    seated: u64,
}

impl<'a> DryRun<'a> {
    fn new(real: &'a View<'a>, job: Job, lines: &[Line], mut pools: Pools) -> Self {
        let demand = lines.iter().fold(Demand::default(), |sum, line| sum + Demand::new(&line.unit.usage, line.units));
        pools.change_demand(job.pool(), &Demand::default(), &demand, false);
        pools.divide(real.now, real.hosts.capacity(), |pool| real.runs.has_evictable(pool));

        // Room that is free would be offered once it was asked for.
        let mut hosts = HostsDraft::default();
        let least = lines.iter().map(|line| line.unit.least).reduce(Resources::least).unwrap_or_default();
        let unoffered = real.hosts.iter().filter(|host| host.is_rationed() && host.is_up() && least.fits(&host.free()));
        for host in unoffered
            .filter(|host| lines.iter().any(|line| real.pair(line.unit.shape(), host).matches().is_ok()))
            .take(MOST_SEATS as usize)
        {
            hosts.offer_all(&real.hosts, host.id());
        }
        let cohorts = real.hosts.cohorts();
        Self {
            real,
            trial: Trial { job, domains: Domains::new(), evicted: Default::default() },
            hosts,
            pools,
            holds: real.holds.clone(),
            waste: real.waste.is_stale(real.shapes, cohorts).then(|| Waste::new(real.shapes, cohorts)),
            seated: 0,
        }
    }

    fn view(&self) -> View<'_> {
        View {
            hosts: HostsView::new(self.real.hosts.book(), Some(&self.hosts)),
            pools: &self.pools,
            holds: &self.holds,
            waste: self.waste.as_ref().unwrap_or(self.real.waste),
            trial: Some(&self.trial),
            ..*self.real
        }
    }

    /// Takes turns for the line, as the scheduler would, until it is empty or must wait.
    fn start_at_once(&mut self, line: &mut Line, preview: &mut Preview) {
        let mut applicants = Vec::new();
        while line.units > 0 && self.real.brakes.next_launch().is_some() {
            let view = self.view();
            if self.seated >= MOST_SEATS {
                preview.partial = true;
                return;
            }
            if let Some(capped) = cap_on(&view, line, Outlook::Now) {
                line.state = admission::state_at(&view, line, capped);
                return;
            }
            let search = now::search(&view, line);
            line.cursor = search.cursor;
            let seats = match search.seats {
                Ok(seats) => seats,
                Err(unseated) => {
                    (line.state, line.gave_up) = (now::state_without_room(line), unseated.gave_up);
                    return;
                }
            };
            match backfill::applicant_against(&view, line, seats[0].host)
                .filter(|applicant| !applicants.contains(&applicant.line))
            {
                Some(applicant) => {
                    applicants.push(applicant.line);
                    self.hold_room_for(applicant);
                }
                None => self.take_seats(line, &seats, &mut preview.starts),
            }
        }
    }

    fn hold_room_for(&mut self, applicant: backfill::Applicant) {
        let (sleeper, now) = (&self.real.agenda.queue[applicant.line], self.real.now);
        let Prospects::Seats(seats) = backfill::prospects(&self.view(), sleeper) else { return };
        if let Some(displaced) = applicant.displaces {
            self.holds.remove(displaced);
        }
        let job = self.real.first_job(sleeper).definition().clone();
        let id = self.holds.add(Hold::new(
            HoldKind::Backfill,
            (sleeper.id, sleeper.pool, sleeper.unit.clone()),
            job,
            seats,
            now,
        ));
        for host in self.holds[id].hosts().collect::<Vec<HostId>>() {
            let ready = forecast::readiness(&self.view(), &self.holds[id], host);
            self.holds.set_readiness(id, host, ready);
        }
    }

    /// Evicts for the line, as the scheduler would once the delay is over, until `most` tasks have seats.
    fn start_by_eviction(&mut self, line: &mut Line, most: u64, preview: &mut Preview) {
        let mut planner = Planner::default();
        while self.real.brakes.next_launch().is_some() && !preview.partial {
            let view = self.view();
            let plan = order::grounds(&view, line).and_then(|grounds| planner.next(&view, line, grounds));
            let Some(Eviction { seats, victims }) = plan else { return };
            if self.seated >= most {
                preview.partial = true;
                return;
            }
            for run in victims.into_iter().map(|victim| &self.real.runs[victim]) {
                self.trial.evicted.add(run, &self.pools);
                self.hosts.end_run(&self.real.hosts, run.host(), run.record());
                if let Some(charge) = run.charge() {
                    self.pools.discharge(charge.pool, &run.resources(), charge.class, false);
                }
            }
            self.take_seats(line, &seats, &mut preview.starts_after_evictions);
        }
    }

    fn take_seats(&mut self, line: &mut Line, seats: &[Seat], starts: &mut BTreeMap<Arc<str>, u64>) {
        let shapes = line.unit.members.iter().flat_map(|(shape, count)| std::iter::repeat_n(shape, *count as usize));
        for (shape, seat) in shapes.zip(seats) {
            let host = &self.real.hosts[seat.host];
            self.hosts.seat(&self.real.hosts, self.trial.job.definition(), seat);
            self.pools.charge(line.pool, &seat.grant.resources, shape.class, 1);
            if let Some(value) = shape.spread().and_then(|key| host.labels().get(key)) {
                self.trial.domains.count(value, 1);
            }
            *starts.entry(host.name().clone()).or_default() += 1;
        }
        self.pools.change_demand(line.pool, &Demand::new(&line.unit.usage, 1), &Demand::default(), true);
        line.units -= 1;
        self.seated += seats.len() as u64;
    }
}

/// What a submit would change in the job that has its name and pool.
fn update(view: &View, spec: &JobSpec) -> Option<api::Update> {
    let job = view.jobs.named(&spec.pool, &spec.name())?;
    let definition = JobDefinition { spec: spec.clone(), ..JobDefinition::clone(job.definition()) };
    let changed = submission::new_job(view, definition, job.stored().clone()).ok()?;
    let wanted = job.tasks().ranges(0..u32::MAX).filter(|(_, task)| task.version > 0);
    let wanted: Vec<_> = wanted.flat_map(|(tasks, task)| tasks.map(move |index| (index, task.version))).collect();
    let is_kept = |&&(index, _): &&(u32, u32)| match job.service().and_then(|service| service.posts().get(&index)) {
        Some(&host) => is_for_host(view, &changed, view.hosts.get(host)),
        None => index < spec.instances,
    };
    let kept: Vec<_> = wanted.iter().filter(is_kept).collect();
    let tasks = match spec.kind {
        JobKind::Service => spec.instances,
        JobKind::Daemon => {
            view.hosts.iter().filter(|host| host.is_up() && is_for_host(view, &changed, host)).count() as u32
        }
        _ => 0,
    };
    let mut update = api::Update::default();
    update.differences = job.spec().differences(spec);
    update.restarted =
        kept.iter().filter(|&&&(index, version)| !job.version(version).spec.runs_alike(spec, index)).count() as u32;
    update.removed = (wanted.len() - kept.len()) as u32;
    update.added = tasks.saturating_sub(kept.len() as u32);
    update.at_once = spec.rollout().batch.min(spec.budget()).min(update.restarted);
    Some(update)
}
