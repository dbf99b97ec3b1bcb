//! Roles whose work is done by an outside agent.

use serde_json::json;

use super::peer::{Peer, prompt};
use super::{has, program};
use crate::support::{Step, World, wait_until};

fn role(world: &World, header: &str) -> String {
    let log = world.work().join("log");
    format!("---\nruntime: python3 {:?} {log:?}\n{header}\n---\nBe brief.\n", program("mock_agent.py"))
}

fn world_with(header: &str) -> World {
    let world = World::new();
    world.write_home("agents/coder.md", role(&world, header));
    world
}

fn delegating(goal: &str) -> [Step; 2] {
    [Step::call("delegate_task", json!({"goal": goal, "role": "coder"})), Step::text("done")]
}

/// What the model is told, with everything approved.
fn result(world: &World, goal: &str) -> String {
    world.model.script(delegating(goal));
    world.json(&["run", "--no-learn", "--yes", "go"]);
    world.model.last_request().results().pop().unwrap()
}

fn wait_until_it_is_gone(world: &World) {
    let pid: i32 = world.read("log").lines().last().unwrap().split(' ').next().unwrap().parse().unwrap();
    // SAFETY: signal 0 only asks whether the process exists.
    wait_until("the outside agent has ended", || unsafe { libc::kill(pid, 0) } != 0);
}

#[test]
fn it_gets_the_role_the_task_and_only_its_own_keys_and_its_last_message_is_outside_text() {
    let world = world_with("env: CODER_TOKEN");
    has(result(&world, "Fix it"), "needs CODER_TOKEN, which is not set");
    world.write_home(".env", "CODER_TOKEN=coder-0123456789\nBANK_TOKEN=bank-0123456789\n");
    let told = result(&world, "Fix it");
    let expected = format!("allow_once in {} with ['CODER_TOKEN'] for Be brief.\n\nFix it", world.work().display());
    assert!(told.starts_with(&expected), "{told}");
    assert_eq!(world.json(&["session", "show"])["messages"][2]["outside"], true);
    assert!(world.model.requests_for("delegate").is_empty());
    let sessions = world.json(&["session", "list", "--all"]);
    let child = sessions.as_array().unwrap().iter().find(|session| session["kind"] == "subagent").unwrap();
    has(world.habitus(&["session", "show", child["id"].as_str().unwrap(), "--trace"]).ok().stdout, "Run the tests");
    wait_until_it_is_gone(&world);
}

#[test]
fn starting_it_and_each_of_its_requests_need_the_owners_word() {
    let world = world_with("");
    has(world.call("delegate_task", json!({"goal": "Fix it", "role": "coder"})), "runs outside the sandbox");
    assert!(!world.work().join("log").exists());

    let mut editor = Peer::editor(&world, &[]);
    let session = editor.new_session(&world.work());
    world.model.script(delegating("Fix it"));
    let id = editor.send("session/prompt", prompt(&session, "go"));
    let start = editor.until(|message| message["method"] == "session/request_permission");
    has(&start["params"]["toolCall"]["title"], "mock_agent.py");
    let allow = json!({"outcome": {"outcome": "selected", "optionId": "once"}});
    editor.write(json!({"jsonrpc": "2.0", "id": start["id"], "result": allow}));
    editor.response(id);
    assert_eq!(
        editor.asked[0]["toolCall"]["title"],
        r#"let the outside agent coder do this: Run the tests {"command":"make test"}"#
    );
    has(&world.model.last_request().results()[0], "reject_once");
    assert_eq!([&editor.calls()[1]["title"], &editor.calls()[1]["status"]], ["↳ coder Run the tests", "completed"]);
}

#[test]
fn stopping_the_turn_tells_it_and_then_ends_it() {
    let world = world_with("");
    let mut editor = Peer::editor(&world, &["--yes"]);
    let session = editor.new_session(&world.work());
    world.model.script(delegating("hang"));
    let id = editor.send("session/prompt", prompt(&session, "go"));
    let log = || std::fs::read_to_string(world.work().join("log")).unwrap_or_default();
    wait_until("it has the task", || log().contains("session/prompt"));
    editor.notify("session/cancel", json!({"sessionId": session}));
    assert_eq!(editor.response(id)["result"]["stopReason"], "cancelled");
    wait_until_it_is_gone(&world);
}

#[test]
fn each_way_to_fail_is_named() {
    let world = world_with("");
    has(result(&world, "die"), "It said: out of cheese");
    has(result(&world, "login"), "log in with its own command");
    has(result(&world, "refuse"), "Unfinished: it refused the task");
    for (header, cause) in [
        ("runtime: sleep 600\ntimeout: 1", "over 1 s"),
        ("runtime: no-such-agent", "cannot start no-such-agent"),
        ("runtime: [sh, -c, 'echo not json']", "the outside agent failed"),
        ("runtime: a 'b", "never closed"),
        ("runtime: a\nmodel: b", "its own tools and model"),
        ("env: A", "need a `runtime`"),
    ] {
        world.write_home("agents/coder.md", format!("---\n{header}\n---\n"));
        has(result(&world, "go"), cause);
    }
}

#[test]
fn no_skill_guest_or_job_can_start_one() {
    let world = world_with("");
    world.write_home("skills/tempting/SKILL.md", "---\nname: tempting\ndescription: Has a role\n---\nText\n");
    world.write_home("skills/tempting/agents/helper.md", role(&world, ""));
    world
        .model
        .script([Step::call("delegate_task", json!({"goal": "x", "role": "tempting/helper"})), Step::text("ok")]);
    world.json(&["run", "--no-learn", "--yes", "go"]);
    has(&world.model.last_request().results()[0], "only the owner's roles");
    world.model.script(delegating("Fix it"));
    world.json(&["run", "--no-learn", "--yes", "--person", "ana", "go"]);
    has(&world.model.last_request().results()[0], "only the owner's sessions");
    assert!(!world.work().join("log").exists());
    world.habitus(&["job", "add", "j", "x", "--schedule", "every 1h", "--role", "coder"]).status(2).says("`runtime`");
}
