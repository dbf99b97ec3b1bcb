-- What has been brought over from another agent's home, so that running the import again neither doubles it nor
-- brings back what was since changed or deleted.
CREATE TABLE imports (
    -- The other home's folder.
    source TEXT NOT NULL,
    kind   TEXT NOT NULL,
    -- Its name or id there. For a memory, a digest of its text.
    key    TEXT NOT NULL,
    -- For a job, its name here. For a session, the id of the last message that was read.
    became TEXT NOT NULL,
    PRIMARY KEY (source, kind, key)
) WITHOUT ROWID;

-- Uses that another agent counted. They had no outcomes, so they are not in the ledger.
ALTER TABLE skills ADD imported_uses INTEGER NOT NULL DEFAULT 0;
