//! Every call gets a result, and a model that gets nowhere is stopped.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use serde_json::json;

use super::{plan, run, said, shell};
use crate::support::{Step, World};

#[test]
fn every_call_gets_a_result_in_order() {
    let world = World::new();
    world.write("a.txt", "alpha");
    world.write("b.txt", "beta");
    let read = |path: &str| ("read_file", json!({"path": path}));
    world.model.script([
        Step::calls([read("a.txt"), read("missing.txt"), ("teleport", json!({})), read("b.txt")]),
        Step::raw_call("read_file", "{\"path"),
        Step::raw_call("read_file", "[1]"),
        Step::call("read_file", json!({})),
        Step::text("All read."),
    ]);
    let report = world.ask("read them");
    assert_eq!((&report["answer"], &report["steps"]), (&json!("All read."), &json!(5)));
    let results = world.model.last_request().results();
    let expected =
        ["alpha", "missing.txt", "no tool `teleport`", "beta", "not a valid JSON", "not a valid JSON", "path"];
    assert_eq!(results.len(), expected.len());
    for (result, expected) in results.iter().zip(expected) {
        assert!(result.contains(expected), "{result}");
    }
}

#[test]
fn a_read_after_a_write_in_the_same_step_sees_it() {
    let world = World::new();
    let write = ("terminal", json!({"command": "sleep 0.2; echo fresh > a.txt"}));
    world.model.script([Step::calls([write, ("read_file", json!({"path": "a.txt"}))])]);
    world.ask("go");
    assert!(world.model.last_request().results()[1].contains("fresh"));
}

#[test]
fn quoted_lists_and_truth_values_are_understood() {
    let result = World::new().call("todo", json!({"todos": "[{\"content\": \"wash\"}]", "merge": "False"}));
    assert_eq!(result, "1. [pending] wash");
}

#[test]
fn cut_arguments_never_run_and_are_not_retried_for_ever() {
    let half = Step::raw_call("terminal", "{\"command\": \"touch ran");
    for step in [half.clone(), half.at_output_limit(), shell("touch ran").at_output_limit()] {
        let world = World::new();
        world.model.respond("turn", move |_| step.clone());
        run(&world, "go").status(1).says("4 times in a row");
        assert_eq!(world.model.requests().len(), 4);
        assert!(!world.work().join("ran").exists());
    }
}

#[test]
fn an_answer_cut_at_the_output_limit_is_continued_and_never_lost() {
    let world = World::new();
    world.model.script([Step::text("One, tw").at_output_limit(), Step::text("o, three.")]);
    assert_eq!(world.ask("count")["answer"], "One, two, three.");
    world.model.respond("turn", |_| Step::text("la").at_output_limit());
    assert_eq!(run(&world, "sing").status(1).json()["answer"], "lalalala");
}

#[test]
fn an_empty_reply_is_not_an_answer() {
    let world = World::new();
    world.model.script([Step::text(" "), Step::text("Here.")]);
    assert_eq!(world.ask("go")["answer"], "Here.");
    assert_eq!(said(&world, "assistant"), ["Here."]);
}

#[test]
fn a_repeated_call_or_cycle_is_stopped_on_its_fifth_round() {
    for length in [1, 3] {
        let world = World::new();
        world.model.script((0..40).map(|step| shell(&format!("echo {}", step % length))));
        assert_eq!(run(&world, "go").status(3).says("same calls").json()["steps"], 5 * length);
        assert_eq!(said(&world, "note").iter().filter(|note| note.contains("three times")).count(), 1);
    }
}

#[test]
fn the_same_call_with_new_results_is_not_a_repeat() {
    let world = World::new();
    world.model.script((0..8).map(|_| shell("echo x >> log; wc -l < log")).chain((0..8).map(plan)));
    assert_eq!(world.ask("go")["steps"], 17);
}

#[test]
fn waiting_on_a_background_process_is_not_a_repeat() {
    let world = World::new();
    let start = Step::call("terminal", json!({"command": "sleep 600", "background": true}));
    world.model.script(
        [start].into_iter().chain((0..8).map(|_| Step::call("process", json!({"action": "poll", "session_id": "1"})))),
    );
    assert_eq!(world.ask("go")["steps"], 10);
}

#[test]
fn long_output_is_cut_between_characters_and_kept_whole() {
    for padding in 0..4 {
        let world = World::new();
        let text = format!("{}{}THE END", "a".repeat(padding), "记🙂".repeat(30_000));
        world.write("wide.txt", &text);
        world.model.script([shell("cat wide.txt"), Step::text(&"答🙂".repeat(200))]);
        world.piped(&["run", "--no-learn", &format!("{}{}", "a".repeat(padding), "问🙂".repeat(100))], &text).ok();
        let request = world.model.last_request();
        for shown in [&request.results()[0], &request.user_texts()[0]] {
            assert!(shown.len() < text.len() && shown.contains("THE END") && !shown.contains('\u{fffd}'));
            let path = shown.split(['\n', ' ']).find(|word| word.contains("/sessions/")).unwrap();
            assert!(std::fs::read_to_string(path.trim_end_matches([':', '.', ',', ';', ']'])).unwrap().contains(&text));
        }
        world.habitus(&["session", "show"]).ok();
    }
}

#[test]
fn reads_in_one_step_run_at_the_same_time() {
    let world = World::with_config("web: {allow_private: [127.0.0.1], timeout: 30}");
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    // No page is served until all three have been asked for.
    std::thread::spawn(move || {
        for mut stream in listener.incoming().take(3).flatten().collect::<Vec<_>>() {
            BufReader::new(&stream).lines().map_while(Result::ok).find(String::is_empty);
            let head = "HTTP/1.1 200 OK\r\ncontent-type: text/plain\r\ncontent-length: 8\r\nconnection: close";
            write!(stream, "{head}\r\n\r\ntogether").unwrap();
        }
    });
    let fetch = |page: u8| ("web_extract", json!({"urls": [format!("http://{address}/{page}")]}));
    world.model.script([Step::calls([1, 2, 3].map(fetch))]);
    world.ask("go");
    let results = world.model.last_request().results();
    assert!(results.len() == 3 && results.iter().all(|result| result.contains("together")), "{results:?}");
}
