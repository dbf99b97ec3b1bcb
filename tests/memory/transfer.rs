use serde_json::json;

use super::{found, import, json_lines, line, with};
use crate::support::World;

#[test]
fn a_bad_line_is_named_and_a_retry_imports_nothing_twice() {
    let world = World::new();
    let good = [line("a", "user", "ok"), line("a", "user", "ok"), line("b", "assistant", "hello")];
    for (bad, problem) in [
        (r#"{"session": "a""#.to_owned(), "EOF"),
        (json!({"session": "a", "role": "user", "text": ""}).to_string(), "missing field `at`"),
        (with(line("a", "user", ""), "at", "03/04/2026").to_string(), "is not a time"),
        (line("a", "robot", "").to_string(), "is not a role"),
        (with(line("a", "user", ""), "person", "mara").to_string(), "owner's"),
    ] {
        let run = world.piped(&["session", "import", "-"], format!("{}\n{bad}", json_lines(good.clone())));
        run.status(1).says("line 5: ").says(problem);
    }
    assert_eq!(import(&world, good[..1].to_vec()), json!({"sessions": 1, "messages": 1, "skipped": 0}));
    assert_eq!(import(&world, good.clone()), json!({"sessions": 2, "messages": 2, "skipped": 1}));
    assert_eq!(import(&world, good), json!({"sessions": 0, "messages": 0, "skipped": 3}));
}

#[test]
fn a_file_is_read_however_it_was_saved() {
    let world = World::new();
    // Longer than one read, so that lines and characters straddle reads.
    let text = json_lines((0..12).map(|n| line("a", "user", &format!("{n} {}", "é€".repeat(20_000)))));
    world.write("clean.jsonl", &text);
    assert_eq!(world.json(&["session", "import", "clean.jsonl"])["messages"], 12);
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n\r\n"));
    let utf16 = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [windows.into_bytes(), utf16, text.replace('\n', "\r").into_bytes()] {
        world.write("other.jsonl", bytes);
        assert_eq!(
            world.json(&["session", "import", "other.jsonl"]),
            json!({"sessions": 0, "messages": 0, "skipped": 12})
        );
    }
}

#[test]
fn an_export_comes_back_whole_in_another_home_and_can_be_continued() {
    let world = World::new();
    let other = World::new();
    world.call("todo", json!({"todos": [{"content": "feed the otter"}]}));
    world.json(&["run", "--no-learn", "--person", "mara", "a heron"]);
    let exported = world.habitus(&["session", "export"]).ok().stdout;
    other.piped(&["session", "import", "-"], &exported).ok();
    assert_eq!(other.habitus(&["session", "export"]).ok().stdout, exported);
    assert_eq!(world.piped(&["session", "import", "-", "--json"], &exported).ok().json()["messages"], 0);
    assert_eq!((found(&other, &["heron"]).len(), found(&other, &["heron", "--person", "mara"]).len()), (0, 1));

    other.json(&["run", "--no-learn", "--session", &found(&other, &["otter"])[0], "and?"]);
    assert!(other.model.last_request().results()[0].contains("feed the otter"));
}

#[test]
fn an_imported_result_without_its_call_is_sent_as_a_note() {
    let world = World::new();
    import(&world, [line("a", "user", "a heron"), line("a", "tool", "42 nests"), line("a", "assistant", "Many.")]);
    world.json(&["run", "--no-learn", "--session", &found(&world, &["heron"])[0], "and?"]);
    let request = world.model.last_request();
    assert!(request.results().is_empty() && request.user_texts().concat().contains("42 nests"), "{}", request.raw);
}
