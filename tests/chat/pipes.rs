//! The chat with no terminal.

use serde_json::Value;

use crate::inner_loop::{said, shell};
use crate::support::{Step, World};

#[test]
fn each_line_is_a_message_handled_in_order() {
    let world = World::new();
    world.model.script([shell("sleep 0.1"), Step::text("**One**\u{1b}[31m"), Step::text("Two")]);
    let run = world.piped(&["--no-learn"], "first\n\n/title Lines\n/etc/hosts second\n/quit\nnever\n").ok();
    assert_eq!(run.stdout, "**One**[31m\nRenamed the session.\nTwo\n");
    assert!(run.stderr.contains("terminal sleep 0.1") && !run.stderr.contains('\x1b'));
    assert_eq!(said(&world, "user"), ["first", "/etc/hosts second"]);
}

#[test]
fn input_saved_on_windows_gives_the_same_messages() {
    let text = "\u{feff}héllo\r\n上面\r\nlast";
    let little = text.encode_utf16().flat_map(u16::to_le_bytes);
    let big = text.encode_utf16().flat_map(u16::to_be_bytes);
    for input in [text.as_bytes().to_vec(), little.collect(), big.collect()] {
        let world = World::new();
        world.piped(&["--no-learn"], input).ok();
        assert_eq!(said(&world, "user"), ["héllo", "上面", "last"]);
    }
}

#[test]
fn a_failure_gives_its_status_and_later_lines_still_run() {
    let world = World::new();
    world.model.script([Step::error(401, "no entry"), Step::text("Two")]);
    let run = world.piped(&["--no-learn", "--json"], "first\nsecond\n").status(1).says("error: ");
    let exits: Vec<_> = run.stdout.lines().map(|line| line.parse::<Value>().unwrap()["exit"].clone()).collect();
    assert_eq!(exits, ["failed", "answered"]);
    world.piped(&[], "/nonsense\n").status(1).says("no command /nonsense");
    world.piped(&[], "x".repeat(2 << 20)).status(1).says("at most 1 MB");
}

#[test]
fn no_input_leaves_no_session() {
    let world = World::new();
    assert_eq!(world.habitus(&[]).ok().stdout, "");
    assert_eq!(world.json(&["session", "list"]), serde_json::json!([]));
}
