//! Chat platforms behind one trait. An adapter only translates; the daemon holds everything that they share.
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
