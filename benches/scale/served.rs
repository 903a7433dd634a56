//! The server's loop and its store, with a million live tasks on a simulated engine.

use std::{
    io,
    path::Path,
    sync::{
        Arc, Mutex,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, Instant, SystemTime},
};

use keirin_client::{Client, Output, Stream};
use keirin_engine::{Engine, Link, async_trait};
use keirin_model::{
    engine::{Command, EngineInfo, Report, RunStatus},
    record::RunRecord,
};
use keirin_server::{CancellationToken, Server, Setup};
use keirin_store::Store;
use tokio::{net::UnixListener, runtime::Runtime, task::JoinHandle, time::sleep};

use crate::{
    HOSTS,
    common::{Target, print_row},
    rig::Rig,
    support::postgres::Postgres,
    workload::{Runs, Workload, engine, success},
};

const LOAD: Duration = Duration::from_secs(20);
/// The engine ends no further runs while this many wait to be replaced.
const MOST_AHEAD: u64 = 4000;
const SUBMITTERS: usize = 32;

struct Simulated {
    info: EngineInfo,
    workload: Mutex<Workload>,
    /// How many runs it may have ended by now.
    quota: AtomicU64,
    launched: AtomicU64,
}

#[async_trait]
impl Engine for Simulated {
    fn info(&self) -> EngineInfo {
        self.info.clone()
    }

    async fn serve(&self, mut link: Link) {
        let (mut runs, mut ended) = (Runs::default(), 0);
        link.reports.send(vec![Report::Connected]).await;
        loop {
            let may_end = ended < self.quota.load(Relaxed).min(self.launched.load(Relaxed) + MOST_AHEAD);

            let commands = if may_end {
                link.commands.try_recv().ok()
            } else {
                tokio::time::timeout(Duration::from_millis(5), link.commands.recv()).await.ok().flatten()
            };
            let (now, mut reports) = (SystemTime::now().into(), Vec::new());
            for command in commands.into_iter().flatten() {
                if let Command::Reconcile(expected) = &command {
                    expected.iter().for_each(|run| runs.adopt(run.run, run.resources));
                    for some in expected.chunks(1000) {
                        link.reports
                            .send(
                                some.iter()
                                    .map(|run| Report::Run {
                                        run: run.run,
                                        status: RunStatus::Running { since: now },
                                        receipt: None,
                                    })
                                    .collect(),
                            )
                            .await;
                    }
                }
                self.launched.fetch_add(matches!(command, Command::Launch(_)).into(), Relaxed);
                reports.extend(runs.obey(now, command));
            }
            for (run, held) in runs.end(if may_end { 250 } else { 0 }) {
                self.workload.lock().unwrap().task_ended(held);
                reports.push(success(run, now));
                ended += 1;
            }
            link.reports.send(reports).await;
            tokio::task::yield_now().await;
        }
    }

    async fn read_output(&self, _: &RunRecord, _: Stream, _: u64, _: usize) -> io::Result<Output> {
        Err(io::ErrorKind::Unsupported.into())
    }
}

fn filled(store: Store) -> Arc<Simulated> {
    let mut rig = Rig::new(engine(HOSTS));
    assert!(store.lead().unwrap());
    rig.runs.now = SystemTime::now().into();
    let (sender, stored) = std::sync::mpsc::channel();
    rig.store = Box::new(move |changes| sender.send(changes).unwrap());
    rig.fill();
    Vec::from_iter(stored.try_iter()).chunks(200).for_each(|batches| store.commit(batches).unwrap());
    Arc::new(Simulated { info: engine(HOSTS), workload: Mutex::new(rig.workload), quota: 0.into(), launched: 0.into() })
}

struct Running {
    client: Arc<Client>,
    stop: CancellationToken,
    serving: JoinHandle<io::Result<()>>,
}

fn start(runtime: &Runtime, store: Store, engine: &Arc<Simulated>, socket: &Path) -> Running {
    let (stop, engines) = (CancellationToken::new(), vec![engine.clone() as Arc<dyn Engine>]);
    let setup = Setup {
        store,
        engines,
        config: Default::default(),
        forget_engines: vec![],
        secrets_key: "".into(),
        output_folders: vec![],
        scratch: "".into(),
    };
    let (server, listener) =
        (Server::load(setup, stop.clone()).unwrap(), runtime.block_on(async { UnixListener::bind(socket) }).unwrap());
    Running {
        client: Arc::new(Client::new(socket).unwrap()),
        stop,
        serving: runtime.spawn(server.serve(listener, None, tokio::sync::mpsc::channel(1).1)),
    }
}

impl Running {
    async fn accept_work(&self) {
        self.client
            .submit(&keirin_client::JobSpec::new(keirin_client::Program::Shell("work".to_owned())).into())
            .await
            .unwrap();
    }

    /// Task lives a second.
    async fn load(&self, engine: &Arc<Simulated>, name: &str) -> f64 {
        sleep(Duration::from_secs(3)).await;
        let (began, before) = (Instant::now(), engine.launched.load(Relaxed));
        engine.quota.store(u64::MAX, Relaxed);
        for (engine, client) in std::iter::repeat_n((engine.clone(), self.client.clone()), SUBMITTERS) {
            tokio::spawn(async move {
                while began.elapsed() < LOAD {
                    let job = engine.workload.lock().unwrap().next_job();
                    match job {
                        Some(job) => drop(client.submit(&job.into()).await.unwrap()),
                        None => sleep(Duration::from_millis(5)).await,
                    }
                }
            });
        }
        crate::submits::probe(&self.client, &format!("at full speed on {name}"), || began.elapsed() > LOAD).await;
        engine.quota.store(0, Relaxed);
        (engine.launched.load(Relaxed) - before) as f64 / began.elapsed().as_secs_f64()
    }
}

pub(crate) fn sqlite() {
    on_sqlite();
}

fn on_sqlite() -> f64 {
    let (runtime, folder) = (Runtime::new().unwrap(), tempfile::tempdir().unwrap());
    let open = || Store::sqlite(&folder.path().join("keirin.db")).unwrap();
    let (engine, began) = (filled(open()), Instant::now());
    let server = start(&runtime, open(), &engine, &folder.path().join("socket"));
    runtime.block_on(server.accept_work());
    print_row(
        "seconds from a store of a million live tasks to accepting work",
        "",
        began.elapsed().as_secs_f64(),
        Target::AtMost(5.0),
    );
    let rate = runtime.block_on(server.load(&engine, "SQLite"));
    runtime.block_on(crate::pages::run(server.client.clone()));
    print_row("task lives a second, through the server and SQLite", "", rate, Target::AtLeast(50_000.0));
    server.stop.cancel();
    runtime.block_on(server.serving).unwrap().unwrap();
    rate
}

/// After SQLite, to compare with.
pub(crate) fn postgres() {
    let (on_sqlite, runtime, folder, database) =
        (on_sqlite(), Runtime::new().unwrap(), tempfile::tempdir().unwrap(), Postgres::up());
    let open = || Store::postgres(&database.url).unwrap();
    let engine = filled(open());
    let [leader, standby] = ["one", "two"].map(|socket| start(&runtime, open(), &engine, &folder.path().join(socket)));
    runtime.block_on(async {
        leader.accept_work().await;
        let rate = leader.load(&engine, "PostgreSQL").await;
        print_row(
            "task lives a second on PostgreSQL, over SQLite's",
            &format!("{rate:.0} / {on_sqlite:.0}"),
            rate / on_sqlite,
            Target::AtLeast(0.5),
        );
        let began = Instant::now();
        leader.stop.cancel();
        standby.accept_work().await;
        print_row(
            "seconds until a standby with a million live tasks accepts work",
            "",
            began.elapsed().as_secs_f64(),
            Target::AtMost(15.0),
        );
        standby.stop.cancel();
        standby.serving.await.unwrap().unwrap();
    });
}
