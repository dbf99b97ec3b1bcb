//! `/undo` takes back what was learned from a turn along with the turn.

use anyhow::Result;
use habitus_memory::Scope;
use habitus_memory::journal::{Kind, Session, TurnId};
use habitus_skills::ledger::Outcome;

use super::review::REVIEW_OF;
use super::{Curator, store};
use crate::tools::memory;

impl Curator {
    /// Says what was taken back. A revision that something else has been built on stays.
    pub(super) fn unlearn(&self, session: &Session, turn: TurnId) -> Result<Option<String>> {
        let library = &self.library;
        let mut undone = self.record_feedback(turn, Outcome::Unknown)?;
        store::proposals::delete_waiting_from(&self.home.db, turn)?;
        for skill in library.unproven_from(turn)? {
            let (current, _) = library.load(&skill)?;
            if current.revision == skill.revision && library.holders(&skill)?.is_empty() {
                library.undo(&skill)?;
                undone.push(format!("Took back what it taught skill {}.", skill.name));
            }
        }
        if self.undo_memories_of_reviews(session, turn)? {
            undone.push("Took back what its review remembered.".to_owned());
        }
        Ok((!undone.is_empty()).then(|| undone.join("\n")))
    }

    /// Gives whether there were any.
    fn undo_memories_of_reviews(&self, session: &Session, reviewed: TurnId) -> Result<bool> {
        let journal = &self.home.journal;
        let facts = memory::facts(&self.home);
        let scope = Scope::of(&self.home.db, session)?;
        let mut writes = 0;
        for review in journal.children(session)?.iter().filter(|child| child.kind == Kind::Review) {
            if journal.state(review, REVIEW_OF)? == Some(reviewed) {
                for turn in journal.turns(review)?.iter().rev() {
                    writes += facts.undo_turn(&scope, turn.id)?;
                }
            }
        }
        Ok(writes > 0)
    }
}
