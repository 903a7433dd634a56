//! `keirin logs`

use std::{collections::BTreeMap, process::ExitCode};

use keirin_client::{Client, EndReason, JobId, Stream, Task, TaskQuery, TaskSpan};
use keirin_model::TaskRef;

use crate::{
    Global,
    exit::{BadInput, Outcome},
    follow::Follower,
    print::note,
    tail::{Layout, Printer, RUNS_AT_ONCE, Tail},
};

/// Print the output of each task's latest run; a single task's byte for byte
#[derive(clap::Args)]
#[command(after_help = "Example:\n  keirin logs train.3 -f")]
pub(crate) struct Args {
    /// A job, or some of its tasks: train, train.3, 17.0-9
    job: TaskRef,
    /// Go on until the tasks have ended
    #[arg(short, long)]
    follow: bool,
    /// Print standard error instead
    #[arg(long)]
    stderr: bool,
    /// Of this run instead of the latest; with -f, from this run on
    #[arg(long, value_name = "N")]
    attempt: Option<u32>,
}

pub(crate) async fn run(args: Args, global: &Global) -> Outcome {
    let client = global.connect()?;
    let (job, tasks) = (client.status(&args.job.job).await?, args.job.tasks);
    let count = tasks.map_or(job.instances as usize, |tasks| tasks.range().len());
    let routes = vec![(if args.stderr { Stream::Stderr } else { Stream::Stdout }, Stream::Stdout)];
    let layout = if global.json { Layout::JsonLines } else { Layout::for_tasks(count) };
    let printer = Printer::new(&client, job.id, routes, layout);
    let runs = chosen_runs(&client, job.id, tasks, args.attempt).await?;
    if args.stderr && runs.values().any(|run| run.merges_output) {
        note("keirin: Kubernetes merges standard error into standard output; leave out --stderr to see both");
    }
    let outcome = || Ok(if printer.is_whole() { ExitCode::SUCCESS } else { ExitCode::FAILURE });
    if args.follow && !(job.state.has_ended() && (runs.is_empty() || args.attempt.is_none())) {
        let first_attempts = runs.iter().map(|(&index, run)| (index, run.attempt)).collect();
        let started = runs.values().filter(|run| run.started.is_some() && !run.silent);
        let started = started.map(|run| (run.index, run.attempt)).collect();
        Follower { printer: &printer, tasks, first_attempts, first_attempt: args.attempt.unwrap_or(1), started }
            .follow(|_| {})
            .await?;
        return outcome();
    }
    match args.attempt {
        Some(attempt) if runs.is_empty() => {
            return Err(
                BadInput(format!("there has been no attempt {attempt}; `keirin runs {}` lists them", job.id)).into()
            );
        }
        None if runs.is_empty() => note("keirin: nothing has run yet"),
        _ => {}
    }
    for run in runs.values() {
        let is_told = printer.heed_message(run.index, run.message.as_deref());
        if let Some(message) = run.message.as_deref().filter(|_| run.silent && count == 1 && !is_told) {
            note(format_args!("keirin: {}", crate::print::plain(message)));
        }
    }
    let with_output: Vec<_> = runs.values().filter(|run| !run.silent).map(|run| (run.index, run.attempt)).collect();
    for some in with_output.chunks(RUNS_AT_ONCE) {
        for (&run, prefetched) in some.iter().zip(printer.prefetch(some).await?) {
            Tail::new(run).finish(&printer, prefetched).await?;
        }
    }
    outcome()
}

/// For each task that has one, its latest run or the one with this attempt number.
async fn chosen_runs(
    client: &Client,
    job: JobId,
    tasks: Option<TaskSpan>,
    attempt: Option<u32>,
) -> anyhow::Result<BTreeMap<u32, Task>> {
    let (mut query, mut runs) = (TaskQuery::default(), BTreeMap::new());
    (query.job, query.tasks) = (Some(job.into()), tasks);
    loop {
        let page = client.runs(&query).await?;
        let is_chosen =
            |run: &Task| run.reason != Some(EndReason::Refused) && attempt.is_none_or(|attempt| run.attempt == attempt);
        runs.extend(page.items.into_iter().filter(is_chosen).map(|run| (run.index, run)));
        query.after = page.next;
        if query.after.is_none() {
            return Ok(runs);
        }
    }
}
