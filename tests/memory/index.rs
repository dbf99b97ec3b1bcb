use std::fs;
use std::path::PathBuf;

use habitus_config::atomic::Lock;

use super::{found, import, line};
use crate::support::World;

fn index_files(world: &World) -> Vec<PathBuf> {
    let mut files: Vec<_> =
        fs::read_dir(world.home().join("index/sessions")).unwrap().map(|file| file.unwrap().path()).collect();
    files.sort();
    files
}

#[test]
fn a_plain_run_never_touches_the_index() {
    let world = World::new();
    let _writer = Lock::acquire(&world.home().join("locks/index.lock")).unwrap();
    world.ask("hello");
    assert!(!world.home().join("index/sessions").exists());
}

#[test]
fn while_another_process_writes_the_index_the_tail_is_searched_in_memory() {
    let world = World::new();
    import(&world, [line("old", "user", "an otter swam by")]);
    world.json(&["memory", "add", "The otter is called Bert"]);
    world.json(&["index"]);
    let before = index_files(&world);
    let writer = Lock::acquire(&world.home().join("locks/index.lock")).unwrap();
    let new = world.ask("another otter")["session"].as_str().unwrap().to_owned();
    world.json(&["memory", "replace", "Bert", "The heron is called Ida"]);
    assert_eq!(found(&world, &["otter"]), [&new, "old"]);
    assert_eq!(found(&world, &["heron"]), ["memory"]);
    assert_eq!(index_files(&world), before);
    drop(writer);
    assert_eq!(found(&world, &["otter"]), [&new, "old"]);
    assert_ne!(index_files(&world), before);
}

#[test]
fn damage_to_any_file_of_the_index_is_repaired() {
    let world = World::new();
    import(&world, (0..50).map(|n| line(&format!("s{n}"), "user", &format!("word{n} and more"))));
    for number in 0..index_files(&world).len() {
        for damage in 0..4 {
            let Some(file) = index_files(&world).into_iter().nth(number) else { continue };
            let mut bytes = fs::read(&file).unwrap();
            let half = bytes.len() / 2;
            match damage {
                0 => fs::remove_file(&file).unwrap(),
                1 => fs::write(&file, &bytes[..half]).unwrap(),
                2 => fs::write(&file, "damaged").unwrap(),
                _ => {
                    bytes[..half].iter_mut().for_each(|byte| *byte ^= 0x55);
                    fs::write(&file, bytes).unwrap();
                }
            }
            assert_eq!(found(&world, &["word7"]), ["s7"], "{file:?}, damage {damage}");
        }
    }
    assert_eq!(world.json(&["index", "--rebuild"])["messages"], 50);
}

#[test]
fn an_index_of_another_journal_is_rebuilt() {
    let world = World::new();
    let other = World::new();
    import(&world, [line("a", "user", "otter")]);
    other.ask("heron");
    fs::copy(other.home().join("state.db"), world.home().join("state.db")).unwrap();
    assert_eq!((found(&world, &["otter"]).len(), found(&world, &["heron"]).len()), (0, 1));
}

#[test]
fn processes_that_write_search_and_are_killed_leave_an_index_with_everything() {
    let world = World::new();
    import(&world, (0..2_000).map(|n| line("bulk", "user", &format!("filler {n}"))));
    for round in 0..3 {
        let mut doomed = world.spawn(&["index", "--rebuild"]);
        let prompt = format!("otter number{round}");
        let others = [&["run", "--no-learn", &prompt][..], &["search", "otter"], &["search", "filler"]]
            .map(|call| world.spawn(call));
        std::thread::sleep(std::time::Duration::from_millis(40 * round));
        doomed.kill().unwrap();
        doomed.wait().unwrap();
        others.into_iter().for_each(|child| drop(world.finish(child).ok()));
    }
    assert_eq!(found(&world, &["otter"]).len(), 3);
    assert_eq!(world.json(&["index"])["messages"], 2_006);
}

#[test]
fn an_undone_turn_is_not_found() {
    let world = World::new();
    world.call("memory", super::save("Owns a kayak"));
    assert_eq!(found(&world, &["done kayak"]).len(), 2);
    world.piped(&["-c", "--no-learn"], "/undo\n").ok();
    assert_eq!(found(&world, &["done kayak"]), [""; 0]);
}
