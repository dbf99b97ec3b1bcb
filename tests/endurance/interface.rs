//! What programs are promised: flags, JSON fields and routes. Each has a list in `promised/`, which only grows.
//! `HABITUS_PROMISE=1 cargo test interface` adds what is new.

use std::collections::BTreeSet;
use std::path::Path;

use regex::Regex;
use serde_json::Value;

use super::old_homes::{self, Sample};
use crate::support::{Daemon, Step, World};

#[track_caller]
fn keeps_its_promises(list: &str, today: BTreeSet<String>) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/endurance/promised").join(list);
    let promised: BTreeSet<String> = std::fs::read_to_string(&path).unwrap().lines().map(str::to_owned).collect();
    let broken: Vec<_> = promised.difference(&today).collect();
    assert!(broken.is_empty(), "programs rely on these, and they are gone: {broken:#?}");
    if std::env::var_os("HABITUS_PROMISE").is_some() {
        return std::fs::write(path, today.into_iter().map(|line| line + "\n").collect::<String>()).unwrap();
    }
    let new: Vec<_> = today.difference(&promised).collect();
    assert!(new.is_empty(), "to promise these for good, run the test with HABITUS_PROMISE=1: {new:#?}");
}

/// Adds the command's usage and flags, and those of the commands under it.
fn list_flags(world: &World, command: &[&str], lines: &mut BTreeSet<String>) {
    let help = world.habitus(&[command, &["-h"]].concat()).ok().stdout;
    let name = [&["habitus"], command].concat().join(" ");
    lines.insert(name.clone());
    let entry = Regex::new(r"(?m)^ {2}(?:(-\w), | {4})?(--[\w-]+(?: [<\[])?|[<\[][A-Z_]+[>\]])").unwrap();
    for found in entry.captures_iter(&help) {
        let spellings = found.iter().skip(1).flatten().map(|it| it.as_str().replace(" <", " VALUE").replace(" [", ""));
        lines.extend(spellings.map(|spelling| format!("{name} {spelling}")));
    }
    let listed = help.split_once("Commands:\n").map_or("", |(_, rest)| rest.split("\n\n").next().unwrap());
    let names = listed.lines().filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    for below in names.filter(|name| !matches!(*name, "" | "help")) {
        list_flags(world, &[command, &[below]].concat(), lines);
    }
}

/// Adds the path and type of every value. A null says nothing of the type.
fn list_fields(path: &str, value: &Value, lines: &mut BTreeSet<String>) {
    let is_data = |name: &str| !name.starts_with(|c: char| c.is_ascii_lowercase()) || name.contains(['-', '/', '.']);
    let kind = match value {
        Value::Object(fields) => {
            let shown = |name| if is_data(name) || path.ends_with("by_session") { "*" } else { name };
            return fields
                .iter()
                .for_each(|(name, value)| list_fields(&format!("{path}.{}", shown(name)), value, lines));
        }
        Value::Array(items) => {
            items.iter().for_each(|item| list_fields(&format!("{path}[]"), item, lines));
            " list"
        }
        Value::Null => "",
        Value::Bool(_) => " boolean",
        Value::Number(_) => " number",
        Value::String(_) => " text",
    };
    lines.insert(format!("{path}{kind}"));
}

/// Adds everything in the document but its prose.
fn list_facts(path: &str, value: &Value, lines: &mut BTreeSet<String>) {
    match value {
        Value::Object(fields) => {
            let is_prose = |name: &str, value: &Value| value.is_string() && matches!(name, "description" | "summary");
            let facts = fields.iter().filter(|(name, value)| !is_prose(name, value));
            facts.for_each(|(name, value)| list_facts(&format!("{path} {name}"), value, lines));
            lines.extend(fields.values().all(Value::is_string).then(|| path.to_owned()));
        }
        Value::Array(items) => {
            let named = |item: &Value| item["name"].as_str().map_or(path.to_owned(), |name| format!("{path} {name}"));
            items.iter().for_each(|item| list_facts(&named(item), item, lines));
        }
        plain => drop(lines.insert(format!("{path} = {plain}"))),
    }
}

#[test]
fn every_flag_stays() {
    let mut lines = BTreeSet::new();
    list_flags(&World::new(), &[], &mut lines);
    keeps_its_promises("flags.txt", lines);
}

#[test]
fn every_json_field_stays() {
    let Sample { world, reports } = old_homes::open(1);
    world.model.respond("turn", |_| Step::text("Done."));
    world.write("tasks.jsonl", r#"{"id": "one", "prompt": "hello"}"#);
    let more = [
        "run --no-learn hello",
        "job add plain hello --schedule @yearly",
        "job run plain",
        "job next @daily",
        "memory add Tea",
        "curator run --dry-run",
        "index",
        "batch tasks.jsonl",
        "batch list",
        "pair list",
        "status",
        "web",
    ];
    let mut lines = BTreeSet::new();
    let mut daemon = None;
    for command in reports.keys().map(String::as_str).chain(more) {
        if command == "web" {
            world.json(&["job", "remove", "total"]);
            daemon = Some(Daemon::start(&world));
        }
        list_fields(&format!("{command}: "), &world.json(&command.split(' ').collect::<Vec<_>>()), &mut lines);
    }
    drop(daemon);
    keeps_its_promises("json.txt", lines);
}

#[test]
fn every_route_stays() {
    let (_world, _daemon, api) = crate::http::serving("");
    let mut lines = BTreeSet::new();
    let document = api.get("/openapi.json");
    for part in ["paths", "components"] {
        document[part].as_object().unwrap().iter().for_each(|(name, value)| list_facts(name, value, &mut lines));
    }
    keeps_its_promises("openapi.txt", lines);
}
