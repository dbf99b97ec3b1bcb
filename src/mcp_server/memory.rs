//! The owner's facts and past sessions.

use anyhow::{Context, Result, bail};
use habitus_config::clip;
use habitus_memory::facts::{Author, Edit, Outcome, Source, Target, Trust};
use habitus_memory::journal::MessageId;
use habitus_memory::search::{Around, Hit, Passage, Query, Request};
use habitus_memory::{OWNER, Role, Scope};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Server;
use crate::learning::gate::why_all_changes_wait;
use crate::tools::memory::{self, Provider};

const USUAL_HITS: usize = 10;
const MOST_HITS: usize = 50;
/// Messages on each side of the one that is asked for.
const WINDOW: u32 = 5;
const MESSAGE_BYTES: usize = 8 << 10;

#[derive(Serialize)]
pub(super) struct Remembered {
    user: Vec<String>,
    memory: Vec<String>,
}

#[derive(Deserialize)]
pub(super) struct SearchArguments {
    query: Option<String>,
    limit: Option<usize>,
    around_message_id: Option<MessageId>,
}

#[derive(Serialize)]
#[serde(untagged)]
pub(super) enum SearchAnswer {
    Hits { results: Vec<Hit> },
    Passage { session: String, messages: Vec<PastMessage> },
}

#[derive(Serialize)]
pub(super) struct PastMessage {
    message: MessageId,
    role: Role,
    at: Timestamp,
    text: String,
}

#[derive(Deserialize)]
pub(super) struct WriteArguments {
    action: String,
    target: Option<String>,
    content: Option<String>,
    old_text: Option<String>,
}

impl Server {
    pub(super) fn show_memory(&self) -> Result<Remembered> {
        let facts = memory::facts(&self.host.home);
        let texts = |target| -> Result<Vec<String>> {
            let live = facts.live(&Scope::person(OWNER), target)?;
            Ok(live.into_iter().map(|fact| fact.text).collect())
        };
        Ok(Remembered { user: texts(Target::User)?, memory: texts(Target::Memory)? })
    }

    pub(super) fn search_sessions(&self, arguments: SearchArguments) -> Result<SearchAnswer> {
        let SearchArguments { query, limit, around_message_id } = arguments;
        // Models fill in a parameter that they do not mean with 0.
        if let Some(id) = around_message_id.filter(|id| id.0 > 0) {
            return self.read_around(id);
        }
        let home = &self.host.home;
        let query = query.filter(|query| !query.trim().is_empty()).context("give `query` or `around_message_id`")?;
        let request = Request {
            query: Query::parse(&query, &home.config.settings.time_zone()),
            scope: Scope::person(OWNER),
            limit: limit.unwrap_or(USUAL_HITS).clamp(1, MOST_HITS),
            in_view: None,
        };
        Ok(SearchAnswer::Hits { results: memory::find(home, &self.search, &request)? })
    }

    fn read_around(&self, message: MessageId) -> Result<SearchAnswer> {
        let home = &self.host.home;
        let Passage { session, messages: passage } =
            self.search.read(&Scope::person(OWNER), Around::Message(message), WINDOW)?;
        let mut messages = Vec::new();
        for said in passage {
            // Masked before it is cut, since half of a secret would not be recognised.
            let text = clip::head(&home.config.secrets.mask(&said.text), MESSAGE_BYTES).to_owned();
            messages.push(PastMessage { message: said.id, role: said.role, at: said.at, text });
        }
        Ok(SearchAnswer::Passage { session, messages })
    }

    /// It writes as an agent does, so it cannot change what the owner wrote, and all of it can be undone.
    pub(super) fn write_memory(&self, arguments: WriteArguments) -> Result<Option<Outcome>> {
        let WriteArguments { action, target, content, old_text } = arguments;
        let home = &self.host.home;
        let target = match target.as_deref() {
            None | Some("memory") => Target::Memory,
            Some("user") => Target::User,
            _ => bail!("`target` is memory or user"),
        };
        let masked = content.map(|text| home.config.secrets.mask(&text).into_owned());
        let text = masked.context("give the fact as `content`");
        let name = old_text.filter(|name| !name.trim().is_empty()).context("name the entry in `old_text`");
        let edit = match action.as_str() {
            "add" => Edit::Add { target, text: text? },
            "replace" => Edit::Replace { name: name?, text: text? },
            "remove" => Edit::Remove { name: name? },
            _ => bail!("`action` is add, replace or remove"),
        };
        let source = Source::by(Author::Agent, "from another agent, over MCP");
        let trust = Trust { reason_to_wait: why_all_changes_wait(&home.config.settings.learning), ..Trust::default() };
        let written = memory::facts(home).write(&Scope::person(OWNER), &[edit], &source, &trust)?;
        Ok(written.outcomes.into_iter().next())
    }

    /// What an outside memory service misses now, it is sent with the next change.
    pub(super) async fn tell_provider(&self) {
        if let Some(provider) = Provider::configured(&self.host.home)
            && let Err(error) = provider.send_changes().await
        {
            tracing::warn!("{error:#}");
        }
    }
}
