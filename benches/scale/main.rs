//! Large clusters, with a simulated engine. `cargo bench --bench scale -- NAME…` runs some of the parts.
//!
//! Those that need only the scheduler are in `crates/bench`, which can also run them by itself.

mod history;
mod latency;
mod pages;
mod served;
mod simulate;
mod submits;
#[path = "../../tests/support/mod.rs"]
mod support;
mod usage;

use std::process::ExitCode;

use keirin_bench::Part;

/// As in the binary.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const PARTS: [Part; 7] = [
    ("simulate", simulate::run),
    ("sqlite", served::sqlite),
    ("postgres", served::postgres),
    ("submits", submits::run),
    ("backlog", submits::beside_backlog),
    ("history", history::run),
    ("usage", usage::run),
];

fn main() -> ExitCode {
    // PostgreSQL's part includes SQLite's.
    keirin_bench::run_parts(&[&keirin_bench::PARTS[..], &PARTS].concat(), &["sqlite"])
}
