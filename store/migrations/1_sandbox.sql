-- What the owner has allowed beyond the sandbox.
CREATE TABLE approvals (
    id   INTEGER PRIMARY KEY AUTOINCREMENT,
    -- The session that it holds for; NULL for always.
    root INTEGER REFERENCES sessions ON DELETE CASCADE,
    key  TEXT NOT NULL,
    what TEXT NOT NULL
);
CREATE INDEX approvals_by_key ON approvals (key);

-- One row for each change that a file tool made, so that `/undo` can take it back.
CREATE TABLE file_edits (
    id          INTEGER PRIMARY KEY,
    turn        INTEGER NOT NULL REFERENCES turns ON DELETE CASCADE,
    -- The SSH host or container; empty for this machine.
    machine     TEXT NOT NULL,
    path        TEXT NOT NULL,
    -- How many folders were made to hold the file.
    new_folders INTEGER NOT NULL,
    -- SHA-256 of the file's bytes; NULL where there was no file.
    before_hash BLOB,
    after_hash  BLOB,
    mode        INTEGER,
    -- If set, `before` is the file's text as UTF-8 with secrets masked; else it is the file's bytes.
    encoding    TEXT,
    -- Emptied when room runs out or its text is forgotten, which `before_hash` then shows.
    before      BLOB
);
CREATE INDEX file_edits_by_turn ON file_edits (turn);
CREATE INDEX kept_file_edits ON file_edits (id, length(before)) WHERE length(before) > 0;
