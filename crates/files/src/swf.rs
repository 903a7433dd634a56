//! Traces in the Standard Workload Format of the Parallel Workloads Archive.

use std::collections::{HashMap, HashSet};

use keirin_model::{Cores, Duration, JobSpec, excerpt};

use crate::{Arrival, FileError, HostGroup, Scenario, Source};

const FIELDS: usize = 18;
/// In seconds, and in processors.
const LARGEST_VALUE: f64 = 1e9;

/// A trace as a scenario of one host, since its processors are interchangeable.
pub struct Trace {
    /// Its jobs have their requested times, if any, as timeouts.
    pub scenario: Scenario,
    /// How many jobs had no run time or no width, or were wider than the machine.
    pub dropped: usize,
}

struct Line {
    number: f64,
    submit: f64,
    run: f64,
    given: f64,
    requested: f64,
    estimate: f64,
    /// It is one stretch of a job that was checkpointed or swapped out: its status is 2, 3 or 4.
    is_part: bool,
}

impl Trace {
    /// Reads and checks a trace.
    pub fn read(source: &Source) -> Result<Self, FileError> {
        let (mut lines, mut processors, mut nodes) = (Vec::new(), None, None);
        let texts = source.text.lines().flat_map(|line| line.split('\r'));
        for (position, text) in texts.map(str::trim).enumerate().filter(|(_, text)| !text.is_empty()) {
            let wrong = |cause: String| FileError(format!("{}:{}: {cause}", source.name, position + 1));
            let Some(comment) = text.strip_prefix(';') else {
                lines.push(Line::read(text).map_err(wrong)?);
                continue;
            };
            let (key, value) = comment.split_once(':').unwrap_or_default();
            let size = match key.trim().to_lowercase().as_str() {
                "maxprocs" => &mut processors,
                "maxnodes" => &mut nodes,
                _ => continue,
            };
            let number = value
                .split_whitespace()
                .next()
                .and_then(|number| number.parse::<f64>().ok())
                .filter(|&number| number <= LARGEST_VALUE);
            *size = Some(
                number.ok_or_else(|| wrong(format!("`{}` is not a number of processors", excerpt(value.trim()))))?,
            )
            .filter(|&size| size >= 1.0);
        }
        let size = processors.or(nodes).ok_or_else(|| {
            FileError(format!("{}:1: the machine's size is missing; add a line such as `; MaxProcs: 128`", source.name))
        })?;
        let mut lines = whole_jobs(lines).map_err(|cause| FileError(format!("{}: {cause}", source.name)))?;
        lines.sort_by(|one, other| one.submit.total_cmp(&other.submit).then(one.number.total_cmp(&other.number)));
        let jobs: Vec<_> = lines.iter().filter_map(|line| line.arrival(size)).collect();
        if jobs.is_empty() {
            return Err(FileError(format!(
                "{}: none of its {} jobs has a run time and a width that fits",
                source.name,
                lines.len()
            )));
        }
        let mut machine = HostGroup::default();
        machine.resources.cpu = Some(Cores(size as u64 * 1000));
        Ok(Self {
            dropped: lines.len() - jobs.len(),
            scenario: Scenario { hosts: vec![machine], jobs, ..Scenario::default() },
        })
    }
}

/// One line for each job. A job's parts repeat what its own line says, and stand for it only where that is missing.
fn whole_jobs(lines: Vec<Line>) -> Result<Vec<Line>, String> {
    let (parts, mut jobs): (Vec<_>, Vec<_>) = lines.into_iter().partition(|line| line.is_part);
    let summarized: HashSet<_> = jobs.iter().map(|job| job.number.to_bits()).collect();
    let mut positions = HashMap::<_, usize>::new();
    for part in parts.into_iter().filter(|part| !summarized.contains(&part.number.to_bits())) {
        if let Some(&position) = positions.get(&part.number.to_bits()) {
            let job = &mut jobs[position];
            job.run = job.run.max(0.0) + part.run.max(0.0);
            job.given = job.given.max(part.given);
        } else if part.submit < 0.0 {
            return Err(format!("the first part of job {} has no submit time in field 2; give it one", part.number));
        } else {
            positions.insert(part.number.to_bits(), jobs.len());
            jobs.push(part);
        }
    }
    Ok(jobs)
}

impl Line {
    fn read(text: &str) -> Result<Self, String> {
        let fields: Vec<_> = text.split_whitespace().collect();
        if fields.len() != FIELDS {
            return Err(format!(
                "a job has {FIELDS} fields with spaces between them, and this line has {}; start a comment with `;`",
                fields.len()
            ));
        }
        let field = |number: usize| {
            let value = fields[number - 1].parse::<f64>().ok().filter(|value| value.abs() <= LARGEST_VALUE);
            value.ok_or_else(|| {
                format!(
                    "field {number} is `{}`; write a number up to {LARGEST_VALUE}, or -1 if it is unknown",
                    excerpt(fields[number - 1])
                )
            })
        };
        let line = Self {
            number: field(1)?,
            submit: field(2)?,
            run: field(4)?,
            given: field(5)?,
            requested: field(8)?,
            estimate: field(9)?,
            is_part: (2.0..=4.0).contains(&field(11)?),
        };
        // Only a job's first part has a submit time.
        if line.submit < 0.0 && !line.is_part {
            Err("field 2, the submit time, is negative; every job needs one".to_owned())
        } else {
            Ok(line)
        }
    }

    fn arrival(&self, machine: f64) -> Option<Arrival> {
        let width = if self.requested > 0.0 { self.requested } else { self.given };
        if self.run <= 0.0 || width <= 0.0 || self.given.max(self.requested) > machine {
            return None;
        }
        let duration = |seconds: f64| Duration((seconds * 1000.0).ceil() as u64);
        let mut job = JobSpec::default();
        job.name = format!("job-{}", self.number).parse().ok();
        job.resources.cpu = Some(Cores(width.ceil() as u64 * 1000));
        let estimate = Some(self.estimate).filter(|&seconds| seconds > 0.0);
        job.timeout = estimate.map(duration);
        let run = self.run.min(estimate.unwrap_or(LARGEST_VALUE));
        Some(Arrival::new(duration(self.submit), Some(duration(run)), job))
    }
}
