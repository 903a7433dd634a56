//! The store. `cargo test --test store -- --ignored` runs the same tests on a real PostgreSQL server.

mod both;
mod files;
mod leading;
#[allow(dead_code, reason = "the tests of the binary use the rest")]
#[path = "../../../../tests/support/postgres.rs"]
mod postgres;
mod rig;

macro_rules! in_both_databases {
    ($($test:ident),*) => {
        mod in_sqlite {
            $(#[test] fn $test() { crate::both::$test(&crate::rig::Database::sqlite()) })*
        }
        mod in_postgres {
            $(#[test] #[ignore = "needs PostgreSQL"] fn $test() { crate::both::$test(&crate::rig::Database::postgres()) })*
        }
    };
}

in_both_databases!(
    a_reopened_store_gives_back_what_is_live_and_nothing_else,
    a_commit_applies_whole_or_not_at_all,
    a_commit_of_many_large_jobs_in_any_script_comes_back_whole,
    an_incarnation_is_accepted_once,
    a_store_from_a_newer_release_is_refused,
    jobs_are_found_by_every_condition,
    pages_of_any_size_add_up_to_the_same_lists,
    only_what_has_ended_is_forgotten_and_the_oldest_first,
    a_copy_there_and_back_is_whole_and_overwrites_no_work
);
