//! `session_search`: finding past sessions, reading around a passage, and having them summarised.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, LazyLock, Mutex, PoisonError, Weak};

use anyhow::Result;
use async_trait::async_trait;
use habitus_config::clip;
use habitus_memory::facts::Target;
use habitus_memory::search::{self, Around, Hit, Query, Request, Said, Search};
use habitus_memory::{Scope, ToolSpec};
use serde::Deserialize;
use serde_json::Value;

use super::{blocking, facts, wording};
use crate::agent::{Effect, Question, Tool, ToolOutput, Traits, TurnContext, arguments, spec_from_markdown};
use crate::home::OpenHome;
use crate::protocol::Activity;

const MOST_SESSIONS: usize = 20;
const WIDEST_WINDOW: u32 = 20;
const NEIGHBOUR_CHARS: usize = 200;
const SUMMARY_WINDOW: u32 = 8;
const SUMMARY_INPUT_BYTES: usize = 48_000;

/// The sessions of one process share what is loaded of a home's index, for as long as any of them lasts.
static OPEN: LazyLock<Mutex<HashMap<PathBuf, Weak<Search>>>> = LazyLock::new(Mutex::default);

pub struct SessionSearch(Arc<Search>);

#[derive(Deserialize)]
struct Arguments {
    #[serde(default)]
    query: String,
    limit: Option<usize>,
    around_message_id: Option<i64>,
    session_id: Option<String>,
    window: Option<u32>,
    role_filter: Option<String>,
    #[serde(default, alias = "summarize")]
    summarise: bool,
}

/// Searches what a scope may see, hand edits to its memory included.
pub fn find(home: &OpenHome, search: &Search, request: &Request) -> Result<Vec<Hit>> {
    for target in Target::BOTH {
        // An unreadable memory file is reported wherever memory is used, and need not stop a search.
        if let Err(error) = facts(home).take_in_edits(&request.scope, target) {
            tracing::warn!("{error:#}");
        }
    }
    let mut hits = search.find(request)?;
    hits.iter_mut().for_each(|hit| hit.snippet = home.config.secrets.mask(&hit.snippet).into_owned());
    Ok(hits)
}

/// For `doctor`: brings the index up to date, repairing it if need be, and says what it holds.
pub fn diagnose_index(home: &OpenHome) -> Result<String> {
    let status = Search::new(&home.config.paths, &home.db).update(false)?;
    Ok(format!("{} messages and {} facts indexed", status.messages, status.facts))
}

impl SessionSearch {
    pub fn new(home: &OpenHome) -> Self {
        let mut open = OPEN.lock().unwrap_or_else(PoisonError::into_inner);
        let shared = open.entry(home.config.paths.root().to_owned()).or_default();
        let search = shared.upgrade().unwrap_or_else(|| Arc::new(Search::new(&home.config.paths, &home.db)));
        *shared = Arc::downgrade(&search);
        Self(search)
    }

    async fn search(&self, given: &Arguments, scope: &Scope, turn: &TurnContext) -> Result<Vec<Hit>> {
        let home = turn.agent.home.clone();
        let search = self.0.clone();
        let zone = home.config.settings.time_zone();
        let mut query = Query::parse(&given.query, &zone);
        if let Some(role) = &given.role_filter {
            query.filter.take(&format!("role:{role}"), &zone);
        }
        // What compaction has summarised away is worth finding again; the rest of this session is in view.
        let present = home.journal.newest_in_lineage(turn.session.lineage)?;
        let in_view = home.journal.transcript(&present)?.first().map(|entry| (present.lineage.0, entry.id.0));
        let limit = given.limit.unwrap_or(5).clamp(1, MOST_SESSIONS);
        let request = Request { query, scope: scope.clone(), limit, in_view };
        blocking(move || find(&home, &search, &request)).await
    }
}

/// Gathers text for the model, and notes whether any of it is not the person's own.
struct Passages<'a> {
    home: &'a OpenHome,
    scope: &'a Scope,
    output: ToolOutput,
}

impl Passages<'_> {
    fn add_said(&mut self, said: &Said, text: &str) {
        self.output.outside |= said.outside;
        self.output.text += &format!("[{}] {}: {text}\n", said.id, said.role.name());
    }

    /// A result with `window` messages on each side, of at most `chars` characters each.
    fn add_hit(&mut self, hit: &Hit, window: u32, chars: usize) -> Result<()> {
        let when = self.home.config.local_time(hit.at);
        let (Some(session), Some(id)) = (&hit.session, hit.message) else {
            self.output.text += &format!("Memory, {when}: {}\n\n", hit.snippet);
            return Ok(());
        };
        self.output.text += &format!("Session {session}, {when}, {}\n", hit.source);
        for said in search::read(&self.home.db, self.scope, Around::Message(id), window)?.1 {
            let is_cut = said.id == id && said.text.chars().count() > chars;
            self.add_said(&said, &if is_cut { hit.snippet.clone() } else { clip::line(&said.text, chars) });
        }
        self.output.text.push('\n');
        Ok(())
    }

    fn add_around(&mut self, around: Around, window: u32, room: usize) -> Result<()> {
        let (session, messages) = search::read(&self.home.db, self.scope, around, window)?;
        let when = messages.first().map(|said| self.home.config.local_time(said.at)).unwrap_or_default();
        self.output.text += &format!("Session {session}, {when}\n");
        for said in &messages {
            // The message that was asked for comes whole. If that is too long, the loop saves it to a file.
            let is_centre = matches!(around, Around::Message(id) if id == said.id);
            let shown = if is_centre { &said.text } else { clip::head(&said.text, room / 2 / messages.len()) };
            self.add_said(said, &format!("{shown}{}", if shown.len() < said.text.len() { "…" } else { "" }));
        }
        Ok(())
    }

    fn add_recent(&mut self, turn: &TurnContext, limit: usize) -> Result<()> {
        if turn.session.shared {
            return Ok(());
        }
        let sessions = self.home.journal.recent_sessions(Some(&turn.session.person), false, limit as u32 + 1)?;
        for session in sessions.iter().filter(|session| session.lineage != turn.session.lineage).take(limit) {
            self.add_around(Around::StartOf(&session.id), 0, 2 * NEIGHBOUR_CHARS).ok();
        }
        Ok(())
    }
}

#[async_trait]
impl Tool for SessionSearch {
    fn spec(&self) -> ToolSpec {
        spec_from_markdown("session_search", include_str!("prompts/session_search.md"))
    }

    fn traits(&self) -> Traits {
        Traits { for_batches: false, ..Traits::new(Activity::Search) }
    }

    fn effect(&self, _: &Value) -> Effect {
        Effect::Read
    }

    async fn call(&self, given: Value, turn: &TurnContext) -> Result<ToolOutput> {
        let given: Arguments = arguments(given)?;
        let home = &turn.agent.home;
        let scope = Scope::of(&home.db, &turn.session)?;
        let passages = || Passages { home, scope: &scope, output: ToolOutput::default() };
        let mut found = passages();
        // Some models fill every parameter, with 0 for those they do not need.
        let around = given.around_message_id.filter(|id| *id > 0).map(Around::Message);
        let start = given.session_id.as_deref().filter(|_| given.query.trim().is_empty()).map(Around::StartOf);
        if let Some(around) = around.or(start) {
            found.add_around(around, given.window.unwrap_or(5).min(WIDEST_WINDOW), turn.output_limit)?;
        } else if given.query.trim().is_empty() {
            found.add_recent(turn, given.limit.unwrap_or(10).min(MOST_SESSIONS))?;
        } else {
            let hits = self.search(&given, &scope, turn).await?;
            if given.summarise && !hits.is_empty() {
                let room = SUMMARY_INPUT_BYTES.min(turn.agent.model.info().context_length as usize);
                let chars = (room / hits.len() / (2 * SUMMARY_WINDOW as usize + 1)).max(NEIGHBOUR_CHARS);
                let mut wide = passages();
                hits.iter().try_for_each(|hit| wide.add_hit(hit, SUMMARY_WINDOW, chars))?;
                let text = format!("Query: {}\n\n{}", given.query, clip::head(&wide.output.text, room));
                let instructions = include_str!("prompts/summarise.md").trim();
                let question =
                    Question { purpose: "search", instructions, text: &text, turn: Some(turn), ..Question::default() };
                match turn.agent.meter.ask(question).await {
                    Ok(summary) => return Ok(ToolOutput { text: summary, ..wide.output }),
                    Err(error) => found.output.text = wording("no summary", &[("why", &format!("{error:#}"))]) + "\n",
                }
            }
            hits.iter().try_for_each(|hit| found.add_hit(hit, 1, NEIGHBOUR_CHARS))?;
        }
        let text = found.output.text.trim_end();
        let text = if text.is_empty() { wording("nothing found", &[]) } else { text.to_owned() };
        Ok(ToolOutput { text, ..found.output })
    }
}
