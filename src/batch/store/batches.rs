//! The table `batches`.

use std::path::Path;

use anyhow::Result;
use habitus_config::clock;
use habitus_store::Db;
use rusqlite::{Params, Row, Transaction, params};

use crate::batch::Batch;

/// Newest first.
fn select(db: &Db, condition: &str, values: impl Params) -> Result<Vec<Batch>> {
    let from_row = |row: &Row| {
        let folder: String = row.get("path")?;
        let created = clock::from_ms(row.get("created")?);
        Ok(Batch { db: db.clone(), id: row.get("id")?, folder: folder.into(), created })
    };
    let sql = format!("SELECT id, path, created FROM batches WHERE {condition} ORDER BY created DESC");
    db.read(|connection| Ok(connection.prepare(&sql)?.query_map(values, from_row)?.collect::<Result<_, _>>()?))
}

pub fn all(db: &Db) -> Result<Vec<Batch>> {
    select(db, "TRUE", [])
}

pub fn by_id(db: &Db, id: &str) -> Result<Option<Batch>> {
    Ok(select(db, "id = ?", [id])?.pop())
}

pub fn by_id_or_folder(db: &Db, id: &str, folder: &Path) -> Result<Option<Batch>> {
    Ok(select(db, "id = ? OR path = ?", params![id, folder.to_string_lossy()])?.pop())
}

/// It replaces any batch that once had this folder.
pub fn insert(db: &Db, id: &str, folder: &Path) -> Result<()> {
    let path = folder.to_string_lossy();
    db.write_synced(|transaction| {
        delete_where(transaction, "path = ?", [&path])?;
        let sql = "INSERT INTO batches (id, path, created) VALUES (?, ?, ?)";
        transaction.execute(sql, params![id, path, clock::now_ms()])?;
        Ok(())
    })
}

/// It replaces any batch that once had this folder.
pub fn set_folder(db: &Db, id: &str, folder: &Path) -> Result<()> {
    let path = folder.to_string_lossy();
    db.write(|transaction| {
        delete_where(transaction, "path = ?", [&path])?;
        transaction.execute("UPDATE batches SET path = ? WHERE id = ?", params![path, id])?;
        Ok(())
    })
}

pub fn delete(db: &Db, id: &str) -> Result<()> {
    db.write_synced(|transaction| delete_where(transaction, "id = ?", [id]))?;
    Ok(())
}

/// Gives whether it was deleted.
pub fn delete_if_empty(db: &Db, id: &str) -> Result<bool> {
    let is_empty = "id = ?1 AND NOT EXISTS (SELECT 1 FROM batch_tasks WHERE batch = ?1)";
    db.write(|transaction| delete_where(transaction, is_empty, [id]))
}

/// Gives whether any was deleted. Its runs and trajectories go with it.
fn delete_where(transaction: &Transaction, condition: &str, values: impl Params) -> Result<bool> {
    let deleted = transaction.execute(&format!("DELETE FROM batches WHERE {condition}"), values)? > 0;
    if deleted {
        transaction.execute("DELETE FROM batch_tools WHERE hash NOT IN (SELECT tools FROM batch_trajectories)", [])?;
    }
    Ok(deleted)
}
