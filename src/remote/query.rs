//! What a front end needs to know of a home besides a session's events. The same code answers here and remotely.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

use anyhow::{Result, bail};
use habitus_config::clip;
use habitus_memory::journal::{Kind, LineageId, Listing, Session};
use habitus_memory::{Journal, OWNER, Role};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, to_value};

use crate::home::OpenHome;
use crate::runtime::{Host, is_hosted};

const SESSIONS_SEARCHED: u32 = 5_000;
const TURNS_REPLAYED: usize = 200;
/// Of each call's result.
const REPLAYED_BYTES: usize = 4 << 10;

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Query {
    Recap(String),
    History(String),
    /// The owner's conversations, or those in one folder.
    Conversations(Option<PathBuf>),
    LastCut,
    IsFolder(PathBuf),
}

/// The home was reached, but could not do what was asked.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Declined(pub(super) String);

/// A session, and where it has got to.
#[derive(Deserialize, Serialize)]
pub struct Recap {
    pub id: String,
    pub lineage: LineageId,
    pub title: String,
    pub workdir: PathBuf,
    /// In the home's time zone.
    pub updated: String,
    pub last_turn: Option<Exchange>,
}

#[derive(Deserialize, Serialize)]
pub struct Exchange {
    pub request: Option<String>,
    pub answer: Option<String>,
    pub finished: bool,
}

#[derive(Deserialize, Serialize)]
pub struct ListedSession {
    pub id: String,
    pub title: String,
    pub workdir: PathBuf,
    pub updated: Timestamp,
}

/// One thing that was said or done in a session.
#[derive(Deserialize, Serialize)]
pub enum HistoryItem {
    Person(String),
    Agent(String),
    /// `id` is the one that its events had. One that was cut off counts as failed.
    Call {
        id: String,
        name: String,
        arguments: String,
        result: String,
        failed: bool,
    },
}

impl Query {
    pub async fn answer(self, host: Host) -> Result<Value, Declined> {
        let answer = tokio::task::spawn_blocking(move || self.look_up(&host)).await;
        answer.map_err(anyhow::Error::from).flatten().map_err(|error| Declined(format!("{error:#}")))
    }

    fn look_up(self, host: &Host) -> Result<Value> {
        let home = &host.home;
        Ok(match self {
            Self::Recap(id) => to_value(recap(home, home.journal.find_session(&id)?)?)?,
            Self::History(id) => to_value(history(&home.journal, &home.journal.find_session(&id)?)?)?,
            Self::Conversations(folder) => to_value(conversations(&home.journal, folder)?)?,
            Self::LastCut => last_cut(host)?.into(),
            Self::IsFolder(path) => path.is_dir().into(),
        })
    }
}

fn recap(home: &OpenHome, session: Session) -> Result<Recap> {
    let mut last_turn = None;
    if let Some(turn) = home.journal.last_turn(&session)? {
        let messages = home.journal.turn_messages(&session, turn.id)?.into_iter().map(|entry| entry.message);
        let mut said = messages.filter(|message| !message.text.trim().is_empty());
        last_turn = Some(Exchange {
            request: said.find(|message| message.role == Role::User).map(|message| clip::line(&message.text, 200)),
            answer: said.rfind(|message| message.role == Role::Assistant).map(|message| message.text),
            finished: turn.ended.is_some(),
        });
    }
    let Session { id, lineage, title, workdir, updated, .. } = session;
    Ok(Recap {
        id,
        lineage,
        title,
        workdir: workdir.display().to_string().into(),
        updated: home.config.local_time(updated),
        last_turn,
    })
}

/// The newest turns, through any compaction.
fn history(journal: &Journal, session: &Session) -> Result<Vec<HistoryItem>> {
    let turns: Vec<_> = journal.turns(session)?.into_iter().filter(|turn| !turn.undone).collect();
    // What was imported belongs to no turn.
    let first = journal.first_in_lineage(session.lineage)?;
    let mut entries = if turns.len() < TURNS_REPLAYED { journal.transcript(&first)? } else { Vec::new() };
    entries.retain(|entry| entry.turn.is_none());
    for turn in &turns[turns.len().saturating_sub(TURNS_REPLAYED)..] {
        entries.extend(journal.turn_messages(session, turn.id)?);
    }
    let mut past = Vec::new();
    let mut open_calls = HashMap::new();
    for entry in entries {
        let message = entry.message;
        let turn = entry.turn.unwrap_or_default();
        match message.role {
            Role::User => past.push(HistoryItem::Person(message.text)),
            Role::Assistant => {
                if !message.text.trim().is_empty() {
                    past.push(HistoryItem::Agent(message.text));
                }
                for call in message.calls {
                    let id = format!("{turn}:{}", call.id);
                    let name = call.name;
                    let arguments = call.arguments;
                    open_calls.insert(call.id, past.len());
                    past.push(HistoryItem::Call { id, name, arguments, result: String::new(), failed: true });
                }
            }
            Role::Tool => {
                if let Some(HistoryItem::Call { result, failed, .. }) =
                    open_calls.remove(&message.call_id).and_then(|at| past.get_mut(at))
                {
                    *result = clip::head(&message.text, REPLAYED_BYTES).to_owned();
                    *failed = message.failed;
                }
            }
            Role::Note => {}
        }
    }
    Ok(past)
}

fn conversations(journal: &Journal, folder: Option<PathBuf>) -> Result<Vec<ListedSession>> {
    let folder = folder.map(|folder| folder.canonicalize().unwrap_or(folder));
    let mut sessions = journal.recent_sessions(Some(OWNER), Listing::TopLevel, SESSIONS_SEARCHED)?;
    let mut seen = HashSet::new();
    sessions.retain(|session| {
        let is_here = folder.as_ref().is_none_or(|folder| session.workdir == *folder);
        let has_folder = session.workdir.is_absolute() && session.workdir.to_str().is_some();
        session.kind == Kind::Conversation && is_here && has_folder
    });
    // Only the newest of each lineage.
    sessions.retain(|session| seen.insert(session.lineage));
    let listed = |Session { id, title, workdir, updated, .. }| ListedSession { id, title, workdir, updated };
    Ok(sessions.into_iter().map(listed).collect())
}

fn last_cut(host: &Host) -> Result<String> {
    for turn in host.home.journal.unfinished_turns()? {
        let session = host.home.journal.newest_in_lineage(turn.lineage)?;
        // A turn that is still running can be followed if the daemon has it.
        if host.try_lock(&session)?.is_some() || is_hosted(&host.home, &session)? {
            return Ok(session.id);
        }
    }
    bail!("no turn was cut off, so there is nothing to resume")
}
