//! One connection, on which no wait is without end.

use std::{cell::RefCell, collections::HashMap, error::Error, ops::Range, pin::pin, sync::LazyLock, time::Duration};

use futures_util::TryStreamExt;
use tokio::{runtime::Runtime, task::JoinHandle, time::timeout};
use tokio_postgres::{Client, Config, SimpleQueryMessage, Statement, types::ToSql};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::{
    Result, StoreError,
    sql::{Row, Sql, Value, damaged},
    tables::{Kind, Table},
};

/// For what a working database answers at once.
pub(super) const SHORT_PATIENCE: Duration = Duration::from_secs(5);
const REPLY_PATIENCE: Duration = Duration::from_secs(30);
/// PostgreSQL takes no message of over 1 GiB, and one commit can hold more than that.
const BYTES_A_STATEMENT: usize = 16 << 20;
/// Each statement is written to use an index, also while the planner's figures are those of empty tables.
const SETTINGS: &str = "SET jit = off; SET enable_seqscan = off; SET enable_hashjoin = off; SET enable_mergejoin = off; SET enable_bitmapscan = off;
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'";

/// Apart from the server's own, so that a flood of requests does not slow the commits.
static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    tokio::runtime::Builder::new_multi_thread()
        .worker_threads(1)
        .thread_name("postgres")
        .enable_all()
        .build()
        .expect("a thread can be started")
});

pub(super) fn block_on<T>(work: impl Future<Output = T>) -> T {
    RUNTIME.block_on(work)
}

async fn within<T>(
    patience: Duration,
    work: impl Future<Output = std::result::Result<T, tokio_postgres::Error>>,
) -> Result<T> {
    Ok(timeout(patience, work).await.map_err(|_| {
        StoreError(format!(
            "it has not answered for {}s; see whether it is frozen, overloaded or cut off",
            patience.as_secs()
        ))
    })??)
}

impl From<tokio_postgres::Error> for StoreError {
    fn from(error: tokio_postgres::Error) -> Self {
        Self(error.source().map_or_else(|| error.to_string(), |cause| format!("{error}: {cause}")))
    }
}

pub(super) struct Session {
    pub(super) client: Client,
    connection: JoinHandle<std::result::Result<(), tokio_postgres::Error>>,
    statements: RefCell<HashMap<String, Statement>>,
}

impl Drop for Session {
    fn drop(&mut self) {
        self.connection.abort();
    }
}

impl Session {
    /// It has none of our settings yet.
    pub(super) fn connect(config: &Config, tls: MakeRustlsConnect, patience: Duration) -> Result<Self> {
        let (client, connection) = block_on(within(patience, config.connect(tls)))?;
        Ok(Self { client, connection: RUNTIME.spawn(connection), statements: RefCell::default() })
    }

    pub(super) fn configured(self) -> Result<Self> {
        block_on(within(SHORT_PATIENCE, self.client.batch_execute(SETTINGS))).map(|()| self)
    }

    /// The first value of a query that takes no time, or 0. It prepares nothing, so it works through any pooler.
    pub(super) fn ask(&self, sql: &str) -> Result<i64> {
        let reply = block_on(within(SHORT_PATIENCE, self.client.simple_query(sql)))?;
        let first = reply.iter().find_map(|message| match message {
            SimpleQueryMessage::Row(row) => row.get(0),
            _ => None,
        });
        first.map_or(Ok(0), |number| number.parse().map_err(damaged))
    }

    /// After an error the session is of no further use.
    pub(super) fn transact(&self, begin: &str, work: &mut dyn FnMut(&dyn Sql) -> Result<()>) -> Result<()> {
        block_on(within(SHORT_PATIENCE, self.client.batch_execute(begin)))?;
        work(self)?;
        block_on(within(REPLY_PATIENCE, self.client.batch_execute("COMMIT")))
    }

    fn prepare(&self, sql: &str) -> Result<Statement> {
        if let Some(statement) = self.statements.borrow().get(sql) {
            return Ok(statement.clone());
        }
        let numbered: String = sql
            .split('?')
            .enumerate()
            .map(|(number, part)| if number == 0 { part.to_owned() } else { format!("${number}{part}") })
            .collect();
        let statement = block_on(within(REPLY_PATIENCE, self.client.prepare(&numbered)))?;
        self.statements.borrow_mut().insert(sql.to_owned(), statement.clone());
        Ok(statement)
    }

    fn put_at_once(&self, table: &Table, values: &[Value]) -> Result<()> {
        let column = |(position, &(_, kind)): (usize, &(&str, Kind))| -> (_, Box<dyn ToSql + Sync>) {
            let cells = values.iter().skip(position).step_by(table.columns.len());
            match kind {
                Kind::Number => (
                    "?::bigint[]",
                    Box::new(Vec::from_iter(
                        cells.map(|cell| if let Value::Number(number) = cell { Some(*number) } else { None }),
                    )),
                ),
                Kind::Sum => (
                    "?::float8[]",
                    Box::new(Vec::from_iter(
                        cells.map(|cell| if let Value::Real(real) = cell { Some(*real) } else { None }),
                    )),
                ),
                Kind::Text => (
                    "?::text[]",
                    Box::new(Vec::from_iter(
                        cells.map(|cell| if let Value::Text(text) = cell { Some(&**text) } else { None }),
                    )),
                ),
            }
        };
        let (places, columns): (Vec<_>, Vec<_>) = table.columns.iter().enumerate().map(column).unzip();
        self.execute_over(
            &format!("INSERT INTO {} SELECT * FROM unnest({}) {}", table.name, places.join(", "), table.on_conflict()),
            &columns,
        )
    }

    /// With an array for each column, so that any number of rows takes one round trip.
    fn execute_over(&self, sql: &str, columns: &[Box<dyn ToSql + Sync + '_>]) -> Result<()> {
        let columns: Vec<_> = columns.iter().map(|column| &**column as &(dyn ToSql + Sync)).collect();
        block_on(within(REPLY_PATIENCE, self.client.execute(&self.prepare(sql)?, &columns))).map(drop)
    }
}

impl Sql for Session {
    fn each(&self, sql: &str, values: &[Value], visit: &mut dyn FnMut(&dyn Row) -> Result<()>) -> Result<()> {
        let values = values.iter().map(|value| match value {
            Value::Number(number) => number as &dyn ToSql,
            Value::Real(real) => real,
            Value::Text(text) => text,
        });
        let mut rows = pin!(block_on(within(REPLY_PATIENCE, self.client.query_raw(&self.prepare(sql)?, values)))?);
        while let Some(row) = block_on(within(REPLY_PATIENCE, rows.try_next()))? {
            visit(&row)?;
        }
        Ok(())
    }

    fn put(&self, table: &Table, values: &[Value]) -> Result<()> {
        let (mut start, mut end, mut bytes) = (0, 0, 0);
        for row in values.chunks(table.columns.len()) {
            end += row.len();
            bytes += row.iter().map(Value::size).sum::<usize>();
            if bytes >= BYTES_A_STATEMENT || end == values.len() {
                self.put_at_once(table, &values[start..end])?;
                (start, bytes) = (end, 0);
            }
        }
        Ok(())
    }

    fn delete_ranges(&self, spans: &[(i64, Range<u32>)]) -> Result<()> {
        let column = |cell: fn(&(i64, Range<u32>)) -> i64| {
            Box::new(Vec::from_iter(spans.iter().map(cell))) as Box<dyn ToSql + Sync>
        };
        let columns =
            [column(|(job, _)| *job), column(|(_, span)| span.start.into()), column(|(_, span)| span.end.into())];
        let sql = "DELETE FROM task_ranges USING unnest(?::bigint[], ?::bigint[], ?::bigint[]) AS span (id, low, high) WHERE job = id AND first >= low AND first < high";
        if spans.is_empty() { Ok(()) } else { self.execute_over(sql, &columns) }
    }
}

impl Row for tokio_postgres::Row {
    fn number(&self, column: usize) -> Result<i64> {
        self.try_get(column).map_err(damaged)
    }
    fn real(&self, column: usize) -> Result<f64> {
        self.try_get(column).map_err(damaged)
    }
    fn text(&self, column: usize) -> Result<&str> {
        self.try_get(column).map_err(damaged)
    }
}
