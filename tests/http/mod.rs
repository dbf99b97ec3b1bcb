//! The HTTP API.

mod chat;
mod client;
mod guard;
mod jobs;
mod kills;
mod knowledge;
mod sessions;

use self::client::Client;
use crate::support::{Daemon, World};

const PIXEL: &str = "data:image/png;base64,\
    iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";

/// In this order, so that the daemon is dropped before its home.
fn serving(config: &str) -> (World, Daemon, Client) {
    let world = World::with_config(config);
    let daemon = Daemon::start(&world);
    let api = Client::of(&world);
    (world, daemon, api)
}

fn add_skill(world: &World) {
    let text = "---\nname: rotate-logs\ndescription: Rotate and compress nginx log files\n---\nRun logrotate.\n";
    world.write_home("skills/rotate-logs/SKILL.md", text);
}
