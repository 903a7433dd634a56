//! Running the store's statements on an SQLite connection.

use std::ops::Range;

use rusqlite::{Connection, ErrorCode, ToSql, params_from_iter, types::ToSqlOutput};

use crate::{
    Result, StoreError,
    sql::{Row, Sql, Value, damaged},
    tables::{RUNS, Table},
};

/// Rows in one statement share the opening of the table and its indexes, which is a sixth of the cost of a row alone.
const ROWS_A_STATEMENT: usize = 32;

impl From<rusqlite::Error> for StoreError {
    fn from(error: rusqlite::Error) -> Self {
        let fix = match error.sqlite_error_code() {
            Some(ErrorCode::DiskFull) => "; free some space on that disk",
            Some(ErrorCode::SystemIoFailure) => "; check that its disk works and is neither full nor over a quota",
            _ => "",
        };
        Self(format!("{error}{fix}"))
    }
}

impl ToSql for Value<'_> {
    fn to_sql(&self) -> rusqlite::Result<ToSqlOutput<'_>> {
        Ok(match self {
            Self::Number(number) => (*number).into(),
            Self::Real(real) => (*real).into(),
            Self::Text(text) => text.as_ref().into(),
        })
    }
}

fn put_statement(table: &Table, rows: usize) -> String {
    let row = format!("({})", vec!["?"; table.columns.len()].join(", "));
    let rows = vec![row; rows].join(", ");
    // Most rows are runs, and to replace one takes fewer searches than to update it. That would be wrong for a table
    // with sums, or with a second unique index, where it would delete another row.
    if table.name == RUNS.name {
        format!("INSERT OR REPLACE INTO {} VALUES {rows}", table.name)
    } else {
        format!("INSERT INTO {} VALUES {rows} {}", table.name, table.on_conflict())
    }
}

impl Sql for Connection {
    fn each(&self, sql: &str, values: &[Value], visit: &mut dyn FnMut(&dyn Row) -> Result<()>) -> Result<()> {
        let mut statement = self.prepare_cached(sql)?;
        let mut rows = statement.query(params_from_iter(values))?;
        while let Some(row) = rows.next()? {
            visit(row)?;
        }
        Ok(())
    }

    fn put(&self, table: &Table, values: &[Value]) -> Result<()> {
        let width = table.columns.len();
        let (whole_statements, rest) = values.split_at(values.len() - values.len() % (ROWS_A_STATEMENT * width));
        for (rows, values) in [(ROWS_A_STATEMENT, whole_statements), (1, rest)] {
            if !values.is_empty() {
                let mut statement = self.prepare_cached(&put_statement(table, rows))?;
                for values in values.chunks(rows * width) {
                    statement.execute(params_from_iter(values))?;
                }
            }
        }
        Ok(())
    }

    fn delete_ranges(&self, spans: &[(i64, Range<u32>)]) -> Result<()> {
        let mut statement =
            self.prepare_cached("DELETE FROM task_ranges WHERE job = ? AND first >= ? AND first < ?")?;
        Ok(spans.iter().try_for_each(|(job, span)| statement.execute((job, span.start, span.end)).map(drop))?)
    }
}

impl Row for rusqlite::Row<'_> {
    fn number(&self, column: usize) -> Result<i64> {
        self.get_ref(column)?.as_i64().map_err(damaged)
    }
    fn real(&self, column: usize) -> Result<f64> {
        self.get_ref(column)?.as_f64().map_err(damaged)
    }
    fn text(&self, column: usize) -> Result<&str> {
        self.get_ref(column)?.as_str().map_err(damaged)
    }
}
