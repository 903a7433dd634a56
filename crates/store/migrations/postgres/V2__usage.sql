-- The same tables as for SQLite, where they are explained.

CREATE TABLE recent_usage (id BIGINT PRIMARY KEY, runs TEXT NOT NULL);

CREATE TABLE usage_totals (
    label TEXT COLLATE "C" NOT NULL,
    length BIGINT NOT NULL,
    start BIGINT NOT NULL,
    whole BIGINT NOT NULL,
    owner TEXT COLLATE "C" NOT NULL,
    pool TEXT COLLATE "C" NOT NULL,
    value TEXT COLLATE "C" NOT NULL,
    started DOUBLE PRECISION NOT NULL,
    carried DOUBLE PRECISION NOT NULL,
    cpu DOUBLE PRECISION NOT NULL,
    revocable_cpu DOUBLE PRECISION NOT NULL,
    gpu DOUBLE PRECISION NOT NULL,
    memory DOUBLE PRECISION NOT NULL,
    measured_cpu DOUBLE PRECISION NOT NULL,
    used_cpu DOUBLE PRECISION NOT NULL,
    measured_memory DOUBLE PRECISION NOT NULL,
    peak_memory DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (label, length, start, whole, owner, pool, value)
);

CREATE TABLE usage_hours (start BIGINT PRIMARY KEY, first BIGINT NOT NULL, past BIGINT NOT NULL);

CREATE TABLE usage_backlog (
    job BIGINT NOT NULL,
    task BIGINT NOT NULL,
    serial BIGINT NOT NULL,
    PRIMARY KEY (job, task, serial)
);
INSERT INTO usage_backlog SELECT 0, 0, 0 WHERE EXISTS (SELECT 1 FROM runs);
