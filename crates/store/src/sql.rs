//! What a database must be able to do. Statements have `?` for each value, and values are whole numbers, real numbers or text, never null.

use std::{
    borrow::Cow,
    ops::Range,
    sync::{Mutex, MutexGuard, PoisonError},
};

use serde::{Serialize, de::DeserializeOwned};

use crate::{Result, StoreError, tables::Table};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Access {
    /// Of one snapshot.
    Read,
    Leader,
    Anyone,
}

pub(crate) trait Database: Send + Sync {
    fn transact(&self, access: Access, work: &mut dyn FnMut(&dyn Sql) -> Result<()>) -> Result<()>;
    fn sync(&self) -> Result<()>;
    /// Leaves the database's own file with all that was committed, if it is a file.
    fn fold_log(&self) -> Result<()> {
        Ok(())
    }
    fn checkpoint(&self) -> Result<()> {
        Ok(())
    }
    fn check_files(&self) -> Result<()> {
        Ok(())
    }
    /// Gives the room of deleted rows back to the disk, where the database does not see to that itself.
    fn shrink(&self) -> Result<()> {
        Ok(())
    }
    fn drop_caches(&self) {}
    fn is_shared(&self) -> bool;
    fn lead(&self) -> Result<bool>;
    fn resign(&self);
}

/// One transaction.
pub(crate) trait Sql {
    /// `visit` must not use this transaction.
    fn each(&self, sql: &str, values: &[Value], visit: &mut dyn FnMut(&dyn Row) -> Result<()>) -> Result<()>;
    /// Inserts or updates rows, whose values come one row after another. No two have the same key.
    fn put(&self, table: &Table, values: &[Value]) -> Result<()>;
    /// Deletes the task ranges of each job that begin among these tasks.
    fn delete_ranges(&self, spans: &[(i64, Range<u32>)]) -> Result<()>;
}

impl dyn Sql + '_ {
    pub(crate) fn all<T>(
        &self,
        sql: &str,
        values: &[Value],
        mut read: impl FnMut(&dyn Row) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut found = Vec::new();
        self.each(sql, values, &mut |row| read(row).map(|item| found.push(item)))?;
        Ok(found)
    }

    /// 0 if there is no row.
    pub(crate) fn number(&self, sql: &str, values: &[Value]) -> Result<i64> {
        Ok(self.all(sql, values, |row| row.number(0))?.pop().unwrap_or(0))
    }

    pub(crate) fn run(&self, sql: &str, values: &[Value]) -> Result<()> {
        self.each(sql, values, &mut |_| Ok(()))
    }
}

pub(crate) trait Row {
    fn number(&self, column: usize) -> Result<i64>;
    fn real(&self, column: usize) -> Result<f64>;
    fn text(&self, column: usize) -> Result<&str>;
}

impl dyn Row + '_ {
    pub(crate) fn json<T: DeserializeOwned>(&self, column: usize) -> Result<T> {
        serde_json::from_str(self.text(column)?).map_err(damaged)
    }
}

pub(crate) fn damaged(error: impl std::fmt::Display) -> StoreError {
    StoreError(format!("a row is damaged ({error}); restore a backup"))
}

#[derive(Clone)]
pub(crate) enum Value<'a> {
    Number(i64),
    Real(f64),
    Text(Cow<'a, str>),
}

impl Value<'_> {
    pub(crate) fn json(value: &impl Serialize) -> Self {
        let json = serde_json::to_string(value).expect("our keys are text");
        Self::Text(if json.is_ascii() { json } else { escape_to_ascii(&json) }.into())
    }

    /// About how many bytes it takes to send.
    pub(crate) fn size(&self) -> usize {
        match self {
            Self::Number(number) => size_of_val(number),
            Self::Real(real) => size_of_val(real),
            Self::Text(text) => text.len(),
        }
    }
}

/// The same JSON in ASCII. A PostgreSQL database in an encoding such as LATIN1 refuses characters that it lacks.
fn escape_to_ascii(json: &str) -> String {
    let mut escaped = String::with_capacity(json.len());
    for unit in json.encode_utf16() {
        match u8::try_from(unit) {
            Ok(byte) if byte.is_ascii() => escaped.push(byte.into()),
            _ => escaped.push_str(&format!("\\u{unit:04x}")),
        }
    }
    escaped
}

impl From<i64> for Value<'_> {
    fn from(number: i64) -> Self {
        Self::Number(number)
    }
}

impl From<u64> for Value<'_> {
    fn from(number: u64) -> Self {
        Self::Number(number.try_into().unwrap_or(i64::MAX))
    }
}

impl From<u32> for Value<'_> {
    fn from(number: u32) -> Self {
        Self::Number(number.into())
    }
}

impl<'a> From<&'a str> for Value<'a> {
    /// PostgreSQL takes no NUL. JSON has none, and in a filter it matches nothing either way.
    fn from(text: &'a str) -> Self {
        Self::Text(if text.contains('\0') { text.replace('\0', "\u{fffd}").into() } else { text.into() })
    }
}

/// A panic leaves a connection sound: its transaction is rolled back on the way out.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
