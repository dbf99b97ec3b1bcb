-- Chat platforms. `gateway` is always a key under `gateways` in the settings.

-- What people sent. `incoming` is JSON until it has been handled; the row stays a while to catch duplicates.
CREATE TABLE gateway_inbox (
    id       INTEGER PRIMARY KEY AUTOINCREMENT,
    gateway  TEXT NOT NULL,
    -- A digest of the gateway, the chat and the platform's id for the message.
    digest   BLOB NOT NULL UNIQUE,
    received INTEGER NOT NULL,
    incoming TEXT
);
CREATE INDEX unhandled_messages ON gateway_inbox (gateway, id) WHERE incoming IS NOT NULL;

-- What an adapter keeps across restarts, such as a cursor.
CREATE TABLE gateway_values (
    gateway TEXT NOT NULL,
    key     TEXT NOT NULL,
    value   BLOB NOT NULL,
    PRIMARY KEY (gateway, key)
) WITHOUT ROWID;

-- The gateways that the running daemon is connected to.
CREATE TABLE gateway_connections (
    gateway TEXT PRIMARY KEY,
    since   INTEGER NOT NULL
) WITHOUT ROWID;

-- A chat or thread, and its session. `thread` is empty for none.
CREATE TABLE gateway_chats (
    gateway  TEXT NOT NULL,
    chat     TEXT NOT NULL,
    thread   TEXT NOT NULL,
    -- Whose session it is. A group's starts with `#`.
    person   TEXT NOT NULL,
    -- Who spoke last, and when.
    sender   TEXT NOT NULL,
    spoke    INTEGER NOT NULL,
    root     INTEGER REFERENCES sessions ON DELETE SET NULL,
    -- While the session works for this chat, an answer is owed for each turn after `answered`. It replies to the
    -- message `answers`, and takes the place of the streamed message `draft`.
    working  INTEGER NOT NULL DEFAULT 0,
    answered INTEGER NOT NULL DEFAULT 0,
    answers  TEXT,
    draft    TEXT,
    PRIMARY KEY (gateway, chat, thread, person)
) WITHOUT ROWID;
CREATE INDEX chats_by_root ON gateway_chats (root);

-- Accounts that were let in by a pairing code.
CREATE TABLE paired_accounts (
    gateway TEXT NOT NULL,
    sender  TEXT NOT NULL,
    person  TEXT NOT NULL,
    name    TEXT NOT NULL,
    since   INTEGER NOT NULL,
    PRIMARY KEY (gateway, sender)
) WITHOUT ROWID;

CREATE TABLE pairing_codes (
    digest  BLOB PRIMARY KEY,
    -- NULL makes whoever sends it a new guest.
    person  TEXT,
    expires INTEGER NOT NULL
) WITHOUT ROWID;

CREATE TABLE wrong_codes (
    gateway TEXT NOT NULL,
    sender  TEXT NOT NULL,
    at      INTEGER NOT NULL
);

-- Who was turned away. What they wrote is not kept.
CREATE TABLE strangers (
    gateway TEXT NOT NULL,
    sender  TEXT NOT NULL,
    name    TEXT NOT NULL,
    seen    INTEGER NOT NULL,
    told    INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (gateway, sender)
) WITHOUT ROWID;

-- The codes of the waiting proposals that the owner has been shown in a chat.
CREATE TABLE shown_proposals (
    code TEXT PRIMARY KEY
) WITHOUT ROWID;

-- How many pieces of a long message have gone out.
ALTER TABLE outbox ADD pieces_sent INTEGER NOT NULL DEFAULT 0;
-- JSON: the message that it replies to, the draft that it replaces, and its buttons.
ALTER TABLE outbox ADD framing TEXT;
-- The session and the turn that it comes from.
ALTER TABLE outbox ADD root INTEGER REFERENCES sessions ON DELETE CASCADE;
ALTER TABLE outbox ADD turn INTEGER;
CREATE INDEX outbox_by_root ON outbox (root) WHERE root IS NOT NULL;

-- The platform's id for each piece, by which replies and thumbs find their message.
CREATE TABLE sent_pieces (
    gateway TEXT NOT NULL,
    chat    TEXT NOT NULL,
    id      TEXT NOT NULL,
    message INTEGER NOT NULL REFERENCES outbox ON DELETE CASCADE,
    PRIMARY KEY (gateway, chat, id)
) WITHOUT ROWID;
CREATE INDEX pieces_by_message ON sent_pieces (message);
CREATE INDEX pieces_by_chat ON sent_pieces (gateway, chat, message);
