//! A scratch home and working folder, the real binary, and a strict scripted model.

mod daemon;
pub mod model;
mod receiver;
mod world;

pub use daemon::Daemon;
pub use model::{ModelServer, Recorded, Step};
pub use receiver::Receiver;
pub use world::{Run, World, wait_until};
