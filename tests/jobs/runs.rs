use serde_json::json;

use super::{add, world_at};
use crate::support::{Receiver, Step, World};

fn world() -> World {
    world_at("2027-01-04T08:00:00Z")
}

fn told(world: &World) -> String {
    world.model.last_request().user_texts().concat()
}

#[test]
fn a_run_works_in_its_own_folder_with_its_creators_memory_and_cannot_create_jobs() {
    let world = world();
    world.json(&["memory", "add", "The owner's city is Lyon"]);
    let job = add(&world, "note", "Write a note", "@daily", &[]);
    let create = json!({"action": "create", "name": "more", "prompt": "p", "schedule": "@daily"});
    world.model.script([
        Step::call("terminal", json!({"command": "echo hi > note.txt"})),
        Step::call("cronjob", create),
        Step::text("Wrote it"),
    ]);
    let run = world.json(&["job", "run", "note"]);
    assert_eq!((&run["answer"], &run["ok"], &run["by"]), (&json!("Wrote it"), &json!(true), &json!("agent")));
    assert_eq!(run["usage"]["input"], world.model.requests().iter().map(|request| request.input_tokens).sum::<u64>());
    let note = std::path::Path::new(job["folder"].as_str().unwrap()).join("note.txt");
    assert_eq!(std::fs::read_to_string(note).unwrap(), "hi\n");
    let request = world.model.last_request();
    assert!(request.system().contains("Lyon") && request.results()[1].contains("no tool `cronjob`"));
    assert_eq!(world.json(&["job", "list"]).as_array().unwrap().len(), 1);

    add(&world, "guest", "Hello", "@daily", &["--person", "ada"]);
    world.json(&["job", "run", "guest"]);
    let request = world.model.last_request();
    assert!(!request.raw.contains("Lyon") && !request.tool_names().contains(&"terminal".to_owned()));
}

#[test]
fn skills_role_model_and_budget_apply() {
    let world = world();
    world.write_home("skills/tally/SKILL.md", "---\nname: tally\ndescription: Count sheep\n---\nUse the abacus.\n");
    world.write_home("agents/clerk.md", "---\ntools: read_file\n---\nBe a careful clerk.");
    add(
        &world,
        "count",
        "Go on",
        "@daily",
        &["--skill", "tally", "--role", "clerk", "--model", "cheap", "--max-steps", "2"],
    );
    world.model.script((0..3).map(|n| Step::call("read_file", json!({"path": format!("{n}.txt")}))));
    world.habitus(&["job", "run", "count"]).status(1).says("limit of 2 steps");
    let request = world.model.last_request();
    assert!(told(&world).contains("abacus") && told(&world).contains("careful clerk"));
    assert_eq!(
        (request.tool_names(), &request.body["model"]),
        (vec!["read_file".to_owned(), "carry_over".to_owned()], &json!("cheap"))
    );
    world.habitus(&["job", "edit", "count", "--skill", "nope"]).status(2).says("no skill `nope`");
    assert_eq!(world.json(&["job", "edit", "count", "--role", "", "--prompt", "New"])["role"], json!(null));
}

#[test]
fn a_skill_that_only_a_yearly_job_uses_is_not_archived() {
    let mut world = world();
    world.configure("");
    let skill = |name: &str, about: &str| {
        let content = format!(
            "---\nname: {name}\ndescription: Use when {about}.\n---\n## Goal\n{about}\n## Steps\n1. {about}\n## Pitfalls\nNone.\n## Verification\nLook.\n"
        );
        Step::call("skill_manage", json!({"action": "create", "name": name, "content": content}))
    };
    world.model.script([
        Step::call("terminal", json!({"command": "true"})),
        skill("taxes", "filing the annual return"),
        skill("poems", "rhyming couplets about birds"),
    ]);
    world.ask("Save these");
    add(&world, "yearly", "File", "@yearly", &["--skill", "taxes"]);
    world.set_env("HABITUS_NOW", "2027-07-23T08:00:00Z");
    world.json(&["curator", "run"]);
    let state = |name| world.json(&["skill", "show", name])["state"].clone();
    assert_eq!((state("taxes"), state("poems")), (json!("trial"), json!("archived")));
}

#[test]
fn carry_over_binds_the_next_run_and_only_a_good_run_changes_it() {
    let world = world();
    add(&world, "study", "Teach", "@daily", &[]);
    let leave = |arguments| Step::call("carry_over", arguments);
    world.model.script([
        leave(json!({"state": "记".repeat(683)})),
        leave(json!({"state": "day=1", "focus": "Revise lifetimes"})),
    ]);
    world.json(&["job", "run", "study"]);
    assert!(world.model.last_request().results()[0].contains("limit is 2048"));

    world.model.script([leave(json!({"state": "spoilt"})), Step::text("[FAILED] the book is missing")]);
    world.habitus(&["job", "run", "study"]).status(1).says("the book is missing");
    world.json(&["job", "run", "study"]);
    assert!(
        told(&world).contains("day=1") && told(&world).contains("binds this run:]\nRevise lifetimes"),
        "{}",
        told(&world)
    );
    world.json(&["job", "run", "study"]);
    assert!(told(&world).contains("day=1") && !told(&world).contains("Revise"));
}

#[test]
fn a_script_feeds_the_prompt_or_skips_the_model_and_jobs_read_each_other() {
    let world = world();
    world.write("fetch.py", "print('price: 48')");
    add(&world, "fetch", "", "@daily", &["--script", "fetch.py"]);
    assert_eq!(world.json(&["job", "run", "fetch"])["answer"], "price: 48");
    let gate = r#"if [ -e seen ]; then echo '{"wakeAgent": false}'; else touch seen; echo "new: $(cat $HABITUS_OUTPUTS/fetch)"; fi"#;
    add(&world, "judge", "Is it cheap?", "@daily", &["--script", gate, "--context-from", "fetch"]);
    assert_eq!(world.json(&["job", "run", "judge"])["by"], "agent");
    assert!(told(&world).contains("new: price: 48") && told(&world).contains("output of the job \"fetch\""));
    assert_eq!(world.json(&["job", "run", "judge"])["by"], "script");
    assert_eq!(world.model.requests().len(), 1);
    world.habitus(&["job", "remove", "fetch"]).status(1).says("job `judge` reads");
}

#[test]
fn repeated_failures_tell_the_owner_once_and_then_pause_the_job() {
    let world = world();
    let receiver = Receiver::start();
    add(
        &world,
        "broken",
        "",
        "@daily",
        &["--script", "echo no such table >&2; exit 3", "--deliver", &receiver.target()],
    );
    (0..3).for_each(|_| drop(world.habitus(&["job", "run", "broken"]).status(1).says("status 3: no such table")));
    let texts = receiver.texts();
    assert!(texts.len() == 2 && texts[1].contains("habitus job resume broken"), "{texts:?}");
    assert!(world.failures().contains("job broken: paused after 3 failures"));
    assert_eq!(world.json(&["job", "resume", "broken"])["state"], "scheduled");
}

#[test]
fn a_time_out_ends_the_script_or_the_turn() {
    let world = world();
    add(&world, "script", "", "@daily", &["--script", "sleep 600", "--timeout", "1s"]);
    add(&world, "agent", "Think", "@daily", &["--timeout", "1"]);
    world.model.script([Step::hang()]);
    for job in ["script", "agent"] {
        world.habitus(&["job", "run", job]).status(1).says("time-out of 1 seconds");
    }
}

#[test]
fn what_was_denied_can_be_allowed_for_that_job_alone() {
    let world = world();
    let outside = world.user().join("reports/out.txt");
    std::fs::create_dir(outside.parent().unwrap()).unwrap();
    let write = || world.model.script([Step::call("write_file", json!({"path": outside, "content": "ok"}))]);
    add(&world, "save", "Save it", "@daily", &[]);
    add(&world, "other", "Save it", "@daily", &[]);
    write();
    world.habitus(&["job", "run", "save"]).says("habitus job allow save");
    assert!(!outside.exists() && world.failures().contains("habitus job allow save"));
    write();
    world.habitus(&["job", "allow", "save"]).ok().says("Granted");
    assert!(!world.failures().contains("job allow"));
    std::fs::remove_file(&outside).unwrap();
    write();
    world.habitus(&["job", "run", "other"]);
    assert!(!outside.exists());
}

#[test]
fn a_script_gets_only_the_variables_and_folders_it_was_granted() {
    let world = world();
    world.write_home(".env", "FEED_TOKEN=0123456789abcdef\n");
    let folder = world.user().join("drop");
    std::fs::create_dir(&folder).unwrap();
    add(&world, "feed", "", "@daily", &["--script", "echo ${#FEED_TOKEN} $FEED_TOKEN; touch ~/drop/file; true"]);
    assert_eq!(world.json(&["job", "run", "feed"])["answer"], "0");
    assert!(!folder.join("file").exists());
    world.json(&["job", "edit", "feed", "--grant-env", "FEED_TOKEN", "--grant-folder", folder.to_str().unwrap()]);
    let answer = world.json(&["job", "run", "feed"])["answer"].to_string();
    assert!(answer.starts_with("\"16 ") && !answer.contains("0123456789") && folder.join("file").exists(), "{answer}");
}

#[test]
fn a_script_file_that_a_shell_would_misread_is_refused() {
    let world = world();
    for saved in ["\u{feff}echo one\n", "echo one\r\necho two\r\n"] {
        world.write("task.sh", saved);
        world
            .habitus(&["job", "add", "x", "--script", "task.sh", "--schedule", "@daily"])
            .status(2)
            .says("LF line ends");
    }
    world.write("task.py", "\u{feff}print('one')\r\n");
    add(&world, "x", "", "@daily", &["--script", "task.py"]);
    assert_eq!(world.json(&["job", "run", "x"])["answer"], "one");
}
