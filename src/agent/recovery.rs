//! Picking up a history that a crash left in the middle of a step.

use anyhow::Result;
use habitus_memory::journal::{Exit, TurnId};
use habitus_memory::{Message, Role};

use super::prompt::note_text;
use super::{Agent, Conversation, Effect};

impl Agent {
    /// Closes the history of a turn that was cut off, so that a new one can follow it.
    pub fn abandon_turn(&self, conversation: &mut Conversation, turn: TurnId) -> Result<()> {
        self.answer_open_calls(conversation)?;
        self.home.journal.end_turn(&conversation.session, turn, Exit::Interrupted, Some("the process was killed"))
    }

    /// Only reads run side by side, so of the calls with an effect only the first can have begun.
    pub(super) fn answer_open_calls(&self, conversation: &mut Conversation) -> Result<()> {
        let Some(turn) = conversation.records().last().and_then(|record| record.turn) else { return Ok(()) };
        for (position, call) in conversation.unanswered_calls().iter().enumerate() {
            let harmless = self.resolve(call).is_ok_and(|(tool, arguments)| tool.effect(&arguments) == Effect::Read);
            let note = if position == 0 && !harmless { "unknown fate" } else { "cut before start" };
            conversation.push(turn, Message::result(call, note_text(note, &[]), true))?;
        }
        Ok(())
    }
}

/// The parts of an answer, cut at the output limit, that the model was last asked to continue.
///
/// `messages` are one turn's. Within a turn, a note follows a reply with no calls only to ask for the rest of it.
pub fn parts_of_answer(mut messages: &[Message]) -> String {
    let mut parts = String::new();
    while let [earlier @ .., part, note] = messages
        && part.role == Role::Assistant
        && note.role == Role::Note
    {
        parts.insert_str(0, &part.text);
        messages = earlier;
    }
    parts
}
