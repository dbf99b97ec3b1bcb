use std::process::Child;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::json;

use crate::support::{Daemon, Step, World, wait_until};

/// A reply that is held back until the function is called.
fn held(step: Step) -> (Step, impl Fn()) {
    let open = Arc::new(AtomicBool::new(false));
    let gate = open.clone();
    (step.after(move || gate.load(Ordering::SeqCst)), move || open.store(true, Ordering::SeqCst))
}

fn start_turn(world: &World, arguments: &[&str]) -> Child {
    let before = world.model.requests().len();
    let child = world.spawn(&[&["run", "--no-learn", "--json"], arguments].concat());
    wait_until("the model is asked", || world.model.requests().len() > before);
    child
}

fn last_said(world: &World) -> String {
    world.json(&["session", "show"])["messages"].as_array().unwrap().last().unwrap()["text"]
        .as_str()
        .unwrap()
        .to_owned()
}

#[test]
fn a_turn_runs_in_the_callers_folder_survives_the_caller_and_can_be_rejoined() {
    let world = World::new();
    let _daemon = Daemon::start(&world);
    let (work, release) = held(Step::call("write_file", json!({"path": "here.txt", "content": "yes"})));
    let (answer, finish) = held(Step::text("All written"));
    world.model.script([work, answer]);
    let mut caller = start_turn(&world, &["write it"]);
    caller.kill().unwrap();
    caller.wait().unwrap();
    release();
    wait_until("the work goes on", || world.model.requests().len() == 2);
    assert_eq!(world.read("here.txt"), "yes");

    let mut follower = world.spawn(&["resume"]);
    let mut replayed = std::io::BufRead::lines(std::io::BufReader::new(follower.stderr.take().unwrap()));
    assert!(replayed.any(|line| line.unwrap().contains("here.txt")));
    finish();
    assert_eq!(world.finish(follower).ok().stdout, "All written\n");
    assert_eq!(world.model.requests().len(), 2);
}

#[test]
fn turns_of_a_session_are_ordered_while_other_sessions_go_on() {
    let world = World::new();
    let _daemon = Daemon::start(&world);
    let session = world.ask("open")["session"].as_str().unwrap().to_owned();
    let (slow, release) = held(Step::text("first"));
    world.model.script([slow, Step::text("elsewhere"), Step::text("second")]);
    let first = start_turn(&world, &["--session", &session, "one"]);
    let second = world.spawn(&["run", "--no-learn", "--json", "--session", &session, "two"]);
    wait_until("the second waits", || world.status()["daemon"]["busy_sessions"] == 2);
    assert_eq!(world.ask("another session")["answer"], "elsewhere");
    release();
    assert_eq!([first, second].map(|child| world.finish(child).ok().json()["answer"].clone()), ["first", "second"]);
    assert!(world.model.last_request().extends(&world.model.requests()[1]));
}

#[test]
fn ctrl_c_stops_a_hosted_turn() {
    let world = World::new();
    let _daemon = Daemon::start(&world);
    world.model.script([Step::hang()]);
    let caller = start_turn(&world, &["think"]);
    assert_eq!(unsafe { libc::kill(caller.id() as i32, libc::SIGINT) }, 0);
    assert_eq!(world.finish(caller).status(130).json()["exit"], "interrupted");
}

#[test]
fn a_cut_turn_is_resumed_after_a_crash_or_a_stop() {
    for crash in [true, false] {
        let world = World::with_config("daemon: {stop_grace: 0}");
        let daemon = Daemon::start(&world);
        world.model.script([
            Step::call("terminal", json!({"command": "echo once >> log"})),
            Step::hang(),
            Step::text("Finished"),
        ]);
        let caller = start_turn(&world, &["work"]);
        wait_until("the second request hangs", || world.model.requests().len() == 2);
        if crash {
            daemon.kill()
        } else {
            daemon.stop(&world)
        }
        world.finish(caller).status(1).says("the daemon has stopped");
        let _daemon = Daemon::start(&world);
        wait_until("the turn is finished", || last_said(&world) == "Finished");
        assert_eq!(world.read("log"), "once\n");
    }
}

#[test]
fn a_turn_that_was_never_the_daemons_is_left_alone() {
    let world = World::new();
    world.model.script([Step::hang()]);
    let mut caller = start_turn(&world, &["abandoned"]);
    caller.kill().unwrap();
    caller.wait().unwrap();
    Daemon::start(&world).stop(&world);
    assert_eq!(world.model.requests().len(), 1);
}

#[test]
fn stopping_lets_a_running_turn_finish() {
    let world = World::with_config("daemon: {stop_grace: 120}");
    let _daemon = Daemon::start(&world);
    let (answer, release) = held(Step::text("Just in time"));
    world.model.script([answer]);
    let caller = start_turn(&world, &["work"]);
    let stopper = world.spawn(&["daemon", "stop"]);
    wait_until("new work is refused", || world.habitus(&["run", "/help"]).stderr.contains("stopping"));
    release();
    assert_eq!(world.finish(caller).ok().json()["answer"], "Just in time");
    world.finish(stopper).ok();
}

#[test]
fn the_daemon_does_the_learning_after_the_caller_has_gone() {
    let world = World::new();
    let _daemon = Daemon::start(&world);
    let (saving, release) =
        held(Step::call("memory", json!({"action": "add", "target": "user", "content": "Their locker is 41"})));
    world.model.script_for("review", [saving]);
    world.json(&["run", "Remember that my locker is 41"]);
    release();
    wait_until("the fact is saved", || world.habitus(&["memory", "show"]).ok().stdout.contains("locker is 41"));
}
