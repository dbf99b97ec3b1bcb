//! The table `missing_programs`: programs that a shell could not find.

use anyhow::Result;
use habitus_config::clock;
use habitus_store::Db;
use rusqlite::params;

/// Only the `most_kept` that were last seen missing stay.
pub fn insert(db: &Db, program: &str, most_kept: u32) -> Result<()> {
    let drop_oldest = "DELETE FROM missing_programs WHERE name NOT IN
                       (SELECT name FROM missing_programs ORDER BY seen DESC LIMIT ?)";
    db.write(|transaction| {
        let values = params![program, clock::now_ms()];
        transaction.execute("INSERT OR REPLACE INTO missing_programs VALUES (?, ?)", values)?;
        transaction.execute(drop_oldest, [most_kept])?;
        Ok(())
    })
}

pub fn all(db: &Db) -> Result<Vec<String>> {
    db.read(|connection| {
        let mut query = connection.prepare_cached("SELECT name FROM missing_programs")?;
        Ok(query.query_map([], |row| row.get(0))?.collect::<Result<_, _>>()?)
    })
}

pub fn delete(db: &Db, program: &str) -> Result<()> {
    db.write(|transaction| Ok(transaction.execute("DELETE FROM missing_programs WHERE name = ?", [program])?))?;
    Ok(())
}
