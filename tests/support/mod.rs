//! A scratch home and working folder, the real binary, and a strict scripted model.

mod daemon;
pub mod model;
mod receiver;
mod snapshot;
mod world;

pub use daemon::Daemon;
pub use model::{ModelServer, Recorded, Step};
pub use receiver::Receiver;
pub use snapshot::assert_snapshot;
pub use world::{Run, World, wait_until};
