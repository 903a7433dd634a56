-- Usage, which outlives jobs. Its times are on the wall clock. A run that has ended is in exactly one of
-- `recent_usage`, `usage_totals` and `usage_backlog`.

-- Runs that ended together, in the form of `usage::recent`. `id` counts the runs up to and including these.
CREATE TABLE recent_usage (id INTEGER PRIMARY KEY, runs TEXT NOT NULL) STRICT;

-- What was held in the week, day or hour (`length`) that begins at `start`. `label`, `owner` and `value` are JSON strings.
-- Every run is in the rows whose label is the empty string, and again in those of each label of its job.
-- `whole` is 1 for runs that lasted through all of that time. They are in no row of its days or hours.
-- Amounts are thousandths of a core or a GPU, or bytes, times milliseconds, which can outgrow an integer.
CREATE TABLE usage_totals (
    label TEXT NOT NULL,
    length INTEGER NOT NULL,
    start INTEGER NOT NULL,
    whole INTEGER NOT NULL,
    owner TEXT NOT NULL,
    pool TEXT NOT NULL,
    value TEXT NOT NULL,
    started REAL NOT NULL,
    carried REAL NOT NULL,
    cpu REAL NOT NULL,
    revocable_cpu REAL NOT NULL,
    gpu REAL NOT NULL,
    memory REAL NOT NULL,
    measured_cpu REAL NOT NULL,
    used_cpu REAL NOT NULL,
    measured_memory REAL NOT NULL,
    peak_memory REAL NOT NULL,
    PRIMARY KEY (label, length, start, whole, owner, pool, value)
) STRICT, WITHOUT ROWID;

-- The part of each hour, from `first` up to `past`, that the runs in its totals which are not `whole` fall into.
CREATE TABLE usage_hours (start INTEGER PRIMARY KEY, first INTEGER NOT NULL, past INTEGER NOT NULL) STRICT;

-- While it has its one row, the ended runs past this key have yet to be counted. A server does so before it leads.
CREATE TABLE usage_backlog (
    job INTEGER NOT NULL,
    task INTEGER NOT NULL,
    serial INTEGER NOT NULL,
    PRIMARY KEY (job, task, serial)
) STRICT, WITHOUT ROWID;
INSERT INTO usage_backlog SELECT 0, 0, 0 WHERE EXISTS (SELECT 1 FROM runs);
