//! Pairing codes: whoever sends one to the bot becomes the person that it was made for.

use anyhow::{Result, ensure};
use habitus_config::clock;
use habitus_store::Db;
use jiff::{SignedDuration, Timestamp};
use rusqlite::{Connection, OptionalExtension, params};
use serde::Serialize;
use sha2::{Digest, Sha256};

use super::commands;

/// Without the letters and digits that are taken for each other.
const ALPHABET: &[u8; 32] = b"ABCDEFGHJKLMNPQRSTUVWXYZ23456789";
const HALF: usize = 4;
const MOST_CODES: u32 = 100;
const HOUR_MS: i64 = 3_600_000;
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
        // A person has one code at a time, so nobody can use up the limit with their own.
        let sql = "DELETE FROM pairing_codes WHERE expires <= ? OR person = ?";
        transaction.execute(sql, params![clock::now_ms(), person])?;
        let waiting: u32 = transaction.query_row("SELECT count(*) FROM pairing_codes", [], |row| row.get(0))?;
        ensure!(waiting < MOST_CODES, "{MOST_CODES} codes are waiting; let them expire, or run `habitus pair cancel`");
        let values = params![digest(&code), person, expires.as_millisecond()];
        Ok(transaction.execute("INSERT INTO pairing_codes VALUES (?, ?, ?)", values).map(drop)?)
    })?;
    Ok(Invitation { code, person: person.map(str::to_owned), expires })
}

/// Gives how many codes were still good.
pub fn cancel_all(db: &Db) -> Result<usize> {
    let sql = "DELETE FROM pairing_codes WHERE expires > ?";
    db.write_synced(|transaction| Ok(transaction.execute(sql, [clock::now_ms()])?))
}

pub(super) fn withdraw(db: &Db, code: &str) -> Result<()> {
    let sql = "DELETE FROM pairing_codes WHERE digest = ?";
    db.write(|transaction| Ok(transaction.execute(sql, [digest(code)]).map(drop)?))
}

fn digest(code: &str) -> Vec<u8> {
    let letters: String = code.chars().filter(char::is_ascii_alphanumeric).collect();
    Sha256::digest(letters.to_uppercase()).to_vec()
}

/// What follows `/pair` or Telegram's `/start`. A stranger needs no command before it.
pub(super) fn code_in(text: &str, is_stranger: bool) -> Option<String> {
    if let Some(("pair" | "start", rest)) = commands::split(text).as_ref().map(|(name, rest)| (name.as_str(), *rest)) {
        return (!rest.is_empty()).then(|| rest.to_owned());
    }
    let is_half = |half: &str| half.len() == HALF && half.bytes().all(|letter| ALPHABET.contains(&letter));
    let is_code = |word: &&str| word.to_uppercase().split_once('-').is_some_and(|(a, b)| is_half(a) && is_half(b));
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '-').filter(|word| !word.is_empty());
    is_stranger.then(|| words.take(WORDS_SEARCHED).find(is_code)).flatten().map(str::to_owned)
}

pub(super) fn is_locked_out(db: &Db, gateway: &str, sender: &str) -> Result<bool> {
    db.read(|connection| has_no_tries_left(connection, gateway, sender))
}

fn has_no_tries_left(connection: &Connection, gateway: &str, sender: &str) -> Result<bool> {
    let sql = "SELECT total(sender = ?) >= ? OR count(*) >= ? FROM wrong_codes WHERE gateway = ? AND at > ?";
    let values = params![sender, TRIES_OF_ONE_SENDER, TRIES_ON_ONE_GATEWAY, gateway, clock::now_ms() - HOUR_MS];
    Ok(connection.query_row(sql, values, |row| row.get(0))?)
}

pub(super) fn redeem(db: &Db, gateway: &str, sender: &str, name: &str, code: &str) -> Result<Redeemed> {
    db.write_synced(|transaction| {
        if has_no_tries_left(transaction, gateway, sender)? {
            return Ok(Redeemed::LockedOut);
        }
        let sql = "DELETE FROM pairing_codes WHERE digest = ? AND expires > ? RETURNING person";
        let now = clock::now_ms();
        let invited: Option<Option<String>> =
            transaction.query_row(sql, params![digest(code), now], |row| row.get(0)).optional()?;
        let Some(person) = invited else {
            transaction.execute("DELETE FROM wrong_codes WHERE at <= ?", [now - HOUR_MS])?;
            transaction.execute("INSERT INTO wrong_codes VALUES (?, ?, ?)", params![gateway, sender, now])?;
            return Ok(if has_no_tries_left(transaction, gateway, sender)? {
                Redeemed::LockedOut
            } else {
                Redeemed::Wrong
            });
        };
        admit(transaction, gateway, sender, name, person.as_deref()).map(Redeemed::As)
    })
}

fn admit(connection: &Connection, gateway: &str, sender: &str, name: &str, person: Option<&str>) -> Result<String> {
    let person = person.map_or_else(|| format!("{gateway}:{sender}"), str::to_owned);
    let values = params![gateway, sender, person, name, clock::now_ms()];
    connection.execute("INSERT OR REPLACE INTO paired_accounts VALUES (?, ?, ?, ?, ?)", values)?;
    connection.execute("DELETE FROM strangers WHERE gateway = ? AND sender = ?", [gateway, sender])?;
    tracing::info!(gateway, person, "paired an account");
    Ok(person)
}

/// Lets an account in without a code, and gives its person.
pub fn approve(db: &Db, gateway: &str, sender: &str, person: Option<&str>) -> Result<String> {
    let known = accounts(db)?.into_iter().find(|account| account.gateway == gateway && account.id == sender);
    let name = known.map(|account| account.name).unwrap_or_default();
    db.write_synced(|transaction| admit(transaction, gateway, sender, &name, person))
}

/// Those who are paired, then the strangers who wrote lately.
pub fn accounts(db: &Db) -> Result<Vec<Account>> {
    db.read(|connection| {
        let mut query = connection.prepare(
            "SELECT * FROM (SELECT gateway, sender, name, person, since FROM paired_accounts
                 UNION ALL SELECT gateway, sender, name, NULL, seen FROM strangers)
             ORDER BY person IS NULL, since DESC",
        )?;
        let accounts = query.query_map([], |row| {
            let (gateway, id, name, person, at) = row.try_into()?;
            Ok(Account { gateway, id, name, person, at: clock::from_ms(at) })
        })?;
        Ok(accounts.collect::<Result<_, _>>()?)
    })
}

/// Unpairs the account `GATEWAY:ID`, or all of a person's, and withdraws their code. Gives how many went.
pub fn remove(db: &Db, who: &str) -> Result<usize> {
    db.write_synced(|transaction| {
        let theirs = "FROM paired_accounts WHERE gateway || ':' || sender = ?1 OR person = ?1";
        let sql = format!("DELETE FROM pairing_codes WHERE person = ?1 OR person IN (SELECT person {theirs})");
        transaction.execute(&sql, [who])?;
        Ok(transaction.execute(&format!("DELETE {theirs}"), [who])?)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_code_is_found_as_people_send_it_but_not_in_a_known_persons_prose() {
        for text in ["abcd-2345", "/pair ABCD2345", "/start@bot ABCD-2345", "Subject: hi\n\n码是`ABCD-2345`。"] {
            assert_eq!(code_in(text, true).map(|code| digest(&code)), Some(digest("ABCD-2345")), "{text}");
        }
        assert_eq!([code_in("/start", true), code_in("hello", true), code_in("LAST-YEAR", false)], [None, None, None]);
    }
}
