//! The command line of a benchmark: which of its parts to run, and at what size.

use std::{
    env,
    process::{Command, ExitCode},
    str::FromStr,
};

use crate::measure::print_header;

/// A name, and what prints its rows.
pub type Part = (&'static str, fn(&Options));

/// What makes a part smaller or shorter than it is published. Each part heeds those that apply to it.
#[derive(Default)]
pub struct Options {
    /// The size of the cluster.
    pub hosts: Option<usize>,
    /// Tasks in each job of the contended cluster.
    pub tasks: Option<u32>,
    /// Draws other jobs for the contended cluster.
    pub seed: Option<u64>,
    /// Stops after this many task lives.
    pub lives: Option<usize>,
    /// Stops after this long.
    pub seconds: Option<f64>,
    /// Runs only the bad cases that have this in their names.
    pub only: Option<String>,
}

impl Options {
    fn set(&mut self, key: &str, value: &str) -> Result<(), String> {
        fn parse<T: FromStr>(value: &str) -> Result<Option<T>, String> {
            value.parse().map(Some).map_err(|_| format!("`{value}` is not a number"))
        }
        match key {
            "hosts" => self.hosts = parse(value)?,
            "tasks" => self.tasks = parse(value)?,
            "seed" => self.seed = parse(value)?,
            "lives" => self.lives = parse(value)?,
            "seconds" => self.seconds = parse(value)?,
            "only" => self.only = Some(value.to_owned()),
            _ => {
                return Err(format!(
                    "there is no option `{key}`; there are hosts, tasks, seed, lives, seconds and only"
                ));
            }
        }
        Ok(())
    }
}

/// Runs the parts that the command line names. If it names none, runs all but those of `only_by_name`.
pub fn run_parts(parts: &[Part], only_by_name: &[&str]) -> ExitCode {
    match try_to_run(parts, only_by_name) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("{error}");
            ExitCode::FAILURE
        }
    }
}

fn try_to_run(parts: &[Part], only_by_name: &[&str]) -> Result<(), String> {
    // Cargo passes flags of its own, such as `--bench`.
    let arguments = env::args().skip(1).filter(|argument| !argument.starts_with('-'));
    let (settings, names): (Vec<_>, Vec<_>) = arguments.partition(|argument| argument.contains('='));
    let mut options = Options::default();
    for (key, value) in settings.iter().filter_map(|setting| setting.split_once('=')) {
        options.set(key, value)?;
    }
    let mut chosen = Vec::new();
    for name in &names {
        let all = || Vec::from_iter(parts.iter().map(|part| part.0)).join(", ");
        let part = parts.iter().find(|part| part.0 == name);
        chosen.push(part.ok_or_else(|| format!("there is no part `{name}`; there are {}", all()))?);
    }
    if names.is_empty() {
        print_header();
        chosen.extend(parts.iter().filter(|part| !only_by_name.contains(&part.0)));
    }
    if let [(_, run)] = chosen[..] {
        run(&options);
        return Ok(());
    }
    // A process for each, so that none inherits another's heap.
    for (name, _) in chosen {
        let status = env::current_exe().and_then(|this| Command::new(this).arg(name).args(&settings).status());
        if !status.is_ok_and(|status| status.success()) {
            return Err(format!("the part `{name}` failed"));
        }
    }
    Ok(())
}
