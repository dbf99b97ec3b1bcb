//! Where a session that is being continued had got to.

use habitus_config::clip;

use super::line::{DIM, Line, WARNING};
use super::markdown::Markdown;
use super::transcript::{Section, Transcript};
use crate::remote::{Place, Recap};

const ANSWER_ROWS: usize = 6;

/// Shows the last exchange, if there has been one.
pub fn show(place: &Place, session: &Recap, styled: bool, transcript: &mut Transcript) {
    let Some(turn) = &session.last_turn else { return };
    transcript.notice(&format!("Continuing “{}”, from {}.", clip::line(&session.title, 60), session.updated));
    if let Some(request) = &turn.request {
        transcript.echo(request);
    }
    if let Some(answer) = &turn.answer {
        let mut markdown = Markdown::new(transcript.width(), styled);
        let mut rows = [markdown.push(answer), markdown.finish()].concat();
        if rows.len() > ANSWER_ROWS + 1 {
            rows.truncate(ANSWER_ROWS);
            let rest = format!("… the rest: {} session show {}", place.program(), session.id);
            rows.extend(Line::new(DIM, &rest).wrap(markdown.width));
        }
        transcript.add(Section::Answer, rows);
    }
    if !turn.finished {
        transcript.note(WARNING, "· ", "That turn did not finish. /resume goes on with it.");
    }
}
