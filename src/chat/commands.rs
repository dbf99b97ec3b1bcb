//! What a gateway deals with itself, because it must not wait for a turn: answers, thumbs and a few commands.

use anyhow::{Result, ensure};
use habitus_gateways::Content;
use habitus_memory::OWNER;
use habitus_skills::ledger::Outcome;
use jiff::SignedDuration;

use super::chat::Chat;
use super::inbox::Letter;
use super::{Switchboard, pairing, proposals};
use crate::home::OpenHome;
use crate::jobs::runs;
use crate::learning::Curator;
use crate::outbox::Sent;
use crate::runtime::slash;

const OWN: [&str; 7] = ["approve", "deny", "answer", "review", "link", "pair", "start"];
/// They spend the owner's money, or show what the owner has spent or allowed.
const PRIVATE: [&str; 3] = ["model", "usage", "approvals"];
/// In a group they would change or take back other people's conversation.
const OWNERS_IN_A_GROUP: [&str; 6] = ["new", "reset", "sessions", "resume", "undo", "retry"];
/// From the hooks of every session.
const OF_HOOKS: [&str; 6] = ["memory", "skills", "learn", "good", "bad", "approvals"];
const LINK_CODE_LASTS: SignedDuration = SignedDuration::from_mins(15);

/// A command's name in lower case, and the rest. Some apps keep `/` for themselves, so `!` serves for a known one.
pub fn split(text: &str) -> Option<(String, &str)> {
    let text = text.trim();
    let line = text.strip_prefix(['/', '!']).filter(|line| line.starts_with(char::is_alphanumeric))?;
    let (word, rest) = slash::split(line);
    let name = word.split('@').next().unwrap_or_default();
    // A path is not a command.
    let is_name = name.chars().all(|c| c.is_alphanumeric() || matches!(c, '-' | '_'));
    (is_name && (text.starts_with('/') || is_known(name))).then(|| (name.to_owned(), rest))
}

fn is_known(name: &str) -> bool {
    OWN.contains(&name) || OF_HOOKS.contains(&name) || slash::all(&[]).iter().any(|command| command.name == name)
}

pub fn is_built_in(text: &str) -> bool {
    split(text).is_some_and(|(name, _)| is_known(&name))
}

/// Whether it has been dealt with. An error is for the sender.
pub fn at_once(board: &Switchboard, home: &OpenHome, chat: &Chat, letter: &Letter) -> Result<bool> {
    let say = |text: &str| board.tell(&chat.gateway, &chat.at, letter.reply_id(), text).map(|()| true);
    match &letter.incoming.content {
        Content::Unreadable(why) => return say(why),
        Content::Thumb { up, on } => return take_thumb(board, home, chat, letter, on, *up).map(|()| true),
        Content::Message(_) | Content::Press { .. } => {}
    }
    let is_press = matches!(letter.incoming.content, Content::Press { .. });
    let Some((name, rest)) = split(letter.text()) else {
        return Ok(is_press || board.take_plain_answer(chat, letter)?);
    };
    let refuse = |why: &str| say(&format!("/{name} {why}."));
    match name.as_str() {
        "approve" | "deny" if letter.person != OWNER => say("Only my owner can decide that."),
        "approve" | "deny" => match board.take_decision(chat, &name, rest)? {
            Some(said) => say(&said),
            None => say(&proposals::decide(home, chat, name == "approve", rest)?),
        },
        "answer" => board.take_choice(chat, rest).map(|()| true),
        _ if is_press => Ok(true),
        "start" => say("Hello. Write to me as you would to a person; /help lists the commands."),
        "pair" => say("You are already paired. /link gives you a code for another platform."),
        "link" if chat.is_group() => refuse("works only in a private chat"),
        "link" => say(&link(home, &letter.person)?),
        "review" if chat.is_owners() => proposals::show_all(board, chat).map(|()| true),
        name if !chat.is_owners() && (name == "review" || PRIVATE.contains(&name)) => {
            refuse("works only in my owner's private chat")
        }
        name if chat.is_group() && letter.person != OWNER && OWNERS_IN_A_GROUP.contains(&name) => {
            refuse("is only for my owner in a group")
        }
        _ => Ok(false),
    }
}

fn link(home: &OpenHome, person: &str) -> Result<String> {
    ensure!(home.config.settings.gateways.len() > 1, "I am on no other platform");
    let code = pairing::invite(&home.db, Some(person), LINK_CODE_LASTS)?.code;
    let minutes = LINK_CODE_LASTS.as_mins();
    Ok(format!("Send me `/pair {code}` from your other account within {minutes} minutes. Whoever does so becomes you."))
}

/// The owner's thumb is feedback on the turn that wrote the message.
fn take_thumb(board: &Switchboard, home: &OpenHome, chat: &Chat, letter: &Letter, on: &str, up: bool) -> Result<()> {
    let counts = letter.person == OWNER && home.config.settings.learning.enabled;
    let Some(sent) = Sent::by_id(&home.db, &chat.gateway, &chat.at.chat, on)?.filter(|_| counts) else { return Ok(()) };
    let run = sent.run.map(|run| runs::by_id(&home.db, run)).transpose()?.flatten();
    let session = match (sent.lineage, run.and_then(|run| run.session)) {
        (Some(lineage), _) => home.journal.first_in_lineage(lineage)?,
        (None, Some(id)) if let Ok(session) = home.journal.find_session(&id) => session,
        _ => return Ok(()),
    };
    let turn = match sent.lineage {
        Some(_) => sent.turn,
        None => home.journal.last_turn(&session)?.map(|turn| turn.id),
    };
    let Some(turn) = turn else { return Ok(()) };
    let outcome = if up { Outcome::Success } else { Outcome::Failure };
    let news = Curator::new(home, Some(&session.workdir)).record_feedback(turn, outcome)?.join("; ");
    match news.is_empty() || !chat.is_owners() {
        true => Ok(()),
        false => board.tell(&chat.gateway, &chat.at, None, &format!("✦ {news}")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_command_is_taken_for_one() {
        let name = |text| split(text).map(|(name, rest)| format!("{name}|{rest}"));
        assert_eq!(name(" /Stop@my_bot ").as_deref(), Some("stop|"));
        assert_eq!(name("!approve AB12 always").as_deref(), Some("approve|AB12 always"));
        assert_eq!(name("/my-skill 记\n住").as_deref(), Some("my-skill|记\n住"));
        for text in ["/etc/hosts is broken", "!important", "/", "/ 2", "//x", "!!!", "stop", ""] {
            assert_eq!(name(text), None, "{text}");
        }
    }
}
