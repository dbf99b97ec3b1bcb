//! Use, outcomes, and what they do to a skill's state.

use super::*;

/// A skill's uses, successes and failures.
fn tally(world: &World) -> [u64; 3] {
    let stats = world.json(&["skill", "stats", NAME]);
    let stats = stats.get(0).unwrap_or(&stats);
    ["runs", "successes", "failures"].map(|count| stats["with"][count].as_u64().unwrap())
}

#[test]
fn runs_promote_a_helpful_skill_and_quarantine_a_harmful_one() {
    assert_eq!(library(&with_active_skill()), ["sales-total:active"]);

    let world = World::new();
    learn(&world, WRONG, Some(CHECK));
    use_skill(&world, WRONG).says("check of skill sales-total failed");
    assert!(last_note(&world).contains("total.txt should hold"), "the review sees the check's output");
    assert_eq!(library(&world), ["sales-total:trial"]);
    use_skill(&world, WRONG).says("quarantined");
    assert_eq!((library(&world), tally(&world)), (vec!["sales-total:quarantined".to_owned()], [2, 0, 2]));

    teach(&world, [patch(WRONG, RIGHT)]).says("Improved skill sales-total (checked, on trial)");
    teach(&world, [patch(RIGHT, WRONG)]).says("tried before, and failed");
}

#[test]
fn viewing_is_not_use_and_an_unknown_outcome_is_not_success() {
    let world = World::new();
    learn(&world, RIGHT, None);
    work(&world, REQUEST, view_and_run("ls"), []);
    work(&world, REQUEST, vec![terminal(RIGHT)], []);
    assert_eq!(tally(&world), [0, 0, 0]);
    use_skill(&world, RIGHT);
    work(&world, "/sales-total for May", vec![], []);
    assert_eq!((library(&world), tally(&world)), (vec!["sales-total:trial".to_owned()], [2, 0, 0]));
}

#[test]
fn feedback_outranks_the_check_which_outranks_the_next_message() {
    let world = World::new();
    learn(&world, RIGHT, Some(CHECK));
    use_skill(&world, RIGHT);
    say(&world, "No, that's wrong");
    assert_eq!(tally(&world), [1, 1, 0]);
    use_skill(&world, RIGHT);
    assert_eq!(library(&world), ["sales-total:trial"], "work that was corrected proves nothing");
    use_skill(&world, RIGHT).says("now active");
    assert!(say(&world, "/bad").says("back on trial").stdout.contains("failure for sales-total"));
    assert_eq!(tally(&world), [3, 2, 1]);
    say(&world, "/good").says("now active");
    world.habitus(&["run", "/good"]).status(1).says("continue one with -c");
}

#[test]
fn with_no_check_the_next_message_and_limits_decide() {
    let world = World::new();
    learn(&world, RIGHT, None);
    for thanks in ["Thanks!", "谢谢"] {
        use_skill(&world, RIGHT);
        say(&world, thanks);
    }
    assert_eq!(library(&world), ["sales-total:active"]);
    use_skill(&world, RIGHT);
    say(&world, "You forgot the refunds");
    world.configure("budget: {steps: 1}");
    world.model.script(turn(view_and_run(RIGHT)));
    world.habitus(&["run", REQUEST]).status(3).says("quarantined");
}

#[test]
fn a_checked_patch_goes_live_and_is_rolled_back_if_it_fails_twice() {
    let world = with_active_skill();
    teach(&world, [patch(RIGHT, WRONG)]).says("(checked, on trial)");
    use_skill(&world, WRONG);
    use_skill(&world, WRONG).says("back at revision 1");
    assert!(saved_text(&world).contains(RIGHT));
    assert_eq!((library(&world), history(&world).len()), (vec!["sales-total:active".to_owned()], 3));
}

#[test]
fn one_bad_run_does_not_spoil_a_working_skill() {
    let world = with_active_skill();
    (0..8).for_each(|_| drop(use_skill(&world, RIGHT)));
    let working = saved_text(&world);
    let rewrite = "---\nname: sales-total\ndescription: Use for sales.\n---\nGuess a figure.\n";
    let rewrite = ("skill_manage", json!({"action": "edit", "name": NAME, "content": rewrite}));
    let drop_check = ("skill_manage", json!({"action": "remove_file", "name": NAME, "file_path": "scripts/check"}));
    let delete = ("skill_manage", json!({"action": "delete", "name": NAME}));

    work(&world, REQUEST, view_and_run(WRONG), [rewrite.clone()]).says("fails on the finished work");
    teach(&world, [rewrite]).says("rewrites most");
    teach(&world, [patch("no header", "a header"), drop_check]).says("no check tests the change");
    teach(&world, [delete]).says("removes a skill that has worked");
    assert_eq!((saved_text(&world), library(&world)), (working, vec!["sales-total:active".to_owned()]));
    assert_eq!((tally(&world), waiting(&world).len()), ([11, 10, 1], 3));
}

#[test]
fn a_changed_input_is_repaired_in_the_steps_and_the_check_together() {
    let world = with_active_skill();
    let third = |text: &str| text.replace("$2", "$3");
    world.write("sales.csv", "1,7,100\n2,7,200\n");
    world.model.script(turn(view_and_run(&third(RIGHT))));
    world.model.script_for("review", turn([patch("$2", "$3"), write_file("scripts/check", &third(CHECK))]));
    world.habitus(&["run", REQUEST]).ok().says("Improved skill sales-total (checked, on trial)");
}
