//! Habits in a session: `skill_run`, `/skill-name` with no model, and keeping a script from the agent that it is
//! being proven against.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use async_trait::async_trait;
use habitus_memory::ToolSpec;
use habitus_memory::journal::{Kind, Session};
use habitus_skills::Files;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::rehearsal::Scene;
use super::{Attempted, Commission, Habit, Setting, declared, perform, wording};
use crate::agent::{
    Effect, ForScripts, Hook, Meter, SlashOutcome, Tool, ToolOutput, Toolbox, Traits, TurnContext, arguments,
    spec_from_markdown,
};
use crate::home::OpenHome;
use crate::learning::is_owner;
use crate::link::Link;
use crate::protocol::{Activity, Input};
use crate::scripts::{Inputs, json_in};
use crate::tools::call::SKILL_RUN;
use crate::tools::{Registry, ToolContext, skills};

const TIME_LIMIT: Duration = Duration::from_secs(600);
const HABITS_LISTED: usize = 6;

pub fn register(context: &ToolContext, registry: &mut Registry) -> Result<()> {
    if context.session.kind == Kind::Job {
        return withhold_scripts(context, registry);
    }
    if !is_owner(&context.session) || context.session.shared {
        return Ok(());
    }
    registry.hooks.push(Arc::new(Invoke(context.clone())));
    let mut listed = Vec::new();
    for habit in Habit::any_in_chat(&context.home.db)? {
        listed.extend(
            habit
                .runnable(&context.home)?
                .map(|(skill, files)| format!("{}({})", skill.name, declared(&files, "parameters").join(", "))),
        );
    }
    if !listed.is_empty() {
        registry.tools.add(SkillRun { listed: listed[..listed.len().min(HABITS_LISTED)].join(", ") });
    }
    Ok(())
}

/// `name=value` words, or bare values in the order that the skill declares.
pub fn parse_parameters(words: &[String]) -> Vec<(Option<String>, String)> {
    let is_name =
        |name: &str| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '_' | '-'));
    let parse = |word: &String| match word.trim_start_matches("--").split_once('=').filter(|(name, _)| is_name(name)) {
        Some((name, value)) => (Some(name.to_owned()), value.to_owned()),
        None => (None, word.clone()),
    };
    words.iter().map(parse).collect()
}

fn bind(files: &Files, given: Vec<(Option<String>, String)>) -> Result<BTreeMap<String, String>> {
    let names = declared(files, "parameters");
    let mut bound = BTreeMap::new();
    let takes = || {
        if names.is_empty() { "it takes no parameters".to_owned() } else { format!("it takes: {}", names.join(", ")) }
    };
    for (name, value) in given {
        let slot = names
            .iter()
            .find(|slot| name.as_ref().map_or(!bound.contains_key(*slot), |name| slot.eq_ignore_ascii_case(name)));
        let slot =
            slot.with_context(|| format!("`{}` is one too many; {}", name.as_ref().unwrap_or(&value), takes()))?;
        ensure!(!value.contains('\0'), "a parameter cannot hold a NUL character");
        bound.insert(slot.clone(), value);
    }
    ensure!(bound.len() == names.len(), "a parameter is missing; {}", takes());
    Ok(bound)
}

impl Habit {
    /// The names of the values that a script takes, in order.
    pub fn parameters(files: &Files) -> Vec<String> {
        declared(files, "parameters")
    }

    /// Runs the habit of the skill with this name. A job's habit works in the job's folder, and delivers nothing.
    pub async fn run_by_name(
        name: &str,
        given: Vec<(Option<String>, String)>,
        setting: Setting<'_>,
    ) -> Result<Attempted> {
        let home = setting.home;
        let library = skills::library(setting.home, Some(&setting.place.workdir));
        library.refresh()?;
        let skill = library.require(name)?;
        let unproven = || {
            format!(
                "{0} is not a habit: its script has not been proven. Follow the skill, or vouch for it with `habitus skill approve {0}`",
                skill.name
            )
        };
        let habit = Self::ready_for(home, &skill)?.with_context(unproven)?;
        let parameters = bind(&library.files_at(habit.revision)?, given)?;
        let inputs =
            Inputs { time: home.config.now().strftime("%FT%T%:z").to_string(), parameters, ..Inputs::default() };
        let commission = Commission { inputs, ..habit.commission };
        let workdir = if commission.is_job() { commission.workdir.clone() } else { setting.place.workdir.clone() };
        let home = Commission::granted(home, &commission.grants);
        let place = Session { workdir, ..setting.place.clone() };
        perform(&commission, Setting { home: &home, place: &place, ..setting }).await
    }
}

impl<'a> Setting<'a> {
    pub fn new(home: &'a OpenHome, meter: &'a Meter, place: &'a Session, cancel: &'a CancellationToken) -> Self {
        Self { home, meter, place, link: Link::detached(), budget: None, timeout: TIME_LIMIT, cancel }
    }
}

/// The values that a request in chat gave the skill's parameters.
pub async fn parameters_of(scene: &Scene<'_>, files: &Files) -> Result<BTreeMap<String, String>> {
    let names = declared(files, "parameters");
    if names.is_empty() {
        return Ok(BTreeMap::new());
    }
    let properties = Value::from_iter(names.iter().map(|name| (name, json!({"type": "string"}))));
    let schema = json!({"type": "object", "properties": properties, "required": names, "additionalProperties": false});
    let text = wording("to fill", &[("request", &scene.commission.prompt), ("skill", &files.document()?.body)]);
    let reply = scene
        .desk("Parameters")
        .consult("judge", &wording("parameters", &[("names", &names.join(", "))]), &text, Some(&schema))
        .await?;
    let values = json_in(&reply).unwrap_or_default();
    Ok(names.iter().map(|name| (name.clone(), as_text(&values[name]).replace('\0', ""))).collect())
}

fn as_text(value: &Value) -> String {
    value.as_str().map_or_else(|| if value.is_null() { String::new() } else { value.to_string() }, str::to_owned)
}

struct SkillRun {
    listed: String,
}

#[derive(Deserialize)]
struct Arguments {
    name: String,
    #[serde(default)]
    parameters: BTreeMap<String, Value>,
}

#[async_trait]
impl Tool for SkillRun {
    fn spec(&self) -> ToolSpec {
        let mut spec = spec_from_markdown(SKILL_RUN, include_str!("prompts/skill_run.md"));
        spec.description += &format!(" {}", self.listed);
        spec
    }

    fn traits(&self) -> Traits {
        Traits { for_scripts: ForScripts::No, for_batches: false, ..Traits::new(Activity::Execute) }
    }

    async fn call(&self, given: Value, turn: &TurnContext) -> Result<ToolOutput> {
        let Arguments { name, parameters } = arguments(given)?;
        let given = parameters.iter().map(|(name, value)| (Some(name.clone()), as_text(value))).collect();
        let setting = Setting::new(&turn.agent.home, &turn.agent.meter, &turn.session, &turn.cancel);
        let setting = Setting { link: turn.link.for_subagent(), budget: Some(turn.budget.clone()), ..setting };
        Ok(match Habit::run_by_name(&name, given, setting).await? {
            Attempted::Done { answer, .. } => ToolOutput::outside(answer),
            Attempted::Failed { handover, .. } => ToolOutput { failed: true, ..ToolOutput::outside(handover) },
            Attempted::NotTried => bail!("it cannot run now; follow the skill instead"),
        })
    }
}

/// `/skill-name` runs a habit with no model. Whatever that cannot take goes to the agent, as for any skill.
struct Invoke(ToolContext);

#[async_trait]
impl Hook for Invoke {
    async fn command(&self, session: &Session, name: &str, arguments: &str) -> Result<Option<SlashOutcome>> {
        let context = &self.0;
        let cancel = CancellationToken::new();
        let Some(words) = shlex::split(arguments) else { return Ok(None) };
        let setting = Setting {
            link: context.link.for_subagent(),
            ..Setting::new(&context.home, &context.meter, session, &cancel)
        };
        Ok(match Habit::run_by_name(name, parse_parameters(&words), setting).await {
            Ok(Attempted::Done { answer, .. }) => Some(SlashOutcome::Show(answer)),
            Ok(Attempted::Failed { handover, .. }) => Some(SlashOutcome::Send(Input {
                context: handover,
                ..Input::text(format!("/{name} {arguments}").trim())
            })),
            Ok(Attempted::NotTried) | Err(_) => None,
        })
    }
}

/// An agent that copied the script would agree with it whatever it did. The sandbox hides the files themselves.
fn withhold_scripts(context: &ToolContext, registry: &mut Registry) -> Result<()> {
    let commission = Commission::of(&context.home.journal, &context.session)?;
    let skill = commission.map(|commission| Habit::skill_for(&context.home, &commission)).transpose()?.flatten();
    if let Some((skill, (spec, tool))) = skill.zip(registry.tools.get(crate::tools::skills::VIEW)) {
        let view =
            BlindView { skill: skill.name, spec: spec.clone(), traits: tool.traits(), tools: registry.tools.clone() };
        registry.tools.add(view);
    }
    Ok(())
}

struct BlindView {
    skill: String,
    spec: ToolSpec,
    traits: Traits,
    tools: Toolbox,
}

#[async_trait]
impl Tool for BlindView {
    fn spec(&self) -> ToolSpec {
        self.spec.clone()
    }

    fn traits(&self) -> Traits {
        self.traits
    }

    fn effect(&self, _: &Value) -> Effect {
        Effect::Read
    }

    async fn call(&self, given: Value, turn: &TurnContext) -> Result<ToolOutput> {
        let asked = given.to_string().to_lowercase();
        ensure!(!(asked.contains("scripts") && asked.contains(&self.skill)), wording("withheld", &[]));
        self.tools.get(crate::tools::skills::VIEW).context("there is no skill_view")?.1.call(given, turn).await
    }
}
