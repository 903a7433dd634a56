//! The one thread that owns the scheduler, for one term of leading after another.

use std::{
    io,
    ops::ControlFlow,
    panic::{self, AssertUnwindSafe},
    sync::{
        Arc,
        mpsc::{self, RecvTimeoutError},
    },
    thread,
    time::{Duration, SystemTime},
};

use keirin_engine::{Engine, Link};
use keirin_model::{
    Incarnation, Name, Policy, Time,
    clock::Clock,
    engine::{EngineId, EngineInfo},
    record::{Setting, Snapshot},
};
use keirin_scheduler::Scheduler;
use tokio::{
    runtime::{Handle, Runtime},
    task::JoinSet,
    time::timeout,
};
use tokio_util::sync::CancellationToken;

use crate::{
    FAREWELL, Shared, StartError,
    clocks::{self, Alarm},
    inbox::Inbox,
    pipeline::{Outlets, Pipeline},
    turn::{self, QueryBudget},
};

/// Between tries at leading, and between a leader's signs of life.
const PULSE: Duration = Duration::from_millis(400);
/// While jobs are live, the wall clock is looked at this often, so that schedules follow a step that no request reveals.
const CLOCK_WATCH: Duration = Duration::from_secs(1);

/// What the wall clock says. Durations must not be measured by it.
pub(crate) fn now() -> Time {
    SystemTime::now().into()
}

pub(crate) struct Driver {
    pub(crate) shared: Arc<Shared>,
    pub(crate) inbox: Inbox,
    pub(crate) engines: Vec<(EngineInfo, Arc<dyn Engine>)>,
    pub(crate) policy: Policy,
    pub(crate) forget_engines: Vec<Name>,
    /// What the next term starts from, if it has been loaded.
    pub(crate) loaded: Option<(Incarnation, Snapshot)>,
}

impl Driver {
    /// Loads the store under a new incarnation, unless another server leads.
    pub(crate) fn try_to_lead(&mut self) -> Result<(), StartError> {
        let Shared { store, bulletin, .. } = &*self.shared;
        if !store.lead()? {
            bulletin.stand_by();
            return Ok(());
        }
        let mut incarnations =
            std::iter::repeat_with(|| Incarnation(getrandom::u32().expect("the kernel gives random numbers")));
        let incarnation =
            incarnations.find_map(|new| store.add_incarnation(new).map(|is_new| is_new.then_some(new)).transpose());
        let (incarnation, snapshot) =
            (incarnation.expect("they have no end")?, with_pulse(&self.shared, || store.load())?);
        let is_known = |name: &Name| {
            self.engines.iter().any(|(engine, _)| engine.name == *name) || self.forget_engines.contains(name)
        };
        if let Some(stranded) = snapshot.runs.iter().find(|run| !run.replaced && !is_known(&run.site.engine)) {
            return Err(StartError::EngineMissing(stranded.site.engine.clone()));
        }
        if snapshot.settings.iter().any(|setting| matches!(setting, Setting::Secret(_)))
            && !self.shared.vault.0.exists()
        {
            tracing::warn!(
                "the store has secrets, but their key is not in {}, so their jobs will fail; copy it there",
                self.shared.vault.0.display()
            );
        }
        // Adding the incarnation has synced the store, so its events may be read while the scheduler is being built.
        bulletin.last_event.send_replace(snapshot.counters.event);
        self.loaded = Some((incarnation, snapshot));
        Ok(())
    }

    /// The engines run on `server`.
    pub(crate) fn spawn(mut self, server: Handle, stop: CancellationToken) -> io::Result<thread::JoinHandle<()>> {
        // Only for waiting on the queues and the clock together.
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let mut alarm = {
            let _in_runtime = runtime.enter();
            Alarm::new()?
        };
        thread::Builder::new().name("scheduler".to_owned()).spawn(move || {
            let shared = self.shared.clone();
            while !stop.is_cancelled() {
                if let Some((incarnation, snapshot)) = self.loaded.take() {
                    let term = AssertUnwindSafe(|| {
                        with_pulse(&shared, || self.lead(incarnation, snapshot, &server, &runtime, &mut alarm, &stop))
                    });
                    // Wrong books are not mended in place: they are thrown away, like those of a failed commit.
                    if panic::catch_unwind(term).is_err() {
                        shared.bulletin.fail("the scheduler hit a fault of its own; see the server's log");
                    }
                    shared.store.resign();
                }
                runtime.block_on(self.refuse_for_a_while(&mut alarm, &stop));
                if !stop.is_cancelled()
                    && let Err(error) = self.try_to_lead()
                {
                    shared.store.resign();
                    shared.bulletin.fail(error);
                }
            }
        })
    }

    /// Schedules until the server stops or the store fails. Engines are served only meanwhile.
    fn lead(
        &mut self,
        incarnation: Incarnation,
        snapshot: Snapshot,
        server: &Handle,
        runtime: &Runtime,
        alarm: &mut Alarm,
        stop: &CancellationToken,
    ) {
        let Self { shared, inbox, engines, policy, .. } = self;
        let (reports, mut serving, mut commands) = (inbox.renew_reports(), JoinSet::new(), Vec::new());
        for (id, (info, engine)) in engines.iter().cloned().enumerate() {
            let (sender, link) = Link::new(EngineId(id), reports.clone(), snapshot.memo(&info.name));
            commands.push(sender);
            serving.spawn_on(async move { engine.serve(link).await }, server);
        }
        let outlets =
            Outlets { shared, engines: engines.iter().map(|(info, _)| info.clone()).collect(), commands, reports };
        let last_event = snapshot.counters.event;
        let reading = clocks::read();
        let clock = Clock::resume(&snapshot, clocks::boot(), reading);
        let mut scheduler =
            Scheduler::new(clock.steady(reading), incarnation, policy, outlets.engines.clone(), snapshot);
        scheduler.set_clock(clock);
        shared.bulletin.recover(last_event);
        thread::scope(|threads| {
            let pipeline = Pipeline::start(threads, &outlets);
            let mut queries = QueryBudget::new();
            // A turn's effects are on their way before its queries are answered, so a costly query holds none back.
            while pipeline.push(turn::act(&mut scheduler, inbox)) && pipeline.push(queries.answer(&scheduler, inbox)) {
                let interrupted = async {
                    tokio::select! {
                        () = stop.cancelled() => {}
                        () = shared.bulletin.failure() => {}
                        Some(Err(panic)) = serving.join_next() => shared.bulletin.fail(format!("an engine hit a fault of its own: {panic}")),
                    }
                };
                if runtime.block_on(wait(&scheduler, inbox, alarm, interrupted)).is_break() {
                    break;
                }
            }
            if !stop.is_cancelled() {
                // Another server may be leading already.
                serving.abort_all();
            }
        });
        // The last commit has released the last acknowledgements, and this closes the engines' links.
        drop(outlets);
        runtime.block_on(async { _ = timeout(FAREWELL, async { while serving.join_next().await.is_some() {} }).await });
    }

    /// Drops every input. Callers hear why, and engines say it all again in the next term.
    async fn refuse_for_a_while(&mut self, alarm: &mut Alarm, stop: &CancellationToken) {
        let refuse = async {
            loop {
                self.inbox.filled().await;
                self.inbox.refuse_some();
            }
        };
        tokio::select! { () = stop.cancelled() => {}, () = alarm.sleep(PULSE) => {}, _ = refuse => {} }
    }
}

/// Shows a shared store meanwhile that its leader is alive, and finds out if it has been deposed.
fn with_pulse<T>(shared: &Shared, work: impl FnOnce() -> T) -> T {
    let (working, done) = mpsc::channel::<()>();
    thread::scope(|threads| {
        threads.spawn(move || {
            while shared.store.is_shared() && done.recv_timeout(PULSE) == Err(RecvTimeoutError::Timeout) {
                if let Err(error) = shared.store.confirm_lead() {
                    return shared.bulletin.fail(error);
                }
            }
        });
        let _working = working;
        work()
    })
}

/// Until there is an input or the scheduler has work of its own. It breaks if interrupted.
async fn wait(
    scheduler: &Scheduler,
    inbox: &mut Inbox,
    alarm: &mut Alarm,
    interrupted: impl Future<Output = ()>,
) -> ControlFlow<()> {
    let due = async {
        let now = scheduler.clock().steady(clocks::read());
        let until_wake = scheduler.next_wake().map(|wake| Duration::from(wake - now));
        let until_watch = (scheduler.live_jobs() > 0).then_some(CLOCK_WATCH);
        match until_wake.into_iter().chain(until_watch).min() {
            None => std::future::pending().await,
            Some(Duration::ZERO) => {}
            Some(pause) => alarm.sleep(pause).await,
        }
    };
    tokio::select! {
        biased;
        () = interrupted => ControlFlow::Break(()),
        () = inbox.filled() => ControlFlow::Continue(()),
        () = due => ControlFlow::Continue(()),
    }
}
