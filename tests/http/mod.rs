//! The HTTP API.

mod chat;
pub mod client;
mod document;
mod guard;
mod jobs;
mod kills;
mod knowledge;
mod locked;
pub mod schemas;
mod sessions;

pub use self::client::Client;
use crate::support::{Daemon, World};

pub const PIXEL: &str = "data:image/png;base64,\
    iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";

/// In this order, so that the daemon is dropped before its home.
pub fn serving(config: &str) -> (World, Daemon, Client) {
    let world = World::with_config(config);
    let daemon = Daemon::start(&world);
    let api = Client::of(&world);
    (world, daemon, api)
}

pub fn add_skill(world: &World) {
    let text = "---\nname: rotate-logs\ndescription: Rotate and compress nginx log files\n---\nRun logrotate.\n";
    world.write_home("skills/rotate-logs/SKILL.md", text);
}
