-- Batches and paired trials. Times are milliseconds since 1970.

CREATE TABLE batches (
    -- Also in the file `.batch` in its folder.
    id      TEXT PRIMARY KEY,
    path    TEXT NOT NULL UNIQUE,
    created INTEGER NOT NULL,
    -- What it has spent, on work that was cut off or done again too. `usd` counts known prices.
    runs    INTEGER NOT NULL DEFAULT 0,
    tokens  INTEGER NOT NULL DEFAULT 0,
    usd     REAL NOT NULL DEFAULT 0
);

-- One row for each run that the tasks file asks for.
CREATE TABLE batch_tasks (
    key      INTEGER PRIMARY KEY,
    batch    TEXT NOT NULL REFERENCES batches ON DELETE CASCADE,
    -- The name of its folder.
    path     TEXT NOT NULL COLLATE NOCASE,
    id       TEXT NOT NULL,
    round    INTEGER NOT NULL,
    -- In a trial, whether it has the skill.
    arm      INTEGER,
    -- NULL while the file does not have it. Its result is kept in case it comes back.
    position INTEGER,
    line     INTEGER NOT NULL,
    -- Of all that shapes the work. When it changes, the task is done again.
    digest   BLOB NOT NULL,
    -- JSON.
    task     TEXT NOT NULL,
    -- What the queue knows it by, once it has been offered to workers.
    ticket   TEXT,
    outcome  TEXT,
    -- JSON.
    result   TEXT,
    UNIQUE (batch, path)
);
CREATE INDEX batch_tasks_in_order ON batch_tasks (batch, position, outcome);

-- Lists of tools as JSON, each stored once however many trajectories have it.
CREATE TABLE batch_tools (
    hash  BLOB PRIMARY KEY,
    tools BLOB NOT NULL
);

CREATE TABLE batch_trajectories (
    task       INTEGER PRIMARY KEY REFERENCES batch_tasks ON DELETE CASCADE,
    tools      BLOB NOT NULL,
    -- JSON, without the tools.
    trajectory TEXT NOT NULL
);

-- The ledger's paired trials. A row outlives its batch.
CREATE TABLE skill_trials (
    skill    INTEGER NOT NULL REFERENCES skills,
    revision INTEGER NOT NULL REFERENCES skill_revisions,
    batch    TEXT NOT NULL,
    at       INTEGER NOT NULL,
    -- JSON.
    figures  BLOB NOT NULL,
    PRIMARY KEY (skill, revision, batch)
) WITHOUT ROWID;
