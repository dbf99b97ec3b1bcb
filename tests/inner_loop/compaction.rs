//! Long work in a small window.

use serde_json::json;

use super::{go_on, plan, run, shell};
use crate::support::{Step, World};

const SMALL: &str = "  context_length: 8000\nrequests: {retries: 0}";

fn small_world(config: &str) -> World {
    let world = World::with_config(config);
    world.model.set_window(8_000);
    world.model.respond("compact", |_| Step::text("THE SUMMARY"));
    world
}

fn large_reads(world: &World, count: usize) -> Vec<Step> {
    let read = |number: usize| {
        world.write(&format!("{number}.txt"), format!("line of file {number}, 文件 🙂\n").repeat(2_000));
        Step::call("read_file", json!({"path": format!("{number}.txt")}))
    };
    (0..count).map(read).collect()
}

/// Steps that only a summary can make smaller.
fn wordy_steps(count: usize) -> impl Iterator<Item = Step> {
    (0..count).map(|number| shell(&format!("echo {number}")).saying(&"Some thoughts on this. ".repeat(80)))
}

#[test]
fn sixty_large_reads_fit_a_window_of_8000_tokens() {
    let world = small_world(SMALL);
    world.model.script(large_reads(&world, 60));
    assert_eq!(world.ask("read all sixty files")["steps"], 61);
    assert!(world.model.requests().iter().all(|request| request.raw.len() / 4 <= 8_000));
    for (number, request) in world.model.requests_for("turn").iter().enumerate().skip(1) {
        assert!(request.raw.contains("read all sixty files"));
        let newest = request.results().pop().unwrap();
        assert!(newest.matches(&format!("line of file {},", number - 1)).count() > 10, "{newest}");
    }
}

#[test]
fn old_output_is_shortened_before_anything_is_summarised_and_the_journal_keeps_it() {
    let world = World::with_config("  context_length: 200000\ncompaction: {working_tokens: 30000}");
    world.model.script(large_reads(&world, 20));
    world.ask("read them");
    let requests = world.model.requests();
    assert!(requests.iter().all(|request| request.purpose == "turn" && request.raw.len() / 4 < 33_000));
    assert!(world.model.last_request().results()[0].contains("Old output"));
    assert!(super::said(&world, "tool")[0].len() > 5_000);
    let new_prefixes = requests.windows(2).filter(|pair| !pair[1].extends(&pair[0])).count();
    assert!((1..=7).contains(&new_prefixes), "the cache was lost {new_prefixes} times");
}

#[test]
fn a_read_that_was_made_again_is_dropped() {
    let world = World::with_config("  context_length: 200000\ncompaction: {working_tokens: 30000}");
    world.write("note.txt", "a note of middling length ".repeat(8));
    let note = Step::call("read_file", json!({"path": "note.txt"}));
    world.model.script([note.clone(), note].into_iter().chain(large_reads(&world, 12)));
    world.ask("read them");
    let results = world.model.last_request().results();
    assert!(results[0].contains("made again later") && results[1].contains("middling"), "{results:#?}");
}

#[test]
fn a_summary_keeps_the_request_and_the_todo_list_in_a_child_session() {
    const REQUEST: &str = "Task B:  keep  “this”, word for word — 逐字";
    let world = small_world("  context_length: 100000\ncompaction: {working_tokens: 4000}");
    world.model.script([shell("echo A >> finished"), Step::text("A is done.")]);
    let parent = world.ask("Task A. My locker is 4711.")["session"].clone();
    let fact = json!({"action": "add", "target": "user", "content": "Their locker is 4711"});
    world.model.script_for("flush", [Step::call("memory", fact)]);
    world.model.script([plan(77)].into_iter().chain(wordy_steps(6)));
    world.json(&["run", "-c", REQUEST]);

    let last = world.model.last_request();
    let said = last.user_texts().join("\n");
    assert!(said.contains("THE SUMMARY") && said.contains(REQUEST) && said.contains("1. [pending] item 77"), "{said}");
    assert!(!last.raw.contains("Task A") && world.read("finished") == "A\n");
    assert!(world.model.requests_for("compact")[0].raw.contains("A is done."));
    assert!(world.read_home("memories/USER.md").contains("4711"));
    let sessions = world.json(&["session", "list"]);
    assert!(sessions.as_array().unwrap().iter().any(|session| session["parent"] == parent));

    world.configure("  context_length: 100000");
    let continued = world.json(&["run", "--no-learn", "--session", parent.as_str().unwrap(), "next"]);
    assert!(continued["session"] != parent && world.model.last_request().extends(&last));
}

#[test]
fn without_learning_no_facts_are_saved_before_a_summary() {
    for (config, flags) in [("", &["--no-learn"][..]), ("learning: {enabled: false}", &[])] {
        let world = small_world(&format!("{SMALL}\n{config}"));
        world.model.script(wordy_steps(9));
        world.json(&[&["run", "My locker is 4711."], flags].concat());
        assert!(!world.model.requests_for("compact").is_empty());
        assert!(world.model.requests_for("flush").is_empty());
    }
}

#[test]
fn a_failed_summary_loses_nothing_and_is_shown() {
    for failure in
        [Step::text("HALF A SUMMARY").dropped(), Step::text("HALF A SUMMARY").at_output_limit(), Step::text("")]
    {
        let world = small_world(SMALL);
        world.model.respond("compact", move |_| failure.clone());
        world.model.script(wordy_steps(9));
        run(&world, "go").ok().says("Could not summarise");
        let last = world.model.last_request();
        assert!(last.results().len() == 9 && !last.raw.contains("HALF A"));
        assert_eq!(world.json(&["session", "list"]).as_array().unwrap().len(), 1);
    }
}

#[test]
fn an_overflow_error_compacts_and_retries() {
    let world = small_world("  context_length: 200000");
    world.model.script(wordy_steps(20).chain(large_reads(&world, 4)));
    assert_eq!(world.ask("go")["steps"], 25);
    let refused = world.model.requests().iter().filter(|request| request.raw.len() / 4 > 8_000).count();
    assert_eq!(refused, 1, "the real window is learnt once");
}

#[test]
fn a_step_larger_than_the_window_is_absorbed() {
    let world = small_world(SMALL);
    let write = Step::call("write_file", json!({"path": "big.txt", "content": "word ".repeat(8_000)}));
    large_reads(&world, 30);
    let reads = Step::calls((0..30).map(|number| ("read_file", json!({"path": format!("{number}.txt")}))));
    world.model.script([write, reads]);
    assert_eq!(world.ask("go")["steps"], 3);
    assert!(world.model.requests().iter().all(|request| request.raw.len() / 4 <= 8_000));
}

#[test]
fn a_message_larger_than_the_window_is_refused_and_the_session_goes_on() {
    let world = small_world(SMALL);
    run(&world, &"far too much ".repeat(5_000)).status(1).says("does not fit");
    assert_eq!(go_on(&world, "something short")["answer"], "done");
}
