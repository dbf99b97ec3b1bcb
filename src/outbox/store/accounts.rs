//! The table `paired_accounts`: accounts on chat platforms that have been let in, and whose they are.

use anyhow::Result;
use habitus_config::clock;
use habitus_store::Db;
use jiff::Timestamp;
use rusqlite::{Connection, OptionalExtension, params};

pub struct PairedAccount {
    pub gateway: String,
    /// The platform's id for it.
    pub sender: String,
    pub person: String,
    /// What they call themselves.
    pub name: String,
    pub since: Timestamp,
}

pub fn person_of(db: &Db, gateway: &str, sender: &str) -> Result<Option<String>> {
    let sql = "SELECT person FROM paired_accounts WHERE gateway = ? AND sender = ?";
    db.read(|connection| {
        Ok(connection.prepare_cached(sql)?.query_row([gateway, sender], |row| row.get(0)).optional()?)
    })
}

/// The one paired last comes first.
pub fn all(db: &Db) -> Result<Vec<PairedAccount>> {
    db.read(|connection| {
        let sql = "SELECT gateway, sender, person, name, since FROM paired_accounts ORDER BY since DESC";
        let mut query = connection.prepare_cached(sql)?;
        let accounts = query.query_map([], |row| {
            Ok(PairedAccount {
                gateway: row.get(0)?,
                sender: row.get(1)?,
                person: row.get(2)?,
                name: row.get(3)?,
                since: clock::from_ms(row.get(4)?),
            })
        })?;
        Ok(accounts.collect::<Result<_, _>>()?)
    })
}

pub fn insert(connection: &Connection, account: &PairedAccount) -> Result<()> {
    let PairedAccount { gateway, sender, person, name, since } = account;
    let values = params![gateway, sender, person, name, since.as_millisecond()];
    connection.execute("INSERT OR REPLACE INTO paired_accounts VALUES (?, ?, ?, ?, ?)", values)?;
    Ok(())
}

/// Removes the account `GATEWAY:ID`, or all of a person's. Gives the person of each that went.
pub fn remove(connection: &Connection, who: &str) -> Result<Vec<String>> {
    let sql = "DELETE FROM paired_accounts WHERE gateway || ':' || sender = ?1 OR person = ?1 RETURNING person";
    Ok(connection.prepare(sql)?.query_map([who], |row| row.get(0))?.collect::<Result<_, _>>()?)
}
