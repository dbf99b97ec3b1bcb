-- The daemon, jobs and the outbox.

-- Failures that last until their cause goes, for `status`.
CREATE TABLE faults (
    subject TEXT PRIMARY KEY,
    message TEXT NOT NULL,
    since   INTEGER NOT NULL
);

-- Sessions that the daemon has open, and so must pick up after a crash. `options` is JSON.
CREATE TABLE hosted_sessions (
    root     INTEGER PRIMARY KEY REFERENCES sessions ON DELETE CASCADE,
    options  TEXT NOT NULL,
    restarts INTEGER NOT NULL DEFAULT 0
);

CREATE TABLE jobs (
    id       INTEGER PRIMARY KEY AUTOINCREMENT,
    name     TEXT NOT NULL UNIQUE COLLATE NOCASE,
    person   TEXT NOT NULL,
    -- JSON: everything that the owner sets.
    spec     TEXT NOT NULL,
    created  INTEGER NOT NULL,
    -- Why it is paused; NULL if it is not.
    paused   TEXT,
    -- Its next due time, and when that was worked out.
    next     INTEGER,
    planned  INTEGER NOT NULL,
    -- After a passing failure: when to try again. No due time runs before it.
    retry    INTEGER,
    -- Failed runs in a row, and how many of them were not passing failures.
    failures INTEGER NOT NULL DEFAULT 0,
    strikes  INTEGER NOT NULL DEFAULT 0,
    carry_over TEXT,
    wake     INTEGER GENERATED ALWAYS AS (iif(paused IS NULL, coalesce(retry, next), NULL))
);
CREATE INDEX jobs_by_wake ON jobs (wake) WHERE wake IS NOT NULL;

-- A row is added before its run starts. One that has not ended is waiting, running, or was cut off.
CREATE TABLE job_runs (
    id      INTEGER PRIMARY KEY AUTOINCREMENT,
    job     INTEGER NOT NULL REFERENCES jobs ON DELETE CASCADE,
    trigger TEXT NOT NULL,
    due     INTEGER NOT NULL,
    started INTEGER,
    ended   INTEGER,
    -- What a webhook sent, and the id of its delivery.
    payload TEXT,
    event   TEXT,
    script_output TEXT,
    session TEXT,
    -- JSON: how it went.
    result  TEXT
);
CREATE INDEX runs_by_job ON job_runs (job);
CREATE INDEX open_runs ON job_runs (id) WHERE ended IS NULL;
CREATE UNIQUE INDEX runs_by_event ON job_runs (job, event) WHERE event IS NOT NULL;

CREATE TABLE outbox (
    id        INTEGER PRIMARY KEY AUTOINCREMENT,
    -- The same on every attempt, so that a receiver can drop duplicates.
    key       TEXT NOT NULL,
    target    TEXT NOT NULL,
    person    TEXT NOT NULL,
    sender    TEXT NOT NULL,
    run       INTEGER,
    ok        INTEGER NOT NULL,
    text      TEXT NOT NULL,
    created   INTEGER NOT NULL,
    attempts  INTEGER NOT NULL DEFAULT 0,
    retry     INTEGER NOT NULL,
    error     TEXT,
    delivered INTEGER
);
CREATE INDEX undelivered ON outbox (target, id) WHERE delivered IS NULL;
CREATE INDEX outbox_by_run ON outbox (run);

CREATE TABLE outbox_files (
    message INTEGER NOT NULL REFERENCES outbox ON DELETE CASCADE,
    name    TEXT NOT NULL,
    data    BLOB NOT NULL
);
CREATE INDEX files_by_message ON outbox_files (message);
