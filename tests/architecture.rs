//! The mechanical rules of docs/architecture.md.

use std::path::{Path, PathBuf};

/// Lowest first. A module may use those of earlier rows, and those of its own row.
const LAYERS: &[&[&str]] = &[
    &["protocol", "link", "home", "faults", "alarm", "acp_lines"],
    &["agent"],
    &["outbox"],
    &["tools"],
    &["scripts"],
    &["learning", "habits", "workers"],
    &["jobs"],
    &["runtime", "chat", "daemon"],
    &["rust_api", "remote", "http", "acp", "mcp_server", "batch", "import"],
    &["cli"],
];

fn rust_files(path: &Path) -> Vec<PathBuf> {
    match path.read_dir() {
        Ok(entries) => entries.flat_map(|entry| rust_files(&entry.unwrap().path())).collect(),
        Err(_) => Vec::from_iter(path.extension().is_some_and(|extension| extension == "rs").then(|| path.to_owned())),
    }
}

#[test]
fn modules_use_only_those_below_them() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let layer = |module: &str| LAYERS.iter().position(|row| row.contains(&module));
    let uses = regex::Regex::new(r"crate::(\w+|\{[^;]*)").unwrap();
    for file in rust_files(&source) {
        let top = file.strip_prefix(&source).unwrap().iter().next().unwrap().to_str().unwrap().trim_end_matches(".rs");
        if matches!(top, "lib" | "main") {
            continue;
        }
        let own = layer(top).unwrap_or_else(|| panic!("give `{top}` a place in LAYERS"));
        for found in uses.captures_iter(&std::fs::read_to_string(&file).unwrap()) {
            for used in found[1].split(['{', '}', ',', ' ', '\n']).filter_map(|path| path.split("::").next()) {
                assert!(
                    layer(used).is_none_or(|layer| layer <= own),
                    "{} uses `{used}`, which is above it",
                    file.display()
                );
            }
        }
    }
}

#[test]
fn every_test_file_is_compiled() {
    let tests = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests");
    for file in rust_files(&tests).into_iter().filter(|file| !file.ends_with("tests/main.rs")) {
        let module = if file.ends_with("mod.rs") { file.parent().unwrap() } else { &file };
        let parent = module.parent().unwrap();
        let list = std::fs::read_to_string(parent.join(if parent == tests { "main.rs" } else { "mod.rs" })).unwrap();
        let name = module.file_stem().unwrap().display();
        assert!(list.contains(&format!("mod {name};")), "{} is not listed, so it never runs", file.display());
    }
}
