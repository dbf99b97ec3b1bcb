//! Resting, reviving and merging.

use habitus_config::Home;
use habitus_skills::{Author, Change, Files, Library, Origin, Source, State};
use habitus_store::Db;

use super::*;

const COPY: &str = "sales-sum";
const EXTRA: &str = "sh scripts/round.sh total.txt";

fn open_library(world: &World) -> Library {
    let home = Home::at(&world.home()).unwrap();
    let settings = habitus_config::settings::SkillSettings { bundled: false, ..Default::default() };
    Library::open(&home, &Db::open(&home.database()).unwrap(), &settings, None)
}

/// A near copy with a command and a script of its own. The gate would not let it in, so it is put there directly.
fn add_copy(world: &World, check: Option<&str>) {
    let mut files = Files::default();
    files.set("SKILL.md", skill_text(COPY, &format!("{RIGHT}`\n2. Run `{EXTRA}"))).unwrap();
    files.set("scripts/round.sh", "true\n").unwrap();
    check.into_iter().for_each(|check| files.set("scripts/check", check).unwrap());
    let library = open_library(world);
    let source =
        library.get(NAME).unwrap().map_or(Source::default(), |it| library.revision(it.revision).unwrap().source);
    let change = Change { files, author: Author::Review, reason: "a copy".into(), source, state: State::Trial };
    library.create(COPY, "", Origin::Learned, &change).unwrap();
}

fn merged_text(name: &str) -> String {
    skill_text(name, &format!("{RIGHT}`\n2. Then round it with `{EXTRA}"))
}

/// Sweeps by hand, and gives the one merge in the report.
fn sweep_with(world: &World, merged: &str) -> Value {
    world.model.script_for("merge", [Step::text(merged)]);
    world.json(&["curator", "run"])["merges"][0].clone()
}

#[test]
fn an_unused_skill_goes_stale_is_archived_and_returns_with_its_task() {
    let mut world = World::new();
    set_day(&mut world, 0);
    learn(&world, RIGHT, Some(CHECK));
    world.write_home("skills/mine/SKILL.md", "---\nname: mine\ndescription: Waters the plants.\n---\nPour.\n");
    set_day(&mut world, 29);
    assert_eq!(world.json(&["curator", "run"])["stale"], json!([]));
    set_day(&mut world, 31);
    assert_eq!(world.json(&["curator", "run", "--dry-run"])["stale"], json!([NAME]));
    assert_eq!(library(&world), ["mine:active", "sales-total:trial"]);
    assert!(world.habitus(&["curator", "run"]).ok().stdout.contains("Stale: sales-total"));

    set_day(&mut world, 91);
    let requests = world.model.requests().len();
    world.habitus(&["run", "hello"]).ok().says("weekly sweep of skills: 1 archived");
    assert_eq!(world.model.requests().len(), requests + 1, "the sweep itself calls no model");
    assert_eq!(library(&world), ["mine:active", "sales-total:archived"]);
    assert!(saved_text(&world).contains(RIGHT) && world.read_home("logs/sweep.txt").contains("Archived: sales-total"));

    teach(&world, [create(COPY, &skill_text(COPY, RIGHT))]).says("back in use").says("duplicates");
    assert_eq!(library(&world), ["mine:active", "sales-total:trial"]);
}

#[test]
fn a_skill_that_is_pinned_or_that_a_job_needs_is_spared() {
    let mut world = World::new();
    set_day(&mut world, 0);
    learn(&world, RIGHT, None);
    let skills = open_library(&world);
    skills.hold(&skills.require(NAME).unwrap(), "job:yearly").unwrap();
    set_day(&mut world, 200);
    assert_eq!(world.json(&["curator", "run"])["spared"], json!([NAME]));
    skills.release("job:yearly").unwrap();
    world.habitus(&["skill", "pin", NAME]).ok();
    world.json(&["curator", "run"]);
    assert_eq!(library(&world), ["sales-total:trial"]);
}

#[test]
fn a_merge_that_loses_a_command_is_refused_and_a_whole_one_keeps_name_and_files() {
    let world = World::new();
    learn(&world, RIGHT, Some(CHECK));
    add_copy(&world, None);
    assert_eq!(world.json(&["curator", "run", "--dry-run"])["merges"][0]["from"], COPY);
    assert!(world.model.requests_for("merge").is_empty());

    let merge = sweep_with(&world, &skill_text(NAME, RIGHT));
    assert!(merge["outcome"] == "refused" && text(&merge["detail"]).contains(EXTRA), "{merge}");
    assert_eq!(sweep_with(&world, "DIFFERENT")["outcome"], "refused");
    assert_eq!(library(&world).len(), 2);

    assert_eq!(sweep_with(&world, &format!("```markdown\n{}```", merged_text(NAME)))["outcome"], "merged");
    assert_eq!(library(&world), ["sales-total:trial"]);
    assert_eq!(world.read_home("skills/sales-total/scripts/round.sh"), "true\n");
    assert!(world.call("skill_view", json!({"name": COPY})).contains("Then round it"));
}

#[test]
fn a_merge_that_fails_either_check_is_refused() {
    let world = World::new();
    learn(&world, RIGHT, Some(CHECK));
    // It passes in its own folder, and not among the merged files.
    add_copy(&world, Some("#!/bin/sh\ngrep -q 'name: sales-sum' \"$(dirname \"$0\")/../SKILL.md\"\n"));
    let merge = sweep_with(&world, &merged_text(NAME));
    assert!(merge["outcome"] == "refused" && text(&merge["detail"]).contains("check of sales-sum fails"), "{merge}");
}

#[test]
fn a_jobs_reference_and_script_follow_a_merge() {
    let world = World::new();
    learn(&world, RIGHT, Some(CHECK));
    add_copy(&world, None);
    let skills = open_library(&world);
    skills.hold(&skills.require(COPY).unwrap(), "job:weekly").unwrap();
    assert_eq!(world.json(&["curator", "run", "--dry-run"])["merges"][0]["into"], COPY, "the sweep spares it");

    let absorb = ("skill_manage", json!({"action": "delete", "name": COPY, "absorbed_into": NAME}));
    teach(&world, [patch("## Pitfalls", &format!("2. Run `{EXTRA}`\n## Pitfalls")), absorb]).says("Improved");
    let followed = skills.require(COPY).unwrap();
    assert_eq!((followed.name.as_str(), skills.holders(&followed).unwrap()), (NAME, vec!["job:weekly".to_owned()]));
    assert!(followed.path.join("scripts/round.sh").exists());
}

#[test]
fn a_merge_of_the_owners_skills_waits() {
    let world = World::new();
    world.write_home("skills/sales-total/SKILL.md", skill_text(NAME, RIGHT));
    library(&world);
    world.write_home("skills/sales-sum/SKILL.md", merged_text(COPY));
    assert_eq!(sweep_with(&world, &merged_text(NAME))["outcome"], "proposed");
    assert_eq!((library(&world).len(), &waiting(&world)[0]["absorbs"]), (2, &json!([COPY])));
    world.habitus(&["review", "approve", "1"]).ok();
    assert_eq!(library(&world), ["sales-total:active"]);
}
