//! Subagents and their roles.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::json;

use super::{plan, run, shell};
use crate::support::{Step, World};

#[test]
fn subagents_work_at_once_each_with_a_fresh_context() {
    let world = World::new();
    let arrived = Arc::new(AtomicUsize::new(0));
    world.model.respond("delegate", move |request| {
        arrived.fetch_add(1, Ordering::SeqCst);
        let arrived = arrived.clone();
        let goal = request.user_texts().remove(0);
        Step::text(&format!("did {goal}")).after(move || arrived.load(Ordering::SeqCst) == 3)
    });
    world.model.script([Step::call("delegate_task", json!({"tasks": [{"goal": "x"}, {"goal": "y"}, {"goal": "z"}]}))]);
    let report = world.ask("a private matter");
    assert_eq!(world.model.last_request().results(), ["## Task 1\ndid x\n\n## Task 2\ndid y\n\n## Task 3\ndid z"]);
    for request in world.model.requests_for("delegate") {
        assert!(!request.raw.contains("private matter"));
        assert!(!request.tool_names().iter().any(|name| ["memory", "skill_manage", "clarify"].contains(&&**name)));
    }
    assert_eq!(
        report["usage"]["input"],
        world.model.requests().iter().map(|request| request.input_tokens).sum::<u64>()
    );
    assert_eq!(world.json(&["session", "list"]).as_array().unwrap().len(), 1);
}

#[test]
fn a_role_gives_a_prompt_and_can_only_narrow_the_tools() {
    let world = World::new();
    world.write_home("agents/Critic.md", "---\r\ntools: read_file, memory\r\n---\r\nFind the flaws.\r\n");
    world.model.script_for("delegate", [shell("touch ran")]);
    world.call("delegate_task", json!({"goal": "review", "role": "critic"}));
    let request = world.model.requests_for("delegate").pop().unwrap();
    assert!(request.system().contains("Find the flaws.") && request.results()[0].contains("no tool `terminal`"));
    assert_eq!(request.tool_names(), ["read_file"]);
    assert!(!world.work().join("ran").exists());
    assert!(world.call("delegate_task", json!({"goal": "review", "role": "poet"})).contains("the roles are: Critic"));
}

#[test]
fn a_skill_brings_its_own_roles() {
    let world = World::new();
    world.write_home("skills/audit/SKILL.md", "---\nname: audit\ndescription: Audit books\n---\nAsk the checker.\n");
    world.write_home("skills/audit/agents/checker.md", "Check every sum.");
    let delegate = |role: &str| Step::call("delegate_task", json!({"goal": "check", "role": role}));
    world.model.script([
        delegate("audit/checker"),
        Step::call("skill_view", json!({"name": "audit"})),
        delegate("checker"),
    ]);
    world.ask("go");
    let requests = world.model.requests_for("delegate");
    assert!(requests.len() == 2 && requests.iter().all(|request| request.system().contains("Check every sum.")));
}

#[test]
fn depth_and_number_are_bounded() {
    let world = World::with_config("delegation: {depth: 2, per_turn: 3}");
    world.model.respond("delegate", |request| match request.results().pop() {
        Some(result) => Step::text(&result),
        None => Step::call("delegate_task", json!({"goal": "pass it on"})),
    });
    assert!(world.call("delegate_task", json!({"goal": "start"})).contains("no tool `delegate_task`"));
    assert_eq!(world.model.requests_for("delegate").len(), 4);
    assert!(world.call("delegate_task", json!({"tasks": vec![json!({"goal": "g"}); 4]})).contains("at most 3"));
    world.configure("delegation: {depth: 0}");
    assert!(world.call("delegate_task", json!({"goal": "g"})).contains("no tool"));
}

#[test]
fn a_parent_and_its_subagents_share_one_budget() {
    let world = World::with_config("budget: {steps: 6}");
    world.model.script([Step::call("delegate_task", json!({"goal": "dig"})), Step::text("Ran out.")]);
    world.model.script_for("delegate", (0..5).map(plan).chain([Step::text("Dug half.")]));
    assert_eq!(run(&world, "go").status(3).json()["answer"], "Ran out.");
    assert_eq!(world.model.requests().len(), 6 + 2, "the steps, and a grace call each");
    let result = &world.model.last_request().results()[0];
    assert!(result.contains("Unfinished") && result.contains("Dug half."), "{result}");
}

#[test]
fn a_subagent_that_fails_does_not_fail_its_parent_and_its_calls_are_indented() {
    let world = World::new();
    world.model.script([Step::call("delegate_task", json!({"goal": "dig"}))]);
    world.model.script_for("delegate", [shell("echo deep"), Step::error(401, "no entry")]);
    run(&world, "go").ok().says("▸ delegate_task dig\n  ✓ terminal echo deep");
    assert!(world.model.last_request().results()[0].contains("Unfinished"));
}
