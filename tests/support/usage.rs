//! What usage must add up to.

use keirin_model::Time;
use serde_json::Value;

/// Compares what `usage` prints with what `runs` does, once all runs have ended.
#[track_caller]
pub(crate) fn assert_equals_the_runs(usage: &Value, runs: &Value) {
    let (usage, runs) = (usage.as_array().unwrap(), runs.as_array().unwrap());
    let total = |key: &str| usage.iter().map(|item| item[key].as_f64().unwrap()).sum::<f64>();
    let time = |value: &Value| value.as_str().map(|text| text.parse::<Time>().unwrap());
    let hours = |run: &Value| {
        time(&run["started"]).map_or(0.0, |started| (time(&run["finished"]).unwrap() - started).0 as f64 / 3_600_000.0)
    };
    assert!(total("cpu_hours") > 0.0 && total("runs") == runs.len() as f64, "{usage:?} for {} runs", runs.len());
    for (key, resource, unit) in
        [("cpu_hours", "cpu", 1), ("gpu_hours", "gpu", 1), ("memory_gib_hours", "memory", 1 << 30)]
    {
        let held = |run: &Value| hours(run) * run["resources"][resource].as_f64().unwrap() / f64::from(unit);
        let expected: f64 = runs.iter().map(held).sum();
        assert!((total(key) - expected).abs() <= expected * 1e-9, "{key} is {}, not {expected}", total(key));
    }
}
