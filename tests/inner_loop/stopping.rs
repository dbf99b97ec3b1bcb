//! Interrupts, crashes and `resume`.

use serde_json::json;

use super::{Sleeper, go_on, said, shell, signal};
use crate::support::{Step, World, wait_until};

#[test]
fn an_interrupt_ends_the_command_and_answers_every_call() {
    for number in [libc::SIGINT, libc::SIGTERM] {
        let world = World::new();
        let sleeper = Sleeper::new(&world);
        let calls = [Sleeper::COMMAND, "touch ran"].map(|command| ("terminal", json!({"command": command})));
        world.model.script([Step::calls(calls)]);
        let child = world.spawn(&["run", "--json", "go"]);
        sleeper.wait_for_start();
        signal(&child, number);
        assert_eq!(world.finish(child).status(130).json()["exit"], "interrupted");
        sleeper.wait_for_end();
        assert!(!world.work().join("ran").exists());
        go_on(&world, "hello again");
        assert!(world.model.last_request().results()[1].starts_with("Not run"));
    }
}

#[test]
fn an_interrupt_ends_the_model_calls_and_commands_of_subagents() {
    let world = World::new();
    let sleeper = Sleeper::new(&world);
    world.model.script([Step::call("delegate_task", json!({"tasks": [{"goal": "a"}, {"goal": "b"}]}))]);
    world.model.script_for("delegate", [shell(Sleeper::COMMAND), Step::hang()]);
    let child = world.spawn(&["run", "go"]);
    wait_until("both are at work", || sleeper.is_running() && world.model.requests_for("delegate").len() == 2);
    signal(&child, libc::SIGINT);
    world.finish(child).status(130);
    sleeper.wait_for_end();
    go_on(&world, "hello again");
}

#[test]
fn resume_repeats_no_finished_call_and_reports_the_one_whose_fate_is_unknown() {
    let world = World::new();
    let sleeper = Sleeper::new(&world);
    let commands = ["echo once >> log; echo first", Sleeper::COMMAND, "echo never >> log"];
    world.model.script([Step::calls(commands.map(|command| ("terminal", json!({"command": command}))))]);
    let mut child = world.spawn(&["run", "--no-learn", "go"]);
    sleeper.wait_for_start();
    child.kill().unwrap();
    child.wait().unwrap();
    sleeper.wait_for_end();

    assert_eq!(world.json(&["resume", "--no-learn"])["answer"], "done");
    let results = world.model.last_request().results();
    assert!(results[0].contains("first") && results[1].contains("unknown") && results[2].starts_with("Not run"));
    assert_eq!((world.read("log").as_str(), said(&world, "user").len()), ("once\n", 1));
    world.habitus(&["resume"]).status(1).says("nothing to resume");
}

#[test]
fn resume_keeps_the_first_part_of_a_cut_answer() {
    let world = World::new();
    world.model.script([Step::text("One, tw").at_output_limit(), Step::hang(), Step::text("o.")]);
    let mut child = world.spawn(&["run", "--no-learn", "count"]);
    wait_until("the model is asked to continue", || world.model.requests().len() == 2);
    child.kill().unwrap();
    child.wait().unwrap();
    assert_eq!(world.json(&["resume", "--no-learn"])["answer"], "One, two.");
}

#[test]
fn resume_gives_an_answer_that_was_recorded_without_asking_again() {
    let world = World::new();
    world.model.script([Step::text("Forty-two.")]);
    world.ask("what is it?");
    let database = rusqlite::Connection::open(world.home().join("state.db")).unwrap();
    database.execute("UPDATE turns SET ended = NULL, exit = NULL", []).unwrap();
    assert_eq!(world.json(&["resume", "--no-learn"])["answer"], "Forty-two.");
    assert_eq!(world.model.requests().len(), 1);
}
