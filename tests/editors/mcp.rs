//! `habitus mcp`, as another agent sees it.

use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use super::has;
use super::peer::Peer;
use crate::support::{Step, World};

/// A home with a skill, a fact, and a session of the owner's and of a guest's.
pub fn learned_world() -> World {
    let world = World::new();
    world.write_home(".env", "SHOP_TOKEN=hunter2-hunter2-hunter2\n");
    world.write_home(
        "skills/invoices/SKILL.md",
        "---\nname: invoices\ndescription: File the monthly invoices\nmetadata:\n  parameters: month\n---\n\
         Run ${SKILL_DIR}/scripts/run with hunter2-hunter2-hunter2.\n",
    );
    for (name, script) in [("run", "echo \"Filed $PARAM_MONTH\""), ("check", "grep -q Filed")] {
        let path = world.write_home(&format!("skills/invoices/scripts/{name}"), format!("#!/bin/sh\n{script}\n"));
        std::fs::set_permissions(path, std::fs::Permissions::from_mode(0o755)).unwrap();
    }
    world.json(&["memory", "add", "--user", "Lives in Lisbon"]);
    world.model.script([Step::text("Descale it with citric acid."), Step::text("Noted")]);
    world.ask("How do I clean the kettle?");
    world.json(&["run", "--no-learn", "--person", "ana", "My kettle is a private matter"]);
    world
}

#[track_caller]
fn tool(client: &mut Peer, name: &str, arguments: Value) -> Value {
    let result = client.call("tools/call", json!({"name": name, "arguments": arguments}));
    assert_eq!(result["isError"], false, "{result}");
    assert_eq!(result["content"][0]["text"], result["structuredContent"].to_string());
    result["structuredContent"].clone()
}

#[track_caller]
fn failure(client: &mut Peer, name: &str, arguments: Value) -> Value {
    let result = client.call("tools/call", json!({"name": name, "arguments": arguments}));
    assert_eq!(result["isError"], true, "{result}");
    result["content"][0]["text"].clone()
}

#[test]
fn it_serves_skills_memory_and_the_owners_sessions_with_no_secret_and_no_model() {
    let world = learned_world();
    let mut client = Peer::mcp_client(&world, &[]);
    assert_eq!(tool(&mut client, "skills_list", json!({"query": "file my invoices"}))["skills"][0]["name"], "invoices");
    let skill = tool(&mut client, "skill_view", json!({"name": "invoices"}));
    has(&skill["text"], &format!("Run {}/skills/invoices/scripts/run", world.home().display()));
    assert!(!skill.to_string().contains("hunter2") && skill["files"].as_array().unwrap().len() == 3, "{skill}");
    has(tool(&mut client, "skill_view", json!({"name": "invoices", "file_path": "scripts/check"})), "grep -q");
    assert_eq!(tool(&mut client, "memory_show", json!({})), json!({"user": ["Lives in Lisbon"], "memory": []}));

    let found = tool(&mut client, "session_search", json!({"query": "kettle"}))["results"].clone();
    assert_eq!(found.as_array().unwrap().len(), 1, "{found}");
    has(tool(&mut client, "session_search", json!({"around_message_id": found[0]["message"]})), "citric acid");
    let guests = world.json(&["search", "kettle", "--person", "ana"])[0]["message"].clone();
    assert!(
        !failure(&mut client, "session_search", json!({"around_message_id": guests})).to_string().contains("private")
    );

    has(failure(&mut client, "skill_view", json!({"name": "invoice"})), "invoices");
    has(failure(&mut client, "skill_view", json!({"name": "invoices", "file_path": "../../.env"})), ".env");
    has(failure(&mut client, "skill_view", json!({})), "`name`");
    has(failure(&mut client, "session_search", json!({})), "give `query`");

    world.write_home("skills/later/SKILL.md", "---\nname: later\ndescription: Added meanwhile\n---\nText\n");
    has(tool(&mut client, "skills_list", json!({})), "Added meanwhile");
    assert_eq!(tool(&mut client, "skills_list", json!({"limit": 1}))["more"], 1);
    let db = rusqlite::Connection::open(world.home().join("state.db")).unwrap();
    db.execute("UPDATE skills SET state = 'quarantined' WHERE name = 'later'", []).unwrap();
    has(failure(&mut client, "skill_view", json!({"name": "later"})), "is quarantined");
    assert!(!tool(&mut client, "skills_list", json!({})).to_string().contains("Added meanwhile"));
    client.leave();
    assert_eq!(world.model.requests().len(), 2);
}

#[test]
fn it_is_read_only_unless_told_otherwise() {
    let world = learned_world();
    let add = json!({"action": "add", "content": "The shop closes on Mondays"});
    let mut client = Peer::mcp_client(&world, &[]);
    let tools = client.call("tools/list", json!({}))["tools"].as_array().unwrap().clone();
    assert!(tools.len() == 5 && tools.iter().all(|tool| tool["annotations"]["readOnlyHint"] == true));
    has(client.refused("tools/call", json!({"name": "memory", "arguments": add})), "--allow memory");
    assert!(!world.json(&["memory", "show"]).to_string().contains("Mondays"));

    let mut client = Peer::mcp_client(&world, &["--allow", "memory"]);
    has(
        client.refused("tools/call", json!({"name": "skill_run", "arguments": {"name": "invoices"}})),
        "--allow habits",
    );
    assert_eq!(tool(&mut client, "memory", add)["outcome"], "added");
    has(world.read_home("memories/MEMORY.md"), "Mondays");
    has(world.json(&["memory", "history"]), "over MCP");
    assert_eq!(tool(&mut client, "memory", json!({"action": "remove", "old_text": "Lisbon"}))["outcome"], "waiting");
    has(world.read_home("memories/USER.md"), "Lisbon");
}

#[test]
#[cfg_attr(not(machine_has_sandbox), ignore = "needs the sandbox")]
fn only_a_proven_or_approved_habit_is_listed_and_run() {
    crate::sandbox::require_sandbox();
    let world = learned_world();
    let mut client = Peer::mcp_client(&world, &["--allow", "habits"]);
    let run = json!({"name": "invoices", "parameters": {"month": "May"}});
    assert_eq!(tool(&mut client, "habits_list", json!({})), json!({"habits": []}));
    has(failure(&mut client, "skill_run", run.clone()), "is not a habit");
    world.json(&["skill", "approve", "invoices"]);
    assert_eq!(tool(&mut client, "habits_list", json!({}))["habits"][0]["parameters"], json!(["month"]));
    assert_eq!(tool(&mut client, "skill_run", run)["answer"], "Filed May");
    has(failure(&mut client, "skill_run", json!({"name": "invoices"})), "it takes: month");
}
