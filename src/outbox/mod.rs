//! Messages waiting to be delivered, and the gateways, chats and accounts that they can go to.
//!
//! Each message is stored first, and retried without redoing the work that made it. This module knows nothing of
//! live sessions or of incoming messages: those belong to `chat`.

mod chat;
mod delivery;
mod directory;
mod gateway;
mod markers;
mod media;
mod message;
mod store;
mod target;
mod values;
mod webhook;

use anyhow::Result;
use habitus_config::Config;
use habitus_store::Db;

pub use self::delivery::{DeliveryStatus, deliver_due, run, wait_for_delivery};
pub use self::gateway::{ConnectionState, GatewayInputs, OpenGateway, OpenGateways};
pub use self::markers::{failure_in, is_silent};
pub use self::media::{Attachment, split_media, without_media};
pub use self::message::{Delivery, Framing, OutboxId, Outgoing, SentMessage};
pub use self::store::chats::{Chat, chat_of, owners_chats};
pub use self::store::messages::{
    cancel, cancel_from, count_from_turn, deliveries_of_run, enqueue, faults, fingerprint, is_waiting_for,
    remove_old_replies, retry_gateway, set_framing, set_origin, unread_count,
};
pub use self::store::{accounts, chats};
pub use self::target::Target;
pub use self::values::{GatewayValues, local_fault};

/// A chat that opens after a long time is shown only this many of the messages that waited for it.
const MOST_LOCAL_SHOWN: usize = 10;

/// The `local` messages that this person has not seen, one line each. They then count as delivered.
pub fn take_local(config: &Config, db: &Db, person: &str) -> Result<Vec<String>> {
    let unread = store::messages::take_local(db, person)?;
    let older = unread.len().saturating_sub(MOST_LOCAL_SHOWN);
    let mut lines = Vec::new();
    if older > 0 {
        lines.push(format!("{older} older job results are in `habitus job history`."));
    }
    for message in &unread[older..] {
        lines.push(format!("{}, {}: {}", message.sender, config.local_time(message.created), message.text));
    }
    Ok(lines)
}
