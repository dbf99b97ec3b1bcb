//! Both ends of `--remote`: a WebSocket on the daemon's HTTP address, which carries one session, query or command.
//!
//! A front end works through a [`Place`], and so need not know which machine its sessions run on.

mod client;
mod place;
mod query;
mod serve;
mod wire;

pub use client::Remote;
pub use place::Place;
pub use query::{Declined, HistoryItem, Recap};
pub use serve::accept;

/// Stands in for `--remote`.
pub const ADDRESS_VARIABLE: &str = "HABITUS_REMOTE";
/// Set for a command that the daemon runs for another machine. Its arguments still hold that machine's `--remote`.
pub const ARRIVED_VARIABLE: &str = "HABITUS_FOR_REMOTE";
