//! Results go to stdout, as text or JSON; progress goes to stderr.

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::{Context, Result};
use habitus_config::clip;
use serde::Serialize;

#[derive(Clone, Copy)]
pub struct Output {
    pub json: bool,
}

impl Output {
    /// Prints `value` under `--json`, else the text. A reader that has left, such as `head`, is no error.
    pub fn print(self, value: &impl Serialize, text: impl FnOnce() -> String) -> Result<ExitCode> {
        let printed = if self.json { serde_json::to_string(value)? } else { clip::printable(text().trim_end()) };
        let written = if printed.is_empty() { Ok(()) } else { writeln!(io::stdout().lock(), "{printed}") };
        match written {
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error).context("cannot write the result"),
            _ => Ok(ExitCode::SUCCESS),
        }
    }
}

/// One line on stderr. Unlike `eprintln!`, it does not panic when that is closed or full.
pub fn progress(line: impl AsRef<str>) {
    let _ = writeln!(io::stderr().lock(), "{}", clip::printable(line.as_ref()));
}

/// Rows of a label and a value, aligned. Rows with no value are left out.
pub fn labelled<'a>(rows: impl IntoIterator<Item = (&'a str, String)>) -> String {
    let filled = rows.into_iter().filter(|(_, value)| !value.is_empty());
    filled.map(|(label, value)| format!("{label:<11}{}\n", value.replace('\n', "\n           "))).collect()
}
