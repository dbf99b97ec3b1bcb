//! When rules start and stop, and what a session keeps of them.

use serde_json::json;

use super::{QUESTION, RULES, URGENT, say, traced, with_rules};
use crate::support::Step;

#[test]
fn rules_end_by_command_by_their_own_words_and_with_the_session() {
    let world = with_rules("", RULES);
    let shown = world.piped(&["--no-learn"], "/routes\n/desk\n/routes\n/routes fire\n/routes calm\n/routes off\n").ok();
    let expected = "No skill with routing rules is in use.\ndone\ndesk routes your messages; /routes off ends it.\n\
        desk/urgent: Give the emergency number first.\nNo rule of desk matches.\ndesk no longer routes your messages.\n";
    assert_eq!(shown.stdout, expected);
    assert!(!say(&world, "fire").contains(URGENT));

    say(&world, "/desk");
    assert!(say(&world, "Goodbye?").contains("desk is no longer in use"));
    assert!(!say(&world, "fire").contains(URGENT));
    say(&world, "/desk");
    assert!(!say(&world, "/new\nfire").contains(URGENT));
}

#[test]
fn undoing_a_turn_undoes_what_it_did_to_the_rules_and_the_topic() {
    let world = with_rules("", RULES);
    assert!(say(&world, "/desk new case: keys").contains("the topic now, in place of any earlier one. Name the case."));
    say(&world, "new case: parcels");
    assert!(say(&world, "where?").contains("(\"new case: parcels\")"));
    assert!(say(&world, "/undo\n/undo\nwhere?").contains("(\"new case: keys\")"));
    assert!(!say(&world, "/undo\n/undo\nwhere?").contains(QUESTION));
}

#[test]
fn a_skill_that_the_agent_opens_routes_that_message_and_another_skills_message_is_left_alone() {
    let world = with_rules("", RULES);
    world.write_home("skills/other/SKILL.md", "---\ndescription: Something else\n---\nDo it.\n");
    world.model.script([Step::call("skill_view", json!({"name": "desk"}))]);
    world.piped(&["--no-learn"], "fire in the hall").ok().says("desk now routes your messages");
    assert!(world.model.last_request().results()[0].ends_with(URGENT));
    assert!(!say(&world, "/other fire").contains(URGENT));
    assert!(say(&world, "fire").contains(URGENT));
}

#[test]
fn a_jobs_skill_routes_its_prompt() {
    let world = with_rules("learning: {enabled: false}", RULES);
    world.json(&["job", "add", "watch", "any fire?", "--schedule", "@daily", "--skill", "desk"]);
    world.json(&["job", "run", "watch"]);
    assert_eq!(traced(&world), [json!({"skill": "desk", "route": "urgent", "topic": null})]);
}

#[test]
fn the_rules_and_the_topic_outlast_a_summary() {
    let world = with_rules("  context_length: 8000", RULES);
    world.model.set_window(8_000);
    world.model.respond("compact", |_| Step::text("THE SUMMARY"));
    world.model.script([Step::text("It is about a lost umbrella.")]);
    say(&world, "/desk new case");
    world.model.respond("turn", |_| Step::text(&"Some thoughts on this. ".repeat(150)));
    let last = say(&world, &"and then?\n".repeat(12));
    let request = world.model.last_request().raw;
    assert!(request.contains("THE SUMMARY") && request.contains("It is about a lost umbrella."), "{request}");
    assert!(last.contains(QUESTION) && last.contains("The topic is still"), "{last}");
}
