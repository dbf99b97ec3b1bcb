//! Whole lines from stdin, for pipes and for terminals that do their own editing.

use std::collections::VecDeque;
use std::io::{BufRead, Read, stdin};

use anyhow::{Context, Result, ensure};
use habitus_config::text;
use tokio::task::{JoinHandle, spawn_blocking};

use super::{MESSAGE_LIMIT, TOO_LONG};

const UTF16_INPUT_LIMIT: u64 = 64 << 20;

/// Reads only when asked to. A read that is given up is picked up by the next, so no line is lost.
#[derive(Default)]
pub struct Lines {
    reading: Option<JoinHandle<Result<VecDeque<String>>>>,
    ready: VecDeque<String>,
}

impl Lines {
    /// `None` at the end of the input.
    pub async fn next(&mut self) -> Result<Option<String>> {
        if self.ready.is_empty() {
            let read = self.reading.get_or_insert_with(|| spawn_blocking(read)).await;
            self.reading = None;
            self.ready = read?.context("cannot read the input")?;
        }
        Ok(self.ready.pop_front())
    }
}

fn read() -> Result<VecDeque<String>> {
    let mut input = stdin().lock();
    let mut bytes = Vec::new();
    input.by_ref().take(MESSAGE_LIMIT as u64 + 1).read_until(b'\n', &mut bytes)?;
    ensure!(bytes.len() <= MESSAGE_LIMIT, TOO_LONG);
    // UTF-16 cannot be split into lines before it is decoded.
    let is_utf16 = bytes.contains(&0) || matches!(*bytes, [0xFF, 0xFE, ..] | [0xFE, 0xFF, ..]);
    let source = bytes.chain(input.take(if is_utf16 { u64::MAX } else { 0 }));
    Ok(text::read_stream(source, UTF16_INPUT_LIMIT)?.text.lines().map(str::to_owned).collect())
}
