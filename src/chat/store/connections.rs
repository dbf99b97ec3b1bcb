//! The table `gateway_connections`: the gateways that the running daemon is connected to.

use anyhow::Result;
use habitus_config::clock;
use habitus_store::Db;
use jiff::Timestamp;
use rusqlite::{OptionalExtension, params};

pub fn connected_since(db: &Db, gateway: &str) -> Result<Option<Timestamp>> {
    let sql = "SELECT since FROM gateway_connections WHERE gateway = ?";
    let since = db.read(|connection| Ok(connection.query_row(sql, [gateway], |row| row.get(0)).optional()?))?;
    Ok(since.map(clock::from_ms))
}

pub fn insert(db: &Db, gateway: &str) -> Result<()> {
    let sql = "INSERT OR REPLACE INTO gateway_connections VALUES (?, ?)";
    db.write(|transaction| Ok(transaction.execute(sql, params![gateway, clock::now_ms()]).map(drop)?))
}

pub fn remove(db: &Db, gateway: &str) -> Result<()> {
    let sql = "DELETE FROM gateway_connections WHERE gateway = ?";
    db.write(|transaction| Ok(transaction.execute(sql, [gateway]).map(drop)?))
}

pub fn clear(db: &Db) -> Result<()> {
    db.write(|transaction| Ok(transaction.execute("DELETE FROM gateway_connections", []).map(drop)?))
}
