//! The limits of a turn and of a day.

use serde_json::json;

use super::{COSTLY, plan, run, said, shell};
use crate::support::{Step, World};

#[test]
fn the_step_limit_warns_and_then_allows_one_grace_call() {
    let world = World::with_config("budget: {steps: 10}");
    world.model.script((0..10).map(plan).chain([Step::text("Half done.")]));
    let report = run(&world, "go").status(3).says("budget.steps").json();
    assert_eq!((&report["exit"], &report["answer"]), (&json!("limit"), &json!("Half done.")));
    assert_eq!(report["passing"], false);
    let requests = world.model.requests();
    let first_with = |text: &str| requests.iter().position(|request| request.raw.contains(text));
    assert_eq!((first_with("About 3 steps"), first_with("must stop"), requests.len()), (Some(7), Some(10), 11));
    assert!(requests.windows(2).all(|pair| pair[1].extends(&pair[0])));
}

#[test]
fn no_tool_runs_in_the_grace_call_and_the_session_goes_on() {
    let world = World::with_config("budget: {steps: 1}");
    world.model.script([plan(1), shell("touch ran")]);
    run(&world, "go").status(3);
    assert!(!world.work().join("ran").exists());
    assert!(said(&world, "tool")[1].starts_with("Not run"));
    assert_eq!(super::go_on(&world, "and now?")["answer"], "done");
}

#[test]
fn tokens_and_money_end_a_turn() {
    for (limit, key) in [("tokens: 12000", "budget.tokens"), ("usd: 12", "budget.usd")] {
        let world = World::with_config(&format!("{COSTLY}\nbudget: {{{limit}}}"));
        world.model.script((0..80).map(plan));
        run(&world, "go").status(3).says(key);
        let used: Vec<_> = world.model.requests().iter().map(|r| r.input_tokens + r.output_tokens).collect();
        let through = |left_out: usize| used[..used.len() - left_out].iter().sum::<u64>();
        assert!(through(2) < 12_000 && through(1) >= 12_000, "one call crosses the limit, one reports: {used:?}");
    }
}

#[test]
fn a_refused_request_costs_no_step() {
    let world = World::with_config("budget: {steps: 2}");
    let busy = Step::error(503, "busy").header("retry-after", "0");
    world.model.script([busy.clone(), plan(1), busy, Step::text("Fine.")]);
    assert_eq!(world.ask("go")["steps"], 2);
}

#[test]
fn the_daily_cap_stops_model_calls_until_local_midnight_and_nothing_else() {
    let mut world = World::with_config(&format!("{COSTLY}\nbudget: {{daily_usd: 0.1}}\ntimezone: Asia/Tokyo"));
    world.set_env("HABITUS_NOW", "2027-03-01T14:00:00Z");
    world.model.script([plan(1), plan(2)]);
    run(&world, "go").status(3).says("budget.daily_usd");
    assert_eq!(run(&world, "again").status(3).json()["passing"], true);
    assert!(world.piped(&[], "/usage\n").ok().stdout.contains("1 call"));
    assert_eq!(world.model.requests().len(), 1);
    world.set_env("HABITUS_NOW", "2027-03-01T15:01:00Z");
    world.model.script([]);
    world.ask("a new day");
}

#[test]
fn the_daily_cap_covers_the_review() {
    let world = World::with_config(&format!("{COSTLY}\nbudget: {{daily_usd: 0.1}}"));
    world.habitus(&["run", "remember that I drink tea"]).ok();
    assert_eq!(world.model.requests().len(), 1);
}

#[test]
fn a_model_of_unknown_price_is_capped_in_tokens_and_a_free_one_is_not() {
    let world = World::with_config("budget: {daily_tokens: 100}");
    assert_eq!(world.ask("go")["usage"]["usd"], json!(null));
    run(&world, "again").status(3).says("budget.daily_tokens");
    world.configure("budget: {daily_tokens: 100, daily_usd: 0, usd: 0}\nprices:\n  scripted: {input: 0, output: 0}");
    world.ask("again");
}
