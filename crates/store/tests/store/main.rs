//! The store. `cargo test --test store -- --ignored` runs the same tests on a real PostgreSQL server.

mod both;
mod files;
#[path = "../../../../tests/support/history.rs"]
mod history;
mod leading;
#[allow(dead_code, reason = "the tests of the binary use the rest")]
#[path = "../../../../tests/support/postgres.rs"]
mod postgres;
mod rig;
mod usage;

macro_rules! in_both_databases {
    ($($file:ident::$test:ident),*) => {
        mod in_sqlite {
            $(#[test] fn $test() { crate::$file::$test(&crate::rig::Database::sqlite()) })*
        }
        mod in_postgres {
            $(#[test] #[ignore = "needs PostgreSQL"] fn $test() { crate::$file::$test(&crate::rig::Database::postgres()) })*
        }
    };
}

in_both_databases!(
    both::a_reopened_store_gives_back_what_is_live_and_nothing_else,
    both::a_commit_applies_whole_or_not_at_all,
    both::a_commit_of_many_large_jobs_in_any_script_comes_back_whole,
    both::an_incarnation_is_accepted_once,
    both::a_store_from_a_newer_release_is_refused,
    both::jobs_are_found_by_every_condition,
    both::pages_of_any_size_add_up_to_the_same_lists,
    both::only_what_has_ended_is_forgotten_and_the_oldest_first,
    both::a_copy_there_and_back_is_whole_and_overwrites_no_work,
    usage::usage_equals_the_runs_before_and_after_they_are_folded_copied_and_forgotten,
    usage::each_step_of_a_series_has_the_usage_of_its_time,
    usage::the_first_releases_runs_are_counted_in_once,
    usage::a_run_counts_once_for_its_own_job_through_failed_commits_and_restarts,
    usage::a_burst_keeps_its_minutes_and_no_label_is_too_long_or_too_many,
    usage::a_series_has_a_line_for_the_largest_keys_and_one_for_the_rest
);
