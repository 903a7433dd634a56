//! What the benchmarks share: timing, and the table that they print.

use std::time::Instant;

/// How long `work` takes.
pub fn seconds(work: impl FnOnce()) -> f64 {
    let mut work = Some(work);
    timed(&mut || work.take().expect("it is called once")())
}

/// All that is timed is below this one function, so that a profiler can leave out the setting up.
#[inline(never)]
fn timed(work: &mut dyn FnMut()) -> f64 {
    let start = Instant::now();
    work();
    start.elapsed().as_secs_f64()
}

/// Of at least one sample.
pub fn median(samples: impl IntoIterator<Item = f64>) -> f64 {
    let mut samples: Vec<_> = samples.into_iter().collect();
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2]
}

/// A process's resident memory in MiB: now, and at its peak.
pub fn memory(pid: i32) -> (f64, f64) {
    let status = procfs::process::Process::new(pid).unwrap().status().unwrap();
    (status.vmrss.unwrap() as f64 / 1024.0, status.vmhwm.unwrap() as f64 / 1024.0)
}

/// What a result should be.
#[allow(missing_docs)]
pub enum Target {
    AtLeast(f64),
    AtMost(f64),
    None,
}

/// Begins a table in Markdown.
pub fn print_header() {
    println!("| measure | figures | result | target |\n| --- | --- | --- | --- |");
}

/// Prints a result, with the figures that it comes from and whether it misses its target.
pub fn print_row(measure: &str, figures: &str, result: f64, target: Target) {
    let verdict = |met| if met { "" } else { ", **missed**" };
    let target = match target {
        Target::AtLeast(least) => format!("at least {least}{}", verdict(result >= least)),
        Target::AtMost(most) => format!("at most {most}{}", verdict(result <= most)),
        Target::None => String::new(),
    };
    let decimals = if result >= 100.0 {
        0
    } else if result >= 0.1 {
        2
    } else {
        3
    };
    println!("| {measure} | {figures} | {result:.decimals$} | {target} |");
}
