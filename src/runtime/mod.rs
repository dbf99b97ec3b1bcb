//! Live sessions, and the typed services that every front end calls.

pub mod driver;
mod host;
pub mod hosted;
pub mod hub;
mod live;
pub mod room;
mod short_profile;
pub mod slash;

pub use driver::QueueFull;
pub use host::Host;
pub use hosted::is_hosted;
pub use hub::{Attachment, Joining};
