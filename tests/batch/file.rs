//! Tasks files as people write and save them.

use super::*;

#[test]
fn a_bad_line_is_named_and_the_rest_run() {
    let world = obedient("");
    let lines = [
        (r#"{"id": "a", "prompt": "say één, twéé, drié"}"#, ""),
        ("{not json", "key must be a string"),
        (r#"{"question": "what?"}"#, "it has no `prompt`"),
        (r#"{"id": "A", "prompt": "say again"}"#, "line 1 has the id `A` too"),
        (r#"{"prompt": "say x", "chekc": "true"}"#, "did you mean `check`?"),
        (r#"{"prompt": ["say"]}"#, "`prompt` must be text"),
        (r#"{"prompt": "say x", "files": {"../out": ""}}"#, "not a path inside"),
        (r#"{"prompt": "say x", "folder": "gone"}"#, "there is no folder"),
        (r#"{"prompt": "say x", "skills": ["gone"]}"#, "no skill named gone"),
        ("{\"prompt\": \"say \u{1}\"}", "not valid UTF-8"),
        ("# a comment", ""),
        (r#"{"id": "../..", "prompt": "say last"}"#, ""),
    ];
    let bytes = lines
        .map(|(line, _)| line)
        .join("\n")
        .bytes()
        .map(|byte| if byte == 1 { 0xff } else { byte })
        .collect::<Vec<_>>();
    world.write("tasks.jsonl", bytes);
    let report = batch(&world, &[]).status(1).says("tasks.jsonl, line 2: ").json();
    let bad = report["bad_lines"].as_array().unwrap();
    assert_eq!(bad.len(), 9);
    for (fault, number) in bad.iter().zip(2..) {
        assert!(fault["line"] == number && fault["error"].as_str().unwrap().contains(lines[number - 1].1), "{fault}");
    }
    assert_eq!(column(&results(&world), "answer"), ["één, twéé, drié", "last"]);
    assert!(column(&results(&world), "folder")[1].starts_with("work/_____-"));
}

#[test]
fn the_same_tasks_saved_another_way_are_the_same_tasks() {
    let world = obedient("");
    let clean = "{\"prompt\": \"say 记住\"}\n{\"prompt\": \"say b\", \"expect\": \"b\"}\n";
    world.write("tasks.jsonl", clean);
    batch(&world, &[]).ok();
    let utf16 = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let untidy = format!("\u{feff}\r\n{}", clean.replace('\n', "  \r\n\r\n").replace("prompt", "Prompt"));
    for saved in [utf16, untidy.into_bytes()] {
        world.write("tasks.jsonl", saved);
        assert_eq!(batch(&world, &[]).ok().json()["tasks"], 2);
    }
    world.piped(&["batch", "-", "--out", "tasks.batch"], clean).ok();
    assert_eq!(asked(&world).len(), 2);
}

#[test]
fn a_call_that_cannot_work_says_why_and_leaves_nothing() {
    let world = obedient("");
    batch(&world, &[]).status(2).says("cannot read tasks.jsonl");
    world.write("tasks.jsonl", "[\n  {\n    \"prompt\": \"say a\"\n  }\n]\n");
    batch(&world, &[]).status(2).says("opens a JSON list").says("each line is like").says("no task that can be run");
    assert!(!world.work().join("tasks.batch").exists());
    write_tasks(&world, counting(1));
    batch(&world, &["--workers"]).status(1).says("config set workers.url");
    world.write("mine/work/0/precious.txt", "kept");
    batch(&world, &["--out", "mine"]).status(1).says("is not a batch's folder");
    assert_eq!((world.read("mine/work/0/precious.txt"), world.json(&["batch", "list"])), ("kept".into(), json!([])));
}
