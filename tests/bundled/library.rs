//! Unpacking, upgrading and switching off.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use serde_json::{Value, json};

use super::{script, world, world_with};
use crate::support::{Step, World};

const NOTE: &str = "skills/.bundled/diagram/SKILL.md";

fn shipped() -> Vec<String> {
    let folders = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("skills/bundled")).unwrap().flatten();
    let skills = folders.filter(|folder| folder.path().join("SKILL.md").exists());
    let mut names: Vec<String> = skills.map(|folder| folder.file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

fn listed(world: &World) -> Vec<Value> {
    world.json(&["skill", "list"]).as_array().unwrap().clone()
}

fn diagram(world: &World) -> Option<Value> {
    listed(world).into_iter().find(|skill| skill["name"] == "diagram")
}

/// Makes it as if another release had shipped `diagram` with this text, and gives today's.
fn shipped_by(world: &World, version: &str, edit: impl Fn(&str) -> String) -> String {
    listed(world);
    let today = world.read_home(NOTE);
    world.write_home(NOTE, edit(&today));
    listed(world);
    let sql = "UPDATE skills SET source = ?1, upstream = (SELECT files FROM skill_revisions WHERE id = skills.revision)
               WHERE name = 'diagram'";
    let database = rusqlite::Connection::open(world.home().join("state.db")).unwrap();
    assert_eq!(database.execute(sql, [format!("habitus:bundled {version} 0")]).unwrap(), 1);
    today
}

#[test]
fn every_folder_is_in_a_new_library_even_if_several_processes_start_at_once() {
    let world = world();
    let racing: Vec<_> = (0..3).map(|_| world.spawn(&["skill", "list", "--json"])).collect();
    for child in racing {
        let run = world.finish(child).ok();
        let skills = run.json().as_array().unwrap().clone();
        assert_eq!(skills.iter().map(|skill| skill["name"].as_str().unwrap()).collect::<Vec<_>>(), shipped());
        assert!(skills.iter().all(|skill| skill["origin"] == "bundled" && skill["state"] == "active"), "{run:#?}");
        assert_eq!(run.stderr, "");
    }
    for name in shipped() {
        let check = fs::metadata(script(&world, &format!("{name}/scripts/check"))).unwrap();
        assert_ne!(check.permissions().mode() & 0o100, 0, "{name}");
    }
    assert_eq!(world.json(&["skill", "history", "diagram"]).as_array().unwrap().len(), 1);
}

#[test]
fn hello_unpacks_nothing_and_its_request_stays_small() {
    let size = |world: &World| {
        world.model.script([Step::text("Hi.")]);
        world.ask("hello");
        world.model.last_request().body.to_string().len()
    };
    let world = world();
    let without = size(&World::new());
    assert!(size(&world) <= without + 700);
    assert!(!world.home().join("skills/.bundled").exists());
    listed(&world);
    assert!(size(&world) <= (without + 700).min(9_999));
}

#[test]
fn a_request_finds_its_skill_and_other_work_finds_none() {
    let world = world();
    let hinted = |request: &str| {
        let best = world.json(&["skill", "find", request])[0].clone();
        if best["confidence"].as_f64() >= Some(0.5) { best["name"].as_str().unwrap().to_owned() } else { String::new() }
    };
    for (request, skill) in [
        ("make a weekly sales report from sales.csv", "weekly-report"),
        ("watch this page and tell me when the price drops", "page-watch"),
        ("summarise my RSS feeds every evening", "feed-digest"),
        ("give me a morning briefing", "daily-briefing"),
        ("research heat pumps, with sources", "research"),
        ("what changed in this git repository this week?", "repo-digest"),
        ("clean up my Downloads folder", "tidy-folder"),
        ("save this workflow as a skill", "write-skill"),
        ("triage my email inbox", "inbox-triage"),
        ("add this to my Obsidian daily note", "obsidian"),
        ("draw a diagram of this codebase", "diagram"),
        ("fix the failing test in parser.rs", ""),
        ("what is the capital of Peru?", ""),
        ("how much disk space is left?", ""),
    ] {
        assert_eq!(hinted(request), skill, "{request}");
    }
}

#[test]
fn the_owners_skill_of_the_same_name_wins_without_complaint() {
    let world = world();
    world.write_home("skills/diagram/SKILL.md", "---\nname: diagram\ndescription: Mine.\n---\nDraw by hand.\n");
    assert_eq!(world.habitus(&["skill", "list"]).ok().stderr, "");
    assert_eq!(diagram(&world).unwrap()["origin"], "owner");
    world.json(&["skill", "remove", "diagram"]);
    assert_eq!(diagram(&world).unwrap()["origin"], "bundled");
}

#[test]
fn a_copy_replaces_the_original_but_the_agent_must_choose_another_name() {
    let world = world();
    let create = json!({"action": "create", "name": "diagram", "content": "---\ndescription: Mine.\n---\nDraw."});
    assert!(world.call("skill_manage", create).contains("diagram is a bundled skill"));
    world.json(&["skill", "add", "habitus:bundled", "diagram"]);
    assert_eq!(diagram(&world).unwrap()["origin"], "installed");
    assert!(!world.habitus(&["skill", "verify", "diagram"]).stdout.contains("duplicates"));
}

#[test]
fn they_can_be_switched_off_singly_and_altogether() {
    assert_eq!(listed(&world_with("skills: {bundled: false}")), Vec::<Value>::new());
    let world = world();
    shipped_by(&world, "0.0.0", |text| text.replace("## Pitfalls", "## Traps"));
    world.json(&["skill", "remove", "diagram"]);
    assert_eq!(diagram(&world), None);
    world.json(&["skill", "restore", "diagram"]);
    assert!(diagram(&world).is_some() && world.read_home(NOTE).contains("## Pitfalls"));
    fs::remove_dir_all(script(&world, "diagram")).unwrap();
    assert_eq!((diagram(&world), diagram(&world)), (None, None));
    world.configure("skills: {bundled: false}");
    assert_eq!(listed(&world), Vec::<Value>::new());
}

#[test]
fn an_upgrade_keeps_the_owners_changes_and_the_skills_state() {
    let world = world();
    world.json(&["skill", "archive", "diagram"]);
    assert_eq!(diagram(&world).unwrap()["state"], "archived");
    let today = shipped_by(&world, "0.0.0", |text| text.replace("## Steps", "## Old steps"));
    world.write_home(NOTE, world.read_home(NOTE) + "- Always use blue.\n");
    listed(&world);
    assert_eq!(world.read_home(NOTE), today + "- Always use blue.\n");

    world.json(&["skill", "archive", "diagram"]);
    let database = rusqlite::Connection::open(world.home().join("state.db")).unwrap();
    database.execute("UPDATE skills SET source = 'habitus:bundled 0.0.0 0'", []).unwrap();
    assert_eq!(diagram(&world).unwrap()["state"], "archived");
}

#[test]
fn an_upgrade_that_clashes_waits_for_the_owner() {
    let world = world();
    let today = shipped_by(&world, "0.0.0", |text| text.replace("## Steps", "## Old steps"));
    world.write_home(NOTE, today.replace("## Steps", "## My steps"));
    world.habitus(&["skill", "list"]).ok().says("habitus skill update diagram");
    assert!(world.read_home(NOTE).contains("## My steps"));
    world.habitus(&["skill", "update", "diagram"]).status(1);
    world.json(&["skill", "update", "diagram", "--prefer", "upstream"]);
    assert_eq!(world.habitus(&["skill", "list"]).ok().stderr, "");
    assert_eq!(world.read_home(NOTE), today);
}

#[test]
fn an_older_program_does_not_take_an_upgrade_back() {
    let world = world();
    shipped_by(&world, "999.0.0", |text| text.replace("## Steps", "## Newer steps"));
    listed(&world);
    assert!(world.read_home(NOTE).contains("## Newer steps"));
}

#[test]
fn the_sweep_leaves_them_however_long_they_go_unused() {
    let mut world = world();
    listed(&world);
    world.set_env("HABITUS_NOW", "2040-01-01T00:00:00Z");
    world.json(&["curator", "run"]);
    assert_eq!(listed(&world).iter().filter(|skill| skill["state"] == "active").count(), shipped().len());
}

#[test]
#[ignore = "needs agentskills"]
fn each_is_valid_by_the_reference_validator() {
    let world = world();
    listed(&world);
    for name in shipped() {
        let mut validator = std::process::Command::new(std::env::var("HABITUS_TEST_AGENTSKILLS").unwrap());
        let output = validator.args(["validate", &script(&world, &name)]).output().unwrap();
        assert!(output.status.success(), "{output:?}");
    }
}
