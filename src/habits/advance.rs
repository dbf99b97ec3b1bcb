//! After the agent has done the work: rehearse the script, repair or write it, and promote it once it is proven.

use std::path::Path;

use anyhow::Result;
use habitus_config::{clip, clock};
use habitus_memory::journal::{Kind, Session, SpendingFilter, TurnId};
use habitus_sandbox::{Access, Sandbox};
use habitus_skills::ledger::Outcome;
use habitus_skills::{Files, Skill};
use tokio::task::block_in_place;
use tokio_util::sync::CancellationToken;

use super::conduct::Conduct;
use super::product::Product;
use super::rehearsal::{Scene, Take, Verdict};
use super::writer::{Writer, Written};
use super::{CARRY_OVER, Commission, Habit, State, chat, promotion, wording};
use crate::agent::Meter;
use crate::home::OpenHome;
use crate::learning::check::CHECK;
use crate::learning::snapshot::{self, Before};
use crate::learning::work::{Evidence, Work};
use crate::learning::{Curator, is_owner};
use crate::outbox;
use crate::scripts::{Downloads, RUN};
use crate::tools::call::CallKind;
use crate::tools::{send, web};

const MOST_ATTEMPTS: u32 = 3;
const MOST_DOCTORED: usize = 2;
/// Learning takes about this many runs' worth of tokens, so rarer work would not repay it within a year.
const FEWEST_RUNS_A_YEAR: u32 = 6;
const SUCCESSES_IN_CHAT: usize = 3;
const BACK_OFF_DAYS: i64 = 90;

/// Whether a finished turn may move a habit on.
pub fn is_due(curator: &Curator, session: &Session, work: &Work) -> Result<bool> {
    let succeeded =
        work.answered() && outbox::failure_in(&work.answer).is_none() && work.actions().any(|step| !step.failed);
    if !succeeded || !is_owner(session) || session.shared || !curator.home.config.settings.learning.habits {
        return Ok(false);
    }
    // In chat, a habit has no recipients, and this turn's own check has yet to run.
    let sends = work.steps.iter().any(|step| step.tool == send::NAME);
    Ok(session.kind == Kind::Job || (!sends && veteran(curator, work, SUCCESSES_IN_CHAT - 1)?.is_some()))
}

/// The one skill that a turn in chat used, if it has a check and this many successes.
fn veteran(curator: &Curator, work: &Work, successes: usize) -> Result<Option<Skill>> {
    let ledger = curator.library.ledger();
    let entries = ledger.of_turn(work.turn)?;
    let [entry] = &entries[..] else { return Ok(None) };
    let Some((id, _)) = entry.skill.filter(|_| {
        entry.outcome != Outcome::Failure && work.steps.iter().all(|step| step.kind() != CallKind::HabitRun)
    }) else {
        return Ok(None);
    };
    let skill = curator.library.by_id(id)?;
    let proven = ledger.uses(id, 100)?.iter().filter(|entry| entry.outcome == Outcome::Success).count() >= successes;
    Ok((proven && skill.path.join(CHECK).exists()).then_some(skill))
}

/// Gives the news for the person.
pub async fn advance(
    home: &OpenHome,
    meter: &Meter,
    session: &Session,
    turn: TurnId,
    cancel: &CancellationToken,
) -> Result<Vec<String>> {
    let Some(evidence) = block_in_place(|| Evidence::gather(&home.journal, session, turn))? else {
        return Ok(Vec::new());
    };
    let curator = Curator::of(home, session);
    let work = evidence.last();
    block_in_place(|| curator.library.refresh())?;
    let (commission, skill) =
        match (Commission::of(&home.journal, session)?, veteran(&curator, work, SUCCESSES_IN_CHAT)?) {
            (Some(commission), _) => (commission, None),
            (None, Some(skill)) if session.kind != Kind::Job => {
                (Commission::for_chat(&skill, session, work.request(), &home.config), Some(skill.id))
            }
            _ => return Ok(Vec::new()),
        };
    // The folder no longer shows what this run left.
    if snapshot::written_since(&home.db, turn, &session.workdir)? {
        return Ok(Vec::new());
    }
    let mut habit = Habit::for_commission(&home.db, &commission)?;
    habit.skill = habit.skill.or(skill);
    habit.current = habit.current || skill.is_some();
    let spent = || {
        anyhow::Ok(
            home.journal
                .total_spending(&SpendingFilter { lineage: Some(session.lineage), ..SpendingFilter::default() })?
                .usage
                .tokens(),
        )
    };
    let spent_before = spent()?;
    let worked = curator.library.ledger().of_turn(turn)?.first().map_or(0, |entry| entry.tokens);
    habit.agent_tokens = if habit.agent_tokens == 0 { worked } else { (habit.agent_tokens * 2 + worked) / 3 };

    let home = Commission::granted(home, &commission.grants);
    let steps =
        if commission.is_job() { evidence.steps.clone() } else { work.steps_with_subagents(&home.journal, session)? };
    let conduct = Conduct::of(&home.config, session, &steps);
    let scene = Scene { home: home.clone(), meter, cancel, session: session.clone(), commission, conduct };
    let mut lesson = Lesson { scene, evidence: &evidence, habit, news: Vec::new() };
    let outcome = lesson.learn().await;
    lesson.habit.learning_tokens += spent()?.saturating_sub(spent_before);
    lesson.habit.save(&home)?;
    if outcome.is_ok() {
        web::drop_downloads(&home.config, session);
    }
    outcome.map(|()| lesson.news)
}

/// What one run teaches one habit.
struct Lesson<'a> {
    scene: Scene<'a>,
    evidence: &'a Evidence,
    habit: Habit,
    news: Vec<String>,
}

impl Lesson<'_> {
    async fn learn(&mut self) -> Result<()> {
        let library = self.habit.library(&self.scene.home);
        if let Some(name) = self.habit.awaited.clone() {
            if Curator::of(&self.scene.home, &self.scene.session)
                .proposals()?
                .iter()
                .any(|proposal| proposal.skill == name)
            {
                return Ok(());
            }
            self.habit.awaited = None;
            library
                .get(&name)?
                .filter(|skill| skill.revision != self.habit.revision)
                .map_or(Ok(()), |skill| self.adopt(&skill))?;
        }
        let mut existing = self.habit.load(&library)?;
        if !self.is_open(existing.as_ref().map(|(skill, _)| skill)) {
            return Ok(());
        }
        let take = block_in_place(|| self.take())?;
        let mut fault = match &existing {
            Some(_) if !self.habit.current => Some(wording("job changed", &[])),
            Some((skill, files)) if files.get(RUN).is_some() => match self.try_out(skill, files, &take).await? {
                None => return Ok(()),
                fault => fault,
            },
            _ => None,
        };
        let mut writer = None;
        loop {
            if let Some(why) = self.why_stop(fault.as_deref()) {
                return self.back_off(why);
            }
            if writer.is_none() {
                writer = Writer::open(&self.scene, self.evidence).await?;
            }
            let Some(writer) = &mut writer else {
                return self.back_off("writing a script takes a larger model".to_owned());
            };
            let written = writer.write(&self.scene, existing.as_ref(), fault.as_deref()).await?;
            self.habit.attempts += 1;
            fault = match written {
                Written::Declined { why, skill } => {
                    skill.map_or(Ok(()), |name| self.adopt(&library.require(&name)?))?;
                    return self.back_off(format!("the work needs judgement: {why}"));
                }
                Written::Nothing => return self.why_stop(fault.as_deref()).map_or(Ok(()), |why| self.back_off(why)),
                Written::Waiting { skill, news } => {
                    self.habit.set_state(State::Rehearsing, &news);
                    self.habit.awaited = Some(skill);
                    self.news.push(news);
                    return Ok(());
                }
                Written::Refused(verdict) => Some(verdict),
                Written::Saved(name) => {
                    let (skill, files) = &*existing.insert(library.load(&library.require(&name)?)?);
                    self.adopt(skill)?;
                    match files.get(RUN) {
                        Some(_) => self.try_out(skill, files, &take).await?,
                        None => Some(format!("it has no {RUN}")),
                    }
                }
            };
            if fault.is_none() {
                return Ok(());
            }
        }
    }

    /// Whether there is anything to learn now. An edit of the skill always reopens the question.
    fn is_open(&mut self, skill: Option<&Skill>) -> bool {
        let habit = &mut self.habit;
        let was_edited = skill.is_some_and(|skill| skill.revision != habit.revision);
        let has_rested = habit.state == State::BackedOff
            && habit.since.duration_until(clock::now()).as_hours() >= BACK_OFF_DAYS * 24;
        if was_edited || has_rested {
            habit.set_state(State::Rehearsing, "");
            habit.revision = skill.map_or(habitus_skills::RevisionId::NONE, |skill| skill.revision);
            habit.attempts = 0;
            habit.current = habit.current || was_edited;
            // Whoever edited it did so before this run.
            habit.written_after = TurnId::default();
        }
        matches!(habit.state, State::Rehearsing | State::Proven | State::Approved)
    }

    fn why_stop(&self, fault: Option<&str>) -> Option<String> {
        let runs = self.scene.commission.runs_a_year;
        let could_save = runs.map(|runs| u64::from(runs) * self.habit.agent_tokens).filter(|tokens| *tokens > 0);
        let owed = self.habit.learning_tokens as i64 - self.habit.saved_tokens;
        if self.habit.attempts >= MOST_ATTEMPTS {
            Some(format!(
                "{MOST_ATTEMPTS} attempts failed; the last because {}",
                clip::line(fault.unwrap_or("no script was written"), 300)
            ))
        } else if runs.is_some_and(|runs| runs < FEWEST_RUNS_A_YEAR)
            || could_save.is_some_and(|tokens| owed > tokens as i64)
        {
            Some("learning would cost more than a year of its runs could save".to_owned())
        } else {
            None
        }
    }

    fn back_off(&mut self, why: String) -> Result<()> {
        self.news.push(format!("the work of {} stays with the agent: {why}", self.scene.commission.name));
        self.habit.set_state(State::BackedOff, why);
        Ok(())
    }

    fn adopt(&mut self, skill: &Skill) -> Result<()> {
        let habit = &mut self.habit;
        habit.skill = Some(skill.id);
        habit.revision = skill.revision;
        habit.current = true;
        habit.written_after = self.evidence.last().turn;
        habit.set_state(State::Rehearsing, "");
        if habit.commission.is_job() {
            let library = habit.library(&self.scene.home);
            library.release(&habit.commission.subject)?;
            library.hold(skill, &habit.commission.subject)?;
        }
        habit.save(&self.scene.home)
    }

    /// The run's inputs and results, or why it cannot be rehearsed.
    fn take(&self) -> Result<Result<Take, String>> {
        let Scene { home, session, conduct, commission, .. } = &self.scene;
        let work = self.evidence.last();
        let sandbox = Sandbox::for_session(&home.config, &home.db, session);
        if let Some(effect) =
            conduct.effect.clone().or(sandbox.remote()?.map(|_| "the work is done on another machine".to_owned()))
        {
            return Ok(Err(effect));
        }
        // A run that was taken up again after an outage has several turns, and the first to write saw the folder fresh.
        let turns = if commission.is_job() { self.evidence.turns() } else { std::slice::from_ref(work) };
        let first =
            turns.iter().find(|it| !matches!(snapshot::before(home, it.turn), Ok(Before::Unchanged))).unwrap_or(work);
        // If nothing was written, the folder as it is now will do.
        snapshot::take(home, first.turn, &session.workdir, &sandbox)?;
        let Before::Copy(before) = snapshot::before(home, first.turn)? else {
            return Ok(Err("the folder is too large to copy".to_owned()));
        };
        let policy = sandbox.policy()?;
        let hidden = |path: &Path| policy.access(path) == Access::Hidden;
        let state = home.journal.state::<serde_json::Value>(session, CARRY_OVER)?.unwrap_or_default();
        if state["focus"].as_str().is_some_and(|focus| !focus.is_empty()) {
            return Ok(Err("the agent set a focus for the next run, which a script cannot".to_owned()));
        }
        let product = Product::read(&home.config, &work.answer, &before, &session.workdir, &session.workdir, &hidden);
        Ok(match product.and_then(|product| product.with_sends(&conduct.sends, &session.workdir)) {
            Ok(agent) => {
                let agent = Product { state: state["state"].as_str().map(str::to_owned), ..agent };
                Ok(Take { before, downloads: conduct.downloads.clone(), agent, doctored: false })
            }
            Err(error) => Err(format!("{error:#}")),
        })
    }

    /// Rehearses, doctors if need be, and promotes. Gives the fault if the script must be mended.
    async fn try_out(&mut self, skill: &Skill, files: &Files, take: &Result<Take, String>) -> Result<Option<String>> {
        if files.get(CHECK).is_none() {
            return Ok(Some(format!("it has no {CHECK}")));
        }
        let take = match take {
            Ok(take) => take,
            Err(why) => return Ok(self.propose(skill, why)),
        };
        if !self.scene.commission.is_job() {
            self.scene.commission.inputs.parameters = chat::parameters_of(&self.scene, files).await?;
        }
        let downloads = match self.rehearse(skill, files, take).await? {
            Ok(Some(downloads)) => downloads,
            other => return Ok(other.err()),
        };
        if self.habit.state != State::Rehearsing {
            self.habit.confirm();
            return Ok(None);
        }
        let doctored_before = self
            .habit
            .rehearsals(&self.scene.home.db)?
            .iter()
            .filter(|it| it.doctored && it.revision == skill.revision)
            .count();
        let is_unseen = self.evidence.last().turn > self.habit.written_after;
        if let Some(wanted) = self.promote(skill)?.filter(|_| is_unseen && doctored_before < MOST_DOCTORED) {
            let Some(doctored) = self.scene.doctor(files, take, downloads, wanted).await? else {
                // A try that came to nothing counts too, or every later run would pay for another.
                let failed = promotion::Rehearsal {
                    at: clock::now(),
                    revision: skill.revision,
                    doctored: true,
                    disagreement: Some("the inputs could not be doctored".to_owned()),
                    ..Default::default()
                };
                return self.habit.record(&self.scene.home, &failed).map(|()| None);
            };
            if let Err(fault) = self.rehearse(skill, files, &doctored.take).await? {
                return Ok(Some(format!("with altered inputs, {fault}")));
            }
            self.promote(skill)?;
        }
        Ok(None)
    }

    /// The script's downloads if it agreed, `None` if nothing can be told, or else the fault.
    async fn rehearse(
        &mut self,
        skill: &Skill,
        files: &Files,
        take: &Take,
    ) -> Result<Result<Option<Downloads>, String>> {
        let (mut rehearsal, printed, downloads) = match self.scene.rehearse(skill, files, take).await? {
            Verdict::Compared { rehearsal, printed, downloads } => (rehearsal, printed, downloads),
            Verdict::Unprovable(why) => return Ok(self.propose(skill, &why).map_or(Ok(None), Err)),
            Verdict::Outage(outage) => {
                tracing::info!("no rehearsal of {}: {outage}", skill.name);
                return Ok(Ok(None));
            }
        };
        rehearsal.unseen = self.evidence.last().turn > self.habit.written_after;
        self.habit.record(&self.scene.home, &rehearsal)?;
        let Some(why) = rehearsal.disagreement else { return Ok(Ok(Some(downloads))) };
        if self.habit.state != State::Rehearsing {
            self.news.push(format!("skill {} is no longer a habit: {}", skill.name, clip::line(&why, 160)));
        }
        self.habit.set_state(State::Rehearsing, clip::line(&why, 300));
        let values = [
            ("why", &*why),
            ("script", clip::head(printed.trim(), 2_000)),
            ("agent", clip::head(&take.agent.text, 2_000)),
        ];
        Ok(Err(wording(if take.doctored { "disagreed on doctored" } else { "disagreed" }, &values)))
    }

    /// Gives what the proof still lacks.
    fn promote(&mut self, skill: &Skill) -> Result<Option<&'static str>> {
        let commission = &self.scene.commission;
        let rehearsals = self.habit.rehearsals(&self.scene.home.db)?;
        let agreements = promotion::standing(&rehearsals, skill.revision, &commission.binding());
        let lacking = promotion::lacking(&agreements, commission.has_condition());
        self.news.retain(|line| !line.contains("agreed with the agent"));
        if let Some(lacking) = lacking {
            self.habit.set_state(State::Rehearsing, format!("it agreed with the agent, and needs {lacking}"));
            self.news.push(format!("the script of {} agreed with the agent, and needs {lacking}", skill.name));
            return Ok(Some(lacking));
        }
        let habit = &mut self.habit;
        habit.hosts = agreements.iter().flat_map(|agreement| agreement.hosts.clone()).collect();
        habit.recipients = agreements.iter().flat_map(|agreement| agreement.recipients.clone()).collect();
        habit.outputs =
            agreements.iter().map(|agreement| agreement.outputs.clone()).reduce(|a, b| &a & &b).unwrap_or_default();
        habit.attempts = 0;
        habit.set_state(State::Proven, "");
        habit.confirm();
        self.news.push(format!("skill {} is now a habit: it runs without the agent", skill.name));
        Ok(None)
    }

    /// Leaves a script that cannot be proven to the owner. Gives a fault if it is one that they approved and that has
    /// since failed, which is why the agent was at work.
    fn propose(&mut self, skill: &Skill, why: &str) -> Option<String> {
        match self.habit.state {
            State::Proven => None,
            State::Approved => self.scene.commission.is_job().then(|| wording("approved and failed", &[])),
            _ => {
                self.habit.hosts = self.scene.conduct.hosts.clone();
                self.habit.recipients = self.scene.conduct.recipients();
                self.habit.set_state(
                    State::Proposed,
                    format!("nothing shows that the script does what the agent did, because {why}"),
                );
                self.news.push(format!(
                    "the script of {} cannot be proven, and waits in `habitus review` as {}",
                    skill.name,
                    self.habit.id()
                ));
                None
            }
        }
    }
}
