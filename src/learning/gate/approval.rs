//! Which changes wait for the owner although the gate found no fault in them.

use anyhow::Result;
use habitus_config::clip;
use habitus_config::settings::{Approval, LearningSettings};
use habitus_memory::journal::Session;
use habitus_skills::Skill;

use super::{Candidate, text};
use crate::learning::check::Proof;
use crate::learning::work::Evidence;
use crate::learning::{Curator, is_owner};

impl Curator {
    /// Why the owner must decide, if they must. The first reason that applies is given.
    pub(super) fn why_owner_decides(
        &self,
        candidate: &Candidate,
        evidence: Option<&Evidence>,
        proof: &Proof,
    ) -> Result<Option<String>> {
        let mut skills = candidate.draft.absorbed_skills(&self.library)?;
        skills.extend(candidate.skill.clone());
        let for_teacher = evidence.and_then(|evidence| because_of_teacher(&evidence.session));
        let for_settings = why_all_changes_wait(&self.home.config.settings.learning);
        if let Some(why) = for_teacher.or(because_of_ownership(&skills)).or(for_settings) {
            return Ok(Some(why.to_owned()));
        }
        if let Proof::Impossible(why) = proof {
            return Ok(Some(why.clone()));
        }
        let Some(evidence) = evidence else { return Ok(None) };
        if let Some(why) = because_of_outside_text(candidate, evidence, proof) {
            return Ok(Some(why));
        }
        Ok(self.because_skill_has_worked(candidate, evidence, proof)?.map(str::to_owned))
    }

    fn because_skill_has_worked(
        &self,
        candidate: &Candidate,
        evidence: &Evidence,
        proof: &Proof,
    ) -> Result<Option<&'static str>> {
        let Candidate { draft, skill, edits, .. } = candidate;
        let Some(skill) = skill else { return Ok(None) };
        if !self.library.revision(skill.revision)?.good {
            return Ok(None);
        }
        Ok(if draft.withdrawal.is_some() {
            Some("it removes a skill that has worked")
        } else if !proof.has_passed() {
            Some("it changes a skill that has worked, and no check tests the change")
        } else if self.why_unsuccessful(evidence)?.is_some() {
            Some("it changes a skill that has worked, after a run that went wrong")
        } else if !draft.is_merge() && edits.iter().any(|edit| edit.is_of_main_file() && edit.is_rewrite()) {
            Some("it rewrites most of a skill that has worked")
        } else {
            None
        })
    }
}

/// Why every change to a skill or a memory must wait for the owner, if the settings say so.
pub fn why_all_changes_wait(settings: &LearningSettings) -> Option<&'static str> {
    (settings.approval == Approval::All).then_some("learning.approval is `all`")
}

fn because_of_teacher(session: &Session) -> Option<&'static str> {
    if !is_owner(session) {
        Some("a guest taught it")
    } else if session.shared {
        Some("it comes from a group chat")
    } else {
        None
    }
}

fn because_of_ownership(skills: &[Skill]) -> Option<&'static str> {
    if skills.iter().any(Skill::is_owners) {
        Some("you wrote or installed the skill")
    } else if skills.iter().any(|skill| skill.pinned) {
        Some("you pinned the skill")
    } else {
        None
    }
}

fn because_of_outside_text(candidate: &Candidate, evidence: &Evidence, proof: &Proof) -> Option<String> {
    if !evidence.saw_outside_text {
        return None;
    }
    if let Some(quote) = candidate.edits.iter().find_map(|edit| text::taken_from_outside(edit, evidence)) {
        return Some(format!("it may take \"{}\" from outside text", clip::line(&quote, 80)));
    }
    (!proof.has_passed()).then(|| "it was written with outside text in view, and no check tests it".to_owned())
}
