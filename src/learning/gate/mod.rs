//! The gate: every change that a model makes to a skill is read, tested, and then saved, proposed or refused.

mod copies;
pub mod text;

use std::fmt;

use anyhow::Result;
use habitus_config::atomic::Lock;
use habitus_config::settings::Approval;
use habitus_skills::ledger::{Basis, Outcome};
use habitus_skills::{Author, Files, Skill, State};
use tokio::task::block_in_place;

use self::text::Edit;
use super::check::CHECK;
use super::commands::Record;
use super::draft::{Attribution, Draft};
use super::work::Evidence;
use super::{Curator, SkillProposalId, is_owner};

pub enum Verdict {
    Saved { state: State, draft: Draft, checked: bool },
    Proposed { name: String, id: SkillProposalId, why: String },
    Refused { name: String, faults: Vec<String> },
    Unchanged,
}

impl fmt::Display for Verdict {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Saved { draft, .. } if draft.withdrawal.is_some() => {
                write!(out, "removed skill {}", draft.name)
            }
            Self::Saved { state, draft, checked } => {
                let change = if draft.base.is_none() { "learned" } else { "improved" };
                let state = if *state == State::Trial { "on trial" } else { state.as_str() };
                write!(
                    out,
                    "{change} skill {} ({}, {state})",
                    draft.name,
                    if *checked { "checked" } else { "no check" }
                )
            }
            Self::Proposed { name, id, why } => {
                write!(out, "skill {name} waits in `habitus review` as {id}, because {why}")
            }
            Self::Refused { name, faults } => write!(out, "skill {name} was refused: {}", faults.join("; ")),
            Self::Unchanged => Ok(()),
        }
    }
}

/// A draft in which reading found no fault.
pub struct Reading {
    draft: Draft,
    /// The skill that it changes.
    skill: Option<Skill>,
    files: Files,
    edits: Vec<Edit>,
}

/// What running the checks showed.
pub enum Proof {
    Passed,
    /// There is no check, or nothing to run it on.
    None,
    /// Something should have been tested and could not be, for this reason.
    Impossible(String),
    Failed(String),
}

impl Curator {
    /// `evidence` is the work that the draft was drawn from; the sweep's merges have none.
    pub async fn gate(&self, draft: &Draft, evidence: Option<&Evidence>, attribution: &Attribution) -> Result<Verdict> {
        let refused = |faults| Verdict::Refused { name: draft.name.clone(), faults };
        let reading = match block_in_place(|| self.read(draft, evidence, attribution.author))? {
            Ok(reading) => reading,
            Err(faults) => return Ok(refused(faults)),
        };
        if reading.edits.is_empty() && draft.absorbs.is_empty() {
            return Ok(Verdict::Unchanged);
        }
        let proof = match evidence {
            _ if !draft.absorbs.is_empty() => self.prove_merge(&reading.draft, &reading.files).await?,
            Some(evidence) => self.prove(&reading, evidence, attribution.author).await?,
            None => Proof::None,
        };
        if let Proof::Failed(fault) = proof {
            return Ok(refused(vec![fault]));
        }
        block_in_place(|| {
            // Another process may have saved the same skill while the check ran.
            let _lock = Lock::acquire(&self.home.config.paths.locks().join("gate"))?;
            if let Some(fault) = self.copy_fault(&reading.draft, &reading.files, evidence)? {
                return Ok(refused(vec![fault]));
            }
            let checked = matches!(proof, Proof::Passed);
            if let Some(why) = self.why_wait(&reading, evidence, proof)? {
                return self.propose(&reading.draft, attribution, &why, checked);
            }
            let state = self.state_after(&reading)?;
            Ok(match reading.draft.apply(&self.library, attribution, state) {
                Ok(_) => Verdict::Saved { state, draft: reading.draft, checked },
                Err(error) => refused(vec![format!("{error:#}")]),
            })
        })
    }

    /// Everything that can be told without running anything: the reading, or the faults.
    pub fn read(
        &self,
        draft: &Draft,
        evidence: Option<&Evidence>,
        author: Author,
    ) -> Result<Result<Reading, Vec<String>>> {
        let mut draft = draft.clone();
        let tidied = draft.normalise_main_file(&self.library, evidence.map(|evidence| evidence.session.id.as_str()));
        let files = match tidied.and_then(|()| draft.files(&self.library)) {
            Ok(files) => files,
            Err(error) => return Ok(Err(vec![format!("{error:#}")])),
        };
        let skill = draft.skill(&self.library)?;
        let edits = Edit::between(&draft.old_files(&self.library)?, &files);
        let said = evidence.map(Evidence::said).unwrap_or_default();
        let record = Record::of(evidence.map_or(&[], |evidence| &evidence.steps));
        let mut faults: Vec<_> =
            edits.iter().filter_map(|edit| text::fault(edit, &self.home.config.secrets, &said, &record)).collect();
        if let Some(evidence) = evidence.filter(|_| skill.is_none() && draft.absorbs.is_empty()) {
            faults.extend(
                self.why_not_done(evidence)?
                    .map(|why| format!("a skill is drawn only from work that succeeded, and {why}")),
            );
            if author == Author::Review {
                faults.extend(text::missing_sections(&files.document()?.body));
            }
        }
        if !edits.is_empty() && draft.withdrawal.is_none() {
            faults.extend(self.copy_fault(&draft, &files, evidence)?);
        }
        faults.extend(self.lost_in_merge(&draft, &files)?);
        if self.was_rejected(&draft)? {
            faults.push("the owner has rejected this change".to_owned());
        }
        Ok(if faults.is_empty() { Ok(Reading { draft, skill, files, edits }) } else { Err(faults) })
    }

    /// Why the work cannot be taken as a success, whatever a check may say of it.
    fn why_not_done(&self, evidence: &Evidence) -> Result<Option<&'static str>> {
        let work = evidence.work();
        let entries = self.library.ledger().of_turn(work.turn)?;
        let judged = |basis, outcome| entries.iter().any(|entry| entry.basis == basis && entry.outcome == outcome);
        Ok(if judged(Basis::Feedback, Outcome::Success) {
            None
        } else if work.acted() && work.actions().all(|step| step.failed) {
            Some("every tool call failed")
        } else if work.exit.is_some() && !work.answered() {
            Some("the turn ended with no answer")
        } else if judged(Basis::Feedback, Outcome::Failure) || self.was_corrected(work.turn)? {
            Some("the user said that this work was wrong")
        } else {
            None
        })
    }

    async fn prove(&self, reading: &Reading, evidence: &Evidence, author: Author) -> Result<Proof> {
        if reading.files.get(CHECK).is_none() {
            return Ok(Proof::None);
        }
        let proof = self.prove_check(&reading.files, &self.example(&evidence.session, evidence.work())?).await;
        // In a turn, the person may ask for an edit that has nothing to do with the work in hand.
        let is_unrelated = author == Author::Agent && !reading.edits.iter().any(|edit| edit.path == CHECK);
        Ok(if is_unrelated && matches!(proof, Proof::Failed(_)) { Proof::None } else { proof })
    }

    /// Why the owner must decide, if they must.
    fn why_wait(&self, reading: &Reading, evidence: Option<&Evidence>, proof: Proof) -> Result<Option<String>> {
        let Reading { draft, skill, edits, .. } = reading;
        let why = |why: &str| Ok(Some(why.to_owned()));
        if let Some(session) = evidence.map(|evidence| &evidence.session).filter(|it| !is_owner(it) || it.shared) {
            return if is_owner(session) { why("it comes from a group chat") } else { why("a guest taught it") };
        }
        let absorbed = draft.absorbed_skills(&self.library)?;
        if skill.iter().chain(&absorbed).any(Skill::is_owners) {
            return why("you wrote or installed the skill");
        }
        if skill.iter().chain(&absorbed).any(|skill| skill.pinned) {
            return why("you pinned the skill");
        }
        if self.home.config.settings.learning.approval == Approval::All {
            return why("learning.approval is `all`");
        }
        let checked = match proof {
            Proof::Impossible(reason) => return why(&reason),
            proof => matches!(proof, Proof::Passed),
        };
        let Some(evidence) = evidence else { return Ok(None) };
        if evidence.saw_outside_text {
            if let Some(quote) = edits.iter().find_map(|edit| text::borrowed(edit, evidence)) {
                return why(&format!("it may take \"{}\" from outside text", habitus_config::clip::line(&quote, 80)));
            }
            if !checked {
                return why("it was written with outside text in view, and no check tests it");
            }
        }
        match skill {
            Some(skill) if self.library.revision(skill.revision)?.good => {
                if draft.withdrawal.is_some() {
                    why("it removes a skill that has worked")
                } else if !checked {
                    why("it changes a skill that has worked, and no check tests the change")
                } else if self.why_not_done(evidence)?.is_some() {
                    why("it changes a skill that has worked, after a run that went wrong")
                } else if draft.absorbs.is_empty() && edits.iter().any(|it| it.is_of_main_file() && it.is_rewrite()) {
                    why("it rewrites most of a skill that has worked")
                } else {
                    Ok(None)
                }
            }
            _ => Ok(None),
        }
    }

    /// A new revision starts on trial. Only a merge of skills that were all proven does not.
    fn state_after(&self, Reading { draft, .. }: &Reading) -> Result<State> {
        let mut proven = draft.base.is_some() && !draft.absorbs.is_empty();
        for source in draft.sources() {
            proven &= self.library.revision(source.revision)?.good;
        }
        Ok(if proven { State::Active } else { State::Trial })
    }
}
