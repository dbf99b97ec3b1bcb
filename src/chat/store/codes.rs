//! The tables `pairing_codes` and `wrong_codes`. A code is known only by its digest.

use anyhow::Result;
use habitus_config::clock;
use jiff::Timestamp;
use rusqlite::{Connection, OptionalExtension, params};

const HOUR_MS: i64 = 3_600_000;

/// Whom a code was made for.
pub struct Invitee {
    /// `None` for a new guest.
    pub person: Option<String>,
}

/// In the last hour.
pub struct WrongCodes {
    pub from_sender: u32,
    pub on_gateway: u32,
}

pub fn insert(connection: &Connection, digest: &[u8], person: Option<&str>, expires: Timestamp) -> Result<()> {
    let values = params![digest, person, expires.as_millisecond()];
    connection.execute("INSERT INTO pairing_codes VALUES (?, ?, ?)", values)?;
    Ok(())
}

pub fn count(connection: &Connection) -> Result<u32> {
    Ok(connection.query_row("SELECT count(*) FROM pairing_codes", [], |row| row.get(0))?)
}

/// Uses a code up. `None` if there is no such code, or it has expired.
pub fn take(connection: &Connection, digest: &[u8]) -> Result<Option<Invitee>> {
    let sql = "DELETE FROM pairing_codes WHERE digest = ? AND expires > ? RETURNING person";
    let taken = connection.query_row(sql, params![digest, clock::now_ms()], |row| Ok(Invitee { person: row.get(0)? }));
    Ok(taken.optional()?)
}

pub fn remove_expired(connection: &Connection) -> Result<()> {
    connection.execute("DELETE FROM pairing_codes WHERE expires <= ?", [clock::now_ms()])?;
    Ok(())
}

/// Gives how many went.
pub fn remove_unexpired(connection: &Connection) -> Result<usize> {
    Ok(connection.execute("DELETE FROM pairing_codes WHERE expires > ?", [clock::now_ms()])?)
}

pub fn remove_for(connection: &Connection, person: &str) -> Result<()> {
    connection.execute("DELETE FROM pairing_codes WHERE person = ?", [person])?;
    Ok(())
}

pub fn note_wrong(connection: &Connection, gateway: &str, sender: &str) -> Result<()> {
    let now = clock::now_ms();
    connection.execute("DELETE FROM wrong_codes WHERE at <= ?", [now - HOUR_MS])?;
    connection.execute("INSERT INTO wrong_codes VALUES (?, ?, ?)", params![gateway, sender, now])?;
    Ok(())
}

pub fn count_wrong(connection: &Connection, gateway: &str, sender: &str) -> Result<WrongCodes> {
    let sql = "SELECT count(*) FILTER (WHERE sender = ?), count(*) FROM wrong_codes WHERE gateway = ? AND at > ?";
    let values = params![sender, gateway, clock::now_ms() - HOUR_MS];
    Ok(connection.query_row(sql, values, |row| Ok(WrongCodes { from_sender: row.get(0)?, on_gateway: row.get(1)? }))?)
}
