//! Messages from platforms, on the disk from before they are acknowledged until they have been handled.

use anyhow::Result;
use habitus_config::Secrets;
use habitus_gateways::{Address, Content, Incoming};
use habitus_store::Db;

use super::store;
pub use super::store::inbox::{InboxId, discard, insert_as_handled, load, mark_handled, unhandled};
use crate::outbox::{Chat, chats};

/// A message, a button's press or a thumb, from a person who may talk.
#[derive(Clone)]
pub struct InboxMessage {
    pub id: InboxId,
    pub incoming: Incoming,
    /// Who sent it.
    pub person: String,
}

impl InboxMessage {
    /// What they typed, or what the button that they pressed stands for.
    pub fn text(&self) -> &str {
        match &self.incoming.content {
            Content::Message(message) => message.text.trim(),
            Content::Press { data, .. } => data,
            _ => "",
        }
    }

    /// The id that an answer replies to. A press or a thumb is not a message.
    pub fn reply_id(&self) -> Option<String> {
        matches!(self.incoming.content, Content::Message(_) | Content::Unreadable(_)).then(|| self.incoming.id.clone())
    }

    pub fn chat(&self, gateway: &str) -> Chat {
        let Address { chat, thread } = self.incoming.at.clone();
        let person = if self.incoming.group { chats::group_person(gateway, &chat) } else { self.person.clone() };
        let thread = thread.filter(|thread| !thread.is_empty());
        Chat { gateway: gateway.to_owned(), at: Address { chat, thread }, person }
    }
}

/// Stores it with its secrets masked. `None` for a duplicate.
pub fn store(db: &Db, secrets: &Secrets, gateway: &str, incoming: &Incoming) -> Result<Option<InboxId>> {
    let mut masked = incoming.clone();
    if let Content::Message(message) = &mut masked.content {
        for text in message.quoted.iter_mut().chain([&mut message.text]) {
            *text = secrets.mask(text).into_owned();
        }
    }
    store::inbox::insert(db, gateway, &masked)
}
