//! The long-running service: its socket, reloading, status and backups.

pub mod backup;
pub mod client;
pub mod install;
mod service;
mod socket;
pub mod status;
mod watch;
mod wire;

pub use service::{Daemon, Ending, raise_open_file_limit};
