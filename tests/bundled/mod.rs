//! The bundled skills: how they reach a library, and each one at work in the sandbox, under a scripted model.

mod library;

use crate::support::World;

/// A world that has the bundled skills, as a user's does.
fn world() -> World {
    world_with("")
}

fn world_with(config: &str) -> World {
    let mut world = World::with_config(config);
    world.set_env("HABITUS_BUNDLED_SKILLS", "on");
    world
}

/// Where a file such as `diagram/scripts/diagram.py` is, once it has been unpacked.
fn script(world: &World, path: &str) -> String {
    world.home().join("skills/.bundled").join(path).display().to_string()
}
