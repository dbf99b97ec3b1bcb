//! Batches, paired trials, trajectories and workers. The model does what each prompt's first line says.

mod export;
mod file;
mod jobs;
mod logins;
mod nats;
mod running;
mod trial;
mod workers;

use std::process::Child;

use serde_json::{Value, json};

use crate::support::{Recorded, Run, Step, World};

const NO_RETRIES: &str = "requests: {retries: 0}";

fn order(request: &Recorded) -> String {
    request.user_texts()[0].lines().next().unwrap().to_owned()
}

/// `run COMMAND` runs it and answers with its output; `say TEXT` answers; `hang` and `outage` never do.
fn obey(request: &Recorded) -> Step {
    let order = order(request);
    match (order.split_once(' ').unwrap_or((&order, "")), request.results().pop()) {
        (_, Some(result)) => Step::text(&result),
        (("run", command), None) => Step::call("terminal", json!({"command": command})),
        (("hang", _), None) => Step::hang(),
        (("outage", _), None) => Step::error(503, "overloaded"),
        ((_, text), None) => Step::text(text),
    }
}

fn obedient(config: &str) -> World {
    let world = World::with_config(&format!("{NO_RETRIES}\n{config}"));
    world.model.respond("turn", obey);
    world
}

fn write_tasks(world: &World, tasks: impl IntoIterator<Item = Value>) {
    world.write("tasks.jsonl", tasks.into_iter().map(|task| format!("{task}\n")).collect::<String>());
}

/// Tasks 0, 1, 2… that each say their number, and expect it.
fn counting(count: u32) -> impl Iterator<Item = Value> {
    (0..count).map(|number| json!({"id": number, "prompt": format!("say {number}"), "expect": number}))
}

fn start(world: &World, options: &[&str]) -> Child {
    world.spawn(&[&["batch", "tasks.jsonl", "--json"], options].concat())
}

fn batch(world: &World, options: &[&str]) -> Run {
    world.finish(start(world, options))
}

fn parse_lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn results(world: &World) -> Vec<Value> {
    parse_lines(&world.read("tasks.batch/results.jsonl"))
}

fn column(rows: &[Value], field: &str) -> Vec<String> {
    rows.iter().map(|row| row[field].as_str().unwrap_or_default().to_owned()).collect()
}

/// The order in each request so far.
fn asked(world: &World) -> Vec<String> {
    world.model.requests_for("turn").iter().map(order).collect()
}

fn finished(world: &World) -> u64 {
    let listed = &world.json(&["batch", "list"])[0];
    listed["tasks"].as_u64().unwrap_or(0) - listed["pending"].as_u64().unwrap_or(0)
}

fn add_skill(world: &World, name: &str, body: &str) {
    world.write_home(
        &format!("skills/{name}/SKILL.md"),
        format!("---\nname: {name}\ndescription: About {name}.\n---\n{body}\n"),
    );
}

fn signal(child: &Child, signal: i32) {
    // SAFETY: the child is ours, and has not been waited for.
    assert_eq!(unsafe { libc::kill(child.id().cast_signed(), signal) }, 0);
}

fn kill(mut child: Child) {
    child.kill().unwrap();
    child.wait().unwrap();
}

/// Runs the script that a skill names in "Run PATH now."
fn follow_skill(request: &Recorded) -> Step {
    let text = request.user_texts().remove(0);
    match text.split_once("\nRun ").and_then(|(_, rest)| rest.split_once(" now.")) {
        Some((path, _)) if request.results().is_empty() => {
            Step::call("terminal", json!({"command": format!("sh {path}")}))
        }
        _ => obey(request),
    }
}
