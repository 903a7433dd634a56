//! Recorded outcomes, so that a change which is to alter no decision can show that it did not.
//!
//! After a change that is meant to alter them, run the tests with `KEIRIN_RECORD=1` and commit the files.

use std::{env, fs, path::Path};

use keirin_sim::{Report, Summary};

/// Compares reports, each with its label, with the file of this name in `tests/golden`.
#[track_caller]
pub(crate) fn check<'a>(name: &str, reports: impl IntoIterator<Item = (u64, &'a Report)>) {
    let line = |(seed, report): (u64, &Report)| {
        let Summary { seconds, runs_started, preemptions, mean_bounded_slowdown, gpu_allocated_percent, .. } =
            report.summary;
        format!(
            "seed {seed}: {seconds} s, {runs_started} runs, {preemptions} preempted, slowdown {mean_bounded_slowdown:.2}, \
             {gpu_allocated_percent:.2}% of GPUs, fingerprint {:016x}\n",
            report.fingerprint
        )
    };
    let found: String = reports.into_iter().map(line).collect();
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/golden/{name}.txt"));
    if env::var_os("KEIRIN_RECORD").is_some() {
        fs::write(&path, &found).unwrap();
    }
    let recorded = fs::read_to_string(&path).unwrap();
    let advice = "if the scheduler is meant to decide otherwise now, record it with KEIRIN_RECORD=1";
    for (found, recorded) in found.lines().zip(recorded.lines()) {
        assert_eq!(found, recorded, "{advice}");
    }
    assert_eq!(found.lines().count(), recorded.lines().count(), "{advice}");
}
