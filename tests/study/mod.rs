//! `study`: a whole course as a daily job, and what its helper accepts and refuses.

mod course;
mod helper;

use std::process::Command;

use serde_json::{Value, json};

use crate::support::World;

/// A world with a small codebase to study, and a bare Python first on `PATH`: it has no packages, and starts quickly.
fn world() -> World {
    let mut world = World::with_config("learning: {enabled: false}");
    world.set_env("HABITUS_BUNDLED_SKILLS", "on");
    let (venv, bin) = (world.user().join("venv"), world.user().join("venv/bin"));
    assert!(Command::new("python3").args(["-m", "venv", "--without-pip"]).arg(venv).status().unwrap().success());
    world.set_env("PATH", &format!("{}:{}", bin.display(), std::env::var("PATH").unwrap()));
    world.write("limits.sh", "RETRIES=4\n");
    world
}

fn script(world: &World) -> String {
    world.home().join("skills/.bundled/study/scripts/study.py").display().to_string()
}

/// The longest plan that is allowed: 24 topics, each with an id of 24 characters.
fn plan() -> Value {
    let week = |week: usize| {
        let of_week = |at| json!({"id": topic(week * 4 + at), "title": "Retries <b>", "sources": ["limits.sh"]});
        json!({"goal": "Know the limits", "topics": (0..4).map(of_week).collect::<Vec<_>>()})
    };
    json!({"weeks": (0..6).map(week).collect::<Vec<_>>()})
}

fn topic(number: usize) -> String {
    format!("a-rather-long-topic-id{number:02}")
}

fn lesson(focus: &str, way: &str) -> String {
    let section = "Each retry costs one call. ".repeat(4);
    let other = if way == "analogy" { "deduction" } else { "analogy" };
    format!("# Retries\nFocus: {focus}\n\n## {way}\n{section}\n\n## {other}\n{section}")
}

/// Two questions, whose keys are 4 and 8.
fn exam(topic: &str) -> Value {
    let question = |way: &str, ask: &str, factor: u32| {
        let run = format!(". ./limits.sh; echo $((RETRIES * {factor}))");
        json!({"topic": topic, "way": way, "ask": ask, "run": run, "expect": 4 * factor, "why": "See limits.sh."})
    };
    json!({"questions": [question("empirical-testing", "How many retries?", 1), question("counterfactuals", "And doubled?", 2)]})
}

fn analysis(wrong: &[String]) -> Value {
    let mark = |id| json!({"id": id, "verdict": "wrong", "weak": "Doubling", "cause": "You added two."});
    let marks: Vec<_> = wrong.iter().map(mark).collect();
    json!({"marks": marks, "critical-thinking": "It assumes a sum.", "induction": "It recurs."})
}

fn steering(topic: &str, text: &str) -> Value {
    json!({"focus": {"topic": topic, "text": text}, "systems-thinking": "All rests on it.", "induction": "Steady."})
}
