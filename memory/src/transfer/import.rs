//! Reading sessions from JSON lines. The whole file is checked first, and a message that is here already is skipped.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::hash::{DefaultHasher, Hash, Hasher};

use anyhow::Result;
use habitus_config::atomic::Lock;
use habitus_config::{Home, Secrets, clip};
use habitus_store::Db;
use jiff::tz::TimeZone;
use rusqlite::Transaction;
use serde::Serialize;

use super::import_line::Line;
use super::{BadLine, lines};
use crate::journal::store::importing::{self, ImportedMessage, ImportedSession};
use crate::journal::store::sessions;
use crate::journal::{Kind, SessionKey, TITLE_CHARS};
use crate::{Message, Role};

/// Other processes can write between batches.
const BATCH_LINES: usize = 20_000;
const BATCH_BYTES: usize = 8 << 20;

#[derive(Debug, Default, Serialize)]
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

/// Waits until no other import is running, and keeps others out.
pub fn lock_imports(home: &Home) -> Result<Lock> {
    habitus_store::blocking(|| Lock::acquire(&home.locks().join("import.lock")))
}

#[derive(Default)]
struct Progress {
    /// By a session's id: the session that its messages go to.
    destinations: HashMap<String, SessionKey>,
    /// The ids of the sessions that gained messages.
    extended: HashSet<String>,
    /// How many of each message the journal had before, by fingerprint. A person may well say the same thing twice.
    already_here: HashMap<u64, u32>,
    messages: u64,
    skipped: u64,
}

fn fingerprint(session: SessionKey, at_ms: i64, role: Role, text: &str) -> u64 {
    let mut hasher = DefaultHasher::new();
    (session, at_ms, role as u8, text).hash(&mut hasher);
    hasher.finish()
}

impl Importer<'_> {
    /// The caller holds the lock of [`lock_imports`].
    pub fn import(&self, file: &File) -> Result<Imported> {
        self.check(file)?;
        let mut progress = Progress::default();
        let mut batch = Vec::new();
        let mut bytes = 0;
        lines::each(file, |number, text| {
            batch.push(self.parse(number, text)?);
            bytes += text.len();
            if batch.len() >= BATCH_LINES || bytes >= BATCH_BYTES {
                self.db.write(|transaction| self.store(transaction, &batch, &mut progress))?;
                batch.clear();
                bytes = 0;
            }
            Ok(())
        })?;
        self.db.write_synced(|transaction| self.store(transaction, &batch, &mut progress))?;
        let Progress { extended, messages, skipped, .. } = progress;
        Ok(Imported { sessions: extended.len() as u64, messages, skipped })
    }

    fn parse(&self, number: u64, text: &str) -> Result<Line> {
        Line::parse(text, &self.zone).map_err(|problem| BadLine::at(number, problem))
    }

    /// Every line must be valid, and none may add to another person's session.
    fn check(&self, file: &File) -> Result<()> {
        let mut people: HashMap<String, String> = HashMap::new();
        lines::each(file, |number, text| {
            let Line { session, fields, .. } = self.parse(number, text)?;
            let known = match people.get(&session) {
                Some(known) if fields.person.as_ref().is_none_or(|named| named == known) => return Ok(()),
                Some(known) => Some(known.clone()),
                None => self.db.read(|connection| sessions::person_of(connection, &session))?,
            };
            let named = fields.person.unwrap_or_else(|| self.person.to_owned());
            if let Some(other) = known.filter(|known| *known != named) {
                let problem = format!("session `{session}` is {other}'s, not {named}'s; give it another id");
                return Err(BadLine::at(number, problem));
            }
            people.insert(session, named);
            Ok(())
        })
    }

    fn store(&self, transaction: &Transaction, batch: &[Line], progress: &mut Progress) -> Result<()> {
        let mut time_spans: HashMap<SessionKey, (i64, i64)> = HashMap::new();
        for line in batch {
            let Line { at_ms, role, .. } = *line;
            let session = self.destination(transaction, line, progress)?;
            let text = self.secrets.mask(&line.fields.text);
            if let Some(copies @ 1..) = progress.already_here.get_mut(&fingerprint(session, at_ms, role, &text)) {
                *copies -= 1;
                progress.skipped += 1;
                continue;
            }
            let details = self.details(line)?;
            let undone = line.fields.undone;
            let message = ImportedMessage { session, at_ms, role, text: &text, details: details.as_deref(), undone };
            importing::insert_message(transaction, &message)?;

            let (first, last) = time_spans.entry(session).or_insert((at_ms, at_ms));
            *first = at_ms.min(*first);
            *last = at_ms.max(*last);
            progress.messages += 1;
            if !progress.extended.contains(&line.session) {
                progress.extended.insert(line.session.clone());
            }
        }
        for (session, (first, last)) in time_spans {
            importing::widen_times(transaction, session, first, last)?;
        }
        Ok(())
    }

    /// A tool's result that says nothing of itself is taken for outside text.
    fn details(&self, line: &Line) -> Result<Option<String>> {
        Ok(match &line.fields.details {
            Some(details) => Some(self.secrets.mask(&serde_json::to_string(details)?).into_owned()),
            None if line.role == Role::Tool => {
                Some(serde_json::to_string(&Message { outside: true, ..Message::default() })?)
            }
            None => None,
        })
    }

    /// On the first line of a session, creates it or notes what its lineage holds already.
    fn destination(&self, transaction: &Transaction, line: &Line, progress: &mut Progress) -> Result<SessionKey> {
        if let Some(known) = progress.destinations.get(&line.session) {
            return Ok(*known);
        }
        let destination = match sessions::find_by_id(transaction, &line.session)? {
            Some(existing) => {
                let newest = sessions::newest_key(transaction, existing.lineage)?;
                importing::each_message(transaction, existing.lineage, |at_ms, role, text| {
                    *progress.already_here.entry(fingerprint(newest, at_ms, role, text)).or_default() += 1;
                })?;
                newest
            }
            None => self.create_session(transaction, line)?,
        };
        progress.destinations.insert(line.session.clone(), destination);
        Ok(destination)
    }

    fn create_session(&self, transaction: &Transaction, first_line: &Line) -> Result<SessionKey> {
        let fields = &first_line.fields;
        let title = self.secrets.mask(fields.title.as_ref().unwrap_or(&fields.text));
        let session = ImportedSession {
            id: &first_line.session,
            title: &clip::line(&title, TITLE_CHARS),
            kind: fields.kind.unwrap_or(Kind::Conversation),
            source: fields.source.as_deref().unwrap_or("import"),
            person: fields.person.as_deref().unwrap_or(self.person),
            shared: fields.shared.unwrap_or(false),
            parent: fields.parent.as_deref(),
            created_ms: first_line.at_ms,
        };
        importing::insert_session(transaction, &session)
    }
}
