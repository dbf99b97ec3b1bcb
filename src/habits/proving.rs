//! Trying a script: rehearsing it, on altered inputs too if need be, and promoting it once it is proven.

use anyhow::Result;
use habitus_config::{clip, clock};
use habitus_skills::{Files, Skill};

use super::learner::{Finding, Learner};
use super::news::News;
use super::promotion::{self, Lacking, Rehearsal};
use super::recording::{Recorded, Recording};
use super::rehearsal::Verdict;
use super::{State, parameters, store, wording};
use crate::learning::check::CHECK;
use crate::scripts::{Downloads, RUN};

/// For one revision.
const MOST_ALTERED_REHEARSALS: usize = 2;
const ANSWER_BYTES_SHOWN: usize = 2_000;

enum Rehearsed {
    /// With what the script downloaded.
    Agreed(Downloads),
    NotAgreed(Finding),
}

impl Learner<'_> {
    pub async fn try_script(&mut self, skill: &Skill, files: &Files, recorded: &Recorded) -> Result<Finding> {
        if let Some(missing) = [RUN, CHECK].into_iter().find(|path| files.get(path).is_none()) {
            return Ok(Finding::Fault(format!("it has no {missing}")));
        }
        let recording = match recorded {
            Recorded::Whole(recording) => recording,
            Recorded::Unprovable(why) => return Ok(self.leave_to_owner(skill, why)),
        };
        if !self.context.task.is_job() {
            self.context.task.inputs.parameters = parameters::from_request(&self.context, files).await?;
        }
        let downloads = match self.rehearse(skill, files, recording).await? {
            Rehearsed::Agreed(downloads) => downloads,
            Rehearsed::NotAgreed(finding) => return Ok(finding),
        };
        // It was a habit already, so this was an audit.
        if self.habit.state != State::Rehearsing {
            self.habit.confirm();
            return Ok(Finding::NothingToRepair);
        }
        match self.promote_if_proven(skill)? {
            Some(lacking) if self.may_alter_inputs(skill)? => {
                self.try_on_altered_inputs(skill, files, recording, downloads, lacking).await
            }
            _ => Ok(Finding::NothingToRepair),
        }
    }

    /// Whether the agent's run was made after the script was written.
    fn run_is_unseen(&self) -> bool {
        self.evidence.last().turn > self.habit.written_after
    }

    fn rehearsals(&self) -> Result<Vec<Rehearsal>> {
        store::rehearsals(&self.context.home.db, self.habit.task.subject)
    }

    fn may_alter_inputs(&self, skill: &Skill) -> Result<bool> {
        let rehearsals = self.rehearsals()?;
        let altered = rehearsals.iter().filter(|rehearsal| rehearsal.altered && rehearsal.revision == skill.revision);
        Ok(self.run_is_unseen() && altered.count() < MOST_ALTERED_REHEARSALS)
    }

    async fn try_on_altered_inputs(
        &mut self,
        skill: &Skill,
        files: &Files,
        real: &Recording,
        downloads: Downloads,
        lacking: Lacking,
    ) -> Result<Finding> {
        let Some(altered) = self.context.record_with_altered_inputs(files, real, downloads, lacking).await? else {
            // A try that came to nothing counts too, or every later run would pay for another.
            let failed = Rehearsal {
                at: clock::now(),
                revision: skill.revision,
                altered: true,
                disagreement: Some("the inputs could not be altered".to_owned()),
                ..Rehearsal::default()
            };
            self.habit.save_with_rehearsal(self.context.home, &failed)?;
            return Ok(Finding::NothingToRepair);
        };
        if let Rehearsed::NotAgreed(Finding::Fault(fault)) = self.rehearse(skill, files, &altered.recording).await? {
            return Ok(Finding::Fault(format!("with altered inputs, {fault}")));
        }
        self.promote_if_proven(skill)?;
        Ok(Finding::NothingToRepair)
    }

    /// Stores the rehearsal. A habit that disagrees is one no longer.
    async fn rehearse(&mut self, skill: &Skill, files: &Files, recording: &Recording) -> Result<Rehearsed> {
        let mut comparison = match self.context.rehearse(skill, files, recording).await? {
            Verdict::Compared(comparison) => comparison,
            Verdict::Unprovable(why) => return Ok(Rehearsed::NotAgreed(self.leave_to_owner(skill, &why))),
            Verdict::Outage(outage) => {
                tracing::info!("no rehearsal of {}: {outage}", skill.name);
                return Ok(Rehearsed::NotAgreed(Finding::NothingToRepair));
            }
        };
        comparison.rehearsal.unseen = self.run_is_unseen();
        self.habit.save_with_rehearsal(self.context.home, &comparison.rehearsal)?;
        let Some(why) = &comparison.rehearsal.disagreement else { return Ok(Rehearsed::Agreed(comparison.downloads)) };

        if self.habit.state != State::Rehearsing {
            self.news.push(News::Demoted { skill: skill.name.clone(), why: why.clone() });
        }
        self.habit.set_state(State::Rehearsing, clip::line(why, 300));
        let values = [
            ("why", why.as_str()),
            ("script", clip::head(comparison.printed.trim(), ANSWER_BYTES_SHOWN)),
            ("agent", clip::head(&recording.agent.text, ANSWER_BYTES_SHOWN)),
        ];
        let note = if recording.is_altered { "disagreed on altered" } else { "disagreed" };
        Ok(Rehearsed::NotAgreed(Finding::Fault(wording(note, &values))))
    }

    /// Gives what the proof still lacks, if anything.
    fn promote_if_proven(&mut self, skill: &Skill) -> Result<Option<Lacking>> {
        let task = &self.context.task;
        let rehearsals = self.rehearsals()?;
        let agreements = promotion::agreements(&rehearsals, skill.revision, &task.binding());
        // Only the latest word on the proof is worth telling.
        self.news.retain(|news| !matches!(news, News::Agreed { .. }));
        if let Some(lacking) = promotion::lacking(&agreements, task) {
            self.habit.set_state(State::Rehearsing, format!("it agreed with the agent, and needs {lacking}"));
            self.news.push(News::Agreed { skill: skill.name.clone(), lacking });
            return Ok(Some(lacking));
        }
        let habit = &mut self.habit;
        habit.hosts = agreements.iter().flat_map(|agreement| agreement.hosts.clone()).collect();
        habit.recipients = agreements.iter().flat_map(|agreement| agreement.recipients.clone()).collect();
        habit.outputs = agreements.iter().flat_map(|agreement| agreement.outputs.clone()).collect();
        habit.outputs.retain(|path| agreements.iter().all(|agreement| agreement.outputs.contains(path)));
        habit.attempts = 0;
        habit.set_state(State::Proven, "");
        habit.confirm();
        self.news.push(News::Promoted { skill: skill.name.clone() });
        Ok(None)
    }

    /// Proposes a script that cannot be proven, unless it is a habit already.
    fn leave_to_owner(&mut self, skill: &Skill, why: &str) -> Finding {
        match self.habit.state {
            // The agent does the work of an approved job only after its script has failed.
            State::Approved if self.context.task.is_job() => Finding::Fault(wording("approved and failed", &[])),
            State::Approved | State::Proven => Finding::NothingToRepair,
            _ => {
                self.habit.hosts = self.context.effects.hosts.clone();
                self.habit.recipients = self.context.effects.recipients();
                let reason = format!("nothing shows that the script does what the agent did, because {why}");
                self.habit.set_state(State::Proposed, reason);
                self.news.push(News::Proposed { skill: skill.name.clone(), id: self.habit.id() });
                Finding::NothingToRepair
            }
        }
    }
}
