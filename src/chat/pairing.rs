//! Pairing codes: whoever sends one to the bot becomes the person that it was made for.

use anyhow::{Result, ensure};
use habitus_config::clock;
use habitus_store::Db;
use jiff::{SignedDuration, Timestamp};
use rusqlite::Connection;
use serde::Serialize;
use sha2::{Digest, Sha256};

use super::commands;
use super::store::codes;
use super::store::strangers::{self, Stranger};
use crate::outbox::accounts::{self, PairedAccount};

/// Without the letters and digits that are taken for each other.
const ALPHABET: &[u8; 32] = b"ABCDEFGHJKLMNPQRSTUVWXYZ23456789";
const HALF: usize = 4;
const MOST_CODES: u32 = 100;
/// Wrong codes in an hour, after which no code is looked at.
const TRIES_OF_ONE_SENDER: u32 = 5;
const TRIES_ON_ONE_GATEWAY: u32 = 100;
/// How far into a stranger's message a code is looked for.
const WORDS_SEARCHED: usize = 50;

#[derive(Serialize)]
pub struct Invitation {
    pub code: String,
    /// `None` for a new guest.
    pub person: Option<String>,
    pub expires: Timestamp,
}

#[derive(Serialize)]
pub struct Account {
    pub gateway: String,
    pub id: String,
    /// What they call themselves.
    pub name: String,
    /// `None` for a stranger.
    pub person: Option<String>,
    /// When they were paired, or last turned away.
    pub at: Timestamp,
}

pub(super) enum Redeemed {
    As(String),
    Wrong,
    LockedOut,
}

/// Text that cannot be guessed: five bits a character, and at most 32 characters.
pub(super) fn random_code(length: usize) -> String {
    let random = Sha256::digest(uuid::Uuid::new_v4().as_bytes());
    random.iter().take(length).map(|byte| char::from(ALPHABET[usize::from(*byte) % ALPHABET.len()])).collect()
}

pub fn invite(db: &Db, person: Option<&str>, valid_for: SignedDuration) -> Result<Invitation> {
    let code = format!("{}-{}", random_code(HALF), random_code(HALF));
    let expires = clock::now().checked_add(valid_for)?;
    db.write_synced(|transaction| {
        codes::remove_expired(transaction)?;
        // A person has one code at a time, so nobody can use up the limit with their own.
        if let Some(person) = person {
            codes::remove_for(transaction, person)?;
        }
        let waiting = codes::count(transaction)?;
        ensure!(waiting < MOST_CODES, "{MOST_CODES} codes are waiting; let them expire, or run `habitus pair cancel`");
        codes::insert(transaction, &digest(&code), person, expires)
    })?;
    Ok(Invitation { code, person: person.map(str::to_owned), expires })
}

/// Gives how many codes were still good.
pub fn cancel_all(db: &Db) -> Result<usize> {
    db.write_synced(|transaction| codes::remove_unexpired(transaction))
}

pub(super) fn withdraw(db: &Db, code: &str) -> Result<()> {
    db.write(|transaction| codes::take(transaction, &digest(code)).map(drop))
}

fn digest(code: &str) -> Vec<u8> {
    let letters: String = code.chars().filter(char::is_ascii_alphanumeric).collect();
    Sha256::digest(letters.to_uppercase()).to_vec()
}

/// What follows `/pair` or Telegram's `/start`.
pub(super) fn code_in_command(text: &str) -> Option<String> {
    let (name, rest) = commands::split(text)?;
    (matches!(name.as_str(), "pair" | "start") && !rest.is_empty()).then(|| rest.to_owned())
}

/// A stranger needs no command before the code.
pub(super) fn code_from_stranger(text: &str) -> Option<String> {
    let is_half = |half: &str| half.len() == HALF && half.bytes().all(|letter| ALPHABET.contains(&letter));
    let is_code = |word: &&str| word.to_uppercase().split_once('-').is_some_and(|(a, b)| is_half(a) && is_half(b));
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '-').filter(|word| !word.is_empty());
    code_in_command(text).or_else(|| words.take(WORDS_SEARCHED).find(is_code).map(str::to_owned))
}

pub(super) fn is_locked_out(db: &Db, gateway: &str, sender: &str) -> Result<bool> {
    db.read(|connection| has_no_tries_left(connection, gateway, sender))
}

fn has_no_tries_left(connection: &Connection, gateway: &str, sender: &str) -> Result<bool> {
    let wrong = codes::count_wrong(connection, gateway, sender)?;
    Ok(wrong.from_sender >= TRIES_OF_ONE_SENDER || wrong.on_gateway >= TRIES_ON_ONE_GATEWAY)
}

pub(super) fn redeem(db: &Db, gateway: &str, sender: &str, name: &str, code: &str) -> Result<Redeemed> {
    db.write_synced(|transaction| {
        if has_no_tries_left(transaction, gateway, sender)? {
            return Ok(Redeemed::LockedOut);
        }
        if let Some(invitee) = codes::take(transaction, &digest(code))? {
            return admit(transaction, gateway, sender, name, invitee.person.as_deref()).map(Redeemed::As);
        }
        codes::note_wrong(transaction, gateway, sender)?;
        let was_last_try = has_no_tries_left(transaction, gateway, sender)?;
        Ok(if was_last_try { Redeemed::LockedOut } else { Redeemed::Wrong })
    })
}

/// Gives the account's person, who is a new guest unless one is named.
fn admit(connection: &Connection, gateway: &str, sender: &str, name: &str, person: Option<&str>) -> Result<String> {
    let account = PairedAccount {
        gateway: gateway.to_owned(),
        sender: sender.to_owned(),
        person: person.map_or_else(|| format!("{gateway}:{sender}"), str::to_owned),
        name: name.to_owned(),
        since: clock::now(),
    };
    accounts::insert(connection, &account)?;
    strangers::remove(connection, gateway, sender)?;
    tracing::info!(gateway, person = account.person, "paired an account");
    Ok(account.person)
}

/// Lets an account in without a code, and gives its person.
pub fn approve(db: &Db, gateway: &str, sender: &str, person: Option<&str>) -> Result<String> {
    let known = accounts(db)?.into_iter().find(|account| account.gateway == gateway && account.id == sender);
    let name = known.map(|account| account.name).unwrap_or_default();
    db.write_synced(|transaction| admit(transaction, gateway, sender, &name, person))
}

/// Those who are paired, then the strangers who wrote lately.
pub fn accounts(db: &Db) -> Result<Vec<Account>> {
    let mut all = Vec::new();
    for PairedAccount { gateway, sender, person, name, since } in accounts::all(db)? {
        all.push(Account { gateway, id: sender, name, person: Some(person), at: since });
    }
    for Stranger { gateway, sender, name, seen } in strangers::all(db)? {
        all.push(Account { gateway, id: sender, name, person: None, at: seen });
    }
    Ok(all)
}

/// Unpairs the account `GATEWAY:ID`, or all of a person's, and withdraws their code. Gives how many went.
pub fn remove(db: &Db, who: &str) -> Result<usize> {
    db.write_synced(|transaction| {
        codes::remove_for(transaction, who)?;
        let people = accounts::remove(transaction, who)?;
        for person in &people {
            codes::remove_for(transaction, person)?;
        }
        Ok(people.len())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_code_is_found_as_people_send_it_but_not_in_a_known_persons_prose() {
        for text in ["abcd-2345", "/pair ABCD2345", "/start@bot ABCD-2345", "Subject: hi\n\n码是`ABCD-2345`。"] {
            assert_eq!(code_from_stranger(text).map(|code| digest(&code)), Some(digest("ABCD-2345")), "{text}");
        }
        assert_eq!([code_from_stranger("/start"), code_from_stranger("hello")], [None, None]);
        assert_eq!(code_in_command("LAST-YEAR"), None);
    }
}
