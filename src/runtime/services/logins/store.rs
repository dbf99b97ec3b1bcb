//! The table `logins`, which holds links too.

use anyhow::Result;
use habitus_config::clock;
use habitus_store::Db;
use jiff::SignedDuration;
use rusqlite::{Transaction, params};

pub fn is_valid(db: &Db, digest: &[u8]) -> Result<bool> {
    let sql = "SELECT 1 FROM logins WHERE digest = ? AND expires > ?";
    db.read(|connection| Ok(connection.prepare_cached(sql)?.exists(params![digest, clock::now_ms()])?))
}

/// Also clears out those that have expired.
pub fn insert(transaction: &Transaction, digest: &[u8], lifetime: SignedDuration) -> Result<()> {
    let now = clock::now_ms();
    transaction.execute("DELETE FROM logins WHERE expires <= ?", [now])?;
    transaction.execute("INSERT INTO logins VALUES (?, ?)", params![digest, now + lifetime.as_secs() * 1000])?;
    Ok(())
}

/// False if there was none, or it had expired.
pub fn delete_valid(transaction: &Transaction, digest: &[u8]) -> Result<bool> {
    let sql = "DELETE FROM logins WHERE digest = ? AND expires > ?";
    Ok(transaction.execute(sql, params![digest, clock::now_ms()])? == 1)
}

pub fn delete_all(transaction: &Transaction) -> Result<usize> {
    Ok(transaction.execute("DELETE FROM logins", [])?)
}
