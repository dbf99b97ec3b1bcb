//! Messages to `local`, which wait until their person has a terminal chat open.

use std::sync::{Mutex, PoisonError};

use anyhow::Result;
use habitus_config::Config;
use habitus_store::{Db, blocking};

use super::store::messages;

/// A chat that opens after a long time is shown only this many of the messages that waited for it.
const MOST_SHOWN: usize = 10;

/// Held from taking messages to showing them. Otherwise a chat that opens could find none waiting, and be closed again
/// before those that were just taken for it arrive.
static SHOWING: Mutex<()> = Mutex::new(());

/// Shows each message that this person has not seen, as one line. They then count as delivered.
pub fn show_local(config: &Config, db: &Db, person: &str, show: impl Fn(String)) -> Result<()> {
    let _showing = blocking(|| SHOWING.lock().unwrap_or_else(PoisonError::into_inner));
    let unread = messages::take_local(db, person)?;
    let older = unread.len().saturating_sub(MOST_SHOWN);
    if older > 0 {
        show(format!("{older} older job results are in `habitus job history`."));
    }
    for message in &unread[older..] {
        show(format!("{}, {}: {}", message.sender, config.local_time(message.created), message.text));
    }
    Ok(())
}
