//! `imports`: what has been brought over from each folder. `hermes` reads the other program's database.

pub(super) mod hermes;

use anyhow::Result;
use habitus_store::Db;
use rusqlite::OptionalExtension;

use super::Kind;

/// One thing that was brought over.
pub struct Record<'a> {
    /// Its name or id there.
    pub key: &'a str,
    /// For a job, its name here. For a session, the id of the last message that was read. Otherwise empty.
    pub became: &'a str,
}

pub fn has_any(db: &Db, source: &str) -> Result<bool> {
    db.read(|connection| Ok(connection.prepare("SELECT 1 FROM imports WHERE source = ?")?.exists([source])?))
}

/// `None` if it was never brought over.
pub fn became(db: &Db, source: &str, kind: Kind, key: &str) -> Result<Option<String>> {
    db.read(|connection| {
        let mut query =
            connection.prepare_cached("SELECT became FROM imports WHERE source = ? AND kind = ? AND key = ?")?;
        Ok(query.query_row([source, kind.name(), key], |row| row.get(0)).optional()?)
    })
}

pub fn insert(db: &Db, source: &str, kind: Kind, records: &[Record]) -> Result<()> {
    db.write(|transaction| {
        let mut insert = transaction.prepare_cached("INSERT OR REPLACE INTO imports VALUES (?, ?, ?, ?)")?;
        for record in records {
            insert.execute([source, kind.name(), record.key, record.became])?;
        }
        Ok(())
    })
}
