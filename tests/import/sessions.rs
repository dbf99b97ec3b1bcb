//! Sessions: searchable, whole, once each, and able to go on.

use rusqlite::{Connection, params};
use serde_json::{Value, json};

use super::{hermes, import, mentions, with_hermes};
use crate::http::PIXEL;
use crate::support::World;

/// A `state.db` with the columns that matter. While it is open, what was written is only in its log.
pub struct History(Connection);

impl History {
    pub fn create(world: &World) -> Self {
        let database = Connection::open(hermes(world).join("state.db")).unwrap();
        let tables = "PRAGMA journal_mode = WAL;
            CREATE TABLE sessions (id TEXT PRIMARY KEY, source, user_id, chat_id, chat_type, title, model_config,
                                   parent_session_id, cwd, started_at REAL DEFAULT 1767225600);
            CREATE TABLE messages (id INTEGER PRIMARY KEY, session_id, role, content, tool_calls, tool_call_id,
                                   timestamp REAL, active DEFAULT 1, compacted DEFAULT 0)";
        database.execute_batch(tables).unwrap();
        Self(database)
    }

    pub fn session(&self, id: &str, source: &str) -> &Self {
        self.0.execute("INSERT INTO sessions (id, source) VALUES (?, ?)", [id, source]).unwrap();
        self
    }

    pub fn say(&self, role: &str, content: &str) -> &Self {
        let sql = "INSERT INTO messages (session_id, role, content, timestamp)
                   SELECT id, ?, ?, started_at + (SELECT count(*) FROM messages) FROM sessions ORDER BY rowid DESC LIMIT 1";
        self.0.execute(sql, params![role, content]).unwrap();
        self
    }

    /// Changes the newest row of a table.
    fn with(&self, table: &str, changes: &str) -> &Self {
        self.0
            .execute(&format!("UPDATE {table} SET {changes} WHERE rowid = (SELECT max(rowid) FROM {table})"), [])
            .unwrap();
        self
    }
}

fn found(world: &World, arguments: &[&str]) -> Vec<Value> {
    world
        .json(&[&["search"], arguments].concat())
        .as_array()
        .unwrap()
        .iter()
        .map(|hit| hit["session"].clone())
        .collect()
}

fn texts(world: &World, session: &str) -> Vec<Value> {
    world.json(&["session", "show", session])["messages"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| it["text"].clone())
        .collect()
}

#[test]
fn an_untidy_session_is_searchable_and_can_go_on() {
    let world = with_hermes(&[(".env", "API_SERVER_KEY=server-0123456789")]);
    let history = History::create(&world);
    let photo = json!([{"type": "text", "text": "这是什么花"}, {"type": "image_url", "image_url": {"url": PIXEL}}]);
    history.session("s1", "cli").with("sessions", &format!("title = 'Flowers', cwd = '{}'", world.user().display()));
    history.say("system", "A prompt.").say("user", &format!("\0json:{photo}")).say("assistant", "");
    history.with(
        "messages",
        r#"tool_calls = '[{"name": "terminal", "arguments": {"command": "echo server-0123456789"}}]'"#,
    );
    history.say("tool", "server-0123456789").say("assistant", "A peony.").with("messages", "active = NULL");
    history
        .say("user", "a regretted zebra")
        .with("messages", "active = 0")
        .say("user", "water it")
        .say("assistant", "");
    history.with("messages", r#"tool_calls = '[{"id": "cut", "function": {"name": "terminal", "arguments": "{}"}}]'"#);
    history.say("tool", "a stray result").with("messages", "tool_call_id = 'other'");
    import(&world);

    assert_eq!([found(&world, &["peony"]), found(&world, &["什么花"])], [["s1"], ["s1"]]);
    assert!(found(&world, &["zebra"]).is_empty());
    let shown = world.json(&["session", "show", "s1"]);
    assert_eq!(
        [&shown["title"], &shown["created"], &shown["workdir"]],
        [&json!("Flowers"), &json!("2026-01-01T00:00:01Z"), &json!(world.user())]
    );
    world.json(&["run", "--no-learn", "--session", "s1", "and now?"]);
    let request = world.model.last_request().raw;
    mentions(&request, &[PIXEL, "echo [secret:API_SERVER_KEY]", "A peony.", "a stray result"]);
    assert!(["zebra", "0123456789", "A prompt."].iter().all(|text| !request.contains(text)));
}

#[test]
fn a_later_run_adds_what_was_said_since_but_not_the_copies_of_a_compaction() {
    let world = with_hermes(&[]);
    let history = History::create(&world);
    history.session("s1", "cli").say("user", "one").say("assistant", "ok").say("user", "two").say("assistant", "ok");
    assert_eq!(import(&world)["messages"], 4);
    history.0.execute("UPDATE messages SET active = 0, compacted = 1", []).unwrap();
    history
        .say("user", "one")
        .say("assistant", "[CONTEXT COMPACTION] So far.")
        .say("user", "two")
        .say("assistant", "ok");
    history.say("user", "three").say("assistant", "ok");
    assert_eq!(import(&world)["messages"], 3);
    assert_eq!(texts(&world, "s1"), ["one", "ok", "two", "ok", "[CONTEXT COMPACTION] So far.", "three", "ok"]);
}

#[test]
fn a_guests_sessions_and_a_groups_stay_theirs() {
    let world = with_hermes(&[(".env", "TELEGRAM_BOT_TOKEN=t\nTELEGRAM_ALLOWED_USERS=1,2\nTELEGRAM_HOME_CHANNEL=1")]);
    let history = History::create(&world);
    for (id, source, columns) in [
        ("mine", "telegram", "user_id = 1, chat_id = 1, chat_type = 'dm'"),
        ("theirs", "telegram", "user_id = 2, chat_id = 2, chat_type = 'dm'"),
        ("helper", "subagent", r#"parent_session_id = 'theirs', model_config = '{"_delegate_from": "theirs"}'"#),
        ("group", "telegram", "user_id = 1, chat_id = -9, chat_type = 'group'"),
    ] {
        history.session(id, source).with("sessions", columns).say("user", "about the birthday present");
    }
    import(&world);
    assert_eq!(found(&world, &["birthday"]), ["mine"]);
    assert!(found(&world, &["birthday", "--person", "telegram:2"]).contains(&json!("theirs")));
    let shown = |id| world.json(&["session", "show", id]);
    assert_eq!(
        [&shown("helper")["person"], &shown("helper")["kind"], &shown("group")["person"]],
        ["telegram:2", "subagent", "#telegram:-9"]
    );
}

#[test]
fn an_old_file_with_few_columns_is_read() {
    let world = with_hermes(&[]);
    let tables = "CREATE TABLE sessions (id, source, started_at); INSERT INTO sessions VALUES ('old', 'cli', 1e9);
        CREATE TABLE messages (id INTEGER PRIMARY KEY, session_id, role, content);
        INSERT INTO messages VALUES (1, 'old', 'user', 'an heirloom'), (2, 'old', 'assistant', NULL)";
    Connection::open(hermes(&world).join("state.db")).unwrap().execute_batch(tables).unwrap();
    import(&world);
    assert_eq!(found(&world, &["heirloom"]), ["old"]);
}
