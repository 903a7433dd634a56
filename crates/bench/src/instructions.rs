//! Instructions counted by callgrind, which are the same on a busy machine as on a quiet one.

use std::{env, process::Command};

use crate::{
    Options,
    measure::{Target, print_row},
};

const LIVES: usize = 100_000;

/// Counts what the part `large` times, on 500 hosts. The profile is left beside this program.
pub(crate) fn run(options: &Options) {
    let (hosts, this) = (options.hosts.unwrap_or(500), env::current_exe().unwrap());
    let counted = Command::new("valgrind")
        .args(["--tool=callgrind", "--toggle-collect=keirin_bench::measure::timed"])
        .arg(format!("--callgrind-out-file={}", this.with_file_name("callgrind.out").display()))
        .arg(&this)
        .args(["large".to_owned(), format!("hosts={hosts}"), format!("lives={}", options.lives.unwrap_or(LIVES))])
        .output();
    let Ok(counted) = counted else {
        return eprintln!("instructions are not counted, since `valgrind` is not installed");
    };
    let (row, log) = (String::from_utf8_lossy(&counted.stdout), String::from_utf8_lossy(&counted.stderr));
    let first_number = |text: &str| text.split_whitespace().next()?.parse::<f64>().ok();
    let lives = row.split('|').nth(2).and_then(first_number);
    let instructions = log.split_once("Collected :").and_then(|(_, rest)| first_number(rest));
    let (Some(lives), Some(instructions @ 1.0..)) = (lives, instructions) else {
        panic!("callgrind counted nothing:\n{row}{log}");
    };
    print_row(
        &format!("instructions of a task life on {hosts} hosts"),
        &format!("{lives} lives"),
        instructions / lives,
        Target::AtMost(15_000.0),
    );
}
