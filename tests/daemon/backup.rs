use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::support::{Daemon, World};

fn titles(world: &World) -> Vec<String> {
    world
        .json(&["session", "list"])
        .as_array()
        .unwrap()
        .iter()
        .map(|session| session["title"].as_str().unwrap().to_owned())
        .collect()
}

#[test]
fn backup_and_restore_work_while_the_daemon_runs() {
    let world = World::new();
    let daemon = Daemon::start(&world);
    world.ask("about walruses");
    world.json(&["memory", "add", "Kept fact"]);
    world.json(&["job", "add", "kept", "Hi", "--schedule", "@yearly"]);
    let script = world.write_home("skills/s/scripts/run", "#!/bin/sh\n");
    std::fs::set_permissions(&script, PermissionsExt::from_mode(0o755)).unwrap();
    world.json(&["backup", "saved.tar.gz"]);
    assert_eq!(world.work().join("saved.tar.gz").metadata().unwrap().permissions().mode() & 0o077, 0);

    world.ask("about zebras");
    assert_eq!(world.json(&["search", "zebras"]).as_array().unwrap().len(), 1);
    world.json(&["memory", "add", "Later note"]);
    world.json(&["job", "remove", "kept"]);
    let replaced = world.json(&["restore", "saved.tar.gz"])["replaced"].as_str().unwrap().to_owned();

    assert_eq!(world.status()["daemon"]["pid"], daemon.pid());
    assert_eq!(titles(&world), ["about walruses"]);
    assert_eq!(world.read_home("memories/MEMORY.md").trim(), "Kept fact");
    assert_eq!(
        (world.json(&["search", "zebras"]), world.json(&["search", "walruses"]).as_array().unwrap().len()),
        (json!([]), 1)
    );
    assert_eq!(script.metadata().unwrap().permissions().mode() & 0o100, 0o100);
    assert_eq!(world.json(&["job", "run", "kept"])["ok"], true);

    world.json(&["restore", &replaced]);
    assert_eq!(titles(&world), ["about zebras", "about walruses"]);
}

#[test]
fn a_cut_backup_changes_nothing_and_a_whole_one_mends_a_damaged_database() {
    let world = World::new();
    world.ask("first");
    world.json(&["backup", "whole.tar.gz"]);
    world.ask("second");
    let whole = std::fs::read(world.work().join("whole.tar.gz")).unwrap();
    for cut in [0, 20, whole.len() / 2, whole.len() - 4] {
        world.write("cut.tar.gz", &whole[..cut]);
        world.habitus(&["restore", "cut.tar.gz"]).status(1).says("nothing was changed");
    }
    assert_eq!(titles(&world), ["second", "first"]);

    world.write_home("state.db", "not a database at all, but long enough to have a header ".repeat(100));
    world.habitus(&["session", "list"]).status(1).says("restore it from a backup");
    world.json(&["restore", "whole.tar.gz"]);
    assert_eq!(titles(&world), ["first"]);
}
