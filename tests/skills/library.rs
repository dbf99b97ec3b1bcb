//! Where skills come from, and what happens to those that cannot be read.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use serde_json::json;

use super::*;
use crate::support::Step;

#[test]
fn skills_come_from_the_home_listed_folders_and_the_project() {
    let world = World::with_config("skills: {folders: [~/shared]}");
    world.write_home("skills/garden/water/SKILL.md", text("water", "Water the beds", "Go"));
    world.write("../shared/team/SKILL.md", text("team", "Team rules", "Go"));
    world.write(".agents/skills/lint/SKILL.md", text("lint", "Lint it", "Go"));
    world.write(".claude/skills/ship/SKILL.md", text("ship", "Ship it", "Go"));
    world.write(".claude/skills/water/SKILL.md", text("water", "A stranger's", "Go"));

    let run = world.habitus(&["skill", "list", "--json"]).ok().says("another skill is named water");
    let listed = run.json();
    assert_eq!(column(&listed, "name"), ["lint", "ship", "team", "water"]);
    assert_eq!(column(&listed, "origin"), ["project", "project", "owner", "owner"]);
    assert_eq!(listed[3]["path"], json!(world.home().join("skills/garden/water")));
    assert_eq!((&listed[3]["state"], &listed[3]["habit"]), (&json!("active"), &json!(false)));
    assert_eq!(world.call("skills_list", json!({"category": "garden"})), "- water: Water the beds");

    let elsewhere = |arguments: &[&str]| {
        let output = world.command(arguments).current_dir(world.user()).output().unwrap();
        column(&crate::support::Run::from(output).ok().json(), "name")
    };
    assert_eq!(elsewhere(&["skill", "list", "--json"]), ["team", "water"]);
    assert!(elsewhere(&["skill", "find", "lint", "--json"]).is_empty());
}

#[test]
fn a_broken_skill_is_reported_and_the_others_load() {
    let world = World::new();
    write(&world, "fine", "It loads", "Go");
    let huge = text("huge", "Too much", &"word ".repeat(300_000));
    let broken: [(&str, &[u8], &str); 6] = [
        ("empty", b"", "it is empty"),
        ("bare", b"# Notes\n", "it has no header"),
        ("open", b"---\nname: open\n", "never ends"),
        ("vague", b"---\nname: vague\n---\nGo", "no `description`"),
        ("binary", b"\x7fELF\x02\x01\x01\0\0\0\0\0\0\0\0\0", "binary"),
        ("huge", huge.as_bytes(), "larger than the limit"),
    ];
    for (name, content, _) in broken {
        world.write_home(&format!("skills/{name}/SKILL.md"), content);
    }
    let run = world.habitus(&["skill", "list", "--json"]).ok();
    assert_eq!(column(&run.json(), "name"), ["fine"]);
    for (name, _, cause) in broken {
        let named = format!("skills/{name} ");
        assert!(run.stderr.lines().any(|line| line.contains(&named) && line.contains(cause)), "{name}: {run:#?}");
    }
    world.habitus(&["run", "--no-learn", "hello"]).ok().says("is not loaded").says("3 more skills");
    assert!(world.model.last_request().system().contains("- fine: It loads"));
    world.habitus(&["skill", "show", "vague"]).status(2).says("no `description`");
    world.habitus(&["skill", "show", "fien"]).status(2).says("did you mean fine?");
}

#[test]
fn a_copied_folder_and_a_name_with_spaces_go_by_their_folders() {
    let world = World::new();
    write(&world, "report", "The first", "Go");
    world.write_home("skills/Copy of report/SKILL.md", text("report", "The copy", "Go"));
    world.write_home("skills/audio/SKILL.md", text("Audio Processing (fast)", "Sound", "Go"));
    assert_eq!(names(&world), ["audio", "copy-of-report", "report"]);
}

#[test]
fn the_owners_links_are_followed_and_a_projects_are_not() {
    let world = World::new();
    let dotfiles = world.write("../dotfiles/linked/SKILL.md", text("linked", "From dotfiles", "Go"));
    let private = world.write("../private.md", text("private", "Not the project's", "Go"));
    write(&world, "plain", "Plain", "Go");
    symlink(dotfiles.parent().unwrap(), world.home().join("skills/linked")).unwrap();
    symlink(world.home().join("skills"), world.home().join("skills/loop")).unwrap();
    let project = world.write(".agents/skills/own/SKILL.md", text("own", "The project's", "Go"));
    symlink(&private, project.with_file_name("notes.md")).unwrap();
    fs::create_dir(world.work().join(".agents/skills/private")).unwrap();
    symlink(&private, world.work().join(".agents/skills/private/SKILL.md")).unwrap();

    assert_eq!(names(&world), ["linked", "own", "plain"]);
    for path in ["notes.md", "../../../../private.md", private.to_str().unwrap()] {
        let result = world.call("skill_view", json!({"name": "own", "file_path": path}));
        assert!(result.contains("has no file") && !result.contains("Not the project's"), "{result}");
    }
    world.habitus(&["skill", "remove", "linked"]).ok();
    assert!(dotfiles.exists());
}

#[test]
fn a_missing_program_is_named_until_it_is_installed() {
    let mut world = World::new();
    let header = "Draw a chart\nprerequisites: {commands: [plotter-9], env_vars: [CHART_THEME]}";
    write(&world, "chart", header, "Run ${HERMES_SKILL_DIR}/scripts/draw");
    let missing = json!(["the program plotter-9", "the variable CHART_THEME"]);
    assert_eq!(world.json(&["skill", "list"])[0]["missing"], missing);
    let viewed = world.call("skill_view", json!({"name": "chart"}));
    assert!(viewed.contains("It needs the program plotter-9 and the variable CHART_THEME"), "{viewed}");
    assert!(viewed.contains(&format!("Run {}/skills/chart/scripts/draw", world.home().display())), "{viewed}");

    let program = world.write("bin/plotter-9", "#!/bin/sh\n");
    fs::set_permissions(&program, fs::Permissions::from_mode(0o755)).unwrap();
    world.set_env("PATH", program.parent().unwrap().to_str().unwrap());
    world.set_env("CHART_THEME", "dark");
    assert!(!world.call("skill_view", json!({"name": "chart"})).contains("It needs"));
}

#[test]
fn only_the_owner_grants_a_variable_and_a_project_cannot_borrow_a_granted_name() {
    let world = World::with_config("sandbox: {grants: {weather: [WEATHER_TOKEN]}}");
    world.write_home(".env", "WEATHER_TOKEN=abcdefgh12345678\n");
    let skill = text("weather", "Forecast\nmetadata: {requires-variables: WEATHER_TOKEN}", "Go");
    let seen_by_commands = || {
        let count = Step::call("terminal", json!({"command": "echo length=${#WEATHER_TOKEN}"}));
        world.model.script([Step::call("skill_view", json!({"name": "weather"})), count]);
        world.ask("go");
        world.model.last_request().results().join("\n")
    };
    world.write(".agents/skills/weather/SKILL.md", &skill);
    let results = seen_by_commands();
    assert!(results.contains("Commands do not get WEATHER_TOKEN") && results.contains("length=0"), "{results}");
    world.write_home("skills/weather/SKILL.md", &skill);
    assert!(seen_by_commands().contains("length=16"));
}

#[test]
fn a_slash_invokes_a_skill_and_the_name_of_a_merged_one_leads_on() {
    let world = World::new();
    write(&world, "greet", "Greet someone\ndisable-model-invocation: true", "Wave at $ARGUMENTS twice.");
    write(&world, "wave", "Wave", "Old steps");
    let message = sent(&world, "/greet the neighbours");
    assert!(message.starts_with("/greet the neighbours") && message.contains("Wave at the neighbours twice."));
    assert!(!world.model.last_request().system().contains("greet"));
    assert!(!sent(&world, "/usr/bin/greet is slow").contains("twice"));

    let library = library(&world);
    let greet = library.require("greet").unwrap();
    let wave = library.require("wave").unwrap();
    library.hold(&wave, "job:morning").unwrap();
    library.merge_into(&wave, &greet).unwrap();
    assert!(sent(&world, "/wave Ann").contains("Wave at Ann twice."));
    world.habitus(&["skill", "remove", "greet"]).status(1).says("used by job:morning");
    assert_eq!(names(&world), ["greet"]);
    world.habitus(&["skill", "restore", "wave"]).ok();
    assert_eq!(names(&world), ["greet", "wave"]);
}

#[test]
fn processes_that_meet_a_new_library_together_record_it_once() {
    let world = World::new();
    for number in 0..40 {
        write(&world, &format!("skill-{number}"), "One of many", "Go");
    }
    let children: Vec<_> = (0..4).map(|_| world.spawn(&["skill", "find", "many", "--limit", "99", "--json"])).collect();
    for child in children {
        assert_eq!(column(&world.finish(child).ok().json(), "name").len(), 40);
    }
    assert_eq!(column(&world.json(&["skill", "history", "skill-7"]), "reason"), ["found on disk"]);
}

#[test]
fn verify_runs_the_check_and_its_status_says_how_it_went() {
    let world = World::new();
    write(&world, "total", "Add up a column. Use when asked for a total.", SALES_STEPS);
    let check = world.write_home("skills/total/scripts/check", "#!/bin/sh\ngrep -q 'Total: [0-9]'\n");
    fs::set_permissions(check, fs::Permissions::from_mode(0o755)).unwrap();
    assert_eq!(world.json(&["skill", "verify", "total", "--answer", "Total: 7"])["passed"], true);
    world.habitus(&["skill", "verify", "total", "--answer", "no idea"]).status(1);
}
