//! What holds for an import as a whole: the source is untouched, a second run adds nothing, and the owner's own stays.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::json;

use super::sessions::History;
use super::{hermes, import, mentions, remarks, skill, with_hermes, write};
use crate::chat::pty::Terminal;
use crate::support::World;

fn lived_in() -> World {
    let job = json!([{"id": "a1", "name": "Bins", "prompt": "Which bin?", "schedule": {"kind": "cron", "expr": "0 7 * * 2"}}]);
    let world = with_hermes(&[
        ("config.yaml", "timezone: Asia/Tokyo\ndisplay: {skin: gold}\nagent: {max_turns: 60, verbose: true}\n"),
        (".env", "TAVILY_API_KEY=tvly-0123456789\nHERMES_YOLO=1\n"),
        ("SOUL.md", "Be brief."),
        ("memories/MEMORY.md", "The boiler is in the loft.\n\nIt is serviced in May.\n§\nBins go out on Tuesday."),
        ("memories/USER.md", "喜欢喝乌龙茶\n§\n喜欢喝乌龙茶\n§\n"),
        ("skills/home/bins/SKILL.md", &skill("bins", "", "Look it up.")),
        ("cron/jobs.json", &job.to_string()),
        ("auth.json", "{}"),
        ("plugins/mine/plugin.py", ""),
        ("profiles/work/config.yaml", ""),
    ]);
    History::create(&world)
        .session("s1", "cli")
        .say("user", "where is the stopcock")
        .say("assistant", "Under the sink.");
    world
}

fn contents(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let entries = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    let read =
        |path: PathBuf| if path.is_dir() { contents(&path) } else { [(path.clone(), fs::read(path).unwrap())].into() };
    entries.flat_map(read).collect()
}

#[test]
fn a_dry_run_foretells_the_import_and_neither_changes_the_source() {
    let world = lived_in();
    let source = contents(&hermes(&world));
    let settings = world.read_home("config.yaml");
    let mut foretold = world.json(&["import", "hermes", "--dry-run"]);
    assert_eq!(world.read_home("config.yaml"), settings);
    assert!(
        [".env", "SOUL.md", "memories/MEMORY.md", "skills/home"].iter().all(|path| !world.home().join(path).exists())
    );
    assert_eq!([world.json(&["session", "list"]), world.json(&["job", "list"])], [json!([]), json!([])]);

    foretold["dry_run"] = false.into();
    let report = import(&world);
    assert_eq!(report, foretold);
    assert!(contents(&hermes(&world)) == source);
    mentions(
        &remarks(&report),
        &["display, agent.verbose:", "HERMES_YOLO:", "auth.json:", "plugins:", "profiles/work:", "paused"],
    );

    world.ask("hello");
    let prompt = world.model.last_request().system();
    mentions(
        &prompt,
        &["Be brief.", "The boiler is in the loft.\n\nIt is serviced in May.", "喜欢喝乌龙茶", "- bins:"],
    );
    assert_eq!(world.json(&["config", "get", "budget.steps"]), 60);
}

#[test]
fn a_second_run_doubles_nothing_and_brings_back_nothing_that_was_deleted() {
    let world = lived_in();
    let first = import(&world);
    let second = import(&world);
    assert_eq!((&second["imported"], &second["already_here"]), (&json!({}), &first["imported"]));

    for command in ["job remove Bins", "skill remove bins", "session delete s1", "memory remove Tuesday"] {
        world.json(&command.split(' ').collect::<Vec<_>>());
    }
    write(&world, "memories/USER.md", "Cycles to work.");
    assert_eq!(import(&world)["imported"], json!({"memories": ["Cycles to work."]}));
    assert_eq!([world.json(&["session", "list"]), world.json(&["job", "list"])], [json!([]), json!([])]);
}

#[test]
fn the_same_home_in_another_place_adds_nothing() {
    let world = lived_in();
    import(&world);
    fs::rename(hermes(&world), world.work().join("copy")).unwrap();
    assert_eq!(world.json(&["import", "hermes", "copy"])["imported"], json!({}));
}

#[test]
fn what_the_owner_has_here_stays() {
    let world = lived_in();
    world.configure("timezone: Europe/Oslo # mine");
    world.write_home(".env", "TAVILY_API_KEY=tvly-my-own-key\n");
    world.write_home("SOUL.md", "Be warm.");
    world.write_home("skills/bins/SKILL.md", skill("bins", "", "Ask next door."));
    world.json(&["job", "add", "bins", "Mine", "--schedule", "@daily"]);
    let report = import(&world);
    mentions(
        &remarks(&report),
        &["timezone: you have", "TAVILY_API_KEY: it has another", "SOUL.md: you have", "bins: you have"],
    );
    mentions(&world.read_home("config.yaml"), &["timezone: Europe/Oslo # mine"]);
    assert_eq!([".env", "SOUL.md"].map(|file| world.read_home(file)), ["TAVILY_API_KEY=tvly-my-own-key\n", "Be warm."]);
    assert_eq!(world.json(&["job", "show", "Bins 2"])["tz"], "Asia/Tokyo");
}

#[test]
fn files_saved_on_windows_give_the_same() {
    let clean = lived_in();
    let world = lived_in();
    for (path, bytes) in contents(&hermes(&world)).into_iter().filter(|(path, _)| !path.ends_with("state.db")) {
        let text = format!("\u{feff}{}", String::from_utf8(bytes).unwrap().replace('\n', "\r\n"));
        fs::write(path, text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()).unwrap();
    }
    assert_eq!(import(&world)["imported"], import(&clean)["imported"]);
    assert_eq!(world.read_home("memories/MEMORY.md"), clean.read_home("memories/MEMORY.md"));
}

#[test]
fn a_damaged_part_is_listed_and_a_wrong_folder_is_refused() {
    let world = lived_in();
    write(&world, "cron/jobs.json", "{\"jobs\": [");
    write(&world, "state.db", "not a database, though long enough to have a header");
    write(&world, "skills/broken/SKILL.md", "no header");
    let report = import(&world);
    mentions(
        &remarks(&report),
        &["cron/jobs.json: it is not valid JSON", "state.db: cannot", "skills/broken: SKILL.md"],
    );
    assert_eq!(report["imported"]["skills"], json!(["bins"]));

    write(&world, "config.yaml", "model: [");
    world.habitus(&["import", "hermes"]).status(1).says("nothing was imported").says("config.yaml");
    world.habitus(&["import", "hermes", "nowhere"]).status(2).says("nowhere is not a Hermes home");
    world.habitus(&["import", "hermes", "~/.habitus"]).status(1).says("the Habitus home");
}

#[test]
fn the_active_profile_is_the_usual_home() {
    let world =
        with_hermes(&[("active_profile", "work\n"), ("SOUL.md", "At home."), ("profiles/work/SOUL.md", "At work.")]);
    import(&world);
    assert_eq!(world.read_home("SOUL.md"), "At work.");
}

#[test]
fn setup_offers_the_import_until_it_has_been_done() {
    let world = lived_in();
    world.write_home("config.yaml", "");
    write(&world, "config.yaml", format!("model: {{default: theirs, base_url: '{}'}}", world.model.url()));
    let setup = |answer: &str| {
        let terminal = Terminal::start(&world, &["setup"], 400);
        terminal.sees("Import it?").keys(answer);
        terminal
    };
    setup("n\n").sees("openrouter");
    assert!(!world.home().join("SOUL.md").exists());

    assert_eq!(setup("\n").wait_for_exit(), Some(0));
    world.ask("hello");
    assert_eq!(world.model.last_request().body["model"], "theirs");
    assert!(!Terminal::start(&world, &["setup"], 400).sees("openrouter").raw().contains("Import it?"));
}
