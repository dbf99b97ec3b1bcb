//! Getting a habit a script that works: trying the one that it has, having it written or repaired, or giving up.

use anyhow::Result;
use habitus_config::clip;
use habitus_memory::journal::TurnId;
use habitus_skills::{Files, Library, RevisionId, Skill};
use habitus_store::blocking;

use super::habit::days_since;
use super::news::News;
use super::recording::Recorded;
use super::rehearsal::RehearsalContext;
use super::writer::{Writer, Written};
use super::{Habit, State, wording};
use crate::learning::work::Evidence;
use crate::scripts::RUN;

const MOST_ATTEMPTS: u32 = 3;
/// Learning takes about this many runs' worth of tokens, so rarer work would not repay it within a year.
const FEWEST_RUNS_A_YEAR: u32 = 6;
const BACK_OFF_DAYS: i64 = 90;

/// Teaches one habit from one of the agent's runs.
pub struct Learner<'a> {
    pub context: RehearsalContext<'a>,
    pub evidence: &'a Evidence,
    pub habit: Habit,
    pub news: Vec<News>,
}

/// What trying a script showed.
pub enum Finding {
    /// It agreed with the agent, or nothing can be told from this run.
    NothingToRepair,
    /// What is wrong with it, for the model that writes it.
    Fault(String),
}

impl Learner<'_> {
    pub async fn learn(&mut self) -> Result<()> {
        let library = self.habit.library(self.context.home);
        if self.waits_for_owner()? {
            return Ok(());
        }
        self.adopt_awaited_skill(&library)?;
        let existing = self.habit.load_skill(&library)?;
        self.reopen_if_due(existing.as_ref().map(|(skill, _)| skill));
        if !matches!(self.habit.state, State::Rehearsing | State::Proven | State::Approved) {
            return Ok(());
        }

        let recorded = blocking(|| self.context.record(self.evidence))?;
        let fault = match &existing {
            Some(_) if !self.habit.skill_fits_task => Some(wording("job changed", &[])),
            Some((skill, files)) if files.get(RUN).is_some() => match self.try_script(skill, files, &recorded).await? {
                Finding::NothingToRepair => return Ok(()),
                Finding::Fault(fault) => Some(fault),
            },
            _ => None,
        };
        self.have_script_written(&library, &recorded, existing, fault).await
    }

    /// Has it written and tries it, until it needs no repair or there is a reason to stop.
    async fn have_script_written(
        &mut self,
        library: &Library,
        recorded: &Recorded,
        mut existing: Option<(Skill, Files)>,
        mut fault: Option<String>,
    ) -> Result<()> {
        if let Some(why) = self.reason_to_stop(fault.as_deref()) {
            self.back_off(why);
            return Ok(());
        }
        let Some(mut writer) = Writer::open(&self.context, self.evidence).await? else {
            self.back_off("writing a script takes a larger model".to_owned());
            return Ok(());
        };
        loop {
            let written = writer.write(&self.context, existing.as_ref(), fault.as_deref()).await?;
            self.habit.attempts += 1;
            let has_new_fault = !matches!(written, Written::Nothing);
            match written {
                Written::Saved(name) => {
                    let (skill, files) = library.load(&library.require(&name)?)?;
                    self.adopt(&skill)?;
                    match self.try_script(&skill, &files, recorded).await? {
                        Finding::NothingToRepair => return Ok(()),
                        Finding::Fault(found) => fault = Some(found),
                    }
                    existing = Some((skill, files));
                }
                Written::Refused(verdict) => fault = Some(verdict),
                Written::Nothing => {}
                Written::Waiting { skill, verdict } => {
                    self.habit.set_state(State::Rehearsing, &verdict);
                    self.habit.awaited_skill = Some(skill);
                    self.news.push(News::ChangeWaits(verdict));
                    return Ok(());
                }
                Written::Declined { why, skill } => {
                    if let Some(name) = skill {
                        self.adopt(&library.require(&name)?)?;
                    }
                    self.back_off(format!("the work needs judgement: {why}"));
                    return Ok(());
                }
            }
            if let Some(why) = self.reason_to_stop(fault.as_deref()) {
                self.back_off(why);
                return Ok(());
            }
            // With nothing new to tell the writer, the next try waits for the next run.
            if !has_new_fault {
                return Ok(());
            }
        }
    }

    fn waits_for_owner(&self) -> Result<bool> {
        let Some(name) = &self.habit.awaited_skill else { return Ok(false) };
        Ok(self.context.curator().proposals()?.iter().any(|proposal| proposal.skill == *name))
    }

    /// The owner has decided on the change that waited. If the skill is not as it was, they accepted it.
    fn adopt_awaited_skill(&mut self, library: &Library) -> Result<()> {
        let Some(name) = self.habit.awaited_skill.take() else { return Ok(()) };
        match library.get(&name)? {
            Some(skill) if skill.revision != self.habit.revision => self.adopt(&skill),
            _ => Ok(()),
        }
    }

    /// Learning starts again after any edit of the skill, and some months after it was given up.
    fn reopen_if_due(&mut self, skill: Option<&Skill>) {
        let habit = &mut self.habit;
        let was_edited = skill.is_some_and(|skill| skill.revision != habit.revision);
        let has_rested = habit.state == State::BackedOff && days_since(habit.since) >= BACK_OFF_DAYS;
        if was_edited {
            habit.skill_fits_task = true;
        }
        if was_edited || has_rested {
            habit.set_state(State::Rehearsing, "");
            habit.revision = skill.map_or(RevisionId::NONE, |skill| skill.revision);
            habit.attempts = 0;
            // Whoever edited it did so before this run.
            habit.written_after = TurnId::default();
        }
    }

    fn reason_to_stop(&self, fault: Option<&str>) -> Option<String> {
        if self.habit.attempts >= MOST_ATTEMPTS {
            let fault = clip::line(fault.unwrap_or("no script was written"), 300);
            Some(format!("{MOST_ATTEMPTS} attempts failed; the last because {fault}"))
        } else if self.cannot_repay_learning() {
            Some("learning would cost more than a year of its runs could save".to_owned())
        } else {
            None
        }
    }

    fn cannot_repay_learning(&self) -> bool {
        let Some(runs_a_year) = self.context.task.runs_a_year else { return false };
        let could_save = (u64::from(runs_a_year) * self.habit.agent_tokens) as i64;
        let not_yet_repaid = self.habit.learning_tokens as i64 - self.habit.saved_tokens;
        runs_a_year < FEWEST_RUNS_A_YEAR || (could_save > 0 && not_yet_repaid > could_save)
    }

    fn back_off(&mut self, why: String) {
        self.habit.set_state(State::BackedOff, &why);
        self.news.push(News::StaysWithAgent { task: self.context.task.name.clone(), why });
    }

    /// Makes this revision the habit's script, with its proof yet to come.
    fn adopt(&mut self, skill: &Skill) -> Result<()> {
        let habit = &mut self.habit;
        habit.skill = Some(skill.id);
        habit.revision = skill.revision;
        habit.skill_fits_task = true;
        habit.written_after = self.evidence.last().turn;
        habit.set_state(State::Rehearsing, "");
        // However seldom the job runs, the sweep must not archive its skill.
        if habit.task.is_job() {
            let library = habit.library(self.context.home);
            let holder = habit.task.subject.to_string();
            library.release(&holder)?;
            library.hold(skill, &holder)?;
        }
        habit.save(self.context.home)
    }
}
