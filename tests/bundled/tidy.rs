//! tidy-folder.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use super::{Helper, world};

/// Every visible file's content and every visible folder, by path.
fn contents(folder: &Path) -> BTreeMap<String, String> {
    let mut found = BTreeMap::new();
    for entry in fs::read_dir(folder).unwrap().flatten() {
        let name = entry.file_name().into_string().unwrap();
        if !name.starts_with('.') {
            found.insert(name.clone(), fs::read_to_string(entry.path()).unwrap_or_default());
            let inner = if entry.path().is_dir() { contents(&entry.path()) } else { BTreeMap::new() };
            found.extend(inner.into_iter().map(|(path, text)| (format!("{name}/{path}"), text)));
        }
    }
    found
}

fn plan_id(plan: &str) -> &str {
    plan.split_whitespace().nth(1).unwrap()
}

#[test]
fn it_proposes_then_moves_and_can_be_undone() {
    let world = world();
    let tidy = Helper::of(&world, "tidy-folder", "tidy.py");
    let files = [
        ("a.PDF", "1"),
        ("a (1).PDF", "1"),
        ("Documents/a.PDF", "2"),
        ("猫.jpg", "3"),
        ("-Invoice.txt", "4"),
        ("b.zip.part", "5"),
    ];
    for (name, text) in files {
        world.write(&format!("in/{name}"), text);
    }
    let folder = world.work().join("in");
    let before = contents(&folder);
    tidy.rejects("Tidied.\nFolder: in", "no plan was made");
    let plan = tidy.run("plan in --rule 'Money/Bills=*invoice*'");
    assert!(plan.contains("would move 4 files") && plan.contains("- Duplicates/ (1): a (1).PDF"), "{plan}");
    assert_eq!(contents(&folder), before);
    tidy.accepts(&plan);
    tidy.refuses("apply in 00000000", "plan again");

    let done = tidy.run(&format!("apply in {}", plan_id(&plan)));
    let after = contents(&folder);
    let places = [
        ("Documents/a (2).PDF", "1"),
        ("Documents/a.PDF", "2"),
        ("Images/猫.jpg", "3"),
        ("Money/Bills/-Invoice.txt", "4"),
        ("b.zip.part", "5"),
    ];
    assert!(places.iter().all(|(path, text)| after[*path] == *text), "{after:?}");
    tidy.accepts(&done);
    fs::rename(folder.join("Images/猫.jpg"), world.work().join("aside")).unwrap();
    tidy.rejects(&done, "files are missing");
    fs::rename(world.work().join("aside"), folder.join("Images/猫.jpg")).unwrap();

    assert!(tidy.run("undo in").starts_with("Put back 4 files."));
    assert_eq!(contents(&folder), before);
    tidy.refuses("undo in", "no tidy of in to undo");
}

#[test]
fn nothing_is_overwritten_or_taken_out_of_the_folder() {
    let world = world();
    let tidy = Helper::of(&world, "tidy-folder", "tidy.py");
    for name in ["a", "b", "c"] {
        world.write(&format!("in/{name}.txt"), name);
    }
    tidy.refuses("plan in --rule '../out=*'", "leads out of in");
    let plan = tidy.run("plan in");
    world.write("in/a.txt", "edited");
    world.write("in/Documents/b.txt", "newcomer");
    let done = tidy.run(&format!("apply in {}", plan_id(&plan)));
    assert!(done.contains("Left a.txt: it has changed") && done.contains("Left b.txt: its place is taken"), "{done}");

    let newer = world.write("in/c.txt", "newer");
    assert!(tidy.run("undo in").contains("Left Documents/c.txt: its place is taken"));
    assert_eq!([world.read("in/c.txt"), world.read("in/Documents/b.txt")], ["newer", "newcomer"]);
    fs::remove_file(newer).unwrap();
    tidy.run("undo in");
    assert_eq!(world.read("in/c.txt"), "c");
    world.write("in/.git/HEAD", "");
    tidy.refuses("plan in", "is a git repository");
}
