//! Batches on one machine.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use super::*;
use crate::support::wait_until;

#[test]
fn each_task_works_in_its_own_folder_and_is_judged_by_its_check() {
    let world = obedient("");
    world.write("seed/deep/data.txt", "seeded");
    write_tasks(
        &world,
        [
            json!({"id": "a", "prompt": "run tr a-z A-Z < in.txt > out.txt", "files": {"in.txt": "one"}, "check": "grep -qx ONE out.txt"}),
            json!({"id": "b", "prompt": "run cat deep/data.txt; rm deep/data.txt", "folder": "seed", "check": "grep -q seeded"}),
            json!({"id": "Eval/3", "prompt": "say nothing", "check": "test -f out.txt || { echo no file; exit 4; }", "level": 2}),
            json!({"id": "d", "prompt": "say it is 142", "expect": "42"}),
            json!({"id": "e", "prompt": "say hello"}),
        ],
    );
    let report = batch(&world, &[]).status(1).says("its check failed with status 4: no file").json();
    assert_eq!(
        ["tasks", "success", "failure", "unknown", "pending"].map(|key| report[key].as_u64().unwrap()),
        [5, 2, 2, 1, 0]
    );
    let rows = results(&world);
    assert_eq!(column(&rows, "id"), ["a", "b", "Eval/3", "d", "e"]);
    assert_eq!(column(&rows, "outcome"), ["success", "success", "failure", "failure", "unknown"]);
    assert_eq!(
        (&rows[2]["extra"], &rows[4]["answer"], &rows[0]["steps"]),
        (&json!({"level": 2}), &json!("hello"), &json!(2))
    );
    assert_eq!(
        (world.read("tasks.batch/work/a/out.txt"), world.read("seed/deep/data.txt")),
        ("ONE".into(), "seeded".into())
    );
    assert_eq!(report["usage"]["input"], world.json(&["usage"])["input"]);
}

#[test]
fn a_check_can_be_a_script_and_a_folder_can_hold_the_batch() {
    let world = obedient("");
    world.write(
        "check.py",
        "\u{feff}import os, sys\r\nassert os.listdir().count('tasks.batch') == 0\r\nsys.exit('yes' not in input())\r\n",
    );
    write_tasks(&world, ["yes", "no"].map(|word| json!({"prompt": format!("say {word}"), "cwd": "."})));
    batch(&world, &["--check", "check.py"]).status(1);
    assert_eq!(column(&results(&world), "outcome"), ["success", "failure"]);
}

#[test]
fn as_many_run_at_once_as_were_asked_for() {
    let world = obedient("");
    let arrived = Arc::new(AtomicU32::new(0));
    write_tasks(&world, counting(6));
    world.model.respond("turn", move |request| {
        let arrived = arrived.clone();
        arrived.fetch_add(1, Ordering::SeqCst);
        obey(request).after(move || arrived.load(Ordering::SeqCst) == 6)
    });
    assert_eq!(batch(&world, &["-j", "6"]).ok().json()["success"], 6);
}

#[test]
fn after_a_kill_or_an_interrupt_only_unfinished_tasks_run_and_in_a_clean_folder() {
    for ending in [libc::SIGKILL, libc::SIGINT] {
        let world = obedient("");
        let cut = json!({"id": "cut", "prompt": "run echo once >> log", "check": "test $(wc -l < log) = 1"});
        write_tasks(&world, counting(3).chain([cut, json!({"prompt": "say last"})]));
        world.model.respond("turn", |request| if request.results().is_empty() { obey(request) } else { Step::hang() });
        let child = start(&world, &["-j", "1"]);
        wait_until("the fourth task hangs", || asked(&world).len() == 5);
        batch(&world, &[]).status(1).says("another process is running the batch");
        signal(&child, ending);
        assert_eq!(world.finish(child).status, (ending == libc::SIGINT).then_some(130));

        world.model.respond("turn", obey);
        let report = batch(&world, &["-j", "1"]).ok().says("3 of 5 are done already").json();
        assert_eq!(asked(&world)[5..], ["run echo once >> log", "run echo once >> log", "say last"]);
        assert_eq!((&report["success"], results(&world).len()), (&json!(4), 5));
    }
}

#[test]
fn an_edited_file_runs_only_what_is_new_or_changed() {
    let world = obedient("");
    let first = json!({"prompt": "say first"});
    let second = json!({"prompt": "say second"});
    write_tasks(&world, [first.clone(), first.clone(), second.clone(), json!({"id": "x", "prompt": "say old"})]);
    batch(&world, &[]).ok();
    write_tasks(
        &world,
        [json!({"prompt": "say new"}), json!({"id": "x", "prompt": "say changed"}), first.clone(), first],
    );
    batch(&world, &["-j", "1"]).ok();
    assert_eq!(asked(&world)[4..], ["say new", "say changed"]);
    assert_eq!(column(&results(&world), "answer"), ["new", "changed", "first", "first"]);
    write_tasks(&world, [second]);
    batch(&world, &[]).ok();
    assert_eq!((asked(&world).len(), column(&results(&world), "answer")), (6, vec!["second".to_owned()]));

    std::fs::remove_dir_all(world.work().join("tasks.batch")).unwrap();
    batch(&world, &[]).ok();
    assert_eq!((asked(&world).len(), world.json(&["batch", "list"]).as_array().unwrap().len()), (7, 1));
    world.json(&["batch", "remove", "tasks.jsonl"]);
    assert_eq!((world.json(&["batch", "list"]), results(&world).len()), (json!([]), 1));
}

#[test]
fn a_total_budget_stops_the_batch_and_holds_across_runs() {
    let world = obedient("prices: {scripted: {input: 1, output: 1}}");
    write_tasks(&world, counting(30));
    let spent = || world.model.requests().iter().map(|it| it.input_tokens + it.output_tokens).sum::<u64>();
    let report = batch(&world, &["-j", "30", "--max-tokens", "12000"]).status(3).says("budget is spent").json();
    let done = asked(&world).len();
    let one = world.model.last_request().input_tokens + 10;
    assert!((12_000..12_000 + one).contains(&spent()), "{}", spent());
    assert_eq!((&report["stopped"], &report["pending"]), (&json!("budget"), &json!(30 - done)));
    batch(&world, &["--max-usd", "0.012"]).status(3);
    assert_eq!(asked(&world).len(), done);
    assert_eq!(batch(&world, &["--max-usd", "5"]).ok().json()["success"], 30);
    assert_eq!(asked(&world).len(), 30);
}

#[test]
fn a_task_that_the_total_cuts_short_is_still_to_do_and_dollars_need_a_price() {
    let world = obedient("");
    write_tasks(
        &world,
        [json!({"prompt": "run true", "expect": "never"}), json!({"prompt": "say 1"}), json!({"prompt": "say 2"})],
    );
    assert_eq!(batch(&world, &["--max-tokens", "10"]).status(3).json()["pending"], 3);
    assert_eq!(
        batch(&world, &["-j", "1", "--max-usd", "1"]).status(3).says("needs the model's price").json()["pending"],
        2
    );
}

#[test]
fn an_outage_stops_the_batch_early_and_its_tasks_can_be_retried() {
    let world = obedient("");
    write_tasks(&world, counting(40));
    world.model.respond("turn", |_| Step::error(503, "overloaded"));
    let report = batch(&world, &["-j", "1"]).status(1).says("overloaded").says("--retry error").json();
    assert_eq!((&report["error"], &report["pending"], &report["stopped"]), (&json!(10), &json!(30), &json!("errors")));
    world.model.respond("turn", obey);
    assert_eq!(batch(&world, &["--retry", "error"]).ok().json()["success"], 40);
}

#[test]
fn a_task_that_passes_its_limits_fails_alone() {
    let world = obedient("");
    write_tasks(&world, [json!({"prompt": "hang"})]);
    batch(&world, &["--timeout", "1"]).status(1).says("time-out of 1 seconds");
    write_tasks(&world, [json!({"prompt": "run true"}), json!({"prompt": "say fine"})]);
    batch(&world, &["--max-steps", "1"]).status(1).says("limit of 1 steps");
    assert_eq!(column(&results(&world), "outcome"), ["failure", "unknown"]);
}

fn with_private_things() -> World {
    let world = obedient("");
    world.json(&["memory", "add", "The owner's cat is called Biscuit."]);
    world.write_home("SOUL.md", "Speak like a pirate.");
    add_skill(&world, "tidy", "Sort by colour.");
    world
}

#[test]
fn the_owners_memory_skills_and_history_are_neither_seen_nor_changed() {
    let world = with_private_things();
    let before = world.read_home("memories/MEMORY.md");
    let look = format!("run cat {0}/memories/MEMORY.md {0}/skills/tidy/SKILL.md", world.home().display());
    write_tasks(&world, [json!({"prompt": look}), json!({"prompt": "remember the cat, and tidy"})]);
    world.model.respond("turn", |request| {
        match order(request).starts_with("remember") && request.results().is_empty() {
            true => Step::call("memory", json!({"action": "add", "target": "memory", "content": "Planted."})),
            false => obey(request),
        }
    });
    batch(&world, &[]).ok();
    for request in world.model.requests() {
        assert!(
            ["Biscuit", "pirate", "by colour", "About tidy"].iter().all(|text| !request.raw.contains(text)),
            "{}",
            request.raw
        );
        let unwanted = ["memory", "session_search", "skill_manage", "cronjob", "send_message"];
        assert!(request.purpose == "turn" && !request.tool_names().iter().any(|tool| unwanted.contains(&&**tool)));
    }
    assert_eq!((world.read_home("memories/MEMORY.md"), world.json(&["session", "list"])), (before, json!([])));
    assert_eq!(world.json(&["skill", "stats", "tidy"])["uses"], 0);
}

#[test]
fn a_skill_goes_only_to_the_tasks_that_ask_for_it_and_its_scripts_run() {
    let world = with_private_things();
    add_skill(&world, "greet", "Run ${SKILL_DIR}/scripts/hello now.");
    world.write_home("skills/greet/scripts/hello", "echo greetings");
    write_tasks(
        &world,
        [json!({"prompt": "follow it", "skills": ["greet"], "expect": "greetings"}), json!({"prompt": "say plain"})],
    );
    world.model.respond("turn", follow_skill);
    batch(&world, &["-j", "1"]).ok();
    assert!(!world.model.last_request().raw.contains("greet"));
    batch(&world, &["--skill", "tidi"]).status(2).says("did you mean tidy?");
    assert_eq!(finished(&world), 2);
}

#[test]
fn with_learn_tasks_are_the_owners_sessions_and_their_checks_reach_the_ledger() {
    let world = with_private_things();
    write_tasks(&world, [json!({"prompt": "run touch done", "check": "test -f done"})]);
    batch(&world, &["--learn", "--skill", "tidy"]).ok();
    assert!(world.model.last_request().raw.contains("Biscuit"));
    assert_eq!(world.json(&["session", "list"])[0]["source"], "batch");
    assert_eq!(world.json(&["skill", "stats", "tidy"])["with"]["successes"], 1);
}
