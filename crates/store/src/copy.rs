//! Copying a whole store into another: a backup, a restore, or a move between databases.

use std::path::Path;

use crate::{
    Result, Store, StoreError,
    sql::Value,
    tables::{COPIED, Kind},
};

const IDS_SKIPPED: u64 = 100_000_000;
const VALUES_AT_ONCE: usize = 10_000;

impl Store {
    /// Fills this store, which must hold no work, with all of `source` as it is at one moment.
    pub fn copy_from(&self, source: &Store) -> Result<()> {
        if !self.lead()? {
            return Err(StoreError("a server is using the store; stop it first".to_owned()));
        }
        self.write(|to| {
            let settings = "SELECT count(*) FROM settings WHERE substr(key, 1, 5) IN ('token', 'secre', 'pool ')";
            if to.number("SELECT last_job FROM cluster", &[])? + to.number(settings, &[])? > 0 {
                return Err(StoreError(
                    "the store has had jobs, or has pools, tokens or secrets; use a new home or a new database"
                        .to_owned(),
                ));
            }
            source.read(|from| {
                for table in COPIED {
                    to.run(&format!("DELETE FROM {}", table.name), &[])?;
                    let mut values = Vec::new();
                    from.each(&format!("SELECT * FROM {}", table.name), &[], &mut |row| {
                        for (column, &(_, kind)) in table.columns.iter().enumerate() {
                            values.push(match kind {
                                Kind::Number => row.number(column)?.into(),
                                Kind::Sum => Value::Real(row.real(column)?),
                                Kind::Text => Value::Text(row.text(column)?.to_owned().into()),
                            });
                        }
                        if values.len() < VALUES_AT_ONCE { Ok(()) } else { to.put(table, &std::mem::take(&mut values)) }
                    })?;
                    to.put(table, &values)?;
                }
                Ok(())
            })
        })?;
        self.sync()
    }

    /// Makes a backup in a new SQLite file, which is whole without its log.
    pub fn back_up_to(&self, path: &Path) -> Result<()> {
        let copy = Self::sqlite(path)?;
        copy.copy_from(self)?;
        copy.part_from_source()?;
        // Closing would do this too, but would not tell if it failed, as on a disk that has filled up.
        copy.database.fold_log()
    }

    /// For a copy that its source goes on without. Once it is restored, the runs that came after it are strangers', which are left alone, and their jobs' ids are not given out again.
    fn part_from_source(&self) -> Result<()> {
        self.write(|db| {
            db.run("DELETE FROM incarnations", &[])?;
            db.run("UPDATE cluster SET last_job = last_job + ?", &[IDS_SKIPPED.into()])
        })
    }
}
