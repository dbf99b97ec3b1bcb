//! write-skill.

use serde_json::json;

use super::{Helper, world};
use crate::support::Step;

const SKILL: &str = "---\nname: count-lines\ndescription: Count a file's lines. Use when asked how long a file is.\n---\n\
                     ## Steps\n1. Run `wc -l FILE`.\n2. Answer with the count and the word lines.\n";
const CHECK: &str = "#!/bin/sh\ngrep -q '[0-9] lines'\n";

#[test]
fn a_draft_is_tested_before_it_is_saved() {
    let world = world();
    let lint = Helper::of(&world, "write-skill", "lint.py");
    let trying = "count-lines --try-check <<'END'\n3 lines\nEND";
    for (skill, check, cause) in [
        (SKILL.replace("name: count-lines", "name: Count Lines"), CHECK, "`name` must be"),
        (SKILL.replace("lines. Use", "lines: use"), CHECK, "must be in quotes"),
        (SKILL.replace("wc -l", "${SKILL_DIR}/scripts/count.py"), CHECK, "names scripts/count.py, which is not there"),
        (SKILL.to_owned(), "#!/bin/sh\nif true\n", "scripts/check: "),
        (SKILL.to_owned(), "#!/bin/sh\nexit 0\n", "the check cannot fail"),
        (SKILL.to_owned(), "#!/bin/sh\nexit 1\n", "fails on the finished work"),
    ] {
        world.write("count-lines/SKILL.md", skill);
        world.write("count-lines/scripts/check", check);
        lint.refuses(trying, cause);
    }
    world.write("count-lines/scripts/check", CHECK);
    assert!(lint.run(trying).starts_with("No faults."));

    let answer = "Saved. It counts 3 lines here.\nSkill: count-lines";
    lint.rejects(answer, "the library has no skill count-lines");
    let file =
        json!({"action": "write_file", "name": "count-lines", "file_path": "scripts/check", "file_content": CHECK});
    world.model.script([
        Step::call("terminal", json!({"command": "wc -l count-lines/SKILL.md"})),
        Step::call("skill_manage", json!({"action": "create", "name": "count-lines", "content": SKILL})),
        Step::call("skill_manage", file),
        Step::text(answer),
    ]);
    world.model.respond("review", |_| Step::text("Nothing to add."));
    world.json(&["run", "/write-skill for counting lines"]);
    assert_eq!(world.json(&["skill", "show", "count-lines"])["state"], "trial");
    lint.accepts(answer);
}
