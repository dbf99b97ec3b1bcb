//! The gate's verdicts, as notes in the trace of the turn that staged the drafts.

use anyhow::Result;
use habitus_memory::Journal;
use habitus_memory::journal::{TraceNote, TurnId};
use habitus_skills::Revision;
use jiff::SignedDuration;
use serde::{Deserialize, Serialize};

pub const KIND: &str = "gate";
/// A refusal this long before a revision was saved may have been of an earlier try at it.
const LOOK_BACK: SignedDuration = SignedDuration::from_mins(10);
/// The note of a saved revision is made just after it.
const LOOK_AHEAD: SignedDuration = SignedDuration::from_secs(10);

/// Each verdict is the text that the person was told, which is empty if nothing changed.
#[derive(Deserialize, Serialize)]
#[serde(untagged)]
pub enum GateNote {
    /// On all that the agent staged during a turn.
    OfTurn(Vec<String>),
    OfReview {
        skill: String,
        verdict: String,
    },
}

fn verdicts_of(notes: Vec<TraceNote>) -> Vec<String> {
    let mut verdicts = Vec::new();
    for note in notes.into_iter().filter(|note| note.kind == KIND) {
        match serde_json::from_value(note.data) {
            Ok(GateNote::OfTurn(all)) => verdicts.extend(all),
            Ok(GateNote::OfReview { verdict, .. }) => verdicts.push(verdict),
            Err(_) => {}
        }
    }
    verdicts.retain(|verdict| !verdict.is_empty());
    verdicts
}

pub fn verdicts_in(journal: &Journal, turn: TurnId) -> Result<Vec<String>> {
    Ok(verdicts_of(journal.notes(turn)?))
}

/// What the gate said of a skill in the turn that a revision was drawn from, or in a review of that turn's session, up
/// to when the revision was saved.
pub fn verdicts_leading_to(journal: &Journal, skill: &str, revision: &Revision) -> Result<Vec<String>> {
    let source = &revision.source;
    let period = revision.at.checked_sub(LOOK_BACK)?..=revision.at.checked_add(LOOK_AHEAD)?;
    let notes = journal.notes_of_turn_and_reviews(source.turn, source.session.as_deref(), KIND, period)?;
    let mut verdicts = verdicts_of(notes);
    // A turn's note names its skills only in the text.
    let mention = format!("skill {skill} ");
    verdicts.retain(|verdict| format!("{verdict} ").contains(&mention));
    Ok(verdicts)
}
