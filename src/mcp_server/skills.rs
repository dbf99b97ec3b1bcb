//! Skills and habits.

use std::collections::BTreeMap;

use anyhow::{Result, bail, ensure};
use habitus_memory::OWNER;
use habitus_memory::journal::{Kind, Session};
use habitus_skills::format::MAIN_FILE;
use habitus_skills::{Library, Skill, State};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::Server;
use crate::agent::arguments;
use crate::habits::{Habit, RunContext, RunOutcome};
use crate::tools::skills;

const MOST_LISTED: usize = 200;

#[derive(Deserialize)]
struct List {
    query: Option<String>,
    limit: Option<usize>,
}

#[derive(Deserialize)]
struct View {
    name: String,
    file_path: Option<String>,
}

#[derive(Deserialize)]
struct Run {
    name: String,
    parameters: Option<BTreeMap<String, Value>>,
}

impl Server {
    fn library(&self) -> Result<Library> {
        let library = skills::library(&self.host.home, Some(&self.workdir));
        library.refresh()?;
        Ok(library)
    }

    fn describe(&self, skill: &Skill) -> Result<Value> {
        let Skill { name, description, state, path, .. } = skill;
        let habit = Habit::ready_for(&self.host.home, skill)?.is_some();
        Ok(
            json!({"name": name, "description": description, "state": state, "path": path.to_string_lossy(), "habit": habit}),
        )
    }

    pub(super) fn list_skills(&self, given: Value) -> Result<Value> {
        let List { query, limit } = arguments(given)?;
        let library = self.library()?;
        let (mut found, usual): (Vec<Skill>, _) = match query.filter(|query| !query.trim().is_empty()) {
            Some(query) => (library.find(&query, MOST_LISTED)?.into_iter().map(|found| found.skill).collect(), 10),
            None => (library.list()?.into_iter().filter(|skill| skill.state != State::Archived).collect(), 50),
        };
        found.retain(|skill| !skill.manual && skill.state != State::Quarantined);
        let shown = found.iter().take(limit.unwrap_or(usual).clamp(1, MOST_LISTED));
        let shown = shown.map(|skill| self.describe(skill)).collect::<Result<Vec<_>>>()?;
        Ok(json!({"more": found.len() - shown.len(), "skills": shown}))
    }

    pub(super) fn view_skill(&self, given: Value) -> Result<Value> {
        let View { name, file_path } = arguments(given)?;
        let library = self.library()?;
        let (skill, files) = library.load(&library.require(&name)?)?;
        ensure!(skill.state != State::Quarantined, "{} is quarantined: {}", skill.name, skill.state_reason);
        let mut text = files.text(file_path.as_deref().filter(|path| !path.is_empty()).unwrap_or(MAIN_FILE))?;
        for prefix in ["", "HABITUS_", "CLAUDE_", "HERMES_"] {
            text = text.replace(&format!("${{{prefix}SKILL_DIR}}"), &skill.path.to_string_lossy());
        }
        let mut shown = self.describe(&skill)?;
        shown["files"] = files.iter().map(|(path, _)| path).collect();
        shown["text"] = text.into();
        Ok(shown)
    }

    pub(super) fn list_habits(&self) -> Result<Value> {
        let home = &self.host.home;
        let library = self.library()?;
        let mut habits = Vec::new();
        for skill in library.list()? {
            let Some(habit) = Habit::ready_for(home, &skill)? else { continue };
            let parameters = Habit::parameters(&library.files_at(habit.revision)?);
            habits.push(json!({
                "name": skill.name,
                "description": skill.description,
                "parameters": parameters,
                "state": habit.state,
                "runs": habit.runs,
            }));
        }
        Ok(json!({"habits": habits}))
    }

    pub(super) async fn run_habit(&self, given: Value, cancel: &CancellationToken) -> Result<Value> {
        let Run { name, parameters } = arguments(given)?;
        let as_text = |value: Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        let given = parameters.into_iter().flatten().map(|(name, value)| (Some(name), as_text(value))).collect();
        let place = Session::stand_in(Kind::Conversation, OWNER, self.workdir.clone());
        match Habit::run_by_name(&name, given, RunContext::new(&self.host.home, &self.host.meter, &place, cancel))
            .await?
        {
            RunOutcome::Done { answer, .. } => Ok(json!({"answer": answer})),
            RunOutcome::Failed { fault, .. } => {
                bail!("{fault}\nRead the skill with skill_view, and do the task by hand")
            }
            RunOutcome::NotTried => bail!("it cannot run without an agent now; read it with skill_view, and follow it"),
        }
    }
}
