//! The owner's facts and past sessions.

use anyhow::{Context, Result, bail};
use habitus_config::clip;
use habitus_config::settings::Approval;
use habitus_memory::facts::{Author, Edit, Source, Target, Trust};
use habitus_memory::journal::MessageId;
use habitus_memory::search::{Around, Passage, Query, Request};
use habitus_memory::{OWNER, Scope};
use serde::Deserialize;
use serde_json::{Value, json};

use super::Server;
use crate::agent::arguments;
use crate::tools::memory::{self, Provider};

const MOST_HITS: usize = 50;
/// Messages on each side of the one that is asked for.
const WINDOW: u32 = 5;
const MESSAGE_BYTES: usize = 8 << 10;

#[derive(Deserialize)]
struct Find {
    query: Option<String>,
    limit: Option<usize>,
    around_message_id: Option<MessageId>,
}

#[derive(Deserialize)]
struct Write {
    action: String,
    target: Option<String>,
    content: Option<String>,
    old_text: Option<String>,
}

impl Server {
    pub(super) fn show_memory(&self) -> Result<Value> {
        let texts = |target| {
            let live = memory::facts(&self.host.home).live(&Scope::person(OWNER), target)?;
            anyhow::Ok(live.into_iter().map(|fact| fact.text).collect::<Vec<_>>())
        };
        Ok(json!({"user": texts(Target::User)?, "memory": texts(Target::Memory)?}))
    }

    pub(super) fn search_sessions(&self, given: Value) -> Result<Value> {
        let Find { query, limit, around_message_id } = arguments(given)?;
        let home = &self.host.home;
        let scope = Scope::person(OWNER);
        if let Some(id) = around_message_id.filter(|id| id.0 > 0) {
            let Passage { session, messages } = self.search.read(&scope, Around::Message(id), WINDOW)?;
            let messages = messages.iter().map(|said| {
                let text = home.config.secrets.mask(&said.text);
                json!({"message": said.id, "role": said.role, "at": said.at, "text": clip::head(&text, MESSAGE_BYTES)})
            });
            return Ok(json!({"session": session, "messages": messages.collect::<Vec<_>>()}));
        }
        let query = query.filter(|query| !query.trim().is_empty()).context("give `query` or `around_message_id`")?;
        let query = Query::parse(&query, &home.config.settings.time_zone());
        let limit = limit.unwrap_or(10).clamp(1, MOST_HITS);
        Ok(json!({"results": memory::find(home, &self.search, &Request { query, scope, limit, in_view: None })?}))
    }

    /// It writes as an agent does, so it cannot change what the owner wrote, and all of it can be undone.
    pub(super) fn write_memory(&self, given: Value) -> Result<Value> {
        let Write { action, target, content, old_text } = arguments(given)?;
        let home = &self.host.home;
        let target = match target.as_deref() {
            None | Some("memory") => Target::Memory,
            Some("user") => Target::User,
            _ => bail!("`target` is memory or user"),
        };
        let text =
            content.map(|text| home.config.secrets.mask(&text).into_owned()).context("give the fact as `content`");
        let name = old_text.filter(|name| !name.trim().is_empty()).context("name the entry in `old_text`");
        let edit = match action.as_str() {
            "add" => Edit::Add { target, text: text? },
            "replace" => Edit::Replace { name: name?, text: text? },
            "remove" => Edit::Remove { name: name? },
            _ => bail!("`action` is add, replace or remove"),
        };
        let hold = (home.config.settings.learning.approval == Approval::All).then_some("learning.approval is `all`");
        let source = Source::by(Author::Agent, "from another agent, over MCP");
        let trust = Trust { reason_to_wait: hold, ..Trust::default() };
        let written = memory::facts(home).write(&Scope::person(OWNER), &[edit], &source, &trust)?;
        Ok(json!(written.outcomes.first()))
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
