//! The `file_edits` table: one row for each change that a file tool made.

use anyhow::Result;
use habitus_memory::erase::Scrubber;
use habitus_memory::journal::TurnId;
use habitus_store::Db;
use rusqlite::{Transaction, params};

/// For the copies of all sessions. The oldest go first.
const ROOM_BYTES: i64 = 64 << 20;

/// The columns are explained in `store/migrations/1_sandbox.sql`.
pub struct Edit {
    pub machine: String,
    pub path: String,
    pub new_folders: u32,
    pub before_hash: Option<Vec<u8>>,
    pub after_hash: Option<Vec<u8>>,
    pub mode: Option<u32>,
    pub encoding: Option<String>,
    pub before: Option<Vec<u8>>,
}

pub fn add(db: &Db, turn: TurnId, edit: &Edit) -> Result<()> {
    let Edit { machine, path, new_folders, before_hash, after_hash, mode, encoding, before } = edit;
    db.write(|db| {
        db.execute(
            "INSERT INTO file_edits (turn, machine, path, new_folders, before_hash, after_hash, mode, encoding, before)
             VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
            params![turn, machine, path, new_folders, before_hash, after_hash, mode, encoding, before],
        )?;
        db.execute(
            "UPDATE file_edits SET before = x'' WHERE id IN (SELECT id FROM (
                 SELECT id, sum(length(before)) OVER (ORDER BY id DESC) AS kept FROM file_edits WHERE length(before) > 0
             ) WHERE kept > ?)",
            [ROOM_BYTES],
        )?;
        Ok(())
    })
}

/// Newest first.
pub fn edits_of(db: &Db, turn: TurnId) -> Result<Vec<Edit>> {
    db.read(|db| {
        let mut statement = db.prepare(
            "SELECT machine, path, new_folders, before_hash, after_hash, mode, encoding, before
             FROM file_edits WHERE turn = ? ORDER BY id DESC",
        )?;
        let edits = statement.query_map([turn], |row| {
            let (machine, path, new_folders, before_hash, after_hash, mode, encoding, before) = row.try_into()?;
            Ok(Edit { machine, path, new_folders, before_hash, after_hash, mode, encoding, before })
        })?;
        Ok(edits.collect::<rusqlite::Result<_>>()?)
    })
}

pub fn remove_edits_of(db: &Db, turn: TurnId) -> Result<()> {
    db.write(|db| {
        db.execute("DELETE FROM file_edits WHERE turn = ?", [turn])?;
        Ok(())
    })
}

/// Empties the copies that hold the text, since a scrubbed one would be restored as the file. Gives their number.
pub fn forget_file_copies(transaction: &Transaction, scrubber: &Scrubber) -> Result<usize> {
    let mut query = transaction.prepare("SELECT id, before FROM file_edits WHERE length(before) > 0")?;
    let mut rows = query.query([])?;
    let mut holding: Vec<i64> = Vec::new();
    while let Some(row) = rows.next()? {
        if scrubber.finds(&String::from_utf8_lossy(row.get_ref(1)?.as_bytes()?)) {
            holding.push(row.get(0)?);
        }
    }
    for id in &holding {
        transaction.execute("UPDATE file_edits SET before = x'' WHERE id = ?", [id])?;
    }
    Ok(holding.len())
}
