//! The table `corrected_turns`: work that the owner's next message corrected.

use anyhow::Result;
use habitus_memory::journal::TurnId;
use habitus_store::Db;

pub fn insert(db: &Db, turn: TurnId) -> Result<()> {
    db.write(|transaction| Ok(transaction.execute("INSERT OR IGNORE INTO corrected_turns VALUES (?)", [turn])?))?;
    Ok(())
}

pub fn contains(db: &Db, turn: TurnId) -> Result<bool> {
    let sql = "SELECT 1 FROM corrected_turns WHERE turn = ?";
    db.read(|connection| Ok(connection.prepare_cached(sql)?.exists([turn])?))
}
