//! Questions and approvals: how they are shown, and what a typed line means as a reply.

use super::line::{BOLD, DIM, Line, PLAIN, WARNING, is_unsafe_for_terminal};
use super::transcript::wrap_after_marker;
use crate::protocol::{Command, Decision, Event, Input};

pub enum Request {
    Question { id: u64, text: String, choices: Vec<String> },
    Approval { id: u64, action: String, rule: String },
}

impl Request {
    /// `None` for any other event.
    pub fn from_event(event: &Event) -> Option<Self> {
        match event {
            Event::Question { id, text, choices } => {
                Some(Self::Question { id: *id, text: text.clone(), choices: choices.clone() })
            }
            Event::Approval { id, action, rule } => {
                Some(Self::Approval { id: *id, action: action.clone(), rule: rule.clone() })
            }
            _ => None,
        }
    }

    pub fn rows(&self, width: usize) -> Vec<Line> {
        let marker = Line::new(WARNING.bold(), "? ");
        match self {
            Self::Question { text, choices, .. } => {
                let choice = |(at, choice): (usize, &String)| {
                    Line::new(PLAIN, choice).wrap_hanging(&Line::new(WARNING, &format!("  {}. ", at + 1)), width)
                };
                wrap_after_marker(&marker, BOLD, text, width)
                    .into_iter()
                    .chain(choices.iter().enumerate().flat_map(choice))
                    .collect()
            }
            Self::Approval { action, rule, .. } => {
                let mut rows = wrap_after_marker(&marker, BOLD, "Allow this?", width);
                // Nothing of the action is left out: not a space at the end of a row, nor a control character.
                let lines = action.split('\n').map(|line| Line::new(PLAIN, &spell_out(line)));
                let parts = lines.flat_map(|line| line.cut(width.saturating_sub(4)));
                rows.extend(parts.map(|part| Line::new(WARNING, "  │ ").then(&part)));
                rows.extend(wrap_after_marker(&Line::spaces(2), DIM, &format!("Rule: {rule}"), width));
                rows
            }
        }
    }

    /// How to reply.
    pub fn hint(&self) -> &'static str {
        match self {
            Self::Question { choices, .. } if choices.is_empty() => "Type your answer",
            Self::Question { .. } => "Type a number, or your own answer",
            Self::Approval { .. } => "y once · s this session · a always · n no, or say what to do instead",
        }
    }

    /// Anything but a clear yes refuses an approval, and other words than "no" go to the model.
    pub fn reply(&self, line: &str) -> Vec<Command> {
        let (id, line) = match *self {
            Self::Question { id, .. } => return vec![Command::Answer { id, text: line.to_owned() }],
            Self::Approval { id, .. } => (id, line.trim()),
        };
        let decide = |decision| Command::Decide { id, decision };
        match line.to_lowercase().as_str() {
            "y" | "yes" | "once" => vec![decide(Decision::Once)],
            "s" | "session" => vec![decide(Decision::Session)],
            "a" | "always" => vec![decide(Decision::Always)],
            "n" | "no" | "" => vec![decide(Decision::Deny)],
            _ => vec![Command::Send(Input::text(line)), decide(Decision::Deny)],
        }
    }
}

fn spell_out(text: &str) -> String {
    let spell =
        |c: char| if is_unsafe_for_terminal(c) && c != '\t' { c.escape_default().to_string() } else { c.to_string() };
    text.chars().map(spell).collect()
}
