//! The outbox's tables.

pub mod accounts;
pub mod chats;
pub mod messages;
pub mod values;
