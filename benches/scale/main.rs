//! Large clusters, with a simulated engine. `cargo bench --bench scale -- NAME…` runs some of the parts.

mod alone;
mod bad_cases;
#[path = "../common/mod.rs"]
mod common;
mod entitlements;
mod history;
mod pages;
mod rig;
mod served;
mod submits;
#[path = "../../tests/support/mod.rs"]
mod support;
mod usage;
mod workload;

/// As in the binary.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const HOSTS: usize = 50_000;

const PARTS: [(&str, fn()); 10] = [
    ("alone", alone::run),
    ("growth", alone::growth),
    ("simulate", alone::simulate),
    ("entitlements", entitlements::run),
    ("sqlite", served::sqlite),
    ("postgres", served::postgres),
    ("submits", submits::run),
    ("bad", bad_cases::run),
    ("history", history::run),
    ("usage", usage::run),
];

fn main() {
    let chosen: Vec<_> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    if chosen.is_empty() {
        common::print_header();
        // A process for each, so that none inherits another's heap. PostgreSQL's part includes SQLite's.
        PARTS.iter().filter(|(name, _)| *name != "sqlite").for_each(|(name, _)| {
            assert!(std::process::Command::new(std::env::current_exe().unwrap()).arg(name).status().unwrap().success())
        });
    }
    PARTS.iter().filter(|(name, _)| chosen.iter().any(|one| one == name)).for_each(|(_, run)| run());
}
