//! Who may talk. Nothing that a stranger writes is stored, downloaded or shown to a model.

use anyhow::Result;
use habitus_config::{clip, clock};
use habitus_gateways::{Content, Incoming};
use habitus_memory::OWNER;
use habitus_store::Db;
use rusqlite::params;

use super::pairing::{self, Redeemed};
use super::{commands, inbox, plain_name};
use crate::home::OpenHome;
use crate::outbox::{Line, Sent};

const HOUR_MS: i64 = 3_600_000;
/// A stranger is told once in this time that they are one.
const TOLD_FOR_MS: i64 = 24 * HOUR_MS;
const MOST_TOLD_IN_AN_HOUR: u32 = 20;
const MOST_STRANGERS_KEPT: u32 = 200;
const LONGEST_TEXT: usize = 200_000;

pub enum Admission {
    Ignored,
    /// It gets this answer, and goes no further.
    Told(String),
    /// It is from this person.
    Admitted(String),
}

/// `None` for a stranger.
pub fn person(home: &OpenHome, line: &Line, incoming: &Incoming) -> Result<Option<String>> {
    let is_open = incoming.group && line.is_open_group(home, &incoming.at.chat);
    Ok(line
        .person_of(home, &incoming.sender)?
        .or_else(|| is_open.then(|| format!("{}:{}", line.name, incoming.sender))))
}

pub fn judge(home: &OpenHome, line: &Line, incoming: &Incoming) -> Result<Admission> {
    if incoming.sender.is_empty() || (incoming.group && !is_for_us(&home.db, line, incoming)?) {
        return Ok(Admission::Ignored);
    }
    let person = person(home, line, incoming)?;
    let text = if let Content::Message(message) = &incoming.content { message.text.as_str() } else { "" };
    let told_once = |text: String| {
        Ok(if inbox::is_new(&home.db, &line.name, incoming)? { Admission::Told(text) } else { Admission::Ignored })
    };
    match (pairing::code_in(text, person.is_none()), person) {
        (Some(code), _) if !incoming.group => pair(&home.db, line, incoming, &code),
        (_, None) => turn_away(&home.db, line, incoming),
        (Some(code), Some(_)) => {
            pairing::withdraw(&home.db, &code)?;
            told_once("Others can read that code here, so it no longer works. Send a new one in a private chat.".into())
        }
        (None, Some(_)) if text.len() > LONGEST_TEXT => {
            told_once(format!("A message holds at most {} kB. Send it as a file.", LONGEST_TEXT / 1_000))
        }
        (None, Some(person)) => Ok(Admission::Admitted(person)),
    }
}

/// In a group: whether it mentions the bot, replies to it, or is one of its commands.
fn is_for_us(db: &Db, line: &Line, incoming: &Incoming) -> Result<bool> {
    let Content::Message(message) = &incoming.content else { return Ok(true) };
    if message.addressed || commands::is_built_in(&message.text) {
        return Ok(true);
    }
    let replied_to = message.replies_to.as_ref().map(|id| Sent::by_id(db, &line.name, &incoming.at.chat, id));
    Ok(replied_to.transpose()?.flatten().is_some())
}

fn pair(db: &Db, line: &Line, incoming: &Incoming, code: &str) -> Result<Admission> {
    if pairing::is_locked_out(db, &line.name, &incoming.sender)? || !inbox::is_new(db, &line.name, incoming)? {
        return Ok(Admission::Ignored);
    }
    let name = plain_name(incoming.sender_name.as_deref());
    Ok(Admission::Told(match pairing::redeem(db, &line.name, &incoming.sender, &name, code)? {
        Redeemed::As(person) if person == OWNER => "Paired. I know you as my owner here too.".to_owned(),
        Redeemed::As(_) => "Paired. You can talk to me now.".to_owned(),
        Redeemed::Wrong => "That code is wrong, used or expired. Ask for a new one.".to_owned(),
        Redeemed::LockedOut => "That was too many wrong codes. Try again in an hour.".to_owned(),
    }))
}

fn turn_away(db: &Db, line: &Line, incoming: &Incoming) -> Result<Admission> {
    if incoming.group || !matches!(incoming.content, Content::Message(_) | Content::Unreadable(_)) {
        return Ok(Admission::Ignored);
    }
    let gateway = &line.name;
    let sender = clip::head(&incoming.sender, 320);
    let now = clock::now_ms();
    let is_told = db.write(|transaction| {
        let sql = "INSERT INTO strangers (gateway, sender, name, seen) VALUES (?1, ?2, ?3, ?4)
                   ON CONFLICT DO UPDATE SET name = ?3, seen = ?4";
        transaction.execute(sql, params![gateway, sender, plain_name(incoming.sender_name.as_deref()), now])?;
        // Those who were told in the last hour stay, since they are what the limit counts.
        let sql = "DELETE FROM strangers WHERE gateway = ?1 AND told < ?3 AND sender IN
                   (SELECT sender FROM strangers WHERE gateway = ?1 ORDER BY seen DESC LIMIT -1 OFFSET ?2)";
        transaction.execute(sql, params![gateway, MOST_STRANGERS_KEPT, now - HOUR_MS])?;
        let sql = "UPDATE strangers SET told = ?3 WHERE gateway = ?1 AND sender = ?2 AND told < ?4
                   AND (SELECT count(*) FROM strangers WHERE gateway = ?1 AND told > ?5) < ?6";
        let values = params![gateway, sender, now, now - TOLD_FOR_MS, now - HOUR_MS, MOST_TOLD_IN_AN_HOUR];
        // An answer to unwanted mail only confirms the address.
        Ok(line.platform.name != "email" && transaction.execute(sql, values)? > 0)
    })?;
    if !is_told {
        return Ok(Admission::Ignored);
    }
    tracing::info!(gateway, sender = clip::line(sender, 80), "turned a stranger away");
    // A code could not be read there either.
    if let Content::Unreadable(why) = &incoming.content {
        return Ok(Admission::Told(why.clone()));
    }
    Ok(Admission::Told(format!(
        "I talk only to people I know. Ask my owner for a pairing code, and send it here. Your id is `{}`.",
        clip::line(sender, 80).replace('`', "'")
    )))
}
