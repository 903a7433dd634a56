//! A store in either database, fed by the real scheduler.

use std::collections::BTreeMap;

use keirin_model::{
    Incarnation, JobId, JobSpec, Resources, Submission, TaskId, Time,
    engine::{Ending, EngineId, EngineInfo, HostReport, Outcome, Report, RunStatus},
    record::Changes,
};
use keirin_scheduler::{Input, Request, Scheduler};
use keirin_store::Store;
use serde_json::Value;
use tempfile::TempDir;

use crate::postgres::Postgres;

pub(crate) enum Database {
    Sqlite(TempDir),
    Postgres(Postgres),
}

impl Database {
    pub(crate) fn sqlite() -> Self {
        Self::Sqlite(TempDir::new().unwrap())
    }

    pub(crate) fn postgres() -> Self {
        Self::Postgres(Postgres::up())
    }

    pub(crate) fn open(&self) -> keirin_store::Result<Store> {
        match self {
            Self::Sqlite(folder) => Store::sqlite(&folder.path().join("keirin.db")),
            Self::Postgres(server) => Store::postgres(&server.url_with_tls()),
        }
    }

    pub(crate) fn execute(&self, sql: &str) {
        match self {
            Self::Sqlite(folder) => {
                rusqlite::Connection::open(folder.path().join("keirin.db")).unwrap().execute_batch(sql).unwrap()
            }
            Self::Postgres(server) => drop(server.run("sql", &[sql])),
        }
    }
}

pub(crate) struct Rig {
    pub(crate) store: Store,
    pub(crate) scheduler: Scheduler,
    pub(crate) now: Time,
}

pub(crate) fn scheduler_from(store: &Store) -> Scheduler {
    let engine = EngineInfo::new("engine".parse().unwrap());
    let mut scheduler =
        Scheduler::new(Time(0), Incarnation(1), &Default::default(), vec![engine], store.load().unwrap());
    scheduler.handle(Time(0), Input::report(EngineId(0), Report::Connected));
    for name in ["a", "b"] {
        let capacity = Resources { cpu: 2000, ..Resources::ZERO };
        scheduler.handle(
            Time(0),
            Input::report(EngineId(0), Report::Host(HostReport::new(name.into(), BTreeMap::new(), capacity))),
        );
    }
    scheduler
}

impl Rig {
    pub(crate) fn new(database: &Database) -> Self {
        let store = database.open().unwrap();
        assert!(store.lead().unwrap());
        Self { scheduler: scheduler_from(&store), store, now: Time(1000) }
    }

    pub(crate) fn changes(&mut self) -> Changes {
        self.scheduler.schedule(self.now, 1000);
        self.now.0 += 1000;
        self.scheduler.take_effects().changes
    }

    pub(crate) fn submit(&mut self, file: Value) -> JobId {
        let spec: JobSpec = serde_json::from_value(file).unwrap();
        let id = self.scheduler.handle(self.now, Request::submit(Submission::from(spec))).into_job().unwrap().id;
        let changes = self.changes();
        self.store.commit(&[changes]).unwrap();
        id
    }

    pub(crate) fn exit(&mut self, job: JobId, index: u32, code: i32) {
        let run = self.store.run(TaskId { job, index }, None).unwrap().unwrap().id;
        let status = RunStatus::Ended(Ending::new(self.now, Outcome::Exited(code), None));
        self.scheduler.handle(self.now, Input::report(EngineId(0), Report::Run { run, status, receipt: None }));
        // A retry may wait this long for another host.
        self.now.0 += if code == 0 { 0 } else { 10_000 };
        let changes = self.changes();
        self.store.commit(&[changes]).unwrap();
    }
}
