//! Where a session that is being continued had got to.

use anyhow::Result;
use habitus_config::clip;
use habitus_memory::Role;
use habitus_memory::journal::Session;

use super::line::{DIM, Line, WARNING};
use super::markdown::Markdown;
use super::transcript::{Part, Transcript};
use crate::home::OpenHome;

const ANSWER_ROWS: usize = 6;

/// Shows the last exchange, if there has been one.
pub fn show(home: &OpenHome, session: &Session, styled: bool, transcript: &mut Transcript) {
    if let Err(error) = last_exchange(home, session, styled, transcript) {
        transcript.note(DIM, "· ", &format!("Cannot show where this session had got to: {error:#}"));
    }
}

fn last_exchange(home: &OpenHome, session: &Session, styled: bool, transcript: &mut Transcript) -> Result<()> {
    let Some(turn) = home.journal.last_turn(session)? else { return Ok(()) };
    let heading =
        format!("Continuing “{}”, from {}.", clip::line(&session.title, 60), home.local_time(session.updated));
    transcript.note(DIM, "· ", &heading);
    let entries = home.journal.turn_messages(session, turn.id)?;
    let mut messages = entries.iter().map(|entry| &entry.message).filter(|message| !message.text.trim().is_empty());
    if let Some(request) = messages.find(|message| message.role == Role::User) {
        transcript.echo(&clip::line(&request.text, 200));
    }
    if let Some(answer) = messages.rfind(|message| message.role == Role::Assistant) {
        let mut markdown = Markdown::new(transcript.width(), styled);
        let mut rows = [markdown.push(&answer.text), markdown.finish()].concat();
        if rows.len() > ANSWER_ROWS + 1 {
            rows.truncate(ANSWER_ROWS);
            rows.extend(
                Line::new(DIM, &format!("… the rest: habitus session show {}", session.id)).wrap(markdown.width),
            );
        }
        transcript.add(Part::Speech, rows);
    }
    if turn.ended.is_none() {
        transcript.note(WARNING, "· ", "That turn did not finish. /resume goes on with it.");
    }
    Ok(())
}
