//! `delegate_task`: subagents that run the same turn with a fresh context and the parent's budget.

mod outside_agent;

use std::sync::Arc;

use anyhow::{Result, ensure};
use async_trait::async_trait;
use futures_util::{StreamExt, stream};
use habitus_memory::ToolSpec;
use habitus_memory::journal::{Exit, Kind, NewSession, Prompt, TraceNote};
use serde::Deserialize;
use serde_json::{Value, json};

use super::ToolContext;
use super::roles::{self, Role};
use crate::agent::{
    Agent, Conversation, ForScripts, Opening, Tool, ToolOutput, Traits, TurnContext, TurnOptions, arguments,
    spec_from_markdown,
};
use crate::protocol::{Activity, Input};

pub const NAME: &str = "delegate_task";
/// The kind of the trace note that a turn gets for each subagent.
const SUBAGENT_NOTE: &str = "subagent";
const ROLES_LISTED: usize = 12;

/// The ids of the sessions of the subagents that a turn with these notes started.
pub fn subagent_sessions(notes: &[TraceNote]) -> Vec<&str> {
    let started = notes.iter().filter(|note| note.kind == SUBAGENT_NOTE);
    started.filter_map(|note| note.data["session"].as_str()).collect()
}

pub struct Delegate {
    context: ToolContext,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Task {
    goal: String,
    context: String,
    role: Option<String>,
    tools: Option<Vec<String>>,
    tasks: Vec<Task>,
}

impl Task {
    /// Itself, or its `tasks` with what they leave out taken from it.
    fn spread(mut self) -> Vec<Task> {
        if self.tasks.is_empty() {
            return vec![self];
        }
        let inherit = |task: Task| Task {
            context: format!("{}\n\n{}", self.context, task.context),
            role: task.role.or(self.role.clone()),
            tools: task.tools.or(self.tools.clone()),
            ..task
        };
        std::mem::take(&mut self.tasks).into_iter().map(inherit).collect()
    }
}

impl Delegate {
    pub fn new(context: &ToolContext) -> Self {
        Self { context: context.clone() }
    }

    /// The skills that this session has read, whose roles it may name without saying which skill.
    fn skills_in_use(&self, turn: &TurnContext) -> Result<Vec<String>> {
        let journal = &self.context.home.journal;
        let history = journal.history(&journal.newest_in_lineage(turn.session.lineage)?)?;
        let views =
            history.iter().rev().flat_map(|entry| &entry.message.calls).filter(|call| call.name == super::skills::VIEW);
        let viewed = views.filter_map(|call| Some(call.arguments.parse::<Value>().ok()?["name"].as_str()?.to_owned()));
        let invoked = turn.request.strip_prefix('/').and_then(|line| line.split_whitespace().next());
        Ok(invoked.map(str::to_owned).into_iter().chain(viewed).collect())
    }

    async fn subagent(&self, task: &Task, role: &Role, parent: &TurnContext) -> Result<Agent> {
        let may_delegate = parent.depth + 1 < self.context.home.config.settings.delegation.depth
            && task.role.as_deref() != Some("leaf");
        let listed = |list: &Option<Vec<String>>, name: &str| {
            list.as_ref().is_none_or(|list| list.iter().any(|tool| tool == name))
        };
        let tools = parent.agent.tools.only(|name, traits| {
            let allowed = traits.for_subagents && (may_delegate || name != NAME);
            allowed && listed(&task.tools, name) && listed(&role.tools, name)
        });
        let wanted = [&task.tools, &role.tools].into_iter().flatten().any(|list| !list.is_empty());
        ensure!(
            !wanted || tools.names().count() > 0,
            "none of those tools exists; the tools are: {}",
            parent.agent.tools.names().collect::<Vec<_>>().join(", ")
        );
        // A role's own model beats the one set for subagents in general.
        let purpose = if role.model.is_some() { "role" } else { "delegate" };
        let choice = role.model.as_deref().or(parent.session.model.as_deref());
        let model = self.context.meter.models.get(purpose, choice, &parent.link).await?;
        Ok(Agent { model, tools, purpose: "delegate", ..Agent::clone(&parent.agent) })
    }

    async fn run(&self, task: &Task, role: &Role, parent: &TurnContext) -> Result<ToolOutput> {
        if let Some(outside) = &role.runtime {
            let parts = [&role.prompt, &task.goal, &task.context].map(|part| part.trim());
            let prompt = parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n");
            return outside_agent::hand_over(&self.context, outside, &prompt, parent).await;
        }
        let home = &self.context.home;
        let journal = &self.context.home.journal;
        let agent = Arc::new(self.subagent(task, role, parent).await?);
        let [stable, context, _] = journal.prompt(&parent.session)?.unwrap_or_default().tiers;
        let brief = format!("{}\n{}", include_str!("subagent.md"), home.config.secrets.mask(&role.prompt));
        let prompt = Prompt { tools: agent.tools.specs(), tiers: [stable, context, brief.trim().to_owned()] };
        let model = role.model.clone().or(parent.session.model.clone());
        let session = journal.create_session(&NewSession { model, ..parent.session.child(Kind::Subagent) })?;
        journal.set_prompt(&session, &prompt)?;
        parent.trace(SUBAGENT_NOTE, json!({"session": session.id, "role": task.role}));

        let mut conversation = Conversation::open(journal, session, prompt)?;
        let opening = Opening::Message(Input::text(format!("{}\n\n{}", task.goal, task.context.trim()).trim()));
        let link = parent.link.for_subagent();
        let cancel = parent.cancel.clone();
        let budget = parent.budget.clone();
        let report = agent
            .run_turn(&mut conversation, opening, TurnOptions { link, cancel, budget, parent: Some(parent) })
            .await?;
        let text = match report.reason {
            Some(reason) => format!("Unfinished: {reason}.\n{}", report.answer),
            None => report.answer,
        };
        let outside = conversation.messages().iter().any(|message| message.outside);
        Ok(ToolOutput { failed: report.exit != Exit::Answered, outside, ..ToolOutput::text(text) })
    }
}

#[async_trait]
impl Tool for Delegate {
    fn spec(&self) -> ToolSpec {
        let mut spec = spec_from_markdown(NAME, include_str!("delegate_task.md"));
        let names: Vec<_> = roles::in_folder(&self.context.home.config.paths.roles())
            .into_iter()
            .take(ROLES_LISTED)
            .map(|role| role.0)
            .collect();
        if !names.is_empty() {
            Arc::make_mut(&mut spec.parameters)["properties"]["role"]["description"] = names.join(", ").into();
        }
        spec
    }

    fn traits(&self) -> Traits {
        Traits { for_scripts: ForScripts::No, ..Traits::new(Activity::Think) }
    }

    fn summary(&self, arguments: &Value) -> String {
        let tasks = arguments["tasks"].as_array().into_iter().flatten().chain([arguments]);
        tasks.filter_map(|task| task["goal"].as_str()).collect::<Vec<_>>().join("; ")
    }

    async fn call(&self, given: Value, turn: &TurnContext) -> Result<ToolOutput> {
        let tasks = arguments::<Task>(given)?.spread();
        ensure!(tasks.iter().all(|task| !task.goal.trim().is_empty()), "every task needs a `goal`");
        let skills = self.skills_in_use(turn)?;
        let role_of = |task: &Task| {
            task.role.as_ref().map_or(Ok(Role::default()), |name| {
                roles::find_for_delegation(&self.context.home, Some(&turn.session.workdir), name, &skills)
            })
        };
        let roles = tasks.iter().map(role_of).collect::<Result<Vec<_>>>()?;
        let limits = &self.context.home.config.settings.delegation;
        let allowed = turn.budget.take_subagents(tasks.len().try_into()?, limits.per_turn);
        ensure!(
            allowed,
            "a turn may start at most {} subagents (delegation.per_turn); do the rest yourself",
            limits.per_turn
        );

        let running = tasks.iter().zip(&roles).enumerate().map(|(at, (task, role))| async move {
            (at, self.run(task, role, turn).await.unwrap_or_else(|error| ToolOutput::failure(format!("{error:#}"))))
        });
        let running: Vec<_> = running.collect();
        let mut results: Vec<_> =
            stream::iter(running).buffer_unordered(limits.parallel.get() as usize).collect().await;
        results.sort_by_key(|(at, _)| *at);
        let titled = |(at, result): &(usize, ToolOutput)| match tasks.len() {
            1 => result.text.clone(),
            _ => format!("## Task {}\n{}", at + 1, result.text),
        };
        Ok(ToolOutput {
            failed: results.iter().all(|(_, result)| result.failed),
            outside: results.iter().any(|(_, result)| result.outside),
            ..ToolOutput::text(results.iter().map(titled).collect::<Vec<_>>().join("\n\n"))
        })
    }
}
