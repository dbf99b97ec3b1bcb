//! Merging near copies. A model writes the text; it must keep every command, and hold on the work of both.

use anyhow::Result;
use habitus_config::clip;
use habitus_skills::format::MAIN_FILE;
use habitus_skills::{Files, Skill};

use super::budget::check_budget;
use super::check::CHECK;
use super::commands::{commands_in, mentions, squeeze};
use super::draft::{Attribution, Draft, SkillRevision};
use super::gate::{Proof, Verdict};
use super::{Curator, wording};
use crate::agent::{Meter, Question};

/// Longer skills are left alone: a model would not copy them faithfully.
const LONGEST_MERGED: usize = 24_000;

impl Curator {
    pub async fn merge(&self, meter: &Meter, keeper: &Skill, absorbed: &Skill) -> Result<Verdict> {
        let refused = |fault: &str| Ok(Verdict::Refused { name: keeper.name.clone(), faults: vec![fault.to_owned()] });
        let text_of = |skill: &Skill| self.library.main_file_at(skill.revision)?.text(MAIN_FILE);
        let both = format!("<skill>\n{}</skill>\n\n<skill>\n{}</skill>", text_of(keeper)?, text_of(absorbed)?);
        let mut draft = Draft { absorbs: vec![SkillRevision::current(absorbed)], ..Draft::based_on(keeper) };
        if both.len() > LONGEST_MERGED {
            return refused("they are too long to merge");
        }
        if let Err(error) = draft.files(&self.library) {
            return refused(&format!("{error:#}"));
        }
        if self.was_rejected(&draft)? {
            return refused("the owner has rejected this merge");
        }
        check_budget(&self.home, meter, meter.model_for("merge", None).await?.info())?;
        let instructions = wording("merge", &[("name", &keeper.name)]);
        let question = Question { purpose: "merge", instructions: &instructions, text: &both, ..Question::default() };
        let answer = meter.ask(question).await?;
        let Some((before, rest)) = answer.split_once("---") else { return refused("the model found them different") };
        let rest = if before.contains("```") { rest.rsplit_once("```").map_or(rest, |(text, _)| text) } else { rest };
        draft.write(MAIN_FILE, format!("---{}\n", rest.trim_end()));
        self.gate(&draft, None, &Attribution::curator(format!("merged {} into it", absorbed.name))).await
    }

    /// What a merge would lose of the skills that go into it.
    pub fn lost_in_merge(&self, draft: &Draft, files: &Files) -> Result<Vec<String>> {
        let mut lost = Vec::new();
        let merged = squeeze(&files.text(MAIN_FILE).unwrap_or_default());
        for SkillRevision { revision, .. } in draft.sources().filter(|_| draft.is_merge()) {
            let source = self.library.files_at(*revision)?;
            let text = source.text(MAIN_FILE)?;
            let named_files = source.iter().map(|(path, _)| path).filter(|it| *it != MAIN_FILE && text.contains(it));
            let wanted = commands_in(&source).into_iter().chain(named_files.map(str::to_owned));
            lost.extend(
                wanted
                    .filter(|it| !mentions(&merged, it))
                    .map(|it| format!("the merge loses `{}`", clip::line(&it, 120))),
            );
            let dropped = source.iter().filter(|(path, _)| files.get(path).is_none());
            lost.extend(dropped.map(|(path, _)| format!("the merge loses {path}")));
        }
        lost.dedup();
        Ok(lost)
    }

    /// Every check of either skill must pass, among the merged files, on the last good work of each.
    pub async fn prove_merge(&self, draft: &Draft, files: &Files) -> Result<Proof> {
        let mut sources = Vec::new();
        for SkillRevision { skill, revision } in draft.sources() {
            sources.push((self.library.by_id(*skill)?, self.library.files_at(*revision)?));
        }
        let all = sources.iter().map(|(skill, files)| (&skill.name, files)).chain([(&draft.name, files)]);
        let mut checks: Vec<_> = all.filter_map(|(name, files)| Some((name, files.get(CHECK)?))).collect();
        checks.sort_by_key(|(_, check)| &check.bytes);
        checks.dedup_by_key(|(_, check)| &check.bytes);
        if checks.is_empty() {
            return Ok(Proof::None);
        }
        let mut proof = Proof::Passed;
        for (skill, own) in &sources {
            // Work that no longer passes its own check, because its folder has moved on, shows nothing.
            let example = match self.last_example(skill)? {
                Some(example) if own.get(CHECK).is_none() || self.run_check(own, &example).await?.passed => example,
                _ => {
                    proof = Proof::Impossible(format!("no finished work of {} is left to test it on", skill.name));
                    continue;
                }
            };
            for (owner, check) in &checks {
                let mut merged = files.clone();
                merged.set(CHECK, check.bytes.clone())?;
                let run = self.run_check(&merged, &example).await?;
                if !run.passed {
                    let work = &skill.name;
                    return Ok(Proof::Failed(format!(
                        "the check of {owner} fails on the work of {work}: {}",
                        run.account
                    )));
                }
            }
        }
        Ok(proof)
    }
}
