//! Editors, other agents, other machines and the library.

mod acp;
mod library;
mod mcp;
mod official;
mod peer;
pub mod remote;
mod runtime;
mod tunnels;

use std::path::PathBuf;

/// One of the Python programs beside these tests.
fn program(name: &str) -> String {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("tests/editors").join(name).display().to_string()
}

#[track_caller]
fn has(text: impl ToString, wanted: &str) {
    let text = text.to_string();
    assert!(text.contains(wanted), "expected {wanted:?} in {text}");
}

/// Whether any file of a folder holds this text.
fn is_stored(folder: &std::path::Path, text: &str) -> bool {
    folder.read_dir().unwrap().map(|entry| entry.unwrap().path()).any(|path| match path.is_dir() {
        true => is_stored(&path, text),
        false => std::fs::read(&path).is_ok_and(|bytes| String::from_utf8_lossy(&bytes).contains(text)),
    })
}
