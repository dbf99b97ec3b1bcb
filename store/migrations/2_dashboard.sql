-- The dashboard. Times are milliseconds since 1970.

-- Links that have not been used yet, and browsers that have logged in. Only digests of their secrets are kept.
CREATE TABLE logins (
    digest  BLOB PRIMARY KEY,
    expires INTEGER NOT NULL
) WITHOUT ROWID;

-- The tokens that habits saved on each day. Like `spending`, it outlives the jobs.
CREATE TABLE daily_savings (
    day    TEXT PRIMARY KEY,
    tokens INTEGER NOT NULL
) WITHOUT ROWID;
INSERT INTO daily_savings
SELECT date(ended / 1000, 'unixepoch', 'localtime'), sum(result ->> 'saved_tokens') FROM job_runs
WHERE ended IS NOT NULL AND result ->> 'by' = 'habit' AND result ->> 'saved_tokens' GROUP BY 1;

CREATE INDEX ledger_outcomes ON ledger (skill, kind, outcome) WHERE skill IS NOT NULL;
CREATE INDEX skill_revisions_by_time ON skill_revisions (at);
CREATE INDEX fact_changes_by_time ON fact_changes (at);
-- One turn of a long session, without reading the rest of it.
CREATE INDEX messages_by_turn ON messages (turn, session) WHERE turn IS NOT NULL;
CREATE INDEX spending_by_turn ON spending (turn, session) WHERE turn IS NOT NULL;
-- The graph's kinds, from an index alone.
CREATE INDEX first_messages_of_kinds ON tasks (kind, message);
