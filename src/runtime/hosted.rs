//! The record of which sessions the daemon has open, from which it picks them up after a crash.

use anyhow::{Result, ensure};
use habitus_memory::journal::{LineageId, Session};
use habitus_store::Db;
use rusqlite::params;

use crate::home::OpenHome;
use crate::protocol::{Command, Input, SessionOptions, Which};

/// A turn that is in progress at this many crashes in a row may well be their cause.
const MOST_RESTARTS: u32 = 25;

pub fn is_hosted(home: &OpenHome, session: &Session) -> Result<bool> {
    let sql = "SELECT 1 FROM hosted_sessions WHERE root = ?";
    Ok(home.daemon_is_up() && home.db.read(|connection| Ok(connection.prepare(sql)?.exists([session.lineage])?))?)
}

pub fn register(db: &Db, session: &Session, options: &SessionOptions) -> Result<()> {
    // An editor's servers come with their keys.
    let which = Which::Id(session.id.clone());
    let mcp_servers = Default::default();
    let options = serde_json::to_string(&SessionOptions { which, mcp_servers, ..options.clone() })?;
    let sql = "INSERT INTO hosted_sessions (root, options) VALUES (?1, ?2) ON CONFLICT DO UPDATE SET options = ?2";
    db.write(|transaction| Ok(transaction.prepare_cached(sql)?.execute(params![session.lineage, options]).map(drop)?))
}

/// A turn has ended, so whatever crashed before was not this session's doing.
pub fn note_progress(db: &Db, lineage: LineageId) -> Result<()> {
    let sql = "UPDATE hosted_sessions SET restarts = 0 WHERE root = ? AND restarts > 0";
    db.write(|transaction| Ok(transaction.prepare_cached(sql)?.execute([lineage]).map(drop)?))
}

/// Keeps the record if a message still waits.
pub fn release(db: &Db, lineage: LineageId) -> Result<()> {
    let sql = "DELETE FROM hosted_sessions WHERE root = ?1 AND NOT EXISTS (SELECT 1 FROM inbox WHERE root = ?1)";
    db.write(|transaction| Ok(transaction.prepare_cached(sql)?.execute([lineage]).map(drop)?))
}

/// The sessions that the last daemon left open.
pub fn left_open(db: &Db) -> Result<Vec<LineageId>> {
    db.write(|transaction| {
        let mut count = transaction.prepare("UPDATE hosted_sessions SET restarts = restarts + 1 RETURNING root")?;
        Ok(count.query_map([], |row| row.get(0))?.collect::<Result<_, _>>()?)
    })
}

/// How to reopen a session, and what is left to do in it.
pub fn unfinished(home: &OpenHome, lineage: LineageId) -> Result<(SessionOptions, Vec<Command>)> {
    let sql = "SELECT options, restarts FROM hosted_sessions WHERE root = ?";
    let (options, restarts): (String, u32) =
        home.db.read(|connection| Ok(connection.query_row(sql, [lineage], |row| row.try_into())?))?;
    let session = home.journal.newest_in_lineage(lineage)?;
    let was_cut = home.journal.last_turn(&session)?.is_some_and(|turn| turn.ended.is_none());
    ensure!(
        !was_cut || restarts <= MOST_RESTARTS,
        "its turn was cut off {MOST_RESTARTS} times; finish it with `habitus resume {}`",
        session.id
    );
    let mut work = Vec::from_iter(was_cut.then_some(Command::Resume));
    for (receipt, input) in home.journal.waiting(lineage)? {
        work.push(Command::Queue(Input { receipt: Some(receipt), ..serde_json::from_str(&input)? }));
    }
    Ok((serde_json::from_str(&options)?, work))
}
