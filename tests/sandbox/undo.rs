//! `/undo` and the file edits of the turn that it takes back.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use super::*;

pub fn undo(world: &World) -> String {
    world.piped(&["-c", "--no-learn"], "/undo\n").ok().stdout
}

fn kept_bytes(world: &World) -> i64 {
    let db = rusqlite::Connection::open(world.home().join("state.db")).unwrap();
    db.query_row("SELECT coalesce(sum(length(before)), 0) FROM file_edits", [], |row| row.get(0)).unwrap()
}

#[test]
fn every_kind_of_edit_is_taken_back_byte_for_byte_a_turn_at_a_time() {
    let world = world();
    let originals: [(&str, &[u8]); 3] =
        [("wide.txt", b"\xff\xfeo\0n\0e\0\r\0\n\0"), ("image.bin", b"\x89\0\0\0\xff\xfe\xfd"), ("run.sh", b"a\r\nb\n")];
    originals.iter().for_each(|(name, bytes)| drop(world.write(name, bytes)));
    fs::set_permissions(world.work().join("run.sh"), fs::Permissions::from_mode(0o751)).unwrap();
    turn(
        &world,
        [
            replace("wide.txt", "one", "two"),
            replace("wide.txt", "two", "three"),
            write("image.bin", "x"),
            v4a("*** Delete File: run.sh"),
            write("new/deep/file", "first"),
        ],
    );
    results_of(&world, [write("new/deep/file", "second")], || {
        drop(world.habitus(&["run", "--no-learn", "-c", "again"]).ok())
    });

    has(&undo(&world), "Restored new/deep/file.");
    assert_eq!(world.read("new/deep/file"), "first");
    has(&undo(&world), "Restored wide.txt.");
    originals.iter().for_each(|(name, bytes)| assert_eq!(fs::read(world.work().join(name)).unwrap(), *bytes));
    assert_eq!(world.work().join("run.sh").metadata().unwrap().permissions().mode() & 0o777, 0o751);
    assert!(!world.work().join("new").exists());
}

#[test]
fn a_later_edit_by_hand_is_left_alone() {
    let world = world();
    turn(&world, [write("mine", "agent"), write("other", "agent")]);
    world.write("mine", "by hand");
    has(&undo(&world), "Did not restore mine: it has been changed since.\nRemoved other.");
    assert_eq!(world.read("mine"), "by hand");
}

#[test]
fn a_subagents_edits_belong_to_the_turn() {
    let world = world();
    let delegate = Step::call("delegate_task", json!({"goal": "write it"}));
    let mut steps = [delegate, Step::call("write_file", json!({"path": "made", "content": "x"}))].into_iter();
    let next = std::sync::Arc::new(std::sync::Mutex::new(move || steps.next().unwrap_or(Step::text("done"))));
    for purpose in ["turn", "delegate"] {
        let next = next.clone();
        world.model.respond(purpose, move |_| next.lock().unwrap()());
    }
    world.ask("go");
    assert_eq!(world.read("made"), "x");
    has(&undo(&world), "Removed made.");
}

#[test]
fn old_copies_make_room_and_all_go_with_their_session() {
    let world = world();
    let names = ["a", "b", "c", "d", "e"];
    names.iter().for_each(|name| fs::File::create(world.work().join(name)).unwrap().set_len(15 << 20).unwrap());
    let session = {
        world.model.script(names.map(|name| Step::call("write_file", json!({"path": name, "content": "small"}))));
        world.ask("go")["session"].as_str().unwrap().to_owned()
    };
    assert_eq!(kept_bytes(&world), 60 << 20);
    world.habitus(&["session", "delete", &session]).ok();
    assert_eq!(kept_bytes(&world), 0);
}

#[test]
fn a_copy_that_is_no_longer_kept_is_not_restored_as_empty() {
    let world = world();
    world.write("a", "before");
    turn(&world, [write("a", "after")]);
    rusqlite::Connection::open(world.home().join("state.db"))
        .unwrap()
        .execute("UPDATE file_edits SET before = x''", [])
        .unwrap();
    has(&undo(&world), "no longer kept");
    assert_eq!(world.read("a"), "after");
}
