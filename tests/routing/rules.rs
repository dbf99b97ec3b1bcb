//! The file of rules: matching, mistakes and limits.

use super::{QUESTION, RULES, URGENT, say, traced, with_rules};

#[test]
fn the_first_rule_that_matches_is_appended_and_traced_with_no_model_call() {
    let world = with_rules("", RULES);
    assert!(!say(&world, "is there a fire?").contains(URGENT), "the skill is not in use yet");
    assert!(say(&world, "/desk is there a FIRE?").contains(URGENT));
    assert!(say(&world, "is the fire drill today?").contains(QUESTION));
    assert!(say(&world, "厨房着火了").contains(URGENT));
    assert!(say(&world, "几点开门？").contains(QUESTION));
    assert!(!say(&world, "the firewall is down").contains("[desk"));
    let pasted = format!("{} is that so?", "word ".repeat(5_000));
    assert!(say(&world, &pasted).contains(QUESTION));

    let routes: Vec<_> = traced(&world).iter().map(|note| note["route"].clone()).collect();
    assert_eq!(routes, ["urgent", "question", "urgent", "question", "question"]);
    let requests = world.model.requests();
    assert_eq!(requests.len(), 7);
    assert!(requests.windows(2).all(|pair| pair[1].extends(&pair[0])));
}

#[test]
fn a_file_saved_on_windows_or_edited_in_a_session_is_read_as_it_is_now() {
    let windows = format!("\u{feff}{}", RULES.replace('\n', "\r\n").replace("rules:", "Rules:"));
    let world = with_rules("", windows.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    assert!(say(&world, "/desk 着火").contains(URGENT));
    let before = world.model.last_request();
    world.write_home("skills/desk/routes.yaml", "rules: [{name: all, say: Whisper.}]");
    assert!(say(&world, "thanks").contains("[desk, all: Whisper.]"));
    assert!(world.model.last_request().extends(&before));
}

#[test]
fn rules_that_are_wrong_or_too_costly_are_reported_and_the_skill_still_works() {
    let rule = |fields: &str| format!("rules:\n  - {{{fields}}}\n");
    for (rules, cause) in [
        (rule("name: a, say: b, match: '(open'"), "`(open` is not a regular expression: unclosed group"),
        (rule("name: a, say: b, mach: c"), "did you mean `match`?"),
        (rule("name: a"), "the rule a needs `say`"),
        (rule("name: \"a\\r\\nb\", say: b"), "rule 1 needs a `name`"),
        (rule(&format!("name: a, say: {}", "b".repeat(401))), "to 400 characters"),
        (rule(r"name: a, say: b, match: '(\w{100}){100}'"), "compile to over 1 MiB"),
        (rule(&format!("name: a, say: b, match: [{}]", "x,".repeat(257))), "more than 256 patterns"),
        (format!("rules: [{}]", "{name: a, say: b},".repeat(33)), "1 to 32 rules"),
        (rule("name: a, say: b") + &"#\n".repeat(20_000), "limit of 32768 bytes"),
    ] {
        let world = with_rules("", rules);
        let run = world.piped(&["--no-learn"], "/desk one\ntwo\n").ok().says(cause);
        assert_eq!(run.stderr.matches("routes.yaml is not used").count(), 1, "{run:#?}");
        assert!(world.model.last_request().raw.contains("Be kind.") && traced(&world).is_empty());
    }
    let world = with_rules("", rule("name: a"));
    assert!(world.habitus(&["doctor"]).stdout.contains("the rule a needs `say`"));
}
