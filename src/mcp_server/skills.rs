//! Skills and habits.

use std::collections::BTreeMap;

use anyhow::{Result, bail, ensure};
use habitus_memory::OWNER;
use habitus_memory::journal::{Kind, Session};
use habitus_skills::format::MAIN_FILE;
use habitus_skills::{Library, Skill, State};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::Server;
use crate::habits::{self, Habit, RunContext, RunOutcome};
use crate::tools::skills;

const USUALLY_FOUND: usize = 10;
const USUALLY_LISTED: usize = 50;
const MOST_LISTED: usize = 200;

#[derive(Deserialize)]
pub(super) struct ListArguments {
    query: Option<String>,
    limit: Option<usize>,
}

#[derive(Serialize)]
pub(super) struct SkillList {
    /// How many were left out.
    more: usize,
    skills: Vec<SkillSummary>,
}

#[derive(Serialize)]
struct SkillSummary {
    name: String,
    description: String,
    state: State,
    path: String,
    habit: bool,
}

#[derive(Deserialize)]
pub(super) struct ViewArguments {
    name: String,
    file_path: Option<String>,
}

#[derive(Serialize)]
pub(super) struct SkillText {
    #[serde(flatten)]
    summary: SkillSummary,
    files: Vec<String>,
    text: String,
}

#[derive(Serialize)]
pub(super) struct HabitList {
    habits: Vec<HabitSummary>,
}

#[derive(Serialize)]
struct HabitSummary {
    name: String,
    description: String,
    parameters: Vec<String>,
    state: habits::State,
    runs: u32,
}

#[derive(Deserialize)]
pub(super) struct RunArguments {
    name: String,
    parameters: Option<BTreeMap<String, Value>>,
}

#[derive(Serialize)]
pub(super) struct HabitAnswer {
    answer: String,
}

impl Server {
    fn fresh_library(&self) -> Result<Library> {
        let library = skills::library(&self.host.home, Some(&self.workdir));
        library.refresh()?;
        Ok(library)
    }

    fn summarise(&self, skill: &Skill) -> Result<SkillSummary> {
        Ok(SkillSummary {
            name: skill.name.clone(),
            description: skill.description.clone(),
            state: skill.state,
            path: skill.path.to_string_lossy().into_owned(),
            habit: Habit::ready_for(&self.host.home, skill)?.is_some(),
        })
    }

    pub(super) fn list_skills(&self, ListArguments { query, limit }: ListArguments) -> Result<SkillList> {
        let library = self.fresh_library()?;
        let query = query.filter(|query| !query.trim().is_empty());
        let usual_limit = if query.is_some() { USUALLY_FOUND } else { USUALLY_LISTED };
        let mut found: Vec<Skill> = match query {
            Some(query) => library.find(&query, MOST_LISTED)?.into_iter().map(|found| found.skill).collect(),
            None => library.list()?.into_iter().filter(|skill| skill.state != State::Archived).collect(),
        };
        found.retain(|skill| !skill.manual && skill.state != State::Quarantined);
        let limit = limit.unwrap_or(usual_limit).clamp(1, MOST_LISTED);
        let skills: Vec<_> = found.iter().take(limit).map(|skill| self.summarise(skill)).collect::<Result<_>>()?;
        Ok(SkillList { more: found.len() - skills.len(), skills })
    }

    pub(super) fn view_skill(&self, ViewArguments { name, file_path }: ViewArguments) -> Result<SkillText> {
        let library = self.fresh_library()?;
        let (skill, files) = library.load(&library.require(&name)?)?;
        ensure!(skill.state != State::Quarantined, "{} is quarantined: {}", skill.name, skill.state_reason);
        let path = file_path.as_deref().filter(|path| !path.is_empty()).unwrap_or(MAIN_FILE);
        let mut text = files.text(path)?;
        for prefix in ["", "HABITUS_", "CLAUDE_", "HERMES_"] {
            text = text.replace(&format!("${{{prefix}SKILL_DIR}}"), &skill.path.to_string_lossy());
        }
        let paths = files.iter().map(|(path, _)| path.to_owned()).collect();
        Ok(SkillText { summary: self.summarise(&skill)?, files: paths, text })
    }

    pub(super) fn list_habits(&self) -> Result<HabitList> {
        let library = self.fresh_library()?;
        let mut habits = Vec::new();
        for skill in library.list()? {
            let Some(habit) = Habit::ready_for(&self.host.home, &skill)? else { continue };
            habits.push(HabitSummary {
                name: skill.name,
                description: skill.description,
                parameters: Habit::parameters(&library.files_at(habit.revision)?),
                state: habit.state,
                runs: habit.runs,
            });
        }
        Ok(HabitList { habits })
    }

    pub(super) async fn run_habit(&self, arguments: RunArguments, cancel: &CancellationToken) -> Result<HabitAnswer> {
        let RunArguments { name, parameters } = arguments;
        let given = parameters.into_iter().flatten().map(|(name, value)| (Some(name), as_text(value))).collect();
        let stand_in = Session::stand_in(Kind::Conversation, OWNER, self.workdir.clone());
        let context = RunContext::new(&self.host.home, &self.host.meter, &stand_in, cancel);
        match Habit::run_by_name(&name, given, context).await? {
            RunOutcome::Done { answer, .. } => Ok(HabitAnswer { answer }),
            RunOutcome::Failed { fault, .. } => {
                bail!("{fault}\nRead the skill with skill_view, and do the task by hand")
            }
            RunOutcome::NotTried => bail!("it cannot run without an agent now; read it with skill_view, and follow it"),
        }
    }
}

fn as_text(value: Value) -> String {
    match value {
        Value::String(text) => text,
        other => other.to_string(),
    }
}
