//! Routing rules: what a skill in use appends to messages.

mod rules;
mod session;
mod tutor;

use serde_json::Value;

use crate::support::World;

const RULES: &str = r"
topic: {match: '^new case', say: Name the case.}
until: '^goodbye'
rules:
  - {name: urgent, match: ['\bfire\b', 着火], unless: drill, say: Give the emergency number first.}
  - {name: question, match: '\?$', say: Answer in one line.}
";
const URGENT: &str = "[desk, urgent: Give the emergency number first.]";
const QUESTION: &str = "[desk, question: Answer in one line.]";

fn with_rules(config: &str, rules: impl AsRef<[u8]>) -> World {
    let world = World::with_config(config);
    world.write_home("skills/desk/SKILL.md", "---\nname: desk\ndescription: Staff the front desk\n---\nBe kind.\n");
    world.write_home("skills/desk/routes.yaml", rules);
    world
}

/// Sends a message in the latest session, from a new process, and gives it as the model got it.
fn say(world: &World, message: &str) -> String {
    world.piped(&["-c", "--no-learn"], message).ok();
    world.model.last_request().user_texts().pop().unwrap()
}

/// The routes in the latest session's trace.
fn traced(world: &World) -> Vec<Value> {
    let session = world.json(&["session", "show", "--trace"]);
    let notes = session["turns"].as_array().unwrap().iter().flat_map(|turn| turn["notes"].as_array().unwrap());
    notes.filter(|note| note["kind"] == "skill_route").map(|note| note["data"].clone()).collect()
}
