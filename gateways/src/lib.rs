//! Chat platforms behind one trait. An adapter only translates; it knows nothing of sessions or of the
//! database, and leaves storing, retrying and deciding who may talk to the daemon.
//!
//! Internal to Habitus: nothing here is a stable API.
#![doc(hidden)]

mod context;
mod contract;
mod fault;
pub mod format;
mod platforms;
pub mod transport;

pub use context::{Context, Post};
pub use contract::*;
pub use fault::{Fault, Outcome};
pub use platforms::{Field, PLATFORMS, Platform, platform_of};
