//! Another process holds the database's write lock for longer than any of the daemon's usual time-outs.

use std::time::{Duration, Instant};

use super::*;
use crate::http::Client;

const HOLD: Duration = Duration::from_secs(40);
/// More than any limit on requests that use the database at once.
const WAITING_REQUESTS: usize = 40;

/// The lock is let go only after the last read has been answered, so no read can have waited for it.
#[test]
fn reads_answer_while_the_write_lock_is_held_and_whatever_writes_is_done_afterwards() {
    let Scene { _daemon, world, app } = scene("allow: [ann], silence: 10");
    let api = Client::of(&world);
    app.ask("me", "before");
    settle(&world);

    // Two turns are at the model when the lock is taken: one will answer, and the other will want to write a file.
    let (answer, release_answer) = held(Step::text("Re: in the middle"));
    let (call, release_call) = held(Step::call("write_file", json!({"path": "stopped.txt", "content": "no"})));
    world.replies([answer, call]);
    app.say("ann", "in the middle");
    wait_until("the first is at the model", || world.model.requests().len() == 2);
    let session = api.new_session();
    api.post(&format!("{session}/messages"), json!({"text": "write it"})).json(202);
    wait_until("the second is at the model", || world.model.requests().len() == 3);

    let other_process = database(&world);
    other_process.execute_batch("BEGIN IMMEDIATE").unwrap();
    let taken = Instant::now();
    release_answer.store(true, Ordering::SeqCst);
    release_call.store(true, Ordering::SeqCst);
    app.event(json!({"sender": "me", "text": "during", "cursor": "7"}));
    let run = world.spawn(&["run", "--no-learn", "from the terminal"]);
    let _writes: Vec<_> = (0..WAITING_REQUESTS).map(|_| api.begin("POST", "/v1/sessions", "").unwrap()).collect();
    let read_for = |until: Duration| {
        while taken.elapsed() < until {
            assert_eq!(api.keyless().get("/health")["status"], "ok");
            assert_eq!(api.get("/v1/status")["failures"], json!([]));
            api.get("/v1/sessions");
            api.get(&session);
            assert_eq!(state_of(&world, "app"), "connected");
            world.json(&["session", "list"]);
            std::thread::sleep(Duration::from_secs(1));
        }
    };
    read_for(HOLD / 4);
    api.send("POST", &format!("{session}/stop"), "").json(202);
    read_for(HOLD);
    assert_eq!(app.texts("me"), ["Re: before"]);
    other_process.execute_batch("COMMIT").unwrap();

    assert_eq!(world.finish(run).ok().stdout, "Re: from the terminal\n");
    app.wait_for("me", 2);
    app.wait_for("ann", 1);
    settle(&world);
    assert_eq!(app.texts("me"), ["Re: before", "Re: during"]);
    assert_eq!(app.texts("ann"), ["Re: in the middle"]);
    assert_eq!(app.connections(), 1);
    assert_eq!(world.failures(), "");
    wait_until("the stopped turn has ended", || count(&world, "turns WHERE ended IS NULL") == 0);
    let workdir = api.get(&session)["workdir"].as_str().unwrap().to_owned();
    assert!(!std::path::Path::new(&workdir).join("stopped.txt").exists());
}

#[test]
fn status_answers_with_no_daemon_while_the_write_lock_is_held() {
    let world = World::new();
    world.write_home("memories/USER.md", "Prefers metric units");
    crate::http::add_skill(&world);
    world.status();
    let other_process = database(&world);
    other_process.execute_batch("BEGIN IMMEDIATE").unwrap();
    let mut status = world.spawn(&["status"]);
    wait_until("it has answered", || status.try_wait().unwrap().is_some());
    has(&world.finish(status).ok().stdout, "Failures   none");
}
