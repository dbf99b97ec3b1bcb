//! Whole turns on generated models, whose weights spell out a fixed habit.

use std::fs;
use std::io::Write;
use std::process::Stdio;

use super::embedded_world;
use super::tiny::Tiny;
use crate::support::{World, wait_until};

/// A Qwen3 that answers "ok" to everything.
pub fn agreeable() -> Tiny {
    Tiny::following("qwen3", &[("\n", &["o"]), ("o", &["k"]), ("k", &["<|im_end|>"])])
}

/// It would start a call and fill it with nonsense. Held to the schemas, that becomes reading the file `r`.
fn reader(architecture: &'static str, opening: &str, end: &str) -> Tiny {
    Tiny::following(
        architecture,
        &[("\n", &[opening, "o"]), ("\"", &["r", "}"]), ("r", &["\""]), ("o", &["k"]), ("k", &[end])],
    )
}

fn world_with(model: &Tiny, lines: &str) -> World {
    let world = embedded_world(&format!("  name: ~/model\n{lines}"));
    model.save(&world.user().join("model"));
    world
}

fn log(world: &World) -> String {
    let files = fs::read_dir(world.home().join("logs")).into_iter().flatten().flatten();
    files.map(|file| fs::read_to_string(file.path()).unwrap()).collect()
}

#[test]
fn each_architecture_makes_a_valid_call_once_and_then_answers() {
    for model in [reader("qwen3", "<tool_call>", "<|im_end|>"), reader("llama", "{", "<|eot_id|>")] {
        let world = world_with(&model, "");
        world.write("r", "the file's content");
        let report = world.ask("go");
        assert_eq!((report["answer"].as_str(), report["steps"].as_u64()), (Some("ok"), Some(2)), "{report}");
        let session = world.habitus(&["session", "export", report["session"].as_str().unwrap()]).ok().stdout;
        assert!(session.contains("read_file") && session.contains("the file's content"), "{session}");
        // The second step read only what was new.
        let tokens = |kind: &str| report["usage"][kind].as_u64().unwrap();
        assert!(tokens("cached") > tokens("input") * 45 / 100, "{report}");
    }
}

#[test]
fn a_second_run_takes_the_stable_tier_from_disk_until_that_changes() {
    let world = world_with(&agreeable(), "");
    let cached = |prompt| world.ask(prompt)["usage"]["cached"].as_u64().unwrap();
    assert_eq!(cached("one"), 0);
    world.write("new.txt", "");
    assert!(cached("two") > 1000);
    world.write_home("SOUL.md", "Be kind.");
    assert_eq!(cached("three"), 0);
}

#[test]
fn an_idle_model_is_unloaded_and_comes_back() {
    let world = world_with(&agreeable(), "embedded: {idle_seconds: 0}\nlearning: {enabled: false}");
    let mut command = world.command(&[]);
    let mut chat = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut input = chat.stdin.take().unwrap();
    for times in 1..=2 {
        writeln!(input, "hello").unwrap();
        wait_until("the model is unloaded", || log(&world).matches("unloaded the idle").count() == times);
    }
    drop(input);
    world.finish(chat).ok();
    assert_eq!(log(&world).matches("loaded the embedded model").count(), 2);
}

#[test]
fn a_request_past_the_window_is_refused() {
    let world = world_with(&agreeable(), "  context_length: 300");
    world.habitus(&["run", "hello"]).status(1).says("window of 300");
}
