use serde_json::json;

use super::{PIXEL, serving};
use crate::support::{Step, wait_until};

#[test]
fn a_session_is_followed_by_events_and_its_approvals_and_questions_are_answered() {
    let (world, _daemon, api) = serving("");
    let session = api.post("/v1/sessions", json!({"workdir": world.work()})).json(201);
    let path = format!("/v1/sessions/{}", session["id"].as_str().unwrap());
    let mut stream = api.send("GET", &format!("{path}/events"), "");
    assert_eq!(stream.next_event("opened")["session"], session["id"]);
    world.model.script([
        Step::call("terminal", json!({"command": "echo ran > log", "unsandboxed": true})),
        Step::call("clarify", json!({"question": "Which colour?"})),
        Step::text("Done."),
    ]);
    api.post(&format!("{path}/messages"), json!({"text": "Go", "images": [PIXEL]})).json(202);

    let approval = format!("{path}/approvals/{}", stream.next_event("approval")["id"]);
    wait_until("it is listed", || api.get("/v1/approvals")[0]["session"] == session["id"]);
    assert!(!world.work().join("log").exists());
    api.post(&approval, json!({"text": "yes"})).refused(400, "`decision`");
    api.post(&approval, json!({"decision": "once"})).json(200);
    let question = format!("{path}/approvals/{}", stream.next_event("question")["id"]);
    api.post(&approval, json!({"decision": "once"})).refused(404, "waits");
    wait_until("it is listed", || api.get("/v1/approvals")[0]["type"] == "question");
    api.post(&question, json!({"text": "teal"})).json(200);

    assert_eq!(stream.next_event("turn_ended")["answer"], "Done.");
    assert_eq!(world.read("log"), "ran\n");
    let request = world.model.requests_for("turn").pop().unwrap();
    assert!(request.results()[1].contains("teal") && request.raw.contains(PIXEL));
    wait_until("it is idle", || api.get(&path)["busy"] == false);
    api.send("DELETE", &path, "").json(200);
    api.send("GET", &path, "").refused(404, "no session");
}

#[test]
fn a_full_queue_refuses_and_stop_empties_it() {
    let (world, _daemon, api) = serving("");
    world.model.script([Step::hang()]);
    let path = api.new_session();
    let post = || api.post(&format!("{path}/messages"), json!({"text": "Go"}));
    post().json(202);
    wait_until("the model is asked", || world.model.requests().len() == 1);
    (0..100).for_each(|_| drop(post().json(202)));
    post().refused(429, "already waiting");
    api.send("DELETE", &path, "").refused(409, "stop it first");
    api.send("POST", &format!("{path}/stop"), "").json(202);
    wait_until("it is idle", || api.get(&path)["busy"] == false);
    let session = api.get(&path);
    assert_eq!((&session["waiting"], &session["turns"][0]["exit"]), (&json!(0), &json!("interrupted")));
}

#[test]
fn a_message_can_steer_the_turn_in_progress() {
    let (world, _daemon, api) = serving("");
    world.model.script([Step::call("clarify", json!({"question": "Ready?"})), Step::text("Done.")]);
    let path = api.new_session();
    api.post(&format!("{path}/messages"), json!({"text": "Go"})).json(202);
    wait_until("it asks", || api.get("/v1/approvals") != json!([]));
    api.post(&format!("{path}/messages"), json!({"text": "In metres", "steer": true})).json(202);
    api.post(&format!("{path}/approvals/1"), json!({"text": "yes"})).json(200);
    wait_until("it is idle", || api.get(&path)["busy"] == false);
    assert_eq!(api.get(&path)["turns"].as_array().unwrap().len(), 1);
    assert!(world.model.requests_for("turn")[1].raw.contains("In metres"));
}

#[test]
fn a_slash_command_answers_with_an_event() {
    let (_world, _daemon, api) = serving("");
    let path = api.new_session();
    let mut stream = api.send("GET", &format!("{path}/events"), "");
    stream.next_event("opened");
    api.post(&format!("{path}/commands"), json!({"line": "help"})).refused(400, "slash");
    api.post(&format!("{path}/commands"), json!({"line": "/help"})).json(202);
    assert!(stream.next_event("info")["text"].as_str().unwrap().contains("/undo"));
}
