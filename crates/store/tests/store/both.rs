//! What holds in both databases.

use keirin_model::{Incarnation, JobId, JobSpec, JobState, Submission, TaskId, TaskState, Time, api::JobQuery};
use keirin_scheduler::{NewJob, Query, Request};
use keirin_store::{Cutoff, TaskFilter};
use serde_json::{Value, json};

use crate::rig::{Database, Rig, scheduler_from};

pub(crate) fn a_reopened_store_gives_back_what_is_live_and_nothing_else(database: &Database) {
    let mut rig = Rig::new(database);
    let done = rig.submit(json!({"command": "true"}));
    rig.exit(done, 0, 0);
    let live = rig
        .submit(json!({"command": ["x", "é"], "instances": 1_000_000, "timeout": "1h", "resources": {"cpu": 0.999}}));
    rig.exit(live, 2, 1);
    let (before, cluster) = (rig.store.load().unwrap(), rig.store.cluster());
    drop(rig.store);

    let store = database.open().unwrap();
    assert_eq!((store.load().unwrap(), store.cluster()), (before.clone(), cluster));
    assert_eq!((before.jobs.len(), before.jobs[0].tasks.len(), before.runs.len()), (1, 4, 4));
    let mut restored = scheduler_from(&store);
    // As in the server, a query follows a turn, which works out the entitlements.
    restored.schedule(rig.now, 1000);
    restored.check_invariants().unwrap();
    assert_eq!(
        restored.query(rig.now, Query::Census).into_census(),
        rig.scheduler.query(rig.now, Query::Census).into_census()
    );
    assert_eq!(
        restored.query(rig.now, Query::Hosts).into_hosts(),
        rig.scheduler.query(rig.now, Query::Hosts).into_hosts()
    );
}

pub(crate) fn a_commit_applies_whole_or_not_at_all(database: &Database) {
    let mut rig = Rig::new(database);
    let spec = serde_json::from_value::<JobSpec>(json!({"command": "true"})).unwrap();
    let new = NewJob { idempotency_key: Some("key".to_owned()), ..Submission::from(spec).into() };
    let [first, second] = [new.clone(), new].map(|new| {
        rig.scheduler.handle(Time(0), Request::submit(new)).into_job().unwrap();
        rig.changes()
    });
    assert!(rig.store.commit(&[first.clone(), second]).is_err());
    assert_eq!(rig.store.load().unwrap(), Default::default());
    while !rig.store.lead().unwrap() {}
    rig.store.commit(&[first]).unwrap();
    assert_eq!(rig.store.find_job_by_key("key").unwrap(), Some(JobId(1)));
}

pub(crate) fn a_commit_of_many_large_jobs_in_any_script_comes_back_whole(database: &Database) {
    let mut rig = Rig::new(database);
    let file = json!({"command": "true", "labels": {"large": "x".repeat(3 << 20), "é\u{0}": "競輪 🚴\\é"}});
    let spec: JobSpec = serde_json::from_value(file).unwrap();
    for _ in 0..7 {
        rig.scheduler.handle(rig.now, Request::submit(Submission::from(spec.clone()))).into_job().unwrap();
    }
    let changes = rig.changes();
    rig.store.commit(&[changes]).unwrap();
    let jobs = rig.store.load().unwrap().jobs;
    assert!(jobs.len() == 7 && jobs.iter().all(|job| job.definition.spec.labels == spec.labels));
    let search: JobQuery = serde_json::from_value(json!({"search": "競輪"})).unwrap();
    assert_eq!(rig.store.jobs(&search, None, 1).unwrap().len(), 1);
}

pub(crate) fn an_incarnation_is_accepted_once(database: &Database) {
    let rig = Rig::new(database);
    assert_eq!([7, 7].map(|id| rig.store.add_incarnation(Incarnation(id)).unwrap()), [true, false]);
}

pub(crate) fn a_store_from_a_newer_release_is_refused(database: &Database) {
    drop(Rig::new(database));
    database.execute("INSERT INTO refinery_schema_history SELECT 999, 'future', applied_on, checksum FROM refinery_schema_history LIMIT 1");
    assert!(database.open().err().unwrap().to_string().contains("newer release"));
}

pub(crate) fn jobs_are_found_by_every_condition(database: &Database) {
    let mut rig = Rig::new(database);
    let first = rig.submit(json!({"name": "train", "command": "python Train.py", "labels": {"team": "a'b", "x": "1"}}));
    rig.submit(json!({"name": "train", "command": ["echo", "100%"], "labels": {"team": "c"}}));
    rig.submit(json!({"name": "other", "command": "true"}));
    rig.exit(first, 0, 1);

    let ids = |query: Value| -> Vec<u64> {
        let query: JobQuery = serde_json::from_value(query).unwrap();
        rig.store.jobs(&query, None, 10).unwrap().iter().map(|job| job.id.0).collect()
    };
    assert_eq!(ids(json!({"name": "train"})), [2, 1]);
    assert_eq!(ids(json!({"state": [JobState::Failed, JobState::Killed]})), [1]);
    assert_eq!(ids(json!({"label": ["team=a'b", "x"]})), [1]);
    assert_eq!(ids(json!({"search": "TRAIN.PY"})), [1]);
    assert_eq!(ids(json!({"search": "%"})), [2]);
    assert_eq!(ids(json!({"since": Time(2000), "until": Time(3000)})), [2]);
    assert_eq!((ids(json!({"pool": "/"})).len(), ids(json!({"pool": "/def"})).len()), (3, 0));

    let found = |text: &str| rig.store.find_job(&text.parse().unwrap(), "").unwrap().map(|job| job.id.0);
    assert_eq!(
        ["train", "/default/train", "last", "1", "/a/train"].map(found),
        [Some(2), Some(2), Some(3), Some(1), None]
    );
}

pub(crate) fn pages_of_any_size_add_up_to_the_same_lists(database: &Database) {
    let mut rig = Rig::new(database);
    let job = rig.submit(json!({"command": "work", "instances": 7, "retries": 1}));
    rig.submit(json!({"command": "work", "instances": 3}));
    [(0, 1), (0, 1), (2, 0)].into_iter().for_each(|(index, code)| rig.exit(job, index, code));

    for (filter, task_count, run_count) in [
        (TaskFilter::default(), 10, 7),
        (TaskFilter { job: Some(job), indexes: 0..3, ..TaskFilter::default() }, 3, 4),
        (TaskFilter { states: vec![TaskState::Pending, TaskState::Failed], ..TaskFilter::default() }, 5, 2),
        (TaskFilter { states: vec![TaskState::Starting], host: Some("b".into()), ..TaskFilter::default() }, 2, 2),
    ] {
        let (tasks, runs) = (rig.store.tasks(&filter, None, 99).unwrap(), rig.store.runs(&filter, None, 99).unwrap());
        assert_eq!((tasks.len(), runs.len()), (task_count, run_count), "{filter:?}");
        for (at, task) in tasks.iter().enumerate() {
            let page = rig.store.tasks(&filter, Some(TaskId { job: task.job, index: task.index }), 2).unwrap();
            assert_eq!(page, tasks[at + 1..tasks.len().min(at + 3)]);
        }
        for (at, run) in runs.iter().enumerate() {
            let page = rig.store.runs(&filter, Some((run.id.task, run.id.serial)), 2).unwrap();
            assert_eq!(page, runs[at + 1..runs.len().min(at + 3)]);
        }
    }
}

pub(crate) fn only_what_has_ended_is_forgotten_and_the_oldest_first(database: &Database) {
    let mut rig = Rig::new(database);
    let live = rig.submit(json!({"command": "work", "retries": 9}));
    (0..3).for_each(|_| rig.exit(live, 0, 1));
    let ended = [(); 3].map(|()| {
        let job = rig.submit(json!({"command": "work"}));
        rig.exit(job, 0, 0);
        job
    });
    let (store, all) = (&rig.store, Cutoff { since: Time(0), jobs: 9, runs: 99 });
    let outdated = |cutoff| store.outdated_jobs(cutoff).unwrap();
    assert_eq!(outdated(all), []);
    assert_eq!(outdated(Cutoff { jobs: 1, ..all }), ended[..2]);
    assert_eq!(outdated(Cutoff { runs: 2, ..all }), ended[..1]);
    assert_eq!(outdated(Cutoff { since: rig.now, ..all }), ended);

    let before = store.load().unwrap();
    assert_eq!(store.forget_jobs(&[live, ended[0], ended[1]]).unwrap(), 3);
    while store.trim_history(Cutoff { since: rig.now, ..all }).unwrap() {}
    let runs = store.runs(&TaskFilter::default(), None, 99).unwrap();
    assert_eq!(Vec::from_iter(runs.iter().map(|run| (run.id.task.job, run.attempt))), [(live, 4), (ended[2], 1)]);
    assert_eq!((store.load().unwrap(), store.events(None, 0, 99).unwrap()), (before, vec![]));
}

pub(crate) fn a_copy_there_and_back_is_whole_and_overwrites_no_work(database: &Database) {
    let (first, last) = (Database::sqlite(), Database::sqlite());
    let mut rig = Rig::new(&first);
    let job = rig.submit(json!({"command": "é '\\", "instances": 9}));
    rig.exit(job, 1, 1);
    let (middle, last) = (database.open().unwrap(), last.open().unwrap());
    middle.copy_from(&rig.store).unwrap();
    last.copy_from(&middle).unwrap();
    let all = |store: &keirin_store::Store| {
        (store.cluster(), store.load(), store.runs(&TaskFilter::default(), None, 99), store.events(None, 0, 99))
    };
    assert_eq!(all(&last), all(&rig.store));
    assert!(middle.copy_from(&last).unwrap_err().to_string().contains("has had jobs"));
}
