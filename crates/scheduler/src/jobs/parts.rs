//! What a job waits to place next, and all that it waits for.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    ops::Range,
    sync::Arc,
};

use keirin_model::{Feature, JobId, record::JobDefinition};

use super::{Job, tasks::is_ready};
use crate::{
    Scheduler,
    engines::Engine,
    placement::{Shape, Unit},
    pools::{Demand, Pool},
    queue::{LineId, Rank},
};

/// Consecutive tasks that are alike, with the unit that one of them is by itself.
pub(crate) type Part = (Range<u32>, Arc<Unit>);

/// What the queue and the pool have been told of a job.
#[derive(Clone, Default)]
pub(crate) struct Filed {
    /// For each unit that it has ready: the line, and how many of them.
    pub(crate) lines: BTreeMap<Arc<Unit>, (LineId, u64)>,
    /// Its rank in all of them.
    rank: Option<Rank>,
    pub(crate) demand: Demand,
}

/// The last part also stands for any task that is added.
pub(crate) fn parts_of(job: &JobDefinition, pool: &Pool, engines: &[Engine]) -> Vec<Part> {
    let spec = &job.spec;
    let edges = spec.overrides.keys().flat_map(|span| [span.range().start, span.range().end]);
    let edges: Vec<_> = edges.chain([0, spec.instances.max(1)]).collect::<BTreeSet<_>>().into_iter().collect();
    let mut parts: Vec<Part> = Vec::with_capacity(1);
    for edges in edges.windows(2) {
        let mut shape = Shape::new(job.id, &spec.of_task(edges[0]), spec.is_controller(edges[0]), &pool.placements);
        shape.features = shape.features.with(Feature::Submitters, job.submitter.is_confined);
        match parts.last_mut().filter(|(_, unit)| *unit.members[0].0 == shape) {
            Some((tasks, _)) => tasks.end = edges[1],
            None => parts.push((edges[0]..edges[1], Arc::new(Unit::single(Arc::new(shape), engines)))),
        }
    }
    parts
}

pub(crate) fn part_of(parts: &[Part], index: u32) -> &Part {
    &parts[parts.partition_point(|(tasks, _)| tasks.end <= index).min(parts.len() - 1)]
}

impl Job {
    pub(crate) fn shape(&mut self, pool: &Pool, engines: &[Engine]) {
        self.parts = parts_of(&self.definition, pool, engines);
        self.service.iter_mut().for_each(|service| service.parts.clear());
        self.tasks.touch(0..u32::MAX);
    }

    pub(crate) fn rank(&self) -> Rank {
        Rank { priority: Reverse(self.spec().priority), job: self.id() }
    }

    /// How many more tasks `max_parallel` lets it place.
    pub(crate) fn vacancies(&self) -> u64 {
        self.spec().max_parallel.map_or(u64::MAX, u64::from).saturating_sub(self.tasks.counts().placed())
    }

    /// Whether none of its tasks may start: it waits for another job, or its gang for a task that backs off.
    pub(crate) fn is_held_back(&self) -> bool {
        !self.stored.waiting_for.is_empty() || self.tasks.any_backs_off(0..self.spec().gang_size())
    }

    /// Each part that has pending tasks among these, with how many.
    fn pending_parts(&self, among: Range<u32>) -> impl Iterator<Item = (&Arc<Unit>, u64)> {
        let counts = self.parts.iter().map(move |(tasks, unit)| {
            (unit, self.tasks.count_ready(tasks.start.max(among.start)..tasks.end.min(among.end)))
        });
        counts.filter(|&(_, count)| count > 0)
    }

    /// Its gang's pending tasks as one unit, if it has any.
    pub(crate) fn gang_unit(&self, engines: &[Engine]) -> Option<Unit> {
        let members: Vec<_> = self
            .pending_parts(0..self.spec().gang_size())
            .map(|(unit, count)| (unit.members[0].0.clone(), count as u32))
            .collect();
        (!members.is_empty()).then(|| Unit::gang(members, engines))
    }

    /// Whether some task of its gang has a run.
    pub(crate) fn is_gang_placed(&self) -> bool {
        self.runs.first_key_value().is_some_and(|(&index, _)| index < self.spec().gang_size())
    }

    /// What only room keeps from starting, and how many of it. Tasks start in order of index.
    pub(crate) fn next_units(&self, engines: &[Engine]) -> Option<(Arc<Unit>, u64)> {
        let first = self.tasks.first_ready().filter(|_| !self.is_held_back() && self.vacancies() > 0)?;
        if first < self.spec().gang_size() {
            let unit = (!self.is_gang_placed()).then(|| self.gang_unit(engines))??;
            return (u64::from(unit.size()) <= self.vacancies()).then(|| (Arc::new(unit), 1));
        }
        let (tasks, unit) = part_of(&self.parts, first);
        Some((unit.clone(), self.tasks.count_ready(tasks.clone()).min(self.vacancies())))
    }

    /// Tasks that wait for other jobs, or for `max_parallel`, would use no more room if they had it.
    pub(crate) fn demand(&self) -> Demand {
        let mut vacancies = if self.is_held_back() { 0 } else { self.vacancies() };
        self.pending_parts(0..u32::MAX).fold(Demand::default(), |demand, (unit, count)| {
            let count = count.min(vacancies);
            vacancies -= count;
            demand + Demand::new(&unit.usage, count)
        })
    }

    /// The indexes of the tasks that its next unit is made of.
    pub(crate) fn next_tasks(&self, unit: &Arc<Unit>) -> Vec<u32> {
        if let Some(service) = &self.service {
            return service.ready[unit].first().copied().into_iter().collect();
        }
        let pending =
            self.tasks.ranges(self.tasks.first_ready().unwrap_or(0)..u32::MAX).filter(|(_, status)| is_ready(*status));
        pending.flat_map(|(tasks, _)| tasks).take(unit.size() as usize).collect()
    }
}

impl Scheduler {
    /// Brings the queue and the pool's demand up to date with a job.
    pub(crate) fn file_job(&mut self, id: JobId) {
        let job = &self.jobs[&id];
        if job.service.is_some() {
            return self.tend_service(id);
        }
        if job.tasks.counts().pending == 0 && job.filed.demand.tasks == 0 && job.filed.lines.is_empty() {
            return;
        }
        let (next, demand) = (job.next_units(&self.engines), job.demand());
        if let Some(old) =
            job.filed.lines.keys().next().filter(|&old| next.as_ref().is_none_or(|(unit, _)| unit != old)).cloned()
        {
            self.file_units(id, old, 0);
        }
        next.into_iter().for_each(|(unit, count)| self.file_units(id, unit, count));
        self.file_demand(id, demand);
    }

    pub(crate) fn file_demand(&mut self, id: JobId, demand: Demand) {
        let job = self.job_mut(id);
        let (pool, before) = (job.pool, std::mem::replace(&mut job.filed.demand, demand));
        if demand != before {
            self.pools[pool].demand = self.pools[pool].demand - before + demand;
            // A launch only turns demand into allocation.
            if self.is_launching { self.pools.mark_stale(pool) } else { self.pools.wants_changed(pool) }
        }
    }

    /// Says how many of this unit the job has ready.
    pub(crate) fn file_units(&mut self, id: JobId, unit: Arc<Unit>, count: u64) {
        let Some(job) = self.jobs.get_mut(&id) else { return };
        if job.filed.lines.is_empty() {
            job.filed.rank = Some(job.rank());
        }
        let (pool, rank, timeout) = (job.pool, job.filed.rank.unwrap_or(job.rank()), job.spec().timeout);
        let (line, before) = match job.filed.lines.get(&unit) {
            Some(&(_, before)) if before == count => return,
            Some(&filed) => filed,
            None if count == 0 => return,
            None => (self.queue.join(pool, unit.clone(), timeout, rank, self.now), 0),
        };
        if count > 0 {
            job.filed.lines.insert(unit, (line, count));
        } else if job.filed.lines.remove(&unit).is_some() && job.filed.lines.is_empty() {
            // An emptied map keeps its memory.
            job.filed.lines = BTreeMap::new();
        }
        self.queue.set_units(line, self.queue[line].units - before + count);
        self.trim_holds(line);
        if count == 0 {
            self.queue.leave(line, rank);
            self.queue.pool_changed(pool, &self.pools);
        } else if count > before {
            if !self.is_launching {
                self.reclaims.reopen();
            }
            self.consider_reclaiming(pool);
        }
    }

    /// For a job whose rank has changed.
    pub(crate) fn file_afresh(&mut self, id: JobId) {
        let filed: Vec<_> =
            self.jobs[&id].filed.lines.iter().map(|(unit, &(_, count))| (unit.clone(), count)).collect();
        filed.iter().for_each(|(unit, _)| self.file_units(id, unit.clone(), 0));
        filed.into_iter().for_each(|(unit, count)| self.file_units(id, unit, count));
    }

    /// Its pool's `placement` may have changed.
    pub(crate) fn reshape_job(&mut self, id: JobId) {
        let Some(job) = self.jobs.get_mut(&id) else { return };
        job.shape(&self.pools[job.pool], &self.engines);
        self.review_posts(id);
        self.job_changed(id);
    }
}
