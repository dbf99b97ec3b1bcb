//! Turning ranked slots into text from the journal, which has the last word on what exists and who may see it.

use anyhow::{Context, Result};
use habitus_config::clock::TimestampSchema;
use jiff::Timestamp;
use rusqlite::Connection;
use schemars::JsonSchema;
use serde::Serialize;

use super::rank::{Ranked, Ranking};
use super::slots::{Item, Subject};
use super::snippet::{TermWeights, snippet};
use super::source::Source;
use super::{FACTS_SOURCE, Request};
use crate::facts::FactId;
use crate::facts::store::facts;
use crate::journal::store::{searching, sessions};
use crate::journal::{Entry, Kind, MessageId, Session, SessionKey};
use crate::{Role, Scope};

/// A session, by its best message, or a fact.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Hit {
    pub session: Option<String>,
    pub snippet: String,
    pub score: f64,
    #[schemars(with = "TimestampSchema")]
    pub at: Timestamp,
    pub title: Option<String>,
    pub source: String,
    pub message: Option<MessageId>,
    pub role: Option<Role>,
    pub fact: Option<FactId>,
    /// Strangers may have written it.
    #[serde(skip)]
    pub outside: bool,
}

/// Where to read in a past session.
#[derive(Clone, Copy)]
pub enum Around<'a> {
    Message(MessageId),
    /// The session with this id.
    StartOf(&'a str),
}

/// Neighbouring messages of a past session.
#[derive(Debug)]
pub struct Passage {
    /// Its id.
    pub session: String,
    pub messages: Vec<PastMessage>,
}

#[derive(Debug)]
pub struct PastMessage {
    pub id: MessageId,
    pub at: Timestamp,
    pub role: Role,
    pub text: String,
    /// Strangers may have written it.
    pub outside: bool,
}

pub(super) fn hits(source: &Source, request: &Request, ranking: &Ranking) -> Result<Vec<Hit>> {
    source.db.read(|connection| {
        let reader = HitReader { connection, source, scope: &request.scope, terms: &ranking.terms };
        let hits = ranking.best.iter().filter_map(|ranked| reader.hit(ranked).transpose());
        hits.take(request.limit).collect()
    })
}

struct HitReader<'a> {
    connection: &'a Connection,
    source: &'a Source,
    scope: &'a Scope,
    terms: &'a TermWeights,
}

impl HitReader<'_> {
    /// `None` if it is gone, or the scope may not see it.
    fn hit(&self, ranked: &Ranked) -> Result<Option<Hit>> {
        let score = (f64::from(ranked.score) * 1e4).round() / 1e4;
        let entry = match (Subject::in_slot(ranked.slot), ranked.item) {
            (Subject::Fact(id), _) => return self.fact_hit(id, score),
            (Subject::Lineage(_), Some(Item::Message(id))) => searching::shown_message(self.connection, id)?,
            (Subject::Lineage(lineage), _) => searching::first_shown_message(self.connection, lineage.first_session())?,
        };
        let Some(entry) = entry else { return Ok(None) };
        let Some(session) = visible_session(self.connection, self.scope, entry.session)? else { return Ok(None) };
        Ok(Some(Hit {
            outside: is_outside(&entry, &session),
            session: Some(session.id),
            score,
            at: entry.at,
            title: Some(session.title),
            source: session.source,
            message: Some(entry.id),
            role: Some(entry.message.role),
            fact: None,
            snippet: snippet(&self.source.searchable_text(entry.message), self.terms),
        }))
    }

    fn fact_hit(&self, id: FactId, score: f64) -> Result<Option<Hit>> {
        let fact = facts::remembered_by_id(self.connection, id)?.filter(|fact| fact.scope == *self.scope);
        Ok(fact.map(|fact| Hit {
            session: None,
            snippet: snippet(&fact.text, self.terms),
            score,
            at: fact.updated,
            title: None,
            source: FACTS_SOURCE.to_owned(),
            message: None,
            role: None,
            fact: Some(fact.id),
            outside: false,
        }))
    }
}

pub(super) fn passage(source: &Source, scope: &Scope, around: Around, window: u32) -> Result<Passage> {
    const NOT_FOUND: &str = "there is no such session or message; search for it first";
    // Nothing comes before the start, so its share goes to what follows.
    let window = if matches!(around, Around::StartOf(_)) { 2 * window } else { window };
    source.db.read(|connection| {
        let centre = centre(connection, around)?.context(NOT_FOUND)?;
        let session = visible_session(connection, scope, centre.session)?.context(NOT_FOUND)?;
        let past_message = |entry: Entry| PastMessage {
            id: entry.id,
            at: entry.at,
            role: entry.message.role,
            outside: is_outside(&entry, &session),
            text: source.searchable_text(entry.message).trim().to_owned(),
        };
        let entries = searching::shown_around(connection, session.lineage, centre.id, window)?;
        let messages = entries.into_iter().map(past_message).filter(|message| !message.text.is_empty()).collect();
        Ok(Passage { session: session.id, messages })
    })
}

fn centre(connection: &Connection, around: Around) -> Result<Option<Entry>> {
    match around {
        Around::Message(id) => searching::shown_message(connection, id),
        Around::StartOf(id) => match sessions::find_by_id(connection, id)? {
            Some(session) => searching::first_shown_message(connection, session.key),
            None => Ok(None),
        },
    }
}

/// The session with this key, if the scope may see it.
fn visible_session(connection: &Connection, scope: &Scope, key: SessionKey) -> Result<Option<Session>> {
    let Some(session) = sessions::find_by_key(connection, key)? else { return Ok(None) };
    let is_persons = *scope == Scope::person(&session.person);
    let is_visible = is_persons || (session.shared && *scope == Scope::group(connection, &session.id)?);
    Ok(is_visible.then_some(session))
}

/// The agent's own words may repeat what it read, so only the person's are taken as theirs.
fn is_outside(entry: &Entry, session: &Session) -> bool {
    // In a subagent's session, a model wrote the task.
    let has_other_voices = session.shared || session.kind == Kind::Subagent;
    entry.message.outside || entry.message.role != Role::User || has_other_voices
}
