//! Merging near copies. A model writes the text; it must keep every command, and hold on the work of both.

use anyhow::Result;
use habitus_config::clip;
use habitus_skills::format::MAIN_FILE;
use habitus_skills::{Files, Skill};

use super::budget::check_budget;
use super::check::{CHECK, Example, Proof};
use super::draft::{Attribution, Draft, SkillRevision};
use super::gate::Verdict;
use super::shell_commands::{commands_in, mentions, single_spaced};
use super::{Curator, wording};
use crate::agent::{Meter, Question};

/// Longer skills are left alone: a model would not copy them faithfully.
const LONGEST_MERGED: usize = 24_000;

impl Curator {
    pub(super) async fn merge(&self, meter: &Meter, keeper: &Skill, absorbed: &Skill) -> Result<Verdict> {
        let text_of = |skill: &Skill| self.library.main_file_at(skill.revision)?.text(MAIN_FILE);
        let both = format!("<skill>\n{}</skill>\n\n<skill>\n{}</skill>", text_of(keeper)?, text_of(absorbed)?);
        let mut draft = Draft { absorbs: vec![SkillRevision::current(absorbed)], ..Draft::based_on(keeper) };
        if both.len() > LONGEST_MERGED {
            return Ok(Verdict::refused(&draft, "they are too long to merge"));
        }
        if let Err(error) = draft.files(&self.library) {
            return Ok(Verdict::refused(&draft, format!("{error:#}")));
        }
        if self.was_rejected(&draft)? {
            return Ok(Verdict::refused(&draft, "the owner has rejected this merge"));
        }
        check_budget(&self.home, meter, meter.model_for("merge", None).await?.info())?;
        let instructions = wording("merge", &[("name", &keeper.name)]);
        let question = Question { purpose: "merge", instructions: &instructions, text: &both, ..Question::default() };
        let Some(merged) = skill_file_in(&meter.ask(question).await?) else {
            return Ok(Verdict::refused(&draft, "the model found them different"));
        };
        draft.write(MAIN_FILE, merged);
        self.gate(&draft, None, &Attribution::curator(format!("merged {} into it", absorbed.name))).await
    }

    /// What a merge would lose of the skills that go into it.
    pub(super) fn lost_in_merge(&self, draft: &Draft, merged: &Files) -> Result<Vec<String>> {
        let merged_text = single_spaced(&merged.text(MAIN_FILE).unwrap_or_default());
        let mut lost = Vec::new();
        for source in draft.sources() {
            let files = self.library.files_at(source.revision)?;
            let text = files.text(MAIN_FILE)?;
            let paths: Vec<_> = files.iter().map(|(path, _)| path).collect();
            let commands = commands_in(&files);
            let named_paths = paths.iter().copied().filter(|path| *path != MAIN_FILE && text.contains(path));
            for phrase in commands.iter().map(String::as_str).chain(named_paths) {
                if !mentions(&merged_text, phrase) {
                    lost.push(format!("the merge loses `{}`", clip::line(phrase, 120)));
                }
            }
            for path in paths.iter().filter(|path| merged.get(path).is_none()) {
                lost.push(format!("the merge loses {path}"));
            }
        }
        lost.dedup();
        Ok(lost)
    }

    /// Every check of either skill must pass, among the merged files, on the last good work of each.
    pub(super) async fn prove_merge(&self, draft: &Draft, merged: &Files) -> Result<Proof> {
        let mut sources = Vec::new();
        for source in draft.sources() {
            sources.push((self.library.by_id(source.skill)?, self.library.files_at(source.revision)?));
        }
        let named_files = sources.iter().map(|(skill, files)| (&skill.name, files)).chain([(&draft.name, merged)]);
        let mut checks: Vec<_> = named_files.filter_map(|(name, files)| Some((name, files.get(CHECK)?))).collect();
        checks.sort_by_key(|(_, check)| &check.bytes);
        checks.dedup_by_key(|(_, check)| &check.bytes);
        if checks.is_empty() {
            return Ok(Proof::NoCheck);
        }
        let mut proof = Proof::Passed;
        for (skill, files) in &sources {
            let Some(example) = self.usable_example(skill, files).await? else {
                proof = Proof::Impossible(format!("no finished work of {} is left to test it on", skill.name));
                continue;
            };
            for (name, check) in &checks {
                let mut with_check = merged.clone();
                with_check.set(CHECK, check.bytes.clone())?;
                let run = self.run_check(&with_check, &example).await?;
                if !run.passed {
                    let fault = format!("the check of {name} fails on the work of {}: {}", skill.name, run.account);
                    return Ok(Proof::Failed(fault));
                }
            }
        }
        Ok(proof)
    }

    /// Work that no longer passes its own check, because its folder has moved on, shows nothing.
    async fn usable_example(&self, skill: &Skill, files: &Files) -> Result<Option<Example>> {
        let Some(example) = self.last_example(skill)? else { return Ok(None) };
        let still_passes = files.get(CHECK).is_none() || self.run_check(files, &example).await?.passed;
        Ok(still_passes.then_some(example))
    }
}

/// The SKILL.md in a model's answer: from its `---` line on, without any fence around it.
fn skill_file_in(answer: &str) -> Option<String> {
    let (preamble, mut rest) = answer.split_once("---")?;
    if preamble.contains("```")
        && let Some((inside, _)) = rest.rsplit_once("```")
    {
        rest = inside;
    }
    Some(format!("---{}\n", rest.trim_end()))
}
