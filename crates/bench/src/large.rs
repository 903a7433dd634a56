//! The large cluster, which is 90% full.

use crate::{
    HOSTS, Options,
    measure::{Target, print_row, seconds},
    rig::Rig,
    workload::engine,
};

const LIVES: usize = 500_000;

/// How many task lives were timed and how many seconds they took, once ends had begun to mix with launches.
fn time(rig: &mut Rig, lives: usize) -> (usize, f64) {
    rig.fill();
    rig.live(lives / 5);
    let mut lived = 0;
    let time = seconds(|| lived = rig.live(lives));
    (lived, time)
}

/// Task lives a second.
fn rate(rig: &mut Rig, lives: usize) -> f64 {
    let (lived, time) = time(rig, lives);
    lived as f64 / time
}

pub(crate) fn even(options: &Options) {
    row("task lives a second, scheduler alone", false, 200_000.0, options);
}

pub(crate) fn scattered(options: &Options) {
    row("the same, each task with a length of its own", true, 100_000.0, options);
}

fn row(measure: &str, is_scattered: bool, target: f64, options: &Options) {
    let mut rig = Rig::new(engine(options.hosts.unwrap_or(HOSTS)));
    rig.runs.is_scattered = is_scattered;
    let (lives, time) = time(&mut rig, options.lives.unwrap_or(LIVES));
    assert!(rig.runs.preempted > 0 || options.lives.is_some(), "the workload preempts nothing");
    let figures = format!("{lives} lives and {} evictions", rig.runs.preempted);
    print_row(measure, &figures, lives as f64 / time, Target::AtLeast(target));
}

pub(crate) fn with_owners(options: &Options) {
    let of = |owners| {
        rate(&mut Rig::with_owners(engine(options.hosts.unwrap_or(HOSTS)), owners), options.lives.unwrap_or(LIVES))
    };
    let (without, with) = (of(0), of(1000));
    let figures = format!("{with:.0} / {without:.0} lives a second");
    print_row("rate with 1,000 owners and past use, over that without", &figures, with / without, Target::AtLeast(0.8));
}

pub(crate) fn growth(options: &Options) {
    let lives = options.lives.unwrap_or(LIVES);
    let row = |what: &str, [small, large]: [f64; 2]| {
        print_row(
            &format!("cost of a task, {what}"),
            &format!("{:.1} / {:.1} µs", 1e6 / large, 1e6 / small),
            small / large,
            Target::AtMost(2.0),
        );
    };
    row("50,000 hosts over 500", [500, HOSTS].map(|hosts| rate(&mut Rig::new(engine(hosts)), lives)));
    let with_backlog = |waiting: u64| {
        let mut rig = Rig::new(engine(HOSTS));
        while let missing @ 1.. = waiting.saturating_sub(rig.census().tasks.pending) {
            rig.workload.shortfall[0] += 2000 * missing.max(10_000) as i64;
            rig.fill();
        }
        rate(&mut rig, lives / 2)
    };
    row("10 million waiting over 10,000, on a full cluster", [10_000, 10_000_000].map(with_backlog));
}
