//! Outcomes move a skill from trial to active, and from either to quarantine or back to its last good revision.

use anyhow::Result;
use habitus_memory::journal::TurnId;
use habitus_skills::ledger::{self, Basis, Outcome, Trial};
use habitus_skills::{Author, Revision, Skill, SkillId, State};

use super::Curator;
use super::draft::{Attribution, Draft, Withdrawal};
use super::gate::Verdict;

const SUCCESSES_TO_PROVE: usize = 2;
pub const FAILURES_IN_A_ROW: usize = 2;
const USES_CONSIDERED: u32 = 100;
const PROVEN: &str = "it succeeded twice";
const FAILED: &str = "it failed twice in a row";

impl Curator {
    /// Gives a turn an outcome, unless it has one that rests on something stronger. Gives the news for the person.
    pub fn judge(&self, turn: TurnId, outcome: Outcome, basis: Basis) -> Result<Vec<String>> {
        if (outcome, basis) == (Outcome::Failure, Basis::Reply) {
            let sql = "INSERT OR IGNORE INTO corrected_turns VALUES (?)";
            self.home.db.write(|transaction| Ok(transaction.execute(sql, [turn])?))?;
        }
        self.library.ledger().revise(turn, outcome, basis)?;
        self.settle_turn(turn)
    }

    pub fn was_corrected(&self, turn: TurnId) -> Result<bool> {
        let sql = "SELECT 1 FROM corrected_turns WHERE turn = ?";
        self.home.db.read(|connection| Ok(connection.prepare_cached(sql)?.exists([turn])?))
    }

    /// Brings the state of each skill that a turn used into line with the ledger.
    pub fn settle_turn(&self, turn: TurnId) -> Result<Vec<String>> {
        let used = self.library.ledger().of_turn(turn)?.into_iter().filter_map(|entry| entry.skill);
        used.filter_map(|(skill, _)| self.settle(&self.library.by_id(skill).ok()?).transpose()).collect()
    }

    /// It goes by the ledger alone, so an outcome that is revised takes its consequences with it.
    fn settle(&self, skill: &Skill) -> Result<Option<String>> {
        let mut uses = self.library.ledger().uses(skill.id, USES_CONSIDERED)?;
        uses.retain(|entry| entry.skill == Some((skill.id, skill.revision)) && entry.outcome != Outcome::Unknown);
        let failing = uses.iter().take_while(|entry| entry.outcome == Outcome::Failure).count() >= FAILURES_IN_A_ROW;
        let mut successes = 0;
        for entry in uses.iter().filter(|entry| entry.outcome == Outcome::Success) {
            // A weak check can pass work that the owner then corrects. That proves nothing.
            successes += usize::from(entry.basis == Basis::Feedback || !self.was_corrected(entry.turn)?);
        }
        let name = &skill.name;
        match skill.state {
            _ if skill.removed => Ok(None),
            State::Trial | State::Active if failing => self.withdraw(skill, FAILED),
            State::Trial if successes >= SUCCESSES_TO_PROVE => {
                self.library.set_state(skill, State::Active, PROVEN)?;
                Ok(Some(format!("skill {name} is now active: {PROVEN}")))
            }
            State::Active
                if skill.state_reason == PROVEN
                    && successes < SUCCESSES_TO_PROVE
                    && uses.len() < USES_CONSIDERED as usize / 2 =>
            {
                // Only quarantine takes a revision's good name away.
                self.library.set_state(skill, State::Quarantined, "")?;
                self.library.set_state(skill, State::Trial, "one of its two successes was taken back")?;
                Ok(Some(format!("skill {name} is back on trial")))
            }
            State::Quarantined if skill.state_reason == FAILED && !failing && !uses.is_empty() => {
                self.library.set_state(skill, State::Trial, "one of its two failures was taken back")?;
                Ok(Some(format!("skill {name} is back on trial")))
            }
            _ => Ok(None),
        }
    }

    /// Records a paired trial of this revision, and acts on it once. Gives the news for the person.
    pub fn conclude_trial(&self, tested: &Skill, batch: &str, trial: &Trial) -> Result<Option<String>> {
        let ledger = self.library.ledger();
        if ledger.has_trial(tested, batch, trial)? {
            return Ok(None);
        }
        let (skill, _) = self.library.load(tested)?;
        let [with, without] = [trial.success.with, trial.success.without].map(|share| (share * 100.0).round());
        let why = format!("in a trial of {} pairs, {with}% succeeded with it and {without}% without", trial.pairs);
        let news = match (trial.verdict, skill.state) {
            _ if skill.revision != tested.revision => {
                Some(format!("skill {} has changed since the trial began", skill.name))
            }
            (ledger::Verdict::Harms, State::Trial | State::Active | State::Stale) => self.withdraw(&skill, &why)?,
            (ledger::Verdict::Helps, State::Trial | State::Stale) => {
                self.library.set_state(&skill, State::Active, &why)?;
                Some(format!("skill {} is now active: {why}", skill.name))
            }
            _ => None,
        };
        ledger.record_trial(tested, batch, trial)?;
        Ok(news)
    }

    fn withdraw(&self, skill: &Skill, cause: &str) -> Result<Option<String>> {
        let library = &self.library;
        let name = &skill.name;
        // A hand edit that nothing has noticed yet must not be rolled over.
        let (current, _) = library.load(skill)?;
        if current.revision != skill.revision {
            return Ok(None);
        }
        let is_learned = !matches!(library.revision(skill.revision)?.author, Author::Owner | Author::Upstream);
        let last_good = library.last_good(skill)?.filter(|_| is_learned);
        if last_good.is_none() && (skill.is_owners() || skill.pinned) {
            let draft = Draft { withdrawal: Some(Withdrawal::Quarantine), ..Draft::based_on(skill) };
            let why = format!("{cause}, and only you can withdraw it");
            let verdict = self.propose(&draft, &Attribution::curator(cause.to_owned()), &why, false)?;
            return Ok(matches!(verdict, Verdict::Proposed { .. }).then(|| verdict.to_string()));
        }
        library.set_state(skill, State::Quarantined, cause)?;
        let Some(good) = last_good else { return Ok(Some(format!("skill {name} is quarantined: {cause}"))) };
        library.revert(skill, good.id, Author::Curator, &format!("back to revision {}: {cause}", good.number))?;
        self.unmerge_since(skill, &good)?;
        let fault = cause.strip_prefix("it ").map_or_else(|| format!("did harm ({cause})"), str::to_owned);
        Ok(Some(format!("skill {name} is back at revision {}: the newer one {fault}", good.number)))
    }

    /// Going back past a merge drops what it brought in, so the skills that were absorbed are needed again.
    fn unmerge_since(&self, skill: &Skill, good: &Revision) -> Result<()> {
        let history = self.library.history(skill)?;
        let Some(next) = history.iter().find(|revision| revision.id > good.id) else { return Ok(()) };
        let absorbed: Vec<SkillId> = self.home.db.read(|connection| {
            let mut query = connection.prepare("SELECT id FROM skills WHERE merged_into = ? AND state_since >= ?")?;
            Ok(query
                .query_map(rusqlite::params![skill.id, next.at.as_millisecond()], |row| row.get(0))?
                .collect::<Result<_, _>>()?)
        })?;
        for id in absorbed {
            self.library.revive(&self.library.by_id(id)?, "its merge was taken back")?;
        }
        Ok(())
    }

    /// Brings back a stale or archived skill whose task has returned, and gives its new state.
    pub fn revive_if_resting(&self, skill: &Skill) -> Result<Option<State>> {
        let rests = matches!(skill.state, State::Stale | State::Archived) && skill.merged_into.is_none();
        (rests && !skill.removed).then(|| self.library.revive(skill, "its task came back")).transpose()
    }
}
