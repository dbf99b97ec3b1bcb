//! Assembles agents and hosts live sessions, in a command's own process or in the long-running daemon.

pub mod backup;
pub mod client;
mod driver;
mod footprint;
pub mod gateways;
mod host;
mod hosted;
mod hub;
pub mod install;
mod live;
mod room;
mod service;
mod short_profile;
mod slash;
mod socket;
pub mod status;
mod watch;
mod wire;

pub use driver::QueueFull;
pub use host::Host;
pub use hosted::is_hosted;
pub use hub::{Attachment, Joining};
pub use service::{Daemon, Ending, raise_open_file_limit};

pub use crate::protocol::{SessionHandle, SessionOptions, Which};
