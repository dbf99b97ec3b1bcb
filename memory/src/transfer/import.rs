//! Reading sessions from JSON lines. The whole file is checked first, and a message that is here already is skipped.

use std::collections::HashMap;
use std::fmt;
use std::fs::File;
use std::hash::{DefaultHasher, Hash, Hasher};

use anyhow::{Context, Result, anyhow, bail, ensure};
use habitus_config::{Secrets, clip};
use habitus_store::Db;
use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use rusqlite::{Connection, OptionalExtension, params};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::lines;
use crate::journal::Kind;
use crate::{Message, Role};

const LONGEST_NAME: usize = 200;
/// Other processes can write between batches.
const BATCH_ROWS: usize = 20_000;
const BATCH_BYTES: usize = 8 << 20;

#[derive(Debug)]
pub struct BadLine(String);

impl BadLine {
    pub(super) fn at(number: u64, problem: impl fmt::Display) -> anyhow::Error {
        Self(format!("line {number}: {problem:#}")).into()
    }
}

impl fmt::Display for BadLine {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl std::error::Error for BadLine {}

#[derive(Deserialize)]
struct Line {
    session: Value,
    at: Value,
    role: String,
    text: String,
    title: Option<String>,
    kind: Option<Kind>,
    source: Option<String>,
    person: Option<String>,
    shared: Option<bool>,
    parent: Option<String>,
    #[serde(default)]
    undone: bool,
    details: Option<Message>,
}

struct Checked {
    id: String,
    at: i64,
    role: Role,
    line: Line,
}

#[derive(Debug, Default, Serialize, JsonSchema)]
pub struct Imported {
    /// Sessions that gained messages.
    pub sessions: u64,
    pub messages: u64,
    /// Messages that were here already.
    pub skipped: u64,
}

pub struct Importer<'a> {
    pub db: &'a Db,
    pub secrets: &'a Secrets,
    /// For times that name none.
    pub zone: TimeZone,
    /// Whose the sessions are, unless a line says.
    pub person: &'a str,
}

#[derive(Default)]
struct Progress {
    /// By id: the key that its messages go to, and whether any has.
    sessions: HashMap<String, (i64, bool)>,
    /// How many of each message the journal had before. A person may well say the same thing twice.
    present: HashMap<u64, u32>,
    totals: Imported,
}

fn fingerprint(session: i64, at: i64, role: u8, text: &str) -> u64 {
    let mut hasher = DefaultHasher::new();
    (session, at, role, text).hash(&mut hasher);
    hasher.finish()
}

impl Importer<'_> {
    /// The caller keeps other imports out.
    pub fn import(&self, file: &File) -> Result<Imported> {
        let mut people: HashMap<String, String> = HashMap::new();
        lines::each(file, |number, text| {
            let checked = self.check(text).map_err(|problem| BadLine::at(number, problem))?;
            let person = match people.get(&checked.id) {
                Some(known) if checked.line.person.as_ref().is_none_or(|named| named == known) => return Ok(()),
                Some(known) => Some(known.clone()),
                None => self.db.read(|connection| {
                    let mut query = connection.prepare_cached("SELECT person FROM sessions WHERE id = ?")?;
                    Ok(query.query_row([&checked.id], |row| row.get(0)).optional()?)
                })?,
            };
            let named = checked.line.person.unwrap_or_else(|| self.person.to_owned());
            if let Some(other) = person.filter(|person| *person != named) {
                bail!(BadLine::at(
                    number,
                    format!("session `{}` is {other}'s, not {named}'s; give it another id", checked.id)
                ));
            }
            people.insert(checked.id, named);
            Ok(())
        })?;
        drop(people);

        let mut progress = Progress::default();
        let mut batch = Vec::new();
        let mut bytes = 0;
        lines::each(file, |number, text| {
            batch.push(self.check(text).map_err(|problem| BadLine::at(number, problem))?);
            bytes += text.len();
            if batch.len() >= BATCH_ROWS || bytes >= BATCH_BYTES {
                bytes = 0;
                self.db.write(|transaction| self.store(transaction, std::mem::take(&mut batch), &mut progress))?;
            }
            Ok(())
        })?;
        self.db.write_synced(|transaction| self.store(transaction, batch, &mut progress))?;
        Ok(progress.totals)
    }

    fn check(&self, text: &str) -> Result<Checked> {
        const FORM: &str =
            r#"each line is like {"session": "a", "at": "2026-01-31T09:00:00Z", "role": "user", "text": "Hi"}"#;
        ensure!(text.starts_with('{'), "it is not a JSON object; {FORM}");
        let line: Line = serde_json::from_str(text).map_err(|error| {
            let problem = error.to_string().replace(" at line 1 ", " at ");
            anyhow!("{}; {FORM}", clip::line(&problem, 200))
        })?;
        let id = match &line.session {
            Value::String(id) => id.clone(),
            Value::Number(id) => id.to_string(),
            _ => bail!("`session` must be text"),
        };
        for (field, name) in
            [("session", Some(&id)), ("person", line.person.as_ref()), ("source", line.source.as_ref())]
        {
            let fits = |name: &String| (1..=LONGEST_NAME).contains(&name.len()) && !name.contains(char::is_control);
            ensure!(name.is_none_or(fits), "`{field}` must be 1 to {LONGEST_NAME} bytes of text on one line");
        }
        let role = match &*line.role.trim().to_lowercase() {
            "user" | "human" => Role::User,
            "assistant" => Role::Assistant,
            "tool" => Role::Tool,
            "note" | "system" => Role::Note,
            other => bail!("`{}` is not a role; use user, assistant, tool or note", clip::line(other, 40)),
        };
        let at = self.time(&line.at).with_context(|| {
            format!("{} is not a time; write it like 2026-01-31T09:00:00Z", clip::line(&line.at.to_string(), 60))
        })?;
        Ok(Checked { id, at: at.as_millisecond(), role, line })
    }

    fn time(&self, at: &Value) -> Option<Timestamp> {
        if let Some(number) = at.as_f64() {
            // As seconds, a larger number would be past the year 5000.
            return Timestamp::from_millisecond(if number < 1e11 { number * 1e3 } else { number }.round() as i64).ok();
        }
        let text = at.as_str()?.trim();
        let local = || Some(text.parse::<DateTime>().ok()?.to_zoned_datetime(self.zone.clone()).ok()?.timestamp());
        text.parse().ok().or_else(local)
    }

    fn store(&self, connection: &Connection, batch: Vec<Checked>, progress: &mut Progress) -> Result<()> {
        let mut insert = connection.prepare_cached(
            "INSERT INTO messages (session, at, role, text, details, undone) VALUES (?, ?, ?, ?, ?, ?)",
        )?;
        let mut spans: HashMap<i64, (i64, i64)> = HashMap::new();
        for message in &batch {
            let Checked { id, at, role, line } = message;
            if !progress.sessions.contains_key(id) {
                let key = self.session_for(connection, message, &mut progress.present)?;
                progress.sessions.insert(id.clone(), (key, false));
            }
            let Some((key, gained)) = progress.sessions.get_mut(id) else { continue };
            let text = self.secrets.mask(&line.text);
            if let Some(left @ 1..) = progress.present.get_mut(&fingerprint(*key, *at, *role as u8, &text)) {
                *left -= 1;
                progress.totals.skipped += 1;
                continue;
            }
            let details = match &line.details {
                Some(details) => Some(self.secrets.mask(&serde_json::to_string(details)?).into_owned()),
                None => (*role == Role::Tool).then(|| r#"{"outside":true}"#.to_owned()),
            };
            insert.execute(params![*key, at, *role as u8, text, details, line.undone])?;
            let (first, last) = spans.entry(*key).or_insert((*at, *at));
            *first = *at.min(first);
            *last = *at.max(last);
            progress.totals.messages += 1;
            progress.totals.sessions += u64::from(!std::mem::replace(gained, true));
        }
        let mut widen = connection
            .prepare_cached("UPDATE sessions SET created = min(created, ?), updated = max(updated, ?) WHERE key = ?")?;
        spans.iter().try_for_each(|(key, (first, last))| Ok(widen.execute([first, last, key]).map(drop)?))
    }

    /// Creates the session, or notes what its line holds already.
    fn session_for(&self, connection: &Connection, first: &Checked, present: &mut HashMap<u64, u32>) -> Result<i64> {
        let Checked { id, at, line, .. } = first;
        let mut find = connection.prepare_cached(
            "SELECT coalesce(root, key), coalesce((SELECT max(key) FROM sessions WHERE root = coalesce(s.root, s.key)), key)
             FROM sessions s WHERE id = ?",
        )?;
        let Some((root, newest)): Option<(i64, i64)> = find.query_row([id], |row| row.try_into()).optional()? else {
            let title = clip::line(&self.secrets.mask(line.title.as_ref().unwrap_or(&line.text)), 60);
            let kind = line.kind.unwrap_or(Kind::Conversation);
            let source = line.source.as_deref().unwrap_or("import");
            let person = line.person.as_deref().unwrap_or(self.person);
            let shared = line.shared.unwrap_or(false);
            let mut create = connection.prepare_cached(
                "INSERT INTO sessions (id, title, kind, source, person, shared, parent, created, updated)
                 VALUES (?1, ?2, ?3, ?4, ?5, ?6, (SELECT id FROM sessions WHERE id = ?7 AND person = ?5), ?8, ?8)",
            )?;
            return Ok(create.insert(params![id, title, kind, source, person, shared, line.parent, at])?);
        };
        let mut query = connection.prepare_cached(
            "SELECT at, role, text FROM messages
             WHERE session IN (SELECT key FROM sessions WHERE key = ?1 OR root = ?1) AND NOT copied",
        )?;
        let mut rows = query.query([root])?;
        while let Some(row) = rows.next()? {
            *present.entry(fingerprint(newest, row.get(0)?, row.get(1)?, row.get_ref(2)?.as_str()?)).or_default() += 1;
        }
        Ok(newest)
    }
}
