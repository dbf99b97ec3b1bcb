//! How skills reach the model unasked: the prompt's index, hints, and `/skill-name`. None of it calls a model.

use std::collections::HashSet;
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::{Result, ensure};
use async_trait::async_trait;
use habitus_config::clip;
use habitus_memory::ToolCall;
use habitus_memory::journal::{Session, TurnId};
use habitus_model::ModelInfo;
use habitus_skills::format::MAIN_FILE;
use habitus_skills::{CONFIDENT, Match, Origin, Skill, SkillId, State, is_small_talk};
use serde_json::{Value, json};

use super::{Shelf, wording};
use crate::agent::{Hook, SlashOutcome, ToolOutput, TurnContext};
use crate::link::Link;
use crate::protocol::{Input, SlashCommand};
use crate::tools::ToolContext;

/// Bytes of the lines in the prompt's index and in a hint, which with their headings stay under 900 and 500.
const INDEX_BYTES: usize = 820;
const HINT_BYTES: usize = 420;
const MOST_IN_INDEX: usize = 8;
const MOST_IN_HINT: usize = 3;
/// Matches that are weighed, and shown in the trace.
const CANDIDATES: usize = 8;
/// A runner-up is named only if it scores this share of the best.
const RUNNER_UP: f32 = 0.7;
/// Failed calls in one turn that are looked up.
const FAILURES_ROUTED: u32 = 5;
/// A small model cannot be trusted to fetch a skill or to ignore a wrong one, so it gets the text of a sure match.
const SURE: f32 = 0.6;
const SMALL_MODEL_BYTES: usize = 1_200;
const PROBLEMS_TOLD: usize = 3;

pub struct Router {
    shelf: Shelf,
    link: Link,
    attached: Vec<String>,
    said: Mutex<Said>,
}

/// What has been said already.
#[derive(Default)]
struct Said {
    problems: HashSet<String>,
    /// The turn that the rest is about.
    turn: TurnId,
    skills: HashSet<SkillId>,
    failures: u32,
}

impl Router {
    pub(super) fn new(shelf: Shelf, context: &ToolContext) -> Self {
        Self { shelf, link: context.link.clone(), attached: context.attached_skills.clone(), said: Mutex::default() }
    }

    fn said(&self) -> MutexGuard<'_, Said> {
        self.said.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn said_in(&self, turn: &TurnContext) -> MutexGuard<'_, Said> {
        let mut said = self.said();
        if said.turn != turn.top_turn {
            said.turn = turn.top_turn;
            said.skills = HashSet::new();
            said.failures = 0;
        }
        said
    }

    /// Each problem once in a session.
    fn report_problems(&self) -> Result<()> {
        if self.shelf.for_guest {
            return Ok(());
        }
        let mut problems: Vec<String> = self.shelf.library.problems()?.iter().map(ToString::to_string).collect();
        problems.retain(|problem| self.said().problems.insert(problem.clone()));
        problems.iter().take(PROBLEMS_TOLD).for_each(|problem| self.link.notice(problem));
        if let Some(more @ 1..) = problems.len().checked_sub(PROBLEMS_TOLD) {
            self.link.notice(format!("{more} more skills do not load; `habitus skill list` names them."));
        }
        Ok(())
    }

    /// The text of a skill that the person or a job asked for.
    async fn invoke(&self, name: &str, arguments: &str, turn: &TurnContext) -> Result<String> {
        let name = name.to_owned();
        let (skill, files) = self.shelf.off_thread(move |shelf| shelf.open(&name)).await?;
        refuse_quarantined(&skill)?;
        self.said_in(turn).skills.insert(skill.id);
        turn.trace("skill_invoked", json!({"name": skill.name}));
        self.shelf.start_routes(&skill, turn)?;
        let mut text = self.shelf.present(&skill, &files, turn).await?;
        if text.matches("$ARGUMENTS").count() * arguments.len() <= turn.output_limit {
            text = text.replace("$ARGUMENTS", arguments);
        }
        Ok(wording("invoked", &[("name", &skill.name), ("skill", &text)]))
    }

    /// What the routing rules of the skills in use, or of `only` that one, append to the message.
    async fn follow_routes(&self, only: Option<SkillId>, words: &str, turn: &TurnContext) -> Result<Option<String>> {
        let mut texts = Vec::new();
        for used in self.shelf.in_use(&turn.session)? {
            if only.is_some_and(|only| only != used.skill) {
                continue;
            }
            self.said_in(turn).skills.insert(used.skill);
            let words = words.to_owned();
            let turn = turn.clone();
            match self.shelf.off_thread(move |shelf| shelf.follow_routes(&used, &words, &turn)).await {
                Ok(text) => texts.extend(text),
                Err(error) if self.said().problems.insert(format!("{error:#}")) => {
                    self.link.notice(format!("{error:#}"))
                }
                Err(_) => {}
            }
        }
        Ok((!texts.is_empty()).then(|| texts.join("\n")))
    }

    /// A skill that the agent has taken up by itself routes the message in hand, and those that follow.
    async fn after_view(&self, arguments: &Value, turn: &TurnContext) -> Result<Option<String>> {
        let is_main =
            arguments["file_path"].as_str().is_none_or(|it| it.is_empty() || it.eq_ignore_ascii_case(MAIN_FILE));
        let skill = self.shelf.library.get(arguments["name"].as_str().unwrap_or_default())?;
        let Some(skill) = skill.filter(|_| is_main && turn.depth == 0) else { return Ok(None) };
        if !self.shelf.start_routes(&skill, turn)? {
            return Ok(None);
        }
        self.link.notice(format!("{} now routes your messages; /routes off ends it.", skill.name));
        self.follow_routes(Some(skill.id), turn.request.trim(), turn).await
    }

    /// Finds the skills for a message or a failure, and records the choice.
    async fn route(&self, text: String, occasion: &str, turn: &TurnContext) -> Result<Option<String>> {
        let mut matches = self.shelf.off_thread(move |shelf| shelf.library.find(&text, CANDIDATES)).await?;
        let small = turn.agent.model.info().small;
        // A bundled skill is more than a small model can follow.
        matches.retain(|found| self.shelf.offers(&found.skill) && !(small && found.skill.origin == Origin::Bundled));
        let Some(best) = matches.first().map(|found| found.score) else { return Ok(None) };
        let (least, most) = if small { (SURE, 1) } else { (CONFIDENT, MOST_IN_HINT) };
        let good =
            matches.iter().filter(|found| found.confidence >= least && found.score >= best * RUNNER_UP).take(most);
        let new = good.filter(|found| !self.said_in(turn).skills.contains(&found.skill.id));
        let chosen: Vec<Skill> = new.map(|found| found.skill.clone()).collect();

        let (lines, chosen) = self.shelf.listing(&chosen, HINT_BYTES);
        turn.trace("skill_hint", describe(occasion, chosen, &matches));
        for skill in chosen {
            self.said_in(turn).skills.insert(skill.id);
            self.shelf.library.ledger().record_hint(skill.id, turn.top_turn)?;
        }
        Ok(match chosen.first() {
            None => None,
            Some(skill) if small => {
                let body = self.shelf.library.main_file_at(skill.revision)?.document()?.body;
                turn.trace("skill_viewed", json!({"name": skill.name, "file": null}));
                let text = self.shelf.within(&body, SMALL_MODEL_BYTES, skill, MAIN_FILE);
                Some(wording("hint in full", &[("text", &text)]))
            }
            Some(_) if occasion == "failure" => Some(wording("hint after failure", &[("skills", &lines)])),
            Some(_) => Some(wording("hint", &[("skills", &lines)])),
        })
    }
}

#[async_trait]
impl Hook for Router {
    async fn prompt_section(&self, _: &Session, model: &ModelInfo) -> Result<Option<String>> {
        let useful = |shelf: &Shelf| {
            shelf.library.refresh_quickly()?;
            shelf.library.most_useful(MOST_IN_INDEX)
        };
        let mut skills = self.shelf.off_thread(useful).await?;
        self.report_problems()?;
        skills.retain(|skill| self.shelf.offers(skill) && skill.path.is_dir());
        let (mut lines, listed) = self.shelf.listing(&skills, INDEX_BYTES);
        let mut bundled = if self.shelf.for_guest { Vec::new() } else { self.shelf.library.bundled_names()? };
        bundled.retain(|name| listed.iter().all(|skill| skill.name != *name));
        let line = wording("bundled", &[("names", &bundled.join(", "))]);
        if !bundled.is_empty() && lines.len() + line.len() < INDEX_BYTES {
            lines = format!("{lines}\n{line}").trim_start().to_owned();
        }
        Ok((!lines.is_empty() && !model.small).then(|| wording("index", &[("skills", &lines)])))
    }

    async fn on_message(&self, turn: &TurnContext) -> Result<Option<String>> {
        let request = turn.request.trim();
        let command = request.strip_prefix('/').map(|line| line.split_once(char::is_whitespace).unwrap_or((line, "")));
        let command = command.filter(|(name, _)| !name.contains('/'));
        if self.attached.is_empty() && command.is_none() && is_small_talk(request) {
            return self.follow_routes(None, request, turn).await;
        }
        self.shelf.off_thread(|shelf| shelf.library.refresh()).await?;
        self.report_problems()?;

        let mut asked: Vec<(&str, &str)> = self.attached.iter().map(|name| (name.as_str(), "")).collect();
        let mut invoked = None;
        let mut words = request;
        if let Some((name, arguments)) = command
            && let Some(skill) = self.shelf.library.get(name)?
        {
            invoked = Some(skill.id);
            words = arguments.trim();
            asked.push((name, words));
        }
        let mut texts = Vec::new();
        for (name, arguments) in &asked {
            match self.invoke(name, arguments, turn).await {
                Ok(text) => texts.push(text),
                Err(error) => self.link.notice(format!("{error:#}")),
            }
        }
        let routed = self.follow_routes(invoked, words, turn).await?;
        if asked.is_empty() && self.shelf.home.config.settings.skills.hints {
            texts.extend(self.route(request.to_owned(), "message", turn).await?);
        }
        texts.extend(routed);
        Ok((!texts.is_empty()).then(|| texts.join("\n\n")))
    }

    async fn on_result(&self, turn: &TurnContext, call: &ToolCall, output: &ToolOutput) -> Result<Option<String>> {
        if call.name == "skill_view" && !output.failed {
            return self.after_view(&serde_json::from_str(&call.arguments).unwrap_or_default(), turn).await;
        }
        if !output.failed || call.name.starts_with("skill") || !self.shelf.home.config.settings.skills.hints {
            return Ok(None);
        }
        {
            let mut said = self.said_in(turn);
            said.failures += 1;
            if said.failures > FAILURES_ROUTED || turn.cancel.is_cancelled() {
                return Ok(None);
            }
        }
        let arguments: Value = serde_json::from_str(&call.arguments).unwrap_or_default();
        let values = arguments.as_object().into_iter().flat_map(|map| map.values()).filter_map(Value::as_str);
        // An error's cause is most often in its last lines.
        let parts = values.take(2).map(|value| clip::head(value, 200)).chain([clip::tail(&output.text, 500)]);
        self.route(parts.collect::<Vec<_>>().join("\n"), "failure", turn).await
    }

    fn carry_over(&self, turn: &TurnContext) -> Result<Option<String>> {
        self.shelf.carry_routes(&turn.session)
    }

    async fn on_undo(&self, session: &Session, turn: TurnId) -> Result<Option<String>> {
        self.shelf.undo_routes(session, turn).map(|()| None)
    }

    fn commands(&self) -> Vec<SlashCommand> {
        self.shelf.library.unpack_bundled();
        let skills = self.shelf.library.refresh_quickly().and_then(|()| self.shelf.library.list());
        let skills = skills.inspect_err(|error| tracing::warn!("{error:#}")).unwrap_or_default();
        let usable =
            |skill: &&Skill| self.shelf.shows(skill) && !matches!(skill.state, State::Archived | State::Quarantined);
        let command = |skill: &Skill| SlashCommand {
            is_skill: true,
            ..SlashCommand::new(&skill.name, "", &clip::line(&skill.description, 120))
        };
        let own = SlashCommand::new("skills", "[TEXT]", "List skills, or find them for a task; /NAME uses one");
        let routes = SlashCommand::new("routes", "[TEXT|off]", "Show, try or end the routing rules of skills in use");
        [own, routes].into_iter().chain(skills.iter().filter(usable).map(command)).collect()
    }

    async fn command(&self, session: &Session, name: &str, arguments: &str) -> Result<Option<SlashOutcome>> {
        let session = session.clone();
        let name = name.to_owned();
        let arguments = arguments.to_owned();
        self.shelf.off_thread(move |shelf| run_command(shelf, &session, &name, &arguments)).await
    }
}

fn run_command(shelf: &Shelf, session: &Session, name: &str, arguments: &str) -> Result<Option<SlashOutcome>> {
    if name == "routes" {
        return shelf.routes_command(session, arguments).map(|text| Some(SlashOutcome::Show(text)));
    }
    if name == "skills" {
        return super::tools::list(shelf, arguments, "", 3_000).map(|text| Some(SlashOutcome::Show(text)));
    }
    shelf.library.refresh()?;
    if name.contains('/') || shelf.library.get_exact(name)?.is_none_or(|skill| !shelf.shows(&skill)) {
        return Ok(None);
    }
    let skill = shelf.library.require(name)?;
    refuse_quarantined(&skill)?;
    Ok(Some(SlashOutcome::Send(Input::text(format!("/{} {arguments}", skill.name).trim_end()))))
}

fn refuse_quarantined(Skill { name, state, state_reason, .. }: &Skill) -> Result<()> {
    ensure!(
        *state != State::Quarantined,
        "{name} is quarantined ({state_reason}); `habitus skill restore {name}` gives it another trial"
    );
    Ok(())
}

fn describe(occasion: &str, chosen: &[Skill], matches: &[Match]) -> Value {
    let rounded = |found: &Match| (f64::from(found.confidence) * 100.0).round() / 100.0;
    let candidate =
        |found| json!({"confidence": rounded(found), "name": found.skill.name, "from_graph": found.from_graph});
    json!({
        "on": occasion,
        "chosen": chosen.iter().map(|skill| &skill.name).collect::<Vec<_>>(),
        "confidence": matches.first().map(rounded),
        "candidates": matches.iter().take(MOST_IN_HINT).map(candidate).collect::<Vec<_>>(),
    })
}
