//! An open session: its tools, and what it takes to run a turn in it.

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use async_trait::async_trait;
use habitus_config::atomic::Lock;
use habitus_config::{Settings, clip};
use habitus_memory::journal::{Prompt, Session, TurnId};
use habitus_memory::{Role, ToolCall};
use habitus_sandbox::Sandbox;
use tokio_util::sync::CancellationToken;

use super::{Host, short_profile};
use crate::agent::{Agent, Budget, Conversation, Hook, Opening, ToolOutput, TurnContext, TurnOptions};
use crate::home::OpenHome;
use crate::link::Link;
use crate::protocol::{Event, Input, SessionOptions, Which};
use crate::tools::{Registry, ToolContext};
use crate::{habits, jobs, learning, tools};

/// Of each result that a listener is shown.
const REPORTED_BYTES: usize = 16 << 10;

pub struct LiveSession {
    pub host: Host,
    pub options: SessionOptions,
    pub session: Session,
    pub registry: Registry,
    pub link: Link,
}

impl LiveSession {
    pub fn open(host: Host, options: SessionOptions, link: Link) -> Result<Self> {
        let session = host.find_or_create(&options)?;
        let registry = Self::register(&host, &options, &session, &link)?;
        Ok(Self { host, options, session, registry, link })
    }

    fn register(host: &Host, options: &SessionOptions, session: &Session, link: &Link) -> Result<Registry> {
        let context = ToolContext {
            home: home_for(host, options),
            session: session.clone(),
            meter: host.meter.clone(),
            sandbox: Arc::new(
                Sandbox::for_session(&host.home.config, &host.home.db, session).with(options.permissions.clone()),
            ),
            link: link.clone(),
            learn: options.learn && host.home.config.settings.learning.enabled,
            attached_skills: options.skills.clone(),
        };
        let mut registry = Registry::default();
        tools::register(&context, &mut registry)?;
        learning::register(&context, &habits::Formation, &mut registry);
        habits::register(&context, &mut registry)?;
        jobs::register(&context, &mut registry);
        if let Some(allowed) = &options.tools {
            let is_listed = |name: &str| allowed.iter().any(|tool| tool == name);
            registry.tools = registry.tools.only(|name, traits| traits.always_offered || is_listed(name));
        }
        if options.in_batch {
            registry.tools = registry.tools.only(|_, traits| traits.for_batches);
        }
        host.customiser.iter().for_each(|customise| customise(&mut registry));
        if options.detailed {
            registry.hooks.push(Arc::new(ReportResults));
        }
        Ok(registry)
    }

    pub fn announce_idle(&self) {
        let configured = || self.host.meter.models.configured_name();
        let model = self.options.model.clone().or(self.session.model.clone()).unwrap_or_else(configured);
        self.link.emit(Event::Idle { session: self.session.id.clone(), model });
    }

    pub async fn send(&mut self, input: Input, cancel: &CancellationToken) -> Result<()> {
        let is_empty = input.text.trim().is_empty() && input.context.trim().is_empty() && input.images.is_empty();
        ensure!(!is_empty, "the message is empty");
        self.run(Some(input), cancel).await
    }

    pub async fn resume(&mut self, cancel: &CancellationToken) -> Result<()> {
        self.run(None, cancel).await
    }

    async fn run(&mut self, input: Option<Input>, cancel: &CancellationToken) -> Result<()> {
        self.follow_settings()?;
        let Some(_floor) = cancel.run_until_cancelled(self.host.take_floor(&self.session)).await else { return Ok(()) };
        let _lock = self.lock()?;
        let prepared = cancel.run_until_cancelled(self.prepare()).await;
        let Some((agent, prompt)) = prepared.transpose()? else { return Ok(()) };
        let home = &self.host.home;
        let mut conversation = Conversation::open(&home.journal, self.session.clone(), prompt)?;
        let opening = match (input, self.cut_turn()?) {
            (None, Some(turn)) => Opening::Resume(turn),
            (None, None) => bail!("session {} has no turn that was cut off", self.session.id),
            (Some(input), cut) => {
                cut.map_or(Ok(()), |turn| agent.abandon_turn(&mut conversation, turn))?;
                Opening::Message(input)
            }
        };
        self.link.emit(Event::TurnStarted);
        let budget = Budget::new(self.options.budget.as_ref().unwrap_or(&home.config.settings.budget).into());
        let options = TurnOptions { link: self.link.clone(), cancel: cancel.clone(), budget, parent: None };
        let outcome = Arc::new(agent).run_turn(&mut conversation, opening, options).await;
        self.session = conversation.session;
        outcome.map(drop)
    }

    /// Takes up changed settings. The tools are made anew only if theirs changed, since that ends background jobs.
    fn follow_settings(&mut self) -> Result<()> {
        let old = self.host.clone();
        let new = self.host.current();
        if Arc::ptr_eq(&old.home.config.settings, &new.home.config.settings) {
            return Ok(());
        }
        let of_tools = |host: &Host| {
            let Settings { sandbox, terminal, web, browser, mcp, memory, skills, learning, proxy, gateways, .. } =
                &*host.home.config.settings;
            let grants: Vec<_> = gateways.iter().map(|(name, gateway)| (name, &gateway.grants)).collect();
            serde_json::json!([sandbox, terminal, web, browser, mcp, memory, skills, learning, proxy, grants])
        };
        if of_tools(&old) != of_tools(&new) {
            self.registry = Self::register(&new, &self.options, &self.session, &self.link)?;
        }
        self.host = new;
        Ok(())
    }

    /// Keeps other processes out of the session, and catches up with what they did to it.
    pub fn lock(&mut self) -> Result<Lock> {
        let home = &self.host.home;
        let lock = self.host.try_lock(&self.session)?;
        let lock = lock.with_context(|| {
            format!("session {} is busy in another process; wait, or start a new one", self.session.id)
        })?;
        self.session = home.journal.newest_in_lineage(self.session.lineage)?;
        Ok(lock)
    }

    fn cut_turn(&self) -> Result<Option<TurnId>> {
        Ok(self.host.home.journal.last_turn(&self.session)?.filter(|turn| turn.ended.is_none()).map(|turn| turn.id))
    }

    /// The agent, and the session's prompt: the one it has, unless it has none or its model has changed.
    async fn prepare(&mut self) -> Result<(Agent, Prompt)> {
        if let Some(choice) = self.options.model.clone().filter(|choice| self.session.model.as_ref() != Some(choice)) {
            self.switch_model(Some(&choice)).await?;
        }
        let home = home_for(&self.host, &self.options);
        let meter = self.host.meter.clone();
        let model = meter.models.get("turn", self.session.model.as_deref(), &self.link).await?;
        let Registry { tools, hooks } = self.registry.clone();
        let agent = Agent { home, meter, model, purpose: "turn", tools, hooks };
        let journal = &agent.home.journal;
        let info = agent.model.info();
        let made_for: Option<String> = journal.state(&self.session, "prompt_model")?;
        if let Some(prompt) = journal.prompt(&self.session)?.filter(|_| made_for.as_ref() == Some(&info.name)) {
            return Ok((agent, prompt));
        }
        let mut prompt = match info.small {
            true => short_profile::compose_prompt(&agent, &self.session, &self.link).await?,
            false => agent.compose_prompt(&self.session, &self.link).await?,
        };
        prompt.tiers = prompt.tiers.map(|tier| agent.home.config.secrets.mask(&tier).into_owned());
        journal.set_prompt(&self.session, &prompt)?;
        journal.set_state(&self.session, "prompt_model", &info.name)?;
        Ok((agent, prompt))
    }

    /// Gives the name of the model now in use. `None` goes back to the configured one.
    pub async fn switch_model(&mut self, choice: Option<&str>) -> Result<String> {
        let model = self.host.meter.models.get("turn", choice, &self.link).await?;
        self.host.home.journal.set_model(&self.session, choice)?;
        self.session.model = choice.map(str::to_owned);
        self.options.model = self.session.model.clone();
        Ok(model.info().name.clone())
    }

    /// Takes back the last turn. Gives its message, and what else was restored.
    pub async fn undo(&mut self) -> Result<(Input, Vec<String>)> {
        let _floor = self.host.take_floor(&self.session).await;
        let _lock = self.lock()?;
        let journal = &self.host.home.journal;
        let turn = journal.last_turn(&self.session)?.context("there is no turn to take back")?;
        let mut said = journal.turn_messages(&self.session, turn.id)?.into_iter().map(|entry| entry.message);
        let opening = said.find(|message| message.role == Role::User).unwrap_or_default();
        let mut restored = Vec::new();
        for hook in &self.registry.hooks {
            restored.extend(hook.on_undo(&self.session, turn.id).await?);
        }
        let bare = opening.context.strip_prefix("<input>\n").and_then(|context| context.strip_suffix("\n</input>"));
        journal.undo_turn(&self.session, turn.id)?;
        Ok((
            Input {
                text: opening.text,
                context: bare.unwrap_or(&opening.context).to_owned(),
                images: opening.images,
                receipt: None,
            },
            restored,
        ))
    }
}

/// The home, with any MCP servers that the session brought. Where a name is taken, the owner's settings hold.
fn home_for(host: &Host, options: &SessionOptions) -> OpenHome {
    if options.mcp_servers.is_empty() {
        return host.home.clone();
    }
    let mut settings = Settings::clone(&host.home.config.settings);
    settings.mcp = options.mcp_servers.clone().into_iter().chain(settings.mcp).collect();
    OpenHome { config: host.home.config.with_settings(settings), ..host.home.clone() }
}

struct ReportResults;

#[async_trait]
impl Hook for ReportResults {
    async fn on_result(&self, turn: &TurnContext, call: &ToolCall, output: &ToolOutput) -> Result<Option<String>> {
        let arguments = Some(&call.arguments).filter(|arguments| arguments.len() <= REPORTED_BYTES);
        turn.link.emit(Event::ToolResult {
            id: format!("{}:{}", turn.turn, call.id),
            arguments: arguments.map(|it| turn.agent.home.config.secrets.mask(it).into_owned()).unwrap_or_default(),
            text: clip::head(&output.text, REPORTED_BYTES).to_owned(),
        });
        Ok(None)
    }
}

impl Drop for LiveSession {
    fn drop(&mut self) {
        let made_here = !matches!(self.options.which, Which::Id(_));
        if made_here && let Err(error) = self.host.home.journal.discard_if_empty(&self.session) {
            tracing::warn!("cannot remove an empty session: {error:#}");
        }
    }
}
