//! `skill_manage`: the model's only way to write a skill. It stages; the gate decides.

use anyhow::{Context, Result, bail, ensure};
use async_trait::async_trait;
use habitus_memory::ToolSpec;
use habitus_memory::journal::Kind;
use habitus_skills::format::{MAIN_FILE, check_name, slug};
use habitus_skills::{Author, Files, Origin};
use serde::Deserialize;
use serde_json::Value;
use tokio::task::block_in_place;

use super::draft::{Draft, StagedDrafts, Withdrawal};
use super::work::Evidence;
use super::{Curator, wording};
use crate::agent::{Effect, ForScripts, Tool, ToolOutput, Traits, TurnContext, arguments, spec_from_markdown};
use crate::protocol::Activity;
use crate::tools::call::SKILL_MANAGE;

const MOST_SKILLS: usize = 8;
const MOST_WRITES: usize = 32;
const LARGEST_FILE: usize = 256 * 1024;

pub struct SkillManage;

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Action {
    Create,
    Patch,
    Edit,
    Delete,
    WriteFile,
    RemoveFile,
}

#[derive(Deserialize)]
struct Arguments {
    action: Action,
    name: String,
    content: Option<String>,
    category: Option<String>,
    old_string: Option<String>,
    new_string: Option<String>,
    #[serde(default)]
    replace_all: bool,
    file_path: Option<String>,
    file_content: Option<String>,
    absorbed_into: Option<String>,
}

/// Models fill in every parameter, and leave those that they do not mean empty.
fn given(value: &Option<String>) -> Option<&str> {
    value.as_deref().filter(|value| !value.trim().is_empty())
}

impl Arguments {
    fn path(&self) -> Option<String> {
        let parts = given(&self.file_path)?.trim().split('/').enumerate();
        let kept = parts.filter(|(at, part)| *part != "." && (*at == 0 || !part.is_empty())).map(|(_, part)| part);
        let path = kept.collect::<Vec<_>>().join("/");
        Some(if path.eq_ignore_ascii_case(MAIN_FILE) { MAIN_FILE.to_owned() } else { path })
    }

    /// The file that it writes and its new text, or `None` to remove it.
    fn write(&self, files: &Files) -> Result<(String, Option<String>)> {
        let content = given(&self.content).or(self.file_content.as_deref()).map(str::to_owned);
        let path = self.path().unwrap_or(MAIN_FILE.to_owned());
        Ok(match self.action {
            Action::Create => (MAIN_FILE.to_owned(), Some(content.context("give the whole SKILL.md as `content`")?)),
            Action::Edit => (path, Some(content.context("give the whole SKILL.md as `content`, or use `patch`")?)),
            Action::WriteFile => (
                self.path().context("give `file_path`, such as scripts/check")?,
                Some(given(&self.file_content).map(str::to_owned).or(content).context("give `file_content`")?),
            ),
            Action::Patch => (path.clone(), Some(self.patch(&files.text(&path)?, &path)?)),
            Action::RemoveFile | Action::Delete => {
                ensure!(path != MAIN_FILE, "give `file_path`; to remove the whole skill, use `delete`");
                ensure!(files.get(&path).is_some(), "the skill has no file {path}");
                (path, None)
            }
        })
    }

    fn patch(&self, text: &str, path: &str) -> Result<String> {
        let old = given(&self.old_string).context("give `old_string` and `new_string`")?;
        let new = self.new_string.as_deref().context("give `new_string`, which may be empty")?;
        let (old, new) = if text.contains(old) { (old, new) } else { (old.trim(), new.trim()) };
        match text.matches(old).count() {
            0 => bail!("`old_string` is not in {path}; copy it exactly from skill_view"),
            count if count > 1 && !self.replace_all => {
                bail!("`old_string` is in {path} {count} times; give more of its surroundings, or set `replace_all`")
            }
            count => ensure!(count * new.len() <= LARGEST_FILE, "a file holds at most {LARGEST_FILE} bytes"),
        }
        Ok(text.replace(old, new))
    }
}

impl Curator {
    /// Takes a skill's draft off the stage, or starts one.
    fn draft_for(&self, stage: &mut StagedDrafts, name: &str) -> Result<Draft> {
        if let Some(draft) = stage.take(&slug(name)) {
            return Ok(draft);
        }
        let (skill, _) = self.library.load(&self.library.require(name)?)?;
        Ok(stage.take(&skill.name).unwrap_or_else(|| Draft::based_on(&skill)))
    }

    fn new_draft(&self, stage: &mut StagedDrafts, arguments: &Arguments) -> Result<Draft> {
        let name = slug(&arguments.name);
        check_name(if name.is_empty() { &arguments.name } else { &name })?;
        if let Some(skill) = self.library.get(&name)? {
            ensure!(
                skill.origin != Origin::Bundled,
                "{name} is a bundled skill; give yours a name that says what is particular to it"
            );
            let state = self.revive_if_resting(&skill)?.unwrap_or(skill.state);
            bail!(wording("exists", &[("name", &skill.name), ("state", state.as_str())]));
        }
        let category = slug(given(&arguments.category).unwrap_or_default());
        Ok(Draft { category, ..stage.take(&name).unwrap_or(Draft { name, ..Draft::default() }) })
    }

    /// Gives the draft as it now stands, or `None` if a new skill was dropped.
    fn stage(&self, stage: &mut StagedDrafts, arguments: &Arguments) -> Result<Option<Draft>> {
        self.library.refresh()?;
        let mut draft = match arguments.action {
            Action::Create => self.new_draft(stage, arguments)?,
            _ => self.draft_for(stage, &arguments.name)?,
        };
        match (arguments.action, draft.base, given(&arguments.absorbed_into)) {
            (Action::Delete, None, _) => return Ok(None),
            (Action::Delete, Some(absorbed), Some(keeper)) => {
                draft = self.draft_for(stage, keeper)?;
                ensure!(draft.base != Some(absorbed), "a skill cannot be absorbed into itself");
                draft.absorbs.retain(|other| *other != absorbed);
                draft.absorbs.push(absorbed);
            }
            (Action::Delete, Some(_), None) => {
                draft.withdrawal = Some(Withdrawal::Remove);
                draft.writes = [].into();
            }
            _ => {
                draft.withdrawal = None;
                let (path, text) = arguments.write(&draft.files(&self.library)?)?;
                let size = text.as_ref().map_or(0, String::len);
                ensure!(size <= LARGEST_FILE, "a file holds at most {LARGEST_FILE} bytes");
                draft.writes.insert(path, text.map(|text| text.replace("\r\n", "\n")));
            }
        }
        ensure!(draft.writes.len() <= MOST_WRITES, "one turn writes at most {MOST_WRITES} files of a skill");
        ensure!(stage.drafts.len() < MOST_SKILLS, "one turn changes at most {MOST_SKILLS} skills");
        draft.files(&self.library)?;
        stage.drafts.push(draft.clone());
        Ok(Some(draft))
    }
}

#[async_trait]
impl Tool for SkillManage {
    fn spec(&self) -> ToolSpec {
        spec_from_markdown(SKILL_MANAGE, include_str!("prompts/skill_manage.md"))
    }

    fn traits(&self) -> Traits {
        Traits {
            for_subagents: false,
            for_scripts: ForScripts::No,
            for_batches: false,
            for_reviews: true,
            ..Traits::new(Activity::Other)
        }
    }

    fn effect(&self, _: &Value) -> Effect {
        Effect::Internal
    }

    fn summary(&self, arguments: &Value) -> String {
        let parts = ["action", "name", "file_path"].map(|name| arguments[name].as_str());
        parts.into_iter().flatten().collect::<Vec<_>>().join(" ")
    }

    async fn call(&self, given: Value, turn: &TurnContext) -> Result<ToolOutput> {
        ensure!(turn.depth == 0, "a subagent cannot change skills; say in your answer what is worth keeping");
        let arguments: Arguments = arguments(given)?;
        let session = &turn.session;
        let journal = &turn.agent.home.journal;
        let curator = Curator::of(&turn.agent.home, session);
        let in_review = session.kind == Kind::Review;
        block_in_place(|| {
            let mut stage = if in_review {
                StagedDrafts::of_review(journal, session)?
            } else {
                StagedDrafts::of_turn(journal, session, turn.turn)?
            };
            let draft = curator.stage(&mut stage, &arguments)?;
            stage.save(journal, session)?;
            let Some(draft) = draft else { return Ok(ToolOutput::text("Dropped.")) };
            // A review hears from the gate and may try again. A turn will have ended by then, so it is told now.
            let evidence = if in_review { None } else { Evidence::gather(journal, session, turn.turn)? };
            let faults = evidence.map(|evidence| curator.read(&draft, Some(&evidence), Author::Agent));
            Ok(match faults.transpose()?.and_then(Result::err) {
                Some(faults) => ToolOutput::failure(wording("would be refused", &[("reasons", &faults.join("; "))])),
                None => ToolOutput::text(wording("staged", &[("name", &draft.name)])),
            })
        })
    }
}
