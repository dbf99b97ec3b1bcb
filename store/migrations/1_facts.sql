-- Facts. MEMORY.md and USER.md show the live ones; their dates, sources and history are here.

CREATE TABLE facts (
    id       INTEGER PRIMARY KEY AUTOINCREMENT,
    -- Whose it is: a person, or a group chat.
    scope    TEXT NOT NULL,
    target   TEXT NOT NULL,
    text     TEXT NOT NULL,
    state    TEXT NOT NULL,
    author   TEXT NOT NULL,
    pinned   INTEGER NOT NULL DEFAULT 0,
    session  TEXT,
    created  INTEGER NOT NULL,
    updated  INTEGER NOT NULL,
    used     INTEGER NOT NULL,
    uses     INTEGER NOT NULL DEFAULT 0,
    position INTEGER NOT NULL DEFAULT 0,
    -- The entry as it was last seen in its file. Any difference from the file is a hand edit.
    filed    TEXT
);
CREATE INDEX facts_by_state ON facts (scope, state, target);
CREATE INDEX filed_facts ON facts (scope, target) WHERE filed IS NOT NULL;

-- Hashes of the key words of live and archived facts, so that recall needs no search index.
CREATE TABLE fact_terms (
    term INTEGER NOT NULL,
    fact INTEGER NOT NULL REFERENCES facts ON DELETE CASCADE,
    PRIMARY KEY (term, fact)
) WITHOUT ROWID;
CREATE INDEX fact_terms_by_fact ON fact_terms (fact);

-- One write, which is undone as a whole.
CREATE TABLE fact_changes (
    id      INTEGER PRIMARY KEY AUTOINCREMENT,
    scope   TEXT NOT NULL,
    at      INTEGER NOT NULL,
    author  TEXT NOT NULL,
    session TEXT,
    turn    INTEGER,
    reason  TEXT NOT NULL,
    undoes  INTEGER,
    undone  INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX fact_changes_by_turn ON fact_changes (turn) WHERE turn IS NOT NULL;

-- What a change did to one fact, and the fact as it was before.
CREATE TABLE fact_revisions (
    id         INTEGER PRIMARY KEY AUTOINCREMENT,
    change     INTEGER NOT NULL REFERENCES fact_changes ON DELETE CASCADE,
    fact       INTEGER NOT NULL REFERENCES facts ON DELETE CASCADE,
    action     TEXT NOT NULL,
    text       TEXT NOT NULL,
    old_text   TEXT NOT NULL,
    old_state  TEXT NOT NULL,
    old_author TEXT NOT NULL,
    old_pinned INTEGER NOT NULL
);
CREATE INDEX fact_revisions_by_change ON fact_revisions (change);
CREATE INDEX fact_revisions_by_fact ON fact_revisions (fact);

-- A write that waits for the owner. Without `fact` it adds; without `text` it removes.
CREATE TABLE fact_proposals (
    id       INTEGER PRIMARY KEY AUTOINCREMENT,
    scope    TEXT NOT NULL,
    target   TEXT NOT NULL,
    fact     INTEGER REFERENCES facts ON DELETE CASCADE,
    text     TEXT,
    author   TEXT NOT NULL,
    session  TEXT,
    turn     INTEGER,
    why      TEXT NOT NULL,
    at       INTEGER NOT NULL,
    rejected INTEGER NOT NULL DEFAULT 0
);

-- The owner's facts as an outside memory server last received them. Any difference from `facts` is still to send.
CREATE TABLE provider_facts (
    fact   INTEGER NOT NULL REFERENCES facts ON DELETE CASCADE,
    server TEXT NOT NULL,
    text   TEXT NOT NULL,
    PRIMARY KEY (fact, server)
) WITHOUT ROWID;

-- What the search index must read again: a message by its id, or a fact by its id negated.
-- New messages are not listed, since the index follows their ids.
CREATE TABLE index_changes (
    id   INTEGER PRIMARY KEY AUTOINCREMENT,
    item INTEGER NOT NULL
);
CREATE TRIGGER message_changed AFTER UPDATE OF text, undone ON messages
BEGIN INSERT INTO index_changes (item) VALUES (old.id); END;
CREATE TRIGGER message_deleted AFTER DELETE ON messages
BEGIN INSERT INTO index_changes (item) VALUES (old.id); END;
CREATE TRIGGER fact_changed AFTER UPDATE OF text, state ON facts
BEGIN INSERT INTO index_changes (item) VALUES (-old.id); END;
CREATE TRIGGER fact_deleted AFTER DELETE ON facts
BEGIN INSERT INTO index_changes (item) VALUES (-old.id); END;
