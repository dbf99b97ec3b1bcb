//! How a command fails: one message that names the cause and the fix, and a status.

use std::fmt;
use std::process::ExitCode;

use serde_json::json;

use super::output::{Output, progress};

/// The command line itself is wrong, which is status 2.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct BadCall(String);

impl BadCall {
    #[expect(clippy::new_ret_no_self, reason = "it is only ever used as an error")]
    pub fn new(message: impl fmt::Display) -> anyhow::Error {
        Self(format!("{message:#}")).into()
    }
}

pub fn report(error: &anyhow::Error, output: Output) -> ExitCode {
    let message = explain(&format!("{error:#}"));
    progress(format!("error: {message}"));
    let _ = output.print(&json!({"error": message}), String::new);
    ExitCode::from(if error.is::<BadCall>() { 2 } else { 1 })
}

/// Adds the fix to the messages that the system and SQLite give without one.
pub fn explain(message: &str) -> String {
    let fixes: [(&[&str], &str); 3] = [
        (
            &["No space left", "disk is full", "quota exceeded", "File too large", "disk I/O error"],
            "The disk that holds the home may be full: free some space and try again. What was saved is safe.",
        ),
        (
            &["not a database", "disk image is malformed"],
            "state.db is damaged: restore it from a backup, or move it aside to start a new history.",
        ),
        (&["readonly database"], "Check that you own the home and can write to it."),
    ];
    match fixes.iter().find(|(signs, _)| signs.iter().any(|sign| message.contains(sign))) {
        // SQLite's errors repeat themselves as a code.
        Some((_, fix)) => format!("{}. {fix}", message.split(": Error code").next().unwrap_or(message)),
        None => message.to_owned(),
    }
}
