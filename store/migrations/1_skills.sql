-- Skills, their revisions, the ledger and the graph. Times are milliseconds since 1970.

-- Every skill folder that has been seen. A removed one keeps its row, and so its history.
CREATE TABLE skills (
    id           INTEGER PRIMARY KEY AUTOINCREMENT,
    -- The folder that it was found under; empty for the home's, so that a home can move.
    root         TEXT NOT NULL,
    path         TEXT NOT NULL,
    name         TEXT NOT NULL,
    description  TEXT NOT NULL DEFAULT '',
    origin       TEXT NOT NULL,
    state        TEXT NOT NULL,
    state_reason TEXT NOT NULL DEFAULT '',
    state_since  INTEGER NOT NULL,
    created      INTEGER NOT NULL,
    last_used    INTEGER,
    -- Successes less failures in the ledger, kept here so that the prompt's index is one look-up.
    merit        INTEGER NOT NULL DEFAULT 0,
    pinned       INTEGER NOT NULL DEFAULT 0,
    -- The owner has edited its files.
    edited       INTEGER NOT NULL DEFAULT 0,
    -- Its header says that only a person may invoke it.
    manual       INTEGER NOT NULL DEFAULT 0,
    removed      INTEGER NOT NULL DEFAULT 0,
    merged_into  INTEGER REFERENCES skills,
    -- JSON: the programs, variables and systems that its header asks for.
    needs        TEXT,
    -- Why the files on disk do not load.
    problem      TEXT,
    -- The revision in use: the newest that loads, or 0 if there is none or the skill was removed.
    revision     INTEGER NOT NULL DEFAULT 0,
    -- A digest of SKILL.md's size and times, which shows an edit without reading it.
    stamp        INTEGER NOT NULL DEFAULT 0,
    -- Where it was installed from, and the files as they came (JSON, as in `skill_revisions.files`).
    source       TEXT,
    upstream     TEXT,
    UNIQUE (root, path)
);
CREATE INDEX skills_by_name ON skills (name);
CREATE INDEX skill_stamps ON skills (root, path, stamp) WHERE NOT removed;
CREATE INDEX skills_by_worth ON skills (root, pinned DESC, merit DESC, state_since DESC)
    WHERE revision != 0 AND NOT manual AND state IN ('trial', 'active');
CREATE INDEX skills_in_use ON skills (root, revision, created) WHERE revision != 0;
CREATE INDEX skills_with_problems ON skills (root) WHERE problem IS NOT NULL;

-- The content of a file, deflated, stored once however many revisions hold it.
CREATE TABLE skill_blobs (
    hash TEXT PRIMARY KEY,
    data BLOB NOT NULL
);

CREATE TABLE skill_revisions (
    id        INTEGER PRIMARY KEY AUTOINCREMENT,
    skill     INTEGER NOT NULL REFERENCES skills,
    -- 1, 2, 3… within its skill.
    number    INTEGER NOT NULL,
    at        INTEGER NOT NULL,
    author    TEXT NOT NULL,
    reason    TEXT NOT NULL,
    session   TEXT,
    turn      INTEGER,
    -- JSON: one line for each step that it was drawn from.
    steps     TEXT NOT NULL,
    -- JSON: {path: [hash, executable]}. Empty for a removal.
    files     TEXT NOT NULL,
    -- It was proven, or the owner vouched for it.
    good      INTEGER NOT NULL,
    -- For an undo, the revision that it went back to.
    undone_to INTEGER,
    -- Its files may not all be on disk yet.
    pending   INTEGER NOT NULL DEFAULT 0,
    UNIQUE (skill, number)
);
CREATE INDEX skill_revisions_by_turn ON skill_revisions (turn) WHERE turn IS NOT NULL;
CREATE INDEX pending_skill_revisions ON skill_revisions (id) WHERE pending;

-- What depends on a skill, such as `job:weekly-report`.
CREATE TABLE skill_references (
    skill  INTEGER NOT NULL REFERENCES skills,
    holder TEXT NOT NULL,
    PRIMARY KEY (skill, holder)
) WITHOUT ROWID;

-- One row for each use of a skill, and one with no skill for a turn that used none. It outlives its session.
CREATE TABLE ledger (
    id       INTEGER PRIMARY KEY AUTOINCREMENT,
    at       INTEGER NOT NULL,
    skill    INTEGER REFERENCES skills,
    revision INTEGER REFERENCES skill_revisions,
    session  TEXT NOT NULL,
    turn     INTEGER NOT NULL,
    kind     INTEGER,
    outcome  TEXT NOT NULL,
    basis    TEXT NOT NULL,
    steps    INTEGER NOT NULL,
    tokens   INTEGER NOT NULL,
    ms       INTEGER NOT NULL
);
CREATE INDEX ledger_by_skill ON ledger (skill, kind);
CREATE INDEX ledger_by_turn ON ledger (turn);
CREATE INDEX ledger_by_kind ON ledger (kind);

-- The skills that the router suggested.
CREATE TABLE skill_hints (
    skill INTEGER NOT NULL REFERENCES skills,
    turn  INTEGER NOT NULL,
    PRIMARY KEY (skill, turn)
) WITHOUT ROWID;

-- A turn's kind of task. The graph holds no text: it points at the journal, so what is forgotten there is gone.
CREATE TABLE tasks (
    turn    INTEGER PRIMARY KEY,
    kind    INTEGER NOT NULL,
    message INTEGER
);
CREATE INDEX tasks_by_kind ON tasks (kind);

-- The distinct ways in which a kind has been asked for. A kind's id is that of its first wording.
CREATE TABLE wordings (
    id    INTEGER PRIMARY KEY AUTOINCREMENT,
    kind  INTEGER NOT NULL,
    turn  INTEGER NOT NULL,
    -- JSON: hashes of its words.
    terms TEXT NOT NULL
);
CREATE INDEX wordings_by_turn ON wordings (turn);

CREATE TABLE wording_terms (
    term    INTEGER NOT NULL,
    wording INTEGER NOT NULL,
    PRIMARY KEY (term, wording)
) WITHOUT ROWID;

-- The tools that a task involved.
CREATE TABLE task_links (
    turn   INTEGER NOT NULL REFERENCES tasks ON DELETE CASCADE,
    type   TEXT NOT NULL,
    target TEXT NOT NULL,
    PRIMARY KEY (turn, type, target)
) WITHOUT ROWID;

CREATE TRIGGER forget_deleted_turn AFTER DELETE ON turns BEGIN
    UPDATE skill_revisions SET steps = '[]' WHERE turn = old.id;
    DELETE FROM wording_terms WHERE (term, wording) IN
        (SELECT value, wordings.id FROM wordings, json_each(wordings.terms) WHERE wordings.turn = old.id);
    DELETE FROM wordings WHERE turn = old.id;
    DELETE FROM tasks WHERE turn = old.id;
END;
