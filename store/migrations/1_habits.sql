-- Habits: scripts on their way to being proven, and proven ones.

CREATE TABLE habits (
    -- `job:<id>`, or `skill:<id>` for a skill used in chat.
    subject    TEXT PRIMARY KEY,
    skill      INTEGER,
    -- JSON: everything else about it.
    standing   TEXT NOT NULL
);
CREATE INDEX habits_by_skill ON habits (skill);

CREATE TABLE rehearsals (
    id       INTEGER PRIMARY KEY,
    subject  TEXT NOT NULL REFERENCES habits ON DELETE CASCADE,
    -- JSON: the verdict, and digests of the inputs and results.
    record   TEXT NOT NULL
);
CREATE INDEX rehearsals_by_subject ON rehearsals (subject);
