//! Steps of the wall clock. Durations follow the time that passes, and schedules and shown times follow the wall.

use keirin_model::{
    Duration, EndReason, EventKind, JobId, Time, api,
    clock::{Clock, Reading},
    engine::{Ending, Outcome, RunStatus},
    record::Changes,
};
use keirin_scheduler::Scheduler;
use serde_json::json;

use crate::rig::{Cluster, cores};

const HOUR: i64 = 3_600_000;
const DAY: i64 = 24 * HOUR;
const STEPS: [i64; 4] = [-HOUR, 2 * HOUR, 40 * DAY, -40 * DAY];

/// A cluster whose server reads a machine's clocks. The engine's clock is left alone, unless a test says otherwise.
struct Machine {
    cluster: Cluster,
    /// How far the wall clock is ahead of the cluster's `now`.
    ahead: i64,
    boot: &'static str,
}

impl Machine {
    fn new() -> Self {
        let cluster = Cluster::with(&[cores(4)], |cluster| cluster.now = "2026-06-01T12:00:30Z".parse().unwrap());
        let mut machine = Self { cluster, ahead: 0, boot: "first" };
        machine.restart_server();
        machine
    }

    fn wall(&self) -> Time {
        Time(self.cluster.now.0 + self.ahead)
    }

    fn reading(&self) -> Reading {
        Reading { wall: self.wall(), uptime: self.cluster.now - Time(0) }
    }

    fn step(&mut self, by: i64) {
        self.ahead += by;
        self.cluster.scheduler.read_clock(self.reading());
        self.cluster.settle();
    }

    fn restart_server(&mut self) {
        let (incarnation, stored) = self.cluster.store.load();
        let clock = Clock::resume(&stored, Some(self.boot.to_owned()), self.reading());
        let (now, wall) = (clock.steady(self.reading()), self.wall());
        let cluster = &mut self.cluster;
        cluster.scheduler = Scheduler::new(now, incarnation, &cluster.policy, vec![cluster.engine.clone()], stored);
        cluster.scheduler.set_clock(clock);
        cluster.scheduler.read_clock(Reading { wall, uptime: cluster.now - Time(0) });
        (cluster.now, self.ahead) = (now, wall.0 - now.0);
        cluster.connect();
    }

    /// Lets this many minutes pass, in which each job of the schedule ends at once, and says how many it made.
    fn ticks_in(&mut self, minutes: u64) -> usize {
        let before = self.cluster.store.jobs.len();
        for _ in 0..minutes * 6 {
            let live: Vec<_> = self.cluster.live_runs().map(|run| run.id.task.job).collect();
            live.into_iter().for_each(|job| self.cluster.end(job, 0, Outcome::Exited(0)));
            self.cluster.advance(Duration::seconds(10));
        }
        self.cluster.store.jobs.len() - before
    }

    fn shown(&self, job: JobId) -> (api::Job, api::Task) {
        let stored = &self.cluster.store.jobs[&job];
        (api::Job::new(job, &stored.definition.spec, stored.progress.clone()), self.cluster.run(job, 0).clone().into())
    }

    #[track_caller]
    fn assert_times_out_in(&mut self, job: JobId, minutes: u64) {
        self.cluster.advance(Duration(Duration::minutes(minutes).0 - 1));
        assert_eq!(self.cluster.run(job, 0).stop(), None);
        self.cluster.advance(Duration(1));
        assert_eq!(self.cluster.run(job, 0).stop().map(|stop| stop.reason), Some(EndReason::Deadline));
    }
}

#[test]
fn a_timeout_follows_the_time_that_passes_through_a_step_with_the_server_up_or_down() {
    for (step, is_down) in STEPS.into_iter().flat_map(|step| [(step, false), (step, true)]) {
        let mut machine = Machine::new();
        let job = machine.cluster.submit(json!({"timeout": "1h"}));
        machine.cluster.advance(Duration::minutes(10));
        if is_down {
            machine.ahead += step;
        } else {
            machine.step(step);
        }
        machine.cluster.now = machine.cluster.now + Duration::minutes(10);
        machine.restart_server();
        machine.assert_times_out_in(job, 40);
        let told = machine.cluster.events.iter().filter(|event| event.kind == EventKind::Warning);
        assert_eq!(told.filter(|event| event.message.as_ref().unwrap().contains("clock was stepped")).count(), 1);
    }
}

#[test]
fn on_a_machine_whose_clock_is_behind_time_goes_on_from_the_last_that_was_stored() {
    let mut machine = Machine::new();
    let job = machine.cluster.submit(json!({"timeout": "1h"}));
    machine.cluster.advance(Duration::minutes(10));
    machine.cluster.apply(json!([{"path": "/other"}]));
    (machine.boot, machine.ahead) = ("second", -DAY);
    machine.restart_server();
    machine.assert_times_out_in(job, 50);
}

#[test]
fn deadlines_in_a_store_without_a_clock_are_on_the_wall_clock() {
    let mut cluster = Cluster::with(&[cores(4)], |cluster| cluster.now = Time(DAY));
    let job = cluster.submit(json!({"timeout": "1h"}));
    let mut changes = Changes { counters: cluster.store.load().1.counters, ..Changes::default() };
    changes.settings.insert("clock".to_owned(), None);
    cluster.store.commit(&changes);
    cluster.now = cluster.now + Duration::minutes(25);
    let mut machine = Machine { cluster, ahead: 0, boot: "first" };
    machine.restart_server();
    machine.assert_times_out_in(job, 35);
}

#[test]
fn shown_times_follow_the_wall_clock_and_keep_a_runs_length_whichever_clock_its_engine_has() {
    for step in STEPS {
        for engine_ahead in [0, step, 7 * DAY, -7 * DAY] {
            let mut machine = Machine::new();
            let (earlier, job) = (machine.cluster.submit(json!({})), machine.cluster.submit(json!({})));
            machine.cluster.end(earlier, 0, Outcome::Exited(0));
            let history = machine.shown(earlier);
            machine.cluster.advance(Duration::minutes(200));
            machine.step(step);
            assert_eq!(machine.wall() - machine.shown(job).1.started.unwrap(), Duration::minutes(200));

            machine.cluster.advance(Duration::minutes(5));
            let ending = Ending::new(Time(machine.cluster.now.0 + engine_ahead), Outcome::Exited(0), None);
            machine.cluster.report_run(machine.cluster.run(job, 0).id, RunStatus::Ended(ending));
            let (job, run) = machine.shown(job);
            let times = (Some(machine.wall() - Duration::minutes(205)), Some(machine.wall()));
            assert_eq!([(job.started, job.finished), (run.started, run.finished)], [times; 2]);
            assert_eq!(machine.cluster.events.last().unwrap().time, machine.wall());
            assert_eq!(machine.shown(earlier), history);
        }
    }
}

#[test]
fn a_run_that_ended_unseen_on_an_unknown_clock_keeps_its_length() {
    let mut machine = Machine::new();
    machine.cluster.starts_at_once = false;
    let job = machine.cluster.submit(json!({}));
    machine.cluster.advance(Duration::seconds(50));
    let ending = Ending { started: Some(Time(DAY)), ..Ending::new(Time(DAY + 20_000), Outcome::Exited(0), None) };
    machine.cluster.report_run(machine.cluster.run(job, 0).id, RunStatus::Ended(ending));
    let run = machine.shown(job).1;
    assert_eq!(run.finished.unwrap() - run.started.unwrap(), Duration::seconds(20));
}

#[test]
fn every_live_run_is_shown_by_the_new_clock_even_if_the_server_stops_halfway() {
    let mut machine = Machine::new();
    machine.cluster.submit(json!({"instances": 2500, "resources": {"cpu": 0.001}}));
    machine.step(HOUR);
    machine.restart_server();
    assert_eq!(machine.cluster.live_runs().filter(|run| run.clock_offset.0 == HOUR).count(), 2500);
}

#[test]
fn a_schedule_fires_once_for_what_a_step_skips_and_goes_on_when_the_clock_is_put_right() {
    for step in [2 * HOUR, 40 * DAY] {
        let mut machine = Machine::new();
        machine.cluster.submit(json!({"name": "often", "schedule": "* * * * *"}));
        assert_eq!(machine.ticks_in(3), 3);
        machine.step(step);
        assert_eq!((machine.cluster.store.jobs.len(), machine.ticks_in(3)), (5, 3));
        machine.step(-step);
        assert_eq!(machine.ticks_in(3), 3);
    }
}

#[test]
fn after_a_step_back_a_schedule_skips_just_the_ticks_that_have_fired() {
    let mut machine = Machine::new();
    machine.cluster.submit(json!({"name": "often", "schedule": "* * * * *"}));
    assert_eq!(machine.ticks_in(10), 10);
    machine.step(-HOUR);
    machine.restart_server();
    assert_eq!([50, 10, 5].map(|minutes| machine.ticks_in(minutes)), [50, 0, 5]);
}

#[test]
fn a_step_that_is_undone_within_the_minute_makes_no_job() {
    let mut machine = Machine::new();
    machine.cluster.submit(json!({"name": "often", "schedule": "* * * * *"}));
    assert_eq!(machine.ticks_in(1), 1);
    machine.step(-HOUR);
    machine.step(HOUR);
    assert_eq!((machine.cluster.store.jobs.len(), machine.ticks_in(2)), (2, 2));
}

#[test]
fn after_a_step_back_of_over_three_hours_a_schedule_starts_afresh() {
    let mut machine = Machine::new();
    machine.cluster.submit(json!({"name": "hourly", "schedule": "0 * * * *"}));
    assert_eq!(machine.ticks_in(300), 5);
    machine.step(-4 * HOUR);
    assert_eq!(machine.ticks_in(120), 2);
}
