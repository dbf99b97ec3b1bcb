//! The home, `config.yaml`, `.env` and the log.

use std::os::unix::fs::PermissionsExt;

use super::{run, shell};
use crate::support::World;

#[test]
fn a_misspelt_key_is_reported_with_its_line_and_the_nearest_key() {
    let world = World::with_config("budget:\n  setps: 5");
    run(&world, "hi").status(1).says("config.yaml").says("line 6").says("setps").says("steps");
    world.configure("budget: [unclosed");
    run(&world, "hi").status(1).says("config.yaml").says("line");
    world.configure("budget:\n  steps: many");
    run(&world, "hi").status(1).says("line 6").says("budget.steps");
}

#[test]
fn set_keeps_comments_and_refuses_what_is_invalid() {
    let world = World::with_config("# my limits\nbudget:\n  steps: 5  # low");
    world.json(&["config", "set", "budget.steps", "7"]);
    assert_eq!(world.json(&["config", "get", "budget.steps"]), 7);
    let saved = world.read_home("config.yaml");
    assert!(saved.contains("# my limits") && saved.contains("# low"), "{saved}");
    world.habitus(&["config", "set", "budget.steps", "lots"]).status(1).says("not changed");
    world.habitus(&["config", "set", "budget.stpes", "3"]).status(1).says("steps");
    assert_eq!(world.read_home("config.yaml"), saved);
    world.json(&["config", "set", "budget.steps", ""]);
    assert_eq!(world.json(&["config", "get", "budget.steps"]), 90);
}

#[test]
fn files_saved_on_windows_read_like_clean_ones() {
    let utf16 = |text: &str| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    let with_bom = |text: &str| format!("\u{feff}{text}").into_bytes();
    for save in [&utf16 as &dyn Fn(&str) -> Vec<u8>, &with_bom] {
        let world = World::with_config("budget:\n  steps: 12");
        world.write_home("config.yaml", save(&world.read_home("config.yaml").replace('\n', "\r\n")));
        world.write_home(".env", save("CITY=Zürich\r\n"));
        world.write_home("SOUL.md", save("Be brief.\r\n简短。\r\n"));
        world.write("AGENTS.md", save("Use tabs.\r\nAlways.\r\n"));
        assert_eq!(world.json(&["config", "get", "budget.steps"]), 12);
        assert_eq!(world.json(&["config", "get", "CITY"]), "Zürich");
        world.ask("hi");
        let system = world.model.last_request().system();
        assert!(system.contains("Be brief.\n简短。") && system.contains("Use tabs.\nAlways."), "{system}");
    }
}

#[test]
fn a_new_home_and_its_secrets_are_private() {
    let mut world = World::new();
    let home = world.user().join("elsewhere/home");
    world.set_env("HABITUS_HOME", home.to_str().unwrap());
    world.json(&["config", "set", "MY_KEY", "a-secret-value"]);
    world.json(&["session", "list"]);
    for path in [home.clone(), home.join(".env"), home.join("state.db")] {
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o077, 0, "{}", path.display());
    }
}

#[test]
fn a_secret_reaches_no_prompt_journal_or_log() {
    const SECRET: &str = "hunter2-hunter2-hunter2";
    let world = World::with_config("log_level: debug");
    world.write_home(".env", format!("MY_TOKEN={SECRET}\n"));
    world.write("AGENTS.md", SECRET);
    world.model.script([shell("cat AGENTS.md")]);
    let printed = world.piped(&["run", "--no-learn", &format!("use {SECRET}")], SECRET).ok();
    assert!(!format!("{printed:?}").contains(SECRET) && !world.model.last_request().raw.contains(SECRET));
    let logs: Vec<_> = world.home().join("logs").read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    assert!(std::fs::read_to_string(&logs[0]).unwrap().contains("turn ended"));
    for path in logs.into_iter().chain(["state.db", "state.db-wal"].map(|name| world.home().join(name))) {
        assert!(!String::from_utf8_lossy(&std::fs::read(&path).unwrap_or_default()).contains(SECRET), "{path:?}");
    }
}

#[test]
fn old_logs_are_removed() {
    let world = World::new();
    for day in 1..=20 {
        world.write_home(&format!("logs/habitus.2020-01-{day:02}.log"), "old");
    }
    world.ask("hi");
    assert!(world.home().join("logs").read_dir().unwrap().count() <= 14);
}
