-- The journal. Times are milliseconds since 1970. Keys are never reused, so an index can follow them.

-- A prompt tier or a list of tools, stored once however many sessions use it.
CREATE TABLE prompt_parts (
    id   INTEGER PRIMARY KEY,
    hash BLOB NOT NULL UNIQUE,
    text TEXT NOT NULL
);

CREATE TABLE sessions (
    key       INTEGER PRIMARY KEY AUTOINCREMENT,
    id        TEXT NOT NULL UNIQUE,
    title     TEXT NOT NULL DEFAULT '',
    kind      TEXT NOT NULL,
    source    TEXT NOT NULL,
    person    TEXT NOT NULL,
    shared    INTEGER NOT NULL DEFAULT 0,
    workdir   TEXT NOT NULL DEFAULT '',
    model     TEXT,
    parent    TEXT,
    -- The key of the session that this one continues through compaction; NULL for the first of a line.
    root      INTEGER,
    created   INTEGER NOT NULL,
    updated   INTEGER NOT NULL,
    tools     INTEGER REFERENCES prompt_parts,
    stable    INTEGER REFERENCES prompt_parts,
    context   INTEGER REFERENCES prompt_parts,
    volatile  INTEGER REFERENCES prompt_parts,
    -- Something before or at this message is no longer sent as it first was.
    rewritten_through INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX sessions_by_update ON sessions (updated);
CREATE INDEX sessions_by_root ON sessions (root) WHERE root IS NOT NULL;
CREATE INDEX sessions_by_parent ON sessions (parent) WHERE parent IS NOT NULL;

CREATE TABLE turns (
    id      INTEGER PRIMARY KEY AUTOINCREMENT,
    -- The first session of the line, since a turn can outlast a compaction.
    root    INTEGER NOT NULL REFERENCES sessions ON DELETE CASCADE,
    started INTEGER NOT NULL,
    ended   INTEGER,
    exit    TEXT,
    reason  TEXT,
    undone  INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX turns_by_root ON turns (root);
CREATE INDEX unfinished_turns ON turns (id) WHERE ended IS NULL;

CREATE TABLE messages (
    id      INTEGER PRIMARY KEY AUTOINCREMENT,
    session INTEGER NOT NULL REFERENCES sessions ON DELETE CASCADE,
    turn    INTEGER,
    at      INTEGER NOT NULL,
    role    INTEGER NOT NULL,
    text    TEXT NOT NULL,
    -- JSON: tool calls, images, reasoning and the like. NULL for plain text.
    details TEXT,
    -- What the model is sent in place of `text`, once compaction has shortened it.
    sent_as TEXT,
    -- A copy that compaction carried into a child session.
    copied  INTEGER NOT NULL DEFAULT 0,
    undone  INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX messages_by_session ON messages (session);

-- Messages that were accepted and have not had their turn yet. `input` is JSON.
CREATE TABLE inbox (
    id    INTEGER PRIMARY KEY AUTOINCREMENT,
    root  INTEGER NOT NULL REFERENCES sessions ON DELETE CASCADE,
    input TEXT NOT NULL
);
CREATE INDEX inbox_by_root ON inbox (root);

-- What a tool keeps for the length of a conversation, such as the todo list.
CREATE TABLE session_state (
    root  INTEGER NOT NULL REFERENCES sessions ON DELETE CASCADE,
    name  TEXT NOT NULL,
    value TEXT NOT NULL,
    PRIMARY KEY (root, name)
) WITHOUT ROWID;

-- What the runtime decided or measured during a turn. `data` is JSON.
CREATE TABLE trace (
    id   INTEGER PRIMARY KEY,
    turn INTEGER NOT NULL REFERENCES turns ON DELETE CASCADE,
    at   INTEGER NOT NULL,
    kind TEXT NOT NULL,
    data TEXT NOT NULL
);
CREATE INDEX trace_by_turn ON trace (turn);

-- One row for each model call. It holds no text, and outlives its session.
CREATE TABLE spending (
    id       INTEGER PRIMARY KEY,
    at       INTEGER NOT NULL,
    day      TEXT NOT NULL,
    session  TEXT,
    turn     INTEGER,
    purpose  TEXT NOT NULL,
    model    TEXT NOT NULL,
    input    INTEGER NOT NULL,
    cached   INTEGER NOT NULL,
    output   INTEGER NOT NULL,
    usd      REAL,
    ms       INTEGER NOT NULL
);
CREATE INDEX spending_by_day ON spending (day);
CREATE INDEX spending_by_session ON spending (session);

-- Running totals, so that the daily cap costs one look-up however busy the day was.
CREATE TABLE daily_spending (
    day    TEXT NOT NULL,
    model  TEXT NOT NULL,
    tokens INTEGER NOT NULL,
    usd    REAL NOT NULL,
    PRIMARY KEY (day, model)
) WITHOUT ROWID;
