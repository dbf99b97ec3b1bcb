//! `habitus tool`, `ask` and `send`.

use serde_json::json;

use super::world_with_job;
use crate::support::{Receiver, Step, World};

#[test]
#[cfg_attr(not(machine_has_sandbox), ignore = "needs the sandbox")]
fn a_scripts_requests_are_whole_journalled_and_within_the_runs_budget() {
    let receiver = Receiver::start();
    let script = format!(
        r#"habitus tool read_file '{{"path": "big.txt"}}' | wc -c
           habitus tool read_file '{{"path": "~/.habitus/config.yaml"}}' 2>/dev/null || echo refused
           habitus ask first --schema '{{"type": "object", "required": ["n"]}}'
           habitus ask second 2>&1 | grep -o 'limit of 1 steps'
           habitus send {} 'Extra news'"#,
        receiver.target()
    );
    let options = ["--script", &script, "--no-agent", "--max-steps", "1", "--deliver", &receiver.target()];
    let world = world_with_job("", &options);
    world.write("big.txt", "0123456789\n".repeat(50_000));
    world.model.script_for("ask", [Step::text("Sure:\n```json\n{\"n\": 1}\n```")]);
    let run = world.json(&["job", "run", "job"]);
    assert_eq!(run["answer"], "550000\nrefused\n{\"n\":1}\nlimit of 1 steps");
    assert_eq!(
        (receiver.texts()[0].as_str(), &run["usage"]["input"]),
        ("Extra news", &world.json(&["usage"])["by_purpose"]["ask"]["input"])
    );
    let session = world.json(&["session", "list", "--all"])[0]["id"].as_str().unwrap().to_owned();
    let journal = world.habitus(&["session", "show", &session]).ok().stdout;
    assert!(journal.contains("big.txt") && journal.contains("Extra news") && !journal.contains("s3cret"), "{journal}");
}

#[test]
#[cfg_attr(not(machine_has_sandbox), ignore = "needs the sandbox")]
fn a_failed_scripts_messages_are_not_sent() {
    let receiver = Receiver::start();
    let script = format!("habitus send {} early; exit 1", receiver.target());
    let world = world_with_job("", &["--script", &script, "--deliver", &receiver.target()]);
    world.habitus(&["job", "run", "job"]).status(1);
    assert!(receiver.texts().len() == 1 && receiver.texts()[0].starts_with("Job job failed"));
}

#[test]
fn outside_a_script_they_act_as_the_owner() {
    let world = World::new();
    let receiver = Receiver::start();
    world.write("note.txt", "plain\n");
    assert_eq!(world.habitus(&["tool", "read_file", r#"{"path": "note.txt"}"#]).ok().stdout, "plain\n");
    world.habitus(&["tool", "read_file", r#"{"path": "gone.txt"}"#]).status(1).says("gone.txt");
    world.habitus(&["tool", "read_file", "[1"]).status(2).says("JSON object");
    world.habitus(&["tool", "teleport"]).status(1).says("no tool `teleport`");
    world.model.script_for("ask", [Step::text("Paris"), Step::text(r#"{"n": "one"}"#)]);
    assert_eq!(world.piped(&["ask", "Capital?"], "France").ok().stdout, "Paris\n");
    assert_eq!(world.model.requests_for("ask")[0].user_texts(), ["Capital?\n\nFrance"]);
    let schema = json!({"properties": {"n": {"type": "integer"}}}).to_string();
    world.habitus(&["ask", "Count", "--schema", &schema]).status(1).says("does not fit").says("at /n");
    world.habitus(&["ask", "Count", "--schema", r#"{"type": "whole"}"#]).status(1).says("schema cannot be used");
    assert_eq!(world.model.requests_for("ask").len(), 2);
    world.habitus(&["send", &receiver.target(), "Hello\nMEDIA:note.txt"]).ok();
    assert_eq!(receiver.accepted()[0]["files"][0]["name"], "note.txt");
}
