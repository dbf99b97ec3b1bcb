//! Paired trials. Left alone the model gets every fourth task right, and a skill can change that.

use super::*;

fn reply(request: &Recorded) -> Step {
    let text = request.user_texts().remove(0);
    let order = order(request);
    let number: u32 = order.trim_start_matches("say ").parse().unwrap();
    match () {
        () if text.contains("Guess wildly") => Step::text("no idea"),
        () if text.contains("Count carefully") || number.is_multiple_of(4) => obey(request),
        () => Step::text("not sure"),
    }
}

fn world_with_tasks(count: u32) -> World {
    let world = obedient("");
    world.model.respond("turn", reply);
    write_tasks(&world, counting(count));
    world
}

/// Has the agent write a skill, which is then on trial.
fn learn(world: &World, name: &str, description: &str, step: &str) {
    let content = format!(
        "---\nname: {name}\ndescription: {description}\n---\n## Goal\n{description}\n## Steps\n1. {step}\n\
         ## Pitfalls\n- None known for {name}.\n## Verification\nRead the answer back.\n"
    );
    let create = Step::call("skill_manage", json!({"action": "create", "name": name, "content": content}));
    world.model.script([Step::call("terminal", json!({"command": "touch work"})), create]);
    let run = world.habitus(&["run", &format!("Do the work, and keep it as {name}")]).ok();
    assert_eq!(state(world, name), "trial", "{run:#?}");
    world.model.respond("turn", reply);
}

fn state(world: &World, name: &str) -> Value {
    let skills = world.json(&["skill", "list"]);
    skills
        .as_array()
        .unwrap()
        .iter()
        .find(|skill| skill["name"] == name)
        .map_or(Value::Null, |skill| skill["state"].clone())
}

#[test]
fn a_helpful_skill_is_promoted_and_a_harmful_one_quarantined() {
    let world = world_with_tasks(24);
    learn(&world, "counting", "Gives exact figures. Use when asked for a number.", "Count carefully, digit by digit.");
    learn(&world, "hunches", "Saves time on riddles. Use for quizzes under pressure.", "Guess wildly and move on.");

    let trial = batch(&world, &["--compare", "counting"]).ok().json()["trial"].take();
    assert_eq!((&trial["verdict"], &trial["pairs"], &trial["wins"]), (&json!("helps"), &json!(24), &json!(18)));
    assert_eq!((&trial["success"]["with"], &trial["success"]["without"]), (&json!(1.0), &json!(0.25)));
    let ends = |measure: &str| [0, 1].map(|end| trial[measure]["interval"][end].as_f64().unwrap());
    assert!(
        ends("success")[0] > 0.4 && ends("success")[1] < 0.95 && ends("tokens")[0] > 0.0 && ends("steps") == [0.0; 2],
        "{trial}"
    );

    let said = world.habitus(&["batch", "tasks.jsonl", "--compare", "hunches"]).ok().stdout;
    assert!(said.contains("Verdict: harms") && said.contains("skill hunches is quarantined"), "{said}");
    assert_eq!([state(&world, "counting"), state(&world, "hunches")], ["active", "quarantined"]);
    assert_eq!(world.json(&["skill", "stats", "counting"])["trial"]["success"], trial["success"]);
    assert!(world.habitus(&["skill", "stats", "hunches"]).ok().stdout.contains("won 0 and lost 6"));

    // Looking at the figures again neither runs anything nor overrules the owner.
    let requests = asked(&world).len();
    world.json(&["skill", "restore", "hunches"]);
    batch(&world, &["--compare", "hunches"]).ok();
    assert_eq!((state(&world, "hunches"), asked(&world).len()), (json!("trial"), requests));
}

#[test]
fn the_owners_harmful_skill_is_only_proposed_for_quarantine() {
    let world = world_with_tasks(1);
    add_skill(&world, "hunches", "Guess wildly.");
    let trial = batch(&world, &["--compare", "hunches", "--repeat", "5"]).ok().json()["trial"].take();
    assert_eq!((&trial["verdict"], &trial["action"]), (&json!("inconclusive"), &Value::Null));
    batch(&world, &["--compare", "hunches", "--repeat", "6"]).ok();
    let waiting = world.json(&["review"]).to_string();
    assert!(
        waiting.contains("\"quarantine\"") && waiting.contains("0% succeeded with it and 100% without"),
        "{waiting}"
    );
    assert_eq!((state(&world, "hunches"), asked(&world).len()), (json!("active"), 12));
    world.json(&["review", "approve", "1"]);
    assert_eq!(state(&world, "hunches"), "quarantined");
}

#[test]
fn a_skills_check_judges_both_sides_and_an_edit_runs_its_side_again() {
    let world = world_with_tasks(0);
    add_skill(&world, "counting", "Count carefully.");
    write_tasks(
        &world,
        [json!({"prompt": "say 1"}), json!({"prompt": "say 4"}), json!({"prompt": "say 5", "expect": 5})],
    );
    batch(&world, &["--compare", "counting"]).status(1).says("line 2: a trial must tell right from wrong");
    world.write_home("skills/counting/scripts/check", "grep -qf \"$(dirname \"$0\")/pattern\"");
    world.write_home("skills/counting/scripts/pattern", "^[0-9]");
    let trial = batch(&world, &["--compare", "counting"]).ok().json()["trial"].take();
    assert_eq!((&trial["pairs"], &trial["wins"], asked(&world).len()), (&json!(3), &json!(2), 2 + 5));
}

#[test]
fn outages_and_unfinished_trials_count_for_nothing() {
    let world = world_with_tasks(8);
    add_skill(&world, "counting", "Count carefully.");
    let trial = batch(&world, &["--compare", "counting", "--max-tokens", "8000"]).status(3).json()["trial"].take();
    assert_eq!(
        (&trial["recorded"], &world.json(&["skill", "stats", "counting"])["trial"]),
        (&json!(false), &Value::Null)
    );
    world.model.respond("turn", |request| match order(request) == "say 7" && request.raw.contains("Count carefully") {
        true => Step::error(503, "overloaded"),
        false => reply(request),
    });
    let trial = batch(&world, &["--compare", "counting"]).status(1).json()["trial"].take();
    assert_eq!((&trial["pairs"], &trial["losses"]), (&json!(7), &json!(0)));
}
