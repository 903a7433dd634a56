//! The files of an SQLite store: their size, and what others do to them.

use std::{fs, path::PathBuf, thread};

use keirin_model::{Incarnation, JobSpec, Submission, Time};
use keirin_scheduler::Request;
use keirin_store::{Cutoff, Store};
use serde_json::json;

use crate::rig::{Database, Rig};

fn file(database: &Database, name: &str) -> PathBuf {
    let Database::Sqlite(folder) = database else { panic!("only SQLite has files") };
    folder.path().join(name)
}

#[test]
fn the_files_shrink_once_retention_has_emptied_them_also_if_they_were_made_not_to() {
    for is_of_first_release in [false, true] {
        let database = Database::sqlite();
        if is_of_first_release {
            drop(database.open());
            database.execute("PRAGMA auto_vacuum = NONE; VACUUM");
        }
        let mut rig = Rig::new(&database);
        for _ in 0..24 {
            let job = rig.submit(json!({"command": "true", "labels": {"large": "x".repeat(500_000)}}));
            rig.exit(job, 0, 0);
        }
        rig.submit(json!({"command": "stays"}));
        let size = || ["keirin.db", "keirin.db-wal"].map(|name| fs::metadata(file(&database, name)).unwrap().len());
        let (live, store) = (rig.store.load().unwrap(), rig.store);
        store.checkpoint().unwrap();
        assert!(size()[0] > 8 << 20);

        let old = store.outdated_jobs(Cutoff { since: Time(0), jobs: 0, runs: u64::MAX }).unwrap();
        assert_eq!(store.forget_jobs(&old), Ok(24));
        assert!(size().iter().sum::<u64>() < 200_000, "{:?}", size());
        assert_eq!(store.add_incarnation(Incarnation(1)), Ok(true));
        drop(store);
        let reopened = Store::existing_sqlite(&file(&database, "keirin.db")).unwrap();
        assert_eq!(reopened.load().unwrap().jobs, live.jobs);
    }
}

#[test]
fn checkpoints_beside_the_commits_let_the_log_be_used_again_and_are_not_taken_for_another_programs_writes() {
    let database = Database::sqlite();
    let mut rig = Rig::new(&database);
    let large = json!({"command": "true", "labels": {"large": "x".repeat(500_000)}});
    let length = |name| fs::metadata(file(&database, name)).unwrap().len();
    for _ in 0..4 {
        for _ in 0..10 {
            rig.submit(large.clone());
        }
        rig.store.checkpoint().unwrap();
    }
    assert!(length("keirin.db") > 20_000_000 && length("keirin.db-wal") < 7_000_000);

    let spec: JobSpec = serde_json::from_value(large).unwrap();
    let batches = [(); 100].map(|()| {
        rig.scheduler.handle(rig.now, Request::submit(Submission::from(spec.clone()))).into_job().unwrap();
        [rig.changes()]
    });
    let store = rig.store;
    thread::scope(|threads| {
        let commits = threads.spawn(|| batches.iter().try_for_each(|batch| store.commit(batch)));
        while !commits.is_finished() {
            store.checkpoint().unwrap();
            store.check_files().unwrap();
        }
        commits.join().unwrap().unwrap();
    });
    drop(store);
    assert_eq!(Store::existing_sqlite(&file(&database, "keirin.db")).unwrap().load().unwrap().jobs.len(), 140);
}

#[test]
fn a_store_that_was_removed_is_saved_as_it_closes() {
    let database = Database::sqlite();
    let mut rig = Rig::new(&database);
    rig.submit(json!({"command": "true"}));
    let before = rig.store.load().unwrap();
    for name in ["keirin.db", "keirin.db-wal", "keirin.db-shm"] {
        fs::remove_file(file(&database, name)).unwrap();
    }
    drop(rig);
    assert_eq!(database.open().unwrap().load().unwrap(), before);
}

#[test]
fn a_commit_whose_log_goes_before_its_sync_is_not_called_durable() {
    let database = Database::sqlite();
    let mut rig = Rig::new(&database);
    rig.submit(json!({"command": "true"}));
    fs::remove_file(file(&database, "keirin.db-wal")).unwrap();
    assert!(rig.store.sync().unwrap_err().to_string().contains("keirin.db-wal was removed"));
}

#[test]
fn a_store_that_was_written_over_takes_no_more_and_leaves_the_new_file_alone() {
    let database = Database::sqlite();
    let mut rig = Rig::new(&database);
    rig.store.back_up_to(&file(&database, "backup.db")).unwrap();
    rig.submit(json!({"command": "true"}));
    fs::copy(file(&database, "backup.db"), file(&database, "keirin.db")).unwrap();
    let error = rig.store.add_incarnation(Incarnation(1)).unwrap_err().to_string();
    assert!(error.contains("another program wrote to keirin.db"), "{error}");
    drop(rig);
    assert!(fs::read(file(&database, "keirin.db")).unwrap() == fs::read(file(&database, "backup.db")).unwrap());
}

#[test]
fn a_folder_that_was_moved_away_and_back_goes_on_and_a_new_one_in_its_place_stays_empty() {
    let top = tempfile::TempDir::new().unwrap();
    let [home, away] = ["home", "away"].map(|name| top.path().join(name));
    fs::create_dir(&home).unwrap();
    let store = Store::sqlite(&home.join("keirin.db")).unwrap();
    fs::rename(&home, &away).and_then(|()| fs::create_dir(&home)).unwrap();
    assert!(store.add_incarnation(Incarnation(1)).unwrap_err().to_string().contains("folder is no longer there"));
    // This fails unless it is empty.
    fs::remove_dir(&home).and_then(|()| fs::rename(&away, &home)).unwrap();
    assert_eq!(store.add_incarnation(Incarnation(1)), Ok(true));
}
