//! Picking up the sessions that the last daemon left unfinished.

use anyhow::{Result, ensure};
use habitus_memory::Journal;
use habitus_memory::journal::{LineageId, Session};
use habitus_store::Db;

pub use super::store::count_restart;
use super::{Joining, SessionServer, store};
use crate::faults;
use crate::home::OpenHome;
use crate::protocol::{Command, Input};

/// A turn that is in progress at this many crashes in a row may well be their cause.
const MOST_RESTARTS: u32 = 25;

/// Whether a running daemon has the session open.
pub fn is_hosted(home: &OpenHome, session: &Session) -> Result<bool> {
    Ok(home.daemon_is_up() && store::contains(&home.db, session.lineage)?)
}

/// The commands that finish a turn that was cut off, and then take the messages that wait.
pub fn unfinished_work(db: &Db, journal: &Journal, lineage: LineageId) -> Result<Vec<Command>> {
    let session = journal.newest_in_lineage(lineage)?;
    let mut work = Vec::new();
    if journal.last_turn(&session)?.is_some_and(|turn| turn.ended.is_none()) {
        ensure!(
            store::get(db, lineage)?.restarts <= MOST_RESTARTS,
            "its turn was cut off {MOST_RESTARTS} times; finish it with `habitus resume {}`",
            session.id
        );
        work.push(Command::Resume);
    }
    for (receipt, input) in journal.waiting(lineage)? {
        work.push(Command::Queue(Input { receipt: Some(receipt), ..serde_json::from_str(&input)? }));
    }
    Ok(work)
}

/// Sets a session to work again, with nobody listening. If it cannot be, that shows in `status`.
pub fn pick_up(server: &SessionServer, lineage: LineageId) {
    let home = server.home();
    let id = home.journal.first_in_lineage(lineage).map_or_else(|_| lineage.to_string(), |session| session.id);
    faults::track(&home, &format!("session {id}"), reopen(server, lineage));
}

fn reopen(server: &SessionServer, lineage: LineageId) -> Result<()> {
    let home = server.home();
    let work = unfinished_work(&home.db, &home.journal, lineage)?;
    if work.is_empty() {
        return store::release(&home.db, lineage);
    }
    let attachment = server.attach(store::get(&home.db, lineage)?.options, Joining::Never)?;
    for command in work {
        attachment.subscription.send(command);
    }
    Ok(())
}
