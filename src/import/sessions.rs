//! Sessions, from Hermes's `state.db`. They keep their ids, and a later run adds what has been said since.

use std::collections::HashMap;
use std::io::{BufWriter, Seek, Write};
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use habitus_config::clip;
use habitus_memory::journal::Kind as SessionKind;
use habitus_memory::search::Search;
use habitus_memory::transfer::Importer;
use habitus_memory::{OWNER, Role};
use rusqlite::types::ValueRef;
use rusqlite::{Connection, OpenFlags, OptionalExtension};
use serde_json::{Value, json};

use super::history::{self, Row};
use super::{Fate, Import, Kind};

pub const FILE: &str = "state.db";
const LONGEST_ID: usize = 200;

/// Older files lack columns, so every row is read by name, and what it lacks is empty.
struct Columns(HashMap<String, String>);

impl Columns {
    fn of(row: &rusqlite::Row) -> Self {
        let names = row.as_ref().column_names().enumerate();
        let read = |(at, name): (usize, &str)| {
            let value = match row.get_ref(at).ok()? {
                ValueRef::Null => return None,
                ValueRef::Integer(number) => number.to_string(),
                ValueRef::Real(number) => number.to_string(),
                ValueRef::Text(bytes) | ValueRef::Blob(bytes) => String::from_utf8_lossy(bytes).into_owned(),
            };
            Some((name.to_owned(), value))
        };
        Self(names.filter(|(_, name)| *name != "system_prompt").filter_map(read).collect())
    }

    fn text(&self, name: &str) -> &str {
        self.0.get(name).map_or("", String::as_str)
    }

    fn filled(&self, name: &str) -> Option<&str> {
        Some(self.text(name)).filter(|text| !text.is_empty())
    }

    fn time(&self, name: &str) -> Option<f64> {
        self.text(name).parse().ok().filter(|seconds| (0.0..1e11).contains(seconds))
    }
}

/// SQLite writes beside a database even to read it. So one with a log is copied, and one without is opened as fixed.
fn open(file: &Path, scratch: &Path) -> Result<Connection> {
    let log = file.with_extension("db-wal");
    if log.metadata().is_ok_and(|log| log.len() > 0) {
        for (from, name) in [(file, "copy.db"), (&log, "copy.db-wal")] {
            std::io::copy(&mut std::fs::File::open(from)?, &mut std::fs::File::create(scratch.join(name))?)?;
        }
        return Ok(Connection::open(scratch.join("copy.db"))?);
    }
    let address = url::Url::from_file_path(file).map_err(|()| anyhow!("its path is not absolute"))?;
    Ok(Connection::open_with_flags(
        format!("{address}?immutable=1"),
        OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI,
    )?)
}

fn rows_of(database: &Connection, session: &Columns) -> Result<Vec<Row>> {
    let mut query = database.prepare_cached("SELECT * FROM messages WHERE session_id = ? ORDER BY id")?;
    let mut rows = Vec::new();
    for columns in query.query_map([session.text("id")], |row| Ok(Columns::of(row)))? {
        let row = columns?;
        let [call_id, tool] = ["tool_call_id", "tool_name"].map(|name| row.text(name).to_owned());
        let Some(message) =
            history::message(row.text("role"), row.text("content"), row.text("tool_calls"), call_id, tool)
        else {
            continue;
        };
        let at = row.time("timestamp").or(session.time("started_at")).unwrap_or(0.0);
        let undone = row.text("active") == "0" && row.text("compacted") != "1";
        rows.push(Row { id: row.text("id").parse()?, at, message, undone });
    }
    Ok(history::without_copies(rows))
}

impl Import {
    pub(super) fn sessions(&mut self) -> Result<()> {
        let file = self.from.root.join(FILE);
        if !file.exists() {
            return Ok(());
        }
        let scratch = tempfile::Builder::new().prefix(".habitus-").tempdir_in(self.home.config.paths.root())?;
        let database = open(&file, scratch.path()).context("cannot open it")?;
        // Parents come before their children.
        let sessions = database.prepare("SELECT * FROM sessions ORDER BY started_at, rowid");
        let mut sessions = sessions.context("cannot read it; if Hermes is running, stop it and try again")?;
        let sessions: Vec<_> = sessions.query_map([], |row| Ok(Columns::of(row)))?.collect::<Result<_, _>>()?;

        let mut lines = BufWriter::new(tempfile::tempfile_in(scratch.path())?);
        let mut read = Vec::new();
        let mut people = HashMap::new();
        for session in &sessions {
            let id = session.text("id");
            let rows = self.part(Kind::Sessions, &clip::line(id, 80), |_| {
                ensure!((1..=LONGEST_ID).contains(&id.len()) && !id.contains(char::is_control), "its id is not valid");
                rows_of(&database, session)
            });
            let Some(mut rows) = rows else { continue };
            let person = self.person_of(session, &people)?;
            people.insert(id, person.clone());
            let Some(last) = rows.last().map(|row| row.id) else { continue };
            let known = self.became(Kind::Sessions, id)?.and_then(|last| last.parse().ok()).unwrap_or(0);
            rows.retain(|row| row.id > known);
            let rows = history::paired(rows);
            self.unless_dry(|| self.write_lines(&mut lines, session, &person, &rows))?;
            read.push((session, last.max(known).to_string(), rows.len()));
        }

        let mut messages = read.iter().map(|(_, _, count)| count).sum();
        if !self.options.dry_run {
            let mut lines = lines.into_inner()?;
            lines.rewind()?;
            messages = self.store(&lines, &sessions)?;
            self.remember(Kind::Sessions, read.iter().map(|(session, last, _)| (session.text("id"), last.as_str())))?;
        }
        self.report.messages = messages;
        for (session, _, count) in read {
            let fate = if count.min(messages) > 0 { Fate::Brought } else { Fate::AlreadyHere };
            self.report.add(Kind::Sessions, session.text("id"), fate);
        }
        Ok(())
    }

    /// Whose it is here already, else its parent's, else that of its chat.
    fn person_of(&self, session: &Columns, people: &HashMap<&str, String>) -> Result<String> {
        let sql = "SELECT person FROM sessions WHERE id = ?";
        let here = self.home.db.read(|connection| {
            Ok(connection.prepare_cached(sql)?.query_row([session.text("id")], |row| row.get(0)).optional()?)
        })?;
        let group = session.filled("chat_id").filter(|_| !["", "dm", "private"].contains(&session.text("chat_type")));
        let of_chat = || self.person(session.text("source"), session.filled("user_id"), group);
        Ok(here.or(people.get(session.text("parent_session_id")).cloned()).unwrap_or_else(of_chat))
    }

    /// In the form that `session import` reads.
    fn write_lines(&self, out: &mut impl Write, session: &Columns, person: &str, rows: &[Row]) -> Result<()> {
        let is_delegated =
            session.text("model_config").parse::<Value>().is_ok_and(|it| !it["_delegate_from"].is_null());
        let kind = match session.text("source") {
            "cron" => SessionKind::Job,
            source if is_delegated || source == "subagent" => SessionKind::Subagent,
            _ => SessionKind::Conversation,
        };
        let asked = rows.iter().map(|row| &row.message).find(|message| message.role == Role::User);
        let title = session.filled("title").or(asked.map(|message| message.text.as_str()));
        let mask = |text: &str| self.from.secrets.mask(text).into_owned();
        let title = title.map(|title| clip::line(&self.home.config.secrets.mask(&mask(title)), 60));
        for Row { at, message, undone, .. } in rows {
            let mut details = message.clone();
            details.calls.iter_mut().for_each(|call| call.arguments = mask(&call.arguments));
            let line = json!({
                "session": session.text("id"),
                "at": at,
                "role": message.role,
                "text": mask(&message.text),
                "title": title,
                "kind": kind,
                "source": "hermes",
                "person": person,
                "shared": person.starts_with('#'),
                "parent": session.filled("parent_session_id"),
                "undone": undone,
                "details": details,
            });
            writeln!(out, "{line}")?;
        }
        Ok(())
    }

    /// Gives the number of new messages.
    fn store(&mut self, lines: &std::fs::File, sessions: &[Columns]) -> Result<usize> {
        let home = &self.home;
        let importer = Importer {
            db: &home.db,
            secrets: &home.config.secrets,
            zone: home.config.settings.time_zone(),
            person: OWNER,
        };
        let imported =
            importer.import(lines).context("not all sessions were imported; run it again to add the rest")?;
        home.db.write(|transaction| {
            let mut place =
                transaction.prepare("UPDATE sessions SET workdir = ? WHERE id = ? AND workdir = '' AND person = ?")?;
            sessions.iter().try_for_each(|it| Ok(place.execute([it.text("cwd"), it.text("id"), OWNER]).map(drop)?))
        })?;
        if let Err(error) = Search::new(&home.config.paths, &home.db).update(false) {
            self.report.warn(format!("The sessions are not indexed yet ({error:#}); run `habitus index`."));
        }
        Ok(imported.messages.try_into()?)
    }
}
