-- The outer loop. Times are milliseconds since 1970.

-- Checks and reviews that are still to be done.
CREATE TABLE learning_queue (
    id         INTEGER PRIMARY KEY AUTOINCREMENT,
    turn       INTEGER NOT NULL REFERENCES turns ON DELETE CASCADE,
    -- 0 a check, 1 a review, 2 a habit: the order in which they are done.
    stage      INTEGER NOT NULL,
    -- JSON.
    task       TEXT NOT NULL,
    -- The process that queued it.
    process    INTEGER NOT NULL,
    queued     INTEGER NOT NULL,
    attempts   INTEGER NOT NULL DEFAULT 0,
    not_before INTEGER NOT NULL DEFAULT 0,
    given_up   INTEGER NOT NULL DEFAULT 0,
    error      TEXT,
    UNIQUE (turn, stage)
);

-- The turns that wrote, or may have. A whole copy is in cache/snapshots/<turn> until it is cleared away.
CREATE TABLE snapshots (
    turn    INTEGER PRIMARY KEY REFERENCES turns ON DELETE CASCADE,
    workdir TEXT NOT NULL,
    taken   INTEGER NOT NULL,
    whole   INTEGER NOT NULL
);
CREATE INDEX snapshots_by_workdir ON snapshots (workdir, turn);

-- Turns that the owner corrected. Like the ledger, this outlives their sessions.
CREATE TABLE corrected_turns (
    turn INTEGER PRIMARY KEY
);

-- Changes to skills that wait for the owner, and those that the owner rejected.
CREATE TABLE skill_proposals (
    id       INTEGER PRIMARY KEY AUTOINCREMENT,
    at       INTEGER NOT NULL,
    name     TEXT NOT NULL,
    -- JSON: the writes, and the revision that they are based on.
    draft    TEXT NOT NULL,
    -- The words that it adds and drops, by which the same change is known again.
    gist     TEXT NOT NULL,
    author   TEXT NOT NULL,
    reason   TEXT NOT NULL,
    why      TEXT NOT NULL,
    checked  INTEGER NOT NULL,
    session  TEXT,
    turn     INTEGER REFERENCES turns ON DELETE SET NULL,
    rejected INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX skill_proposals_by_turn ON skill_proposals (turn);

-- Programs that a shell could not find. Once one is there, warnings about it are retired.
CREATE TABLE missing_programs (
    name TEXT PRIMARY KEY,
    seen INTEGER NOT NULL
) WITHOUT ROWID;

-- Pairs of revisions that the sweep has tried to merge, so that it does not pay for them again.
CREATE TABLE tried_merges (
    keeper   INTEGER NOT NULL,
    absorbed INTEGER NOT NULL,
    PRIMARY KEY (keeper, absorbed)
) WITHOUT ROWID;

CREATE TABLE sweeps (
    at INTEGER PRIMARY KEY
);
