//! The table `gateway_values`.

use anyhow::Result;
use habitus_store::Db;
use rusqlite::{OptionalExtension, params};

pub fn get(db: &Db, gateway: &str, key: &str) -> Result<Option<String>> {
    let sql = "SELECT CAST(value AS TEXT) FROM gateway_values WHERE gateway = ? AND key = ?";
    db.read(|connection| Ok(connection.prepare_cached(sql)?.query_row([gateway, key], |row| row.get(0)).optional()?))
}

/// An empty value removes the key.
pub fn set(db: &Db, gateway: &str, key: &str, value: &str) -> Result<()> {
    db.write(|transaction| {
        let mut delete = transaction.prepare_cached("DELETE FROM gateway_values WHERE gateway = ? AND key = ?")?;
        delete.execute([gateway, key])?;
        if !value.is_empty() {
            let mut insert = transaction.prepare_cached("INSERT INTO gateway_values VALUES (?, ?, ?)")?;
            insert.execute(params![gateway, key, value.as_bytes()])?;
        }
        Ok(())
    })
}
