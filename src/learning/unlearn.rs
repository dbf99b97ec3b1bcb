//! `/undo` takes back what was learned from a turn along with the turn.

use anyhow::Result;
use habitus_memory::Scope;
use habitus_memory::journal::{Kind, Session, TurnId};
use habitus_skills::SkillId;
use habitus_skills::ledger::{Basis, Outcome};

use super::Curator;
use super::review::REVIEW_OF;
use crate::tools::memory;

impl Curator {
    /// Says what was taken back. A revision that something else has been built on stays.
    pub fn unlearn(&self, session: &Session, turn: TurnId) -> Result<Option<String>> {
        let home = &self.home;
        let library = &self.library;
        let mut undone = self.judge(turn, Outcome::Unknown, Basis::Feedback)?;
        super::store::proposals::delete_waiting_from(&home.db, turn)?;
        let revised: Vec<SkillId> = home.db.read(|connection| {
            let sql = "SELECT skills.id FROM skill_revisions JOIN skills ON skills.revision = skill_revisions.id
                       WHERE turn = ? AND author IN ('agent', 'review') AND NOT good";
            Ok(connection.prepare(sql)?.query_map([turn], |row| row.get(0))?.collect::<Result<_, _>>()?)
        })?;
        for id in revised {
            let skill = library.by_id(id)?;
            if library.load(&skill)?.0.revision == skill.revision && library.holders(&skill)?.is_empty() {
                library.undo(&skill)?;
                undone.push(format!("Took back what it taught skill {}.", skill.name));
            }
        }
        let facts = memory::facts(home);
        let scope = Scope::of(&home.db, session)?;
        let mut writes = 0;
        for review in home.journal.children(session)?.iter().filter(|child| child.kind == Kind::Review) {
            if home.journal.state(review, REVIEW_OF)? == Some(turn) {
                for turn in home.journal.turns(review)?.iter().rev() {
                    writes += facts.undo_turn(&scope, turn.id)?;
                }
            }
        }
        undone.extend((writes > 0).then(|| "Took back what its review remembered.".to_owned()));
        Ok((!undone.is_empty()).then(|| undone.join("\n")))
    }
}
